"""Keeps a value that sim does not model from deciding what a kernel does."""

from lt_harness.sim.analysis.dataflow import accesses, closure
from lt_harness.sim.ir import Instruction, KernelFunction, Operation

_STEERING = (Operation.OFFSET, Operation.FROM_SHARED, Operation.BRANCH, Operation.SWITCH)


def refuse_steering_unknowns(function: KernelFunction) -> None:
    """Makes an unsupported instruction of each unknown value that leads, in registers, to an address or a branch.

    One that differs from its stand-in only by rounding may do that.
    """

    def users(instruction: Instruction) -> list[Instruction]:
        return function.users.get(instruction.result, [])

    def steers(instruction: Instruction) -> bool:
        pointers = [access.pointer for user in users(instruction) for access in accesses(user)]
        return instruction.op in _STEERING or instruction.result in pointers

    for unknown in function.instructions:
        is_made_up = unknown.op is Operation.UNKNOWN and isinstance(unknown.operands[0], int)
        if is_made_up and any(map(steers, closure([unknown], users))):
            unknown.op = Operation.UNSUPPORTED
            unknown.message += " where its value decides an address or a branch"
