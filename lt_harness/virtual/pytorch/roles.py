"""Tells which module a tensor belongs to, and its category. Both may show only later, from how it is used."""

import re
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from lt_harness.measure.tracker import Block, Tracker
from lt_harness.model.allocations import Category
from lt_harness.model.frames import is_users_frame
from lt_harness.virtual import patches
from lt_harness.virtual.pytorch.ranges import tensors_in

_LAYER_NUMBER = re.compile(r"(?<=\.)\d+(?=\.)")
_TORCH = Path(torch.__file__).parent
_COMMUNICATING = (f"{_TORCH}/distributed/fsdp/", f"{_TORCH}/nn/parallel/distributed.py")


class Roles:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._module_call = patches.find("torch.nn.Module._wrapped_call_impl").__code__
        self._names: weakref.WeakKeyDictionary[torch.nn.Module, str] = weakref.WeakKeyDictionary()
        self._roots: weakref.WeakKeyDictionary[torch.nn.Module, bool] = weakref.WeakKeyDictionary()  # was it called?
        self._depth = {"backward": 0, "move": 0, "step": 0}
        patches.wrap("torch.autograd._engine_run_backward", self._run_backward)
        patches.wrap("torch.nn.Module._apply", self._move)
        patches.find("torch.optim.optimizer.register_optimizer_step_pre_hook")(self._before_step)
        patches.find("torch.optim.optimizer.register_optimizer_step_post_hook")(self._after_step)

    def label(self, block: Block) -> None:
        """Give a new block what can be told of it from the code that is running."""
        is_communication, is_in_framework = False, True
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code is not self._module_call:
            if is_in_framework:
                is_communication |= frame.f_code.co_filename.startswith(_COMMUNICATING)
                is_in_framework = not is_users_frame(frame)
            frame = frame.f_back
        if frame:
            block.module, block.category = self._name_of_call(frame), Category.ACTIVATIONS
        elif self._depth["backward"] or self._depth["step"]:
            block.category = Category.TEMPORARIES
        if is_communication:
            block.category = Category.COMMUNICATION

    def survey(self, root: torch.nn.Module) -> None:
        """Name a model's modules, and mark their parameters and gradients."""
        if (compiled := root._modules.get("_orig_mod")) is not None:  # torch.compile's wrapper takes its model's name
            self.survey(compiled)
            self._names[root] = self._names[compiled]
            return
        name = self._names.get(root)
        if name is not None and root not in self._roots:
            return  # it is a part of a model that is known
        self._roots.setdefault(root, False)
        for path, module in root.named_modules(prefix=type(root).__name__):
            path = path.replace("._orig_mod", "")
            self._names[module] = _LAYER_NUMBER.sub("*", path + ("." if module._modules else "")).removesuffix(".")
            if module is not root:
                self._roots.pop(module, None)
            for tensor in tensors_in([*module._parameters.values(), *module._buffers.values()]):
                self._mark(tensor, Category.PARAMETERS, self._names[module])
                if tensor.is_leaf and tensor.grad is not None:
                    self._mark(tensor.grad, Category.GRADIENTS, self._names[module])

    def survey_all(self) -> None:
        for root in list(self._roots):
            self.survey(root)

    def _name_of_call(self, frame: FrameType) -> str:
        module = frame.f_locals["self"]
        if module not in self._names or not all(self._roots.values()):
            *_, outermost = self._called_modules(frame)
            for each in (outermost, module):
                if each not in self._names or self._roots.get(each) is False:
                    self.survey(each)
                    self._roots[each] = True
        return self._names[module]

    def _called_modules(self, frame: FrameType | None) -> Iterator[torch.nn.Module]:
        while frame:
            if frame.f_code is self._module_call:
                yield frame.f_locals["self"]
            frame = frame.f_back

    def _block_of(self, tensor: torch.Tensor) -> Block | None:
        with torch._C.DisableTorchFunction():
            return self._tracker.live.get(address_of(tensor))

    def _mark(self, tensor: torch.Tensor, category: Category, module: str) -> None:
        block = self._block_of(tensor)
        # A gradient may be a view of a bucket, and a parameter one that was gathered for a while.
        if block and (block.category is not Category.COMMUNICATION or hasattr(tensor, "_local_tensor")):
            block.category, block.module = category, module

    def _move(self, apply: Callable[..., Any], module: torch.nn.Module, *args: Any, **options: Any) -> Any:
        self._depth["move"] += 1
        try:
            return apply(module, *args, **options)
        finally:
            self._depth["move"] -= 1
            if not self._depth["move"]:
                self.survey(module)

    def _run_backward(self, run: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """What backward frees was saved for it, and what it leaves behind are gradients."""
        if self._depth["backward"]:
            return run(*args, **options)
        tracker = self._tracker
        tracker.catch_up()
        first = tracker.allocations
        unexplained = {address: block for address, block in tracker.live.items() if block.category is Category.OTHER}
        self._depth["backward"] += 1
        try:
            return run(*args, **options)
        finally:
            self._depth["backward"] -= 1
            tracker.catch_up()
            for address, block in unexplained.items():
                if tracker.live.get(address) is not block:
                    block.category = Category.ACTIVATIONS
            for block in list(tracker.live.values()):
                if block.serial > first and block.category is Category.TEMPORARIES:
                    block.category = Category.GRADIENTS
            self.survey_all()

    def _before_step(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        self._depth["step"] = 1

    def _after_step(self, optimiser: torch.optim.Optimizer, *_: Any) -> None:
        self._depth["step"] = 0
        for parameter in tensors_in(group["params"] for group in optimiser.param_groups):
            owner = self._block_of(parameter)
            if owner and owner.category is Category.OTHER:
                owner.category = Category.PARAMETERS
            for tensor in tensors_in(optimiser.state.get(parameter, {}).values()):
                self._mark(tensor, Category.OPTIMISER, owner.module if owner else "")


def address_of(tensor: torch.Tensor) -> int:
    """Returns where its storage starts on the virtual GPU, or 0. Of a sharded tensor, that of this rank's shard."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    is_plain = tensor.is_cuda and tensor.layout == torch.strided and not torch._C._dispatch_keys(tensor).has(_PYTHON)
    return int(tensor.untyped_storage().data_ptr()) if is_plain and torch._C._has_storage(tensor) else 0


_PYTHON = torch._C.DispatchKey.Python  # a subclass that has this may have no storage of its own
