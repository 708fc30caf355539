#!/usr/bin/env python3
"""Measures consan on the software GPU, and prints Markdown tables. docs/performance.md explains them."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import details
import growth
import racecheck
import speed
from measure import Failure
from runner import TARGET, Runner, Table
from workloads import HARD, TIDY

# Each one's docstring is its heading.
TABLES: dict[str, Callable[[Runner], Table]] = {
    "rates": speed.rates,
    "global": speed.global_memory,
    "checks": speed.checks,
    "stress": growth.stress,
    "dispatches": growth.dispatches,
    "streams": growth.streams,
    "latency": growth.latency,
    "probes": details.probes,
    "references": details.references,
    "fixed": details.fixed,
}


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--consan", type=absolute, required=True, help=argparse.SUPPRESS)
    for name in ("reference", "hipcc", "aiter"):
        parser.add_argument(f"--{name}", type=absolute, help=argparse.SUPPRESS)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default, all")
    names = [workload.name for workload in TIDY + HARD]
    parser.add_argument("--workload", action="append", choices=names, help="only this column of `rates`; repeatable")
    parser.add_argument("--other", type=absolute, metavar="CONSAN", help="add another build of consan to `rates`")
    parser.add_argument("--racecheck", action="store_true", help="add NVIDIA's racecheck to `rates`")
    parser.add_argument(
        "--programs", type=absolute, metavar="DIR", help="keep the programs here, and use those that are"
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="take the median of N runs; 3 by default")
    parser.add_argument("--trial", action="store_true", help="run everything once and small, to see that it works")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no table is named {min(unknown)}; there are {', '.join(TABLES)}")
    return options


def print_table(table: Table) -> None:
    rows = [[row, *(column[row] for column in table.values())] for row in next(iter(table.values()))]
    for cells in (["", *table], ["---"] * (1 + len(table)), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> int:
    options = parse_options()
    os.environ.pop("CONSAN_OPTIONS", None)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'unknown'}, as {TARGET}.\n")
    failures = 0
    with tempfile.TemporaryDirectory(prefix="consan-bench-") as work:
        runner = Runner(options, Path(work))
        for name in options.tables or TABLES:
            print(f"{TABLES[name].__doc__}:\n", flush=True)
            try:
                if name == "rates" and options.racecheck:
                    print(f"{racecheck.describe()}\n")
                print_table(TABLES[name](runner))
            except (Failure, FileNotFoundError) as failure:
                print(f"bench: {name}: {failure}\n", file=sys.stderr)
                failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
