"""Times Oclgrind's race check on the kernels of workloads.cl. It always checks global memory too."""

from pathlib import Path

from measure import run

ROW = 256

# For each kernel: rows of input; the workgroup; threads in x and y, and accesses, for that many rows.
LAUNCHES = {
    "matmul": (64, (16, 16), lambda rows: (ROW, rows, 544 * ROW * rows)),
    "reduce": (1024, (256, 1), lambda rows: (ROW * rows, 1, 1022 * rows)),
    "transpose": (1024, (32, 8), lambda rows: (ROW, rows // 4, 2 * ROW * rows)),
    "histogram": (2048, (256, 1), lambda rows: (ROW * rows // 16, 1, 288 * rows)),
    "gather": (512, (256, 1), lambda rows: (ROW * rows, 1, 9 * ROW * rows)),
}


def accesses_a_second(name: str, work: Path, is_trial: bool) -> float:
    """Start-up, measured on one workgroup, is subtracted."""
    rows, workgroup, shape = LAUNCHES[name]
    rows //= 4 if is_trial else 1
    x, y, accesses = shape(rows)
    words = ROW * max(rows, ROW)

    def seconds(x: int, y: int) -> float:
        launch = work / "launch.sim"
        launch.write_text(
            f"{Path(__file__).with_name('workloads.cl')}\n{name}\n{x} {y} 1\n{workgroup[0]} {workgroup[1]} 1\n"
            f"<size={4 * words} int range=0:1:{words - 1}>\n<size={4 * words} int fill=0>\n"
        )
        return run(["oclgrind-kernel", "--data-races", launch]).wall_seconds

    return accesses / (seconds(x, y) - seconds(*workgroup))
