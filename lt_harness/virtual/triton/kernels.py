"""A compiled kernel as Triton and its users see it, and its launches."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from lt_harness.model.dtypes import ELEMENT_TYPES
from lt_harness.model.launches import Dim3, as_dim3
from lt_harness.model.places import Place
from lt_harness.model.signatures import Kind
from lt_harness.sim import KernelParameter, Program, misfit
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Unknown
from lt_harness.virtual.gpu import python_call, the_gpu
from lt_harness.virtual.triton.driver import TARGET

_ONE_THREAD = (1, 1, 1)  # a program's lanes are those of its tiles


@dataclass
class Tuning:
    """One call of an autotuned kernel."""

    note: str = ""  # names the configuration that is being launched
    is_trial: bool = False  # its results are to be thrown away
    checked: set[tuple[object, ...]] = field(default_factory=set)  # configurations often differ in nothing that matters


_tuning: contextvars.ContextVar[Tuning | None] = contextvars.ContextVar("tuning", default=None)


@contextlib.contextmanager
def tuning() -> Iterator[Tuning]:
    """Has the launches within follow what the returned object then says."""
    state = Tuning()
    token = _tuning.set(state)
    try:
        yield state
    finally:
        _tuning.reset(token)


Runner = Callable[[Program, Dim3, Sequence[bytes], str], None]  # it gets the arguments' bytes and the kernel's name
_runner: contextvars.ContextVar[Runner | None] = contextvars.ContextVar("runner", default=None)


@contextlib.contextmanager
def launching_with(runner: Runner) -> Iterator[None]:
    """Hands the launches within to a caller who has memory of its own. An autotuner's trials are left out."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


class VirtualKernel:
    """Stands for Triton's `CompiledKernel`. No machine code is made, so its use of the card is only a typical one."""

    function = packed_metadata = None
    n_regs, n_spills, n_max_threads = 32, 0, 1024

    def __init__(self, source: Any, settings: Any, program: Program | str) -> None:
        """In place of a program, it may be told what the kernel uses that sim lacks."""
        self.src, self.name, self._program = source, source.name, program
        self.metadata = SimpleNamespace(**vars(settings), name=source.name, target=TARGET, shared=1024)
        self.asm: dict[str, str] = {}

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *_: object) -> None:
        pass

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *arguments, stream=None: self._launch(as_dim3(grid), arguments)

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        """The stream, the function, two kinds of metadata and two hooks come before the arguments."""
        self._launch(as_dim3((x, y, z)), rest[6:])

    def _launch(self, grid: Dim3, arguments: Sequence[Any]) -> None:
        if 0 in grid:  # Triton's launcher does nothing
            return
        values = list(_flattened(tuple(self.src.signature.values()), arguments))
        if isinstance(self._program, str):
            code = self.src.fn.fn.__code__
            what = f"{self._program} in the kernel `{self.name}`, launched"
            place, doubt = (
                Place(code.co_filename, code.co_firstlineno),
                Doubt(DoubtKind.UNSUPPORTED, what, python_call()),
            )
            the_gpu().record(Launched(self.name, place, math.prod(grid), doubts=(doubt,), block_noun="program"))
            _forget_contents(values)
            return
        program, state = self._program, _tuning.get() or Tuning()
        packed = [self._packed(*pair) for pair in zip(program.parameters, values, strict=True)]
        if runner := _runner.get():
            if not state.is_trial:
                runner(program, grid, packed, self.name)
            return
        launch = id(program), grid, *packed
        if state.is_trial and launch in state.checked:
            return
        state.checked.add(launch)
        notes = (state.note,) if state.note else ()
        the_gpu().launch(program, grid, _ONE_THREAD, 0, packed, name=self.name, notes=notes, is_trial=state.is_trial)

    def _packed(self, parameter: KernelParameter, value: Any) -> bytes:
        of = parameter.type
        if of.pointer:
            address = _address(value)
            is_on_gpu = _runner.get() or the_gpu().memory.find(address)
            if address and not isinstance(value, int) and not is_on_gpu:
                raise ValueError(f"Pointer argument `{parameter.name}` cannot be accessed from Triton (cpu tensor?)")
            return address.to_bytes(8, "little")
        if of.kind in (Kind.FLOAT, Kind.BFLOAT):
            with np.errstate(over="ignore"):
                rounded = np.array(value, ELEMENT_TYPES["bfloat16"].dtype if of.kind is Kind.BFLOAT else f"f{of.size}")
            return bytes(rounded.tobytes())
        number, modulus = int(value), 2 ** (8 * of.size)
        is_the_users = parameter.name in self.src.signature  # and no part of a descriptor
        limit = modulus // 2 if of.kind is Kind.SIGNED and of.size < 8 else modulus
        if is_the_users and not -modulus // 2 <= number < limit:
            finding = misfit(number, parameter.field, parameter.place)
            the_gpu().host_finding(replace(finding, advice=f"annotate `{parameter.name}` as tl.int64"))
        return int.to_bytes(number % modulus, of.size, "little")


def _flattened(of: Any, value: Any) -> Iterator[Any]:
    """Yields what an argument of this type gives to the parameters of the TTIR."""
    if isinstance(of, tuple):
        for part in zip(of, value, strict=True):
            yield from _flattened(*part)
    elif of.startswith("tensordesc"):
        yield from (value.base, *value.shape, *value.strides, value.padding == "nan")
        if hasattr(value, "round_f32_to_tf32"):  # not in Triton 3.6
            yield value.round_f32_to_tf32
        yield from (*value.shape, *value.strides)
    elif of != "constexpr":
        yield value


def _address(pointer: Any) -> int:
    return int(pointer.data_ptr() if hasattr(pointer, "data_ptr") else pointer or 0)


def _forget_contents(values: Sequence[Any]) -> None:
    """A kernel that could not run may have written any of its tensors."""
    for value in values:
        if hasattr(value, "data_ptr") and (allocation := the_gpu().memory.find(_address(value))):
            if allocation.contents is not None:
                allocation.describe(Unknown())
            allocation.assume_written()
