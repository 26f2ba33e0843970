"""How far a floating-point output may be from its reference."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """An error may be `absolute` plus `relative` times the size of the right answer."""

    relative: float | None = None  # None takes the default of the output's dtype
    absolute: float = 0

    def __post_init__(self) -> None:
        for bound in (self.relative, self.absolute):
            if bound is not None and not 0 <= bound < math.inf:
                raise ValueError(f"a tolerance is a finite number, 0 or more, not {bound}")


EXACT = Tolerance(relative=0)  # demands the very bits


def as_tolerance(given: float | Tolerance | None) -> Tolerance:
    """A plain number is a relative bound."""
    return given if isinstance(given, Tolerance) else Tolerance(relative=given)
