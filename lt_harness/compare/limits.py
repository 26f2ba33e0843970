"""Defines what counts as a regression. It is light, so that the command line can show its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


@dataclass(frozen=True)
class RegressionLimits:
    peak_percent: float = 0.0
    max_percent: float = 2.0
    max_mib: float = 4.0
    time_percent: float = 10.0
    gate_time: bool = False
    assume_comparable: bool = False
    accept: Mapping[str, str] = field(default_factory=dict)  # a case's name or a pattern, and the reason for it
    trailers: Mapping[str, str] = field(default_factory=dict)  # the same from commit messages; these need match no case


class Judgement(StrEnum):
    """The members are ordered worst first."""

    NEW_FAILURE = "new-failure"
    LOST = "lost"
    NEW_DTYPE = "new-dtype"
    REGRESSION = "regression"
    STILL_FAILING = "still-failing"
    ACCEPTED = "accepted"
    SLOWER = "slower"
    HIGHER = "higher"
    FIXED = "fixed"
    CHANGED = "changed"
    LOWER = "lower"
    FASTER = "faster"
    NEW = "new"
    SAME = "same"
    UNDECIDED = "undecided"
    NOT_JUDGED = "not-judged"
