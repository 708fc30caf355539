"""What needs more than consan to measure, and what the probes cost."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import oclgrind
from measure import Command, median, run, watch
from runner import TARGET, Runner, Table
from workloads import BENCH, GATHER, TIDY, Workload

TRITON = BENCH.parent / "fixtures" / "triton"


def references(runner: Runner) -> Table:
    """Against Oclgrind and the reference checker, and against a tenth of the work"""
    replay = runner.consan.command("replay", runner.trace)

    def measure(workload: Workload) -> dict[str, str]:
        tenth = replace(workload, scale=workload.scale // 10)
        small, small_memory = runner.timing(runner.consan, tenth), watch(replay).anonymous_bytes
        both = run([runner.options.reference, runner.trace])
        large = runner.timing(runner.consan, replace(workload, scale=10 * tenth.scale))
        memory = watch(replay).anonymous_bytes
        peer = oclgrind.accesses_a_second(workload.name, runner.work, runner.options.trial)
        lead = both.printed("reference_seconds") / both.printed("replay_seconds")
        return {
            "Rate against Oclgrind's": f"{large.rate / peer:.0f}x",
            "Replay's speed against the reference checker's": f"{lead:.0f}x",
            "Time for ten times the work": f"{large.seconds / small.seconds:.1f}x",
            "Replay's memory, a tenth and all, MB": f"{small_memory / 1e6:.0f}, {memory / 1e6:.0f}",
        }

    return {workload.name: measure(workload) for workload in [*TIDY, GATHER]}


@dataclass
class Executed:
    """What the software GPU counted in a program's last dispatch."""

    waves: int
    instructions: int
    stored_bytes: int


def executed(runner: Runner, command: Command) -> Executed:
    counts = runner.work / "counts"
    counts.unlink(missing_ok=True)
    run(command, CONSAN_SIM_STATS=str(counts))
    rows = [line.split() for line in counts.read_text().splitlines()]
    # The runtime's own kernels have a reserved name, or only an address.
    own = [row for row in rows if not row[3].startswith(("__amd_rocclr_", "0x"))]
    return Executed(*map(int, own[-1][:3]))


def accesses(runner: Runner, recording: Command) -> float:
    """Those in the workload's source. Triton's names none, so there each lane of an LDS instruction is one."""
    recorded = run(recording)
    if "accesses=" in recorded.stdout:
        return recorded.printed("accesses")
    run(runner.consan.command("replay", runner.trace, "--json", runner.report))
    return sum(kernel["accesses"] for kernel in json.loads(runner.report.read_text())["kernels"])


def probe_cost(runner: Runner, program: Callable[[int], Command], memory: str) -> dict[str, str]:
    def record(scale: int, *options: str) -> Command:
        return runner.record(runner.consan, program(scale), memory, *options)

    plain, doubled = (executed(runner, runner.consan.simulate(program(scale))) for scale in (1, 2))
    probed = executed(runner, record(1))
    sent = (probed.stored_bytes - plain.stored_bytes) / accesses(runner, record(1))
    # Doubling the grid under this filter adds only waves that are not selected.
    one, two = (executed(runner, record(scale, "--workgroups", "0")) for scale in (1, 2))
    extra = (two.instructions - one.instructions) - (doubled.instructions - plain.instructions)
    return {
        "Probe instructions for each original one": f"{probed.instructions / plain.instructions - 1:.2f}",
        "Bytes that probes send, for each access": f"{sent:.2f}",
        "Extra instructions in a wave that is not selected": f"{extra / (two.waves - one.waves):.0f}",
    }


def probes(runner: Runner) -> Table:
    """What the probes add, as the software GPU counts it"""

    def of_workload(workload: Workload) -> dict[str, str]:
        program = runner.compile(workload.program)
        return probe_cost(runner, lambda scale: [program, workload.name, str(scale)], workload.memory)

    launcher = runner.compile("launch", source=TRITON / "launch.hip")
    run([sys.executable, "-B", TRITON / "compile.py", TARGET, runner.work, "matmul"])
    triton = probe_cost(runner, lambda scale: [launcher, runner.work, f"M={256 * scale}", "matmul"], "lds")
    return {workload.name: of_workload(workload) for workload in [*TIDY, GATHER]} | {"triton": triton}


def fixed(runner: Runner) -> Table:
    """Fixed costs"""
    files = sorted(runner.options.aiter.glob(f"{TARGET}/**/*.co"), key=lambda file: file.stat().st_size)[-20:]

    def for_all(*command: str | Path) -> float:
        return median(runner.repeats, lambda: sum(run([*command, file]).wall_seconds for file in files))

    source = BENCH / "library.hip"
    runner.compile("liblarge.so", "-g0", "-fPIC", "-shared", source=source)
    linking = [f"-L{runner.programs}", "-llarge", "-Wl,-rpath,$ORIGIN"]
    program = [runner.compile("small", "-DPROGRAM", *linking, source=source)]
    run(runner.consan.simulate(program))
    rows = {
        "`inspect --dump` on aiter's 20 largest kernels, against `llvm-objdump -d`": (
            for_all(runner.consan.binary, "inspect", "--dump", runner.work / "clones"),
            for_all("llvm-objdump-22", "-d"),
        ),
        "`consan run` on one kernel of a 70 MB library, against `consan sim`": (
            runner.wall_seconds(runner.consan.check(program)),
            runner.wall_seconds(runner.consan.simulate(program)),
        ),
    }
    return {
        "consan, s": {row: f"{ours:.2f}" for row, (ours, _) in rows.items()},
        "The other, s": {row: f"{other:.2f}" for row, (_, other) in rows.items()},
        "Ratio": {row: f"{ours / other:.2f}" for row, (ours, other) in rows.items()},
    }
