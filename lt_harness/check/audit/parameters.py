"""Finds the sizes within a test's values, and puts others in their places."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lt_harness.check.audit.sizes import words
from lt_harness.errors import UsageError

Choose = Callable[[str, int], int]  # given a size's name and the test's own value, returns the value to use

_LONGEST_SHAPE = 8  # a longer list is data
_DEEPEST = 4


def split_parameters(parameters: Mapping[str, object]) -> tuple[dict[str, int], dict[str, str]]:
    """Return the integers that may be sizes, with names such as `shape[0]`, and the other parameters as text."""
    sizes: dict[str, int] = {}
    choices: dict[str, str] = {}

    def note(name: str, value: object) -> object:
        if size := _size_of(name, value):
            sizes[name] = size
        if not size or type(value) is not int:
            choices[name] = _text(value)
        return value

    for name, value in parameters.items():
        _visit(name, value, note)
    return sizes, choices


def with_sizes(parameters: Mapping[str, object], sizes: Mapping[str, int]) -> dict[str, object]:
    return {name: resize(name, value, sizes.get) for name, value in parameters.items()}


def resize(name: str, value: Any, choose: Choose) -> Any:
    """Return the value with each size within it as chosen."""

    def change(label: str, leaf: Any) -> Any:
        own = _size_of(label, leaf)
        if not own or (chosen := choose(label, own)) == own:
            return leaf
        return _scaled_offsets(label, leaf, chosen) if _are_offsets(label, leaf) else _scaled(leaf, own, chosen)

    return _visit(name, value, change)


def _size_of(name: str, value: Any) -> int:
    """A list of offsets, lengths or indices is one size: its largest element. Returns 0 for what is no size."""
    largest = max(_integers(value)) if type(value) is int or _moves_as_one(name, value) else 0
    return largest if words.may_be_size(name, largest) else 0


def _moves_as_one(name: str, value: Any) -> bool:
    is_named = words.names_lengths(name) or words.names_positions(name)
    return _are_offsets(name, value) or (is_named and type(value) is not int and bool(_integers(value)))


def _are_offsets(name: str, value: Any) -> bool:
    if type(value) not in (list, tuple) or not value or not all(type(each) is int for each in value):
        return False
    if list(value) != sorted(value) or value[0] < 0:
        return False
    return words.names_offsets(name) or (value[0] == 0 and value[-1] >= len(value) > 1 and not words.names_shape(name))


def _integers(value: Any) -> list[int]:
    """Returns the integers of nested lists, or nothing if they hold anything else."""
    if type(value) is int:
        return [value]
    parts = [_integers(part) for part in value] if type(value) in (list, tuple) else []
    return list(itertools.chain(*parts)) if all(parts) else []


def _scaled(value: Any, own: int, chosen: int) -> Any:
    if type(value) is int:
        return max(1, value * chosen // own) if value > 0 else value
    return type(value)(_scaled(part, own, chosen) for part in value)


def _scaled_offsets(name: str, offsets: Sequence[int], last: int) -> Sequence[int]:
    """Each stretch that was not empty stays so, and the inner offsets keep their alignment as the list grows."""
    own = offsets[-1]
    common = math.gcd(*offsets)
    alignment = common & -common if last > own else 1
    inner = sorted({*offsets} - {0, own})
    if last <= len(inner):
        raise UsageError(f"{name} has {len(inner) + 1} stretches, so it cannot end at {last}")
    moved, previous = {0: 0, own: last}, 0
    for number, offset in enumerate(inner):
        scaled = offset * last // own // alignment * alignment
        moved[offset] = previous = min(max(scaled, previous + 1), last - len(inner) + number)
    return type(offsets)(moved[offset] for offset in offsets)  # type: ignore[call-arg]


def _visit(name: str, value: Any, change: Callable[[str, Any], Any], depth: int = 0) -> Any:
    """Return the value with `change` applied to each of its leaves. What has not changed is not copied."""
    parts = _parts(name, value) if depth < _DEEPEST and not _moves_as_one(name, value) else []
    if not parts:
        return change(name, value)
    changed = {key: _visit(label, part, change, depth + 1) for key, label, part in parts}
    if all(changed[key] is part for key, _, part in parts):
        return value
    if isinstance(value, dict):
        return type(value)(changed)
    if hasattr(value, "_make"):  # a named tuple
        return value._make(changed.values())
    if isinstance(value, list | tuple):
        return type(value)(changed.values())
    return dataclasses.replace(value, **changed)


def _parts(name: str, value: Any) -> list[tuple[Any, str, Any]]:
    """Return the key, the name and the value of each part."""
    if type(value) is dict:
        return [(key, f"{name}[{key}]", part) for key, part in value.items()]
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_SHAPE and not _is_permutation(value):
        return [(number, f"{name}[{number}]", part) for number, part in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return [(field, f"{name}.{field}", getattr(value, field)) for field in fields]
    return []


def _is_permutation(values: Sequence[object]) -> bool:
    return all(type(each) is int for each in values) and set(values) == set(range(len(values)))


def _text(value: object) -> str:
    """This only tells rows apart, so an object's identity will do where its `repr` might be slow or fail."""
    is_plain = isinstance(value, int | float | str | None) or _integers(value)
    return repr(value) if is_plain else f"{type(value).__name__} {id(value)}"


def parse_sizes(texts: Sequence[str]) -> dict[str, int]:
    """Reads NAME=VALUE, where the value may be written as the reports do: 11,184,812."""
    sizes = {}
    for text in texts:
        if not (parts := re.fullmatch(r"\s*(\S.*?)\s*=\s*([1-9][\d,_]{0,24})\s*", text, re.ASCII)):
            raise UsageError(f"{text!r} is not a size's name with a whole number above 0, such as rows=65536")
        sizes[parts[1]] = int(re.sub("[,_]", "", parts[2]))
    return sizes
