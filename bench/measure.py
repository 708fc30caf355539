"""Runs one command and measures it."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Finished:
    wall_seconds: float
    stdout: str

    def printed(self, name: str) -> float:
        """The value of `name=VALUE` in the output."""
        found = re.search(rf"\b{name}=(\S+)", self.stdout)
        if not found:
            sys.exit(f"bench: expected {name}= in: {self.stdout}")
        return float(found[1])


def run(command: Command, **environment: str) -> Finished:
    """Ends the benchmark if the command fails: a figure from a failed run would mean nothing."""
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        sys.exit(f"bench: {' '.join(map(str, command))} exited {process.returncode}\n{process.stdout}{process.stderr}")
    return Finished(seconds, process.stdout)


def median(repeats: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(repeats))


def peak_anonymous_bytes(command: Command) -> int:
    """The command's peak memory without its mapped files. Linux keeps no such peak, so this samples it."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) * 1024 if found else 0)
            time.sleep(0.001)
    return peak


def peak_resident_bytes(command: Command) -> int:
    """The peak of the largest of the command's processes."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"bench: {' '.join(map(str, command))} failed")
    return usage.ru_maxrss * 1024
