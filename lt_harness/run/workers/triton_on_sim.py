"""sim as a worker has it. The virtual GPU lends it Triton's front end, and a `cuda` device for PyTorch."""

import importlib.util
import os
from collections.abc import Sequence

from lt_harness.devices.frameworks import ArrayAnswer, ArrayCall
from lt_harness.devices.sim import SimBackend
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import Fault, Inconclusive, UsageError
from lt_harness.model.launches import Dim3
from lt_harness.model.lazy import LazyArray
from lt_harness.model.tensors import Storage, Tensor
from lt_harness.sim import PackedLaunch, Program, VirtualBuffer
from lt_harness.virtual import boot
from lt_harness.virtual.records import HostFinding, Launched, MadeUp, Record, Sizes, Unsupported


class SimBackendWithTriton(SimBackend):
    """Make it before any operator is imported, since the virtual GPU attaches itself to libraries as they load."""

    def __init__(self) -> None:
        super().__init__()
        if importlib.util.find_spec("triton"):
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            self._refusals = boot.attach_to_later_imports()
        else:
            self._refusals = {"triton": "an operator needs Triton, which is not installed; run: pip install triton"}

    def launch_triton(self, launch: TritonLaunch) -> None:
        self._require("triton")
        from lt_harness.virtual.gpu import the_gpu
        from lt_harness.virtual.triton.kernels import launching_with

        def run(program: Program, grid: Dim3, arguments: Sequence[bytes], name: str) -> None:
            self._take(self._run(PackedLaunch(program, grid, (1, 1, 1), arguments)), name)

        with the_gpu().recording() as records, launching_with(run):
            try:
                launch.run()
            finally:  # a finding says more than the error that follows from it
                self._judge(records)

    def call_arrays(self, call: ArrayCall) -> ArrayAnswer:
        if call.framework != "triton":
            return super().call_arrays(call)
        from lt_harness.virtual.gpu import the_gpu

        if not importlib.util.find_spec("torch"):
            raise UsageError("an operator takes PyTorch tensors, but PyTorch is not installed; run: pip install torch")
        importlib.import_module("torch")
        self._require("triton", "torch")
        from lt_harness.run.workers.virtual_call import VirtualCall

        virtual = VirtualCall(call, lambda whole: self._loaded[whole.address])
        with the_gpu().recording() as records:
            try:
                outputs, peak_bytes = virtual.run()
            finally:
                self._judge(records)
        virtual.check_written(outputs, records)
        for tensor, values in virtual.changed_inputs():
            self._replace(tensor, values)
        tensors = [virtual.as_tensor(output, self._holding) for output in outputs]
        if any(self.buffer(tensor).state.partial for tensor in tensors):
            if not self.launches:
                raise Inconclusive("the function launched no Triton kernel, and is too large for its values to be real")
            self.sampled_launches = max(self.sampled_launches, 1)
        return ArrayAnswer(tensors, peak_bytes)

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

    def _judge(self, records: Sequence[Record]) -> None:
        """Raises what the virtual GPU found, or else counts its launches."""
        launches = [record for record in records if isinstance(record, Launched)]
        findings = [record.finding.render("in host code") for record in records if isinstance(record, HostFinding)]
        findings += [finding.render(f"in {each.kernel}") for each in launches for finding in each.findings]
        if findings:
            raise Fault("\n".join(["sim found a fault in this call:", *dict.fromkeys(findings)]))
        for record in records:
            if reason := _doubt(record):
                raise Inconclusive(reason)
        for each in launches:
            self.launches += 1
            self.sampled_launches += not each.is_whole
            self.blocks += each.blocks
            self.blocks_run += each.blocks_run
            self.largest_offset = max(self.largest_offset, each.largest_offset)
            self.excused |= {(wrap.rule, wrap.finding.place): wrap for wrap in each.excused}


def _doubt(record: Record) -> str:
    """Returns why a call that left this record has no verdict, if it has none."""
    match record:
        case Unsupported():
            return f"the virtual GPU does not support {record.what}"
        case Launched() if record.unfinished:
            return f"{record.kernel}: {record.unfinished}"
        case Launched() if record.unknown_integers:
            return f"{record.kernel} read integers whose range is not known: {', '.join(record.unknown_integers)}"
        case MadeUp() if record.sizes is not Sizes.UNAFFECTED:
            return f"made-up integers reached the function through {record.how}, so its sizes may not be a GPU's"
    return ""
