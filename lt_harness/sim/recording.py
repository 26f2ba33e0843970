"""Turns the outcome of a launch into the record that every route gives the judge."""

from collections.abc import Callable, Sequence

from lt_harness.model.launches import Dim3
from lt_harness.model.signatures import Kind
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.program import Program
from lt_harness.sim.simulation import Outcome
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.records import Gap, Launched, TensorSize


def as_record(
    outcome: Outcome,
    program: Program,
    name: str,
    grid: Dim3,
    number_of: Callable[[VirtualBuffer], int] = lambda buffer: buffer.serial,
) -> Launched:
    """`number_of` gives the number by which later records know a buffer."""
    doubts = []
    if outcome.unfinished:
        doubts.append(Doubt(DoubtKind.UNFINISHED, f"a launch of {name} has no verdict: {outcome.unfinished}"))
    if outcome.possible_overrun:
        doubts.append(Doubt(DoubtKind.UNCOUNTED, outcome.possible_overrun))
    if outcome.unset_variables:
        doubts.append(Doubt(DoubtKind.UNSET_VARIABLES, ", ".join(outcome.unset_variables)))
    buffers = dict.fromkeys(argument.buffer for argument in outcome.arguments)
    return Launched(
        name,
        program.place,
        outcome.blocks,
        outcome.blocks_run,
        outcome.is_whole,
        tuple(outcome.findings),
        tuple(doubts),
        tuple(outcome.excused),
        outcome.largest_offset,
        used=tuple(number_of(buffer) for buffer in buffers if buffer in outcome.used),
        written=tuple(number_of(buffer) for buffer in buffers if buffer in outcome.written),
        gaps=tuple(Gap(number_of(buffer), finding) for buffer, finding in outcome.gaps.items()),
        replaced_headers=program.replaced_headers,
        grid=grid,
        tensors=tuple(TensorSize(buffer.count, buffer.dtype.itemsize) for buffer in buffers),
        sites=outcome.sites,
        block_noun=program.wording.block_noun,
    )


def integer_arguments(program: Program, arguments: Sequence[bytes]) -> tuple[tuple[str, int], ...]:
    return tuple(
        (parameter.name, int.from_bytes(data, "little", signed=parameter.type.kind is Kind.SIGNED))
        for parameter, data in zip(program.parameters, arguments, strict=True)
        if parameter.type.kind in (Kind.SIGNED, Kind.UNSIGNED) and not parameter.type.pointer
    )
