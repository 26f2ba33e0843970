"""Finds where something stops being true as one size grows. Most such places can be foretold, and take two trials."""

import math
from collections.abc import Callable, Iterable, Iterator

from lt_harness.check.audit.search.directions import Direction, Point
from lt_harness.check.audit.search.quantities import Quantity
from lt_harness.check.audit.search.samples import Sample, Samples

_MOST_GUESSES = 5
_MOST_TRIALS = 24
_NEAR = 1.001  # as a ratio; a gap of a few values is searched to its end all the same
_A_TILE = 1.02
_FEW_VALUES = 8
_CREEPS_FROM = 2**28
_DOUBLINGS = frozenset(2**power for power in range(64))
_NEARLY_LINEAR = 1.25  # as an exponent

Guesses = Callable[[dict[int, Sample]], Iterable[int]]  # from the samples on the line, values that may be the first


def bisect(
    samples: Samples,
    through: Point,
    direction: Direction,
    ends: tuple[int, int],
    holds: Callable[[Sample], bool],
    guesses: Guesses,
    most_trials: int = _MOST_TRIALS,
) -> tuple[int, int]:
    """Narrows `ends`, at the first of which it holds and at the second not. Both are valid values."""
    low, high = ends
    guessed: list[int] = []
    for _ in range(most_trials):
        if direction.after(low) >= high:
            break
        likely = [each for guess in guessed for each in (guess, direction.before(guess)) if low < each < high]
        if not likely and len(guessed) < _MOST_GUESSES:
            fresh = map(direction.at_least, guesses(samples.line(through, direction)))
            in_reach = (each for each in fresh if low / _NEAR < each <= high * _NEAR)
            if guess := next((each for each in in_reach if _is_new(each, guessed)), None):
                guessed.append(guess)
                likely = [each for each in (guess, direction.before(guess)) if low < each < high]
        if not likely and high <= low * _NEAR and high - low > _FEW_VALUES * (direction.step or 1):
            break
        # A quantity that grows in steps, as a count of tiles does, puts a guess off by less than one of them.
        ratios = [(guess, _NEAR**0.5) for guess in guessed] + [(guess, _A_TILE) for guess in guessed[:1]]
        beside = (direction.at_most(guess * ratio**sign) for guess, ratio in ratios for sign in (1, -1))
        candidates = (*likely, *_round_limits(direction, low, high), *beside)
        value = next((each for each in candidates if low < each < high), None) or _between(direction, low, high)
        if holds(samples.at(through.moved(direction, value))):
            low = value
        else:
            high = value
    return low, high


def crossing(line: dict[int, Sample], quantity: Quantity, mark: float) -> int | None:
    """Foretells the first value on the line at which the quantity is at least `mark`. None if it does not grow."""
    points = [(value, each.values[quantity]) for value, each in line.items() if each.values.get(quantity)]
    if not points:
        return None
    if len(points) == 1:  # most quantities are in proportion to a size, if they grow with it at all
        return math.ceil(points[0][0] * mark / points[0][1])
    near, near_amount = min(points, key=lambda point: abs(math.log(point[1] / mark)))
    others = [(value, amount) for value, amount in points if (value - near) * (amount - near_amount) > 0]
    if not others:
        return None
    # Points that are far apart, since a quantity may grow in steps.
    far, far_amount = min(others, key=lambda point: (max(point[0], near) < 2 * min(point[0], near), -point[1]))
    exponent = math.log(far_amount / near_amount) / math.log(far / near)
    if exponent > _NEARLY_LINEAR and min(far, near) > _FEW_VALUES:
        return math.ceil(near * math.pow(mark / near_amount, 1 / exponent))
    return near - (near_amount - int(mark)) * (far - near) // (far_amount - near_amount)


def crossings(line: dict[int, Sample], quantities: Iterable[Quantity], past: int = 0) -> Iterator[int]:
    """Yields the value at which each quantity reaches its limit, or goes `past` it by so much."""
    return filter(None, (crossing(line, quantity, quantity.limit + past) for quantity in quantities))


def _is_new(guess: int, guessed: list[int]) -> bool:
    """Guesses from a quantity that grows in steps, or has stopped growing, would creep along."""
    near = [each for each in guessed if abs(math.log(guess / each)) < _NEAR - 1]
    return guess not in guessed and len(near) < 2 and (guess < _CREEPS_FROM or guess + 1 not in near)


def _round_limits(direction: Direction, low: int, high: int) -> Iterator[int]:
    """Within one doubling, a limit tends to be a power of two or a doubling of the test's own value, or just below."""
    if high > 2 * low:
        return
    if low.bit_count() == 1 or (low / direction.own) in _DOUBLINGS:
        yield direction.after(low)
    yield direction.at_most(1 << low.bit_length())
    if high.bit_count() == 1 or (high / direction.own) in _DOUBLINGS:
        yield direction.before(high)


def _between(direction: Direction, low: int, high: int) -> int:
    """Doublings of the test's own value go first, since they are the likeliest to be valid and to be a limit."""
    doublings = [value for power in range(64) if low < (value := direction.own << power) < high]
    if doublings:
        return doublings[len(doublings) // 2]
    return min(max(direction.at_most(math.isqrt(low * high)), direction.after(low)), direction.before(high))
