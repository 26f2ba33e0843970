"""Turns a function of the IR into the engine's instructions."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lt_harness.errors import CompileError
from lt_harness.model.tensors import Array
from lt_harness.sim import opcodes
from lt_harness.sim.analysis.choices import meeting_points
from lt_harness.sim.analysis.dataflow import Dataflow
from lt_harness.sim.analysis.float_sums import HALF_BITS, FloatSum, find_float_sums
from lt_harness.sim.analysis.idioms import Idioms
from lt_harness.sim.analysis.loops import Loop, find_loops
from lt_harness.sim.analysis.signals import find_work_counter
from lt_harness.sim.analysis.sites import find_sites, nesting_depths, symbol_of
from lt_harness.sim.assembly import SCRATCH, Assembly, EngineInstruction
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.layout import Flag, LoopFlag, Op, Promise, Space
from lt_harness.sim.ir import (
    Instruction,
    KernelFunction,
    KernelInput,
    Operand,
    Operation,
    Overflow,
    Predicate,
    TypeKind,
    Unsupported,
)
from lt_harness.sim.memory_use import MemoryUse
from lt_harness.sim.program import KernelParameter, OwnArray, Program, Site

_PRESET = (Operation.COORDINATE, Operation.TILE)
# An index may pass through these functions of libm, so the engine works out their true values in doubles too.
_CARRY_INDICES = ("floor", "ceil", "trunc", "round", "rint", "nearbyint", "fabs", "fmin", "fmax", "fmod", "sqrt", "fma")
_LOOP_STATE_REGISTERS = 3


def translate(function: KernelFunction) -> Program:
    """An instruction that sim lacks stops a launch that reaches it. Anything else that it lacks raises CompileError."""
    translator = _Translator(function)
    try:
        return translator.program()
    except Unsupported as what:
        place = translator.site.place
        if place is None:
            raise CompileError(f"sim does not support {what}") from None
        raise CompileError(
            f"{place.file}:{place.line}: sim does not support {what}\n    {place.text.strip()}"
        ) from None


class _Test(NamedTuple):
    """A comparison of integers, as one of the engine's three."""

    op: Op
    a: Operand
    b: Operand
    negated: bool


def _test(predicate: Predicate, instruction: Instruction) -> _Test:
    a, b = instruction.operands
    less = Op.LESS if instruction.signed else Op.BELOW
    return {
        Predicate.EQUAL: _Test(Op.EQUAL, a, b, negated=False),
        Predicate.NOT_EQUAL: _Test(Op.EQUAL, a, b, negated=True),
        Predicate.LESS: _Test(less, a, b, negated=False),
        Predicate.AT_LEAST: _Test(less, a, b, negated=True),
        Predicate.GREATER: _Test(less, b, a, negated=False),
        Predicate.AT_MOST: _Test(less, b, a, negated=True),
    }[predicate]


def _edge_label(source: str, target: str) -> str:
    return f"{source}>{target}"


class _Translator:
    def __init__(self, function: KernelFunction) -> None:
        self.site = Site(None)  # for the engine instructions that come next
        self._function = function
        self._flow = Dataflow(function)
        self._idioms = Idioms(self._flow)
        self._loops = find_loops(self._flow)
        loops = self._loops.values()
        self._memory_use = MemoryUse(function, self._flow, loops)
        self._loop_exits = {test.comparison for loop in loops for test in loop.tests if test.ends_loop}
        self._float_sums = {each.addition: each for each in find_float_sums(self._flow, self._loops)}
        self._meeting_points = meeting_points(function)
        self._depths = nesting_depths(function)

        self._assembly = Assembly(function.globals)
        self._math_functions: list[str | None] = []
        self._site_numbers: dict[Instruction, int] = {}
        self._edges_with_moves: list[tuple[str, str]] = []
        self._loop_instructions: dict[str, EngineInstruction] = {}
        self._choices: list[tuple[EngineInstruction, str]] = []  # branches, each with the block where its ways meet
        self._loop_states = {header: self._new_loop_state(loop) for header, loop in self._loops.items()}
        self._fresh_loop_state = self._assembly.new_register(0, layout.FIRST_LOOP_VISIT)

    def program(self) -> Program:
        function, assembly = self._function, self._assembly
        for instruction in function.instructions:
            if instruction.coordinate is not None:
                assembly.bind(instruction.result, instruction.coordinate * layout.VALUE.itemsize)
            elif instruction.op is Operation.TILE:
                assembly.bind(instruction.result, assembly.constant_tile(instruction.numbers))
            elif instruction.lanes > 1 and instruction.result:
                assembly.bind(instruction.result, assembly.new_tile(instruction.lanes))
        self._emit(Op.MOVE)  # does nothing: site 0 stands for the arguments
        parameters = [self._parameter(parameter) for parameter in function.inputs]
        labels = list(function.blocks)
        for label, next_label in itertools.zip_longest(labels, labels[1:]):
            self._translate_block(label, next_label)
        for source, target in self._edges_with_moves:
            assembly.mark(_edge_label(source, target))
            self._take_edge(source, target, next_label=None)
        loop_table = self._loop_table()
        float_sums = np.array([self._float_sum_row(each) for each in self._float_sums.values()], layout.FLOAT_SUM)
        work_counter = find_work_counter(self._flow, self._loops.values())
        limits = find_sites(self._flow, self._idioms)
        tile_memory = assembly.allocate_tiles()

        places = [parameter.place for parameter in parameters]
        places += [instruction.place for instruction in function.instructions]
        return Program(
            code=assembly.code(),
            sites=[instruction.site for instruction in assembly.instructions],
            registers=assembly.registers(),
            loops=loop_table,
            functions=self._math_functions,
            arrays=assembly.arrays,
            parameters=parameters,
            shared_grain=self._memory_use.shared_grain(),
            polls=any(LoopFlag.POLLS in loop.flags for loop in self._loops.values()),
            keeps_pointers_in_buffers=self._memory_use.steering.keeps_pointers_in_buffers(),
            takes_tickets=self._flow.takes_tickets(),
            place=next((place for place in places if place), None),
            variables=self._memory_use.device_variables(assembly.array_numbers),
            wording=function.wording,
            tile_memory=tile_memory,
            float_sums=float_sums,
            ticket_site=self._site_numbers[work_counter] if work_counter else 0,
            most_threads=function.most_threads,
            site_limits={
                self._site_numbers[each]: limit for each, limit in limits.items() if each in self._site_numbers
            },
        )

    def _emit(self, op: Op, *, to: int = 0, a: int = 0) -> EngineInstruction:
        emitted = EngineInstruction(op, self.site, to=to, a=a)
        self._assembly.instructions.append(emitted)
        return emitted

    def _emit_for(
        self, instruction: Instruction, op: Op, operands: Sequence[Operand], *, extra: int = 0, constant: int = 0
    ) -> EngineInstruction:
        """Emits an engine instruction that has this one's result, width and flags."""
        register = self._assembly.register
        a, b, c = (register(operand) for operand in [*operands, 0, 0, 0][:3])
        flags = self._idioms.flags(instruction)
        if instruction in self._loop_exits:
            flags |= Flag.ENDS_LOOP
        if instruction in self._float_sums:
            flags |= Flag.SUMS_FLOATS
        if instruction.lanes:
            self._prefix(instruction)
        to = register(instruction.result)
        emitted = EngineInstruction(op, self.site, instruction.bits, flags.value, to, a, b, c, extra, constant)
        self._site_numbers[instruction] = len(self._assembly.instructions)
        self._assembly.instructions.append(emitted)
        return emitted

    # Tiles

    def _prefix(self, instruction: Instruction) -> None:
        """Emits what tells the engine that the next instruction has lanes."""
        prefix = self._emit(Op.ATOMIC_TILE if instruction.op is Operation.UPDATE else Op.TILE)
        prefix.constant = instruction.lanes
        if instruction.numbers:
            prefix.a = self._assembly.constant_tile(instruction.numbers)
        elif len(instruction.operands) > 3:
            prefix.a = self._assembly.register(instruction.operands[3])

    def _update(self, atomic: Instruction) -> None:
        assert atomic.combines
        if atomic.combines in (Operation.MINIMUM, Operation.MAXIMUM):
            op, extra = Op.LESS if atomic.signed else Op.BELOW, int(atomic.combines is Operation.MAXIMUM)
        elif atomic.combines is Operation.ADD and atomic.bits == 32:
            op, extra = Op.COUNT, 0
        else:
            op, extra = opcodes.UPDATES[atomic.combines], atomic.small_float or 0
        self._emit_for(atomic, op, atomic.operands, extra=extra, constant=atomic.alignments[0])

    def _promise(self, promise: Instruction) -> None:
        """A broken one marks the value's own register, so it is not checked where that is set only once."""
        definition = self._function.definition(promise.operands[0])
        if promise.promise is Promise.ASSUMED or (definition and definition.op not in _PRESET):
            self._emit_for(promise, Op.PROMISE, promise.operands, extra=promise.promise or 0, constant=promise.stride)

    def _move(self, to: int, origin: int) -> None:
        if lanes := self._assembly.lanes_of(to):
            self._emit(Op.TILE).constant = lanes
        self._emit(Op.MOVE, to=to, a=origin)

    # Parameters

    def _parameter(self, parameter: KernelInput) -> KernelParameter:
        slot = self._assembly.register(parameter.value) // layout.VALUE.itemsize
        if parameter.by_value:
            slot = self._copy_struct(parameter)
        return self._memory_use.of_parameter(parameter, slot)

    def _copy_struct(self, parameter: KernelInput) -> int:
        """Gives each thread a copy that it may change, and returns the number of the array that the launch fills."""
        assembly, name, size = self._assembly, parameter.field.name, parameter.field.type.size
        passed = assembly.add_array(OwnArray(name, Space.STATIC, size))
        own = assembly.add_array(OwnArray(name, Space.LOCAL, size))
        assembly.bind(parameter.value, assembly.array_register(own))
        copy = self._emit(Op.COPY, a=assembly.array_register(own))
        copy.b = assembly.array_register(passed)
        copy.c = assembly.register(size)
        copy.extra = copy.constant = 1  # the alignments
        return passed

    # Instructions

    def _translate_block(self, label: str, next_label: str | None) -> None:
        block = self._function.blocks[label]
        self._assembly.mark(label)
        if label in self._loops:
            places = (instruction.place for instruction in reversed(block) if instruction.place)
            self.site = Site(next(places, self.site.place))
            self._loop_instructions[label] = self._emit(Op.LOOP, to=self._loop_states[label])
        for instruction in block:
            variable = self._function.variables.get(instruction.result)
            place, traits = instruction.place or self.site.place, self._idioms.traits(instruction)
            depth = self._depths.get(instruction, 0)
            self.site = Site(place, variable, traits, symbol_of(instruction), depth, instruction.in_library)
            try:
                if max(instruction.type.bits, instruction.operand_type.bits) > 64:
                    raise Unsupported(instruction.message or "integers of this width")
                self._translate(instruction, next_label)
            except Unsupported as what:
                self.site = Site(self.site.place, unsupported=str(what))
                self._emit(Op.TRAP)

    def _translate(self, instruction: Instruction, next_label: str | None) -> None:
        operands = instruction.operands
        match instruction.op:
            case operation if operation in opcodes.COMPUTATIONS:
                self._computation(instruction)
            case operation if operation in opcodes.DIRECT:
                self._emit_for(instruction, opcodes.DIRECT[operation], operands)
            case Operation.PHI | Operation.COORDINATE | Operation.TILE:
                pass  # the edges into its block set a phi's register, and the engine sets the others
            case Operation.SELECT | Operation.DOT:
                op = Op.SELECT if instruction.op is Operation.SELECT else Op.DOT
                self._emit_for(instruction, op, operands, extra=instruction.type.kind is TypeKind.FLOAT)
            case Operation.WIDEN | Operation.NARROW:
                op = Op.WIDEN if instruction.op is Operation.WIDEN else Op.NARROW
                self._emit_for(
                    instruction, op, operands, extra=instruction.toward_zero, constant=instruction.small_float or 0
                )
            case Operation.UPDATE:
                self._update(instruction)
            case Operation.PROMISE:
                self._promise(instruction)
            case Operation.ASSERT:
                self.site = Site(self.site.place, trap_message=instruction.message)
                self._emit_for(instruction, Op.TRAP, operands)
            case Operation.COMPARE:
                if not self._is_fused_with_branch(instruction):
                    test = _test(instruction.predicate, instruction)
                    self._compare(instruction, test.op, [test.a, test.b]).extra = test.negated
            case Operation.FLOAT_COMPARE:
                self._compare(instruction, Op.FCOMPARE, operands).extra = instruction.predicate.value
            case Operation.MINIMUM | Operation.MAXIMUM:
                self._extreme(instruction)
            case Operation.MATH:
                self._math(instruction)
            case Operation.ASSIGN:
                self._assign(instruction)
            case Operation.LOCAL_ARRAY:
                self._local_array(instruction)
            case Operation.OFFSET:
                self._offset(instruction)
            case Operation.LOAD | Operation.STORE:
                self._load_or_store(instruction)
            case Operation.COPY:
                to_alignment, from_alignment = instruction.alignments
                self._emit_for(instruction, Op.COPY, operands, constant=to_alignment, extra=from_alignment)
            case Operation.FILL:
                self._emit_for(instruction, Op.FILL, operands, constant=instruction.alignments[0], extra=1)
            case Operation.COUNT:
                self._emit_for(instruction, Op.COUNT, operands, extra=instruction.type.kind is TypeKind.FLOAT)
            case Operation.ACTIVE_LANES:
                self._emit_for(instruction, Op.ACTIVE_LANES, [0, 1])  # a ballot in which every lane votes
            case Operation.TRAP | Operation.UNREACHABLE:
                self.site = Site(self.site.place, trap_message=instruction.message)
                self._emit(Op.TRAP)
            case Operation.JUMP:
                self._take_edge(instruction.block, instruction.labels[0], next_label)
            case Operation.BRANCH:
                self._branch(instruction)
            case Operation.SWITCH:
                self._switch(instruction, next_label)
            case _:
                raise Unsupported(instruction.message or f"the operation {instruction.op.name}")

    def _computation(self, instruction: Instruction) -> None:
        op, source_bits = opcodes.COMPUTATIONS[instruction.op], instruction.operand_type.bits
        if instruction.signed:
            op = opcodes.SIGNED_FORMS.get(op, op)
        if op is Op.TRUNC and instruction.type.bits == 1:  # a bool is held as 0 or 1, not sign-extended
            self._emit_for(instruction, Op.AND, [instruction.operands[0], 1]).bits = source_bits
        elif op is Op.AS_SIGNED and source_bits == 1:
            self._emit_for(instruction, Op.SUB, [0, instruction.operands[0]], extra=source_bits)
        elif (mask := self._idioms.short_mask(instruction)) is not None:
            self._short_mask(instruction, mask)
        elif not self._is_fused_with_offsets(instruction):
            self._emit_for(instruction, op, instruction.operands, extra=source_bits)

    def _short_mask(self, instruction: Instruction, meant_mask: Operand) -> None:
        """Gives the same bits as `offset & ~31u`, by way of the narrowing that it is."""
        self.site = self.site._replace(symbol="&", is_short_mask=True)
        scratch = self._assembly.register(SCRATCH)
        narrowing = self._emit_for(instruction, Op.TRUNC, instruction.operands[:1], extra=64)
        narrowing.to, narrowing.bits = scratch, 32
        self._emit_for(instruction, Op.ZEXT, [SCRATCH], extra=32).to = scratch
        self._emit_for(instruction, Op.AND, [SCRATCH, meant_mask])
        self._site_numbers[instruction] -= 2  # the narrowing stands for the three

    def _compare(self, comparison: Instruction, op: Op, operands: Sequence[Operand]) -> EngineInstruction:
        emitted = self._emit_for(comparison, op, operands)
        emitted.bits = comparison.operand_type.bits
        return emitted

    def _extreme(self, instruction: Instruction) -> None:
        test = _test(Predicate.LESS if instruction.op is Operation.MINIMUM else Predicate.GREATER, instruction)
        scratch = self._assembly.register(SCRATCH)
        self._emit_for(instruction, test.op, [test.a, test.b]).to = scratch
        self._emit_for(instruction, Op.SELECT, [SCRATCH, *instruction.operands])

    def _math(self, instruction: Instruction) -> None:
        name = instruction.callee
        double_form = name.removesuffix("f") if instruction.type.bits == 32 else name
        arity = 0 if double_form == "ldexp" else len(instruction.operands)  # 0 stands for a float and an int
        self._emit_for(instruction, Op.CALL, instruction.operands, extra=len(self._math_functions), constant=arity)
        self._math_functions += [name, double_form if double_form in _CARRY_INDICES else None]

    def _assign(self, assignment: Instruction) -> None:
        """Reads a value as signed from here on, unless it is known to fit."""
        (value,) = assignment.operands
        if not isinstance(value, str):
            return
        definition = self._function.definition(value)
        if definition and (definition.overflow is Overflow.UNDEFINED or definition.op is Operation.COORDINATE):
            return
        self.site = Site(assignment.place, symbol=symbol_of(assignment), assigned_to=assignment.variable)
        register = self._assembly.register(value)
        self._emit_for(assignment, Op.AS_SIGNED, [value]).to = register

    def _local_array(self, instruction: Instruction) -> None:
        variable = self._function.variables.get(instruction.result)
        name = variable.name if variable else instruction.result.removeprefix("%")
        number = self._assembly.add_array(OwnArray(name, Space.LOCAL, instruction.size))
        self._assembly.bind(instruction.result, self._assembly.array_register(number))

    def _offset(self, instruction: Instruction) -> None:
        pointer, index = instruction.operands
        extension = self._function.definition(index)
        if extension and self._is_fused_with_offsets(extension):
            index = extension.operands[0]
        self._emit_for(instruction, Op.OFFSET, [pointer, index], constant=instruction.stride)

    def _load_or_store(self, instruction: Instruction) -> None:
        op = Op.LOAD if instruction.op is Operation.LOAD else Op.STORE
        size, (alignment,) = instruction.bits // 8, instruction.alignments
        has_fast_path = instruction.bits in (8, 16, 32, 64) and alignment >= size
        self._emit_for(instruction, op, instruction.operands, extra=size if has_fast_path else 0, constant=alignment)

    def _is_fused_with_offsets(self, instruction: Instruction) -> bool:
        """Says whether this is a sign extension that the engine's OFFSET can do itself."""
        if instruction.op is not Operation.EXTEND or not instruction.signed or instruction.operand_type.bits == 1:
            return False
        return all(user.op is Operation.OFFSET for user in self._flow.users(instruction))

    def _is_fused_with_branch(self, instruction: Instruction) -> bool:
        """Says whether this is a comparison that its branch can do itself."""
        users = self._flow.users(instruction)
        if instruction.op is not Operation.COMPARE or len(users) != 1:
            return False
        return users[0].op is Operation.BRANCH and users[0].block == instruction.block

    # Control flow

    def _branch(self, branch: Instruction) -> None:
        if_true, if_false = (self._edge(branch.block, label) for label in branch.labels)
        condition = self._function.definition(branch.operands[0])
        if not condition or not self._is_fused_with_branch(condition):
            emitted = self._emit_for(branch, Op.IF, branch.operands)
            emitted.targets = (if_true, if_false)
        else:
            test = _test(condition.predicate, condition)
            self.site = Site(condition.place or self.site.place)
            emitted = self._compare(condition, opcodes.BRANCHES[test.op], [test.a, test.b])
            emitted.targets = (if_false, if_true) if test.negated else (if_true, if_false)
        if branch in self._meeting_points:
            self._choices.append((emitted, self._meeting_points[branch]))

    def _switch(self, switch: Instruction, next_label: str | None) -> None:
        value, *cases = switch.operands
        default, *targets = switch.labels
        for number, (case, target) in enumerate(zip(cases, targets, strict=True)):
            next_case = f"{switch.block}#{number}"
            if_equal = self._edge(switch.block, target)
            self._emit_for(switch, Op.IF_EQUAL, [value, case]).targets = (if_equal, next_case)
            self._assembly.mark(next_case)
        self._take_edge(switch.block, default, next_label)

    def _edge(self, source: str, target: str) -> str:
        """Returns the label to branch to. An edge that sets registers gets code of its own, after the last block."""
        if not self._moves(source, target):
            return target
        self._edges_with_moves.append((source, target))
        return _edge_label(source, target)

    def _moves(self, source: str, target: str) -> dict[int, int]:
        """Returns the registers that an edge sets, each with the register that its value comes from."""
        register = self._assembly.register
        moves = {}
        for phi in self._function.blocks[target]:
            if phi.op is Operation.PHI and self._flow.users(phi):
                destination = register(phi.result)
                moves[destination] = register(phi.operands[phi.labels.index(source)])
        if target in self._loops and source not in self._loops[target].blocks:
            moves[self._loop_states[target]] = self._fresh_loop_state
        return {destination: origin for destination, origin in moves.items() if destination != origin}

    def _take_edge(self, source: str, target: str, next_label: str | None) -> None:
        """Emits an edge's moves and its jump. The moves happen at once, so a cycle of them needs a spare register."""
        moves = self._moves(source, target)
        while moves:
            unread = next((destination for destination in moves if destination not in moves.values()), None)
            if unread is not None:
                self._move(unread, moves.pop(unread))
                continue
            saved = next(iter(moves))
            lanes = self._assembly.lanes_of(saved)
            scratch = self._assembly.new_tile(lanes) if lanes else self._assembly.register(SCRATCH)
            self._move(scratch, saved)
            moves = {destination: scratch if origin == saved else origin for destination, origin in moves.items()}
        if target != next_label:
            self._emit(Op.JUMP).targets = (target,)

    # Loops, as engine/loops.h lays them out

    def _new_loop_state(self, loop: Loop) -> int:
        """Returns the first of the registers that are the loop's own."""
        count = _LOOP_STATE_REGISTERS + len(loop.induction_variables) + len(loop.sums) + 2 * len(loop.tests)
        registers = [self._assembly.new_register(0, layout.FIRST_LOOP_VISIT) for _ in range(count)]
        return registers[0]

    def _loop_table(self) -> Array:
        register = self._assembly.register
        words: list[int] = []
        for header, loop in self._loops.items():
            self._loop_instructions[header].extra = len(words)
            words += [loop.flags, len(loop.induction_variables), len(loop.sums), len(loop.tests), len(loop.controls)]
            for phi in loop.induction_variables:
                words += [register(phi.result), phi.type.bits]
            for phi, addition in loop.sums:
                words += [register(phi.result), self._site_numbers[addition]]
            for comparison, ends_loop in loop.tests:
                test = _test(comparison.predicate, comparison)
                words += [register(test.a), register(test.b), test.op, comparison.operand_type.bits, ends_loop]
            words += [register(phi.result) for phi in loop.controls]
        for branch, label in self._choices:  # see branch_blindly in engine/dispatch.h
            chosen = [register(phi.result) for phi in self._function.blocks[label] if phi.op is Operation.PHI]
            branch.constant = len(words) + 1
            words += [self._assembly.destination(label), len(chosen), *chosen]
        return np.array(words, np.uint32)

    def _float_sum_row(self, found: FloatSum) -> tuple[int, ...]:
        register = self._assembly.register
        inner_loop, outer_loop = [*(self._loop_states[phi.block] for phi in found.carriers), 0, 0][:2]
        is_one_half = found.significant_bits == HALF_BITS and found.carriers and found.carriers[0].type.bits == 16
        words = (
            *(self._site_numbers[found.addition], found.significant_bits, found.total_operand),
            0 if found.pointer is None else register(found.pointer),
            register(found.carriers[0].result) if is_one_half else 0,
            *(inner_loop, outer_loop),
        )
        return words + (0,) * (len(layout.FLOAT_SUM.names or ()) - len(words))
