"""Which kernel `scaled_dot_product_attention` takes on the card, after PyTorch's sdp_utils.cpp."""

import os
from dataclasses import dataclass
from enum import IntEnum

import torch

from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD
from lt_harness.virtual.pytorch.operators import HALVES

LARGEST_FLASH_HEAD = 256
_CARDS_THAT_PREFER_CUDNN = (9, 10)  # by their major capability
_EFFICIENT_HAS_GROUPS = torch.__version__ >= (2, 15)


class AttentionKernel(IntEnum):
    """The numbers are those of `SDPBackend`."""

    UNFUSED = 0
    FLASH = 1
    EFFICIENT = 2
    CUDNN = 3


@dataclass
class AttentionCall:
    query: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    mask: torch.Tensor | None
    dropout_p: float
    is_causal: bool
    has_groups: bool  # several heads of queries may share one of keys

    @property
    def trains(self) -> bool:
        return torch.is_grad_enabled() and any(each.requires_grad for each in (self.query, self.key, self.value))


def prefer_as_the_card_does() -> None:
    if CARD.capability[0] in _CARDS_THAT_PREFER_CUDNN and os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1":
        order = sorted(_priority_order(), key=lambda kernel: kernel != AttentionKernel.CUDNN)
        patches.find("torch._C._set_sdp_priority_order")(order)


def choose_kernel(call: AttentionCall) -> AttentionKernel:
    backends = torch.backends.cuda
    can_fuse = _can_fuse(call)
    is_possible: dict[int, bool] = {
        AttentionKernel.UNFUSED: backends.math_sdp_enabled(),
        AttentionKernel.FLASH: backends.flash_sdp_enabled() and can_fuse and _suits_flash(call),
        AttentionKernel.EFFICIENT: backends.mem_efficient_sdp_enabled() and can_fuse and _suits_efficient(call),
        AttentionKernel.CUDNN: backends.cudnn_sdp_enabled() and can_fuse and _suits_cudnn(call),
    }
    for kernel in _priority_order():
        if is_possible.get(kernel):
            return AttentionKernel(kernel)
    raise RuntimeError("No available kernel. Aborting execution.")


def _priority_order() -> list[int]:
    return list(patches.find("torch._C._get_sdp_priority_order")())


def _can_fuse(call: AttentionCall) -> bool:
    query, key, value, mask = call.query, call.key, call.value, call.mask
    for tensor in (query, key, value):
        if tensor.dim() != 4 or tensor.numel() == 0 or tensor.stride(3) != 1:
            return False
        if (tensor.dtype, len(tensor)) != (query.dtype, len(query)):
            return False
    if mask is not None and (call.is_causal or mask.stride(-1) != 1):
        return False
    has_heads = query.shape[1] % key.shape[1] == 0 if call.has_groups else query.shape[1] == key.shape[1]
    return bool(has_heads and key.shape[:3] == value.shape[:3] and query.shape[3] == key.shape[3])


def _suits_flash(call: AttentionCall) -> bool:
    query, head = call.query, call.query.shape[3]
    has_little_shared_memory = CARD.capability in ((8, 6), (8, 9)) or CARD.capability[0] == 12
    if has_little_shared_memory and call.trains and head > 192 and (head <= 224 or call.dropout_p):
        return False
    is_square = query.shape[2] == call.key.shape[2]
    has_one_width = call.value.shape[3] == head <= LARGEST_FLASH_HEAD
    return bool(query.dtype in HALVES and call.mask is None and has_one_width and (is_square or not call.is_causal))


def _suits_efficient(call: AttentionCall) -> bool:
    query = call.query
    is_aligned = all(each.shape[3] * each.element_size() % 16 == 0 for each in (query, call.value))
    has_heads = _EFFICIENT_HAS_GROUPS or query.shape[1] == call.key.shape[1]
    return bool(query.dtype in (*HALVES, torch.float32) and is_aligned and has_heads)


def _suits_cudnn(call: AttentionCall) -> bool:
    query, mask = call.query, call.mask
    largest_head = 256 if CARD.capability[0] == 9 else 128
    has_heads = all(each.shape[3] % 8 == 0 and each.shape[3] <= largest_head for each in (query, call.value))
    has_lengths = call.key.shape[2] > 1 and (query.shape[2] > 1 or not call.dropout_p)
    has_mask = mask is None or (mask.dim() in (2, 4) and not mask.requires_grad)
    is_allowed = (
        not torch.are_deterministic_algorithms_enabled() or torch.is_deterministic_algorithms_warn_only_enabled()
    )
    return bool(query.dtype in HALVES and has_heads and has_lengths and has_mask and is_allowed)
