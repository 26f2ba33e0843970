"""An operator's inputs come out as they went in, unless it declares that it writes them."""

from collections.abc import Sequence

from lt_harness.devices.backend import Backend
from lt_harness.errors import Fault
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Tensor


class InputWatch:
    """Make this before a call, and check it afterwards."""

    def __init__(self, backend: Backend, inputs: Sequence[Tensor], written: Sequence[int]) -> None:
        self._backend, self._inputs = backend, inputs
        # By buffer, since two inputs may share one.
        self._writable = [[inputs[n] for n in written if inputs[n].storage is tensor.storage] for tensor in inputs]
        self._changes = {
            number: backend.watch(inputs[number], views)
            for number, views in enumerate(self._writable)
            if not any(view.is_whole for view in views)
        }

    def originals(self) -> list[LazyArray]:
        """Call this before the operator. The elements stay as they are now, provided that `check` passes."""
        return [
            self._backend.copy_elements(tensor) if views else self._backend.elements(tensor)
            for tensor, views in zip(self._inputs, self._writable, strict=True)
        ]

    def check(self) -> None:
        for number, find_change in self._changes.items():
            if not (where := find_change()):
                continue
            tensor = self._inputs[number]
            if self._writable[number]:
                raise Fault(
                    f"the operator wrote outside the view that is input {number}, of shape {tensor.shape} with strides "
                    f"{tensor.strides} and offset {tensor.offset:,}: it changed {where} of the memory behind it"
                )
            behind = "" if tensor.is_whole else "the memory behind "
            raise Fault(
                f"the operator changed {where} of {behind}input {number}; "
                f"if it is meant to work in place, declare it with writes=[{number}]"
            )
