"""Builds the programs, and runs consan on them."""

import argparse
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from measure import Command, Failure, Finished, median, run
from workloads import BENCH, Workload

TARGET = "gfx942"

# For each column's heading, its cells by their row's heading.
Table = dict[str, dict[str, str]]


@dataclass
class Timing:
    accesses: float
    recording_seconds: float
    replay_seconds: float
    trace_bytes: int

    @property
    def seconds(self) -> float:
        return self.recording_seconds + self.replay_seconds

    @property
    def rate(self) -> float:
        return self.accesses / self.seconds


@dataclass(frozen=True)
class Consan:
    """A binary, and the share of the machine that it gets."""

    binary: Path
    jobs: int | None = None
    cores: list[int] = field(default_factory=list)

    def on_two_cores(self) -> "Consan":
        return replace(self, cores=sorted(os.sched_getaffinity(0))[:2])

    def command(self, name: str, *arguments: str | Path) -> Command:
        pinning = ["taskset", "--cpu-list", ",".join(map(str, self.cores))] if self.cores else []
        return [*pinning, self.binary, name, *(["--jobs", str(self.jobs)] if self.jobs else []), *arguments]

    def simulate(self, program: Command) -> Command:
        return self.command("sim", TARGET, "--", *program)

    def check(self, program: Command, *options: str | Path) -> Command:
        return self.command("run", "--sim", TARGET, *options, "--", *program)


class Runner:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.programs: Path = options.programs or work
        self.trace = work / "trace"
        self.report = work / "report.json"
        self.consan = Consan(options.consan)
        self.repeats: int = 1 if options.trial else options.repeats

    def compile(self, name: str, *flags: str, source: Path | None = None) -> Path:
        program = self.programs / name
        if not program.exists():
            if not self.options.hipcc:
                raise Failure(f"{program} is missing, and there is no compiler")
            common = ["-O2", "-g", "-std=c++17", f"--offload-arch={TARGET}"]
            run([self.options.hipcc, *common, source or BENCH / f"{name}.hip", *flags, "-o", program])
        return program

    def scale(self, workload: Workload) -> int:
        return 1 if self.options.trial else workload.scale

    def program(self, workload: Workload) -> Command:
        return [self.compile(workload.program), workload.name, str(self.scale(workload))]

    def record(self, consan: Consan, program: Command, memory: str, *options: str) -> Command:
        return consan.check(program, "--record-only", "--memory", memory, "-o", self.trace, *options)

    def wall_seconds(self, command: Command, status: int = 0) -> float:
        return median(self.repeats, lambda: run(command, status).wall_seconds)

    def kernel(self, command: Command) -> Finished:
        """The run with the median time, as the program itself measures it."""

        def fresh_run() -> Finished:
            self.trace.unlink(missing_ok=True)
            return run(command)

        runs = sorted((fresh_run() for _ in range(self.repeats)), key=lambda finished: finished.printed("seconds"))
        return runs[len(runs) // 2]

    def plain_seconds(self, consan: Consan, workload: Workload) -> float:
        return self.kernel(consan.simulate(self.program(workload))).printed("seconds")

    def timing(self, consan: Consan, workload: Workload, *options: str) -> Timing:
        recorded = self.kernel(self.record(consan, self.program(workload), workload.memory, *options))
        replay = self.wall_seconds(consan.command("replay", self.trace), workload.status)
        return Timing(recorded.printed("accesses"), recorded.printed("seconds"), replay, self.trace.stat().st_size)
