"""Reads and writes the values of `cuda` tensors, in the allocations that they lie in."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from lt_harness.virtual.contents import Blank, Contents, Fill, FloatRange, Range, Sequence, Unknown, as_range
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import SMALL_BYTES, Allocation

_MOST_FLOATS_SCANNED = 2**16  # for their range, which seldom matters
CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)
INTEGERS: dict[torch.dtype, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(name)
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
} | {torch.bool: np.dtype("uint8")}


class Summary(NamedTuple):
    """What is known of a tensor's values, with its elements counted in row-major order."""

    contents: Contents
    made_up: bool


UNKNOWN = Summary(Unknown(), made_up=True)


def allocation_of(tensor: torch.Tensor) -> Allocation | None:
    """None for a tensor that has no elements or is not on the virtual GPU."""
    if not tensor.is_cuda or tensor.numel() == 0:
        return None
    allocation = the_gpu().memory.find(tensor.data_ptr())
    if allocation is None or _offset(tensor, allocation) + _span(tensor) > allocation.nbytes:
        raise RuntimeError("CUDA error: an illegal memory access was encountered: a tensor lies outside GPU memory")
    return allocation


def is_small(tensor: torch.Tensor) -> bool:
    return bool(tensor.numel() * tensor.element_size() <= SMALL_BYTES)


def is_made_up(tensor: torch.Tensor) -> bool:
    if type(tensor).__module__.startswith("torch._subclasses."):  # the compiler traces with these, which have no memory
        return False
    allocation = allocation_of(tensor)
    return allocation is not None and allocation.made_up


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor with these values. It shares the memory of a small allocation, and is a copy of a large one."""
    if not tensor.is_cuda:
        return tensor
    allocation = allocation_of(tensor)
    if allocation is None:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CPU)
    if allocation.is_small:
        allocation.stored()
        host = _over_same_memory(tensor)
    else:
        host = _written_out(tensor, allocation)
    torch._C._set_conj(host, tensor.is_conj())
    torch._C._set_neg(host, tensor.is_neg())
    return host


def store(tensor: torch.Tensor, values: torch.Tensor, made_up: bool) -> None:
    """Copy a CPU tensor into a `cuda` one."""
    allocation = allocation_of(tensor)
    if allocation is None:
        return
    if not allocation.is_small:
        describe(tensor, cast(_summarise_values(values, made_up), values, tensor))
        return
    is_whole = _covers(tensor, allocation)
    allocation.stored(overwriting=is_whole)
    on_host(tensor).copy_(values)
    allocation.made_up = made_up or (allocation.made_up and not is_whole)


def describe(tensor: torch.Tensor, summary: Summary) -> None:
    """Overwrite a tensor with values of which only a summary is known."""
    allocation = allocation_of(tensor)
    if allocation is None:
        return
    contents, made_up = summary
    if isinstance(contents, Sequence) and not tensor.is_contiguous():
        contents, made_up = bounds(contents, tensor) or Unknown(), True
    if _covers(tensor, allocation):
        allocation.describe(contents, made_up)
    elif isinstance(contents, Unknown) and allocation.contents is not None and _holds_floats(allocation):
        allocation.describe(Unknown())  # it is made up as a whole, so the rest is not worth writing out
    elif allocation.is_small:
        source = Allocation(tensor.numel() * tensor.element_size())
        source.describe(contents, made_up)
        store(tensor, torch.from_numpy(source.read(0, source.nbytes)).view(tensor.dtype).view(tensor.shape), made_up)
    elif isinstance(contents, Sequence) and _continues_first_element(tensor, allocation, contents):
        whole = Sequence(contents.dtype, contents.start - contents.step, contents.step)
        allocation.describe(whole, made_up or allocation.made_up)
    else:
        if isinstance(contents, Fill) and contents != allocation.contents:
            contents = bounds(contents, tensor) or contents  # a Fill has no dtype, and a range needs one
        nbytes = min(tensor.numel() * tensor.element_size(), allocation.nbytes - 1)
        allocation.write_described(_offset(tensor, allocation), nbytes, contents, made_up)


def summarise(tensor: torch.Tensor) -> Summary:
    allocation = allocation_of(tensor)
    if allocation is None or allocation.contents is None:
        return _summarise_values(on_host(tensor), is_made_up(tensor))
    contents, dtype = allocation.contents, INTEGERS.get(tensor.dtype)
    match contents:
        case Blank():
            return Summary(contents, made_up=False)
        case Fill(element) if tensor.element_size() % len(element) == 0 and not (tensor.is_conj() or tensor.is_neg()):
            return Summary(Fill(element * (tensor.element_size() // len(element))), allocation.made_up)
        case Range() if dtype is not None and contents.dtype == dtype:
            return Summary(contents, made_up=True)
        case FloatRange() if tensor.is_floating_point() and allocation.dtype == f"f{tensor.element_size()}":
            return Summary(contents, made_up=True)
        case Sequence(start=start, step=step) if dtype is not None and contents.dtype == dtype:
            first = start + step * (_offset(tensor, allocation) // dtype.itemsize)
            if tensor.dim() == 1 or tensor.is_contiguous():
                stride = tensor.stride(0) if tensor.dim() == 1 else 1
                return Summary(Sequence(dtype, first, step * stride), allocation.made_up)
            last = first + step * (_span(tensor) // dtype.itemsize - 1)
            return Summary(Range(dtype, min(first, last), max(first, last)), made_up=True)
    return UNKNOWN


def cast(summary: Summary, source: torch.Tensor, target: torch.Tensor) -> Summary:
    """The summary of `source`, once it is broadcast and converted to the shape and dtype of `target`."""
    contents, dtype = summary.contents, INTEGERS.get(target.dtype)
    if isinstance(contents, Blank):
        return summary
    if isinstance(contents, Fill):
        return Summary(fill_of(element_of(contents, source.dtype).to(target.dtype)), summary.made_up)
    reach = bounds(contents, source)
    if target.is_floating_point():
        floats = FloatRange(reach.low, reach.high, reach.attained) if reach else contents
        return Summary(floats, made_up=True) if isinstance(floats, FloatRange) else UNKNOWN
    if dtype is not None and target.dtype == torch.bool and not (reach and fits(reach.low, reach.high, torch.bool)):
        return Summary(Range(dtype, 0, 1), made_up=True)
    if isinstance(contents, FloatRange) and dtype is not None:
        reach = Range(dtype, int(contents.low), int(contents.high), contents.attained)
    if reach is None or dtype is None or not fits(reach.low, reach.high, target.dtype):
        return UNKNOWN
    if isinstance(contents, Sequence) and source.numel() == target.numel():
        return Summary(Sequence(dtype, contents.start, contents.step), summary.made_up)
    return Summary(Range(dtype, reach.low, reach.high, reach.attained), made_up=True)


def bounds(contents: Contents, tensor: torch.Tensor) -> Range | None:
    dtype = INTEGERS.get(tensor.dtype)
    return None if dtype is None else as_range(contents, dtype, tensor.numel() * dtype.itemsize)


def float_bounds(tensor: torch.Tensor) -> FloatRange | None:
    """The range of a tensor's values as floats, whatever its dtype."""
    contents = summarise(tensor).contents
    if isinstance(contents, Fill) and tensor.is_floating_point():
        value = float(element_of(contents, tensor.dtype))
        return FloatRange(value, value) if math.isfinite(value) else None
    if reach := bounds(contents, tensor):
        return FloatRange(reach.low, reach.high, reach.attained)
    return contents if isinstance(contents, FloatRange) else None


def fits(low: int, high: int, dtype: torch.dtype) -> bool:
    if dtype == torch.bool:
        return low >= 0 and high <= 1
    return bool(torch.iinfo(dtype).min <= low and high <= torch.iinfo(dtype).max)


def fill_of(element: torch.Tensor) -> Fill:
    return Fill(ctypes.string_at(element.data_ptr(), element.element_size()))


def element_of(fill: Fill, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(fill.element), dtype=dtype)


def _summarise_values(host: torch.Tensor, made_up: bool) -> Summary:
    if host.numel() == 0:
        return Summary(Blank(), made_up=False)
    if _span(host) == host.element_size():
        return Summary(fill_of(host.resolve_conj().resolve_neg()), made_up)
    host = host[tuple(slice(None) if stride else slice(1) for stride in host.stride())]  # undoes an `expand`
    if host.dtype in (torch.float32, torch.float64) and not made_up and host.numel() <= _MOST_FLOATS_SCANNED:
        least, most = map(float, host.detach().aminmax())
        return Summary(FloatRange(least, most), made_up=True) if math.isfinite(most - least) else UNKNOWN
    if host.dtype not in INTEGERS:
        return UNKNOWN
    values = host.numpy()
    low, high = int(values.min()), int(values.max())
    if low == high:
        return Summary(fill_of(host), made_up)
    if host.dim() == 1 and host.dtype != torch.bool:
        start, step = int(values[0]), int(values[1]) - int(values[0])
        if start + step * (values.size - 1) == int(values[-1]) and (np.diff(values) == step).all():
            return Summary(Sequence(INTEGERS[host.dtype], start, step), made_up)
    return Summary(Range(INTEGERS[host.dtype], low, high), made_up=True)


def _written_out(tensor: torch.Tensor, allocation: Allocation) -> torch.Tensor:
    """The values of a view of a large allocation."""
    contents = allocation.contents
    if isinstance(contents, Sequence) and tensor.dtype in INTEGERS and contents.dtype == INTEGERS[tensor.dtype]:
        positions = torch.tensor(_offset(tensor, allocation) // tensor.element_size(), device=CPU)
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
            positions = positions[..., None] + torch.arange(size, device=CPU) * stride
        return (contents.start + positions * contents.step).to(tensor.dtype)
    nbytes = tensor.numel() * tensor.element_size()
    if _span(tensor) <= max(nbytes, SMALL_BYTES):
        memory = allocation.read(_offset(tensor, allocation), _span(tensor))
        return torch.from_numpy(memory).view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
    # Other contents are alike all over, so neighbouring elements can stand in for scattered ones.
    return torch.from_numpy(allocation.read(0, nbytes)).view(tensor.dtype).view(tensor.shape)


def _continues_first_element(tensor: torch.Tensor, allocation: Allocation, values: Sequence) -> bool:
    """Whether this is `offsets[1:] = lengths.cumsum(0)`, after which the offsets are still evenly spaced."""
    size = tensor.element_size()
    is_the_rest = _offset(tensor, allocation) == size and tensor.nbytes + size == allocation.nbytes
    return is_the_rest and int(allocation.read(0, size).view(values.dtype)[0]) == values.start - values.step


def _over_same_memory(tensor: torch.Tensor) -> torch.Tensor:
    storage = torch._C._construct_storage_from_data_pointer(tensor.data_ptr(), CPU, _span(tensor))
    return torch.empty(0, dtype=tensor.dtype, device=CPU).set_(storage, 0, tensor.shape, tensor.stride())


def _holds_floats(allocation: Allocation) -> bool:
    return allocation.dtype is not None and allocation.dtype.kind == "f"


def _offset(tensor: torch.Tensor, allocation: Allocation) -> int:
    return int(tensor.data_ptr() - allocation.address)


def _span(tensor: torch.Tensor) -> int:
    """The bytes from the start of the first element to the end of the last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def _covers(tensor: torch.Tensor, allocation: Allocation) -> bool:
    return bool(tensor.numel() * tensor.element_size() == _span(tensor) == allocation.nbytes)
