"""Watches a run's calls of PyTorch: it counts them, keeps large tensors off the host, and sees test code's wraps."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.check.audit.sizes.pacing import Pace
from lt_harness.check.audit.sizes.rewriting import is_tests_own
from lt_harness.model.frames import caller, is_users_frame, users_frames
from lt_harness.virtual.pytorch import host_arrays, host_tensors
from lt_harness.virtual.pytorch.ranges import tensors_in
from lt_harness.virtual.pytorch.values import bounds, fits, summarise

_ARITHMETIC = {"add", "sub", "rsub", "mul", "pow", "lshift", "cumsum", "sum", "arange", "randperm", "randint"}
_CASTS = {"to", "int", "type", "type_as", "tensor", "as_tensor"}
_STORES = {"copy", "setitem"}
_JOINS = (torch.stack, torch.cat, torch.concat)


class TorchCalls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, pace: Pace, wraps: dict[Any, int], is_quick: bool, is_resized: bool) -> None:
        super().__init__()
        self._pace, self._wraps, self._is_quick, self._is_resized = pace, wraps, is_quick, is_resized

    def array_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return host_arrays.off_the_host(function) if self._is_quick and self._is_resized else function

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__" or sys._getframe(1).f_globals.get("__name__", "").startswith("lt_harness.virtual"):
            return function(*args, **options)
        if is_users_frame(sys._getframe(1)):
            self._pace.count_call()
        frame = next(users_frames(), None)
        is_tests = frame is not None and is_tests_own(frame)
        if is_tests and _would_wrap(function, name, args, options):
            self._wraps.setdefault(caller(), self._pace.work.launches)
        if not self._is_quick:
            return function(*args, **options)
        if function in _JOINS and args and len(args[0]) and id(args[0][-1]) in self._pace.missing:
            return _joined_in_full(function, args, options, self._pace.missing[id(args[0][-1])][1])
        if is_tests and self._is_resized:
            return host_tensors.call_off_the_host(function, args, options)
        return function(*args, **host_tensors.placed(function, args, options))


def _joined_in_full(join: Callable[..., Any], args: Any, options: dict[str, Any], missing: int) -> torch.Tensor:
    """The list comes from a loop that was cut. The result has the shape that the whole list would have given."""
    part = join(*args, **options)
    axis = args[1] if len(args) > 1 else options.get("dim", options.get("axis", 0))
    shape = list(part.shape)
    shape[axis] += missing * (1 if join is torch.stack else args[0][-1].shape[axis])
    whole = host_tensors.call_off_the_host(torch.Tensor.contiguous, (part.narrow(axis, 0, 1).expand(shape),), {})
    host_tensors.make_up([whole])
    return whole


def _would_wrap(function: Callable[..., Any], name: str, args: Any, options: dict[str, Any]) -> bool:
    """Works an int32 result out in int64, to see whether it fits."""
    name = name.strip("_")
    name = name[1:] if name[1:] in _ARITHMETIC else name  # as in __iadd__ and __rmul__
    if name not in _ARITHMETIC and name not in _CASTS and name not in _STORES:
        return False
    values = [*args, *options.values()]
    tensors = tensors_in(each for each in values if isinstance(each, torch.Tensor))
    if name in _STORES:
        source = args[-1] if name == "setitem" else args[1]
        return args[0].dtype == torch.int32 and isinstance(source, torch.Tensor) and _is_too_wide(source)
    asks_for_int32 = name == "int" or any(each is torch.int32 for each in values)
    if name in _CASTS:
        return asks_for_int32 and bool(tensors) and _is_too_wide(tensors[0])
    are_int32 = bool(tensors) and all(each.dtype == torch.int32 for each in tensors) and name not in ("cumsum", "sum")
    if not (asks_for_int32 or are_int32) or "out" in options:
        return False
    if name in ("randperm", "randint"):  # drawing again would change what the test draws
        return any(type(each) is int and each > 2**31 for each in values)

    def widened(value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return value.to(torch.int64, copy=True) if is_tensor else torch.int64 if value is torch.int32 else value

    try:
        wide_args, wide_options = tuple(map(widened, args)), {key: widened(each) for key, each in options.items()}
        return _is_too_wide(host_tensors.call_off_the_host(function, wide_args, wide_options))
    except (RuntimeError, TypeError):  # the call itself will say what is wrong with it
        return False


def _is_too_wide(tensor: Any) -> bool:
    if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.int64 or not tensor.numel():
        return False
    reach = bounds(summarise(tensor).contents, tensor)
    return reach is not None and reach.attained and not fits(reach.low, reach.high, torch.int32)
