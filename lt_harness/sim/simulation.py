"""Checks one launch, from its arguments to its findings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lt_harness.model.launches import Argument, Launch, geometry_problem
from lt_harness.model.signatures import DoesNotFitParameter, pack, pack_arguments
from lt_harness.sim.cuda.debug_info import Place
from lt_harness.sim.cuda.structs import Field
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.engine.layout import Report, Stop
from lt_harness.sim.engine.machine import BufferArgument, Machine
from lt_harness.sim.excuses import Calibration, ExcusedWrap, Judgement
from lt_harness.sim.explaining import explain
from lt_harness.sim.findings import Finding, spot
from lt_harness.sim.gaps import infer_gap
from lt_harness.sim.program import Program
from lt_harness.sim.sampling import Budget, Sample, Stopped

SMALL_ELEMENTS = 2**24  # up to here, no index is too large for an int32 or a float


@dataclass
class Outcome:
    blocks: int
    blocks_run: int = 0
    skipped_iterations: bool = False
    findings: list[Finding] = field(default_factory=list)
    excused: list[ExcusedWrap] = field(default_factory=list)
    largest_offset: int = 0  # in elements
    unset_variables: list[str] = field(default_factory=list)  # read, though nothing gave them a value
    unfinished: str = ""  # why the planned sample did not finish
    arguments: list[BufferArgument] = field(default_factory=list)
    gaps: dict[VirtualBuffer, Finding] = field(default_factory=dict)  # faults, unless another launch fills them

    @property
    def is_whole(self) -> bool:
        return self.blocks_run == self.blocks and not self.skipped_iterations

    def extent(self) -> str:
        share = (
            f"{self.blocks_run:,} of {self.blocks:,} blocks"
            if self.blocks_run < self.blocks
            else f"all {self.blocks:,} blocks"
        )
        share = "the only block" if self.blocks == 1 else share
        return share + (", skipping through long loops" if self.skipped_iterations else "")


def describe_reach(largest_offset: int) -> str:
    if largest_offset >= 2**32:
        remark = "past 2^32"
    elif largest_offset >= 2**31:
        remark = "past 2^31, but nothing reached 2^32"
    elif largest_offset >= 2**30:
        remark = "so nothing reached 2^31"
    else:
        remark = "so nothing came near 2^31"
    return f"largest offset {largest_offset:,}, {remark}"


def simulate(program: Program, launch: Launch, budget: Budget, seed: int) -> Outcome:
    """Raises Fault if the arguments are of the wrong number or kind."""
    try:
        packed = pack_arguments(launch, [parameter.type for parameter in program.parameters])
    except DoesNotFitParameter:
        return Outcome(math.prod(launch.grid), findings=[_first_misfit(program, launch)])
    return simulate_packed(program, launch, packed, budget, seed)


def simulate_packed(
    program: Program,
    launch: Launch,
    packed: Sequence[bytes],
    budget: Budget,
    seed: int,
    calibration: Calibration | None = None,
    variables: Mapping[str, bytes] | None = None,
) -> Outcome:
    """With `packed` for the launch's arguments, and `variables` for the contents of device variables."""
    variables = variables or {}
    outcome = Outcome(math.prod(launch.grid))
    if problem := geometry_problem(launch.grid, launch.block, launch.shared_bytes + program.static_shared_bytes):
        outcome.findings = [Finding("launch-limit", program.place, f"CUDA refuses this launch: {problem}")]
        return outcome
    with Machine(program, launch, packed, variables) as machine:
        sample = Sample(machine, budget, seed)
        outcome.arguments = machine.arguments
        stop = None
        try:
            sample.run()
            for each in machine.arguments if not sample.is_whole else ():
                if each.buffer.state.blank and not each.buffer.writers and (gap := infer_gap(sample, each)):
                    outcome.gaps[each.buffer] = unwritten(program, each, gap)
        except Stopped as stopped:
            stop = stopped.report
        judgement = Judgement(machine, calibration)
        outcome.excused = judgement.excused
        if report := judgement.root_cause(stop):
            if _may_yet_end(report, machine):
                loop = spot(program.sites[report.site].place)
                outcome.unfinished = f"block {report.block:,} was still in the loop at {loop} when its budget ran out"
            else:
                outcome.findings = explain(machine, report)
        outcome.largest_offset = sample.largest_offset
        outcome.unset_variables = [
            name
            for name, variable in program.variables.items()
            if variable.needs_setting and name not in variables and machine.has_used(variable.array)
        ]
        outcome.blocks_run, outcome.skipped_iterations = sample.blocks_run, sample.skipped
    for buffer in {each.buffer for each in outcome.arguments if each.stored_at}:
        buffer.end_launch(sampled=sample.guessed or not outcome.is_whole)
    return outcome


def _may_yet_end(report: Report, machine: Machine) -> bool:
    """Whether a loop only ran out of budget. On tiny tensors, that counts as endless."""
    if report.stop != Stop.OUT_OF_STEPS:
        return False
    may_wait_for_another_block = bool(report.count)
    return may_wait_for_another_block or any(each.buffer.count > 2**16 for each in machine.arguments)


def unwritten(program: Program, output: BufferArgument, gap: str) -> Finding:
    advice = "launch enough blocks, or loop over what the grid does not cover"
    return Finding(
        "unwritten",
        output.stored_at or program.place,
        f"the output `{output.name}` is not all written: {gap}",
        (),
        advice,
    )


def misfit(argument: Argument, field: Field, place: Place | None) -> Finding:
    headline = f"the argument {argument:,} does not fit the parameter `{field.name}`, which is {field.type}"
    return Finding("argument", place, headline, (), f"widen `{field.name}`")


def _first_misfit(program: Program, launch: Launch) -> Finding:
    for argument, parameter in zip(launch.arguments, program.parameters, strict=True):
        try:
            pack(argument, parameter.type)
        except DoesNotFitParameter:
            return misfit(argument, parameter.field, parameter.place)
    raise AssertionError("every argument fits")
