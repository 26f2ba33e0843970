"""Checks one launch on sim, and weighs what it found against the values that were made up."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from enum import Enum, auto

from lt_harness.model.gpu_options import chosen_card
from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim import (
    Calibration,
    ElementUse,
    Goal,
    Outcome,
    PackedLaunch,
    Program,
    VirtualBuffer,
    as_record,
    integer_arguments,
    simulate,
    unwritten,
)
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.records import Launched, TensorSize
from lt_harness.virtual.contents import Blank, FloatRange, Range
from lt_harness.virtual.launch_memory import Binding, LaunchMemory
from lt_harness.virtual.memory import Memory

_LARGEST_CALIBRATION = 2**14  # elements; the square of a position up to here still fits 32 bits


class Effort(Enum):
    """How much work goes into real values. An audit runs each test many times, and so asks for less."""

    FULL = auto()
    MODEST = auto()  # only what is cheap has real values
    FAULTS_ONLY = auto()  # only index data has


class Launcher:
    def __init__(self, memory: Memory, seed: int) -> None:
        self._memory, self._seed = memory, seed
        self._arch = chosen_card().arch
        self.effort = Effort.FULL
        self.measures_sites = False
        # By the id of a program, which is kept so that its id stays its own.
        self._wraps_when_small: dict[int, tuple[Program, set[int]]] = {}
        self._code_paths: dict[int, tuple[Program, tuple[str, tuple[int, ...]]]] = {}
        self._sampled_launches: Counter[tuple[object, ...]] = Counter()  # by what makes them alike

    def launch(
        self,
        program: Program,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: Sequence[bytes],
        name: str,
        max_shared_bytes: int | None,
        call: Place | None,
        is_trial: bool,
    ) -> Launched:
        bound = LaunchMemory(self._memory, program, arguments)
        with ExitStack() as stack:
            for allocation in bound.allocations if is_trial else ():
                stack.enter_context(allocation.restored())
            bound.bind()
            launch = PackedLaunch(
                program,
                grid,
                block,
                bound.arguments,
                shared_bytes,
                geometry_places=dict.fromkeys(("grid", "block", "shared_bytes"), call) if call else {},
                max_shared_bytes=max_shared_bytes,
                indirect_buffers=bound.indirect,
                arch=self._arch,
                measures_sites=self.measures_sites,
            )
            goal = self._affordable_goal(bound, is_trial)
            outcome = self._simulate_among_likes(launch, bound, goal, is_trial)
            bindings = list(bound.bindings.values())
            outcome.gaps = _gaps(outcome, program, bindings)
            if not is_trial:
                bound.take_back(outcome)

        serials = {binding.buffer: binding.allocation.serial for binding in bindings}
        launched = as_record(outcome, program, name, grid, serials.__getitem__)
        made_up = [
            each for each in bindings if each.was_made_up and each.may_hold_indices and each.buffer in outcome.used
        ]
        launched.findings = tuple(each.with_notes(*map(_note_about, made_up)) for each in launched.findings)
        launched.doubts += tuple(_doubt_about(each, name, call) for each in made_up if not each.is_plausible)
        launched.tensors = tuple(_size_of(each, outcome) for each in bindings)
        if what := _unreached(bindings, launched.tensors, outcome):
            launched.doubts += (Doubt(DoubtKind.UNREACHED, f"{what} in {name}", call),)
        launched.call = call
        if self.measures_sites:
            launched.code_path, launched.lines = self._code_path(program)
            launched.integers = integer_arguments(program, arguments)
        launched.allocated_bytes = self._memory.allocated_bytes
        return launched

    def _affordable_goal(self, bound: LaunchMemory, is_trial: bool) -> Goal:
        if self.effort is Effort.FULL:
            return Goal.FAULTS_OF_MANY if is_trial else bound.goal
        if is_trial or bound.goal is Goal.FAULTS_OF_MANY:
            return Goal.SEARCH
        makes_indices = any(
            binding.may_hold_indices and isinstance(binding.before, Blank) for binding in bound.bindings.values()
        )
        has_use_for_values = self.effort is Effort.MODEST and bound.goal is Goal.VALUES
        return Goal.FAULTS_OF_MANY if makes_indices or has_use_for_values else Goal.SEARCH

    def _simulate_among_likes(self, launch: PackedLaunch, bound: LaunchMemory, goal: Goal, is_trial: bool) -> Outcome:
        """A large launch that is like many before it, which could only be sampled, gets a smaller sample.

        The blocks at its grid's corners still run. It gets the usual one if any of them is idle, or if its number is
        a power of two.
        """
        if goal is not Goal.FAULTS_OF_MANY or bound.goal is not Goal.FAULTS_OF_MANY or is_trial:
            return self._simulate(launch, bound, goal)
        bindings = bound.bindings.values()
        indices = (each.allocation.tracked().data for each in bindings if each.is_in_place and each.may_hold_indices)
        sizes = tuple(each.allocation.nbytes for each in bindings)
        likeness: tuple[object, ...] = (id(launch.program), launch.grid, launch.block, sizes, bound.whole_numbers())
        likeness += tuple(map(zlib.crc32, indices))
        number = self._sampled_launches[likeness] + 1
        is_usual = number.bit_count() == 1
        outcome = self._simulate(launch, bound, goal if is_usual else Goal.REPEAT)
        if not outcome.is_whole:
            self._sampled_launches[likeness] = number
        return outcome

    def _code_path(self, program: Program) -> tuple[str, tuple[int, ...]]:
        """Returns a digest of its lines and its pointers' types, and those lines that are in the kernel's own file."""
        if id(program) not in self._code_paths:
            places = {site.place for site in program.sites if site.place}
            lines: set[int] = set()
            while places:
                lines.update(place.line for place in places if program.place and place.file == program.place.file)
                places = {place.caller for place in places if place.caller}
            pointers = [(each.name, each.type) for each in program.parameters if each.type.pointer]
            digest = hashlib.sha256(repr((sorted(lines), pointers, len(program.parameters))).encode()).hexdigest()
            self._code_paths[id(program)] = program, (digest[:16], tuple(sorted(lines)))
        return self._code_paths[id(program)][1]

    def _simulate(self, launch: PackedLaunch, bound: LaunchMemory, goal: Goal) -> Outcome:
        """Each launch on tiny tensors shows wraps that are deliberate, and calibrates the larger ones after it."""
        _, origins = self._wraps_when_small.get(id(launch.program), (None, None))
        if not self._calibrates(bound):
            # A tiny launch without wraps says nothing of those that a small one's real elements may have.
            is_calibrated = origins is not None and (bool(origins) or bound.goal is Goal.FAULTS_OF_MANY)
            return simulate(launch, goal, self._seed, Calibration(True, origins or set()) if is_calibrated else None)
        calibration = Calibration(is_declared=False)
        outcome = simulate(launch, goal, self._seed, calibration)
        self._wraps_when_small[id(launch.program)] = launch.program, calibration.origins | (origins or set())
        return outcome

    def _calibrates(self, bound: LaunchMemory) -> bool:
        """An audit's first row has the sizes at which the test is known to pass, so it need not be tiny."""
        is_tiny = all(binding.buffer.count <= _LARGEST_CALIBRATION for binding in bound.bindings.values())
        return bound.goal is not Goal.FAULTS_OF_MANY and (is_tiny or self.effort is Effort.MODEST)


def _gaps(outcome: Outcome, program: Program, bindings: list[Binding]) -> dict[VirtualBuffer, Finding]:
    """Returns what the launch left unwritten in the new allocations that it wrote. sim infers that from a sample."""
    if not outcome.is_whole:
        return {buffer: gap for buffer, gap in outcome.gaps.items() if buffer in outcome.written}
    outputs = {argument.buffer: argument for argument in outcome.arguments if not argument.scatters}
    gaps = {}
    for binding in bindings if not outcome.findings else ():
        buffer = binding.buffer
        is_new_output = isinstance(binding.before, Blank) and buffer in outcome.written and buffer in outputs
        if is_new_output and (written := binding.elements_written()) < buffer.count:
            gaps[buffer] = unwritten(program, outputs[buffer], f"only {written:,} of its {buffer.count:,} elements are")
    return gaps


def _size_of(binding: Binding, outcome: Outcome) -> TensorSize:
    buffer = binding.buffer
    return TensorSize(
        buffer.count, buffer.dtype.itemsize, outcome.offsets.get(buffer), outcome.lowest_stores.get(buffer)
    )


def _unreached(bindings: list[Binding], sizes: Sequence[TensorSize], outcome: Outcome) -> str:
    """Names made-up values and a huge tensor, if they may be why the kernel stayed away from its far end."""
    if outcome.findings:
        return ""
    guesses = [each for each in bindings if not each.is_plausible and each.buffer in outcome.used]
    for tensor in (each for each, size in zip(bindings, sizes, strict=True) if size.is_barely_reached):
        is_skipped = bool(tensor.use) and tensor.buffer not in outcome.used
        by_floats = ElementUse.FLOATS_CHOOSE | (ElementUse.FLOATS_COMPARED if is_skipped else ElementUse.NONE)
        for guess in guesses:
            if guess.use & (ElementUse.INTEGERS_INDEX if guess.buffer.dtype.kind in "iu" else by_floats):
                return f"`{guess.name}` may be why nothing came near the far end of `{tensor.name}`"
    return ""


def _doubt_about(binding: Binding, kernel: str, call: Place | None) -> Doubt:
    kind = DoubtKind.UNKNOWN_INDICES if binding.has_unknown_indices else DoubtKind.LOOSE_INDICES
    return Doubt(kind, f"`{binding.name}` in {kernel}", call)


def _note_about(binding: Binding) -> str:
    note = f"the values of `{binding.name}` were made up"
    if isinstance(binding.before, Range | FloatRange):
        source = "the range" if binding.before.attained else "the bounds"
        note += f", within {source} that the program gave them: {binding.before.low:,} to {binding.before.high:,}"
    return note
