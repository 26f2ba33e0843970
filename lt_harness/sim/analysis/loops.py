"""Finds a kernel's loops, and what the engine must know to skip through one or to prove it endless."""

from dataclasses import dataclass, field

from lt_harness.sim.analysis.dataflow import ANYWHERE, ARITHMETIC, Dataflow, accesses, closure
from lt_harness.sim.cuda.reader import Function, Instruction
from lt_harness.sim.cuda.tokens import Operand
from lt_harness.sim.engine.layout import LoopFlag

WARP_CALLS = ("lt_ballot", "lt_active_lanes", "lt_sync_warp", "lt_shuffle32", "lt_shuffle64")
_EXTENSIONS = ("sext", "zext", "trunc")


@dataclass
class Loop:
    """See engine/loops.h."""

    blocks: set[str]
    flags: LoopFlag = field(default=LoopFlag(0))
    steppers: list[Instruction] = field(default_factory=list)
    sums: list[tuple[Instruction, Instruction]] = field(default_factory=list)  # a phi, and an add that feeds it
    tests: list[tuple[Instruction, bool]] = field(default_factory=list)  # a comparison, and whether it ends the loop
    controls: list[Instruction] = field(default_factory=list)
    left_behind: list[Instruction] = field(default_factory=list)  # the phis that a skip cannot move on exactly


def find_loops(flow: Dataflow) -> dict[str, Loop]:
    """By the label of each loop's header."""
    bodies = _bodies(flow.function)
    shared = _Shared(flow, bodies)
    return {header: _Analysis(flow, shared, header, blocks).loop() for header, blocks in bodies.items()}


class _Shared:
    """What is worked out once for the whole kernel, so that the work for each loop depends only on that loop."""

    def __init__(self, flow: Dataflow, bodies: dict[str, set[str]]) -> None:
        instructions = flow.function.instructions
        self.block_order = {label: number for number, label in enumerate(flow.function.blocks)}
        self.before_offset = closure((each for each in instructions if each.op == "offset"), flow.inputs)
        self.before_comparison = closure((each for each in instructions if each.op == "icmp"), flow.inputs)
        # A value that leaves the outermost loop around a block never comes back to that block.
        self.outermost = {label: body for body in sorted(bodies.values(), key=len) for label in body}


def _bodies(function: Function) -> dict[str, set[str]]:
    predecessors: dict[str, list[str]] = {label: [] for label in function.blocks}
    for label in function.blocks:
        for successor in function.successors(label):
            predecessors[successor].append(label)
    entry = next(iter(function.blocks))
    path, seen, bodies = {entry: iter(function.successors(entry))}, {entry}, dict[str, set[str]]()
    while path:
        label = next(reversed(path))
        target = next(path[label], None)
        if target is None:
            del path[label]
        elif target in path:
            body, pending = bodies.setdefault(target, {target}), [label]
            while pending:
                if (inside := pending.pop()) not in body:
                    body.add(inside)
                    pending += predecessors[inside]
        elif target not in seen:
            seen.add(target)
            path[target] = iter(function.successors(target))
    return bodies


class _Analysis:
    def __init__(self, flow: Dataflow, shared: _Shared, header: str, blocks: set[str]) -> None:
        self._flow, self._function, self._blocks = flow, flow.function, blocks
        self._shared, self._nest = shared, shared.outermost[header]
        labels = sorted(blocks, key=shared.block_order.__getitem__)
        self._body = [each for label in labels for each in self._function.blocks[label]]
        self._phis = [each for each in self._function.blocks[header] if each.op == "phi"]
        touched = [(flow.bases(pointer), writes) for each in self._body for pointer, writes in accesses(each)]
        self._written = {base for bases, writes in touched if writes for base in bases}
        self._read = {base for bases, writes in touched if not writes for base in bases}
        changing = (each for each in self._body if each in self._phis or self._may_change(each))
        self._varying = closure(changing, self._dependents)
        self._steppers = [phi for phi in self._phis if all(self._steps(phi, value) for value in self._carried(phi))]
        self._linear: dict[Instruction, bool] = {}

    def loop(self) -> Loop:
        loop = Loop(self._blocks, steppers=self._steppers)
        branches = [each for each in self._body if each.op in ("br", "switch") and each.operands]
        exits = [each for each in branches if not self._blocks.issuperset(each.labels)]
        exits = [each for each in exits if not self._only_traps(each)]
        deciding = closure(exits, lambda each: self._conditions(each) if each.op != "icmp" else ())
        linear = [each for each in self._body if each.op == "icmp" and all(map(self._is_linear, each.operands))]
        loop.tests = [(each, each in deciding) for each in linear if each in self._varying]
        opaque = [each for each in deciding & self._varying if each.op not in ("br", "phi", "and", "or", "xor")]
        if any(ends for _, ends in loop.tests) and set(opaque) <= set(linear) and deciding.isdisjoint(self._phis):
            loop.flags |= LoopFlag.SKIPPABLE
        carried = [phi for phi in self._phis if phi not in self._steppers and self._flow.users(phi)]
        loop.sums = [(phi, add) for phi in carried if (add := self._running_sum(phi))]
        loop.left_behind = carried if loop.flags & LoopFlag.SKIPPABLE else []

        controlling = closure(branches, self._inside_inputs)
        loop.controls = [phi for phi in self._phis if phi in controlling]
        calls = {each.detail for each in self._body if each.op == "call"}
        own_arrays = {base for base in self._written if not self._flow.is_buffer(base)}
        for flag, holds in (
            (LoopFlag.BLOCK_WAITS, "lt_barrier" in calls),
            (LoopFlag.WARP_WAITS, not calls.isdisjoint(WARP_CALLS)),
            (LoopFlag.INDEPENDENT, not carried and not own_arrays and self._written.isdisjoint(self._read)),
            (LoopFlag.FILLS_ARRAY, self._fills_array()),
            (LoopFlag.CLOSED, not any(map(self._may_change, controlling))),
            (LoopFlag.POLLS, any(map(_polls, closure(exits, self._inside_inputs)))),
        ):
            loop.flags |= flag if holds else 0
        return loop

    def _only_traps(self, branch: Instruction) -> bool:
        outside = [label for label in branch.labels if label not in self._blocks]
        return all(self._function.blocks[label][-1].op == "unreachable" for label in outside)

    def _inside_inputs(self, this: Instruction) -> list[Instruction]:
        return [each for each in self._flow.inputs(this) if each.block in self._blocks]

    def _branches_into(self, phi: Instruction) -> list[Instruction]:
        ends = [self._function.blocks[label][-1] for label in phi.labels if label in self._blocks]
        return [each for each in ends if each.operands]

    def _conditions(self, this: Instruction) -> list[Instruction]:
        """What decides a branch, looking through the phis that `&&` and `||` become."""
        return self._inside_inputs(this) + (self._branches_into(this) if this.op == "phi" else [])

    def _dependents(self, this: Instruction) -> list[Instruction]:
        if this.op in ("br", "switch"):  # it chooses among the values of the phis that follow
            nearby = [*this.labels, *(after for label in this.labels for after in self._function.successors(label))]
            return [
                each
                for label in nearby
                if label in self._blocks
                for each in self._function.blocks[label]
                if each.op == "phi"
            ]
        return self._users_in(self._blocks, this)

    def _users_in(self, blocks: set[str], instruction: Instruction) -> list[Instruction]:
        return [user for user in self._flow.users(instruction) if user.block in blocks]

    def _may_change(self, this: Instruction) -> bool:
        """Whether it can give another result for the same operands."""
        if this.op == "load":
            bases = self._flow.bases(this.operands[0])
            unknown = ANYWHERE in self._written or (ANYWHERE in bases and bool(self._written))
            return unknown or not self._written.isdisjoint(bases) or _polls(this)
        return this.detail in ("lt_barrier", *WARP_CALLS)

    def _carried(self, phi: Instruction) -> list[Operand]:
        return [value for value, label in zip(phi.operands, phi.labels, strict=True) if label in self._blocks]

    def _is_fixed(self, operand: Operand) -> bool:
        return self._function.definition(operand) not in self._varying

    def _steps(self, phi: Instruction, value: Operand) -> bool:
        """Whether the value is the phi plus an amount that stays the same."""
        this = self._function.definition(value)
        if this is phi or this is None:
            return this is phi and phi.type.kind != "float"
        if this.op in _EXTENSIONS:
            return self._steps(phi, this.operands[0])
        orders = {"add": (this.operands, this.operands[::-1]), "sub": (this.operands,), "offset": (this.operands,)}
        return any(self._is_fixed(amount) and self._steps(phi, rest) for rest, amount in orders.get(this.op, ()))

    def _is_linear(self, operand: Operand) -> bool:
        this = self._function.definition(operand)
        if this is None or this not in self._varying or this in self._steppers:
            return True
        if this.op == "mul" and not any(map(self._is_fixed, this.operands)):
            return False
        if this.op == "shl" and not self._is_fixed(this.operands[1]):
            return False
        if this not in self._linear:
            keeps = this.op in (*ARITHMETIC, *_EXTENSIONS, "offset")
            self._linear[this] = keeps and all(map(self._is_linear, this.operands))
        return self._linear[this]

    def _running_sum(self, phi: Instruction) -> Instruction | None:
        """The add by which the phi grows, if the total steers no address, and no branch within the loop."""
        chain = closure(
            [phi], lambda each: [user for user in self._users_in(self._blocks, each) if user.op in ("phi", "add")]
        )
        carried = [self._function.definition(value) for value in self._carried(phi)]
        cycle = closure(filter(None, carried), lambda each: chain.intersection(self._inside_inputs(each)))
        adds = [each for each in self._body if each in cycle and each.op == "add"]
        joined = (self._function.definition(v) for each in cycle - {phi} if each.op == "phi" for v in each.operands)
        never_resets = chain.issuperset(carried) and chain.issuperset(joined)
        return adds[0] if adds and never_resets and not self._steers(phi) else None

    def _steers(self, phi: Instruction) -> bool:
        if phi in self._shared.before_offset:
            return True
        if phi not in self._shared.before_comparison:
            return False
        affected = closure([phi], lambda each: self._users_in(self._nest, each))
        return any(each.op == "icmp" and each.block in self._blocks for each in affected)

    def _fills_array(self) -> bool:
        pointers = (pointer for each in self._body for pointer, writes in accesses(each) if writes)
        into_arrays = [pointer for pointer in pointers if not all(map(self._flow.is_buffer, self._flow.bases(pointer)))]
        if not into_arrays:
            return False
        moved = closure(self._steppers, lambda each: self._users_in(self._nest, each) if each.op != "load" else ())
        return any(made and made in moved and made.op != "load" for made in map(self._function.definition, into_arrays))


def _polls(this: Instruction) -> bool:
    return this.op == "load" and ("volatile" in this.words or "atomic" in this.words)
