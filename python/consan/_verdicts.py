"""Gives each phase of a test the verdict on the kernels that it launched."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from ._recorder import Mode, Recorder

if TYPE_CHECKING:
    from pluggy import Result

_BAD_MARKER = 'the consan marker takes either skip=True or expect="race"'
_NO_ANSWER = "consan did not answer, so this test's kernels have no verdict"


class Verdicts:
    """A pytest plugin. What is launched outside any test counts only in the session's report."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._mode = Mode.CHECK
        self._has_expected_error = False
        #: The message of the phase that has just ended, until pytest makes its report.
        self._failure: str | None = None

    def pytest_report_header(self) -> str:
        return "consan: checking each test's kernels"

    def pytest_collection_finish(self) -> None:
        self._recorder.check()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        mode = _marked_mode(item)
        self._set_mode(Mode.CHECK if mode is None else mode)
        self._has_expected_error = False
        yield
        self._check(item, "setup")
        if mode is None:
            self._failure = self._failure or _BAD_MARKER

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, None, None]:
        """A fixture that other tests share is not this test's to excuse."""
        mode = self._mode
        if mode is Mode.EXPECT_RACE and request.scope != "function":
            self._set_mode(Mode.CHECK)
        yield
        self._set_mode(mode)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Result[None], None]:
        outcome = yield
        text = self._check(item, "call")
        if self._mode is Mode.EXPECT_RACE and not self._has_expected_error and outcome.excinfo is None:
            self._failure = self._failure or f"consan found no error, but the test expects one\n{text}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._mode is Mode.EXPECT_RACE:
            self._set_mode(Mode.CHECK)
        yield
        self._check(item, "teardown")
        self._set_mode(Mode.CHECK)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, Result[pytest.TestReport], None]:
        """It is the innermost wrapper, so that `xfail` and other plugins see an ordinary failure."""
        message, self._failure = self._failure, None
        if message is None:
            yield
            return
        failure = _as_exception(message)
        if call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception):
            call.excinfo = failure
        report = (yield).get_result()
        if call.excinfo is not failure:
            _add_failure(report, message)

    def _set_mode(self, mode: Mode) -> None:
        self._mode = mode
        self._recorder.set_mode(mode)

    def _check(self, item: pytest.Item, phase: str) -> str:
        answer = self._recorder.check()
        if answer is None:
            self._failure = _NO_ANSWER
            return _NO_ANSWER
        self._has_expected_error |= answer.has_expected_error
        if answer.is_failure:
            self._failure = answer.text
        elif answer.has_warnings:
            item.add_report_section(phase, "consan", answer.text)
        return answer.text


def _marked_mode(item: pytest.Item) -> Mode | None:
    """Nothing if the marker is misspelled. The marker nearest to the test decides."""
    marker = item.get_closest_marker("consan")
    if marker is None:
        return Mode.CHECK
    skip, expect = marker.kwargs.get("skip", False), marker.kwargs.get("expect")
    if marker.args or marker.kwargs.keys() - {"skip", "expect"} or expect not in (None, "race") or (skip and expect):
        return None
    return Mode.SKIP if skip else Mode.EXPECT_RACE if expect else Mode.CHECK


def _as_exception(message: str) -> pytest.ExceptionInfo[BaseException]:
    try:
        pytest.fail(message, pytrace=False)
    except pytest.fail.Exception:
        return pytest.ExceptionInfo.from_current()


def _add_failure(report: pytest.TestReport, message: str) -> None:
    """A race often spoils the results too. The test's own traceback stays, but the race is the likely cause."""
    own = report.longrepr
    crash, add_section = getattr(own, "reprcrash", None), getattr(own, "addsection", None)
    if report.failed and crash is not None and add_section is not None:
        crash.message = f"{message}\n{crash.message}"
        add_section("consan", message)
    else:
        report.longrepr = f"{message}\n{own}" if report.failed else message
        report.outcome = "failed"
