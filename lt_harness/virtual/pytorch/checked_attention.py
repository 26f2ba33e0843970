"""Attention under `check`: the card's own kernel, and so its strides, with as many real values as can be had."""

from typing import Any

import torch

from lt_harness.virtual.memory import SMALL_BYTES
from lt_harness.virtual.pytorch.attention import attention
from lt_harness.virtual.pytorch.special import unfused_attention
from lt_harness.virtual.pytorch.values import CUDA, is_made_up

_SCORE_BYTES = 4


def checked_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *rest: Any, **options: Any) -> Any:
    """The fused kernels make up their values under dropout, and sooner than the unfused one as sizes grow."""
    output = attention(query, key, value, *rest, **options)
    if not is_made_up(output) or any(map(is_made_up, (query, key, value))):
        return output
    if _SCORE_BYTES * query.shape[:-1].numel() * key.shape[-2] > SMALL_BYTES:
        return output
    values = unfused_attention(query, key, value, *rest, **options)
    return torch.empty_strided(output.shape, output.stride(), dtype=output.dtype, device=CUDA).copy_(values)
