"""Normalisations whose CUDA kernels allocate other tensors than the CPU's do.

CUDA saves float32 statistics for halves, has a fused RMS norm, and changes a softmax's dtype with no copy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.pytorch.operators import HALVES, operator_named
from lt_harness.virtual.pytorch.ranges import tensors_in
from lt_harness.virtual.pytorch.special import Kernel
from lt_harness.virtual.pytorch.values import CUDA, UNKNOWN, describe, is_made_up, is_small, on_host, store

_aten = torch.ops.aten
Results = list[torch.Tensor | None]


def _served(results: Results, compute: Callable[..., Sequence[Any]], *arguments: Any) -> tuple[Any, ...]:
    """Fill in the results, which `compute` works out on the CPU, with halves widened, if the values are real."""
    inputs = tensors_in(arguments)
    is_real = the_gpu().memory.has_room and all(is_small(each) and not is_made_up(each) for each in inputs)
    values = compute(*map(_widened_on_host, arguments)) if is_real else [None] * len(results)
    for result, computed in zip(results, values, strict=True):
        if result is not None and computed is not None:
            store(result, computed.reshape(result.shape), made_up=False)
        elif result is not None:
            describe(result, UNKNOWN)
    return tuple(results)


def _widened_on_host(value: Any) -> Any:
    return on_host(value).to(_wide(value.dtype)).contiguous() if isinstance(value, torch.Tensor) else value


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def _like(tensor: torch.Tensor | None, is_wanted: bool = True) -> torch.Tensor | None:
    return tensor.new_empty(tensor.shape) if tensor is not None and is_wanted else None


def _row_statistic(source: torch.Tensor, shape: list[int]) -> torch.Tensor:
    if list(source.shape[-len(shape) :]) != list(shape):
        raise RuntimeError(f"Given normalized_shape={list(shape)}, but got input of size {list(source.shape)}")
    return source.new_empty(*source.shape[: -len(shape)], *[1] * len(shape), dtype=_wide(source.dtype))


def _layer_norm(source: torch.Tensor, shape: list[int], *rest: Any) -> tuple[Any, ...]:
    results = [_like(source), _row_statistic(source, shape), _row_statistic(source, shape)]
    return _served(results, _aten.native_layer_norm, source, shape, *rest)


def _layer_norm_backward(gradient: torch.Tensor, source: torch.Tensor, *rest: Any) -> tuple[Any, ...]:
    *_, weight, bias, wanted = rest
    results = [_like(tensor, is_wanted) for tensor, is_wanted in zip((source, weight, bias), wanted, strict=True)]
    return _served(results, _aten.native_layer_norm_backward, gradient, source, *rest)


def _rms_norm(source: torch.Tensor, shape: list[int], weight: Any = None, eps: float | None = None) -> tuple[Any, ...]:
    def compute(x: torch.Tensor, w: Any) -> tuple[torch.Tensor, torch.Tensor]:
        mean_square = x.square().mean(list(range(-len(shape), 0)), keepdim=True)
        inverse = (mean_square + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
        return x * inverse * (1 if w is None else w), inverse

    return _served([_like(source), _row_statistic(source, shape)], compute, source, weight)


def _rms_norm_backward(
    gradient: torch.Tensor, source: torch.Tensor, shape: list[int], saved: torch.Tensor, weight: Any, wanted: list[bool]
) -> tuple[Any, ...]:
    def compute(dy: torch.Tensor, x: torch.Tensor, inverse: torch.Tensor, w: Any) -> tuple[torch.Tensor, torch.Tensor]:
        normal, scaled = x * inverse, dy * (1 if w is None else w)
        along = (scaled * normal).mean(list(range(-len(shape), 0)), keepdim=True)
        return (scaled - normal * along) * inverse, (dy * normal).sum_to_size(shape)

    return _served([_like(source, wanted[0]), _like(weight, wanted[1])], compute, gradient, source, saved, weight)


def _softmax_kernels(name: str) -> dict[str, Kernel]:
    forward_op, backward_op = (operator_named(f"aten::{name}{suffix}").op for suffix in ("", "_backward_data"))

    def forward(source: torch.Tensor, dim: int, half_to_float: bool) -> Any:
        output = torch.empty(source.shape, dtype=torch.float32 if half_to_float else source.dtype, device=CUDA)
        return _served([output], lambda x: [forward_op(x, dim, False)], source)[0]

    def backward(gradient: torch.Tensor, output: torch.Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        result = torch.empty(gradient.shape, dtype=input_dtype, device=CUDA)
        return _served([result], lambda dy, y: [backward_op(dy, y, dim, dy.dtype)], gradient, output)[0]

    return {f"aten::{name}": forward, f"aten::{name}_backward_data": backward}


def _batch_norm(source: torch.Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> tuple[Any, ...]:
    """Like cuDNN's, it saves a mean and an inverse deviation for each channel, and nothing of the input's size."""
    is_training = rest[0]

    def compute(*arguments: Any) -> list[Any]:
        output, *statistics = _aten.native_batch_norm(*arguments)
        return [output, *statistics, *arguments[3:5]]

    saved = [source.new_empty(source.shape[1] if is_training else 0, dtype=_wide(source.dtype)) for _ in range(2)]
    running = [mean, variance] if is_training else [None, None]
    return _served([torch.empty_like(source), *saved, *running], compute, source, weight, bias, mean, variance, *rest)[
        :3
    ]


def _batch_norm_backward(gradient: torch.Tensor, source: torch.Tensor, weight: Any, *rest: Any) -> tuple[Any, ...]:
    wanted = rest[-1]
    results = [torch.empty_like(source) if wanted[0] else None, _like(weight, wanted[1]), _like(weight, wanted[2])]
    return _served(results, _aten.native_batch_norm_backward, gradient, source, weight, *rest)


KERNELS: dict[str, Kernel] = {
    "aten::native_layer_norm": _layer_norm,
    "aten::native_layer_norm_backward": _layer_norm_backward,
    "aten::_fused_rms_norm": _rms_norm,
    "aten::_fused_rms_norm_backward": _rms_norm_backward,
    "aten::native_batch_norm": _batch_norm,
    "aten::native_batch_norm_backward": _batch_norm_backward,
    **_softmax_kernels("_softmax"),
    **_softmax_kernels("_log_softmax"),
}
