"""Lets a profile build a large model on the CPU and move it with `.cuda()`, in little time and host memory.

Memory from `torch.empty` takes no room until it is written. So, past a budget, parameters are not given their random
initial values, and a change of their dtype copies nothing.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.measure.tracker import Tracker
from lt_harness.units import MIB
from lt_harness.virtual import patches
from lt_harness.virtual.pytorch.values import UNKNOWN, describe

_DRAWN_BYTES = 128 * MIB
_SMALLEST_UNDRAWN_BYTES = MIB // 4
_NOTE = f"Parameters on the CPU past the first {_DRAWN_BYTES // MIB} MiB were given no initial values."


class _Parameters:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._undrawn: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._drawn: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def is_undrawn(self, tensor: torch.Tensor) -> bool:
        return _is_plain(tensor) and tensor.untyped_storage() in self._undrawn

    def leaves_undrawn(self, tensor: torch.Tensor) -> bool:
        if self.is_undrawn(tensor):
            return True
        if (
            not (isinstance(tensor, torch.nn.Parameter) and _is_plain(tensor))
            or tensor.nbytes < _SMALLEST_UNDRAWN_BYTES
        ):
            return False
        storage = tensor.untyped_storage()
        if storage in self._drawn or sum(each.nbytes() for each in self._drawn) + storage.nbytes() <= _DRAWN_BYTES:
            self._drawn.add(storage)
            return False
        self._undrawn.add(storage)
        self._tracker.note(_NOTE)
        return True

    def converted(self, convert: Callable[[torch.Tensor], torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
        """Return what a module's `.to`, `.half` or `.cuda` makes of one of its tensors."""
        if not self.is_undrawn(tensor):
            return convert(tensor)
        empty = tensor.new_empty([0] * tensor.dim())
        wanted = convert(empty)
        if wanted.is_cpu and wanted.dtype != tensor.dtype:
            result = torch.empty_like(tensor, dtype=wanted.dtype)
        else:
            result = convert(tensor)
        if result.is_cuda:
            describe(result, UNKNOWN)
        elif result.is_cpu:
            self._undrawn.add(result.untyped_storage())
        return result


def _is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.layout == torch.strided


def install(tracker: Tracker) -> None:
    parameters = _Parameters(tracker)

    def initialise_or_skip(initialise: Callable[..., Any], tensor: torch.Tensor, *args: Any, **options: Any) -> Any:
        return tensor if parameters.leaves_undrawn(tensor) else initialise(tensor, *args, **options)

    def apply_without_copying(apply: Callable[..., Any], module: Any, fn: Any, *args: Any, **options: Any) -> Any:
        is_wrapped = getattr(fn, "func", None) == parameters.converted  # a module hands it on to its children
        return apply(module, fn if is_wrapped else functools.partial(parameters.converted, fn), *args, **options)

    for target in ("torch.Tensor.uniform_", "torch.Tensor.normal_", "torch.nn.init._no_grad_trunc_normal_"):
        patches.wrap(target, initialise_or_skip)
    patches.wrap("torch.nn.Module._apply", apply_without_copying)
