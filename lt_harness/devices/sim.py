"""sim as a device for operators. Each launch is checked on its own, whole where the budget allows."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from lt_harness.devices.backend import AllocationRequest, Backend, covered
from lt_harness.devices.gemm import Gemm, multiply_on_host
from lt_harness.errors import Fault, Inconclusive
from lt_harness.model.kernels import KernelUse
from lt_harness.model.launches import Dim3, Launch
from lt_harness.model.lazy import TABLE_SIZE, FetchedArray, LazyArray, ViewedArray
from lt_harness.model.poison import bits, poison_byte
from lt_harness.model.signatures import DoesNotFitParameter, pack, pack_arguments
from lt_harness.model.tensors import Array, Storage, Tensor
from lt_harness.sim import (
    SMALL_ELEMENTS,
    BufferSnapshot,
    Knowledge,
    Outcome,
    PackedLaunch,
    Program,
    VirtualBuffer,
    as_record,
    goal_for,
    load_engine,
    load_program,
    misfit,
    simulate,
)
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import Judge, JudgedFinding
from lt_harness.verdicts.records import Filled, Record, Returned

_MOST_PRODUCTS = 2**32


class NotKnown(Exception):
    """Elements that only the blocks which did not run would have settled, or that would take too long to work out."""


class SimBackend(Backend):
    name = "sim"

    def __init__(self) -> None:
        self._buffers: dict[int, VirtualBuffer] = {}
        self._loaded: dict[int, LazyArray] = {}  # by address: the elements that a buffer was given whole
        self.begin_case(0)

    def begin_case(self, seed: int) -> None:
        self._seed = seed
        self.launches = self.sampled_launches = 0  # those of libraries included
        self.records: list[Record] = []

    def triton_uses(self, operator: str, build: str) -> list[KernelUse]:
        """Returns what the case's Triton kernels take on a card, if this is the operator's first case in the build."""
        return []

    def prepare(self, launches: Sequence[Launch]) -> None:
        variants = dict.fromkeys((launch.kernel, launch.index_type) for launch in launches)
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(load_engine)
            list(pool.map(lambda variant: load_program(variant[0], variant[1], whole_file=True), variants))
            loading.result()

    def allocate(self, request: AllocationRequest) -> int:
        return self._keep(VirtualBuffer.blank(request.nbytes // request.dtype.itemsize, request.dtype, request.range))

    def release(self, address: int) -> None:
        del self._buffers[address]
        self._loaded.pop(address, None)

    def clear(self, tensor: Tensor) -> None:
        self._replace(tensor, LazyArray(tensor.shape, np.zeros(min(tensor.size, TABLE_SIZE), tensor.dtype)))

    def load(self, values: LazyArray) -> Tensor:
        if isinstance(values, ViewedArray):
            return self.load(values.base).viewed(values.layout)
        address = self._keep(VirtualBuffer.holding(values))
        self._loaded[address] = values
        return Tensor.contiguous(Storage(address, self.release), values.shape, values.dtype)

    def launch(self, launch: Launch) -> int:
        program = load_program(launch.kernel, launch.index_type, whole_file=True)
        self._take_outcome(self._simulate(program, launch), program, launch.kernel.name, launch.grid, launch.index_type)
        return launch.shared_bytes + program.static_shared_bytes

    def _take_outcome(self, outcome: Outcome, program: Program, name: str, grid: Dim3, build: str = "any") -> None:
        launched = as_record(outcome, program, name, grid)
        launched.build = build
        launched.is_whole &= not outcome.guessed  # its values cannot be verified either
        self._take([launched])

    def _take(self, records: Sequence[Record]) -> None:
        """Raises what went wrong in these records, or else counts their launches."""
        judge = Judge(records)
        raise_unless_clean(judge)
        self.records += records
        self.launches += len(judge.launches)
        self.sampled_launches += sum(not launch.is_whole for launch in judge.launches)

    def gemm(self, gemm: Gemm) -> None:
        """A large product is only taken as written. `Gemm` has checked its extents."""
        out, product = gemm.out, None
        if (
            max(out.whole.size, gemm.a.size, gemm.b.size) <= SMALL_ELEMENTS
            and out.size * gemm.a.shape[1] <= _MOST_PRODUCTS
        ):
            with suppress(NotKnown):
                a, b = (self.elements(tensor)[()] for tensor in (gemm.a, gemm.b))
                product = np.empty(out.shape, out.dtype)
                multiply_on_host(product, a, b)
        values = None if product is None else self._with_part(out, product)
        self._replace(out, values)
        self.launches += 1
        if values is None:
            self.sampled_launches += 1

    def _all_elements(self, whole: Tensor) -> LazyArray:
        return _known_elements(whole, self.buffer(whole).gather)

    def _copy_all_elements(self, whole: Tensor) -> LazyArray:
        return _known_elements(whole, self._snapshot(whole).gather)

    def watch(self, tensor: Tensor, writable: Sequence[Tensor] = ()) -> Callable[[], str | None]:
        address = tensor.storage.address
        loaded, snapshot = self._loaded.get(address), self._snapshot(tensor)

        def find_change() -> str | None:
            if self._loaded.get(address) is loaded:
                return snapshot.change(partial(covered, writable) if writable else None)
            # A library has replaced the buffer's elements.
            if address not in self._loaded:
                return None if writable else "some elements"
            offsets = np.arange(tensor.whole.size)
            (before, knowledge), (after, _) = snapshot.gather(offsets), self.buffer(tensor).gather(offsets)
            differs = (bits(before) != bits(after)) & ~covered(writable, offsets)
            if writable:  # `_with_part` has put poison in what was unwritten
                differs &= knowledge == Knowledge.KNOWN
            return f"element {differs.argmax():,}" if differs.any() else None

        return find_change

    def buffer(self, tensor: Tensor) -> VirtualBuffer:
        return self._buffers[tensor.storage.address]

    def check_written(self, output: Tensor) -> None:
        """Raises Fault for an output with a gap. It serves sampled runs, whose outputs cannot be read whole."""
        if output.size and self.buffer(output).state.blank and not self.buffer(output).writers:
            raise Fault("an output is not written: no kernel stores to it")
        # What a view leaves out need not be written.
        if output.size == output.whole.size:
            raise_unless_clean(Judge([*self.records, Returned((self.buffer(output).serial,))]))

    def _simulate(self, program: Program, launch: Launch) -> Outcome:
        """Raises Fault if the arguments are of the wrong number or kind."""
        try:
            arguments = pack_arguments(launch, [parameter.type for parameter in program.parameters])
        except DoesNotFitParameter:
            return Outcome(math.prod(launch.grid), findings=[_first_misfit(program, launch)])
        packed = PackedLaunch(
            program,
            launch.grid,
            launch.block,
            arguments,
            launch.shared_bytes,
            max_shared_bytes=launch.max_shared_bytes,
            arch=launch.kernel.arch,
        )
        return self._run(packed)

    def _run(self, packed: PackedLaunch) -> Outcome:
        return simulate(packed, goal_for(buffer.count for buffer in self._buffers.values()), self._seed)

    def _with_part(self, part: Tensor, elements: Array) -> LazyArray | None:
        """Returns all of a small buffer, once a contiguous part has these elements, unless the rest is in doubt."""
        if part.is_whole:
            return LazyArray(part.shape, elements.ravel())
        values, knowledge = self.buffer(part).gather(np.arange(part.whole.size))
        values.view(np.uint8).reshape(values.size, -1)[knowledge == Knowledge.UNWRITTEN] = poison_byte(part.dtype)
        inside = slice(part.offset, part.offset + part.size)
        values[inside], knowledge[inside] = elements.ravel(), Knowledge.KNOWN
        return None if (knowledge == Knowledge.DOUBTFUL).any() else LazyArray(part.whole.shape, values)

    def _replace(self, tensor: Tensor, values: LazyArray | None) -> None:
        """Gives the whole of a tensor's buffer these elements, or ones that nobody knows."""
        address = tensor.storage.address
        self.buffer(tensor).assign(None if values is None else values.table)
        self.records.append(Filled(self.buffer(tensor).serial))
        self._loaded.pop(address, None)
        if values is not None:
            self._loaded[address] = values

    def _keep(self, buffer: VirtualBuffer) -> int:
        self._buffers[buffer.address] = buffer
        return buffer.address

    def _snapshot(self, tensor: Tensor) -> BufferSnapshot:
        return BufferSnapshot(self.buffer(tensor), self._loaded.get(tensor.storage.address))


def raise_unless_clean(judge: Judge) -> None:
    def text(judged: JudgedFinding) -> str:
        builds = "".join(f", where index_t is {build}" for build in judged.builds if build != "any")
        return judged.finding.render(f"in {judged.kernel or 'host code'}{builds}")

    if judge.findings:
        raise Fault("\n".join(["sim found a fault:", *map(text, judge.findings)]))
    if judge.obstacle:
        raise Inconclusive(judge.obstacle.sentence())


def _first_misfit(program: Program, launch: Launch) -> Finding:
    for argument, parameter in zip(launch.arguments, program.parameters, strict=True):
        try:
            pack(argument, parameter.type)
        except DoesNotFitParameter:
            return misfit(argument, parameter.field, parameter.place)
    raise AssertionError("every argument fits")


def _known_elements(tensor: Tensor, gather: Callable[[Array], tuple[Array, Array]]) -> LazyArray:
    def fetch(starts: Array, length: int) -> Array:
        positions = starts[:, None] + np.arange(length)
        values, knowledge = gather(positions)
        unwritten = positions[knowledge == Knowledge.UNWRITTEN]
        if unwritten.size:
            raise Fault(f"no kernel writes element {unwritten[0]:,} of a tensor of shape {tensor.shape}")
        if (knowledge == Knowledge.DOUBTFUL).any():
            raise NotKnown
        return values

    return FetchedArray(tensor.shape, np.empty(0, tensor.dtype), fetch=fetch)
