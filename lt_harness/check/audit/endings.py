"""Tells from a test's exception whether the library refused the size, or the test itself could not go on."""

import dis
import traceback
from collections.abc import Sequence
from types import FrameType

import pytest

from lt_harness.check.audit.trials import Ending
from lt_harness.model.frames import is_test_code, is_users_frame
from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST, DoubtKind
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import Doubted, Launched, Record


def ending_of(error: BaseException | None, test_file: str, records: Sequence[Record]) -> tuple[Ending, str]:
    """Returns how the trial ended, and why."""
    doubts = Judge(records).doubts
    if lacking := next((doubt for doubt in doubts if doubt.kind is DoubtKind.UNSUPPORTED), None):
        return Ending.STOPPED, lacking.reason
    if error is None:
        return Ending.FINISHED, ""
    if isinstance(error, pytest.skip.Exception):
        return Ending.SKIPPED, str(error)
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [(frame, line) for frame, line in frames if is_users_frame(frame)]
    (frame, line), innermost = (users or frames)[-1], frames[-1][0]
    place = Place(frame.f_code.co_filename, line)
    lines = str(error).strip().splitlines() or [place.text.strip()]
    # Triton puts the kernel's source before its message.
    reason = f"{type(error).__name__} at {place}: {lines[-1] if hasattr(error, 'error_message') else lines[0]}"
    is_in_test = is_test_code(frame.f_code, test_file)
    is_assertion = isinstance(error, AssertionError | pytest.fail.Exception)
    if is_in_test and is_assertion and any(doubt.kind in MADE_UP_ON_HOST for doubt in doubts):
        return Ending.FINISHED, ""  # made-up values fail no test
    if _has_just_read_made_up_values(records, place):
        return Ending.STOPPED, f"made-up values led to {reason}"
    if innermost is not frame:
        is_refusal = _is_custom_operator(innermost) or _module(innermost).startswith("triton.")
    elif _is_raise_statement(error):
        is_refusal = not is_in_test
    else:  # an extension has no frame of its own, and this is what its TORCH_CHECK becomes
        is_refusal = type(error) in (RuntimeError, ValueError)
    return (Ending.REFUSED if is_refusal else Ending.FAILED), reason


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_raise_statement(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


def _is_custom_operator(frame: FrameType) -> bool:
    return _module(frame) == "torch._ops" and not str(frame.f_locals.get("self")).startswith(("aten.", "prims."))


def _has_just_read_made_up_values(records: Sequence[Record], place: Place) -> bool:
    """They are read on the line of an `assert`, or on that of the `if` before a `raise`."""
    for record in reversed(records):
        if isinstance(record, Launched):
            break
        read_at = record.call if isinstance(record, Doubted) and record.doubt.kind in MADE_UP_ON_HOST else None
        if read_at and read_at.file == place.file and 0 <= place.line - read_at.line <= 1:
            return True
    return False
