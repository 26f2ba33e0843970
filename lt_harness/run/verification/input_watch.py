"""An operator's inputs come out as they went in, unless it declares that it writes them."""

from collections.abc import Sequence

from lt_harness.devices.backend import Backend
from lt_harness.errors import Fault
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Tensor


class InputWatch:
    """Make this before a call, and check it afterwards."""

    def __init__(self, backend: Backend, inputs: Sequence[Tensor], written: Sequence[int]) -> None:
        writable = [inputs[number].storage for number in written]  # by buffer, since two inputs may share one
        self._backend, self._inputs = backend, inputs
        self._changes = {
            number: backend.watch(tensor) for number, tensor in enumerate(inputs) if tensor.storage not in writable
        }

    def originals(self) -> list[LazyArray]:
        """Call this before the operator. The elements stay as they are now, provided that `check` passes."""
        return [
            self._backend.elements(tensor) if number in self._changes else self._backend.copy_elements(tensor)
            for number, tensor in enumerate(self._inputs)
        ]

    def check(self) -> None:
        for number, find_change in self._changes.items():
            if where := find_change():
                raise Fault(
                    f"the operator changed {where} of input {number}; "
                    f"if it is meant to work in place, declare it with writes=[{number}]"
                )
