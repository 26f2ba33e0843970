"""The search for the largest size that fits, on made-up programs."""

import pytest

from lt_harness.errors import UsageError
from lt_harness.pipelines.largest_size import SizeTrial, largest_that_fits

LIMIT = 80 * 2**30


@pytest.mark.parametrize(
    ("need", "waste", "most_runs"),
    [
        (lambda n: 2**34 + n * 2**28, 0, 5),
        (lambda n: 2**34 + n * 2**28, 0.1, 14),
        (lambda n: 2**30 + n * n * 2**10, 0.02, 24),
        (lambda n: 2**29 + n * 4, 0, 10),
        (lambda n: n * 2**35, 0, 4),
        (lambda n: 2**40 + n, 0, 4),
        (lambda n: max(2**36, n * 2**24), 0, 10),
    ],
)
def test_the_value_fits_and_the_next_does_not(need, waste, most_runs):
    runs = []

    def fits(value):
        return need(value) * (1 + waste) <= LIMIT

    best = largest_that_fits("batch", LIMIT, lambda value: runs.append(value) or SizeTrial(fits(value), need(value)))
    assert (best == 0 or fits(best)) and not fits(best + 1)
    assert len(runs) == len(set(runs)) <= most_runs, runs


def test_a_size_that_takes_no_memory_is_refused():
    with pytest.raises(UsageError, match="does not grow with seed"):
        largest_that_fits("seed", LIMIT, lambda value: SizeTrial(True, 100))
