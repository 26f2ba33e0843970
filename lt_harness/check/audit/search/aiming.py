"""Takes each site of a row past its limit, or finds out what keeps it from there."""

import math
from collections.abc import Iterator

from lt_harness.check.audit.results import SiteResult, SiteState
from lt_harness.check.audit.search.bisecting import bisect, crossing, crossings
from lt_harness.check.audit.search.directions import LARGEST_SIZE, Direction, Point, Wall
from lt_harness.check.audit.search.growth import Growth, PowerLaw
from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.search.plausibility import is_width, most_in_a_model
from lt_harness.check.audit.search.quantities import HOST, Measure, Quantity
from lt_harness.check.audit.search.samples import Sample, Samples, SampleStatus, describe
from lt_harness.check.audit.search.solving import Problem, solve
from lt_harness.check.audit.trials import Ending
from lt_harness.units import format_bytes
from lt_harness.verdicts.doubts import Doubt, DoubtKind

_PAST = 1.03  # times its limit
_WELL_PAST = 2.1  # a site that is past its limit with no finding may be so only in masked lanes
_VERY_FAR = 64
_MOST_AIMS = 6  # at one site
_PROBE = 16  # the factor by which a size grows, to see what it does to a site that the scouts did not show with it
# The fit is rough, so a site is tried even if it is foretold to fall this many times short, or to need that much more.
_MARGIN = 4
_PROGRESS = 1.2
_BRINK = 1.001
_WALL_TRIALS = 7  # to find where a site is lost; one that is not foretold need not be exact


class Aim:
    def __init__(self, samples: Samples, growth: Growth, limits: Limits, refused_at_limit: set[Quantity]) -> None:
        self._samples, self._growth, self._limits, self._refused_at_limit = samples, growth, limits, refused_at_limit
        self._kernel_walls: dict[object, dict[Direction, Wall]] = {}  # that joint moves have met, by kernel
        self._floors: dict[tuple[Quantity, Direction], int] = {}  # below which a size loses a site

    def settle(self, target: Quantity) -> SiteResult:
        """Raises OutOfTrials."""
        walls: dict[Direction, Wall] = {}
        for tries in range(_MOST_AIMS):
            if passed := self._passed(target):
                if target.measure is Measure.SITE and not passed.findings:
                    self._try_around_the_limit(target)
                return SiteResult(SiteState.PASSED, target.name)
            law = self._law(target)
            if law is None or not law.growing:
                return self._constant(target)
            walls = self._walls(target, law) | walls
            if tries > len(law.growing) and self._is_guarded(target, law, walls):
                return SiteResult(SiteState.LIMITED, target.name, "the code that has it runs only while it fits")
            if result := self._aim(target, law, walls):
                return result
        what = f"{target.name} was still growing after {_MOST_AIMS} tries to take it past its limit"
        return SiteResult(SiteState.IN_DOUBT, target.name, doubt=Doubt(DoubtKind.OUT_OF_TRIALS, what, target.place))

    def passes_at_first_try(self, target: Quantity) -> bool:
        """For a site that an earlier test found limited. This one may meet other refusals, or take less memory."""
        law = self._growth.law(target)
        if law and law.growing and not self._passed(target):
            walls = self._walls(target, law)
            if farthest := self._point_near_limit(target, law, _lifted(walls)):
                self._samples.at((_gaps(walls) and self._point_near_limit(target, law, walls)) or farthest)
        return bool(self._passed(target))

    def try_everyday(self, target: Quantity) -> None:
        """For a site that has failed only at far-fetched sizes, looks for a call that users might make."""
        self._try_once(target, _PAST, is_everyday=True)

    def try_each_size_alone(self, target: Quantity) -> None:
        """A size may fail only in a window, below where other code takes over, and the scouts may have leapt that."""
        for direction in self._samples.directions:
            line = self._samples.line(Point(), direction)
            lost = [
                value for value, each in line.items() if each.status is SampleStatus.RAN and target not in each.values
            ]
            has_passed = any(each.values.get(target, 0) >= target.limit for each in line.values())
            if not has_passed and sum(target in each.values for each in line.values()) > 1:
                value = direction.at_least(crossing(line, target, _PAST * target.limit) or LARGEST_SIZE)
                if value < max(lost, default=0):
                    self._samples.at(Point({direction: value}))

    def try_at_the_brink(self, target: Quantity) -> None:
        """A count that host code narrows is at most 2^31 - 1, and kernels that round it up overflow only just there.

        That number is a prime, so one size has to make it alone.
        """
        law = self._growth.law(target)
        if law and law.growing and all(law.powers[each] == 1 for each in law.growing):
            *others, last = law.growing
            least = Point({each: each.at_most(1) for each in others})
            per_unit = law.at(least) / least[last]
            point = least.moved(last, last.at_most(round((target.limit - 1) / per_unit, 3)))
            if point[last] <= (last.wall.most if last.wall and not last.wall.doubt else last.most):
                self._samples.at(point)

    def _try_around_the_limit(self, target: Quantity) -> None:
        """Just past its limit, only masked lanes may have overflowed. Very far past it, a wrap may pass for a hash."""
        times = [each.values.get(target, 0) / target.limit for each in self._samples]
        if max(times) < 2 or min(each for each in times if each >= 1) > _VERY_FAR > min(times):
            self._try_once(target, _WELL_PAST, is_everyday=False)

    def _try_once(self, target: Quantity, times: float, is_everyday: bool) -> None:
        if (law := self._law(target)) and law.growing:
            problem = self._problem(target, law, times * target.limit, self._walls(target, law), is_everyday)
            point = solve(problem)
            if law.at(point) >= problem.goal / _PAST and problem.bytes_at(point) <= self._limits.ceiling:
                self._samples.at(point)

    def _is_guarded(self, target: Quantity, law: PowerLaw, walls: dict[Direction, Wall]) -> bool:
        """Says whether other code or a refusal takes over before it overflows, whichever size it grows with."""
        if not all(each in walls and not walls[each].doubt for each in law.growing):
            return False
        most = max(each.values.get(target, 0) for each in self._samples)
        if most * _BRINK >= target.limit:
            return True
        # A launcher may switch well below the limit, on a product of the same sizes. Then no shape gets round it.
        ran = (each for each in self._samples if each.status is SampleStatus.RAN and target not in each.values)
        lost = [each.point for each in ran if most < law.at(each.point) <= _PROGRESS * target.limit]
        values = ([point[direction] for point in lost] for direction in law.growing)
        return bool(lost) and all(max(each) >= _PROBE * min(each) for each in values)

    def _passed(self, target: Quantity) -> Sample | None:
        within = (each for each in self._samples if each.bytes <= self._limits.ceiling or not each.findings)
        passing = [each for each in within if each.values.get(target, 0) >= target.limit]
        return max(passing, key=lambda each: (bool(each.findings), each.values[target]), default=None)

    def _aim(self, target: Quantity, law: PowerLaw, walls: dict[Direction, Wall]) -> SiteResult | None:
        """Makes one try. Returns None if that has taught something that is worth another."""
        ceiling, goal = self._limits.ceiling, _PAST * target.limit
        for is_everyday in (True, False):
            problem = self._problem(target, law, goal, walls, is_everyday)
            point = solve(problem)
            if law.at(point) >= target.limit and problem.bytes_at(point) <= ceiling:
                break
        foretold, needed = law.at(point), problem.bytes_at(point)
        is_out_of_reach = foretold < target.limit or needed > ceiling
        if is_out_of_reach and self._narrow_a_wall(target, law, walls):
            return None
        is_near = foretold * _MARGIN >= target.limit and needed <= ceiling * _MARGIN
        if is_near and (not is_out_of_reach or foretold > law.amount * _PROGRESS):
            sample = self._samples.at(point)
            if not sample.values.get(target):
                self._learn_wall(target, law.anchor, sample, walls)
                return None
            if sample.values[target] * _MARGIN < foretold:  # a sum, say, which no product fits far from its anchor
                for direction in law.growing:
                    self._samples.at(point.moved(direction, direction.at_most(point[direction] / 2)))
            if self._passed(target) or sample.values[target] > law.amount * _PROGRESS:
                return None
            if not is_out_of_reach and sample.values[target] < target.limit:
                if sample.values[target] * _PROGRESS > foretold and sample.values[target] > law.amount:
                    return None
                return SiteResult(SiteState.LIMITED, target.name, f"it stops growing at {law.amount:,}")
        return self._out_of_reach(target, law, walls, needed if foretold >= target.limit else None)

    def _out_of_reach(
        self, target: Quantity, law: PowerLaw, walls: dict[Direction, Wall], needed: float | None
    ) -> SiteResult:
        """A wall that is no true limit is a doubt if the site could get past its own limit without it."""
        in_the_way = [walls[direction] for direction in law.growing if direction in walls]
        if doubt := next((wall.doubt for wall in in_the_way if wall.doubt), None):
            true_limits = {direction: wall for direction, wall in walls.items() if not wall.doubt}
            true_limits |= {
                each: each.wall for each in law.growing if each.wall and not each.wall.doubt and each not in true_limits
            }
            problem = self._problem(target, law, _PAST * target.limit, true_limits, is_everyday=False)
            point = solve(problem)
            if law.at(point) > target.limit and problem.bytes_at(point) <= self._limits.ceiling:
                return SiteResult(SiteState.IN_DOUBT, target.name, doubt=doubt)
            needed = problem.bytes_at(point) if law.at(point) > target.limit else None
        if needed:
            reason = f"it would need about {format_bytes(round(needed))}, beyond {self._limits.describe_ceiling()}"
            return SiteResult(SiteState.LIMITED, target.name, reason, beyond_bytes=round(needed))
        reasons = dict.fromkeys(wall.reason for wall in in_the_way if not wall.doubt)
        return SiteResult(SiteState.LIMITED, target.name, "; ".join(reasons) or "CUDA's limits on the grid come first")

    def _constant(self, target: Quantity) -> SiteResult:
        """It does not grow in the samples that show it. That says little if it is in none that is grown."""
        for direction in self._samples.directions:
            line = self._samples.line(Point(), direction)
            grown = [each for value, each in line.items() if value > direction.own and each.status is SampleStatus.RAN]
            is_lost = target in self._samples.own.values and grown and not any(target in each.values for each in grown)
            if is_lost and (doubt := _wall_for(target, grown[0], direction, direction.own).doubt):
                return SiteResult(SiteState.IN_DOUBT, target.name, doubt=doubt)
        return SiteResult(SiteState.CONSTANT, target.name)

    def _law(self, target: Quantity) -> PowerLaw | None:
        """A site that is zero or absent at the row's own sizes is measured again from where it first shows."""
        law = self._growth.law(target)
        unknown = [each for each in self._samples.directions if each not in law.powers] if law else []
        if unknown and not self._samples.own.values.get(target):
            start = min((each for each in self._samples if each.values.get(target)), key=lambda each: each.bytes).point
            for direction in unknown:
                value = min(start[direction] * _PROBE, direction.at_most(direction.most))
                if not self._samples.at(start.moved(direction, value)).values.get(target):
                    self._samples.at(start.moved(direction, min(2 * start[direction], value)))
        return self._growth.law(target)

    def _walls(self, target: Quantity, law: PowerLaw) -> dict[Direction, Wall]:
        """Returns those that the scouts met, and those above which they no longer saw this site."""
        walls = {direction: direction.wall for direction in self._samples.directions if direction.wall}
        for direction in law.growing:
            line = self._samples.line(Point(), direction)
            last = max((value for value, each in line.items() if each.values.get(target)), default=None)
            above = [value for value, each in line.items() if last and value > last and each.status is SampleStatus.RAN]
            if last and above:
                walls[direction] = _wall_for(target, line[above[0]], direction, last)._replace(blocked=above[0])
        for direction, wall in self._kernel_walls.get(target.kernel, {}).items():
            if direction not in walls or wall.most < walls[direction].most:
                walls[direction] = wall
        return walls

    def _narrow_a_wall(self, target: Quantity, law: PowerLaw, walls: dict[Direction, Wall]) -> bool:
        """Searches the gap above a wall, if the site could come near its limit there. Says whether it did."""
        gaps = _gaps(walls)
        point = self._point_near_limit(target, law, _lifted(walls)) if gaps else None
        for direction, blocked in gaps.items():
            if point and point[direction] > walls[direction].most:
                walls[direction] = self._bisect(target, Point(), direction, walls[direction].most, blocked)
                return True
        return False

    def _point_near_limit(self, target: Quantity, law: PowerLaw, walls: dict[Direction, Wall]) -> Point | None:
        problem = self._problem(target, law, _PAST * target.limit, walls, is_everyday=False)
        point = solve(problem)
        is_in_reach = law.at(point) * _PAST >= target.limit and problem.bytes_at(point) <= self._limits.ceiling
        return point if is_in_reach else None

    def _learn_wall(self, target: Quantity, start: Sample, blocked: Sample, walls: dict[Direction, Wall]) -> None:
        """Goes from one sample to the other a size at a time, to find the size that loses the site."""
        point, moves = (
            start.point,
            [each for each in self._samples.directions if start.point[each] != blocked.point[each]],
        )
        for direction in sorted(moves, key=lambda each: blocked.point[each] / start.point[each]):
            low, high = point[direction], blocked.point[direction]
            sample = self._samples.at(point.moved(direction, high))
            if sample.values.get(target):
                point = sample.point
            elif high < low:
                self._floors[target, direction] = low
                return
            else:
                walls[direction] = wall = self._bisect(target, point, direction, low, high)
                if target.kernel not in sample.trial.kernels and sample.status is not SampleStatus.RAN:
                    self._kernel_walls.setdefault(target.kernel, {})[direction] = wall
                return

    def _bisect(self, target: Quantity, through: Point, direction: Direction, low: int, high: int) -> Wall:
        def guesses(line: dict[int, Sample]) -> Iterator[int]:
            """Triton widens an argument at 2^31, and launchers switch where a tensor gets there, or half way."""
            seen = line[low].values
            others = [each for each in seen if each.measure is not Measure.SITE and each.kernel == target.kernel]
            yield from sorted(crossings(line, others))
            yield from sorted(crossings(line, (each for each in others if each.measure is Measure.REACH), -(2**30)))

        def has_site(sample: Sample) -> bool:
            return target in sample.values

        if not self._samples.at(through.moved(direction, high)).trial.ending.is_costly:
            low, high = bisect(self._samples, through, direction, (low, high), has_site, guesses, _WALL_TRIALS)
            # Wrong guesses may have used up those trials, and the site could overflow in the gap that they leave.
            while high > _PROGRESS * low and low < (middle := direction.at_least(math.sqrt(low * high))) < high:
                is_below = has_site(self._samples.at(through.moved(direction, middle)))
                low, high = (middle, high) if is_below else (low, middle)
        return _wall_for(target, self._samples.at(through.moved(direction, high)), direction, low)

    def _problem(
        self, target: Quantity, law: PowerLaw, goal: float, walls: dict[Direction, Wall], is_everyday: bool
    ) -> Problem:
        present = [each.point for each in self._samples if each.values.get(target)]
        bounds = {}
        for direction in self._samples.directions:
            least = max(min(point[direction] for point in present), direction.own)
            most = walls[direction].most if direction in walls else LARGEST_SIZE
            if is_everyday and (usual := most_in_a_model(direction.name)):
                most = min(most, max(usual, direction.own))
            power = law.powers.get(direction)
            if power is None or (power < 1 and law.anchor.point[direction] > least):
                least = most = law.anchor.point[direction]  # it may have stopped growing there
            elif power <= 0 and least == direction.own and not is_everyday and self._may_shrink(direction):
                least = 1
            least = max(least, self._floors.get((target, direction), 1))
            bounds[direction] = least, max(least, direction.at_most(most))

        caps: list[tuple[PowerLaw, int]] = []
        launches: dict[object, list[tuple[PowerLaw, int]]] = {}
        for quantity in law.anchor.values:
            is_own_grid = (
                quantity.measure is Measure.GRID
                and quantity.kernel == target.kernel
                and target.measure is not Measure.GRID
            )
            if (is_own_grid or quantity in self._refused_at_limit) and (other := self._growth.law(quantity)):
                caps.append((other, quantity.limit - 1))
            if quantity.measure is Measure.TENSOR and (other := self._growth.law(quantity)):
                launches.setdefault(quantity[1:4], []).append((other, quantity.itemsize))
        return Problem(law, goal, bounds, caps, list(launches.values()))

    def _may_shrink(self, direction: Direction) -> bool:
        """With rows of one element, even a row's number overflows, so the length of a row stays as it is."""
        directions = self._samples.directions
        widths = [each for each in directions if is_width(each.name)] or directions[-1:]
        if direction in widths or direction.step != 1:
            return False
        smallest = self._samples.at(Point({direction: 1}), to_the_end=True)
        if self._samples.suspect_findings(smallest):  # it may be the length of a table that another size indexes
            self._samples.forget_point(smallest.point)
            return False
        return smallest.status is SampleStatus.RAN


def _gaps(walls: dict[Direction, Wall]) -> dict[Direction, int]:
    """Returns the far end of each gap that has not been searched."""
    return {each: wall.blocked for each, wall in walls.items() if wall.blocked and each.after(wall.most) < wall.blocked}


def _lifted(walls: dict[Direction, Wall]) -> dict[Direction, Wall]:
    return walls | {each: walls[each]._replace(most=blocked) for each, blocked in _gaps(walls).items()}


def _wall_for(target: Quantity, sample: Sample, direction: Direction, most: int) -> Wall:
    """Says why the sample, which lies above `most`, does not show the site."""
    if sample.status is not SampleStatus.RAN:
        return sample.wall(direction, most)
    at = f"at {describe(sample.point)}"
    if doubt := sample.doubts.get(target.kernel):
        return Wall(most, doubt.reason, Doubt(DoubtKind.SIZE_STUCK, f"{at}, {doubt.reason}"))
    if target.kernel in sample.trial.kernels or target.kernel == HOST:
        return Wall(most, f"above {direction.name} = {most:,}, the code that has it no longer runs")
    if sample.trial.ending is not Ending.FINISHED:
        reason = f"{at}, the test ends before {target.kernel.name}: {sample.trial.reason}"
        return Wall(most, reason, Doubt(DoubtKind.SIZE_STUCK, reason))
    reason = f"other kernels take over from {target.kernel.name} above {direction.name} = {most:,}"
    return Wall(most, reason, Doubt(DoubtKind.HANDED_OVER, reason))
