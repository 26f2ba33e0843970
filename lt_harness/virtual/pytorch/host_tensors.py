"""Tests make inputs on the host, and compare results there. At a grown size, the virtual GPU holds these instead."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from lt_harness.virtual.host_shapes import LARGEST_ON_HOST
from lt_harness.virtual.pytorch.host_arrays import DeviceArray, DeviceList, DeviceRows
from lt_harness.virtual.pytorch.operators import META
from lt_harness.virtual.pytorch.ranges import tensors_in
from lt_harness.virtual.pytorch.values import CPU, CUDA, UNKNOWN, describe

Options = dict[str, Any]

_MOST_ROWS = 2**14
_FACTORIES = {
    getattr(torch, name)
    for name in ("empty", "zeros", "ones", "full", "eye", "arange", "linspace", "rand", "randn", "randint", "randperm")
}
# The result of one of these may be far larger than its operands.
_PRODUCTS = {"matmul", "mm", "bmm", "einsum", "outer", "linear", "cdist", "embedding", "index_select", "getitem"}
_BROADCASTS = {"add", "sub", "mul", "div", "truediv", "where", "eq", "ne", "lt", "le", "gt", "ge", "and", "or"}
_REPEATS = {"repeat", "tile", "repeat_interleave", "one_hot", "new_empty", "new_zeros", "new_ones", "new_full"}


def placed(function: Callable[..., Any], args: Any, options: Options, even_if_named: bool = False) -> Options:
    """Returns options with which a large tensor that would be made on the host is made on the virtual GPU."""
    device = options.get("device")
    is_on_host = device is None or (even_if_named and torch.device(device).type == "cpu")
    if function in _FACTORIES and is_on_host and options.get("out") is None:
        plain = {name: value for name, value in options.items() if name not in ("generator", "pin_memory")}
        if _is_large(function(*args, **plain | {"device": META})):
            return plain | {"device": CUDA}
    return options


def call_off_the_host(function: Callable[..., Any], args: Any, options: Options) -> Any:
    """Makes a call of test code, with every large tensor that it would have on the host left on the virtual GPU."""
    name = getattr(function, "__name__", "").strip("_")
    first = args[0] if args else None
    if isinstance(first, DeviceArray | DeviceList) and name in ("tensor", "as_tensor"):
        return first.tensor.to(options.get("dtype") or first.tensor.dtype, copy=True)
    if name == "unbind" and args[1:] in ((), (0,)) and not options and len(args[0]) > _MOST_ROWS:
        return DeviceRows(args[0])
    tensors = tensors_in([*args, *options.values()])
    if isinstance(first, torch.Tensor) and first.is_cuda and (_is_large(first) or name in ("numpy", "array")):
        if name in ("cpu", "pin_memory"):
            return first
        if name == "to":
            return first.to(*map(_on_device, args[1:]), **{key: _on_device(each) for key, each in options.items()})
        if name in ("numpy", "array"):
            return DeviceArray(first.detach()) if _is_large(first) and name == "numpy" else _as_array(first)
        if name == "tolist":
            return DeviceList(first.detach())
    on_host = [each for each in tensors if each.device == CPU and each.dim()]
    if on_host and _may_be_large(name, args, options, on_host):
        moved = function(*map(_on_device, args), **{key: _on_device(each) for key, each in options.items()})
        is_hosts = len(on_host) == len(tensors) and isinstance(moved, torch.Tensor) and not _is_large(moved)
        return moved.cpu() if is_hosts else moved
    if on_host and name != "to" and any(each.is_cuda for each in tensors):
        try:
            return function(*args, **options)
        except RuntimeError:  # one of the others may be the host's, and stand on the GPU only for its size
            return function(*map(_on_device, args), **{key: _on_device(each) for key, each in options.items()})
    return function(*args, **placed(function, args, options, even_if_named=True))


def make_up(values: Iterable[Any]) -> None:
    """Says of the GPU's tensors among these that they have been written, with values that nobody knows."""
    for value in values:
        if isinstance(value, torch.Tensor) and value.is_cuda and value.is_floating_point():
            describe(value, UNKNOWN)


def _as_array(tensor: torch.Tensor) -> Any:
    return DeviceArray(tensor).__array__()


def _may_be_large(name: str, args: Any, options: Options, on_host: list[torch.Tensor]) -> bool:
    if any(_is_large(each) and 0 in each.stride() for each in on_host):  # expanded, and about to be written out
        return True
    if name in _REPEATS:
        given = [*args, *options.values()]
        numbers = [each for value in given for each in (value if isinstance(value, list | tuple) else [value])]
        elements = math.prod(each for each in numbers if type(each) is int and each > 0)
        return bool(elements * (1 if name.startswith("new") else on_host[0].nbytes) > LARGEST_ON_HOST)
    is_broadcast = name in _BROADCASTS and len({each.shape for each in on_host}) > 1
    is_product = name in _PRODUCTS and len(on_host) > 1
    return (is_broadcast or is_product) and math.prod(each.numel() for each in on_host) > LARGEST_ON_HOST


def _on_device(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.cuda()
    if type(value) in (list, tuple):
        return type(value)(map(_on_device, value))
    return CUDA if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def _is_large(tensor: torch.Tensor) -> bool:
    return bool(tensor.numel() * tensor.element_size() > LARGEST_ON_HOST)
