#!/usr/bin/env python3
"""Times NVIDIA's racecheck on the workloads, built as CUDA. Needs an NVIDIA GPU, nvcc and compute-sanitizer."""

import sys
import tempfile
from pathlib import Path

from measure import Failure, run
from workloads import BENCH, HARD, TIDY, Workload


def accesses_a_second(workload: Workload, scale: int, work: Path) -> float:
    """Only the kernel's time counts, as for consan."""
    program = work / f"cuda-{workload.program}"
    if not program.exists():
        run(["nvcc", "-x", "cu", "-O2", "-std=c++17", "-arch=native", BENCH / f"{workload.program}.hip", "-o", program])
    finished = run(["compute-sanitizer", "--tool", "racecheck", program, workload.name, str(scale)])
    return finished.printed("accesses") / finished.printed("seconds")


def describe() -> str:
    """Its version, and the GPU."""
    version = run(["compute-sanitizer", "--version"]).stdout.strip().splitlines()[-1]
    gpu = run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).stdout.strip().splitlines()[0]
    return f"racecheck: {version}, on {gpu}."


def main() -> None:
    print(describe())
    with tempfile.TemporaryDirectory(prefix="consan-bench-") as work:
        for workload in TIDY + HARD:
            rate = accesses_a_second(workload, workload.scale, Path(work))
            print(f"{workload.name}: {rate / 1e6:.1f} million accesses a second", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (Failure, FileNotFoundError) as failure:
        sys.exit(f"racecheck: {failure}")
