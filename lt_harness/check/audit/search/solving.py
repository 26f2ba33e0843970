"""Chooses the sizes that take one quantity to a goal with the least memory. In logarithms, that is a linear program."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lt_harness.check.audit.search.directions import Direction, Point
from lt_harness.check.audit.search.growth import PowerLaw
from lt_harness.check.audit.search.plausibility import most_in_a_model
from lt_harness.model.tensors import Array

# What a doubling or halving of a size costs, in doublings of memory. It only settles ties, in favour of few moves.
_MOVE_COST, _MODEL_MOVE_COST = 0.01, 0.02
_SHORTFALL_COST = 100


class Problem(NamedTuple):
    target: PowerLaw
    goal: float
    bounds: Mapping[Direction, tuple[int, int]]  # the least and the greatest value
    caps: Sequence[tuple[PowerLaw, int]]  # other quantities, each with the most that it may be
    launches: Sequence[Sequence[tuple[PowerLaw, int]]]  # the tensors of each, with their item sizes

    def bytes_at(self, point: Point) -> float:
        return max((sum(law.at(point) * itemsize for law, itemsize in each) for each in self.launches), default=0)


def solve(problem: Problem) -> Point:
    """Returns the point that comes nearest to the goal, if none reaches it."""
    from scipy.optimize import linprog  # it takes a while to load, and a fully 64-bit library never needs it

    directions = list(problem.bounds)
    count = len(directions)

    def row(law: PowerLaw, scale: float) -> tuple[Array, float]:
        """The powers, and the logarithm of the scaled amount at the row's own sizes."""
        return np.array([law.powers.get(each, 0) for each in directions], float), math.log2(law.at(Point()) * scale)

    # The variables: each size's doublings, each one's halvings, the memory, and how far the target falls short.
    rows: dict[tuple[float, ...], float] = {}

    def at_most(powers: Array, memory: float, shortfall: float, most: float) -> None:
        key = (*powers, *-powers, memory, shortfall)
        rows[key] = min(most, rows.get(key, most))

    powers, start = row(problem.target, 1 / problem.goal)
    at_most(-powers, 0, -1, start)
    for law, most in problem.caps:
        powers, start = row(law, 1 / most)
        if powers.any():
            at_most(powers, 0, 0, max(-start, 0))
    for law, itemsize in (tensor for launch in problem.launches for tensor in launch):
        powers, start = row(law, itemsize)
        at_most(powers, -1, 0, -start)

    ranges = [[math.log2(value / each.own) for value in problem.bounds[each]] for each in directions]
    limits = [(max(low, 0), max(high, 0)) for low, high in ranges] + [(0, max(-low, 0)) for low, _ in ranges]
    # Of two sizes that serve alike, the one that is declared first grows.
    costs = [
        (_MODEL_MOVE_COST if most_in_a_model(each.name) else _MOVE_COST) * (1 + number / 100)
        for number, each in enumerate(directions)
    ]
    answer = linprog(
        [*costs, *costs, 1, _SHORTFALL_COST], list(rows), list(rows.values()), bounds=[*limits, (0, None), (0, None)]
    )
    if answer.x is None:
        return problem.target.anchor.point
    moves = answer.x[:count] - answer.x[count : 2 * count]
    return _rounded(problem, {each: each.own * 2**move for each, move in zip(directions, moves, strict=True)})


def _rounded(problem: Problem, wanted: dict[Direction, float]) -> Point:
    """Rounds each down to a valid value, and then lets those that still have room make up for that."""
    point = Point({each: _within(problem, each, each.at_most(value * (1 + 1e-9))) for each, value in wanted.items()})
    for each in sorted(problem.target.growing, key=lambda each: (not each.step, -point[each] / each.own)):
        short = problem.goal / problem.target.at(point)
        if short > 1:
            value = _within(
                problem, each, each.at_least(min(point[each] * short ** (1 / problem.target.powers[each]), 2**62))
            )
            further = point.moved(each, value)
            if all(law.at(further) <= max(most, law.at(point)) for law, most in problem.caps):
                point = further
    return point


def _within(problem: Problem, direction: Direction, value: int) -> int:
    least, most = problem.bounds[direction]
    return min(max(value, least), most)
