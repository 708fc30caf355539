"""How cost grows with large mistakes and with many dispatches."""

import json

from measure import Command, Failure, Watched, run, watch
from runner import Runner, Table
from workloads import RACE

MIB = 2**20


def stress(runner: Runner) -> Table:
    """Replay of large mistakes, with `--memory lds,global`"""
    program, replay = runner.compile("stress"), runner.consan.command("replay", runner.trace, "--json", runner.report)

    def measure(name: str, size: int, status: int, is_repeated: bool) -> dict[str, str]:
        runner.trace.unlink(missing_ok=True)
        run(runner.record(runner.consan, [program, name, str(size)], "lds,global"))
        watched = watch(replay, status)
        return {
            "Replay, s": f"{runner.wall_seconds(replay, status) if is_repeated else watched.wall_seconds:.3f}",
            "Peak memory beside the mapped file, MiB": f"{watched.anonymous_bytes / MIB:,.0f}",
            "JSON report, kB": f"{runner.report.stat().st_size / 1e3:,.0f}",
        }

    workgroups, mebibytes = ((5, 50), (1, 2)) if runner.options.trial else ((500, 5000), (24, 256, 1024))
    return {
        **{f"global_histogram {size}": measure("global_histogram", size, 0, True) for size in workgroups},
        **{f"racy_global {size}": measure("racy_global", size, RACE, False) for size in mebibytes},
        "unrolled 1": measure("unrolled", 1, RACE, False),
    }


def tenfold(runner: Runner, mode: str, *options: str) -> Table:
    program, few = runner.compile("dispatches"), 50 if runner.options.trial else 5000

    def once(count: int) -> Watched:
        watched = watch(runner.consan.check([program, mode, str(count)], "--json", runner.report, *options))
        if json.loads(runner.report.read_text())["dispatches"] != watched.printed("dispatches"):
            raise Failure(f"not all of {count} dispatches were recorded")
        return watched

    def measure(count: int) -> dict[str, float]:
        runs = sorted((once(count) for _ in range(runner.repeats)), key=lambda watched: watched.wall_seconds)
        watched = runs[len(runs) // 2]
        return {
            "`consan run`, s": watched.wall_seconds,
            "Peak memory of consan's own process, MiB": watched.anonymous_bytes / MIB,
            "Peak memory of the largest process, MiB": watched.resident_bytes / MIB,
            "Peak of temporary files, KiB": watched.disk_bytes / 1024,
        }

    low, high = measure(few), measure(10 * few)
    return {
        f"{few:,} dispatches": {row: f"{value:,.2f}" for row, value in low.items()},
        f"{10 * few:,} dispatches": {row: f"{value:,.2f}" for row, value in high.items()},
        "Ratio": {row: f"{high[row] / low[row]:.2f}" if low[row] else "" for row in low},
    }


def dispatches(runner: Runner) -> Table:
    """Clean dispatches on one stream, with no `-o`"""
    return tenfold(runner, "queued")


def streams(runner: Runner) -> Table:
    """Clean dispatches on eight streams, under `--check streams`"""
    return tenfold(runner, "streams", "--check", "streams")


def latency(runner: Runner) -> Table:
    """A launch and a wait for it"""
    count = 50 if runner.options.trial else 5000
    program: Command = [runner.compile("dispatches"), "synchronised", str(count)]
    commands = runner.consan.simulate(program), runner.consan.check(program)
    plain, checked = (runner.kernel(command).printed("seconds") / count * 1e6 for command in commands)
    row = "Each, microseconds"
    return {
        "`consan sim`": {row: f"{plain:.0f}"},
        "`consan run`": {row: f"{checked:.0f}"},
        "Ratio": {row: f"{checked / plain:.1f}"},
    }
