"""How fast kernels are checked."""

import math
import os
import sys
from dataclasses import replace

import racecheck
from measure import Failure
from runner import Consan, Runner, Table
from workloads import GATHER, HARD, TIDY, Workload


def millions(rate: float) -> str:
    return f"{rate / 1e6:.1f}" if rate < 1e7 else f"{rate / 1e6:,.0f}"


def rates_of(runner: Runner, workload: Workload) -> dict[str, str]:
    consan, cores, options = runner.consan, len(os.sched_getaffinity(0)), runner.options
    whole = runner.timing(consan, workload)
    two_jobs = two_cores = whole
    if cores > 2:
        two_jobs = runner.timing(replace(consan, jobs=2), workload)
        two_cores = runner.timing(consan.on_two_cores(), workload)
    plain = runner.plain_seconds(consan, workload)
    rows = {
        "Accesses, millions": millions(whole.accesses),
        "Trace, bytes an access": f"{whole.trace_bytes / whole.accesses:.2g}",
        f"**consan, {cores} cores**": f"**{millions(whole.rate)}**",
        "Its recording and its replay, s": f"{whole.recording_seconds:.3f}, {whole.replay_seconds:.3f}",
        f"`consan sim`, {cores} cores": millions(whole.accesses / plain),
        "Time against `consan sim`": f"{whole.seconds / plain:.1f}x",
    }
    if cores > 2:
        rows["consan, `--jobs 2`"] = millions(two_jobs.rate)
        rows[f"{cores} cores against two jobs"] = f"{whole.rate / two_jobs.rate:.1f}x"
        rows["consan, two cores"] = millions(two_cores.rate)
    if options.other:
        other = runner.timing(Consan(options.other).on_two_cores(), workload)
        rows["The other consan, two cores"] = millions(other.rate)
        rows["Two cores against the other"] = f"{two_cores.rate / other.rate:.1f}x"
    if options.racecheck:
        try:
            peer = racecheck.accesses_a_second(workload, runner.scale(workload), runner.work)
        except Failure as failure:
            # That says nothing against consan's own figures.
            print(f"bench: {failure}", file=sys.stderr)
            peer = math.nan
        rows["racecheck"] = millions(peer)
        rows["Two jobs against racecheck"] = f"{two_jobs.rate / peer:.1f}x"
        rows[f"{cores} cores against racecheck"] = f"{whole.rate / peer:.1f}x"
    return rows


def rates(runner: Runner) -> Table:
    """Millions of LDS accesses checked in a second"""
    table = {}
    for workload in TIDY + HARD:
        if workload.name in (runner.options.workload or [workload.name]):
            table[workload.name] = rates_of(runner, workload)
            print(f"{workload.name}: {', '.join(table[workload.name].values())}", file=sys.stderr)
    return table


def global_memory(runner: Runner) -> Table:
    """`gather` with `--memory lds,global`"""

    def measure(consan: Consan) -> dict[str, str]:
        plain, timing = runner.plain_seconds(consan, GATHER), runner.timing(consan, GATHER)
        return {
            "Kernel under `consan sim`, s": f"{plain:.3f}",
            "Recording, s": f"{timing.recording_seconds:.3f}",
            "Replay, s": f"{timing.replay_seconds:.3f}",
            "Both against `consan sim`": f"{timing.seconds / plain:.1f}x",
            "Checked accesses a second, millions": millions(timing.rate),
        }

    table = {"Two cores": measure(runner.consan.on_two_cores())}
    if (cores := len(os.sched_getaffinity(0))) > 2:
        table[f"{cores} cores"] = measure(runner.consan)
    return table


def checks(runner: Runner) -> Table:
    """`--check all` against `--check races`, both with `--memory lds,global`"""

    def measure(workload: Workload) -> dict[str, str]:
        workload = replace(workload, memory="lds,global", scale=workload.scale // 2)
        races, every = (runner.timing(runner.consan, workload, "--check", name).seconds for name in ("races", "all"))
        return {"`races`, s": f"{races:.3f}", "`all`, s": f"{every:.3f}", "Ratio": f"{every / races:.2f}"}

    return {workload.name: measure(workload) for workload in [*TIDY, GATHER]}
