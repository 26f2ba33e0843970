"""Lowers one `asm` statement: binds its operands, follows its predicates and branches, and finds each rule."""

import re
from collections.abc import Sequence

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx import bits, floats, integers, matrices, memory, warps
from lt_harness.sim.cuda.ptx.parsing import TYPES, Label, Listing, Statement, parse
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step
from lt_harness.sim.cuda.splicing import Splicer, TypedValue
from lt_harness.sim.ir import Instruction, Operation, Unsupported

_RULES = bits.RULES | floats.RULES | integers.RULES | matrices.RULES | memory.RULES | warps.RULES
_PLACEHOLDER = re.compile(r"\$(?:(\$)|(\d+)|\{(\d+)[^}]*\}|\{:uid\})")
_IMMEDIATE_CONSTRAINTS = ("n", "i")
_TRAP_MESSAGE = "a trap"


class PtxLowering:
    """Serves all the `asm` statements of one kernel."""

    def __init__(self, code: Splicer) -> None:
        self._code = code
        self._carries: dict[str, TypedValue] = {}  # by block, since one `asm` may add the carry that another left

    def lower(
        self, template: str, constraints: str, inputs: Sequence[TypedValue], outputs: Sequence[ir.Type]
    ) -> list[TypedValue]:
        """Takes the parts of LLVM's `asm` call, and returns the value of each output."""
        code = self._code
        registers = {f"${number}": code.constant(0, of) for number, of in enumerate(outputs)}
        texts = {}
        listed = [constraint for constraint in constraints.split(",") if constraint and constraint[0] != "~"]
        if "*" in constraints or len(listed) != len(outputs) + len(inputs):
            raise Unsupported("an `asm` with an operand in memory")
        if any(of.bits > 64 for of in (*outputs, *(word.type for word in inputs))):
            raise Unsupported("an `asm` with a 128-bit operand")
        for number, word in enumerate(inputs, len(outputs)):
            constraint = listed[number]
            if constraint.isdigit():  # it is the value that an output starts with
                texts[number] = f"${constraint}"
                of = registers[texts[number]].type
                registers[texts[number]] = word.resized(of.bits).seen_as(of)
            elif constraint in _IMMEDIATE_CONSTRAINTS and isinstance(word.value, int):
                texts[number] = str(word.value)
            else:
                registers[f"${number}"] = word

        def substitute(found: re.Match[str]) -> str:
            digits = found[2] or found[3]
            return texts.get(int(digits), f"${digits}") if digits else found[1] or ""

        listing = parse(_PLACEHOLDER.sub(substitute, template))
        registers |= {name: code.constant(0, of) for name, of in listing.registers.items()}
        if code.block in self._carries:
            registers[integers.CARRY] = self._carries[code.block]
        _Body(code, listing, registers).lower()
        if integers.CARRY in registers:
            self._carries[code.block] = registers[integers.CARRY]
        return [registers[f"${number}"] for number in range(len(outputs))]


class _RegisterJoin:
    """A block that several lead to. Each of these registers gets a phi there."""

    def __init__(self, code: Splicer, registers: dict[str, TypedValue], names: Sequence[str]) -> None:
        self.label = code.new_name()
        self._code, self._registers = code, registers
        self._phis = {name: code.new_phi(registers[name].type) for name in names}

    def come_from(self, block: str, values: dict[str, TypedValue]) -> None:
        for name, phi in self._phis.items():
            phi.operands.append(values[name].value)
            phi.labels.append(block)

    def jump(self) -> None:
        self.come_from(self._code.block, self._registers)
        self._code.jump(self.label)

    def enter(self) -> None:
        self._code.enter(self.label)
        self._registers |= {name: self._code.add(phi) for name, phi in self._phis.items()}


class _Body:
    def __init__(self, code: Splicer, listing: Listing, registers: dict[str, TypedValue]) -> None:
        self._code, self._listing, self._registers = code, listing, registers
        labels = [line.name for line in listing.lines if isinstance(line, Label)]
        if len(set(labels)) < len(labels):
            raise Unsupported("an `asm` that has two labels of one name")
        statements = [line for line in listing.lines if isinstance(line, Statement) and line.operands]
        results = {name for statement in statements for name in re.split("[,|{}]", statement.operands[0])}
        changing = [name for name in registers if name in results]
        self._joins = {label: _RegisterJoin(code, registers, changing) for label in labels}

    def lower(self) -> None:
        for line in self._listing.lines:
            if isinstance(line, Label):
                self._joins[line.name].jump()
                self._joins[line.name].enter()
                self._registers.pop(integers.CARRY, None)
            elif line.guard:
                self._lower_guarded(line)
            else:
                self._lower(line)

    def _lower_guarded(self, statement: Statement) -> None:
        code, registers = self._code, self._registers
        try:
            condition = Step(code, statement, "", registers).value(statement.guard, TYPES["pred"])
        except Unsupported as what:
            code.unsupported(str(what))
            return
        before, skipping_block, taken = dict(registers), code.block, code.new_name()
        code.branch(condition, taken, "")
        branch = code.blocks[skipping_block][-1]
        code.enter(taken)
        self._lower(statement)
        if integers.CARRY not in before:
            registers.pop(integers.CARRY, None)
        join = _RegisterJoin(code, registers, [name for name in registers if registers[name] != before[name]])
        branch.labels[1] = join.label
        join.come_from(skipping_block, before)
        join.jump()
        join.enter()

    def _lower(self, statement: Statement) -> None:
        """What sim lacks stops only a thread that reaches it."""
        code = self._code
        name = statement.opcode.partition(".")[0]
        if name == "bra" and statement.operands and statement.operands[0] in self._joins:
            self._joins[statement.operands[0]].jump()
        elif name == "exit":
            code.add(Instruction(Operation.RETURN))
        elif name in ("trap", "brkpt"):
            code.add(Instruction(Operation.TRAP, message=_TRAP_MESSAGE))
            code.add(Instruction(Operation.UNREACHABLE, message=_TRAP_MESSAGE))
        else:
            try:
                step, rule = self._rule_for(statement)
                rule.lower(step)
            except Unsupported as what:
                code.unsupported(str(what))
            return
        code.enter(code.new_name())  # nothing leads here

    def _rule_for(self, statement: Statement) -> tuple[Step, LoweringRule]:
        parts = statement.opcode.split(".")
        is_float = any(part in TYPES and TYPES[part].is_float for part in parts)
        rules = _RULES | floats.ARITHMETIC_RULES if is_float else _RULES
        prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
        name = next((prefix for prefix in prefixes if prefix in rules), "")
        step = Step(self._code, statement, name, self._registers)
        if not name or not all(re.fullmatch(rules[name].modifiers, modifier) for modifier in step.modifiers):
            raise step.unsupported()
        return step, rules[name]
