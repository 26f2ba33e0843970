"""What is known of an operator's results when they are not computed. It keeps index data in its range."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from lt_harness.virtual.contents import Fill, Range, Sequence, Unknown, joined_bounds
from lt_harness.virtual.pytorch.float_ranges import float_range
from lt_harness.virtual.pytorch.values import (
    INTEGERS,
    UNKNOWN,
    Summary,
    bounds,
    cast,
    element_of,
    fill_of,
    fits,
    is_made_up,
    summarise,
)

Arguments = dict[str, Any]  # by their names in the operator's schema

# Operators whose first result has only elements of the arguments that are named here.
_SELECTIONS = {
    **dict.fromkeys(
        [
            "index",
            "index_select",
            "gather",
            "take",
            "masked_select",
            "flip",
            "roll",
            "sort",
            "topk",
            "kthvalue",
            "median",
            "mode",
            "cummax",
            "cummin",
            "_unique2",
            "unique_consecutive",
            "unique_dim",
        ],
        ("self",),
    ),
    "cat": ("tensors",),
    "where": ("self", "other"),
    "masked_fill": ("self", "value"),
    "index_fill": ("self", "value"),
    "index_copy": ("self", "source"),
    "scatter": ("self", "src", "value"),
    "_index_put_impl": ("self", "values"),
}
# Operators whose last result has positions along `dim`.
_POSITIONS = {"argmax", "argmin", "max", "min", "sort", "topk", "kthvalue", "median", "mode", "cummax", "cummin"}
# Functions that are monotonic in each operand, so that their extremes lie at the operands' extremes.
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "maximum": max,
    "minimum": min,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_SHIFTS = {
    "__lshift__": "mul",
    "bitwise_left_shift": "mul",
    "__rshift__": "floor_divide",
    "bitwise_right_shift": "floor_divide",
}


class Integers(NamedTuple):
    """The values of an integer operand or result."""

    low: int
    high: int
    attained: bool = True
    line: tuple[int, int] | None = None  # the start and the step, if the values are evenly spaced

    @classmethod
    def on_line(cls, start: int, step: int, count: int) -> "Integers":
        last = start + step * (count - 1)
        return cls(min(start, last), max(start, last), line=(start, step))


def summarise_result(name: str, arguments: Arguments, results: list[torch.Tensor], position: int) -> Summary:
    """`name` is the operator's, without the underscore of an in-place one."""
    result = results[position]
    if name in _SELECTIONS and position == 0 and isinstance(source := arguments.get("self"), torch.Tensor):
        summary = summarise(source)
        if _SELECTIONS[name] == ("self",) and isinstance(summary.contents, Fill):
            return cast(summary, source, result)
    if result.is_floating_point() and position == 0:
        sources = tensors_in([arguments.get(_SELECTIONS[name][0])]) if len(_SELECTIONS.get(name, ())) == 1 else []
        return Summary(float_range(name, arguments, sources) or Unknown(), made_up=True)
    if result.dtype not in INTEGERS:
        return UNKNOWN
    is_position = name in _POSITIONS and (position == 1 or name.startswith("arg"))
    values = _positions(arguments) if is_position else _integers(name, arguments, result) if position == 0 else None
    if values is None and result.dtype == torch.bool:
        values = Integers(0, 1)
    if values is None or not fits(values.low, values.high, result.dtype):
        return UNKNOWN
    made_up = any(is_made_up(each) for each in tensors_in(arguments.values()) if each is not arguments.get("out"))
    if values.low == values.high:
        return Summary(fill_of(torch.tensor(values.low, dtype=result.dtype, device="cpu")), made_up)
    if values.line:
        return Summary(Sequence(INTEGERS[result.dtype], *values.line), made_up)
    return Summary(Range(INTEGERS[result.dtype], values.low, values.high, values.attained), made_up=True)


def pointwise_fill(op: Any, arguments: Arguments, result: torch.Tensor) -> Summary | None:
    """If every operand has one value throughout, so has the result of a pointwise operator, and it is exact."""
    elements, made_up = dict(arguments), False
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor):
            if name == "out":
                elements[name] = torch.empty(0, dtype=value.dtype, device="cpu")
                continue
            summary = summarise(value)
            if not isinstance(summary.contents, Fill):
                return None
            elements[name] = element_of(summary.contents, value.dtype).reshape([1] * value.dim())
            made_up |= summary.made_up
    return Summary(fill_of(op(**elements).to(result.dtype)), made_up)


def fills(name: str) -> bool:
    """Says whether an operator that works in place puts new values into its tensor, as `masked_fill_` does."""
    return name in _SELECTIONS


def tensors_in(values: Any) -> list[torch.Tensor]:
    """The tensors among these values, and in the lists among them."""
    flat = itertools.chain.from_iterable(each if isinstance(each, list | tuple) else [each] for each in values)
    return [each for each in flat if isinstance(each, torch.Tensor)]


def _positions(arguments: Arguments) -> Integers:
    source, dim = arguments["self"], arguments.get("dim")
    return Integers(0, (source.numel() if dim is None or source.dim() == 0 else source.shape[dim]) - 1)


def _integers(name: str, arguments: Arguments, result: torch.Tensor) -> Integers | None:
    count = result.numel()
    match name:
        case "arange":
            start, step = arguments.get("start", 0), arguments.get("step", 1)
            return Integers.on_line(int(start), int(step), count)
        case "randperm":
            return Integers(0, count - 1)
        case "random":
            end = arguments.get("to")
            largest = 1 if result.dtype == torch.bool else torch.iinfo(result.dtype).max
            return Integers(arguments.get("from", 0), largest if end is None else end - 1)
        case "bernoulli":
            return Integers(0, 1)
        case "multinomial":
            return Integers(0, arguments["self"].shape[-1] - 1)
        case "searchsorted" | "bucketize":
            edges = arguments["sorted_sequence" if name == "searchsorted" else "boundaries"]
            return Integers(0, edges.shape[-1], attained=False)
        case "nonzero":
            return Integers(0, min(arguments["self"].shape, default=1) - 1)
        case "repeat_interleave":
            return Integers(0, arguments["repeats"].numel() - 1)
        case "cat" if result.dim() == 1 and (joined := _joined_line(arguments["tensors"], count)):
            return joined
        case "cat" if arguments.get("dim", 0) % result.dim():
            return _union([arguments["tensors"]], are_columns=True)
    if name in _SELECTIONS and not arguments.get("accumulate") and not arguments.get("reduce"):
        return _union([arguments[key] for key in _SELECTIONS[name] if key in arguments])
    first = _operand(arguments.get("self"), count)
    if first is None:
        return _brought_into_range(name, arguments, count)
    if "other" not in arguments:
        return _unary(name, first, arguments, count)
    second = _operand(arguments["other"], count)
    if second is None:
        return None
    if arguments.get("alpha", 1) != 1:
        second = _binary("mul", second, Integers.on_line(int(arguments["alpha"]), 0, count), count)
    if name == "div" and (arguments.get("rounding_mode") == "floor" or first.low >= 0):
        name = "floor_divide"
    return second and _binary(name, first, second, count)


def _brought_into_range(name: str, arguments: Arguments, count: int) -> Integers | None:
    """A clamp or a remainder gives bounds even to integers of which nothing is known."""
    source = arguments.get("self")
    if name not in ("clamp", "remainder") or not isinstance(source, torch.Tensor) or source.dtype not in INTEGERS:
        return None
    if name == "remainder":
        divisor = _operand(arguments["other"], count)
        return Integers(0, divisor.high - 1, attained=False) if divisor and divisor.low > 0 else None
    least, most = (_operand(arguments.get(key), count) for key in ("min", "max"))
    return Integers(least.low, most.high, attained=False) if least and most else None


def _operand(value: Any, count: int) -> Integers | None:
    """A scalar or tensor, as an operand of a result that has `count` elements."""
    if isinstance(value, int):
        return Integers.on_line(int(value), 0, count)
    if not isinstance(value, torch.Tensor):
        return None
    contents = summarise(value).contents
    reach = bounds(contents, value)
    if reach is None:
        return None
    if isinstance(contents, Fill):
        return Integers.on_line(reach.low, 0, count)
    if isinstance(contents, Sequence) and value.numel() == count:
        return Integers.on_line(contents.start, contents.step, count)
    return Integers(reach.low, reach.high, reach.attained)


def _joined_line(parts: list[torch.Tensor], count: int) -> Integers | None:
    """The values of `cat([zeros(1), lengths.cumsum(0)])` and its like, if they are still evenly spaced."""
    if len(parts) != 2 or parts[0].numel() != 1 or parts[1].numel() == 0:
        return None
    first, rest = (_operand(part, part.numel()) for part in parts)
    if first and first.line and rest and rest.line and first.low == rest.line[0] - rest.line[1]:
        return Integers.on_line(first.low, rest.line[1], count)
    return None


def _union(sources: list[Any], are_columns: bool = False) -> Integers | None:
    """Columns may mean different things, such as a sequence and a position, and then lack the values of each other."""
    scalars = [each for each in sources if not isinstance(each, torch.Tensor | list | tuple)]
    operands = [_operand(each, 1) for each in [*scalars, *(each for each in tensors_in(sources) if each.numel())]]
    known = [each for each in operands if each]
    if not known or len(known) < len(operands):
        return None
    bounds = [(each.low, each.high) for each in known]
    attained = all(each.attained for each in known) and not (are_columns and len(set(bounds)) > 1)
    return Integers(*joined_bounds(bounds), attained)


def _unary(name: str, values: Integers, arguments: Arguments, count: int) -> Integers | None:
    low, high, attained, _ = values
    source = arguments["self"]
    match name:
        case "neg":
            return _binary("mul", values, Integers.on_line(-1, 0, count), count)
        case "abs":
            return Integers(max(low, -high, 0), max(high, -low), attained)
        case "logical_not" | "bitwise_not" if source.dtype == torch.bool:
            return Integers(1 - high, 1 - low, attained)
        case "max" | "amax" | "min" | "amin":
            extreme = high if name.endswith("max") else low
            return (
                Integers(extreme, extreme)
                if count == 1 and attained and _is_exact(source)
                else Integers(low, high, attained)
            )
        case "clamp" | "clamp_min" | "clamp_max":
            clamped: Integers | None = values
            for key, function in (("min", "maximum"), ("max", "minimum")):
                if clamped and arguments.get(key) is not None:
                    limit = _operand(arguments[key], count)
                    clamped = limit and _binary(function, clamped, limit, count)
            return clamped
        case "sum":
            terms = source.numel() // count
            return Integers(low * terms, high * terms, attained=low == high)
        case "cumsum":
            terms = source.shape[arguments["dim"]]
            if terms == count and low == high:
                return Integers.on_line(low, low, count)
            if terms == count and attained and low >= 0 and is_made_up(source):
                # Offsets must rise. Lengths of the mean size are ones that the program could have had.
                mean = math.ceil((low + high) / 2)
                return Integers.on_line(mean, mean, count)
            return Integers(min(low, low * terms), max(high, high * terms), attained=low == high)
    return None


def _is_exact(tensor: torch.Tensor) -> bool:
    return not summarise(tensor).made_up


def _binary(name: str, first: Integers, second: Integers, count: int) -> Integers | None:
    is_constant = second.low == second.high
    if name in _SHIFTS and is_constant and 0 <= second.low < 64:
        name, second = _SHIFTS[name], Integers.on_line(2**second.low, 0, count)
    if first.line and second.line:
        (start, step), (other_start, other_step) = first.line, second.line
        if name in ("add", "sub"):
            return Integers.on_line(_MONOTONIC[name](start, other_start), _MONOTONIC[name](step, other_step), count)
        if name == "mul" and 0 in (step, other_step):
            return Integers.on_line(start * other_start, step * other_start + start * other_step, count)
    # Two operands that both vary may never be at their extremes together.
    attained = first.attained and second.attained and (is_constant or first.low == first.high)
    function = operator.floordiv if name == "floor_divide" and second.low > 0 else _MONOTONIC.get(name)
    if function:
        corners = [int(function(a, b)) for a in (first.low, first.high) for b in (second.low, second.high)]
        return Integers(min(corners), max(corners), attained)
    if name in ("eq", "ne"):
        are_apart = first.high < second.low or second.high < first.low
        return Integers(int(name == "ne"), int(name == "ne")) if are_apart else Integers(0, 1)
    if (name == "remainder" or (name == "fmod" and first.low >= 0)) and second.low > 0:
        if first.low >= 0 and first.high < second.low:
            return first
        return Integers(0, second.high - 1, attained and first.high - first.low >= second.high - 1)
    if name == "bitwise_and" and second.low >= 0:
        return Integers(0, second.high, attained=False)
    return None
