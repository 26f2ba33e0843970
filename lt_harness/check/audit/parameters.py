"""Finds the integers among a test's parameters, and puts others in their places."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lt_harness.errors import UsageError

_LONGEST_SHAPE = 8  # a longer list is data
_DEEPEST = 4


def split_parameters(parameters: Mapping[str, object]) -> tuple[dict[str, int], dict[str, str]]:
    """Return the integers that may be sizes, with names such as `shape[0]`, and the other parameters as text."""
    sizes: dict[str, int] = {}
    choices: dict[str, str] = {}

    def note(name: str, value: object) -> object:
        if type(value) is int and value > 0:
            sizes[name] = value
        else:
            choices[name] = _text(value)
        return value

    for name, value in parameters.items():
        _visit(name, value, note)
    return sizes, choices


def with_sizes(parameters: Mapping[str, object], sizes: Mapping[str, int]) -> dict[str, object]:
    return {name: _visit(name, value, sizes.get) for name, value in parameters.items()}


def _visit(name: str, value: Any, change: Callable[[str, Any], Any], depth: int = 0) -> Any:
    """Return the value with `change` applied to each of its leaves. What has not changed is not copied."""
    parts = _parts(name, value) if depth < _DEEPEST else []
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
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_SHAPE:
        return [(number, f"{name}[{number}]", part) for number, part in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return [(field, f"{name}.{field}", getattr(value, field)) for field in fields]
    return []


def _text(value: object) -> str:
    """This only tells rows apart, so an object's identity will do where its `repr` might be slow or fail."""
    return repr(value) if isinstance(value, int | float | str | None) else f"{type(value).__name__} {id(value)}"


def parse_sizes(texts: Sequence[str]) -> dict[str, int]:
    """Reads NAME=VALUE, where the value may be written as the reports do: 11,184,812."""
    sizes = {}
    for text in texts:
        if not (parts := re.fullmatch(r"\s*(\S.*?)\s*=\s*([1-9][\d,_]{0,24})\s*", text, re.ASCII)):
            raise UsageError(f"{text!r} is not a size's name with a whole number above 0, such as rows=65536")
        sizes[parts[1]] = int(re.sub("[,_]", "", parts[2]))
    return sizes
