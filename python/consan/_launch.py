"""Starts pytest again, under `consan run`."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

_OPTIONS_VARIABLE = "CONSAN_PYTEST_OPTIONS"


def options_in_force() -> list[str] | None:
    """Those with which the plugin started the enclosing `consan run`, if it did."""
    options = os.environ.get(_OPTIONS_VARIABLE)
    return None if options is None else shlex.split(options)


def run_again(arguments: list[str], options: list[str], *, allows_empty: bool) -> int:
    """Replaces the `pytest` command. A program that has called `pytest.main` lives on, and gets the status."""
    is_command = _is_pytest_command() and arguments == sys.argv[1:]
    python_arguments = ["-m", "pytest", *arguments]
    if is_command:
        # This keeps the interpreter's own options, and a wrapper such as `coverage run`.
        python_arguments = getattr(sys, "orig_argv", [sys.executable, *sys.argv])[1:]
    leniency = ["--allow-empty"] if allows_empty else []
    command = [_find_consan(), "run", *options, *leniency, "--", sys.executable, *python_arguments]
    environment = {**os.environ, _OPTIONS_VARIABLE: shlex.join(options)}
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        if is_command:
            # Python ignores these, and its successor would inherit that.
            for number in signal.SIGPIPE, signal.SIGXFSZ:
                signal.signal(number, signal.SIG_DFL)
            os.execve(command[0], command, environment)
        return subprocess.call(command, env=environment)
    except OSError as error:
        raise pytest.UsageError(f"cannot start {command[0]}: {error.strerror}") from None


def _is_pytest_command() -> bool:
    program = Path(sys.argv[0])
    return program.name in ("pytest", "py.test", "pytest-3") or program.parts[-2:] == ("pytest", "__main__.py")


def _find_consan() -> str:
    """The wheel's own comes first, since an environment need not be activated, and only that one is sure to match."""
    try:
        files = metadata.files("consan") or []
    except metadata.PackageNotFoundError:
        files = []
    installed = (shutil.which(str(file.locate())) for file in files if file.name == "consan")
    path = next(filter(None, installed), None) or shutil.which("consan")
    if path is None:
        raise pytest.UsageError("--consan cannot find the `consan` command: install the wheel again, or put it on PATH")
    return path
