"""Talks to the recorder that `consan run` preloads. `record/src/hooks/program.rs` is the other side."""

from __future__ import annotations

import ctypes
import enum
import json
import os
from dataclasses import dataclass

_CLEAN, _EMPTY = 0, 86


class Mode(enum.IntEnum):
    CHECK = 0
    SKIP = 1
    EXPECT_RACE = 2


@dataclass(frozen=True)
class Answer:
    """What was found since the previous answer."""

    text: str
    #: An error that is neither suppressed nor expected, or a check that was incomplete or failed.
    is_failure: bool
    has_expected_error: bool
    has_warnings: bool


class Recorder:
    def __init__(self, process: ctypes.CDLL) -> None:
        self._set_mode, self._check = process.consan_set_mode, process.consan_check
        self._check.restype = ctypes.c_char_p

    @classmethod
    def find(cls) -> Recorder | None:
        """The one in this process, if it is under `consan run`."""
        process = ctypes.CDLL(None)
        return cls(process) if hasattr(process, "consan_check") else None

    def set_mode(self, mode: Mode) -> None:
        """It holds for this process, and for the children that it starts meanwhile."""
        self._set_mode(int(mode))
        os.environ["CONSAN_TEST_MODE"] = str(int(mode))

    def check(self) -> Answer | None:
        """Waits until all that was launched has been checked. Nothing answers unless consan is analysing."""
        encoded = self._check()
        if encoded is None:
            return None
        answer = json.loads(encoded)
        report = answer["report"]
        return Answer(
            text=answer["text"].rstrip(),
            is_failure=report["exit_status"] not in (_CLEAN, _EMPTY),
            has_expected_error=any(
                finding["suppressed_by"] == "expected by the program"
                and (finding["severity"] == "error" or report["denies_warnings"])
                for finding in report["suppressed"]
            ),
            has_warnings=any(finding["severity"] == "warning" for finding in report["findings"]),
        )
