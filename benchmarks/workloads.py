"""For each shipped operator, a float32 case and the same job in PyTorch, and in NumPy or CuPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch.nn import functional, grad

import lt_harness as lt

Job = Callable[..., Any]
UNARY_RANGES = {"acosh": (1, 9), **dict.fromkeys(("asin", "acos", "atanh"), (-0.99, 0.99))}
POSITIVE = ("log", "log2", "log10", "log1p", "sqrt", "lgamma", "tgamma")
NUMPY_NAMES = {
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "round": "rint",
    "sub": "subtract",
    "mul": "multiply",
    "pow": "power",
}
UNARY = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf", "exp", "exp10"),
    *("exp2", "expm1", "floor", "lgamma", "log", "log10", "log1p", "log2", "relu", "round", "sin", "sinh", "sqrt"),
    *("square", "tan", "tanh", "tgamma", "trunc"),
)


@dataclass
class Workload:
    case: lt.Case
    in_torch: Job | None
    in_arrays: Job | None  # NumPy on cpu, CuPy on cuda
    streams: bool = False  # each byte moves once, so a copy's bandwidth is the ceiling


def workloads(xp: ModuleType, special: ModuleType, size: int) -> list[Workload]:
    """`xp` is numpy or cupy, `special` its special functions, and `size` the elements of the largest tensor."""
    return [*_elementwise(xp, special, size), *_along_rows(xp, special, size), *_moving(xp, size), *_dense(xp, size)]


def _case(op: str, *inputs: lt.Random, name: str = "", **params: object) -> lt.Case:
    return lt.Case(op, inputs, params, name=name or op)


def _elementwise(xp: ModuleType, special: ModuleType, size: int) -> list[Workload]:
    in_arrays = {"erf": special.erf, "lgamma": special.gammaln, "tgamma": special.gamma}
    in_arrays |= {"exp10": lambda x: xp.power(xp.float32(10), x), "relu": lambda x: xp.maximum(x, 0)}
    in_torch = {"cbrt": None, "tgamma": None, "exp10": lambda x: torch.pow(10, x)}

    def workload(name: str, *inputs: lt.Random) -> Workload:
        theirs = in_torch[name] if name in in_torch else getattr(torch, name)
        return Workload(
            _case(name, *inputs), theirs, in_arrays.get(name) or getattr(xp, NUMPY_NAMES.get(name, name)), True
        )

    both = lt.Random(size, range=(0.1, 4))
    return [
        *(
            workload(name, lt.Random(size, range=UNARY_RANGES.get(name, (0.1, 9) if name in POSITIVE else (-4, 4))))
            for name in UNARY
        ),
        *(workload(name, both, both) for name in ("add", "sub", "mul", "pow", "hypot")),
        Workload(
            _case("add", lt.Random((size // 768, 768)), lt.Random(768), name="add, broadcast"), torch.add, xp.add, True
        ),
        Workload(
            _case("relu_backward", lt.Random(size), lt.Random(size)),
            lambda g, y: torch.ops.aten.threshold_backward(g, y, 0),
            lambda g, y: g * (y > 0),
            True,
        ),
    ]


def _along_rows(xp: ModuleType, special: ModuleType, size: int) -> list[Workload]:
    rows, tokens, weights = lt.Random((size // 4096, 4096)), lt.Random((size // 1024, 1024)), lt.Random(1024)

    def layer_norm(x: Any, gamma: Any, beta: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta

    def topk(k: int, data: lt.Random = rows, label: str = "") -> Workload:
        def in_arrays(x: Any) -> Any:
            best = xp.argpartition(x, -k, axis=-1)[:, -k:]
            values = xp.take_along_axis(x, best, -1)
            order = xp.argsort(-values, axis=-1)
            return xp.take_along_axis(values, order, -1), xp.take_along_axis(best, order, -1)

        return Workload(
            _case("topk", data, name=f"topk, k={k}{label}", k=k, ret_typ="both"), lambda x: torch.topk(x, k), in_arrays
        )

    def reduction(op: str, theirs: Job, axis: int) -> Workload:
        case = _case(op, rows, name=op if axis else f"{op}, axis 0", axis=axis)
        return Workload(case, lambda x: theirs(x, axis), lambda x: getattr(xp, op)(x, axis))

    return [
        *(
            reduction(op, theirs, 1)
            for op, theirs in (("sum", torch.sum), ("max", torch.amax), ("argmax", torch.argmax))
        ),
        reduction("sum", torch.sum, 0),
        Workload(_case("softmax", tokens), lambda x: torch.softmax(x, -1), lambda x: special.softmax(x, axis=-1)),
        Workload(
            _case("layer_norm", tokens, weights, weights),
            lambda x, *w: functional.layer_norm(x, (1024,), *w),
            layer_norm,
            True,
        ),
        topk(5),
        topk(5, lt.Random((size // 500, 500)), ", rows of 500"),
        topk(100),
        Workload(_case("sort", rows), torch.sort, xp.sort),
        Workload(
            _case("argsort", rows), lambda x: torch.argsort(x, stable=True), lambda x: xp.argsort(x, kind="stable")
        ),
    ]


def _moving(xp: ModuleType, size: int) -> list[Workload]:
    shape = size // 1024, 1024
    table, picks = lt.Random(shape), lt.Random(shape[0], "int64", range=(0, shape[0] - 1))
    top, places = lt.Random((shape[0], 5)), lt.Random((shape[0], 5), "int64", range=(0, 1023))
    side = 1 << size.bit_length() // 2

    def scatter(g: Any, where: Any) -> Any:
        out = xp.zeros(shape, g.dtype)
        xp.put_along_axis(out, where, g, -1)
        return out

    def transposition(name: str, extents: tuple[int, ...], axes: tuple[int, ...]) -> Workload:
        case = _case("transpose", lt.Random(extents), name=name, axes=axes)
        return Workload(
            case, lambda x: x.permute(axes).contiguous(), lambda x: xp.ascontiguousarray(x.transpose(axes)), True
        )

    return [
        Workload(_case("take", table, picks), lambda x, i: x.index_select(0, i), lambda x, i: x.take(i, axis=0), True),
        Workload(
            _case("take_backward", table, picks, shape=shape), lambda g, i: g.new_zeros(shape).index_add_(0, i, g), None
        ),
        Workload(
            _case("topk_backward", top, places, shape=shape), lambda g, i: g.new_zeros(shape).scatter_(1, i, g), scatter
        ),
        transposition("transpose, 2-D", (size // side, side), (1, 0)),
        transposition("transpose, NCHW to NHWC", (size // (64 * 56 * 56), 64, 56, 56), (0, 2, 3, 1)),
    ]


def _dense(xp: ModuleType, size: int) -> list[Workload]:
    square = lt.Random((math.isqrt(size) // 256 * 128,) * 2)
    images, filters = lt.Random((size // (32 * 56 * 56), 32, 56, 56)), lt.Random((32, 32, 3, 3))
    pooled, same, halve = lt.Random((*images.shape[:2], 28, 28)), {"pad": (1, 1)}, {"kernel": (2, 2), "stride": (2, 2)}

    def unpool(g: Any, x: Any) -> Any:
        winners = functional.max_pool2d(x, 2, return_indices=True)[1]
        return torch.ops.aten.max_pool2d_with_indices_backward(g, x, [2, 2], [2, 2], [0, 0], [1, 1], False, winners)

    return [
        Workload(_case("matmul", square, square), torch.matmul, xp.matmul),
        Workload(_case("conv2d", images, filters, **same), lambda x, w: functional.conv2d(x, w, padding=1), None),
        Workload(
            _case("conv2d_backward_data", images, filters, shape=images.shape, **same),
            lambda g, w: grad.conv2d_input(images.shape, w, g, padding=1),
            None,
        ),
        Workload(
            _case("conv2d_backward_filter", images, images, shape=filters.shape, **same),
            lambda g, x: grad.conv2d_weight(x, filters.shape, g, padding=1),
            None,
        ),
        Workload(_case("max_pool2d", images, **halve), lambda x: functional.max_pool2d(x, 2), None),
        Workload(_case("max_pool2d_backward", pooled, images, **halve), unpool, None),
    ]
