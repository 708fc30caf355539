"""The programs that are measured, at the sizes that are measured."""

from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
RACE = 89


@dataclass(frozen=True)
class Workload:
    name: str
    # Work grows linearly with it.
    scale: int
    program: str = "workloads"
    memory: str = "lds"
    # That of a replay.
    status: int = 0


TIDY = [Workload("matmul", 32), Workload("reduce", 512), Workload("transpose", 512), Workload("histogram", 512)]
HARD = [
    Workload("compact", 128, "hard_workloads"),
    Workload("lookback", 32, "hard_workloads"),
    Workload("racy", 64, "hard_workloads", status=RACE),
    Workload("replicated", 128, "hard_workloads"),
]
GATHER = Workload("gather", 128, memory="lds,global")
