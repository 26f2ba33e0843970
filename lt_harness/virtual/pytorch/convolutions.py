"""Convolutions as a card runs them: the layouts of their results, their copies, and a guess at cuDNN's workspace."""

from typing import Any

import torch

from lt_harness.virtual.pytorch.operators import HALVES, operator_named
from lt_harness.virtual.pytorch.ranges import Arguments
from lt_harness.virtual.pytorch.scratch import Scratch
from lt_harness.virtual.pytorch.special import Kernel
from lt_harness.virtual.pytorch.temporaries import (
    Steps,
    layout_of,
    product_seconds,
    reduce_over,
    rule_for,
    sum_bytes,
    uses_tf32,
)
from lt_harness.virtual.pytorch.values import allocation_of, on_host, store

_CHANNEL_BYTES = 16  # tensor cores want each pixel's channels to be a multiple of this
_MOST_TIMES = 2  # cuDNN has a way that needs no more than this times its tensors, and PyTorch falls back on it


def _layout(image: torch.Tensor, weight: torch.Tensor) -> torch.memory_format:
    """cuDNN works with channels last if either tensor has them so."""
    if image.dtype == torch.float64 or not torch.backends.cudnn.enabled:
        return torch.contiguous_format
    return layout_of(weight) if layout_of(image) == torch.contiguous_format else layout_of(image)


def _laid_out(result: torch.Tensor | None, layout: torch.memory_format) -> None:
    """Neither `meta` nor the CPU knows the layout that CUDA would choose."""
    allocation = None if result is None or result.is_contiguous(memory_format=layout) else allocation_of(result)
    if result is not None and allocation:
        values = on_host(result).clone() if allocation.contents is None else None
        result.as_strided_(result.shape, torch.empty(result.shape, device="meta", memory_format=layout).stride())
        if values is not None:
            store(result, values, allocation.made_up)


def _convolution(*arguments: Any) -> torch.Tensor:
    operator = operator_named("aten::convolution")
    result = operator.serve(operator.named(arguments, {}))
    _laid_out(result, _layout(*arguments[:2]))
    return result


def _convolution_backward(*arguments: Any) -> Any:
    operator = operator_named("aten::convolution_backward")
    results = operator.serve(operator.named(arguments, {}))
    for result in results[:2]:
        _laid_out(result, _layout(*arguments[1:3]))
    return results


KERNELS: dict[str, Kernel] = {"aten::convolution": _convolution, "aten::convolution_backward": _convolution_backward}


@rule_for("convolution")
def _forward_scratch(scratch: Scratch, call: Arguments) -> Steps:
    scratch.contiguous(call["input"], call["weight"], layout=_layout(call["input"], call["weight"]))
    output = yield
    _run_in_cudnn(scratch, call, output, passes=1)


@rule_for("convolution_backward")
def _backward_scratch(scratch: Scratch, call: Arguments) -> Steps:
    gradient, wanted = call["grad_output"], call["output_mask"]
    scratch.contiguous(call["input"], gradient, call["weight"], layout=_layout(call["input"], call["weight"]))
    yield
    _run_in_cudnn(scratch, call, gradient, passes=sum(wanted[:2]))
    if wanted[2]:
        scratch.release()
        reduce_over(
            scratch, gradient, [0, *range(2, gradient.dim())], gradient.element_size(), sum_bytes(gradient.dtype)
        )


def _run_in_cudnn(scratch: Scratch, call: Arguments, output: torch.Tensor, passes: int) -> None:
    """Tensor cores want channels last, so with channels first cuDNN turns all three tensors round in its workspace."""
    image, weight = call["input"], call["weight"]
    has_tf32 = uses_tf32(torch.backends.cudnn.conv)
    multiplications = (image if call["transposed"] else output).numel() * weight[:1].numel()
    scratch.arithmetic_seconds = passes * product_seconds(multiplications, image.dtype, has_tf32)
    is_channels_first = _layout(image, weight) == torch.contiguous_format
    is_depthwise = 1 < call["groups"] == image.shape[1]
    if not passes or not image.numel() or (is_depthwise and is_channels_first and image.dtype not in HALVES):
        return  # PyTorch has a kernel of its own for the last
    turned = sum(map(_with_padded_channels, (image, output))) + weight.nbytes
    has_tensor_cores = image.dtype in HALVES or (image.dtype == torch.float32 and has_tf32)
    is_turned = is_channels_first and has_tensor_cores and not is_depthwise
    scratch.workspace(turned if is_turned else 0, _MOST_TIMES * turned, "cuDNN")


def _with_padded_channels(tensor: torch.Tensor) -> int:
    pixel = tensor.shape[1] * tensor.element_size()
    return int(tensor.numel() // tensor.shape[1] * (pixel + -pixel % _CHANNEL_BYTES))
