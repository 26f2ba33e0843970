"""Finds a kernel's loops, and what the engine must know to skip through one or to prove it endless."""

from dataclasses import dataclass
from typing import NamedTuple

from lt_harness.sim.analysis.dataflow import ANYWHERE, ARITHMETIC, INTEGER_CASTS, Dataflow, accesses, closure, stores
from lt_harness.sim.engine.layout import LoopFlag
from lt_harness.sim.ir import Instruction, KernelFunction, Operand, Operation, TypeKind

_WARP_OPERATIONS = (
    Operation.BALLOT,
    Operation.ACTIVE_LANES,
    Operation.SYNC_WARP,
    Operation.SHUFFLE,
    Operation.MULTIPLY_FRAGMENTS,
)
_NAMED_BARRIERS = (Operation.NAMED_BARRIER, Operation.ARRIVE)
_CONDITIONAL = (Operation.BRANCH, Operation.SWITCH)
_COMBINES_CONDITIONS = (Operation.BRANCH, Operation.PHI, Operation.AND, Operation.OR, Operation.XOR)
_KEEPS_LINEAR = (*ARITHMETIC, *INTEGER_CASTS, Operation.OFFSET)


class RunningSum(NamedTuple):
    phi: Instruction
    addition: Instruction  # the first that feeds it


class LinearTest(NamedTuple):
    """A comparison whose operands each move by a fixed amount in an iteration."""

    comparison: Instruction
    ends_loop: bool


@dataclass
class Loop:
    """What engine/loops.h is told about a loop."""

    blocks: set[str]
    flags: LoopFlag
    induction_variables: list[Instruction]  # the phis that move by a fixed amount in each iteration
    sums: list[RunningSum]
    tests: list[LinearTest]
    controls: list[Instruction]  # the phis that decide its branches
    left_behind: list[Instruction]  # the phis that a skip cannot move on exactly
    exits: list[Instruction]  # the branches that can leave it


def find_loops(flow: Dataflow) -> dict[str, Loop]:
    """Returns each loop by the label of its header."""
    bodies = _loop_bodies(flow.function)
    facts = _KernelFacts(flow, bodies)
    return {header: _LoopAnalysis(flow, facts, header, blocks).loop() for header, blocks in bodies.items()}


def _loop_bodies(function: KernelFunction) -> dict[str, set[str]]:
    """Returns the blocks of each loop: those from which an edge back to its header can be reached."""
    predecessors: dict[str, list[str]] = {label: [] for label in function.blocks}
    for label in function.blocks:
        for successor in function.successors(label):
            predecessors[successor].append(label)
    bodies: dict[str, set[str]] = {}
    for latch, header in _back_edges(function):
        body = bodies.setdefault(header, {header})
        pending = [latch]
        while pending:
            label = pending.pop()
            if label not in body:
                body.add(label)
                pending += predecessors[label]
    return bodies


def _back_edges(function: KernelFunction) -> list[tuple[str, str]]:
    """Returns the edges by which a depth-first walk comes back to a block on its own path."""
    entry = next(iter(function.blocks))
    path = {entry: iter(function.successors(entry))}  # each block, with the successors that are left to try
    seen = {entry}
    edges = []
    while path:
        label = next(reversed(path))
        target = next(path[label], None)
        if target is None:
            del path[label]
        elif target in path:
            edges.append((label, target))
        elif target not in seen:
            seen.add(target)
            path[target] = iter(function.successors(target))
    return edges


def _with_op(op: Operation, instructions: list[Instruction]) -> list[Instruction]:
    return [instruction for instruction in instructions if instruction.op is op]


def _polls(instruction: Instruction) -> bool:
    return instruction.op in (Operation.LOAD, Operation.UPDATE) and (instruction.volatile or instruction.atomic)


class _KernelFacts:
    """What is worked out once for the whole kernel, so that the work for each loop depends only on that loop."""

    def __init__(self, flow: Dataflow, bodies: dict[str, set[str]]) -> None:
        instructions = flow.function.instructions
        self.block_order = {label: number for number, label in enumerate(flow.function.blocks)}
        self.leads_to_address = closure(_with_op(Operation.OFFSET, instructions), flow.producers)
        self.leads_to_comparison = closure(_with_op(Operation.COMPARE, instructions), flow.producers)
        # A value that leaves the outermost loop around a block never comes back to that block.
        self.outermost_loop = {label: body for body in sorted(bodies.values(), key=len) for label in body}


class _LoopAnalysis:
    def __init__(self, flow: Dataflow, facts: _KernelFacts, header: str, blocks: set[str]) -> None:
        self._flow = flow
        self._function = flow.function
        self._facts = facts
        self._blocks = blocks
        self._nest = facts.outermost_loop[header]
        labels = sorted(blocks, key=lambda label: facts.block_order[label])
        self._body = [instruction for label in labels for instruction in self._function.blocks[label]]
        self._phis = _with_op(Operation.PHI, self._function.blocks[header])

        self._bases_written: set[str] = set()
        self._bases_read: set[str] = set()
        for instruction in self._body:
            for pointer, writes in accesses(instruction):
                bases = self._bases_written if writes else self._bases_read
                bases.update(flow.bases(pointer))

        self._varying = closure([*self._phis, *filter(self._may_change, self._body)], self._dependents)
        self._induction_variables = [phi for phi in self._phis if self._is_induction_variable(phi)]
        self._linear: dict[Instruction, bool] = {}

    def loop(self) -> Loop:
        branches = [instruction for instruction in self._body if instruction.op in _CONDITIONAL]
        exits = [branch for branch in branches if self._is_exit(branch)]
        deciding = closure(exits, self._conditions)
        controlling = closure(branches, self._producers_inside)
        comparisons = [comparison for comparison in _with_op(Operation.COMPARE, self._body) if not comparison.lanes]
        tests = [
            LinearTest(comparison, ends_loop=comparison in deciding)
            for comparison in comparisons
            if comparison in self._varying and all(map(self._is_linear, comparison.operands))
        ]
        carried = [phi for phi in self._phis if phi not in self._induction_variables and self._flow.users(phi)]

        # The threads that meet at a named barrier may be in different loops, which could not skip together.
        has_named_barrier = any(instruction.op in _NAMED_BARRIERS for instruction in self._body)
        is_skippable = self._has_predictable_end(deciding, tests) and not has_named_barrier
        properties = {
            LoopFlag.SKIPPABLE: is_skippable,
            LoopFlag.BLOCK_WAITS: bool(_with_op(Operation.BARRIER, self._body)),
            LoopFlag.WARP_WAITS: any(instruction.op in _WARP_OPERATIONS for instruction in self._body),
            LoopFlag.INDEPENDENT: not carried and self._only_writes_outputs(),
            LoopFlag.FILLS_ARRAY: self._fills_array(),
            LoopFlag.CLOSED: not any(map(self._may_change, controlling)),
            LoopFlag.POLLS: any(map(_polls, closure(exits, self._producers_inside))),
        }
        return Loop(
            blocks=self._blocks,
            flags=LoopFlag(sum(flag for flag, holds in properties.items() if holds)),
            induction_variables=self._induction_variables,
            sums=[RunningSum(phi, addition) for phi in carried if (addition := self._addition_to_sum(phi))],
            tests=tests,
            controls=[phi for phi in self._phis if phi in controlling],
            left_behind=carried if is_skippable else [],
            exits=exits,
        )

    def _is_exit(self, branch: Instruction) -> bool:
        """Says whether a branch can leave the loop other than to trap."""
        outside = [label for label in branch.labels if label not in self._blocks]
        return any(self._function.blocks[label][-1].op is not Operation.UNREACHABLE for label in outside)

    def _has_predictable_end(self, deciding: set[Instruction], tests: list[LinearTest]) -> bool:
        """Says whether linear tests alone decide when the loop ends."""
        if not any(test.ends_loop for test in tests) or not deciding.isdisjoint(self._phis):
            return False
        linear = {test.comparison for test in tests}
        return all(part.op in _COMBINES_CONDITIONS or part in linear for part in deciding & self._varying)

    def _only_writes_outputs(self) -> bool:
        written = self._bases_written
        return all(map(self._flow.is_buffer, written)) and written.isdisjoint(self._bases_read)

    def _producers_inside(self, instruction: Instruction) -> list[Instruction]:
        return [producer for producer in self._flow.producers(instruction) if producer.block in self._blocks]

    def _users_in(self, blocks: set[str], instruction: Instruction) -> list[Instruction]:
        return [user for user in self._flow.users(instruction) if user.block in blocks]

    def _conditions(self, instruction: Instruction) -> list[Instruction]:
        """Returns what decides a branch, up to its comparisons and through the phis that `&&` and `||` become."""
        if instruction.op is Operation.COMPARE:
            return []
        conditions = self._producers_inside(instruction)
        if instruction.op is Operation.PHI:
            ends = [self._function.blocks[label][-1] for label in instruction.labels if label in self._blocks]
            conditions += [end for end in ends if end.op in _CONDITIONAL]
        return conditions

    def _dependents(self, instruction: Instruction) -> list[Instruction]:
        if instruction.op not in _CONDITIONAL:
            return self._users_in(self._blocks, instruction)
        # A branch chooses among the values of the phis that follow it.
        nearby = list(instruction.labels)
        for target in instruction.labels:
            nearby += self._function.successors(target)
        blocks = [self._function.blocks[label] for label in nearby if label in self._blocks]
        return [phi for block in blocks for phi in _with_op(Operation.PHI, block)]

    def _may_change(self, instruction: Instruction) -> bool:
        """Says whether an instruction can give another result for the same operands."""
        if instruction.op is not Operation.LOAD:
            return instruction.op in (Operation.BARRIER, Operation.UPDATE, *_WARP_OPERATIONS)
        read, written = self._flow.bases(instruction.operands[0]), self._bases_written
        may_alias = ANYWHERE in written or (ANYWHERE in read and bool(written)) or not written.isdisjoint(read)
        return may_alias or _polls(instruction)

    def _next_values(self, phi: Instruction) -> list[Operand]:
        """Returns what a phi of the header may become in the next iteration."""
        return [value for value, label in zip(phi.operands, phi.labels, strict=True) if label in self._blocks]

    def _is_invariant(self, operand: Operand) -> bool:
        return self._function.definition(operand) not in self._varying

    def _is_fixed_step(self, operand: Operand) -> bool:
        """The engine moves all the lanes of a tile by one step, so that must be a scalar."""
        definition = self._function.definition(operand)
        return definition is None or (definition not in self._varying and definition.lanes <= 1)

    def _is_induction_variable(self, phi: Instruction) -> bool:
        return all(self._is_phi_plus_invariant(phi, value) for value in self._next_values(phi))

    def _is_phi_plus_invariant(self, phi: Instruction, value: Operand) -> bool:
        definition = self._function.definition(value)
        if definition is None:
            return False
        if definition is phi:
            return phi.type.kind is not TypeKind.FLOAT
        if definition.op in INTEGER_CASTS:
            return self._is_phi_plus_invariant(phi, definition.operands[0])
        if definition.op not in (Operation.ADD, Operation.SUBTRACT, Operation.OFFSET):
            return False
        left, right = definition.operands
        if self._is_fixed_step(right) and self._is_phi_plus_invariant(phi, left):
            return True
        return definition.op is Operation.ADD and self._is_fixed_step(left) and self._is_phi_plus_invariant(phi, right)

    def _is_linear(self, operand: Operand) -> bool:
        definition = self._function.definition(operand)
        if definition is None or definition not in self._varying or definition in self._induction_variables:
            return True
        if definition.op is Operation.MULTIPLY and not any(map(self._is_invariant, definition.operands)):
            return False
        if definition.op is Operation.SHIFT_LEFT and not self._is_invariant(definition.operands[1]):
            return False
        if definition not in self._linear:
            self._linear[definition] = definition.op in _KEEPS_LINEAR and all(map(self._is_linear, definition.operands))
        return self._linear[definition]

    def _addition_to_sum(self, phi: Instruction) -> Instruction | None:
        """Returns the addition by which a phi grows, if the total is never reset and steers nothing."""

        def grown(total: Instruction) -> list[Instruction]:
            return [user for user in self._users_in(self._blocks, total) if user.op in (Operation.PHI, Operation.ADD)]

        totals = closure([phi], grown)
        next_values = self._next_values(phi)
        cycle = closure(self._flow.definitions(next_values), lambda total: totals & set(self._producers_inside(total)))
        additions = [addition for addition in _with_op(Operation.ADD, self._body) if addition in cycle]
        merged_values = [value for merge in cycle - {phi} if merge.op is Operation.PHI for value in merge.operands]
        never_resets = totals.issuperset(map(self._function.definition, [*next_values, *merged_values]))
        return additions[0] if additions and never_resets and not self._steers(phi) else None

    def _steers(self, phi: Instruction) -> bool:
        """Says whether a phi leads to an address, or to a comparison within the loop."""
        if phi in self._facts.leads_to_address:
            return True
        if phi not in self._facts.leads_to_comparison:
            return False
        affected = closure([phi], lambda value: self._users_in(self._nest, value))
        return any(user.op is Operation.COMPARE and user.block in self._blocks for user in affected)

    def _fills_array(self) -> bool:
        """Says whether the loop steps through one of the kernel's own arrays, storing as it goes."""
        flow = self._flow
        pointers = [pointer for _, pointer in stores(self._body) if not all(map(flow.is_buffer, flow.bases(pointer)))]
        if not pointers:
            return False

        def onward(value: Instruction) -> list[Instruction]:
            return [user for user in self._users_in(self._nest, value) if user.op is not Operation.LOAD]

        moving = closure(self._induction_variables, onward)
        return not moving.isdisjoint(flow.definitions(pointers))
