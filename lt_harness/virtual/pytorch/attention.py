"""Fused attention as a card runs it: what each kernel allocates and saves.

The sizes follow PyTorch's attention.cu, attention_backward.cu and flash_api.cpp.
"""

from typing import Any

import torch

from lt_harness.measure.caching.settings import rounded_up
from lt_harness.virtual.pytorch.attention_choice import (
    LARGEST_FLASH_HEAD,
    AttentionCall,
    AttentionKernel,
    choose_kernel,
)
from lt_harness.virtual.pytorch.ranges import Arguments
from lt_harness.virtual.pytorch.scratch import Scratch
from lt_harness.virtual.pytorch.special import Kernel, unfused_attention
from lt_harness.virtual.pytorch.temporaries import Steps, product_seconds, rule_for
from lt_harness.virtual.pytorch.values import CPU, CUDA, UNKNOWN, describe, is_made_up, on_host, store

_aten = torch.ops.aten
_COMPUTED_SCORES = 2**22  # with more scores than this, the result is made up


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    call = AttentionCall(query, key, value, attn_mask, dropout_p, is_causal, enable_gqa)
    tensors, kernel = (query, key, value), choose_kernel(call)
    if kernel is AttentionKernel.UNFUSED:
        return unfused_attention(*tensors, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)
    if kernel is AttentionKernel.FLASH:
        head, padded = query.shape[3], [_padded(tensor, 8) for tensor in tensors]
        scale = head**-0.5 if scale is None else scale
        output = _aten._scaled_dot_product_flash_attention(*padded, dropout_p, is_causal, scale=scale)[0]
        return output[..., :head] if head % 8 else output
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.full_like(attn_mask, -torch.inf, dtype=query.dtype).masked_fill_(attn_mask, 0)
    if kernel is AttentionKernel.CUDNN:
        cudnn = _aten._scaled_dot_product_cudnn_attention
        return cudnn(*tensors, attn_mask, call.trains, dropout_p, is_causal, scale=scale)[0]
    if attn_mask is not None:
        attn_mask = _padded(attn_mask, 8)[..., : attn_mask.shape[-1]].expand(*query.shape[:3], key.shape[2])
    efficient = _aten._scaled_dot_product_efficient_attention
    return efficient(*tensors, attn_mask, call.trains, dropout_p, is_causal, scale=scale)[0]


def _padded(tensor: torch.Tensor, multiple: int) -> torch.Tensor:
    missing = -tensor.shape[-1] % multiple
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def _flash_forward(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    output = torch.empty_like(query)
    log_sums = _floats(*query.shape[:3])
    random_state, unused = (torch.zeros(shape, dtype=torch.uint64, device=CUDA) for shape in ((2,), ()))
    _fill_results([output], [query, key, value, None], None, dropout_p, is_causal, scale)
    return output, log_sums, None, None, query.shape[2], key.shape[2], random_state, unused, query.new_empty(0)


def _flash_backward(gradient: torch.Tensor, *saved: Any, scale: float | None = None) -> tuple[torch.Tensor, ...]:
    query, key, value, output, *_, dropout_p, is_causal, _, _ = saved
    batch, heads, length, head = query.shape
    scratch = [tensor.transpose(1, 2).contiguous() for tensor in (gradient, output)]
    results = [torch.empty_like(tensor) for tensor in (query, key, value)]
    rows = batch * heads * rounded_up(length, 128)
    scratch += [_floats(rows), _floats(rows, rounded_up(head, 32) if head <= 192 else LARGEST_FLASH_HEAD)]
    if heads != key.shape[1]:
        scratch += [key.new_empty(batch, key.shape[2], heads, head) for _ in range(2)]
    _fill_results(results, [query, key, value, None], gradient, dropout_p, is_causal, scale)
    return tuple(results)


def _efficient_forward(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bias: torch.Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[torch.Tensor, ...]:
    batch, heads, length, _ = query.shape
    output = query.new_empty(batch, length, heads, value.shape[3]).transpose(1, 2)
    log_sums = _floats(batch, heads, rounded_up(length, 32) if compute_log_sumexp else 0)
    seed, offset = (torch.zeros((), dtype=torch.int64, device=CPU) for _ in range(2))
    _fill_results([output], [query, key, value, bias], None, dropout_p, is_causal, scale)
    return output, log_sums, seed, offset


def _efficient_backward(
    gradient: torch.Tensor, *saved: Any, scale: float | None = None
) -> tuple[torch.Tensor | None, ...]:
    query, key, value, bias, _, _, _, _, dropout_p, wanted, *rest = saved
    batch, heads, length, head = query.shape
    scratch = [gradient.transpose(1, 2).contiguous()]
    results = [each.new_empty(each.transpose(1, 2).shape).transpose(1, 2) for each in (query, key, value)]
    if bias is not None and wanted[3]:
        results.append(bias.new_empty(*bias.shape[:3], rounded_up(bias.shape[3], 16))[..., : bias.shape[3]])
    scratch += [_floats(batch, heads, length), _floats(batch, heads, rounded_up(length, 64), rounded_up(head, 64))]
    _fill_results(results, [query, key, value, bias], gradient, dropout_p, any(rest), scale)
    return (*results, None)[:4]


def _cudnn_forward(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    bias: torch.Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    order = sorted(range(4), key=lambda dim: -query.stride(dim))  # the output's axes lie as the query's do
    output = torch.empty_permuted((*query.shape[:3], value.shape[3]), order, dtype=query.dtype, device=CUDA)
    log_sums = _floats(*query.shape[:3], 1) if compute_log_sumexp else None
    seed, offset = (torch.zeros((), dtype=torch.int64, device=CUDA) for _ in range(2))
    _fill_results([output], [query, key, value, bias], None, dropout_p, is_causal, scale)
    return output, log_sums, None, None, query.shape[2], key.shape[2], seed, offset, None


def _cudnn_backward(gradient: torch.Tensor, *saved: Any, scale: float | None = None) -> tuple[torch.Tensor, ...]:
    query, key, value, _, _, _, _, bias, *_, dropout_p, is_causal = saved
    results = [torch.empty_like(tensor) for tensor in (query, key, value)]
    _fill_results(results, [query, key, value, bias], gradient, dropout_p, is_causal, scale)
    return tuple(results)


def _time_of(passes: float, has_cudnn_workspace: bool = False) -> Any:
    def rule(scratch: Scratch, call: Arguments) -> Steps:
        yield
        query, key = call["query"], call["key"]
        multiplications = 2 * query.numel() * key.shape[2] // (2 if call["is_causal"] else 1)
        scratch.arithmetic_seconds = passes * product_seconds(multiplications, query.dtype, allows_tf32=True)
        if has_cudnn_workspace:  # like flash attention, it sums the query's gradient in floats
            sums = 4 * (query.numel() + query.shape[:3].numel())
            scratch.workspace(sums, 2 * sums, "cuDNN")

    return rule


for _kernel in ("flash", "efficient", "cudnn"):
    rule_for(f"_scaled_dot_product_{_kernel}_attention")(_time_of(passes=1))
    rule_for(f"_scaled_dot_product_{_kernel}_attention_backward")(_time_of(2.5, _kernel == "cudnn"))


def _fill_results(
    results: list[torch.Tensor],
    inputs: list[Any],
    gradient: torch.Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> None:
    """Give values to the output or, if there is a `gradient`, to the gradients of the inputs."""
    query, key, value, bias = inputs
    read = [tensor for tensor in (*inputs, gradient) if tensor is not None]
    if dropout_p or query.shape[:3].numel() * key.shape[2] > _COMPUTED_SCORES or any(map(is_made_up, read)):
        for result in results:
            describe(result, UNKNOWN)
        return
    groups, scale = query.shape[1] // key.shape[1], query.shape[3] ** -0.5 if scale is None else scale
    q, k, v = (on_host(tensor).float() for tensor in (query, key, value))
    k, v = k.repeat_interleave(groups, 1), v.repeat_interleave(groups, 1)
    scores = q @ k.mT * scale + (0 if bias is None else on_host(bias))
    if is_causal:
        scores.masked_fill_(torch.ones(scores.shape[2:], dtype=torch.bool, device=CPU).triu(1), -torch.inf)
    weights = _aten._safe_softmax(scores, -1)
    if gradient is None:
        values = [weights @ v]
    else:
        d_output = on_host(gradient).float()
        d_scores = _aten._softmax_backward_data(d_output @ v.mT, weights, -1, torch.float32)
        d_key, d_value = (
            each.unflatten(1, (-1, groups)).sum(2) for each in (d_scores.mT @ q * scale, weights.mT @ d_output)
        )
        values = [d_scores @ k * scale, d_key, d_value, d_scores]
    for result, computed in zip(results, values, strict=False):
        store(result, computed, made_up=False)


def _floats(*shape: int) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=torch.float32, device=CUDA)
    describe(tensor, UNKNOWN)
    return tensor


KERNELS: dict[str, Kernel] = {
    "aten::_scaled_dot_product_flash_attention": _flash_forward,
    "aten::_scaled_dot_product_flash_attention_backward": _flash_backward,
    "aten::_scaled_dot_product_efficient_attention": _efficient_forward,
    "aten::_scaled_dot_product_efficient_attention_backward": _efficient_backward,
    "aten::_scaled_dot_product_cudnn_attention": _cudnn_forward,
    "aten::_scaled_dot_product_cudnn_attention_backward": _cudnn_backward,
}
