"""Tells from a run's exception whether the library refused the size, or the test itself could not go on."""

import ast
import dis
import inspect
import itertools
import linecache
import sys
import traceback
import unittest
from collections.abc import Sequence
from types import FrameType, TracebackType

import pytest

from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.pacing import NothingFollows, Precedent, TooMuchWork
from lt_harness.check.audit.sizes.rewriting import is_reference, is_tests_own
from lt_harness.check.audit.trials import Ending
from lt_harness.errors import TooLargeForHost
from lt_harness.model.frames import is_users_frame
from lt_harness.model.places import Place
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST, UNSUPPORTED_KINDS
from lt_harness.verdicts.records import Doubted, Launched, Record

_CHECKS = ("_check", "_check_value", "_check_with", "_assert")  # PyTorch's words for `assert`


def ending_of(error: BaseException | None, run: SizedRun, precedent: Precedent) -> tuple[Ending, str]:
    """Returns how the trial ended, and why."""
    pace = run.pace
    wraps = [place for place, before in run.wraps.items() if before < pace.work.launches]
    if run.sizes and (place := next((each for each in wraps if each not in precedent.wraps), None)):
        return Ending.FAILED, f"the test's own int32 values wrap at {place}"
    doubts = [record.doubt for record in run.records if isinstance(record, Doubted)]
    lacking = next((doubt for doubt in doubts if doubt.kind in UNSUPPORTED_KINDS), None)
    is_too_much = isinstance(error, TooMuchWork | TooLargeForHost | MemoryError) or _is_out_of_memory(error)
    if isinstance(error, NothingFollows) and not lacking:
        return Ending.FINISHED, ""
    if pace.is_past_last_launch and (is_too_much or pace.cut_at) and not lacking:
        return Ending.FINISHED, ""  # its reference was not followed to the end
    if lacking:
        return Ending.STOPPED, lacking.reason
    if error is None:
        return Ending.FINISHED, ""
    if isinstance(error, pytest.skip.Exception | unittest.SkipTest):
        return Ending.SKIPPED, str(error)
    if is_too_much:
        return Ending.STOPPED, str(error) or "the host has too little memory"
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [(frame, line) for frame, line in frames if is_users_frame(frame)]
    frame, line = (users or frames)[-1]
    place = Place(frame.f_code.co_filename, line)
    reason = f"{type(error).__name__} at {place}: {_message(error) or place.text.strip()}"
    is_assertion = isinstance(error, AssertionError | pytest.fail.Exception)
    if (
        is_tests_own(frame)
        and is_assertion
        and pace.work.launches
        and any(each.kind in MADE_UP_ON_HOST for each in doubts)
    ):
        return Ending.FINISHED, ""  # made-up values fail no test
    if _has_just_read_made_up_values(run.records, place):
        return Ending.STOPPED, f"made-up values led to {reason}"
    if _is_refusal(error, frame) and not any(is_reference(each) for each, _ in users):
        return Ending.REFUSED, reason
    return Ending.FAILED, f"after the loop at {pace.cut_at} was cut short, {reason}" if pace.cut_at else reason


def _message(error: BaseException) -> str:
    """Triton puts the kernel's source before its message, and gives that of an inner function as the cause."""
    while getattr(error, "error_message", "") is None and error.__cause__:
        error = error.__cause__
    return str(getattr(error, "error_message", None) or error).strip().partition("\n")[0]


def _is_refusal(error: BaseException, users_frame: FrameType) -> bool:
    traces = _traces(error)
    own = next(each for each in reversed(traces) if each.tb_frame is users_frame)
    below = [each.tb_frame for each in traces[traces.index(own) + 1 :]]
    if below and (_is_custom_operator(below[-1]) or _is_triton(below[-1])):
        return True
    if below:
        return not is_tests_own(users_frame) and _module(below[0]) == "torch" and below[0].f_code.co_name in _CHECKS
    if dis.opname[users_frame.f_code.co_code[own.tb_lasti]] in ("RAISE_VARARGS", "RERAISE"):
        return not is_tests_own(users_frame)
    # An extension has no frame of its own, and this is what its TORCH_CHECK becomes.
    return type(error) in (RuntimeError, ValueError, NotImplementedError) and _calls_extension(own)


def _calls_extension(trace: TracebackType) -> bool:
    """Where the callee is no plain name, it goes by whose line it is, since a library's lines call its extension."""
    frame = trace.tb_frame
    _, end_line, _, end_column = next(itertools.islice(frame.f_code.co_positions(), trace.tb_lasti // 2, None))
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename))))
    except SyntaxError:
        return False
    calls = [each for each in nodes if isinstance(each, ast.Call)]
    call = next((each for each in calls if (each.end_lineno, each.end_col_offset) == (end_line, end_column)), None)
    if call is None:
        return False
    names = ast.unparse(call.func).split(".")
    callee = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(names[0])
    for name in names[1:]:
        callee = inspect.getattr_static(callee, name, None)
    if callee is None:
        return not is_tests_own(frame)
    owner = getattr(callee, "__module__", None) or getattr(callee, "__objclass__", type(callee)).__module__
    return str(owner).partition(".")[0] not in ("torch", "numpy", *sys.stdlib_module_names)


def _traces(error: BaseException) -> list[TracebackType]:
    traces, trace = [], error.__traceback__
    while trace:
        traces.append(trace)
        trace = trace.tb_next
    return traces


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_triton(frame: FrameType) -> bool:
    return _module(frame).startswith("triton.")


def _is_custom_operator(frame: FrameType) -> bool:
    return _module(frame) == "torch._ops" and not str(frame.f_locals.get("self")).startswith(("aten.", "prims."))


def _is_out_of_memory(error: BaseException | None) -> bool:
    return "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError)


def _has_just_read_made_up_values(records: Sequence[Record], place: Place) -> bool:
    """They are read on the line of an `assert`, or on that of the `if` before a `raise`."""
    for record in reversed(records):
        if isinstance(record, Launched):
            break
        read_at = record.call if isinstance(record, Doubted) and record.doubt.kind in MADE_UP_ON_HOST else None
        if read_at and read_at.file == place.file and 0 <= place.line - read_at.line <= 1:
            return True
    return False
