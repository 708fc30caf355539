"""The entry point that pytest loads: `--consan` and the `consan` marker. It does nothing more until it is asked."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator

import pytest

from . import _launch
from ._recorder import Mode, Recorder
from ._verdicts import Verdicts


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("consan", "checking GPU kernels with consan").addoption(
        "--consan",
        action="append",
        nargs="?",
        const="",
        metavar="OPTIONS",
        help="run the session under `consan run`, and fail each test that launches a faulty kernel;"
        " options for it follow an equals sign, as in --consan='--memory lds,global'",
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """This comes before pytest captures the output, and before a `conftest.py` can start ROCm."""
    known = early_config.known_args_namespace
    if getattr(known, "consan", None) is not None:
        # Otherwise `--consan tests` would take the folder for options.
        args[:] = ["--consan=" if argument == "--consan" else argument for argument in args]
        mended = parser.parse_known_args(args)
        known.file_or_dir = mended.file_or_dir
        if not (known.help or known.version):
            status = _ensure_consan(early_config, _split(mended.consan))
            if status is not None:
                early_config.pluginmanager.register(_AlreadyRun(status))
                known.noconftest = True
                args.clear()
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        'consan(skip=False, expect=None): under --consan, skip=True leaves the test unchecked, and expect="race"'
        " passes it only if an error is found",
    )
    if config.getoption("consan") is None or config.getoption("help") or config.getoption("version"):
        return
    recorder = Recorder.find()
    if recorder is None:
        raise pytest.UsageError(
            "--consan came too late to start consan: let the installed package load the plugin, or use `-p`"
        )
    if recorder.check() is None:
        raise pytest.UsageError("--consan needs the analysis while the tests run, which --record-only leaves out")
    config.pluginmanager.register(Verdicts(recorder), "consan-verdicts")


def _split(values: list[str]) -> list[str]:
    try:
        return [word for value in values for word in shlex.split(value)]
    except ValueError as error:
        raise pytest.UsageError(f"--consan: {error}") from None


def _ensure_consan(config: pytest.Config, options: list[str]) -> int | None:
    """Returns nothing if this process is under consan. Otherwise it is replaced, or returns another's status."""
    started_with = _launch.options_in_force()
    if recorder := Recorder.find():
        if options and options != started_with:
            raise pytest.UsageError("pytest is already under `consan run`, so give the options of --consan to that")
        # From now on this process gets its own findings, which would otherwise go to the pytest that started it.
        recorder.set_mode(Mode.CHECK)
        recorder.check()
        return None
    if started_with is not None:
        raise pytest.UsageError("consan's recorder did not load into this Python; has something cleared LD_PRELOAD?")
    if "PYTEST_XDIST_WORKER" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ:
        raise pytest.UsageError("--consan covers only the workers on this host")
    known = config.known_args_namespace
    lists_only = any(
        getattr(known, name, False)
        for name in ("collectonly", "markers", "showfixtures", "show_fixtures_per_test", "setupplan", "cacheshow")
    )
    return _launch.run_again([str(word) for word in config.invocation_params.args], options, allows_empty=lists_only)


class _AlreadyRun:
    """Ends a session whose tests another process has run."""

    def __init__(self, status: int) -> None:
        self._status = status

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self) -> int:
        return self._status
