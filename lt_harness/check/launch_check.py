"""Checks a launch file's kernel at each size, in each build."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from lt_harness.check.arguments import PackedArguments, first_gap
from lt_harness.check.launch_file import LaunchFile, SizedLaunch
from lt_harness.check.registers import RegisterCheck
from lt_harness.errors import CompileError, UsageError
from lt_harness.model.builds import INT32_LIMIT, IndexType
from lt_harness.model.places import Place
from lt_harness.model.tensors import Role
from lt_harness.sim import (
    SMALL_ELEMENTS,
    Calibration,
    Goal,
    Outcome,
    PackedLaunch,
    Program,
    load_engine,
    load_program,
    simulate,
    unwritten,
)

INTEGER_FAULTS = ("signed-overflow", "unsigned-wrap", "narrowing", "float-index", "counter-overflow", "argument")


@dataclass
class BuildCheck:
    build: str  # "any" for a kernel that does not use index_t
    program: Program
    calibrated: bool = False
    outcomes: list[tuple[SizedLaunch, Outcome]] = field(
        default_factory=list
    )  # a later one has only new kinds of finding
    refused: list[SizedLaunch] = field(default_factory=list)
    shared_bytes: int | None = None
    unchecked_registers: str = ""  # why, if a block is large enough for them to matter

    @property
    def kinds(self) -> set[str]:
        return {finding.kind for _, outcome in self.outcomes for finding in outcome.findings}

    def add(self, sized: SizedLaunch, outcome: Outcome) -> None:
        """Once there is a finding, a size is kept only if it shows a fault of another kind."""
        if known := self.kinds:
            outcome.findings = [finding for finding in outcome.findings if finding.kind not in known]
        if outcome.findings or not known:
            self.outcomes.append((sized, outcome))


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
    checks = [check_build(file, program, index_type, seed) for index_type, program in programs.items()]
    return checks if len(checks) > 1 else [replace(checks[0], build="any")]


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


def check_build(file: LaunchFile, program: Program, index_type: IndexType, seed: int) -> BuildCheck:
    launches = launches_for(file, program, index_type)
    check = BuildCheck(index_type, program, calibrated=len(launches) > 1 and launches[0].elements <= SMALL_ELEMENTS)
    calibration = Calibration() if check.calibrated else None
    registers = RegisterCheck(file, program, index_type)
    for sized in launches:
        if index_type == "int32" and sized.elements > INT32_LIMIT:
            check.refused.append(sized)
            continue
        outcome = check_size(file, program, sized, seed, calibration)
        outcome.findings += registers.findings(sized)
        check.unchecked_registers = registers.unchecked
        check.add(sized, outcome)
        check.shared_bytes = max(check.shared_bytes or 0, sized.shared_bytes + program.static_shared_bytes)
        if "endless-loop" in check.kinds:  # each further size would use up its whole budget
            return check
    if check.refused and not check.kinds.intersection(INTEGER_FAULTS):
        _check_int32_limit(file, check, seed, calibration)
    return check


def _check_int32_limit(file: LaunchFile, check: BuildCheck, seed: int, calibration: Calibration | None) -> None:
    """An int32 build fails first just below its limit, where the file seldom has a size."""
    admitted = check.outcomes[-1][0] if check.outcomes else None
    advice = "add a size whose largest tensor has just under 2^31 elements"
    try:
        sized = file.largest_for_int32(admitted, check.refused[0])
    except UsageError:  # an expression has no value at the sizes between
        sized = None
    if admitted and admitted.elements >= (sized.elements if sized else INT32_LIMIT * 0.99):
        return
    if sized is None:
        if admitted:
            problem = f"no size near the int32 limit follows from the file's; {advice}"
            check.outcomes.append((check.refused[0], Outcome(0, unfinished=problem)))
        return
    outcome = check_size(file, check.program, sized, seed, calibration)
    if outcome.findings and outcome.findings[0].kind not in INTEGER_FAULTS:
        # The sizes may depend on each other in a way that the file does not state.
        outcome.unfinished = f"this size may not be a valid one ({outcome.findings[0].headline}); {advice}"
        outcome.findings = []
    check.add(sized, outcome)


def check_size(
    file: LaunchFile,
    program: Program,
    sized: SizedLaunch,
    seed: int,
    calibration: Calibration | None,
    goal: Goal = Goal.FAULTS,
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
    )
    outcome = simulate(launch, goal, seed, calibration)
    for output in () if outcome.was_stopped else outcome.arguments:
        tensor = arguments.tensors[output.buffer]
        if tensor.role is Role.OUT and outcome.is_whole and (gap := first_gap(tensor, output.buffer)):
            outcome.gaps[output.buffer] = unwritten(program, output, gap)
    if not any(finding.kind in INTEGER_FAULTS for finding in outcome.findings):  # those explain a gap
        outcome.findings += list(outcome.gaps.values())[:1]
    return replace(outcome, arguments=[], gaps={}, used=set(), written=set())  # frees the buffers
