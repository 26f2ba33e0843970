"""Checks a launch file's kernel at each size, in each build."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from lt_harness.checking.arguments import Arguments, first_gap
from lt_harness.checking.launch_file import LaunchFile, SizedLaunch
from lt_harness.devices.launch import Launch
from lt_harness.devices.sim.compiler import load_program
from lt_harness.devices.sim.debug_info import Place
from lt_harness.devices.sim.layout import Op
from lt_harness.devices.sim.library import engine
from lt_harness.devices.sim.machine import Calibration
from lt_harness.devices.sim.program import Program
from lt_harness.devices.sim.sampling import Budget
from lt_harness.devices.sim.simulation import SMALL_ELEMENTS, Outcome, simulate_packed, unwritten
from lt_harness.errors import CompileError
from lt_harness.model.builds import INT32_LIMIT, IndexType

_USUAL = Budget(whole=150_000_000, sample=40_000_000, block=800_000_000)
_THOROUGH = replace(_USUAL, whole=600_000_000)


@dataclass
class BuildCheck:
    build: str  # "any" for a kernel that does not use index_t
    program: Program
    calibrated: bool = False
    outcomes: list[tuple[SizedLaunch, Outcome]] = field(default_factory=list)  # up to the first with a finding
    refused: list[SizedLaunch] = field(default_factory=list)
    shared_bytes: int | None = None


def load_programs(file: LaunchFile) -> dict[IndexType, Program]:
    """Only the int64 one, if the build makes no difference."""
    with ThreadPoolExecutor() as pool:
        pool.submit(engine)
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


def check_build(file: LaunchFile, program: Program, index_type: IndexType, seed: int) -> BuildCheck:
    launches = file.launches(index_type)
    if (given := len(launches[0].arguments)) != len(program.parameters):
        names = ", ".join(parameter.name for parameter in program.parameters)
        raise file.keys["args"].error(
            f"{file.kernel.name} takes {len(program.parameters)} arguments ({names}), not {given}"
        )
    check = BuildCheck(index_type, program, calibrated=len(launches) > 1 and launches[0].elements <= SMALL_ELEMENTS)
    calibration = Calibration(program.code.copy()) if check.calibrated else None
    for sized in launches:
        if index_type == "int32" and sized.elements > INT32_LIMIT:
            check.refused.append(sized)
            continue
        outcome = _check_size(file, program, index_type, sized, seed, calibration)
        check.outcomes.append((sized, outcome))
        check.shared_bytes = max(check.shared_bytes or 0, sized.shared_bytes + program.static_shared_bytes)
        if outcome.findings:
            break
        if calibration:
            calibration.learning = False
    return check


def _check_size(
    file: LaunchFile,
    program: Program,
    index_type: IndexType,
    sized: SizedLaunch,
    seed: int,
    calibration: Calibration | None,
) -> Outcome:
    arguments = Arguments(sized.arguments, program.parameters, seed)
    if arguments.misfits:
        return Outcome(math.prod(sized.grid), findings=arguments.misfits[:1])
    launch = Launch(file.kernel, index_type, sized.grid, sized.block, (), sized.shared_bytes)
    # Sums may overflow only once everything has been added: by atomics, or by a few blocks that loop.
    may_sum = program.uses(Op.COUNT) or (math.prod(sized.grid) <= 16 and sized.elements <= 2**27)
    budget = _THOROUGH if may_sum or sized.elements <= 2**20 else _USUAL
    outcome = simulate_packed(program, launch, arguments.packed, budget, seed, calibration)
    if outcome.findings and outcome.findings[0].kind == "launch-limit":
        problem = outcome.findings[0].headline
        key = "grid" if "grid." in problem else "shared_bytes" if "shared" in problem else "block"
        if key in file.keys:
            outcome.findings = [replace(outcome.findings[0], place=Place(str(file.path), file.keys[key].line))]
    if outcome.findings or outcome.unfinished:
        return outcome
    for output in outcome.arguments:
        view = arguments.views[output.buffer]
        if view.role == "out" and outcome.is_whole and (gap := first_gap(view, output.buffer)):
            outcome.gaps[output.buffer] = unwritten(program, output, gap)
    outcome.findings = list(outcome.gaps.values())[:1]
    outcome.arguments, outcome.gaps = [], {}  # frees the buffers
    return outcome
