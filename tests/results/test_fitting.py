"""Whether a program fits, from the tracker to the result. Sizes are in MiB."""

from pathlib import Path

import pytest

from lt_harness.measure.modelled_card import CardIsFull, CardSetup, Request
from lt_harness.measure.roofline import RooflineClock
from lt_harness.measure.tracker import Block, Tracker
from lt_harness.model.allocations import AllocationSite
from lt_harness.model.cards import CARDS
from lt_harness.results.record import Result, Status
from lt_harness.results.usage import record_usage
from lt_harness.verdicts.doubts import Doubt, DoubtKind

MIB = 2**20
CARD = CARDS["a100-80gb"]
BRANCH, LARGEST, READ = DoubtKind.MADE_UP_BRANCH, DoubtKind.LARGEST_SIZE, DoubtKind.MADE_UP_READ


def profiled(steps, margin=0, raises=False, is_rough=False):
    """A number allocates, a string frees the allocation of that step, and a pair is a guessed workspace."""
    setup = CardSetup(RooflineClock(CARD), 1000 * MIB, 1000 * MIB, 100 * MIB, margin * MIB)
    tracker = Tracker("virtual", Path.cwd(), setup, raises)
    for number, step in enumerate(steps):
        site = AllocationSite("train.py", number, "", "")
        if isinstance(step, DoubtKind):
            tracker.doubt(Doubt(step, "any"))
        elif isinstance(step, str):
            tracker.free(int(step))
        elif isinstance(step, tuple):
            tracker.take_workspace("it", Request(step[0] * MIB, 0, step[1] * MIB, "cuDNN"), lambda site=site: site)
            tracker.free_workspace("it")
        elif isinstance(step, float):
            setup.clock.run(0, arithmetic_seconds=step)
        elif raises and step > 900:
            with pytest.raises(CardIsFull):
                tracker.allocate(number, Block(site, step * MIB, stream=0))
        else:
            tracker.allocate(number, Block(site, step * MIB, stream=0, is_rough=is_rough))
    record_usage(result := Result("", "", "", "virtual", 0, Status.PASSED), tracker.close(tracker.program))
    return result


@pytest.mark.parametrize(
    ("steps", "status", "text"),
    [
        ([900], "passed", "with 0 B to spare"),
        ([902], "failed", "on top of 100.0 MiB of context. Expandable segments would not be enough"),
        ([600, "0", 800], "passed", "emptying PyTorch's cache 1 time"),
        ([600, "0", 200, 500], "failed", "200.0 MiB of tensors, 400.0 MiB of cache that fragmentation strands"),
        ([600, "0", 200, 500], "failed", "Expandable segments would be enough"),
        ([700, (50, 100)], "passed", "with 150.0 MiB to spare"),
        ([700, (50, 300)], "inconclusive", "cuDNN's workspace could decide"),
        ([700, (300, 600)], "inconclusive", "cuDNN's workspace could decide"),
        ([(600, 600), 200, 500], "inconclusive", "cuDNN's workspace could decide"),
        ([(50, 100), 950], "failed", "train.py:1"),
        ([100, BRANCH], "inconclusive", "decides what runs"),
        ([BRANCH, 950], "inconclusive", "To settle it"),
        ([950, BRANCH], "failed", "does not fit"),
        ([LARGEST, 100], "passed", "It fits"),
        ([LARGEST, 950], "inconclusive", "the largest was taken"),
        ([DoubtKind.UNSUPPORTED, 950], "failed", "does not fit"),
        ([DoubtKind.RAN_EAGERLY, 950], "inconclusive", "ran eagerly"),
        ([READ, 100], "passed", "It fits"),
    ],
)
def test_the_answer_is_given_only_if_nothing_could_turn_it(steps, status, text):
    result = profiled(steps)
    assert result.status == status and text in result.detail, result.detail


def test_a_context_that_is_only_estimated_leaves_a_close_call_open():
    assert "--context" in (close := profiled([880], margin=50)).detail and close.status == "inconclusive"
    assert profiled([840], margin=50).status == "passed"


@pytest.mark.parametrize(
    ("mib", "status"), [(400, "passed"), (500, "inconclusive"), (1700, "inconclusive"), (1900, "failed")]
)
def test_a_rough_tensor_decides_only_at_half_and_at_twice_its_size(mib, status):
    assert profiled([mib], is_rough=True).status == status


def test_a_program_that_catches_the_error_fits():
    result = profiled([950, 880], margin=50, raises=True)
    assert (result.status, result.peak_bytes) == ("passed", 880 * MIB) and "caught 1 OutOfMemoryError" in result.detail


def test_the_average_is_weighted_by_the_estimated_time():
    result = profiled([100, 3.0, 400, 1.0, "2"])
    assert (result.avg_mib, result.max_mib, result.memory_source) == (300, 600, "nvml-model")
    assert profiled([100, 400]).avg_mib == 600  # with no operator, no time passes
    assert (result.allocated_bytes, result.reserved_bytes) == (500 * MIB, 500 * MIB)
