"""The range of floats that are not computed, so that indices which are made from them keep theirs."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.virtual.contents import FloatRange
from lt_harness.virtual.pytorch.values import float_bounds

_BELOW_ONE = 1 - 2**-24
_BOUNDED = {"sigmoid": (0.0, 1.0), "_softmax": (0.0, 1.0), "tanh": (-1.0, 1.0), "sin": (-1.0, 1.0), "cos": (-1.0, 1.0)}
_RISING: dict[str, Callable[[float], float]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
}
_BINARY: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "maximum": max,
    "minimum": min,
}


def float_range(name: str, arguments: dict[str, Any], sources: list[torch.Tensor]) -> FloatRange | None:
    """`sources` has the tensors whose elements the operator only selects, if it is such an operator."""
    match name:
        case "uniform":
            low, high = arguments["from"], arguments["to"]
            return FloatRange(low, low + (high - low) * _BELOW_ONE)
        case "arange" | "linspace" if not isinstance(arguments["end"], torch.Tensor):
            start, end = float(arguments.get("start", 0)), float(arguments["end"])
            end -= float(arguments.get("step", 1)) if name == "arange" else 0
            return FloatRange(min(start, end), max(start, end))
        case "clamp" if not any(isinstance(arguments.get(key), torch.Tensor) for key in ("min", "max")):
            return _clamped(float_bounds(arguments["self"]), arguments.get("min"), arguments.get("max"))
    if name in _BOUNDED:
        return FloatRange(*_BOUNDED[name], attained=False)
    if sources:
        return _union([float_bounds(each) for each in sources if each.numel()])
    is_plain = arguments.get("alpha", 1) == 1 and not arguments.get("rounding_mode") and not arguments.get("decimals")
    if not is_plain or (name not in _RISING and name not in _BINARY and name != "neg"):
        return None
    if (first := _operand(arguments["self"])) is None:
        return None
    if name in _RISING:
        return FloatRange(_RISING[name](first.low), _RISING[name](first.high), first.attained)
    second = FloatRange(-1, -1) if name == "neg" else _operand(arguments["other"])
    if second is None or (name == "div" and second.low <= 0 <= second.high):
        return None
    corners = [
        _BINARY.get(name, operator.mul)(a, b) for a in (first.low, first.high) for b in (second.low, second.high)
    ]
    # Two operands that both vary may never be at their extremes together.
    attained = first.attained and second.attained and (first.low == first.high or second.low == second.high)
    return FloatRange(min(corners), max(corners), attained) if all(map(math.isfinite, corners)) else None


def _operand(value: Any) -> FloatRange | None:
    if isinstance(value, torch.Tensor):
        return float_bounds(value)
    return FloatRange(value, value) if isinstance(value, int | float) else None


def _clamped(known: FloatRange | None, least: float | None, most: float | None) -> FloatRange | None:
    low, high = (known.low, known.high) if known else (-math.inf, math.inf)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    low, high = (min(max(end, least), most) for end in (low, high))
    return FloatRange(low, high, known is not None and known.attained) if math.isfinite(high - low) else None


def _union(parts: list[FloatRange | None]) -> FloatRange | None:
    known = [part for part in parts if part]
    if not known or len(known) < len(parts):
        return None
    return FloatRange(
        min(each.low for each in known), max(each.high for each in known), all(each.attained for each in known)
    )
