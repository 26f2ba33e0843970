"""Judges sums of floats that overflow, or that stop growing, because they have so many terms."""

import math
from collections.abc import Iterator

import numpy as np

from lt_harness.sim.analysis.float_sums import BFLOAT_BITS, FLOAT32_BITS, HALF_BITS
from lt_harness.sim.engine.layout import Flag
from lt_harness.sim.sampling import BlockSample
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

_NAMES = {HALF_BITS: "float16", BFLOAT_BITS: "bfloat16", FLOAT32_BITS: "float32"}
_LARGEST_HALF = 65504
_STANDARD_ERRORS = 4
_LOST_SHARE = 0.1  # rounding that goes both ways loses far less
_FEWEST_HITS = 32  # on one address, to project an atomic's sum from them


def long_sums(sample: BlockSample) -> Iterator[tuple[int, Finding]]:
    """Yields the site of each sum that fails, and its finding. Made-up terms say nothing."""
    interpreter = sample.interpreter
    if any(buffer.state.partial for buffer in sample.used):
        return
    for row in interpreter.float_sums:
        site = int(row["site"])
        if interpreter.code["flags"][site] & Flag.SILENCED.value:
            continue
        length = row["inner_trips"] * row["outer_trips"]
        if not sample.is_whole and row["hits"] >= _FEWEST_HITS:
            length = row["hits"] / interpreter.tallied_blocks() * interpreter.launch.blocks
        if problem := _measured(row) or _projected(row, length):
            is_small = row["significant_bits"] < FLOAT32_BITS
            advice = "sum in float32" if is_small else "sum in float64, in several stages, or with compensation"
            headline = f"a sum in {_NAMES[int(row['significant_bits'])]} {problem}"
            yield site, Finding(FindingKind.LONG_SUM, interpreter.program.sites[site].place, headline, (), advice)


def _measured(row: np.void) -> str | None:
    if row["overflow"] and row["significant_bits"] == HALF_BITS:
        return f"overflows: it reaches {row['overflow']:,.0f}, and the largest float16 is {_LARGEST_HALF:,}"
    has_many_terms = row["count"] > 2 ** row["significant_bits"]
    lost = row["meant"] - row["gained"]
    if has_many_terms and lost > _LOST_SHARE * row["sizes"]:
        return f"stalls: rounding loses {lost / row['sizes']:.0%} of its terms, which are too small beside it"
    return None


def _projected(row: np.void, length: float) -> str | None:
    """Goes by the mean of the terms that ran, less a margin, so that a sum which only wanders is left alone."""
    if not length or not row["sizes"]:
        return None
    mean = abs(row["terms"]) / row["count"]
    variance = max(row["squares"] / row["count"] - mean**2, 0)
    total = (mean - _STANDARD_ERRORS * math.sqrt(variance / row["count"])) * length
    large_term = min(1.05 * row["largest"], 1.5 * row["squares"] / row["sizes"])
    event = f"its {length:,.0f} terms of about {mean:.3g} come to {mean * length:,.0f}"
    if total > 2 ** row["significant_bits"] * large_term:
        return f"will stall: {event}, but long before that, each is too small to change it"
    if row["significant_bits"] == HALF_BITS and total > _LARGEST_HALF:
        return f"will overflow: {event}, and the largest float16 is {_LARGEST_HALF:,}"
    return None
