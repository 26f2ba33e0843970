"""Checks one launch, from its arguments to its findings."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lt_harness.model.cards import ARCHITECTURES
from lt_harness.model.launches import Argument, SharedMemory, geometry_problem
from lt_harness.model.places import Place, spot
from lt_harness.sim.budgets import TINY_ELEMENTS, Goal, budget_for
from lt_harness.sim.engine.buffers import VirtualBuffer
from lt_harness.sim.engine.interpreter import BufferArgument, Interpreter
from lt_harness.sim.engine.layout import Incident, Op, Stop
from lt_harness.sim.engine.snapshots import BufferBackup
from lt_harness.sim.excuses import Calibration, WrapTriage
from lt_harness.sim.fields import Field
from lt_harness.sim.gaps import infer_gap
from lt_harness.sim.judging import findings_of, with_overflows
from lt_harness.sim.launches import PackedLaunch
from lt_harness.sim.overflows import Overflows
from lt_harness.sim.program import Program
from lt_harness.sim.reaches import site_reaches
from lt_harness.sim.sampling import BlockSample, Stopped
from lt_harness.sim.slot_counters import possible_overrun
from lt_harness.verdicts.findings import ExcusedWrap, Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.sites import SiteReach


@dataclass
class Outcome:
    """sim's verdict on one launch. It is clean if it has no findings and is not unfinished.

    After an overflow, all but the findings are those of the kernel with that overflow mended.
    """

    blocks: int
    blocks_run: int = 0
    skipped_iterations: bool = False
    findings: list[Finding] = field(default_factory=list)
    excused: list[ExcusedWrap] = field(default_factory=list)
    offsets: dict[VirtualBuffer, int] = field(default_factory=dict)  # the largest into each, in elements
    lowest_stores: dict[VirtualBuffer, int] = field(default_factory=dict)  # in bytes
    unset_variables: list[str] = field(default_factory=list)  # read, though nothing gave them a value
    unfinished: str = ""  # why the planned sample did not finish
    possible_overrun: str = ""  # by the slots that the blocks which did not run would draw from a counter
    was_stopped: bool = False  # by a fault that the launch could not go on after
    guessed: bool = False  # whether some block worked on values that a GPU would not have had
    used: set[VirtualBuffer] = field(default_factory=set)  # read or written by the blocks that ran
    written: set[VirtualBuffer] = field(default_factory=set)
    arguments: list[BufferArgument] = field(default_factory=list)
    gaps: dict[VirtualBuffer, Finding] = field(default_factory=dict)  # faults, unless another launch fills them
    sites: tuple[SiteReach, ...] = ()  # if the launch measures them

    @property
    def largest_offset(self) -> int:
        return max(self.offsets.values(), default=0)

    @property
    def is_whole(self) -> bool:
        return self.blocks_run == self.blocks and not self.skipped_iterations


def simulate(launch: PackedLaunch, goal: Goal, seed: int, calibration: Calibration | None = None) -> Outcome:
    """Runs as much of the launch as the goal allows, and leaves what it wrote in its buffers."""
    program, outcome = launch.program, Outcome(launch.blocks)
    shared = SharedMemory(launch.shared_bytes, program.static_shared_bytes, launch.max_shared_bytes)
    if problem := geometry_problem(launch.grid, launch.block, shared, ARCHITECTURES[launch.arch].shared_bytes_opt_in):
        place = launch.geometry_places.get(problem.part, program.place)
        outcome.findings = [Finding(FindingKind.LAUNCH_LIMIT, place, f"CUDA refuses this launch: {problem.text}")]
        return outcome
    if program.most_threads and launch.threads_per_block > program.most_threads:
        headline = (
            f"CUDA refuses this launch: a block has {launch.threads_per_block:,} threads, "
            f"but the kernel's __launch_bounds__ allow {program.most_threads:,}"
        )
        outcome.findings = [
            Finding(FindingKind.LAUNCH_LIMIT, launch.geometry_places.get("block", program.place), headline)
        ]
        return outcome
    outcome = _run_past_overflows(launch, goal, seed, calibration)
    for buffer in {argument.buffer for argument in outcome.arguments if argument.stored_at}:
        buffer.end_launch(sampled=outcome.guessed or not outcome.is_whole)
    return outcome


def _run_past_overflows(launch: PackedLaunch, goal: Goal, seed: int, calibration: Calibration | None) -> Outcome:
    """After an overflow the launch runs again, from the same memory and with that operation widened."""
    is_small_size = calibration is not None and not calibration.has_run
    with Interpreter(launch) as interpreter:
        backups = _backups(interpreter.arguments) if launch.widens_overflows else []
        run = _run(interpreter, goal, seed, calibration)
        if not run.faults or not launch.widens_overflows:
            return run.outcome
        first, overflows = run.outcome, Overflows(launch.program)
        widened = overflows.take(interpreter, run.faults, run.deliberate)
    while widened:  # each round widens more instructions, so this ends
        for backup in backups:
            backup.restore()
        own_calibration = (
            Calibration(is_declared=calibration.is_declared) if calibration and is_small_size else calibration
        )
        with Interpreter(launch, widened) as interpreter:
            run = _run(interpreter, goal, seed, own_calibration)
            widened = overflows.take(interpreter, run.faults, run.deliberate)
        if calibration and own_calibration:
            calibration.origins |= own_calibration.origins
    return replace(
        run.outcome, findings=with_overflows(overflows.findings(), first.findings, run.outcome.findings), gaps={}
    )


def _backups(arguments: list[BufferArgument]) -> list[BufferBackup]:
    """What a kernel only writes, it writes again, so that is worth no copy. An empty buffer needs none."""
    stored = {each.buffer for each in arguments if each.stored_at}
    kept = {
        each.buffer
        for each in arguments
        if each.is_read or not (each.buffer.state.host or each.buffer.state.line_count)
    }
    return [BufferBackup(buffer) for buffer in stored & kept]


class _Attempt(NamedTuple):
    outcome: Outcome
    faults: list[Incident]  # its wrong integers, unless something else ended the launch
    deliberate: set[int]  # the instructions whose wraps were excused


def _run(interpreter: Interpreter, goal: Goal, seed: int, calibration: Calibration | None) -> _Attempt:
    launch, program = interpreter.launch, interpreter.program
    outcome = Outcome(launch.blocks, arguments=interpreter.arguments)
    budget = budget_for(goal, launch.grid, interpreter.largest_buffer, program.uses(Op.COUNT), program.uses(Op.TILE))
    if interpreter.is_widened:  # the fault is known, so a loop that has become very long is not worth the wait
        budget = replace(budget, block=min(budget.block, max(budget.rerun, 2 * budget.whole)))
    sample = BlockSample(interpreter, budget, seed)
    stop = None
    try:
        sample.run()
        outcome.gaps = {} if interpreter.is_widened else _inferred_gaps(sample)
        outcome.possible_overrun = "" if sample.is_whole else possible_overrun(sample)
    except Stopped as stopped:
        stop = stopped.incident
    outcome.blocks_run, outcome.skipped_iterations = sample.blocks_run, sample.skipped
    outcome.offsets, outcome.guessed = sample.offsets, sample.guessed
    outcome.used, outcome.written, outcome.lowest_stores = sample.used, sample.written, sample.lowest_stores
    return _judge(outcome, sample, stop, calibration)


def _inferred_gaps(sample: BlockSample) -> dict[VirtualBuffer, Finding]:
    """After a whole run, the caller can see for itself what is unwritten."""
    gaps: dict[VirtualBuffer, Finding] = {}
    if sample.is_whole:
        return gaps
    for output in sample.interpreter.arguments:
        is_fresh = output.buffer.state.blank and not output.buffer.writers
        if is_fresh and (gap := infer_gap(sample, output)):
            gaps[output.buffer] = unwritten(sample.interpreter.program, output, gap)
    return gaps


def _judge(outcome: Outcome, sample: BlockSample, stop: Incident | None, calibration: Calibration | None) -> _Attempt:
    interpreter, program = sample.interpreter, sample.interpreter.program
    is_small_size = calibration is not None and not calibration.has_run
    outcome.was_stopped = stop is not None
    triage = WrapTriage(interpreter, calibration)
    outcome.excused = triage.excused
    outcome.unset_variables = [
        name
        for name, variable in program.variables.items()
        if variable.needs_setting and name not in interpreter.launch.variables and interpreter.has_used(variable.array)
    ]
    if stop and (site := program.sites[stop.site]).unsupported:
        outcome.unfinished = f"sim does not support {site.unsupported}, which the kernel reaches at {spot(site.place)}"
        stop = None
    incident = triage.root_cause(stop)
    if incident is not None and _may_yet_end(incident, interpreter):
        loop = spot(program.sites[incident.site].place)
        block = f"{program.wording.block_noun} {incident.block:,}"
        outcome.unfinished = f"{block} was still in the loop at {loop} when its budget ran out"
        incident = None
    outcome.findings = findings_of(sample, triage, incident, calibration, is_small_size)
    if interpreter.launch.measures_sites:
        outcome.sites = site_reaches(interpreter, triage.deliberate)
    if incident is not None and incident.is_wrap and not incident.suspected:
        # A wrong branch may be all that led to the others.
        branches = [
            each for each in triage.faults() if each.stop == Stop.AT_BRANCH and each.origin.site != incident.origin.site
        ]
        return _Attempt(outcome, [*branches, incident, *triage.faults()], triage.deliberate)
    return _Attempt(outcome, [], triage.deliberate)


def _may_yet_end(stop: Incident, interpreter: Interpreter) -> bool:
    if stop.stop == Stop.OUT_OF_STEPS:
        elements = interpreter.largest_buffer
        is_within_tensors = stop.longest_loop <= elements  # nested loops over them may take any time
        return bool(stop.may_be_waiting or is_within_tensors) or elements > TINY_ELEMENTS
    return bool(stop.stop == Stop.OUT_OF_TICKETS)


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


def unwritten(program: Program, output: BufferArgument, gap: str) -> Finding:
    headline = f"the output `{output.name}` is not all written: {gap}"
    advice = f"launch enough {program.wording.block_noun}s, or loop over what the grid does not cover"
    return Finding(FindingKind.UNWRITTEN, output.stored_at or program.place, headline, (), advice)


def misfit(argument: Argument, field: Field, place: Place | None) -> Finding:
    headline = f"the argument {argument:,} does not fit the parameter `{field.name}`, which is {field.type}"
    return Finding(FindingKind.ARGUMENT, place, headline, (), f"widen `{field.name}`")
