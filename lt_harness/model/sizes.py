"""`lt.size`, by which a test with fixed sizes lets `lt-harness audit` grow them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from lt_harness.errors import UsageError


@dataclass(frozen=True)
class Size:
    name: str
    value: int  # the test's own
    up_to: int | None = None
    multiple_of: int = 1


_choices: list[tuple[Mapping[str, int], dict[str, Size]]] = []


def size(name: str, value: int, *, up_to: int | None = None, multiple_of: int = 1) -> int:
    """Return `value`, or the larger one that an audit is trying. Call it inside a test or a fixture."""
    numbers = [value, multiple_of, value if up_to is None else up_to]
    if not isinstance(name, str) or not name or not all(type(number) is int and number > 0 for number in numbers):
        raise UsageError('lt.size takes a name and whole numbers above 0, as in lt.size("rows", 12, up_to=2**24)')
    if value % multiple_of or value > (up_to or value):
        raise UsageError(f"lt.size: {name} is {value:,}, which its own up_to or multiple_of rules out")
    if not _choices:
        return value
    chosen, declared = _choices[-1]
    declared.setdefault(name, Size(name, value, up_to, multiple_of))
    return chosen.get(name, value)


@contextmanager
def choosing(values: Mapping[str, int]) -> Iterator[dict[str, Size]]:
    """Have `size` return these values. Yields the sizes that are declared meanwhile, by name."""
    declared: dict[str, Size] = {}
    _choices.append((values, declared))
    try:
        yield declared
    finally:
        _choices.pop()
