"""Checks the parts of an output that a sampled run on sim has settled."""

import math
from contextlib import suppress

import numpy as np

from lt_harness.devices.sim.backend import NotKnown
from lt_harness.devices.sim.buffers import VirtualBuffer
from lt_harness.devices.sim.layout import LINE_BYTES, Knowledge
from lt_harness.model.tensors import Shape, Window, window_shape
from lt_harness.verifying.outputs import Output

_SPREAD_WINDOWS = 8
_LONGEST_RUN = 4096


def verify_known(output: Output, buffer: VirtualBuffer) -> int:
    """Windows at both ends, around 2^31 and 2^32, and between. Returns how many elements they held."""
    places = buffer.known_places()
    landmarks = [at + side for at in np.searchsorted(places, [2**31, 2**32]) for side in (-1, 0)]
    chosen = {*landmarks, *np.linspace(0, places.size - 1, _SPREAD_WINDOWS).astype(int)}
    verified = end = 0
    for place in (int(places[at]) for at in sorted(chosen) if 0 <= at < places.size):
        line = np.arange(max(place, end), min(place + LINE_BYTES // buffer.dtype.itemsize, buffer.count))
        for start in line[buffer.gather(line)[1] == Knowledge.KNOWN][:1].tolist():
            known = buffer.gather(np.arange(start, min(start + _LONGEST_RUN, buffer.count)))[1] == Knowledge.KNOWN
            window = _window(output.view, start, int(np.argmin(np.append(known, False))))
            end = start + math.prod(window_shape(window))
            with suppress(NotKnown):  # a verifier may read beyond its window
                output.check(window)
                verified += end - start
    return verified


def _window(view: Shape, start: int, length: int) -> Window:
    """As much of this run of elements as lies along the last axis that is longer than 1."""
    axis = max((axis for axis, extent in enumerate(view) if extent > 1), default=0)
    corner = [int(index) for index in np.unravel_index(start, view)] if view else []
    return tuple(slice(at, min(at + length, view[n]) if n == axis else at + 1) for n, at in enumerate(corner))
