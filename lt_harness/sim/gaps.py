"""Output that no block writes, inferred from a sample of blocks."""

import itertools

from lt_harness.sim.engine.interpreter import SKIPPED, BufferArgument
from lt_harness.sim.launches import index_of
from lt_harness.sim.sampling import BlockSample, Score

_PROBES = 12
_NEIGHBOURS = 8


def infer_gap(sample: BlockSample, output: BufferArgument) -> str | None:
    """Says what is left unwritten, if the sample is good evidence of that."""
    interpreter, buffer = sample.interpreter, output.buffer
    if not output.stored_at:
        return "the kernel has no store that could reach it" if buffer.count else None
    if output.scatters or interpreter.program.takes_tickets:
        return None
    size, block = buffer.dtype.itemsize, interpreter.program.wording.block_noun

    highest = interpreter.column(buffer, "highest_stored")
    last = _best_short_of(buffer.nbytes - 1, lambda row: int(row[highest]), sample, output)
    if last is not None:
        return f"no {block} writes past element {last // size:,} of its {buffer.count:,}"

    lowest = interpreter.column(buffer, "lowest_stored")
    negated_first = _best_short_of(0, lambda row: -int(row[lowest]), sample, output)
    if negated_first is not None:
        return f"no {block} writes the elements before element {-negated_first // size:,}"

    if any(row[SKIPPED] for row in sample.rows.values()) or buffer.stored_count < sample.blocks:
        return None
    stored = interpreter.column(buffer, "stored")
    most = max(int(row[stored]) // size for row in sample.rows.values())
    if most * sample.blocks < buffer.stored_count:
        return f"it has {buffer.stored_count:,} elements, and {sample.blocks:,} {block}s write at most {most:,} each"
    return None


def _best_short_of(ceiling: int, score: Score, sample: BlockSample, output: BufferArgument) -> int | None:
    """Returns the best score of any block, if that is below the ceiling and the scores are orderly enough to say."""
    best, finished = sample.maximise(score, ceiling)
    best_score = score(sample.rows[best])
    stored = sample.interpreter.column(output.buffer, "stored")
    if best_score >= ceiling or not finished or not sample.rows[best][stored]:
        return None
    if not all(_is_orderly(sample, score, best, axis, stored) for axis in range(3)):
        return None
    if sample.steps > sample.budget.block:  # some of the probes did not run
        return None
    if sample.rows[best][SKIPPED] and (output.lags or score(sample.rerun_with_whole_loops(best)) != best_score):
        return None
    return best_score


def _is_orderly(sample: BlockSample, score: Score, best: int, axis: int, stored_column: int) -> bool:
    """Whether most blocks along the axis store, none beats the best, and their scores mostly move one way."""
    extent, here = sample.grid[axis], index_of(best, sample.grid)[axis]
    # Irregular coordinates, which cannot fall in step with a pattern.
    probes = {int(extent * ((n + 0.37 * (n % 3)) / _PROBES)) for n in range(_PROBES)}
    probes.update(range(here - _NEIGHBOURS, here + _NEIGHBOURS))
    rows = [sample.rows[number] for number in sample.along(best, axis, sorted(probes))]
    scores = [score(row) for row in rows if row[stored_column]]
    if 2 * len(scores) < len(rows) or any(other > score(sample.rows[best]) for other in scores):
        return False
    rises = sum(later > earlier for earlier, later in itertools.pairwise(scores))
    falls = sum(later < earlier for earlier, later in itertools.pairwise(scores))
    return min(rises, falls) <= 1
