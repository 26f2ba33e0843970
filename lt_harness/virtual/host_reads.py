"""Tells what a made-up value may decide, from the Python code that is reading it."""

import dis
import functools
import itertools
from enum import Enum, auto
from types import CodeType
from typing import Protocol

from lt_harness.model.frames import users_frames
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.value_flow import Use, flow_of, unknown_use


class ReadValue(Enum):
    """What is known of the value that the host is given."""

    FLOAT_OR_TRUTH = auto()
    UNKNOWN_INTEGER = auto()
    PLAUSIBLE_INTEGER = auto()  # the program could really have had it
    LARGEST_INTEGER = auto()  # the top of its range


SIZE_DOUBTS = {
    ReadValue.UNKNOWN_INTEGER: DoubtKind.MADE_UP_SIZE,
    ReadValue.PLAUSIBLE_INTEGER: DoubtKind.PLAUSIBLE_SIZE,
    ReadValue.LARGEST_INTEGER: DoubtKind.LARGEST_SIZE,
}


class NativeReader(Protocol):
    """Follows what an extension's C++ reads."""

    def take_made_up(self, how: str, value: ReadValue, copy: tuple[int, int] | None) -> bool: ...

    def note_real_item(self) -> None: ...


native_readers: list[NativeReader] = []


def report_real_item() -> None:
    for reader in native_readers:
        reader.note_real_item()


def report_read(how: str, value: ReadValue, copy: tuple[int, int] | None = None) -> None:
    """Reports that made-up values have reached the host. `copy` has their address and bytes, if they are in memory."""
    if not any(reader.take_made_up(how, value, copy) for reader in native_readers):
        the_gpu().made_up(how, doubt_about(value))


def report_assumed_read(is_one_truth: bool) -> None:
    """Reports that the host reads what is right only if made-up floats are finite. A guard may go by it."""
    if not is_one_truth and Use.PASSED_ON in current_use():
        the_gpu().made_up("which or how many made-up floats are finite", DoubtKind.MADE_UP_SIZE)


def doubt_about(value: ReadValue) -> DoubtKind:
    use = current_use()
    has_a_size = value in (ReadValue.PLAUSIBLE_INTEGER, ReadValue.LARGEST_INTEGER)
    if Use.BRANCHES in use or (Use.SKIPS_WORK_IF_EMPTY in use and not has_a_size):
        return DoubtKind.MADE_UP_BRANCH
    if value is ReadValue.FLOAT_OR_TRUTH and Use.ROUNDED_AND_PASSED_ON in use:
        return DoubtKind.MADE_UP_SIZE
    if value is not ReadValue.FLOAT_OR_TRUTH and use & (Use.PASSED_ON | Use.SKIPS_WORK_IF_EMPTY):
        return SIZE_DOUBTS[value]
    return DoubtKind.MADE_UP_KEEPING if Use.KEEPS in use else DoubtKind.MADE_UP_READ


def current_use() -> Use:
    """Returns what the user's code does with the result of the expression that is running."""
    use = Use.NONE
    for frame in users_frames():
        here = _use_at(frame.f_code.co_filename, frame.f_code, frame.f_lasti, is_returned=Use.RETURNED in use)
        use |= here
        if Use.RETURNED not in here:
            break
    return use


@functools.cache
def _use_at(file: str, code: CodeType, offset: int, is_returned: bool) -> Use:
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
    name = dis.opname[code.co_code[offset]]
    is_test = "JUMP" in name or name == "TO_BOOL"
    flow = flow_of(file)
    try:
        return (
            flow.use_at((line, column), (end_line, end_column), is_test, is_returned) if flow else unknown_use(is_test)
        )
    except RecursionError:  # a chain of hundreds of assignments
        return Use.BRANCHES
