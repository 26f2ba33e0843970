"""Chooses the few autotune configurations that an audit tries. Indices go wrong first at the ends of a tile size."""

import math
from collections.abc import Callable, Mapping, Sequence

MOST_CONFIGURATIONS = 4

Settings = Mapping[str, object]


def extremes(configurations: Sequence[Settings], is_usable: Callable[[int], bool]) -> list[int]:
    """Returns the numbers of the largest tile, the smallest, and a few with the ends of a setting that those lack.

    `is_usable` compiles a configuration, so it is asked only about those that would be chosen.
    """
    chosen: list[int] = []
    waiting = list(range(len(configurations)))
    volumes = [math.prod(value for value in each.values() if type(value) is int) for each in configurations]
    while waiting and len(chosen) < MOST_CONFIGURATIONS:
        possible = [*chosen, *waiting]
        wanted = _ends([configurations[number] for number in possible])
        wanted.difference_update(*(_pairs(configurations[number]) for number in chosen))
        candidates = [max(possible, key=volumes.__getitem__), min(possible, key=volumes.__getitem__)]
        if wanted:
            candidates.append(max(waiting, key=lambda number: len(wanted & _pairs(configurations[number]))))
        best = next((number for number in candidates if number not in chosen), None)
        if best is None:
            break
        waiting.remove(best)
        if is_usable(best):
            chosen.append(best)
    return sorted(chosen)


def count_distinct(configurations: Sequence[Settings]) -> int:
    return len(set(map(_pairs, configurations)))


def _pairs(settings: Settings) -> frozenset[tuple[str, str]]:
    return frozenset((name, repr(value)) for name, value in settings.items())


def _ends(configurations: Sequence[Settings]) -> set[tuple[str, str]]:
    """A setting that is no number has no order, so each of its values is an end."""
    ends: set[tuple[str, str]] = set()
    for name in {name for settings in configurations for name in settings}:
        values = [settings[name] for settings in configurations if name in settings]
        numbers = [value for value in values if isinstance(value, int | float)]
        others = [value for value in values if not isinstance(value, int | float)]
        ends.update((name, repr(value)) for value in ([min(numbers), max(numbers)] if numbers else []) + others)
    return ends
