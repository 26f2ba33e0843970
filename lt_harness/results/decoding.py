"""Parsed JSON into dataclasses, checked against their annotations so that a damaged file is caught as it is read."""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
_LARGEST = 2**64


def decode(kind: type[T], value: object) -> T:
    """Raises ValueError, naming the field. Unknown fields are ignored, so a format may grow within its version."""
    decoded: T = _decoder(kind)(value)  # type: ignore[arg-type]
    return decoded


@cache
def _decoder(kind: Any) -> _Decoder:
    origin, parts = get_origin(kind), [_decoder(part) for part in get_args(kind)]
    if origin is UnionType:  # always `X | None`
        return lambda value: None if value is None else parts[0](value)
    if origin is list:
        return lambda value: [parts[0](item) for item in _expect(list, value)]
    if origin is tuple:
        return lambda value: tuple([part(item) for part, item in zip(parts, _expect(list, value), strict=True)])
    if origin is dict:
        return lambda value: {key: parts[1](item) for key, item in _expect(dict, value).items()}
    if is_dataclass(kind):
        return _record_decoder(kind)
    if issubclass(kind, Enum):
        return kind  # type: ignore[no-any-return]
    if kind is object:
        return lambda value: value
    return {float: _real, int: _integer}.get(kind) or (lambda value: _expect(kind, value))


def _record_decoder(kind: Any) -> _Decoder:
    decoders = {name: _decoder(annotation) for name, annotation in get_type_hints(kind).items()}
    required = {field.name for field in fields(kind) if field.default is field.default_factory is MISSING}

    def decode_record(value: object) -> Any:
        given = _expect(dict, value)
        if missing := required - given.keys():
            raise ValueError(f"it has no {', '.join(sorted(missing))}")
        decoded = {}
        for name in given.keys() & decoders.keys():
            try:
                decoded[name] = decoders[name](given[name])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return kind(**decoded)

    return decode_record


def _real(value: Any) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is int:
        return float(_integer(value))
    raise ValueError(f"expected a finite number, found {value!r:.40}")


def _integer(value: Any) -> int:
    if abs(_expect(int, value)) > _LARGEST:
        raise ValueError("the number does not fit in 64 bits")
    return int(value)


def _expect(kind: type, value: object) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {value!r:.40}")
    return value
