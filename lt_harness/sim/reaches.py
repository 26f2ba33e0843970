"""Reads what the engine measured at each site."""

from collections.abc import Collection

from lt_harness.model.places import Place
from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.widening import Promotion
from lt_harness.verdicts.sites import SiteReach


def site_reaches(interpreter: Interpreter, deliberate: Collection[int]) -> tuple[SiteReach, ...]:
    """`deliberate` are the instructions whose wraps were excused. They, and the steps after them, are no sites."""
    program = interpreter.program
    left_out = Promotion(program).unreduced_from(deliberate) if deliberate else set()
    peaks, flags = interpreter.peaks.tolist(), program.code["flags"].tolist()
    reaches: dict[tuple[Place | None, str, int], SiteReach] = {}
    for number, limit in program.site_limits.items():
        if number in left_out:
            continue
        site = program.sites[number]
        key = site.place, site.symbol, site.depth
        peak = peaks[number] if peaks[number] >= 0 else None
        reach = SiteReach(*key, limit, peak, bool(flags[number] & Flag.FROM_DATA.value))
        # Unrolling and macros make several instructions of one site. The nearest to its limit stands for them.
        reaches[key] = max(reaches.get(key, reach), reach, key=_share_of_limit)
    return tuple(reaches.values())


def _share_of_limit(reach: SiteReach) -> float:
    return -1 if reach.peak is None else reach.peak / reach.limit
