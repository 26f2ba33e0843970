"""Stand-ins for NumPy's arrays and for lists that would be too large for the host. The virtual GPU holds their data."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lt_harness.errors import TooLargeForHost
from lt_harness.virtual.host_shapes import LARGEST_ON_HOST, is_numpys, large_shape
from lt_harness.virtual.pytorch.values import CUDA

_MOST_ITEMS = 256

_TORCH_NAMES = {"power": "pow", "equal": "eq", "transpose": "permute", "max": "amax", "min": "amin", "copy": "clone"}


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Hands NumPy's functions and methods to those of PyTorch that have the same names."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.dim(), tensor.numel()
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return _first_items(self)

    def __getitem__(self, index: Any) -> Any:
        return _through_torch("__getitem__", self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _through_torch("__setitem__", self, index, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _from_torch(self.tensor.T) if name == "T" else functools.partial(_through_torch, name, self)

    @property
    def __cuda_array_interface__(self) -> Any:
        """By which CuPy takes it."""
        return self.tensor.__cuda_array_interface__

    def astype(self, dtype: Any, **options: Any) -> Any:
        return _from_torch(self.tensor.to(_torch_dtype(dtype)))

    def tolist(self) -> "DeviceList":
        return DeviceList(self.tensor)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if self.tensor.nbytes > LARGEST_ON_HOST:
            raise TooLargeForHost(f"an array of the shape {self.shape} is too large for the host")
        return self.tensor.detach().cpu().numpy().astype(dtype or self.dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise TooLargeForHost(f"{ufunc.__name__}.{method} needs an array that is too large for the host")
        operands = [np.asarray(each) if isinstance(each, int | float) else each for each in inputs]
        options.pop("out", None)  # `a += b` binds the name to the result
        return _through_torch(ufunc.__name__, *operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _through_torch(function.__name__, *args, **options)


class DeviceList(Sequence[Any]):
    """Reads each item when it is asked for."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, index: Any) -> Any:
        part = self.tensor[index]
        return DeviceList(part) if part.nbytes > LARGEST_ON_HOST else part.tolist()

    def __iter__(self) -> Iterator[Any]:
        return _first_items(self)


class DeviceRows(DeviceList):
    """What `unbind` would give, and so what a loop over a tensor goes through."""

    def __getitem__(self, index: Any) -> Any:
        return DeviceRows(self.tensor[index]) if isinstance(index, slice) else self.tensor[index]


def _first_items(items: DeviceArray | DeviceList) -> Iterator[Any]:
    yield from (items[number] for number in range(min(len(items), _MOST_ITEMS)))
    if len(items) > _MOST_ITEMS:
        raise TooLargeForHost(f"{len(items):,} items are too many for the host to go through one by one")


def off_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function like this one of NumPy's, which gives a stand-in where its array would be large."""
    name = getattr(function, "__name__", "")
    if function is not torch.from_numpy and not is_numpys(function):
        return function

    def call(*args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], DeviceArray | DeviceList):
            array = DeviceArray(args[0].tensor)
            dtype = options.get("dtype", args[1] if len(args) > 1 else array.dtype)
            return array.tensor if function is torch.from_numpy else array.astype(dtype)
        tensor = _made(name, args, options)
        return function(*args, **options) if tensor is None else DeviceArray(tensor)

    return call


def _made(name: str, args: Sequence[Any], options: dict[str, Any]) -> torch.Tensor | None:
    """Returns None unless the array is large."""

    def given(place: int, keyword: str, default: Any = None) -> Any:
        return args[place] if len(args) > place else options.get(keyword, default)

    if (shape := large_shape(name, args, options)) is None:
        return None
    dtype = given(1, "dtype") if name in ("empty", "zeros", "ones") else options.get("dtype")
    place = {"device": CUDA, "dtype": dtype and _torch_dtype(dtype)}
    match name:
        case "arange" | "permutation":
            return (torch.arange if name == "arange" else torch.randperm)(*args, **place)
        case "randint" | "integers":
            low, high = (0, given(0, "low")) if given(1, "high") is None else (given(0, "low"), given(1, "high"))
            return torch.randint(int(low), int(high), shape, **place)
        case "full":
            return torch.full(shape, given(1, "fill_value"), **place)
    stand_in = name if name in ("empty", "zeros", "ones", "rand") else "rand" if "random" in name else "randn"
    return getattr(torch, stand_in)(shape, device=CUDA, dtype=place["dtype"] or torch.float64)


def _through_torch(name: str, *args: Any, **options: Any) -> Any:
    torch_name = _TORCH_NAMES.get(name, name)
    is_method = isinstance(args[0], DeviceArray) and hasattr(torch.Tensor, torch_name) and name != "where"
    try:
        function = getattr(torch.Tensor if is_method else torch, torch_name)
        return _from_torch(function(*map(_to_torch, args), **{key: _to_torch(each) for key, each in options.items()}))
    except (AttributeError, TypeError):
        raise TooLargeForHost(f"NumPy's {name} needs an array that is too large for the host") from None


def _to_torch(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy()).cuda()
    if type(value) in (list, tuple):
        return type(value)(map(_to_torch, value))
    return value.tensor if isinstance(value, DeviceArray) else value


def _from_torch(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return DeviceArray(value) if value.nbytes > LARGEST_ON_HOST else value.cpu().numpy()[()]


def _torch_dtype(dtype: Any) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)
