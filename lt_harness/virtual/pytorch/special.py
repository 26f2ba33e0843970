"""The operators that cannot simply run on the CPU or on `meta`: copies, reads by the host, and CUDA's own ways."""

from collections.abc import Callable
from typing import Any

import torch

from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual.contents import Fill, Range, Unknown
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.host_reads import ReadValue, current_use, report_read, report_real_item
from lt_harness.virtual.pytorch import finite_guards
from lt_harness.virtual.pytorch.operators import META, has_room, operator_named
from lt_harness.virtual.pytorch.shim import shim
from lt_harness.virtual.pytorch.values import (
    CPU,
    CUDA,
    INTEGERS,
    Summary,
    allocation_of,
    bounds,
    cast,
    describe,
    element_of,
    fill_of,
    is_made_up,
    is_small,
    on_host,
    store,
    summarise,
)
from lt_harness.virtual.value_flow import Use

Kernel = Callable[..., Any]
KERNELS: dict[str, Kernel] = {}
_MASKS = (torch.bool, torch.uint8)


def _serves(*names: str) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS.update({f"aten::{name}": kernel for name in names})
        return kernel

    return register


def _serve_as_usual(name: str, *args: Any, **kwargs: Any) -> Any:
    operator = operator_named(f"aten::{name}")
    return operator.serve(operator.named(args, kwargs))


@_serves("copy_")
def _copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    source = torch.as_tensor(source, device=CPU) if not isinstance(source, torch.Tensor) else source
    expanded = source.expand(target.shape)
    if target.numel() == 0:
        return target
    if not target.is_cuda:
        _copy_to_host(target, source)
        return target
    if any(size > 1 and stride == 0 for size, stride in zip(target.shape, target.stride(), strict=True)):
        raise RuntimeError("more than one element of the written-to tensor refers to a single memory location")
    origin, destination = allocation_of(source), allocation_of(target)
    assert destination
    the_gpu().note_filled(destination)
    is_described = origin is not None and origin.contents is not None
    is_whole = target.is_contiguous() and expanded.is_contiguous() and destination.nbytes == target.nbytes
    if origin and is_described and is_whole and origin.nbytes == target.nbytes and source.dtype == target.dtype:
        destination.copy_from(0, origin, 0, origin.nbytes)  # a storage is copied as bytes, whatever it holds
    elif not is_small(target) or (is_described and is_made_up(source) and source.dtype not in INTEGERS):
        describe(target, cast(summarise(source), source, target))
    elif has_room([target]) or destination.contents is None:
        store(target, on_host(source), is_made_up(source))
    else:
        describe(target, cast(summarise(source), source, target))
    return target


def _copy_to_host(target: torch.Tensor, source: torch.Tensor) -> None:
    # Large made-up floats are left out, so that the host's pages stay untouched and take no memory either.
    if not is_made_up(source) or is_small(source) or source.dtype in INTEGERS:
        target.copy_(on_host(source))
    if is_made_up(source):
        nbytes = target.nbytes if target.is_contiguous() else 0
        report_read("a copy to the host", _known_of(source), (target.data_ptr(), nbytes))


def _known_of(made_up: torch.Tensor) -> ReadValue:
    """A single integer that has a range reads as the top of it."""
    allocation = allocation_of(made_up)
    assert allocation
    contents = allocation.contents
    is_truth = made_up.dtype == torch.bool and Use.SKIPS_WORK_IF_EMPTY not in current_use()
    if isinstance(contents, Range) and allocation.nbytes == made_up.element_size() and not is_truth:
        return ReadValue.LARGEST_INTEGER
    if made_up.dtype not in INTEGERS or made_up.dtype == torch.bool:
        return ReadValue.FLOAT_OR_TRUTH
    is_unknown = isinstance(contents, Unknown) or (isinstance(contents, Range) and not contents.attained)
    return ReadValue.UNKNOWN_INTEGER if is_unknown else ReadValue.PLAUSIBLE_INTEGER


@_serves("fill_.Scalar")
def _fill(target: torch.Tensor, value: Any) -> torch.Tensor:
    the_gpu().note_filled(allocation_of(target))
    describe(target, Summary(fill_of(torch.empty(1, dtype=target.dtype, device=CPU).fill_(value)), made_up=False))
    return target


@_serves("fill_.Tensor")
def _fill_from_tensor(target: torch.Tensor, value: Any) -> torch.Tensor:
    return target.copy_(value)


@_serves("zero_")
def _zero(target: torch.Tensor) -> torch.Tensor:
    return _fill(target, 0)


@_serves("_local_scalar_dense")
def _item(tensor: torch.Tensor) -> Any:
    if is_made_up(tensor):
        report_read("a tensor's value, read as a number or a truth", _known_of(tensor))
    else:
        report_real_item()
    return torch.ops.aten._local_scalar_dense(on_host(tensor))


# On made-up values, these three answer that all is well, so that a test goes on to its later launches.
@_serves("equal")
def _equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and bool(first.eq(second).all())


@_serves("all")
def _all(tensor: torch.Tensor) -> torch.Tensor:
    return _reduce_truths("all", tensor, guess=True)


@_serves("any")
def _any(tensor: torch.Tensor) -> torch.Tensor:
    """In `if mask.any():`, the guess is the one that does the work, so that it is checked and counted."""
    result = _reduce_truths("any", tensor, guess=False)
    if is_made_up(result) and current_use() & ~Use.RETURNED == Use.SKIPS_WORK_IF_EMPTY:
        describe(result, Summary(Range(INTEGERS[result.dtype], 0, 1), made_up=True))
    return result


def _serve_test_for_finite(name: str, answer: bool, on_real_values: Kernel) -> None:
    """Made-up floats are finite, so that a guard against NaN takes the way that it takes in a sound run."""

    def kernel(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point() or not is_made_up(tensor):
            return on_real_values(tensor)
        the_gpu().doubt(DoubtKind.TAKEN_AS_FINITE, name)
        return finite_guards.assume(torch.full(tensor.shape, answer, device=CUDA))

    (COMPOSITES if name == "isfinite" else KERNELS)[f"aten::{name}"] = kernel


@_serves("bincount")
def _bincount(source: torch.Tensor, weights: torch.Tensor | None = None, minlength: int = 0) -> torch.Tensor:
    reach = None if is_small(source) else bounds(summarise(source).contents, source)
    if reach is None or weights is not None or reach.low < 0:
        return _serve_as_usual("bincount", source, weights, minlength)
    if reach.high >= minlength:
        the_gpu().made_up("the size of bincount's result", DoubtKind.LARGEST_SIZE)
    return _even_counts(source.numel(), max(reach.high + 1, minlength), reach.low, reach.high)


@_serves("histc")
def _histc(source: torch.Tensor, bins: int = 100, min: float = 0, max: float = 0) -> torch.Tensor:
    """Only CUDA's kernel counts integers."""
    if source.dtype not in INTEGERS:
        return _serve_as_usual("histc", source, bins, min, max)
    if not is_small(source):
        return _even_counts(source.numel(), bins, 0, bins - 1).to(source.dtype)
    counts = torch.empty(bins, dtype=source.dtype, device=CUDA)
    store(counts, torch.histc(on_host(source).double(), bins, min, max), is_made_up(source))
    return counts


def _even_counts(total: int, bins: int, first: int, last: int) -> torch.Tensor:
    """Made-up counts must still add up, since offsets and sizes are made from them."""
    counts = torch.empty(bins, dtype=torch.int64, device=CUDA)
    each, rest = divmod(total, last - first + 1)
    if not is_small(counts):
        describe(counts, Summary(Range(INTEGERS[torch.int64], each, each + 1), made_up=True))
        return counts
    values = torch.zeros(bins, dtype=torch.int64, device=CPU)
    values[first : last + 1] = each
    values[first : first + rest] += 1
    store(counts, values, made_up=True)
    return counts


def _reduce_truths(name: str, tensor: torch.Tensor, guess: bool) -> torch.Tensor:
    if is_small(tensor) and not is_made_up(tensor):
        return _serve_as_usual(name, tensor)
    result = torch.empty((), dtype=torch.uint8 if tensor.dtype == torch.uint8 else torch.bool, device=CUDA)
    summary = summarise(tensor)
    if summary.made_up or not isinstance(summary.contents, Fill):
        store(result, torch.tensor(guess, device=CPU), made_up=True)
    else:
        store(result, element_of(summary.contents, tensor.dtype).bool()[0], made_up=False)
    return result


@_serves("_assert_async", "_assert_async.msg")
def _assert(tensor: torch.Tensor, message: str = "") -> None:
    if is_made_up(tensor):
        the_gpu().made_up("a device-side assertion", DoubtKind.MADE_UP_READ)
    elif not tensor:
        raise RuntimeError(f"CUDA error: device-side assert triggered. {message}")


@_serves("record_stream")
def _record_stream(tensor: torch.Tensor, stream: Any) -> None:
    """No work is ever still running, so memory may be reused at once."""


@_serves("_use_cudnn_ctc_loss", "_use_cudnn_ctc_loss.Tensor", "_use_miopen_ctc_loss", "_use_miopen_ctc_loss.Tensor")
def _use_library(*arguments: Any) -> bool:
    return False


@_serves("resize_")
def _resize(tensor: torch.Tensor, size: list[int], memory_format: Any = None) -> torch.Tensor:
    if list(tensor.shape) == list(size) and memory_format is None:
        return tensor
    layout = torch.empty(size, dtype=tensor.dtype, device=META, memory_format=memory_format)
    storage = tensor.untyped_storage()
    needed = tensor.storage_offset() * tensor.element_size() + layout.nbytes
    if layout.numel() and needed > storage.nbytes():
        resize_storage(storage, needed)
    return tensor.set_(storage, tensor.storage_offset(), layout.shape, layout.stride())


@_serves("set_")
def _set_empty(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.set_(new_storage(0))


def new_storage(nbytes: int) -> torch.UntypedStorage:
    return torch.empty(nbytes, dtype=torch.uint8, device=CUDA).untyped_storage()


def resize_storage(storage: torch.UntypedStorage, nbytes: int) -> None:
    resized = new_storage(nbytes)
    old, new = (the_gpu().memory.find(each.data_ptr()) for each in (storage, resized))
    if old and new:
        new.copy_from(0, old, 0, min(old.nbytes, new.nbytes))
    shim().lt_swap_storages(storage._cdata, resized._cdata)


@_serves("index.Tensor")
def _index(source: torch.Tensor, indices: list[torch.Tensor | None]) -> torch.Tensor:
    """Masks become positions first, since the shape of the result depends on them."""
    positions: list[torch.Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in _MASKS:
            if index.shape != source.shape[len(positions) :][: index.dim()]:
                raise IndexError(f"The shape of the mask {list(index.shape)} does not match {list(source.shape)}")
            positions += index.nonzero().unbind(1)
        else:
            positions.append(index)
    return _serve_as_usual("index.Tensor", source, positions)


@_serves("repeat_interleave.Tensor")
def _repeat_interleave(repeats: torch.Tensor, output_size: int | None = None) -> torch.Tensor:
    size = int(repeats.sum()) if output_size is None else output_size
    return _serve_as_usual("repeat_interleave.Tensor", repeats, output_size=size)


def _serve_softmax(name: str) -> None:
    """Only CUDA's kernels take halves and give floats."""

    @_serves(name)
    def forward(source: torch.Tensor, dim: int, half_to_float: bool) -> torch.Tensor:
        if half_to_float and is_small(source):
            return _serve_as_usual(name, source.float(), dim, False)
        return _serve_as_usual(name, source, dim, half_to_float)

    @_serves(f"{name}_backward_data")
    def backward(gradient: torch.Tensor, output: torch.Tensor, dim: int, input_dtype: torch.dtype) -> torch.Tensor:
        return _serve_as_usual(f"{name}_backward_data", gradient, output, dim, gradient.dtype).to(input_dtype)


_serve_softmax("_softmax")
_serve_softmax("_log_softmax")


def unfused_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> torch.Tensor:
    """scaled_dot_product_attention, unfused. A CUDA build would ask the real card which fused kernel to take."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill_(~attn_mask, -torch.inf)
    unfused = torch.ops.aten._scaled_dot_product_attention_math
    return unfused(query, key, value, attn_mask, dropout_p, is_causal, **options)[0]


@_serves("_efficientzerotensor")
def _zero_tensor(size: list[int], **options: Any) -> torch.Tensor:
    return torch.zeros(size, **options)


def _lstm_cell(
    input_gates: torch.Tensor,
    hidden_gates: torch.Tensor,
    cell: torch.Tensor,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> tuple[torch.Tensor, ...]:
    gates = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    admit, forget, candidate, output = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return output.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    input_gates: torch.Tensor,
    hidden_gates: torch.Tensor,
    state: torch.Tensor,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> tuple[torch.Tensor, ...]:
    input_reset, input_update, input_new = _biased(input_gates, input_bias).chunk(3, 1)
    hidden_reset, hidden_update, hidden_new = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    new = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return new + (input_update + hidden_update).sigmoid() * (state - new), input_gates


def _biased(gates: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return gates if bias is None else gates + bias


# Fused operators that only CUDA has. Autograd follows the operators that these are written in.
COMPOSITES: dict[str, Kernel] = {
    "aten::_thnn_fused_lstm_cell": _lstm_cell,
    "aten::_thnn_fused_gru_cell": _gru_cell,
}

_serve_test_for_finite("isnan", False, lambda tensor: tensor != tensor)
_serve_test_for_finite("isinf", False, lambda tensor: _decomposed("isinf", "CompositeExplicitAutograd", tensor))
_serve_test_for_finite("isfinite", True, lambda tensor: _decomposed("isfinite", "CompositeImplicitAutograd", tensor))


def _decomposed(name: str, key: str, tensor: torch.Tensor) -> torch.Tensor:
    return operator_named(f"aten::{name}").op._op_dk(getattr(torch._C.DispatchKey, key), tensor)
