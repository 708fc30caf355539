"""Runs one command and measures it."""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class Failure(Exception):
    """A figure from a run that went wrong would mean nothing."""


@dataclass
class Finished:
    wall_seconds: float
    stdout: str

    def printed(self, name: str) -> float:
        """The value of `name=VALUE` in the output."""
        found = re.search(rf"\b{name}=(\S+)", self.stdout)
        if not found:
            raise Failure(f"expected {name}= in: {self.stdout[-2000:]}")
        return float(found[1])


@dataclass
class Watched(Finished):
    # Of the command's own process, without its mapped files.
    anonymous_bytes: int
    # Of the largest of its processes.
    resident_bytes: int
    # Of its temporary files.
    disk_bytes: int


def require_status(command: Command, status: int, expected: int, output: str) -> None:
    if status != expected:
        raise Failure(f"{' '.join(map(str, command))} exited {status}, not {expected}\n{output[-2000:]}")


def run(command: Command, status: int = 0, **environment: str) -> Finished:
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    seconds = time.perf_counter() - start
    require_status(command, process.returncode, status, process.stdout + process.stderr)
    return Finished(seconds, process.stdout)


def median(repeats: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(repeats))


def anonymous_bytes(pid: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def open_bytes(pid: int, folder: str) -> int:
    """The size of the files in the folder that a process holds open, whether or not they still have a name."""
    sizes = {}
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if os.readlink(link).startswith(folder):
                status = link.stat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def watch(command: Command, status: int = 0) -> Watched:
    """Linux keeps only the peak of resident memory, so the others are sampled."""
    memory = disk = 0
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | {"TMPDIR": folder}) as process:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                memory, disk = max(memory, anonymous_bytes(process.pid)), max(disk, open_bytes(process.pid, folder))
                time.sleep(0.002)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    require_status(command, os.waitstatus_to_exitcode(ended[1]), status, text)
    return Watched(seconds, text, memory, ended[2].ru_maxrss * 1024, disk)
