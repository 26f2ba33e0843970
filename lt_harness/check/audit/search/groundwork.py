"""What the earlier tests of a file have settled. A file's tests mostly call the same kernels in the same way."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from lt_harness.check.audit.results import SiteState, SubjectResult
from lt_harness.check.audit.search.quantities import Measure, Quantity
from lt_harness.check.audit.search.samples import Sample
from lt_harness.model.places import spot
from lt_harness.verdicts.records import Launched

_Test = TypeVar("_Test")
_LONGEST_SERIES = 16  # so that a file with hundreds of tests still keeps many cores busy


def in_series(tests: Iterable[_Test], file_of: Callable[[_Test], str]) -> Iterator[list[_Test]]:
    """Yields the tests that run one after another. They are the same with any number of jobs, so the answer is too."""
    for _, group in itertools.groupby(tests, file_of):
        of_file = list(group)
        yield from (of_file[start : start + _LONGEST_SERIES] for start in range(0, len(of_file), _LONGEST_SERIES))


class Groundwork:
    """Reads what the earlier results cover, and adds to this test's own."""

    def __init__(self, earlier: Sequence[SubjectResult], result: SubjectResult) -> None:
        self.faults = [fault for each in earlier for fault in each.faults]
        self._covered = {digest for each in earlier for digest in each.covered}
        self._result = result

    def has_grown(self, own: Sample) -> bool:
        """Says whether the code of this row has been grown, with the same types and the same strides of 1."""
        return self._covered.issuperset(map(_digest, _traits(own)))

    def note_grown(self, own: Sample) -> None:
        self._note(_traits(own))

    def has_settled(self, target: Quantity, sizes: int) -> bool:
        """Says whether it has passed its limit, or gone as far as it can with at least so many sizes that grow it."""
        return _digest((target, sizes)) in self._covered or _digest((target, SiteState.PASSED.name)) in self._covered

    def note_settled(self, target: Quantity, sizes: int, state: SiteState) -> None:
        if state is SiteState.PASSED:
            self._note([(target, state.name)])
        elif state in (SiteState.CONSTANT, SiteState.LIMITED):
            self._note((target, fewer) for fewer in range(sizes + 1))

    def _note(self, facts: Iterable[object]) -> None:
        self._result.covered = sorted({*self._result.covered, *map(_digest, facts)})


def layout_of(launch: Launched) -> tuple[object, ...]:
    """A stride of 1 or a flag of 0 in another place lets a site that has been settled grow in another way."""
    return launch.kernel_id, *(name for name, value in launch.integers if value > 1)


def _traits(sample: Sample) -> Iterator[object]:
    """Who called the launcher makes no difference, since that is the test."""
    yield from (each for each in sample.values if each.measure is Measure.SITE)
    for launch in sample.trial.launches:
        yield launch.kernel_id, launch.code_path, spot(launch.call)
        yield layout_of(launch)


def _digest(fact: object) -> str:
    return hashlib.sha256(repr(fact).encode()).hexdigest()[:16]
