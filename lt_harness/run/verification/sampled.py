"""Checks the parts of an output that a sampled run on sim has settled."""

import math
from contextlib import suppress

import numpy as np

from lt_harness.devices.sim import NotKnown
from lt_harness.model.lazy import FetchedArray, LazyArray
from lt_harness.model.tensors import Array, Shape, Window, window_shape
from lt_harness.run.verification.outputs import Output
from lt_harness.sim import LINE_BYTES, Knowledge, VirtualBuffer

_SPREAD_WINDOWS = 8
_LONGEST_RUN = 4096
_MOST_READ_ELEMENTS = 2**23


class ReadLimit:
    """Limits how much a reference reads, since some need gigabytes for any window."""

    def __init__(self) -> None:
        self._left = _MOST_READ_ELEMENTS

    def __call__(self, values: LazyArray) -> LazyArray:
        def fetch(starts: Array, length: int) -> Array:
            self._left -= starts.size * length
            if self._left < 0:
                raise NotKnown
            return values.runs(starts, length)

        return FetchedArray(values.shape, np.empty(0, values.dtype), fetch=fetch)


def verify_known(output: Output, buffer: VirtualBuffer) -> int:
    """Verify windows at both ends, around 2^31 and 2^32, and between. Return how many elements they held."""
    places = buffer.known_places()
    landmarks = [at + side for at in np.searchsorted(places, [2**31, 2**32]) for side in (-1, 0)]
    chosen = {*landmarks, *np.linspace(0, places.size - 1, _SPREAD_WINDOWS).astype(int)}
    verified = 0
    layout = output.tensor.layout
    stop = buffer.count  # from the end, where offsets go wrong, in case the limit runs out
    for place in (int(places[at]) for at in sorted(chosen, reverse=True) if 0 <= at < places.size):
        line = np.arange(place, min(place + LINE_BYTES // buffer.dtype.itemsize, stop))
        positions = layout.positions(line[buffer.gather(line)[1] == Knowledge.KNOWN])
        for start in positions[positions >= 0][:1].tolist():
            offsets = layout.offsets(np.arange(start, min(start + _LONGEST_RUN, layout.size)))
            known = (buffer.gather(offsets)[1] == Knowledge.KNOWN) & (offsets < stop)
            window = _window(output.view, start, int(np.argmin(np.append(known, False))))
            stop = int(offsets[0])
            with suppress(NotKnown):  # a verifier may read beyond its window
                output.check(window)
                verified += math.prod(window_shape(window))
    output.check_varies()
    return verified


def _window(view: Shape, start: int, length: int) -> Window:
    """Return as much of this run of elements as lies along the last axis that is longer than 1."""
    axis = max((axis for axis, extent in enumerate(view) if extent > 1), default=0)
    corner = [int(index) for index in np.unravel_index(start, view)] if view else []
    return tuple(slice(at, min(at + length, view[n]) if n == axis else at + 1) for n, at in enumerate(corner))
