"""Finds the branches that only choose among values, as `a > b ? a : b` does."""

from lt_harness.sim.ir import Instruction, KernelFunction, Operation

_MOST_BLOCKS = 32
_ONLY_STEERS = (Operation.JUMP, Operation.BRANCH, Operation.SWITCH, Operation.ASSIGN)
_ACTS_BESIDES_ITS_RESULT = (
    *(Operation.BARRIER, Operation.BALLOT, Operation.ACTIVE_LANES, Operation.SHUFFLE),
    *(Operation.UPDATE, Operation.UNSUPPORTED),
)


def meeting_points(function: KernelFunction) -> dict[Instruction, str]:
    """Returns, for each branch whose ways do nothing but compute, the label of the block in which they meet."""
    order = {label: number for number, label in enumerate(_reverse_postorder(function))}
    pure = {label for label, block in function.blocks.items() if not any(map(_has_an_effect, block))}

    def meeting_point(start: str) -> str | None:
        frontier, label = set[str](), start
        for _ in range(_MOST_BLOCKS):
            if any(order[successor] <= order[label] for successor in function.successors(label)):  # a loop
                return None
            frontier.update(function.successors(label))
            label = min(frontier, key=lambda each: order[each])
            frontier.remove(label)
            if not frontier:
                return label
            if label not in pure:
                return None
        return None

    branches = (instruction for instruction in function.instructions if instruction.op is Operation.BRANCH)
    return {branch: label for branch in branches if (label := meeting_point(branch.block))}


def _has_an_effect(instruction: Instruction) -> bool:
    return instruction.op in _ACTS_BESIDES_ITS_RESULT or not (instruction.result or instruction.op in _ONLY_STEERS)


def _reverse_postorder(function: KernelFunction) -> list[str]:
    """Each block comes before its successors, apart from the header of its loop."""
    entry = next(iter(function.blocks))
    path, seen, finished = [(entry, iter(function.successors(entry)))], {entry}, []
    while path:
        label, successors = path[-1]
        target = next((each for each in successors if each not in seen), None)
        if target is None:
            finished.append(label)
            path.pop()
        else:
            seen.add(target)
            path.append((target, iter(function.successors(target))))
    return finished[::-1]
