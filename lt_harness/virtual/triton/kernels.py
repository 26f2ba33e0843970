"""A compiled kernel as Triton and its users see it, and its launches."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from triton.runtime.errors import OutOfResources

from lt_harness.model.cards import WARP_SIZE
from lt_harness.model.kernels import KernelUse
from lt_harness.model.launches import GRID_LIMIT, THREAD_LIMIT, Dim3, as_dim3
from lt_harness.model.places import Place
from lt_harness.sim import Program
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched, TensorSize
from lt_harness.virtual import recipes
from lt_harness.virtual.contents import Blank
from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.memory import Allocation
from lt_harness.virtual.triton.arguments import allocation_of, flattened, on_the_gpu, packed
from lt_harness.virtual.triton.driver import TARGET
from lt_harness.virtual.triton.front_end import Translation
from lt_harness.virtual.triton.launch_sites import launch_site
from lt_harness.virtual.triton.portable import packed_kernel, size_of
from lt_harness.virtual.triton.purposes import LaunchPurpose, TunedCall, current_purpose
from lt_harness.virtual.triton.real_compiler import Metadata, compile_for, use_of
from lt_harness.virtual.triton.translations import translation_of

_ONE_THREAD = (1, 1, 1)  # a program's lanes are those of its tiles
_REGISTER_BYTES = 4


class VirtualKernel:
    """Stands for Triton's `CompiledKernel`. The real compiler runs only if a library asks what the kernel takes."""

    function = packed_metadata = None
    n_max_threads = THREAD_LIMIT

    def __init__(self, source: Any, settings: Any, translation: Translation, options: dict[str, Any]) -> None:
        self.src, self.name, self._settings, self._translation = source, source.name, settings, translation
        self.metadata = Metadata(lambda: self.use, **vars(settings), name=source.name, target=TARGET)
        self._options = options  # the user's own
        self.reads_scheduling = translation.reads_scheduling
        self.threads = WARP_SIZE * settings.num_warps

    @functools.cached_property
    def _real(self) -> Any:
        return compile_for(CARD, self.src, self._options)

    @functools.cached_property
    def use(self) -> KernelUse:
        return use_of(self._real, CARD)

    @property
    def asm(self) -> Any:
        return self._real.asm

    @property
    def n_regs(self) -> int:
        return self.use.registers

    @property
    def n_spills(self) -> int:
        return self.use.local_bytes // _REGISTER_BYTES

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *_: object) -> None:
        pass

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *arguments, stream=None: self._launch(as_dim3(grid), self._with_constants(arguments))

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        """The stream, the function, two kinds of metadata and two hooks come before the arguments."""
        self._launch(as_dim3((x, y, z)), rest[6:])

    def _with_constants(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Wrappers that keep a compiled kernel may leave out the constants at the end."""
        left_out = list(self.src.signature.values())[len(arguments) :]
        return [*arguments, *(None for of in left_out if of == "constexpr")]

    def _launch(self, grid: Dim3, arguments: Sequence[Any]) -> None:
        if self._translation.lifted_arguments and not the_gpu().is_grown:  # a grown run had these constants first
            self._translation = translation_of(self.src, self._settings)
        program, purpose = self._translation.program, current_purpose()
        values = [*flattened(tuple(self.src.signature.values()), arguments), *self._translation.lifted_arguments]
        if self.threads > THREAD_LIMIT and purpose.is_tuning:
            raise OutOfResources(self.threads, THREAD_LIMIT, "threads")
        if refusal := self._refusal(grid):
            finding = Finding(FindingKind.LAUNCH_LIMIT, launch_site(self.src.fn), refusal[0], advice=refusal[1])
            self._record_not_run(grid, values, findings=(finding.with_notes(*filter(None, [purpose.note])),))
        elif math.prod(grid) <= 0:
            return  # Triton's launcher does nothing
        elif isinstance(program, str):
            what = f"{program} in the kernel `{self.name}`, launched"
            self._record_not_run(grid, values, doubts=(Doubt(DoubtKind.UNSUPPORTED, what, launch_site(self.src.fn)),))
        elif purpose.runner:
            purpose.runner(program, grid, packed(program.parameters, values, self.src.signature), self.name)
        elif purpose.call is None:
            self._check(program, grid, values)
        elif purpose.role is LaunchPurpose.BENCHMARK:
            self._benchmark(program, grid, values, purpose.call)
        else:
            self._check(program, grid, values)
            if purpose.role is LaunchPurpose.REAL:
                self._report_repeated_updates(program, values, purpose.call)

    def _refusal(self, grid: Dim3) -> tuple[str, str] | None:
        """Returns the headline and the advice for a launch that Triton itself drops. sim knows what CUDA refuses."""
        if self.threads > THREAD_LIMIT:
            warps = self.metadata.num_warps
            headline = f"num_warps={warps} makes {self.threads:,} threads, but CUDA allows {THREAD_LIMIT:,}"
            return f"Triton refuses this launch: {headline}", f"use at most {THREAD_LIMIT // WARP_SIZE} warps"
        programs = math.prod(grid)
        as_int = (programs + 2**31) % 2**32 - 2**31
        if as_int <= 0 and all(1 <= extent <= limit for extent, limit in zip(grid, GRID_LIMIT, strict=True)):
            product = " * ".join(f"{extent:,}" for extent in grid if extent > 1)
            return (
                f"this launch does nothing: Triton's launcher multiplies the grid in an int, "
                f"where {product} is {as_int:,}, and launches only if that is positive",
                "launch fewer than 2^31 programs, and give each a larger tile or a loop",
            )
        return None

    def _record_not_run(self, grid: Dim3, values: Sequence[Any], **verdict: Any) -> None:
        gpu, code = the_gpu(), self.src.fn.fn.__code__
        program = None if isinstance(self._translation.program, str) else self._translation.program
        allocations = {allocation: value for value in values if (allocation := allocation_of(value))}
        sizes = [(each.nbytes, each.dtype.itemsize if each.dtype else 1) for each in allocations]
        launched = Launched(
            self.name,
            program.place if program else Place(code.co_filename, code.co_firstlineno),
            math.prod(grid),
            grid=grid,
            tensors=tuple(TensorSize(nbytes // itemsize, itemsize) for nbytes, itemsize in sizes),
            allocated_bytes=gpu.memory.allocated_bytes,
            block_noun="program",
            call=launch_site(self.src.fn),
            **verdict,
        )
        gpu.record(launched)
        if current_purpose().role is LaunchPurpose.REAL:
            for allocation in _outputs(program, values).values() if program else allocations:
                allocation.assume_written()

    def _check(self, program: Program, grid: Dim3, values: Sequence[Any]) -> None:
        purpose = current_purpose()
        with on_the_gpu(program.parameters, values) as reachable:
            arguments = packed(program.parameters, reachable, self.src.signature)
            if purpose.call and purpose.role in (LaunchPurpose.TRIAL, LaunchPurpose.NOTICE):
                launch = id(program), grid, *arguments
                is_needed = purpose.role is LaunchPurpose.TRIAL and launch not in purpose.call.checked
                purpose.call.checked.add(launch)
                if not is_needed:
                    return
            launched = the_gpu().launch(
                program,
                grid,
                _ONE_THREAD,
                0,
                arguments,
                name=self.name,
                call=launch_site(self.src.fn),
                notes=(purpose.note,) if purpose.note else (),
                is_trial=purpose.role is LaunchPurpose.TRIAL,
            )
        recipes.keep(launched, lambda: packed_kernel(self.src, self._options), lambda: size_of(self.src))

    def _benchmark(self, program: Program, grid: Dim3, values: Sequence[Any], call: TunedCall) -> None:
        """Runs only if that could change real values. New outputs stay new, so that a gap in one is still found."""
        inputs = [allocation for value in values if (allocation := allocation_of(value))]
        outputs = _outputs(program, values)
        new = [allocation for allocation in outputs.values() if isinstance(allocation.contents, Blank)]
        kept = {name: each for name, each in outputs.items() if each not in new and name not in call.restored}
        if not kept or not all(allocation.is_small and not allocation.made_up for allocation in inputs):
            return
        self._check(program, grid, values)
        for allocation in new:
            allocation.describe(Blank())
        call.benchmarked = {name: _real_bytes(allocation) for name, allocation in kept.items()}

    def _report_repeated_updates(self, program: Program, values: Sequence[Any], call: TunedCall) -> None:
        for name, allocation in _outputs(program, values).items() if call.benchmarked else ():
            if call.benchmarked.get(name) and _real_bytes(allocation) not in (b"", call.benchmarked[name]):
                the_gpu().doubt(DoubtKind.TUNED_IN_PLACE, f"`{name}` of {self.name}", launch_site(self.src.fn))


def _outputs(program: Program, values: Sequence[Any]) -> dict[str, Allocation]:
    """Returns what the kernel may write, by the parameter's name."""
    pairs = zip(program.parameters, values, strict=True)
    return {each.name: allocation for each, value in pairs if each.stored_at and (allocation := allocation_of(value))}


def _real_bytes(allocation: Allocation) -> bytes:
    """Empty if they are made up."""
    return b"" if allocation.made_up else allocation.read(0, allocation.nbytes).tobytes()
