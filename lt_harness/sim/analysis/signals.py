"""How the threads of a launch tell each other things through global memory: by atomics, flags and work counters."""

from collections.abc import Iterable

from lt_harness.sim.analysis.dataflow import INTEGER_CASTS, Dataflow, accesses, closure
from lt_harness.sim.analysis.loops import Loop
from lt_harness.sim.engine.layout import Flag, LoopFlag
from lt_harness.sim.ir import Instruction, Operation

_TESTS = (Operation.COMPARE, Operation.FLOAT_COMPARE, Operation.BRANCH)
_LEADS_TO_A_TEST = (*INTEGER_CASTS, Operation.AND, Operation.MOVE)


def access_flags(flow: Dataflow, instruction: Instruction) -> Flag:
    """Returns what engine/global_races.h asks about an access."""
    flags = Flag(0)
    pointers = [access.pointer for access in accesses(instruction)]
    if not pointers or all(map(flow.is_own, pointers)):
        return flags
    if any(map(flow.is_from_data, pointers)):
        flags |= Flag.SCATTERS
    if instruction.volatile:
        flags |= Flag.ATOMIC
    if (instruction.atomic or instruction.volatile) and flow.leaves_library(_onward(flow, instruction)):
        flags |= Flag.HEEDED
    if _is_like_flag(flow, instruction):
        flags |= Flag.LIKE_FLAG
    return flags


def find_work_counter(flow: Dataflow, loops: Iterable[Loop]) -> Instruction | None:
    """Returns the atomic by which a loop draws tickets from one counter in global memory, until they run out."""
    for loop in loops:
        if LoopFlag.SKIPPABLE in loop.flags:
            continue
        deciding = closure(loop.exits, flow.sources)
        for instruction in flow.function.instructions:
            if instruction.block in loop.blocks and instruction in deciding and _adds_to_counter(flow, instruction):
                return instruction
    return None


def _onward(flow: Dataflow, access: Instruction) -> list[Instruction]:
    """Triton's atomics are the user's own instructions, so only what follows them counts."""
    return flow.users(access) if access.result else []


def _is_like_flag(flow: Dataflow, access: Instruction) -> bool:
    if access.op is Operation.STORE:
        return not access.atomic and not flow.is_from_data(access.operands[1]) and _is_uniform(flow, access)
    if access.op is not Operation.LOAD or access.atomic:
        return False
    uses = closure(flow.users(access), lambda use: flow.users(use) if use.op in _LEADS_TO_A_TEST else [])
    return all(use.op in (*_TESTS, *_LEADS_TO_A_TEST) for use in uses)


def _is_uniform(flow: Dataflow, store: Instruction) -> bool:
    """Says whether every thread stores the same value."""
    parts = closure(flow.definitions(store.operands[1:2]), flow.producers)
    return not any(flow.is_position(part) or part.op in (Operation.LOAD, Operation.PHI) for part in parts)


def _adds_to_counter(flow: Dataflow, atomic: Instruction) -> bool:
    if not atomic.atomic or not atomic.result or flow.is_own(atomic.operands[0]):
        return False
    if atomic.op is Operation.UPDATE:
        return atomic.combines is Operation.ADD
    return any(user.in_library and user.op in (Operation.COUNT, Operation.ADD) for user in flow.users(atomic))
