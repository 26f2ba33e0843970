"""Asks whether the whole grid would draw more slots from a counter than an output has, as in `out[atomicAdd(n, 1)]`."""

from typing import NamedTuple

from lt_harness.model.places import spot
from lt_harness.sim.engine.layout import SlotCounter, Stop
from lt_harness.sim.sampling import BlockSample

_SURE_SHARE = 0.9  # of an estimate, so that an output which just fits raises no doubt


class _Estimate(NamedTuple):
    counter: SlotCounter
    slot: int


def possible_overrun(sample: BlockSample) -> str:
    """Returns what may happen, or "". The blocks that did not run may draw less, so it is a doubt and no finding."""
    interpreter = sample.interpreter
    for counter, slot in _estimates(sample):
        interpreter.set_counter(counter.address, counter.bytes, slot)
        incident = sample.probe()
        interpreter.set_counter(counter.address, counter.bytes, counter.latest)
        if incident.stop == Stop.OUT_OF_BOUNDS:
            place = spot(interpreter.program.sites[incident.site].place)
            return f"an atomic counter passes {slot:,}, which leads out of bounds at {place}"
    return ""


def _estimates(sample: BlockSample) -> list[_Estimate]:
    estimates = []
    for counter in sample.interpreter.slot_counters():
        step = (counter.latest - counter.first) / max(counter.draws - 1, 1)
        draws = counter.weighted_draws / sample.blocks_run * sample.blocks
        slot = counter.first + int(_SURE_SHARE * step * draws)
        if counter.latest < slot < 2 ** (8 * counter.bytes - 1):
            estimates.append(_Estimate(counter, slot))
    return estimates
