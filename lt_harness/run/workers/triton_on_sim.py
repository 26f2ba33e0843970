"""sim as a worker has it. The virtual GPU lends it Triton's front end, and a `cuda` device for PyTorch."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import Any

from lt_harness.devices.frameworks import ArrayAnswer, ArrayCall
from lt_harness.devices.sim import SimBackend
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import Inconclusive, UsageError
from lt_harness.model.kernels import KernelUse
from lt_harness.model.launches import Dim3
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Storage, Tensor
from lt_harness.sim import PackedLaunch, Program, VirtualBuffer
from lt_harness.verdicts.records import Record
from lt_harness.virtual import boot


class SimBackendWithTriton(SimBackend):
    """Make it before any operator is imported, since the virtual GPU attaches itself to libraries as they load."""

    def __init__(self) -> None:
        super().__init__()
        self._described: set[tuple[str, str]] = set()
        if importlib.util.find_spec("triton"):
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            self._refusals = boot.attach_to_later_imports()
        else:
            self._refusals = {"triton": "an operator needs Triton, which is not installed; run: pip install triton"}

    def begin_case(self, seed: int) -> None:
        super().begin_case(seed)
        self._compiled: dict[str, Any] = {}

    def triton_uses(self, operator: str, build: str) -> list[KernelUse]:
        if not self._compiled or (operator, build) in self._described:
            return []
        self._described.add((operator, build))
        from triton.errors import TritonError

        try:
            return [kernel.use for kernel in self._compiled.values()]
        except (TritonError, RuntimeError):  # sim also runs what this card lacks, such as some formats of fp8
            return []

    def launch_triton(self, launch: TritonLaunch) -> None:
        self._require("triton")
        from lt_harness.virtual.triton.purposes import launching_for

        def run(program: Program, grid: Dim3, arguments: Sequence[bytes], name: str) -> None:
            self._take_outcome(self._run(PackedLaunch(program, grid, (1, 1, 1), arguments)), program, name, grid)

        with self._judging(), launching_for(runner=run):
            if compiled := launch.run():
                self._compiled[compiled.name] = compiled

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        if call.framework != "triton":
            return super().call_arrays(call)
        if not importlib.util.find_spec("torch"):
            raise UsageError("an operator takes PyTorch tensors, but PyTorch is not installed; run: pip install torch")
        importlib.import_module("torch")
        self._require("triton", "torch")
        from lt_harness.run.workers.virtual_call import VirtualCall

        virtual = VirtualCall(call, lambda whole: self._loaded[whole.address])
        with self._judging() as records:
            outputs, peak_bytes = virtual.run()
            records.append(virtual.declare(outputs))
        for tensor, values in virtual.changed_inputs():
            self._replace(tensor, values)
        tensors = [virtual.as_tensor(output, self._holding) for output in outputs]
        if any(self.buffer(tensor).state.partial for tensor in tensors):
            if not self.launches:
                raise Inconclusive("the function launched no Triton kernel, and is too large for its values to be real")
            self.sampled_launches = max(self.sampled_launches, 1)
        return ArrayAnswer(tensors, peak_bytes)

    @contextlib.contextmanager
    def _judging(self) -> Iterator[list[Record]]:
        """Has the judge take what the virtual GPU records within. A finding says more than the error that follows."""
        from lt_harness.virtual.gpu import the_gpu

        with the_gpu().recording() as records:
            try:
                yield records
            finally:
                self._take(records)

    def _holding(self, like: Tensor, values: LazyArray | None) -> Tensor:
        """Returns a new tensor with these elements, or with ones that nobody knows."""
        if values is not None:
            return self.load(values)
        address = self._keep(VirtualBuffer.made_up(like.size, like.dtype))
        return Tensor.contiguous(Storage(address, self.release), like.shape, like.dtype)

    def _require(self, *packages: str) -> None:
        for package in packages:
            if package in self._refusals:
                raise UsageError(self._refusals[package])
