"""Leads from a line of generated Python back to the user's lines. Its maker writes a mark above each part of it."""

import bisect
import functools
import json
import linecache
from collections.abc import Sequence
from types import FrameType, GeneratorType
from typing import NamedTuple

GENERATED_FOLDER = "lt-harness-generated"
_STAND_IN = "lt_harness_stand_in"
_MARK = "lt-harness, from: "


class SourceCall(NamedTuple):
    file: str
    line: int
    function: str


class Provenance(NamedTuple):
    operator: str = ""
    calls: Sequence[SourceCall] = ()  # from the innermost outward

    def mark(self) -> str:
        """Returns the text of the comment. It holds for the lines below it, up to the next one."""
        return _MARK + json.dumps(self)


def is_generated(file: str) -> bool:
    return f"/{GENERATED_FOLDER}/" in file


def provenance_of(frame: FrameType) -> Provenance:
    """Returns where the running line of a generated function came from."""
    lines, marks = _marks_in(frame.f_code.co_filename)
    last = bisect.bisect(lines, frame.f_lineno or 0) - 1
    return marks[last] if last >= 0 and lines[last] > frame.f_code.co_firstlineno else Provenance()


def frame_at(call: SourceCall) -> FrameType:
    """Returns a stand-in for a frame at that line. It has no variables and no caller."""
    return _paused_at(call).gi_frame  # type: ignore[return-value]


def is_stand_in(frame: FrameType) -> bool:
    return _STAND_IN in frame.f_globals


@functools.cache
def _paused_at(call: SourceCall) -> "GeneratorType[None, None, None]":
    """The frame of a plain function would keep those of its callers, and so their tensors."""
    function = eval(compile("lambda: (yield)", call.file, "eval"), {_STAND_IN: True})
    names = {"co_name": call.function, "co_qualname": call.function}
    function.__code__ = function.__code__.replace(co_firstlineno=call.line, **names)
    paused: GeneratorType[None, None, None] = function()
    next(paused)
    return paused


@functools.cache
def _marks_in(file: str) -> tuple[list[int], list[Provenance]]:
    lines, marks = [], []
    for number, text in enumerate(linecache.getlines(file), 1):
        if text.lstrip().startswith(f"# {_MARK}"):
            operator, calls = json.loads(text.partition(_MARK)[2])
            lines.append(number)
            marks.append(Provenance(operator, [SourceCall(*call) for call in calls]))
    return lines, marks
