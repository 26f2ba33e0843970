"""Chooses which rows of a test run at all."""

import math
import random
from collections.abc import Container, Iterator, Sequence

from lt_harness.check.audit.trials import Row

_FEWEST_ROWS = 6  # that run, if the test has so many
_MOST_ROWS = 40  # that launch a kernel
_MOST_IDLE_ROWS = 12  # in a row, that launch nothing


def chosen_rows(rows: Sequence[Row], launching: Container[str]) -> Iterator[Row]:
    """Yields small rows first, until each value of each parameter has been in a row that launched a kernel.

    The caller adds those rows' names to `launching` as it goes. Others may skip, or return at once.
    """
    left = sorted(rows, key=lambda row: math.prod(row.sizes.values()))
    traits = {row.name: {*row.choices.items(), *row.sizes.items()} for row in left}
    covered: set[object] = set()
    shuffled = random.Random(0).sample(left, len(left))
    run = idle = 0
    while left and idle < _MOST_IDLE_ROWS and run < _MOST_ROWS:
        # What made one row idle may be in all its neighbours, so the next is taken from anywhere.
        row = max(shuffled if idle else left, key=lambda row: len(traits[row.name] - covered))
        if not traits[row.name] - covered:
            if run >= _FEWEST_ROWS:
                return
            row = shuffled[0]
        left.remove(row)
        shuffled.remove(row)
        yield row
        if row.name in launching:
            covered |= traits[row.name]
            run, idle = run + 1, 0
        else:
            idle += 1


def choices_never_tried(rows: Sequence[Row], tried: Sequence[Row]) -> list[str]:
    """Returns the parameters, other than sizes, that have a value which was in none of the rows that were tried."""
    seen = {choice for row in tried for choice in row.choices.items()}
    return list(dict.fromkeys(name for row in rows for name, value in row.choices.items() if (name, value) not in seen))
