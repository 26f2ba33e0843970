"""What the earlier tests of a file have settled. A file's tests mostly call the same kernels in the same way."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from lt_harness.check.audit.results import Leverage, SiteState, SubjectResult
from lt_harness.check.audit.search.directions import Direction, Point
from lt_harness.check.audit.search.growth import PowerLaw
from lt_harness.check.audit.search.quantities import Measure, Quantity
from lt_harness.check.audit.search.samples import Sample, Samples
from lt_harness.model.places import spot
from lt_harness.verdicts.records import Launched

_Test = TypeVar("_Test")
_SAME_FACTOR = 1.05  # a fit is no more exact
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
        self._earlier, self._result = earlier, result
        self._code_grown = {digest for each in earlier for digest in each.code_grown}

    def has_grown(self, own: Sample) -> bool:
        """Says whether the code of this row has been grown, with the same types and the same strides of 1."""
        return self._code_grown.issuperset(map(_digest, _traits(own)))

    def note_grown(self, own: Sample) -> None:
        self._result.code_grown.update(map(_digest, _traits(own)))

    def new_directions(self, samples: Samples) -> set[Direction]:
        """Returns those that no earlier test took to their end. Call it before they are scouted."""
        effects = _effects(samples)
        return {each for each in effects if not self._code_grown.issuperset(effects[each])}

    def note_scouted(self, samples: Samples) -> None:
        for direction, effects in _effects(samples).items():
            if not (direction.wall and direction.wall.doubt):
                self._result.code_grown.update(effects)

    def has_passed(self, target: Quantity) -> bool:
        digest = _digest(target)
        return any(digest in each.sites_passed for each in self._earlier)

    def has_limited(self, target: Quantity, leverage: Leverage) -> bool:
        """Says whether it went as far as it could in a test that had as much leverage."""
        digest = _digest(target)
        limited = (known for each in self._earlier for known in each.sites_limited.get(digest, ()))
        return any(
            leverage.sizes <= known.sizes and leverage.factor <= known.factor * _SAME_FACTOR for known in limited
        )

    def note_settled(self, target: Quantity, leverage: Leverage, state: SiteState) -> None:
        if state is SiteState.PASSED:
            self._result.sites_passed.add(_digest(target))
        elif state in (SiteState.CONSTANT, SiteState.LIMITED):
            self._result.sites_limited.setdefault(_digest(target), []).append(leverage)


def leverage_of(law: PowerLaw | None, directions: Sequence[Direction]) -> Leverage:
    if law is None:
        return Leverage(0, 0)
    sizes = sum(law.powers.get(each, 1) > 0 for each in directions)
    return Leverage(sizes, law.at(Point(dict.fromkeys(law.growing, 1))))


def layout_of(launch: Launched) -> tuple[object, ...]:
    """A stride of 1 or a flag of 0 in another place lets a site that has been settled grow in another way."""
    return launch.kernel_id, *(name for name, value in launch.integers if value > 1)


def _traits(sample: Sample) -> Iterator[object]:
    """Who called the launcher makes no difference, since that is the test."""
    yield from (each for each in sample.values if each.measure is Measure.SITE)
    for launch in sample.trial.launches:
        yield launch.kernel_id, launch.code_path, spot(launch.call)
        yield layout_of(launch)


def _effects(samples: Samples) -> dict[Direction, list[str]]:
    """Tests name their sizes as they like, so a size is known by what its first step grows in each kernel."""
    effects: dict[Direction, list[str]] = {}
    alike: Counter[object] = Counter()
    for direction in samples.directions:
        above = (each for value, each in samples.line(Point(), direction).items() if value >= 2 * direction.own)
        grown = next(above, samples.own).values
        inputs = (each for each in grown if each.measure in (Measure.TENSOR, Measure.ARGUMENT))
        larger = {(each.kernel, each.detail) for each in inputs if grown[each] > samples.own.values.get(each, 1)}
        by_kernel = [tuple(group) for _, group in itertools.groupby(sorted(larger), lambda each: each[0])]
        alike.update(by_kernel)
        effects[direction] = [_digest((each, alike[each])) for each in by_kernel]
    return effects


def _digest(fact: object) -> str:
    return hashlib.sha256(repr(fact).encode()).hexdigest()[:16]
