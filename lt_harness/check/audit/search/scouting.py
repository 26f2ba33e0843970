"""The first passes over a row: which integers are sizes, which must move together, and how far each goes alone."""

import math
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.check.audit.search.bisecting import bisect, crossings
from lt_harness.check.audit.search.directions import LARGEST_SIZE, Direction, Point, Wall
from lt_harness.check.audit.search.quantities import HOST, Measure, Quantity
from lt_harness.check.audit.search.samples import Sample, Samples, SampleStatus
from lt_harness.model.sizes import Size
from lt_harness.verdicts.doubts import Cost, Doubt, DoubtKind

_MOST_SIZES = 24
_MOST_COMPANIONS = 8  # that are tried for one size
_FAR = (64, 4096, 262_144)  # code switches with size, so each size is run at these multiples on its way to the ceiling
_PAST_PADDING = 256  # above the multiples that launchers pad a size to
_AT_A_LIMIT = 0.97  # a quantity that is this near its limit just below a refusal is taken for what is refused


@dataclass
class Lessons:
    """What earlier rows of a test showed, by the name of a size. It saves later rows most of these trials."""

    not_sizes: set[str] = field(default_factory=set)
    companions: dict[str, list[str]] = field(default_factory=dict)
    walls: dict[str, int] = field(default_factory=dict)


class Scouts:
    def __init__(self, samples: Samples, sizes: Sequence[Size], ceiling: int, lessons: Lessons) -> None:
        self._samples, self._sizes, self._ceiling, self._lessons = samples, sizes[:_MOST_SIZES], ceiling, lessons
        self.immovable = [_left_out(size) for size in sizes[_MOST_SIZES:]]  # those that were not even doubled
        self.refused_at_limit: set[Quantity] = set()  # the library refuses to let these pass their limits

    def find_sizes(self, is_thorough: bool) -> None:
        """Doubles each integer. It is a size if that grows a tensor or brings another kernel."""
        directions = self._samples.directions
        for size in self._sizes:
            if size.name in self._lessons.not_sizes and not is_thorough:
                continue
            names = self._lessons.companions.get(size.name, ())
            direction = Direction(size, tuple(each for each in self._sizes if each.name in names))
            if direction.declared_most == size.value:
                direction.wall = _declared(direction)
                self.immovable.append(direction)
                continue
            doubled = min(2 * size.value, direction.declared_most)
            direction, sample = self._with_companions(self._kept_odd_if_needed(direction, doubled), doubled)
            if sample.status is SampleStatus.RAN:
                direction, is_size = (direction, True) if self._grows(sample) else self._look_further(direction, sample)
            else:
                direction.wall, is_size = sample.wall(direction, size.value), False
                self.immovable.append(direction)
            if is_size and not any(_members(direction) == _members(other) for other in directions):
                directions.append(direction)
                continue
            self._samples.forget(direction)
            if not is_size and not direction.wall:
                self._lessons.not_sizes.add(size.name)
        moving = {name for direction in directions for name in _members(direction)}
        self.immovable = [direction for direction in self.immovable if direction.name not in moving]

    def scout(self, thorough: Container[Direction], is_new_code: bool) -> None:
        """Takes each size alone to the ceiling. New code and `thorough` sizes also go to just below what stops them."""
        directions = self._samples.directions
        for number, direction in enumerate(directions):
            blocked, last, is_thorough = None, 2 * direction.own, direction in thorough
            for factor in (*(_FAR if is_thorough else _FAR[:1]), LARGEST_SIZE):
                top = min(self._top(direction), direction.declared_most)
                value = top if 4 * direction.own * factor > top else direction.own * factor
                if value <= last:
                    break
                direction, sample = self._with_companions(direction, value)
                directions[number], last = direction, value
                if sample.status is not SampleStatus.RAN:
                    blocked = sample
                    break
            self._find_step(direction)
            if blocked and (is_thorough or is_new_code or blocked.status is not SampleStatus.REFUSED):
                self._find_wall(direction, blocked)
            elif blocked:  # an aim searches the gap if a site could get near its limit there
                low, high = self._around(direction, blocked)
                direction.wall = blocked.wall(direction, low)._replace(blocked=high)
            elif direction.declared_most < direction.most:
                direction.wall = _declared(direction)
        ran = [sample for sample in self._samples if sample.status is SampleStatus.RAN]
        self.refused_at_limit -= {each for sample in ran for each, value in sample.values.items() if value > each.limit}

    def _kept_odd_if_needed(self, direction: Direction, doubled: int) -> Direction:
        """A window's width often must be odd, so that it has a centre. The refusal of its double is then no limit."""
        samples = self._samples
        if direction.own % 2 == 0 or direction.own == 1 or doubled >= direction.declared_most:
            return direction
        if samples.at(Point({direction: doubled}), to_the_end=True).status is SampleStatus.RAN:
            return direction
        odd = replace(direction, is_odd=True)
        is_valid = samples.at(Point({odd: doubled}), to_the_end=True).status is SampleStatus.RAN
        samples.forget(direction if is_valid else odd)
        return odd if is_valid else direction

    def _look_further(self, direction: Direction, doubled: Sample) -> tuple[Direction, bool]:
        """Doubling it grew no tensor. It may be padded, or be a position that is valid only in a larger tensor."""
        samples = self._samples
        if _offsets(doubled) > _offsets(samples.own):
            value = min(_FAR[1] * direction.own, direction.declared_most)
            for companions in self._candidates(direction):
                tied = Direction(direction.size, companions, direction.is_odd)
                if self._holds_together(tied, value, doubled) and self._grows(samples.at(Point({tied: value}))):
                    samples.forget(direction)
                    samples.at(Point({tied: doubled.point[direction]}))
                    self._lessons.companions[direction.name] = [each.name for each in companions]
                    return tied, True
                samples.forget(tied)
        padded = min(direction.at_least(_PAST_PADDING), direction.declared_most)
        sample = samples.at(Point({direction: padded})) if padded > 2 * direction.own else doubled
        return direction, sample.status is SampleStatus.RAN and self._grows(sample)

    def _holds_together(self, tied: Direction, value: int, alone: Sample) -> bool:
        """A finding that is gone only because the indices are now made up shows nothing."""
        if value > tied.declared_most:
            return False
        together = self._samples.at(Point({tied: value}), to_the_end=True)
        is_blind = bool(self._samples.suspect_findings(alone)) and _has_loose_data(together) > _has_loose_data(alone)
        return together.status is SampleStatus.RAN and not is_blind and not self._samples.suspect_findings(together)

    def _top(self, direction: Direction) -> int:
        """Returns the last doubling at which one launch's tensors are foretold to be within the ceiling."""
        line = [each for each in self._samples.line(Point(), direction).values() if each.status is SampleStatus.RAN]
        low, high = (line[-2], line[-1]) if len(line) > 1 else (line[0], line[0])
        value, times = high.point[direction], high.point[direction] / low.point[direction]
        # Each tensor has a rate of its own, and the one that grows fastest may still be the smallest.
        tensors = [each for each in high.values if each.measure is Measure.TENSOR]
        rates = {each: _rate(low.values.get(each), high.values[each], times) for each in tensors}

        def bytes_at(grown: int) -> float:
            launches: dict[object, float] = {}
            for each, rate in rates.items():
                nbytes = high.values[each] * each.itemsize * (grown / value) ** rate
                launches[each[1:4]] = launches.get(each[1:4], 0) + nbytes
            return max(launches.values(), default=0)

        top = value
        while top < LARGEST_SIZE and bytes_at(2 * top) <= self._ceiling:
            top *= 2
        return top if any(rates.values()) or len(line) < 3 else value  # it has stopped growing

    def _with_companions(self, direction: Direction, value: int) -> tuple[Direction, Sample]:
        """Runs it at this value. If sizes then disagree, looks for the others that must grow with it."""
        samples, is_near = self._samples, value <= _FAR[0] * direction.own
        sample = samples.at(Point({direction: value}), to_the_end=is_near)
        if sample.status is SampleStatus.STUCK or (
            sample.status is SampleStatus.RAN and not samples.suspect_findings(sample)
        ):
            return direction, sample
        # Sizes that a library wants to agree, such as channels and their groups, show that early.
        is_limit = sample.status is SampleStatus.REFUSED and (direction.name in self._lessons.walls or not is_near)
        for companions in () if is_limit else self._candidates(direction):
            tied = Direction(direction.size, companions, direction.is_odd)
            if self._holds_together(tied, value, sample):
                samples.forget(direction)
                self._lessons.companions[direction.name] = [each.name for each in companions]
                return tied, samples.at(Point({tied: value}))
            samples.forget(tied)
        if sample.status is SampleStatus.INVALID and is_near and sample.trial.launches and not sample.trial.findings:
            samples.forget_point(sample.point)  # only its reference objects, and no other size mends that
            sample = samples.at(Point({direction: value}))
        samples.confirm(sample)
        return direction, sample

    def _candidates(self, direction: Direction) -> list[tuple[Size, ...]]:
        """Equal sizes come first, one at a time and then all, and after them those that are larger."""
        members = _members(direction)
        others = [each for each in self._sizes if each.name not in members]
        equals = [each for each in others if each.value == direction.own]
        rest = sorted((each for each in others if each not in equals), key=lambda each: each.value < direction.own)
        groups = [*((each,) for each in equals), *([tuple(equals)] if len(equals) > 1 else [])]
        for each in rest:
            alike = tuple(other for other in rest if other.value == each.value)
            groups += [(each,), alike, (*equals, *alike)]
        return [(*direction.companions, *group) for group in dict.fromkeys(groups)][:_MOST_COMPANIONS]

    def _grows(self, sample: Sample) -> bool:
        own = self._samples.own
        grown = [each for each, value in sample.values.items() if value > own.values.get(each, value)]
        has_new_kernel = not sample.trial.kernels <= own.trial.kernels
        return has_new_kernel or any(each.measure is Measure.TENSOR for each in grown)

    def _find_step(self, direction: Direction) -> None:
        """The probe at an odd size also shows a grid that is rounded down, which no site does."""
        least = direction.size.multiple_of

        def is_valid(value: int) -> bool:
            if value > direction.declared_most:
                return True
            return self._samples.at(Point({direction: value}), to_the_end=True).status is SampleStatus.RAN

        odd = direction.own + least if direction.own > least else 3 * least
        if is_valid(odd):
            direction.step = least
            return
        self._samples.forget_point(Point({direction: odd}))
        if is_valid(3 * direction.own):
            direction.step = direction.own
        else:
            self._samples.forget_point(Point({direction: 3 * direction.own}))

    def _around(self, direction: Direction, blocked: Sample) -> tuple[int, int]:
        """Returns the largest value below the blocked one that ran, and that one."""
        line, high = self._samples.line(Point(), direction), blocked.point[direction]
        return max(value for value, each in line.items() if value < high and each.status is SampleStatus.RAN), high

    def _find_wall(self, direction: Direction, blocked: Sample) -> None:
        """The size just below a refusal is the one to check. A hang is too costly to bisect."""
        samples, (low, high) = self._samples, self._around(direction, blocked)
        # A refusal tends to name its limit, or to lie where something reaches its own.
        named = [int(number) for number in re.findall(r"\d{3,18}", blocked.reason.replace(",", "").partition(": ")[2])]
        known = [self._lessons.walls[direction.name]] if direction.name in self._lessons.walls else []

        def guesses(line: dict[int, Sample]) -> Iterator[int]:
            yield from (each + 1 for each in known)
            yield from (each + 1 for each in named[:2])
            others = [each for each in samples.own.values if each.measure is not Measure.SITE]
            yield from sorted(crossings(line, others))[:2]

        step = direction.step
        if blocked.status is not SampleStatus.REFUSED:
            direction.step = None
        if not blocked.trial.ending.is_costly:
            low, high = bisect(
                samples, Point(), direction, (low, high), lambda each: each.status is SampleStatus.RAN, guesses
            )
        direction.step = step
        direction.wall = samples.at(Point({direction: high})).wall(direction, low)
        if not direction.wall.doubt:
            self._lessons.walls[direction.name] = low
            last = samples.at(Point({direction: low})).values
            at_limit = (each for each, value in last.items() if _AT_A_LIMIT * each.limit <= value <= each.limit)
            self.refused_at_limit.update(each for each in at_limit if each.kernel != HOST)


def _offsets(sample: Sample) -> int:
    return sum(tensor.largest_offset or 0 for launch in sample.trial.launches for tensor in launch.tensors)


def _has_loose_data(sample: Sample) -> bool:
    return any(doubt.costs(Cost.DATA_FINDINGS) for launch in sample.trial.launches for doubt in launch.doubts)


def _rate(before: int | None, after: int, times: float) -> float:
    """Returns the power of the size by which a tensor grew. Growth that has only begun is taken to be linear."""
    if not before or after <= before:
        return 0 if before else 1
    return max(round(math.log(after / before, times)), 1)


def _members(direction: Direction) -> set[str]:
    return {direction.name, *(each.name for each in direction.companions)}


def _left_out(size: Size) -> Direction:
    reason = f"{size.name} was not tried, since the test has over {_MOST_SIZES} integers"
    return Direction(size, wall=Wall(size.value, reason, Doubt(DoubtKind.SIZE_STUCK, reason)))


def _declared(direction: Direction) -> Wall:
    most = direction.declared_most
    return Wall(most, f"{direction.name} is declared to be at most {most:,}")
