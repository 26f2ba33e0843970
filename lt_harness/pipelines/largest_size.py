"""Finds the largest value of a size that fits. Each value costs a whole run, so it aims by their memory."""

from collections.abc import Callable
from dataclasses import dataclass

from lt_harness.errors import UsageError

_FIRST_VALUE = 8  # some programs refuse a size of 1, and many want a multiple of this
_MOST_GROWTH = 64
_LARGEST_VALUE = 2**40
_GALLOP = 4


@dataclass(frozen=True)
class SizeTrial:
    fits: bool
    needed_bytes: int


def largest_that_fits(name: str, limit_bytes: int, run: Callable[[int], SizeTrial]) -> int:
    """Returns a value that fits while the next one does not, or 0 if not even 1 fits."""
    needs: dict[int, int] = {}
    low, high = 0, _LARGEST_VALUE  # the largest that is known to fit, and the smallest that is known not to
    value, step = _FIRST_VALUE, 1
    while True:
        trial = run(value)
        needs[value] = trial.needed_bytes
        width = high - low
        low, high = (value, high) if trial.fits else (low, value)
        if high - low == 1:
            break
        aim = _aim(needs, value, limit_bytes)
        if high == _LARGEST_VALUE:
            if aim is None and len(needs) > 3:
                raise UsageError(f"the memory does not grow with {name}, from {min(needs):,} to {low:,}; name another")
            value = min(low * _MOST_GROWTH, max(aim or high, low + step))
        elif aim is None:
            value = (low + high) // 2
        elif low + step <= aim <= high - step and (step == 1 or 2 * (high - low) <= width):
            value = aim
        else:  # the cache and the margins lie between the aim and the truth, so it moves away in growing steps
            middle = (low + high) // 2
            value = min(low + step, middle) if trial.fits else max(high - step, middle)
        is_close = abs(value - next(reversed(needs))) <= step
        value, step = min(max(value, low + 1), high - 1), step * _GALLOP if is_close else step
    return low


def _aim(needs: dict[int, int], latest: int, limit_bytes: int) -> int | None:
    """Follow the line through the latest trial and the nearest one whose memory differs."""
    others = [value for value in needs if (needs[value] - needs[latest]) * (value - latest) > 0]
    if not others:
        return None
    other = min(others, key=lambda value: abs(value - latest))
    return latest + (limit_bytes - needs[latest]) * (latest - other) // (needs[latest] - needs[other])
