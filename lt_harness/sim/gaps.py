"""Output that no block writes, inferred from a sample of blocks."""

import itertools
from collections.abc import Callable

from lt_harness.model.tensors import Array
from lt_harness.sim.engine.machine import SKIPPED, BufferArgument
from lt_harness.sim.sampling import Sample, block_index

_PROBES = 12
_NEIGHBOURS = 8


def infer_gap(sample: Sample, output: BufferArgument) -> str | None:
    """Says what is left unwritten, if the sample is good evidence of that."""
    machine, buffer = sample.machine, output.buffer
    if not output.stored_at:
        return "the kernel has no store that could reach it" if buffer.count else None
    if output.scatters or machine.program.takes_tickets:
        return None
    size = buffer.dtype.itemsize
    stored, highest, lowest = (machine.column(buffer, name) for name in ("stored", "highest_stored", "lowest_stored"))
    if (last := _furthest(sample, lambda row: int(row[highest]), buffer.nbytes - 1, output)) is not None:
        return f"no block writes past element {last // size:,} of its {buffer.count:,}"
    if (first := _furthest(sample, lambda row: -int(row[lowest]), 0, output)) is not None:
        return f"no block writes the elements before element {-first // size:,}"
    rows = [row for row in sample.rows.values() if not row[SKIPPED]]
    most = max((int(row[stored]) // size for row in rows), default=0)
    is_evidence = len(rows) == len(sample.rows) and buffer.stored_count >= machine.blocks
    if is_evidence and most * machine.blocks < buffer.stored_count:
        return f"it has {buffer.stored_count:,} elements, and {machine.blocks:,} blocks write at most {most:,} each"
    return None


def _furthest(sample: Sample, height: Callable[[Array], int], summit: int, output: BufferArgument) -> int | None:
    """The greatest height of any block, if that is short of the summit and the heights are orderly enough to say."""
    peak, finished = sample.climb(height, summit)
    reached, stored = height(sample.rows[peak]), sample.machine.column(output.buffer, "stored")
    if reached >= summit or not finished or not sample.rows[peak][stored]:
        return None
    grid = sample.machine.launch.grid
    for axis, (extent, here) in enumerate(zip(grid, block_index(peak, grid), strict=True)):
        # Irregular places, which cannot fall in step with a pattern.
        places = {
            *(int(extent * ((n + 0.37 * (n % 3)) / _PROBES)) for n in range(_PROBES)),
            *range(here - _NEIGHBOURS, here + _NEIGHBOURS),
        }
        rows = [sample.rows[number] for number in sample.along(peak, axis, sorted(places))]
        heights = [height(row) for row in rows if row[stored]]
        rises = [later > earlier for earlier, later in itertools.pairwise(heights) if later != earlier]
        if (
            max(heights, default=reached) > reached
            or 2 * len(heights) < len(rows)
            or min(rises.count(True), rises.count(False)) > 1
        ):
            return None
    if sample.steps > sample.budget.block:  # some of those blocks did not run
        return None
    if sample.rows[peak][SKIPPED] and (output.lags or height(sample.repeat_patiently(peak)) != reached):
        return None
    return reached
