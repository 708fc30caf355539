#!/usr/bin/env python3
"""Measures consan's speed on the software GPU, with Oclgrind beside it, and prints Markdown tables."""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import oclgrind
from measure import Command, Finished, median, peak_anonymous_bytes, peak_resident_bytes, run

BENCH = Path(__file__).resolve().parent
TRITON = BENCH.parent / "fixtures" / "triton"
APPLICATION = BENCH.parent / "fixtures" / "recorder" / "application.hip"
TARGET = "gfx942"


@dataclass
class Workload:
    name: str
    # Work grows linearly with the scale. A tenth of it is measured too.
    scale: int
    command: Callable[[int], Command]
    memory: str = "lds"


@dataclass
class Executed:
    """What the software GPU counted in a program's last dispatch."""

    waves: int
    instructions: int
    stored_bytes: int


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.trace = work / "trace"
        self.repeats = 1 if options.trial else 3

    def compile(self, output: str, source: Path, *flags: str) -> Path:
        common = ["-O2", "-std=c++17", f"--offload-arch={TARGET}"]
        run([self.options.hipcc, *common, source, *flags, "-o", self.work / output])
        return self.work / output

    def workloads(self) -> list[Workload]:
        program = self.compile("workloads", BENCH / "workloads.hip")
        launcher = self.compile("launch", TRITON / "launch.hip")
        run([sys.executable, "-B", TRITON / "compile.py", TARGET, self.work, "matmul"])

        def hip(name: str, scale: int, memory: str = "lds") -> Workload:
            return Workload(name, scale, lambda scale: [program, name, str(scale)], memory)

        return [
            hip("matmul", 20),
            hip("reduce", 400),
            hip("transpose", 500),
            hip("histogram", 500),
            hip("gather", 50, "lds,global"),
            Workload("triton", 100, lambda scale: [launcher, self.work, f"M={256 * scale}", "matmul"]),
        ]

    def simulate(self, program: Command) -> Command:
        return [self.options.consan, "sim", TARGET, "--", *program]

    def record(self, workload: Workload, scale: int, *options: str) -> Command:
        common: Command = ["--sim", TARGET, "--record-only", "--memory", workload.memory, "-o", self.trace]
        return [self.options.consan, "run", *common, *options, "--", *workload.command(scale)]

    def replay(self) -> Command:
        return [self.options.consan, "replay", self.trace]

    def wall_seconds(self, command: Command) -> float:
        return median(self.repeats, lambda: run(command).wall_seconds)

    def kernel(self, command: Command) -> Finished:
        """The run with the median kernel time."""
        runs = sorted((run(command) for _ in range(self.repeats)), key=lambda finished: finished.printed("seconds"))
        return runs[len(runs) // 2]

    def accesses(self, recorded: Finished) -> float:
        """Those in the workload's source. Triton's names none, so there each lane of an LDS instruction is one."""
        if "accesses=" in recorded.stdout:
            return recorded.printed("accesses")
        report = self.work / "report.json"
        run([*self.replay(), "--json", report])
        return sum(kernel["accesses"] for kernel in json.loads(report.read_text())["kernels"])

    def executed(self, command: Command) -> Executed:
        counts = self.work / "counts"
        counts.unlink(missing_ok=True)
        run(command, CONSAN_SIM_STATS=str(counts))
        rows = [line.split() for line in counts.read_text().splitlines()]
        # The runtime's own kernels have a reserved name, or only an address.
        own = [row for row in rows if not row[3].startswith(("__amd_rocclr_", "0x"))]
        return Executed(*map(int, own[-1][:3]))

    def speed(self, workload: Workload) -> dict[str, str]:
        tenth = 1 if self.options.trial else workload.scale // 10
        self.trace.unlink(missing_ok=True)
        small_recording = self.kernel(self.record(workload, tenth)).printed("seconds")
        small_replay = self.wall_seconds(self.replay())
        small_memory = peak_anonymous_bytes(self.replay())
        both = run([self.options.reference, self.trace])

        plain = self.kernel(self.simulate(workload.command(10 * tenth))).printed("seconds")
        recorded = self.kernel(self.record(workload, 10 * tenth))
        accesses, recording = self.accesses(recorded), recorded.printed("seconds")
        replay = self.wall_seconds(self.replay())
        memory = peak_anonymous_bytes(self.replay())
        lead = both.printed("reference_seconds") / both.printed("replay_seconds")
        rate = accesses / (recording + replay)
        peer = oclgrind.accesses_a_second(workload.name, self.work, self.options.trial)
        return {
            "Accesses, millions": f"{accesses / 1e6:.0f}",
            "Kernel under `consan sim`, s": f"{plain:.2f}",
            "Kernel under recording, s": f"{recording:.2f}",
            "Replay, s": f"{replay:.2f}",
            "**Checked accesses a second, millions**": f"**{rate / 1e6:.0f}**",
            "Oclgrind's, millions": f"{peer / 1e6:.2f}" if peer else "",
            "Against Oclgrind": f"{rate / peer:.0f}x" if peer else "",
            "Recording against `consan sim`": f"{recording / plain:.1f}x",
            "Replay's speed against the reference checker's": f"{lead:.0f}x",
            "Trace, bytes an access": f"{self.trace.stat().st_size / accesses:.2g}",
            "Time for ten times the work": f"{(recording + replay) / (small_recording + small_replay):.1f}x",
            "Replay's memory, a tenth and all, MB": f"{small_memory / 1e6:.0f}, {memory / 1e6:.0f}",
        }

    def probe_cost(self, workload: Workload) -> dict[str, str]:
        accesses = self.accesses(run(self.record(workload, 1)))
        plain = self.executed(self.simulate(workload.command(1)))
        probed = self.executed(self.record(workload, 1))
        # Doubling the grid under this filter adds only waves that are not selected.
        one, two = (self.executed(self.record(workload, scale, "--workgroups", "0")) for scale in (1, 2))
        doubled = self.executed(self.simulate(workload.command(2)))
        extra = (two.instructions - one.instructions) - (doubled.instructions - plain.instructions)
        return {
            "Probe instructions for each original one": f"{probed.instructions / plain.instructions - 1:.2f}",
            "Bytes that probes send, for each access": f"{(probed.stored_bytes - plain.stored_bytes) / accesses:.2f}",
            "Extra instructions in a wave that is not selected": f"{extra / (two.waves - one.waves):.0f}",
        }

    def rewriting(self) -> dict[str, str]:
        files = sorted(self.options.aiter.glob(f"{TARGET}/**/*.co"), key=lambda file: file.stat().st_size)[-20:]

        def seconds(*command: str | Path) -> float:
            return median(self.repeats, lambda: sum(run([*command, file]).wall_seconds for file in files))

        ours = seconds(self.options.consan, "inspect", "--dump", self.work / "clones")
        return comparison(ours, seconds("llvm-objdump-22", "-d"))

    def start_up(self) -> dict[str, str]:
        source = BENCH / "library.hip"
        self.compile("liblarge.so", source, "-fPIC", "-shared")
        program = self.compile("small", source, "-DPROGRAM", f"-L{self.work}", "-llarge", "-Wl,-rpath,$ORIGIN")
        plain = self.simulate([program])
        checked = [self.options.consan, "run", "--sim", TARGET, "--", program]
        run(plain)
        return comparison(self.wall_seconds(checked), self.wall_seconds(plain))

    def many_dispatches(self) -> list[list[str]]:
        program = self.compile("application", APPLICATION, "-lhiprtc")
        report = self.work / "report.json"

        def measure(count: int) -> tuple[float, float]:
            command = [self.options.consan, "run", "--sim", TARGET, "--json", report, "--", program, f"repeat={count}"]
            seconds = self.wall_seconds(command)
            if json.loads(report.read_text())["dispatches"] != count:
                sys.exit(f"bench: not all of {count} dispatches were recorded")
            return seconds, median(self.repeats, lambda: peak_resident_bytes(command)) / 2**20

        few, many = measure(5_000), measure(50_000)
        rows = zip(["`consan run`, s", "Peak memory of its largest process, MiB"], few, many, strict=True)
        return [
            ["", "5,000 dispatches", "50,000 dispatches", "Ratio"],
            *([name, f"{low:.2f}", f"{high:.2f}", f"{high / low:.2f}"] for name, low, high in rows),
        ]


def comparison(ours: float, other: float) -> dict[str, str]:
    return {"consan, s": f"{ours:.2f}", "The other, s": f"{other:.2f}", "Ratio": f"{ours / other:.2f}"}


def print_table(rows: Iterable[Iterable[str]]) -> None:
    heading, *body = (list(row) for row in rows)
    for cells in (heading, ["---"] * len(heading), *body):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("consan", "reference", "hipcc", "aiter"):
        parser.add_argument(f"--{name}", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--trial", action="store_true", help="run everything once and small, to see that it works")
    parser.add_argument("only", nargs="*", help="workloads to measure; by default, all and the fixed costs")
    options = parser.parse_args()
    os.environ.pop("CONSAN_OPTIONS", None)

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else 'unknown'}, as {TARGET}.\n")
    with tempfile.TemporaryDirectory(prefix="consan-bench-") as work:
        bench = Bench(options, Path(work))
        workloads = {workload.name: workload for workload in bench.workloads()}
        if unknown := set(options.only) - set(workloads):
            parser.error(f"no workload is named {min(unknown)}; there are {', '.join(workloads)}")
        columns = {}
        for name in options.only or workloads:
            print(f"measuring {name}", file=sys.stderr)
            columns[name] = bench.speed(workloads[name]) | bench.probe_cost(workloads[name])
        measures = next(iter(columns.values()))
        print_table([["", *columns], *([row, *(column[row] for column in columns.values())] for row in measures)])
        if not options.only:
            rewriting, start_up = bench.rewriting(), bench.start_up()
            print_table(
                [
                    ["", *rewriting],
                    ["`inspect --dump` on aiter's 20 largest kernels, against `llvm-objdump -d`", *rewriting.values()],
                    ["`consan run` on one kernel of a 70 MB library, against `consan sim`", *start_up.values()],
                ]
            )
            print_table(bench.many_dispatches())


if __name__ == "__main__":
    main()
