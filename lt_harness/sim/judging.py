"""Gathers what went wrong in a launch into findings, with causes before their consequences."""

from collections.abc import Iterable, Iterator

import numpy as np

from lt_harness.model.places import spot
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import UNDEFINED_CAUSES, Arrival, Cause, Flag, Incident, Op, Path, Stop
from lt_harness.sim.excuses import Calibration, WrapTriage
from lt_harness.sim.explaining import explain
from lt_harness.sim.long_sums import long_sums
from lt_harness.sim.program import Trait
from lt_harness.sim.sampling import BlockSample
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

_RACES = (Stop.RACE, Stop.GLOBAL_RACE)
_WORD = 2**32
_ANY_POSITION = 2**38
_DRAWS_PER_ELEMENT = 8
_SHORT_AXIS = 2**10  # a sum that fails on tensors this small does not fail for its length


def findings_of(
    sample: BlockSample,
    triage: WrapTriage,
    cause: Incident | None,
    calibration: Calibration | None,
    is_small_size: bool,
) -> list[Finding]:
    """`cause` is the wrong integer or the fault that ended the launch, if there is one."""
    interpreter = sample.interpreter
    passed = _faults_passed(sample)
    at_branches = {each.origin.cause for each in passed if each.stop == Stop.AT_BRANCH} - {Cause.BROKEN_PROMISE}
    steered = not at_branches.isdisjoint(UNDEFINED_CAUSES)
    is_wrap = cause is not None and cause.is_wrap
    incidents = [*passed, *(each for each in triage.faults() if cause is None or each.origin.site != cause.origin.site)]
    if cause is not None and (is_wrap or not steered):
        incidents.insert(0 if is_wrap else len(passed), cause)
    groups = [explain(interpreter, incident) for incident in _without_stale_reads(incidents)]
    groups += [[finding] for finding in _repeated_draws(interpreter, triage)]
    for site, finding in long_sums(sample):
        if calibration and is_small_size and interpreter.largest_buffer <= _SHORT_AXIS:
            calibration.origins.add(site)
        if not calibration or site not in calibration.origins:
            groups.append([finding])
    return _distinct(groups)


def with_overflows(overflows: list[Finding], first: list[Finding], last: list[Finding]) -> list[Finding]:
    """Returns the findings of a launch's first run, with these in place of its wrong integers.

    An overflow can break a promise, so promises are judged by the last run.
    """
    others = [each for each in first if not each.is_wrong_integer and each.kind is not FindingKind.BROKEN_PROMISE]
    promises = [each for each in last if each.kind is FindingKind.BROKEN_PROMISE]
    return _distinct([each] for each in [*overflows, *others, *promises])


def _distinct(groups: Iterable[list[Finding]]) -> list[Finding]:
    """Keeps the first wrong integer of each line, and the first of each other kind."""
    firsts: dict[str, list[Finding]] = {}
    for group in groups:
        firsts.setdefault(spot(group[0].place) if group[0].is_wrong_integer else group[0].kind, group)
    return [finding for group in firsts.values() for finding in group]


def _faults_passed(sample: BlockSample) -> list[Incident]:
    """Returns the faults that the launch went on after, apart from wrong integers."""
    arrivals = [each for each in sample.interpreter.arrivals() if not each.first.is_wrap]
    incidents = [each.first for each in arrivals if not _is_harmless(each)]
    silenced = sample.interpreter.code["flags"] & Flag.SILENCED.value
    return [
        incident
        for incident in incidents
        if not (incident.origin.cause and silenced[incident.site]) and not _may_be_chance(sample, incident)
    ]


def _is_harmless(arrival: Arrival) -> bool:
    origin, sink = arrival.first.origin, arrival.first.stop
    if origin.cause == Cause.BROKEN_PROMISE:
        return Path.IGNORED in Path(arrival.path)
    # A kernel may copy a whole buffer of which only a part is in use.
    is_copy = origin.cause == Cause.NEVER_WRITTEN and sink == Stop.AT_OUTPUT and not arrival.path
    return is_copy and layout.split_address(origin.a)[0] >= layout.FIRST_BUFFER_REGION


def _may_be_chance(sample: BlockSample, race: Incident) -> bool:
    """Random indices collide where real ones may be distinct, unless there are more stores than places."""
    interpreter = sample.interpreter
    if race.stop != Stop.GLOBAL_RACE or not interpreter.launch.has_random_indices:
        return False
    if not (interpreter.code["flags"][[race.site, race.other_site]] & Flag.SCATTERS.value).any():
        return False
    region, _ = layout.split_address(race.address)
    buffer = next(argument.buffer for argument in interpreter.arguments if argument.buffer.region == region)
    stored = [row[interpreter.column(buffer, "stored")] for row in sample.rows.values()]
    return not stored or float(np.mean(stored)) * sample.blocks <= 2 * buffer.nbytes


def _without_stale_reads(incidents: list[Incident]) -> list[Incident]:
    """A read that races with the first store finds nothing written. The race is the fault."""
    raced = {layout.split_address(each.address)[0] for each in incidents if each.stop in _RACES}
    return [
        each
        for each in incidents
        if each.origin.cause != Cause.NEVER_WRITTEN or layout.split_address(each.origin.a)[0] not in raced
    ]


def _repeated_draws(interpreter: Interpreter, triage: WrapTriage) -> Iterator[Finding]:
    """The true values at a generator's seed tell a position that passed 2^32 from a number that was already large."""
    launch = interpreter.launch
    positions = max(launch.blocks * launch.threads_per_block, interpreter.largest_buffer)
    reported = {incident.origin.site for incident in triage.faults()}
    for site in np.flatnonzero(interpreter.extents["highest"] >= _WORD).tolist():
        place, _, traits, *_ = interpreter.program.sites[site]
        if Trait.SEEDS_GENERATOR not in traits or site in reported or (place and place.silenced):
            continue
        lowest, highest = interpreter.extents[site].tolist()
        span = highest - lowest
        if interpreter.code["op"][site] == Op.TRUNC:
            repeats = span <= _DRAWS_PER_ELEMENT * positions and (highest < _ANY_POSITION or span >= _WORD)
        else:
            repeats = highest <= _DRAWS_PER_ELEMENT * positions
        if repeats:
            headline = (
                f"the position {highest:,} goes into a random generator as {highest % _WORD:,}, "
                "so the draws repeat every 2^32 positions"
            )
            advice = "compute the position in 64 bits, and give the generator both of its words"
            yield Finding(FindingKind.REPEATED_DRAWS, place, headline, (), advice)
