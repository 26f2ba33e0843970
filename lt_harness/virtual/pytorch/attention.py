"""Fused attention as an A100 runs it: which kernel PyTorch picks, and what that kernel allocates and saves.

The rules and sizes follow PyTorch's sdp_utils.cpp, attention.cu, attention_backward.cu and flash_api.cpp.
"""

from typing import Any

import torch

from lt_harness.virtual.pytorch.operators import HALVES
from lt_harness.virtual.pytorch.special import Kernel, unfused_attention
from lt_harness.virtual.pytorch.values import CPU, CUDA, UNKNOWN, describe, is_made_up, on_host, store

_aten = torch.ops.aten
_LARGEST_FLASH_HEAD = 256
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
    tensors, backends = (query, key, value), torch.backends.cuda
    if _can_fuse(query, key, value) and not (is_causal and attn_mask is not None):
        head, same_heads = query.shape[3], query.shape[1] == key.shape[1]
        suits_flash = (
            query.dtype in HALVES
            and attn_mask is None
            and value.shape[3] == head <= _LARGEST_FLASH_HEAD
            and (same_heads or (enable_gqa and query.shape[1] % key.shape[1] == 0))
            and (not is_causal or query.shape[2] == key.shape[2])
        )
        if suits_flash and backends.flash_sdp_enabled():
            padded = [_padded(tensor, 8) for tensor in tensors]
            scale = head**-0.5 if scale is None else scale
            output = _aten._scaled_dot_product_flash_attention(*padded, dropout_p, is_causal, scale=scale)[0]
            return output[..., :head] if head % 8 else output
        is_aligned = all(tensor.shape[3] * tensor.element_size() % 16 == 0 for tensor in tensors)
        if (
            query.dtype in (*HALVES, torch.float32)
            and same_heads
            and is_aligned
            and backends.mem_efficient_sdp_enabled()
        ):
            bias = None if attn_mask is None else _as_bias(attn_mask, query, key)
            trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
            efficient = _aten._scaled_dot_product_efficient_attention
            return efficient(*tensors, bias, trains, dropout_p, is_causal, scale=scale)[0]
    return unfused_attention(*tensors, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)


def _can_fuse(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> bool:
    for tensor in (query, key, value):
        if tensor.dim() != 4 or tensor.numel() == 0 or tensor.stride(3) != 1:
            return False
        if (tensor.dtype, len(tensor)) != (query.dtype, len(query)):
            return False
    return bool(key.shape[:3] == value.shape[:3] and query.shape[3] == key.shape[3])


def _padded(tensor: torch.Tensor, multiple: int) -> torch.Tensor:
    missing = -tensor.shape[-1] % multiple
    return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor


def _as_bias(mask: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    if mask.dtype == torch.bool:
        mask = torch.full_like(mask, -torch.inf, dtype=query.dtype).masked_fill_(mask, 0)
    return _padded(mask, 8)[..., : mask.shape[-1]].expand(*query.shape[:3], key.shape[2])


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
    rows = batch * heads * _rounded_up(length, 128)
    scratch += [_floats(rows), _floats(rows, _rounded_up(head, 32) if head <= 192 else _LARGEST_FLASH_HEAD)]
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
    log_sums = _floats(batch, heads, _rounded_up(length, 32) if compute_log_sumexp else 0)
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
        results.append(bias.new_empty(*bias.shape[:3], _rounded_up(bias.shape[3], 16))[..., : bias.shape[3]])
    scratch += [_floats(batch, heads, length), _floats(batch, heads, _rounded_up(length, 64), _rounded_up(head, 64))]
    _fill_results(results, [query, key, value, bias], gradient, dropout_p, any(rest), scale)
    return (*results, None)[:4]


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


def _rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


KERNELS: dict[str, Kernel] = {
    "aten::_scaled_dot_product_flash_attention": _flash_forward,
    "aten::_scaled_dot_product_flash_attention_backward": _flash_backward,
    "aten::_scaled_dot_product_efficient_attention": _efficient_forward,
    "aten::_scaled_dot_product_efficient_attention_backward": _efficient_backward,
}
