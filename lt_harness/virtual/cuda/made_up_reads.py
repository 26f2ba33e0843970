"""Follows made-up values from where they reach native host code to what they decide there."""

import functools
from typing import NamedTuple

from lt_harness.model.places import Place, spot
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual.cuda.calls import tracing
from lt_harness.virtual.cuda.host_findings import Sink, place_at
from lt_harness.virtual.gpu import VirtualGpu
from lt_harness.virtual.host_reads import SIZE_DOUBTS, ReadValue, doubt_about


class _Read(NamedTuple):
    how: str
    value: ReadValue
    place: Place | None


class MadeUpReads:
    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu = gpu
        self._reads: list[_Read] = []
        self._number_of = functools.cache(self._add)

    def note_copy(self, how: str, value: ReadValue, place: Place | None, address: int, nbytes: int) -> None:
        """The values must be in host memory already."""
        tracing().lt_mark_made_up(address, nbytes, self._note(_Read(how, value, place)), False)

    def take_made_up(self, how: str, value: ReadValue, copy: tuple[int, int] | None) -> bool:
        """Follows a tensor's value, or its copy's address and bytes, if an extension asked for it. Says if one did."""
        place = place_at(tracing().lt_calling_site())
        if place is None:
            return False
        number = self._note(_Read(how, value, place))
        if copy:
            tracing().lt_mark_made_up(*copy, number, True)
        else:
            tracing().lt_mark_item(number)
        return True

    def note_real_item(self) -> None:
        tracing().lt_mark_real_item()

    def note_real(self, address: int, nbytes: int) -> None:
        tracing().lt_mark_real(address, nbytes)

    def reached(self, number: int, sink: Sink, what: str, place: Place | None) -> None:
        read = self._reads[number // 2]
        value = ReadValue.PLAUSIBLE_INTEGER if read.value is ReadValue.LARGEST_INTEGER and number % 2 else read.value
        if sink is Sink.LAUNCH_BRANCH:
            self._gpu.made_up(f"from {read.how} at {spot(read.place)}", DoubtKind.MADE_UP_BRANCH, place)
        elif sink is Sink.REFERENCE:
            self._gpu.made_up(f"from {read.how} at {spot(read.place)}", DoubtKind.TAKEN_AS_RIGHT, place)
        elif sink is Sink.RETURNED:
            self._gpu.made_up(read.how, doubt_about(value), read.place)
        else:
            kind = SIZE_DOUBTS.get(value, DoubtKind.MADE_UP_SIZE)
            self._gpu.made_up(f"{read.how}; it goes into {what} at {spot(place)}", kind, read.place)

    def _note(self, read: _Read) -> int:
        self._gpu.made_up(read.how, DoubtKind.MADE_UP_READ, read.place)
        return self._number_of(read)

    def _add(self, read: _Read) -> int:
        """Returns its number, as tracing/made_up.h describes it."""
        self._reads.append(read)
        return 2 * (len(self._reads) - 1) + (read.value is not ReadValue.LARGEST_INTEGER)
