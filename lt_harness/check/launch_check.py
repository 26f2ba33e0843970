"""Checks a launch file's kernel at each size, in each build."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lt_harness.check.arguments import PackedArguments, first_gap
from lt_harness.check.launch_file import LaunchFile, SizedLaunch
from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import INT32_LIMIT, IndexType
from lt_harness.model.places import Place, shown, spot
from lt_harness.model.tensors import Role
from lt_harness.sim import (
    SMALL_ELEMENTS,
    Calibration,
    Goal,
    Outcome,
    PackedLaunch,
    Program,
    as_record,
    load_engine,
    load_program,
    simulate,
    unwritten,
)
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import (
    Doubted,
    Launched,
    Record,
    Returned,
)
from lt_harness.virtual.cuda.registers import RegisterCheck


@dataclass
class BuildCheck:
    build: str  # "any" for a kernel that does not use index_t
    program: Program
    calibrated: bool = False
    sizes: list[tuple[SizedLaunch, list[Record]]] = field(default_factory=list)  # that were checked
    refused: list[SizedLaunch] = field(default_factory=list)
    shared_bytes: int | None = None


def load_programs(file: LaunchFile) -> dict[IndexType, Program]:
    """Compiles the kernel for both builds. Returns only the int64 one if the build makes no difference."""
    with ThreadPoolExecutor() as pool:
        pool.submit(load_engine)
        index_types: tuple[IndexType, ...] = ("int32", "int64")
        loading = {index_type: pool.submit(load_program, file.kernel, index_type) for index_type in index_types}
        try:
            programs = {index_type: future.result() for index_type, future in loading.items()}
        except CompileError as error:
            raise file.keys["kernel"].error(str(error)) from None
    if programs["int32"].does_the_same_as(programs["int64"]) and file.launches("int32") == file.launches("int64"):
        del programs["int32"]
    return programs


def check_file(file: LaunchFile, seed: int) -> list[BuildCheck]:
    programs = load_programs(file)
    is_one_build = len(programs) == 1
    return [check_build(file, program, index_type, seed, is_one_build) for index_type, program in programs.items()]


def launches_for(file: LaunchFile, program: Program, index_type: IndexType) -> list[SizedLaunch]:
    """Raises UsageError unless the file gives as many arguments as the kernel takes."""
    launches = file.launches(index_type)
    given = len(launches[0].arguments)
    if given != len(program.parameters):
        names = ", ".join(parameter.name for parameter in program.parameters)
        raise file.keys["args"].error(
            f"{file.kernel.name} takes {len(program.parameters)} arguments ({names}), not {given}"
        )
    return launches


def check_build(
    file: LaunchFile, program: Program, index_type: IndexType, seed: int, is_any_build: bool = False
) -> BuildCheck:
    launches = launches_for(file, program, index_type)
    is_calibrated = len(launches) > 1 and launches[0].elements <= SMALL_ELEMENTS
    check = BuildCheck("any" if is_any_build else index_type, program, is_calibrated)
    calibration = Calibration() if is_calibrated else None
    registers = RegisterCheck(file.kernel, program, index_type)
    found: list[Finding] = []
    for sized in launches:
        if index_type == "int32" and sized.elements > INT32_LIMIT:
            check.refused.append(sized)
            continue
        launched = check_size(file, program, sized, seed, calibration, check.build)
        threads = math.prod(sized.block)
        launched.findings += registers.findings(threads, Place(str(file.path), file.keys["block"].line))
        launched.doubts += registers.doubts(threads)
        check.sizes.append((sized, with_outputs(launched)))
        check.shared_bytes = max(check.shared_bytes or 0, sized.shared_bytes + program.static_shared_bytes)
        found += launched.findings
        if any(each.kind is FindingKind.ENDLESS_LOOP for each in found):  # each further size would use up its budget
            return check
    if check.refused and not any(finding.is_wrong_integer for finding in found):
        _check_int32_limit(file, check, seed, calibration)
    return check


def with_outputs(launched: Launched) -> list[Record]:
    """Returns the records of one size. Only a tensor whose role is `out` starts unwritten, and so can have a gap."""
    return [launched, Returned(tuple(gap.buffer for gap in launched.gaps))]


def _check_int32_limit(file: LaunchFile, check: BuildCheck, seed: int, calibration: Calibration | None) -> None:
    """An int32 build fails first just below its limit, where the file seldom has a size."""

    def leave_open(sized: SizedLaunch, problem: str) -> None:
        sentence = f"At size `{sized.size}`, {problem}; add a size whose largest tensor has just under 2^31 elements"
        check.sizes.append((sized, [Doubted(Doubt(DoubtKind.CUT_SHORT, sentence))]))

    admitted = check.sizes[-1][0] if check.sizes else None
    try:
        sized = file.largest_for_int32(admitted, check.refused[0])
    except UsageError:  # an expression has no value at the sizes between
        sized = None
    if admitted and admitted.elements >= (sized.elements if sized else INT32_LIMIT * 0.99):
        return
    if sized is None:
        if admitted:
            leave_open(check.refused[0], "no size near the int32 limit follows from the file's")
        return
    records = with_outputs(check_size(file, check.program, sized, seed, calibration, check.build))
    if problem := why_not_valid(Judge(records)):
        leave_open(sized, problem)
    else:
        check.sizes.append((sized, records))


def why_not_valid(judge: Judge) -> str:
    """For a size that the file does not have. Its sizes may depend on each other in a way that it does not state."""
    findings = [judged.finding for judged in judge.findings]
    if not findings or any(finding.is_wrong_integer for finding in findings):
        return ""
    return f"this size may not be a valid one ({spot(findings[0].place)}: {findings[0].headline})"


def check_size(
    file: LaunchFile,
    program: Program,
    sized: SizedLaunch,
    seed: int,
    calibration: Calibration | None,
    build: str,
    goal: Goal = Goal.FAULTS,
) -> Launched:
    launched = as_record(
        _simulate(file, program, sized, seed, calibration, goal), program, file.kernel.name, sized.grid
    )
    launched.size, launched.build = sized.size, build
    if file.guesses:
        guesses = f"{shown(file.path)} lists guesses: {'; '.join(file.guesses)}"
        launched.doubts += (Doubt(DoubtKind.GUESSED_LAUNCH, guesses),)
    return launched


def _simulate(
    file: LaunchFile, program: Program, sized: SizedLaunch, seed: int, calibration: Calibration | None, goal: Goal
) -> Outcome:
    arguments = PackedArguments(sized.arguments, program.parameters, seed)
    variables = arguments.pack_variables(sized.variables, program.variables)
    if arguments.misfits:
        return Outcome(math.prod(sized.grid), findings=arguments.misfits[:1])
    places = {key: Place(str(file.path), item.line) for key, item in file.keys.items()}
    launch = PackedLaunch(
        program,
        sized.grid,
        sized.block,
        arguments.packed,
        sized.shared_bytes,
        variables,
        places,
        sized.max_shared_bytes,
        arguments.indirect,
        file.kernel.arch,
        has_random_indices=True,
        measures_sites=goal is Goal.SEARCH,
    )
    outcome = simulate(launch, goal, seed, calibration)
    for output in () if outcome.was_stopped else outcome.arguments:
        tensor = arguments.tensors[output.buffer]
        if tensor.role is Role.OUT and outcome.is_whole and (gap := first_gap(tensor, output.buffer)):
            outcome.gaps[output.buffer] = unwritten(program, output, gap)
    return outcome
