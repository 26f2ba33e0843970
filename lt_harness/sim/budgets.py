"""How much of a launch runs, and what counts as small.

Budgets count interpreted steps, so a verdict is the same on any machine and under any load.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from lt_harness.model.launches import Dim3

SMALL_ELEMENTS = 2**24  # up to here, no index is too large for an int32 or a float
TINY_ELEMENTS = 2**16  # a loop that outlasts both its budget and the length of tensors like these is endless
_ALWAYS_WHOLE_ELEMENTS = 2**20
_FEW_BLOCKS = 16
_SUMMED_ELEMENTS = 2**27


class Goal(Enum):
    """What the caller wants of a launch. The rules are the same for all; only the budget differs."""

    FAULTS = auto()  # this launch is the whole check, so it may take about a second
    VALUES = auto()  # its outputs will be read, so it runs whole even if that takes a minute
    FAULTS_OF_MANY = auto()  # it is one of many large launches
    SEARCH = auto()  # it is one of thousands, at sizes that an audit tries
    REPEAT = auto()  # launches like it have been sampled in full already


@dataclass(frozen=True)
class Budget:
    whole: int  # the whole grid runs if it seems to fit in this many steps
    sample: int  # otherwise, blocks are sampled for about this many
    block: int  # a block that takes more is given up; after this many in all, only the last block must still run
    rerun: int  # a block that runs again, to confirm what it showed while skipping, skips only after this many
    lines: int = 2_000_000  # of 64 bytes that the launch's buffers may hold; each takes about 110
    past_corners: "Budget | None" = None  # if given, blocks besides the grid's corners run only when a corner is idle


_FOR_FAULTS = Budget(whole=150_000_000, sample=40_000_000, block=800_000_000, rerun=200_000_000)
_FOR_SUMS = replace(_FOR_FAULTS, whole=600_000_000)
_FOR_VALUES = Budget(whole=3_000_000_000, sample=40_000_000, block=6_000_000_000, rerun=1_500_000_000, lines=8_000_000)
_FOR_MANY = Budget(whole=30_000_000, sample=12_000_000, block=1_000_000_000, rerun=250_000_000)
_FOR_TILES = replace(_FOR_MANY, rerun=40_000_000)
_FOR_SEARCH = Budget(whole=2_000_000, sample=2_000_000, block=1_000_000_000, rerun=40_000_000)
_FOR_REPEATS = replace(_FOR_SEARCH, whole=400_000, sample=400_000, past_corners=_FOR_TILES)


def goal_for(element_counts: Iterable[int]) -> Goal:
    """Returns the goal for one of a program's launches, among tensors of these sizes."""
    return Goal.VALUES if all(count <= SMALL_ELEMENTS for count in element_counts) else Goal.FAULTS_OF_MANY


def budget_for(goal: Goal, grid: Dim3, largest_elements: int, has_counters: bool, has_tiles: bool) -> Budget:
    if goal is Goal.VALUES:
        return _FOR_VALUES
    if goal is Goal.SEARCH:
        return _FOR_SEARCH
    if goal is Goal.REPEAT:
        return _FOR_REPEATS
    if has_tiles:  # a step covers more elements, and made-up floats take none
        return _FOR_TILES
    if goal is Goal.FAULTS_OF_MANY:
        return _FOR_MANY
    # A sum may overflow only once everything has been added: by atomics, or by a few blocks that loop.
    may_sum = has_counters or (math.prod(grid) <= _FEW_BLOCKS and largest_elements <= _SUMMED_ELEMENTS)
    return _FOR_SUMS if may_sum or largest_elements <= _ALWAYS_WHOLE_ELEMENTS else _FOR_FAULTS
