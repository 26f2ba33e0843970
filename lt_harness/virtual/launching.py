"""Checks one launch on sim, and weighs what it found against the values that were made up."""

import hashlib
from collections.abc import Sequence
from enum import Enum, auto

from lt_harness.model.launches import Dim3
from lt_harness.model.places import Place
from lt_harness.sim import Calibration, Goal, Outcome, PackedLaunch, Program, as_record, simulate
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import Launched, TensorSize
from lt_harness.virtual.contents import Blank, Range
from lt_harness.virtual.journal import chosen_card
from lt_harness.virtual.launch_memory import LaunchMemory, Loan
from lt_harness.virtual.memory import Memory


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
        # By the id of a program, which is kept so that its id stays its own.
        self._wraps_when_small: dict[int, tuple[Program, set[int]]] = {}
        self._code_paths: dict[int, tuple[Program, str]] = {}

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
        lent = LaunchMemory(self._memory, program.parameters, arguments, is_trial)
        launch = PackedLaunch(
            program,
            grid,
            block,
            lent.arguments,
            shared_bytes,
            geometry_places=dict.fromkeys(("grid", "block", "shared_bytes"), call) if call else {},
            max_shared_bytes=max_shared_bytes,
            indirect_buffers=lent.indirect,
            arch=self._arch,
        )
        outcome = self._simulate(launch, lent.goal, self._affordable_goal(lent, is_trial))
        if is_trial:
            lent.restore()
        else:
            lent.take_back(outcome)

        loans = list(lent.loans.values())
        made_up = [loan for loan in loans if loan.was_made_up and loan.may_hold_indices and loan.buffer in outcome.used]
        serials = {loan.buffer: loan.allocation.serial for loan in loans}
        outcome.gaps = {buffer: gap for buffer, gap in outcome.gaps.items() if buffer in outcome.written}
        launched = as_record(outcome, program, name, grid, serials.__getitem__)
        launched.findings = tuple(each.with_notes(*map(_note_about, made_up)) for each in launched.findings)
        launched.doubts += tuple(
            Doubt(DoubtKind.LOOSE_INDICES, f"`{loan.name}` in {name}", call)
            for loan in made_up
            if not loan.is_plausible
        )
        launched.tensors = tuple(TensorSize(loan.buffer.count, loan.buffer.dtype.itemsize) for loan in loans)
        launched.code_path, launched.call = self._code_path(program), call
        launched.allocated_bytes = self._memory.allocated_bytes
        return launched

    def _affordable_goal(self, lent: LaunchMemory, is_trial: bool) -> Goal:
        if self.effort is Effort.FULL:
            return Goal.FAULTS_OF_MANY if is_trial else lent.goal
        if is_trial or lent.goal is Goal.FAULTS_OF_MANY:
            return Goal.SEARCH
        makes_indices = any(loan.may_hold_indices and isinstance(loan.before, Blank) for loan in lent.loans.values())
        has_use_for_values = self.effort is Effort.MODEST and lent.goal is Goal.VALUES
        return Goal.FAULTS_OF_MANY if makes_indices or has_use_for_values else Goal.SEARCH

    def _code_path(self, program: Program) -> str:
        if id(program) not in self._code_paths:
            lines = sorted({site.place.line for site in program.sites if site.place})
            pointers = [(each.name, each.type) for each in program.parameters if each.type.pointer]
            digest = hashlib.sha256(repr((lines, pointers, len(program.parameters))).encode()).hexdigest()
            self._code_paths[id(program)] = program, digest[:16]
        return self._code_paths[id(program)][1]

    def _simulate(self, launch: PackedLaunch, needed: Goal, goal: Goal) -> Outcome:
        """Each launch on small tensors shows wraps that are deliberate, and calibrates the large ones after it."""
        program = launch.program
        if needed is Goal.FAULTS_OF_MANY:
            known = self._wraps_when_small.get(id(program))
            return simulate(launch, goal, self._seed, Calibration(True, known[1]) if known else None)
        calibration = Calibration()
        outcome = simulate(launch, goal, self._seed, calibration)
        self._wraps_when_small.setdefault(id(program), (program, set()))[1].update(calibration.origins)
        return outcome


def _note_about(loan: Loan) -> str:
    note = f"the integers of `{loan.name}` were made up"
    if isinstance(loan.before, Range):
        source = "the range" if loan.before.attained else "the bounds"
        note += f", within {source} that the program gave them: {loan.before.low:,} to {loan.before.high:,}"
    return note
