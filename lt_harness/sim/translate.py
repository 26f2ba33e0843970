"""Turns a kernel's LLVM instructions into the engine's."""

import ctypes
import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from lt_harness.model.places import Place
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim.analysis.dataflow import ANYWHERE, Dataflow, accesses, closure
from lt_harness.sim.analysis.idioms import Intent
from lt_harness.sim.analysis.loops import Loop, find_loops
from lt_harness.sim.assembly import Assembly, Step
from lt_harness.sim.cuda.reader import Function, Instruction, unsupported
from lt_harness.sim.cuda.structs import read_field
from lt_harness.sim.cuda.tokens import Address, Operand, Unsupported
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.layout import Flag, LoopFlag, Op, Space
from lt_harness.sim.fields import Field
from lt_harness.sim.program import SHORT_MASK, DeviceVariable, KernelParameter, OwnArray, Program, Site

_PLAIN = {
    **{op.name.lower(): op for op in Op if Op.ADD <= op <= Op.UREM or Op.FADD <= op <= Op.FNEG},
    **{op.name.lower(): op for op in (Op.SELECT, Op.ZEXT, Op.TRUNC)},
    **dict.fromkeys(("sitofp", "uitofp"), Op.TO_FLOAT),
    **dict.fromkeys(("fptosi", "fptoui"), Op.TO_INTEGER),
    **dict.fromkeys(("fpext", "fptrunc"), Op.CONVERT),
    "sext": Op.AS_SIGNED,
    "ret": Op.RETURN,
}
_CALLS = {
    "lt_barrier": Op.BARRIER,
    "lt_ballot": Op.BALLOT,
    "lt_active_lanes": Op.ACTIVE_LANES,
    "lt_sync_warp": Op.SYNC_WARP,
    "lt_shuffle32": Op.SHUFFLE,
    "lt_shuffle64": Op.SHUFFLE,
    "lt_count_signed": Op.COUNT,
    "lt_count_unsigned": Op.COUNT,
    "lt_count_in_float": Op.COUNT,
    "__umulhi": Op.MUL_HIGH,
    "__umul64hi": Op.MUL_HIGH,
    "llvm.ctpop": Op.POP_COUNT,
    "llvm.ctlz": Op.LEADING_ZEROS,
    "llvm.cttz": Op.TRAILING_ZEROS,
    "llvm.bitreverse": Op.REVERSE_BITS,
    "llvm.expect": Op.MOVE,
}
_EXTREMES = {"llvm.smin": "slt", "llvm.smax": "sgt", "llvm.umin": "ult", "llvm.umax": "ugt"}
_ORDERS = ("eq", "gt", "ge", "lt", "le", "ne")  # counting up in FCOMPARE's bits
_FLOAT_PREDICATES = ("false", *(f"o{o}" for o in _ORDERS), "ord", "uno", *(f"u{o}" for o in _ORDERS), "true")
_CARRY_INDICES = ("floor", "ceil", "trunc", "round", "rint", "nearbyint", "fabs", "fmin", "fmax", "fmod", "sqrt", "fma")
_BRANCHES = {Op.EQUAL: Op.IF_EQUAL, Op.LESS: Op.IF_LESS, Op.BELOW: Op.IF_BELOW}
_LOOP_STATE_REGISTERS = 3


def translate(function: Function, signature: Sequence[Parameter]) -> Program:
    return _Translator(function).program(signature)


def _comparison(predicate: str, operands: Sequence[Operand]) -> tuple[Op, Operand, Operand, bool]:
    """As one of the engine's three, with whether to negate it."""
    a, b = operands if predicate[1:] not in ("gt", "le") else operands[::-1]
    return {"s": Op.LESS, "u": Op.BELOW}.get(predicate[0], Op.EQUAL), a, b, predicate.endswith("e")


class _Translator:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._flow = Dataflow(function)
        self._intent = Intent(self._flow)
        self._loops = find_loops(self._flow)
        self._left_behind = closure(
            (phi for loop in self._loops.values() for phi in loop.left_behind), self._flow.users
        )
        self._loop_exits = {test for loop in self._loops.values() for test, ends in loop.tests if ends}
        self._out = Assembly(function)
        self._functions: list[str | None] = []
        self._step_numbers: dict[Instruction, int] = {}
        self._edges: list[tuple[str, str]] = []  # those that need moves of their own
        self._counters = {header: self._loop_registers(loop) for header, loop in self._loops.items()}
        self._fresh_counter = self._out.new_register(0, layout.FIRST_LOOP_VISIT)
        self._site = Site(None)

    def program(self, signature: Sequence[Parameter]) -> Program:
        function, out = self._function, self._out
        for this in function.instructions:
            if this.detail == "lt_coordinate" and isinstance(which := this.operands[0], int):
                out.bind(this.result, which * layout.VALUE.itemsize)
        self._emit(Op.MOVE)  # does nothing: site 0 stands for the arguments
        parameters = [
            self._parameter(*each)
            for each in zip(function.parameters, signature, function.parameter_types, strict=True)
        ]
        loop_steps = {}
        for label, following in zip_longest(function.blocks, list(function.blocks)[1:]):
            out.labels[label] = len(out.steps)
            if label in self._loops:
                places = (each.place for each in reversed(function.blocks[label]) if each.place)
                self._site = Site(next(places, self._site.place))
                loop_steps[label] = self._emit(Op.LOOP, to=self._counters[label])
            for this in function.blocks[label]:
                place = this.place or self._site.place
                self._site = Site(place, function.variables.get(this.result), traits=self._intent.traits(this))
                try:
                    self._translate(this, following)
                except Unsupported as what:
                    raise unsupported(what, self._site.place) from None
        for source, target in self._edges:
            out.labels[f"{source}>{target}"] = len(out.steps)
            self._go(source, target, None)
        table: list[int] = []
        for header, loop in self._loops.items():
            loop_steps[header].extra = len(table)
            table += self._loop_words(loop)
        place = next(filter(None, [*(p.place for p in parameters), *(i.place for i in function.instructions)]), None)
        polls = any(loop.flags & LoopFlag.POLLS for loop in self._loops.values())
        sites = [step.site for step in out.steps]
        loops = np.array(table, np.uint32)
        return Program(
            out.code(),
            sites,
            out.registers(),
            loops,
            self._functions,
            out.arrays,
            parameters,
            self._shared_grain(),
            polls,
            self._flow.takes_tickets(),
            place,
            self._device_variables(),
        )

    def _device_variables(self) -> dict[str, DeviceVariable]:
        module, instructions = self._function.module, self._function.instructions
        stores = (pointer for each in instructions for pointer, writes in accesses(each) if writes)
        written = {base for pointer in stores for base in self._flow.bases(pointer)}
        variables = {}
        for symbol, address in self._out.variables.items():
            if node := module.settable_variable(symbol):
                number = layout.split_address(address)[0] - 1
                name, contents = self._out.arrays[number].name, self._out.arrays[number].contents
                type_node, place = module.debug.global_declaration(node)
                has_initialiser = any(contents) or re.search(rf"\b{re.escape(name)}\b[^;,]*[={{]", place.text)
                field = read_field(module.debug, name, type_node)
                variables[name] = DeviceVariable(field, number, not has_initialiser and symbol not in written)
        return variables

    def _emit(self, op: Op, **fields: int) -> Step:
        self._out.steps.append(Step(op, self._site, **fields))  # type: ignore[arg-type]
        return self._out.steps[-1]

    def _emit_for(self, this: Instruction, op: Op, operands: Sequence[Operand], **fields: int) -> Step:
        usual = dict(zip("abc", map(self._out.register, [*operands, 0, 0, 0]), strict=False))
        flags = self._intent.flags(this) | (Flag.ENDS_LOOP if this in self._loop_exits else 0)
        usual |= {"bits": this.type.bits or this.operand_type.bits, "flags": flags.value}
        self._step_numbers[this] = len(self._out.steps)
        return self._emit(op, **usual | {"to": self._out.register(this.result)} | fields)

    def _parameter(self, name: str, of: Parameter, debug_type: str) -> KernelParameter:
        out, variable = self._out, self._function.variables.get(name)
        shown, slot = (variable and variable.name) or name[1:], out.register(name) // layout.VALUE.itemsize
        if name in self._function.by_value:  # each thread may change its own copy
            passed = out.add_array(OwnArray(shown, Space.STATIC, of.size))
            slot = len(out.arrays) - 1
            out.bind(name, out.register(out.add_array(OwnArray(shown, Space.LOCAL, of.size))))
            self._emit(
                Op.COPY, a=out.register(name), b=out.register(passed), c=out.register(of.size), extra=1, constant=1
            )
        stores = [
            (each, pointer)
            for each in self._function.instructions
            for pointer, writes in accesses(each)
            if writes and not of.const and {name, ANYWHERE} & self._flow.bases(pointer)
        ]
        place = variable.place if variable else None
        stored_at = (stores[0][0].place or place or Place("", 0)) if stores else None
        is_struct = of.kind is Kind.STRUCT and not of.pointer
        field = read_field(self._function.module.debug, shown, debug_type) if is_struct else Field(shown, of)
        scatters = any(self._flow.address_is_from_data(pointer) or "atomic" in each.words for each, pointer in stores)
        lags = any(self._function.definition(pointer) in self._left_behind for _, pointer in stores)
        return KernelParameter(field, place, name in self._function.by_value, slot, stored_at, scatters, lags)

    def _translate(self, this: Instruction, following: str | None) -> None:
        op, operands, source_bits = this.op, this.operands, this.operand_type.bits
        if max(this.type.bits, source_bits) > 64:
            raise Unsupported("integers of more than 64 bits")
        if op in ("br", "switch"):
            self._branch(this, following)
        elif op == "call":
            self._call(this)
        elif op == "icmp":
            if not self._is_fused(this):
                test, a, b, negated = _comparison(this.detail, operands)
                self._emit_for(this, test, [a, b], bits=source_bits, extra=negated)
        elif op == "fcmp":
            self._emit_for(this, Op.FCOMPARE, operands, bits=source_bits, extra=_FLOAT_PREDICATES.index(this.detail))
        elif op == "offset":
            index = self._function.definition(operands[1])
            narrow = index.operands[0] if index and self._only_indexes(index) else operands[1]
            self._emit_for(this, Op.OFFSET, [operands[0], narrow], constant=this.amounts[0])
        elif op in ("load", "store"):
            size, alignment = source_bits // 8, this.amounts[0]
            is_plain = source_bits in (8, 16, 32, 64) and alignment >= size
            self._emit_for(this, Op[op.upper()], operands, extra=size if is_plain else 0, constant=alignment)
        elif op == "alloca":
            variable = self._function.variables.get(this.result)
            array = OwnArray(variable.name if variable else this.result[1:], Space.LOCAL, this.operand_type.size)
            self._out.bind(this.result, self._out.register(self._out.add_array(array)))
        elif op == "assign":
            self._assign(this)
        elif op == "unreachable":
            self._trap("it ran off the end of a function that must return a value, or into unreachable code")
        elif op == "trunc" and this.type.bits == 1:
            self._emit_for(this, Op.AND, [*operands, 1], bits=source_bits)
        elif op in ("sext", "sitofp") and source_bits == 1:
            self._emit_for(this, Op.SUB if op == "sext" else Op.TO_FLOAT, [0, *operands][op == "sitofp" :], extra=1)
        elif (mask := self._intent.short_mask(this)) is not None:  # the same bits, by way of the narrowing that it is
            self._site, spare = self._site._replace(message=SHORT_MASK), self._out.register("")
            self._emit_for(this, Op.TRUNC, operands[:1], to=spare, bits=32, extra=64)
            self._emit_for(this, Op.ZEXT, [""], to=spare, extra=32)
            self._emit_for(this, Op.AND, ["", mask])
        elif op in _PLAIN:
            if not self._only_indexes(this):
                self._emit_for(this, _PLAIN[op], operands, extra=source_bits)
        elif op != "phi":
            raise Unsupported(this.detail if op == "unsupported" else f"the operation {op}")

    def _only_indexes(self, this: Instruction) -> bool:
        """A sign extension that OFFSET can do itself."""
        return (
            this.op == "sext"
            and this.operand_type.bits > 1
            and all(each.op == "offset" for each in self._flow.users(this))
        )

    def _is_fused(self, this: Instruction) -> bool:
        """A comparison that its branch can do itself."""
        return this.op == "icmp" and [(each.op, each.block) for each in self._flow.users(this)] == [("br", this.block)]

    def _assign(self, this: Instruction) -> None:
        """An unsigned value in a signed variable leaves no trace in the IR but its debug record."""
        made_by = self._function.definition(this.operands[0])
        if isinstance(this.operands[0], str) and not (
            made_by and ("nsw" in made_by.words or made_by.detail == "lt_coordinate")
        ):
            self._site = Site(this.place, message=this.detail)
            self._emit_for(this, Op.AS_SIGNED, this.operands, to=self._out.register(this.operands[0]))

    def _trap(self, message: str) -> None:
        self._site = Site(self._site.place, message=message)
        self._emit(Op.TRAP)

    def _call(self, this: Instruction) -> None:
        name, operands = re.sub(r"(\.(p|i|f)\d+|\.inline)+$", "", this.detail), this.operands
        if name in _CALLS:
            step = self._emit_for(this, _CALLS[name], operands[:3] or [0, 1])  # with no operands, every lane votes
            step.flags |= Flag.SIGNED if name == "lt_count_signed" else 0
            step.extra = name == "lt_count_in_float"
        elif name in _EXTREMES:
            test, a, b, _ = _comparison(_EXTREMES[name], operands)
            self._emit_for(this, test, [a, b], to=self._out.register(""))
            self._emit_for(this, Op.SELECT, ["", *operands])
        elif name in ("llvm.memcpy", "llvm.memmove", "llvm.memset"):
            op = Op.FILL if name == "llvm.memset" else Op.COPY
            self._emit_for(this, op, operands[:3], constant=this.amounts[0], extra=this.amounts[1])
        elif name in ("lt_trap", "llvm.trap"):
            text = (
                self._out.contents(operands[0].variable) if operands and isinstance(operands[0], Address) else b"a trap"
            )
            self._trap(text.rstrip(b"\0").decode(errors="replace"))
        elif name != "lt_coordinate":
            self._call_maths(this, name)

    def _call_maths(self, this: Instruction, name: str) -> None:
        single = this.type.bits == 32
        if name.startswith("llvm."):
            name = {"minnum": "fmin", "maxnum": "fmax"}.get(name[5:], name[5:]) + "f" * single
        if this.type.kind != "float" or this.operand_type != this.type or not hasattr(ctypes.CDLL("libm.so.6"), name):
            raise Unsupported(f"the call of {this.detail}: it has no body here, or it is recursive")
        double = name[:-1] if single else name
        arity = 0 if double == "ldexp" else len(this.operands)
        self._emit_for(this, Op.CALL, this.operands, extra=len(self._functions), constant=arity)
        self._functions += [name, double if double in _CARRY_INDICES else None]

    def _branch(self, this: Instruction, following: str | None) -> None:
        condition = self._function.definition(this.operands[0]) if this.operands else None
        if this.op == "switch":
            for number, (value, label) in enumerate(zip(this.operands[1:], this.labels[1:], strict=True)):
                onward = f"{this.block}#{number}"
                self._emit_for(this, Op.IF_EQUAL, [this.operands[0], value]).targets = (
                    self._edge(this.block, label),
                    onward,
                )
                self._out.labels[onward] = len(self._out.steps)
        if this.op == "switch" or not this.operands:
            self._go(this.block, this.labels[0], following)
            return
        targets = tuple(self._edge(this.block, label) for label in this.labels)
        if condition and self._is_fused(condition):
            test, a, b, negated = _comparison(condition.detail, condition.operands)
            self._site = Site(condition.place or self._site.place)
            step = self._emit_for(condition, _BRANCHES[test], [a, b], bits=condition.operand_type.bits)
            step.targets = targets[::-1] if negated else targets
        else:
            self._emit_for(this, Op.IF, this.operands).targets = targets

    def _edge(self, source: str, target: str) -> str:
        if not self._moves(source, target):
            return target
        self._edges.append((source, target))
        return f"{source}>{target}"

    def _moves(self, source: str, target: str) -> dict[int, int]:
        """Destination and source registers."""
        phis = [each for each in self._function.blocks[target] if each.op == "phi" and self._flow.users(each)]
        moves = {
            self._out.register(phi.result): self._out.register(phi.operands[phi.labels.index(source)]) for phi in phis
        }
        if target in self._loops and source not in self._loops[target].blocks:
            moves[self._counters[target]] = self._fresh_counter
        return {to: origin for to, origin in moves.items() if to != origin}

    def _go(self, source: str, target: str, following: str | None) -> None:
        """The moves happen all at once, so a cycle of them goes through a spare register."""
        moves = self._moves(source, target)
        while moves:
            free = next((to for to in moves if to not in moves.values()), None)
            if free is None:
                saved, spare = next(iter(moves)), self._out.register("")
                self._emit(Op.MOVE, to=spare, a=saved)
                moves = {to: spare if origin == saved else origin for to, origin in moves.items()}
            else:
                self._emit(Op.MOVE, to=free, a=moves.pop(free))
        if target != following:
            self._emit(Op.JUMP).targets = (target,)

    def _loop_registers(self, loop: Loop) -> int:
        count = _LOOP_STATE_REGISTERS + len(loop.steppers) + len(loop.sums) + 2 * len(loop.tests)
        return [self._out.new_register(0, layout.FIRST_LOOP_VISIT) for _ in range(count)][0]  # noqa: RUF015

    def _loop_words(self, loop: Loop) -> list[int]:
        register = self._out.register
        words = [loop.flags.value, len(loop.steppers), len(loop.sums), len(loop.tests), len(loop.controls)]
        for phi in loop.steppers:
            words += [register(phi.result), phi.type.bits]
        for phi, add in loop.sums:
            words += [register(phi.result), self._step_numbers[add]]
        for comparison, ends in loop.tests:
            test, a, b, _ = _comparison(comparison.detail, comparison.operands)
            words += [register(a), register(b), test, comparison.operand_type.bits, ends]
        return words + [register(phi.result) for phi in loop.controls]

    def _shared_grain(self) -> int:
        sizes = [16]
        for this in self._function.instructions:
            for (pointer, _), alignment in zip(accesses(this), this.amounts, strict=False):
                if ANYWHERE in self._flow.bases(pointer) or self._flow.is_shared(pointer):
                    size = this.operands[2] if this.op == "call" else -(-this.operand_type.bits // 8)
                    sizes.append(min(alignment, size & -size or 1) if isinstance(size, int) else 1)
        return min(sizes).bit_length() - 1
