"""Reads one function of an LLVM module into blocks of scalar instructions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lt_harness.errors import CompileError
from lt_harness.model.places import Place
from lt_harness.sim.cuda.constants.sanitizer import without_checks
from lt_harness.sim.cuda.debug_info import DebugInfo, Variable
from lt_harness.sim.cuda.tokens import POINTER, Address, Operand, Tokens, Type, TypeTable, Unsupported, scalars

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_LABEL = re.compile(f"({_NAME}):")
_LOCATION = re.compile(r"!dbg (!\d+)")
_ALIGNMENT = re.compile(r", align (\d+)")
_VARIABLE_RECORD = re.compile(rf"#dbg_(?:value|declare)\(\w+ (%{_NAME}), (!\d+), !DIExpression\(\), (!\d+)\)")
_BINARY = {"add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "sdiv", "udiv", "srem", "urem"}
_BINARY |= {"fadd", "fsub", "fmul", "fdiv"}
_CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "sitofp", "uitofp", "fptosi", "fptoui"}
_SAME_BITS = {"bitcast", "addrspacecast", "ptrtoint", "ptrtoaddr", "inttoptr", "freeze"}
_IGNORED_CALLS = ("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.invariant.", "llvm.fake.use")
_VOID = Type("void")


@dataclass(eq=False)
class Instruction:
    op: str  # LLVM's, with `offset` for each step of a getelementptr and `assign` for a variable's new value
    result: str = ""
    type: Type = _VOID  # of the result
    operands: list[Operand] = field(default_factory=list)
    operand_type: Type = _VOID  # of the first operand, or of the value stored
    words: dict[str, str] = field(default_factory=dict)  # flags, such as nsw
    labels: list[str] = field(default_factory=list)  # where a branch goes, or a phi's operands come from
    detail: str = ""  # a comparison's predicate, or the function called
    amounts: tuple[int, ...] = ()  # an offset's stride, or the alignments of an access
    place: Place | None = None
    in_library: bool = False
    block: str = ""

    def uses(self) -> Iterator[str]:
        return (operand for operand in self.operands if isinstance(operand, str))


@dataclass(frozen=True)
class Global:
    name: str
    type: Type
    shared: bool
    defined: bool  # dynamic shared memory, for one, is only declared


class Module:
    def __init__(self, text: str, debug: DebugInfo) -> None:
        self.text, self.debug = text, debug
        self.types = TypeTable(dict(re.findall(rf"^(%{_NAME}) = type (.*)$", text, re.MULTILINE)))
        self._globals = dict(re.findall(rf"^(@{_NAME}) = (.*)$", text, re.MULTILINE))

    def is_kernel(self, symbol: str) -> bool:
        return bool(re.search(rf"^define.* ptx_kernel void {re.escape(symbol)}\(", self.text, re.MULTILINE))

    def kernel_text(self, symbol: str) -> tuple[str, str]:
        """Returns its heading from the first parameter on, and its body with each instruction on one line."""
        opening = f" ptx_kernel void {symbol}("
        start = self.text.index(opening) + len(opening)
        heading, _, body = self.text[start : self.text.index("\n}\n", start)].partition("\n")
        return heading, re.sub(r"\[\n([^\]]*)\]", lambda cases: cases[0].replace("\n", " "), body)

    def is_shared(self, symbol: str) -> bool:
        return "addrspace(3) global" in self._globals.get(symbol, "")

    def settable_variable(self, symbol: str) -> str | None:
        """Returns the debug node of a variable that host code can set, and None for any other."""
        line = self._globals[symbol]
        location = _LOCATION.search(line)
        return location[1] if location and " externally_initialized " in line else None

    def is_settable(self, symbol: str) -> bool:
        return symbol in self._globals and self.settable_variable(symbol) is not None and self.variable(symbol).defined

    def variable(self, symbol: str) -> Global:
        if symbol not in self._globals:
            raise Unsupported("pointers to functions")
        line = self._globals[symbol]
        tokens = Tokens(line, self.types)
        words = tokens.words()
        of = tokens.type()
        location = _LOCATION.search(line)
        name = self.debug.global_name(location[1]) if location else ""
        return Global(name or symbol[1:], of, self.is_shared(symbol), "external" not in words)

    def initial_values(self, symbol: str) -> Iterator[tuple[int, Type, Operand | bytes]]:
        """Yields the offset, type and value of each part of a variable. The parts that it leaves out are zeros."""
        tokens = Tokens(self._globals[symbol], self.types)
        tokens.words()
        return tokens.initial_values(tokens.type())


def unsupported(what: object, place: Place | None) -> CompileError:
    where = f"{place.file}:{place.line}: " if place else ""
    text = f"\n    {place.text.strip()}" if place else ""
    return CompileError(f"{where}sim does not support {what}{text}")


class Function:
    """Aggregates are taken apart into their scalars, and casts that keep the bits are dropped."""

    def __init__(self, module: Module, symbol: str) -> None:
        heading, body = module.kernel_text(symbol)
        self.module = module
        self.name = module.debug.fields(_LOCATION.findall(heading)[0]).get("name", symbol[1:])
        self.parameter_types = module.debug.parameter_types(_LOCATION.findall(heading)[0])  # as debug nodes
        self.parameters: list[str] = []
        self.by_value: dict[str, Type] = {}  # struct parameters, which arrive as pointers to a copy
        self.variables: dict[str, Variable] = {}  # the first that each value is assigned to
        self.blocks: dict[str, list[Instruction]] = {}
        self._aliases: dict[str, Operand] = {}
        self._read_parameters(Tokens(heading, module.types))
        for line in without_checks(body, module.debug):
            if label := _LABEL.match(line):
                self._block = f"%{label[1]}"
                self.blocks[self._block] = []
            elif line:
                self._read_line(line.strip())
        self._drop_unreachable_blocks()
        self._index()

    def pass_as_parameters(self, symbols: Sequence[str]) -> None:
        """Turn these global variables into pointer parameters after the others, so that they can outlive a launch."""
        names = {symbol: f"@{self.module.variable(symbol).name}" for symbol in symbols}  # no local starts so
        offsets: dict[Address, Instruction] = {}
        for instruction in self.instructions:
            for number, operand in enumerate(instruction.operands):
                if isinstance(operand, Address) and operand.variable in names:
                    base, result = names[operand.variable], f"%{operand.variable}+{operand.offset}"
                    offsets[operand] = Instruction("offset", result, POINTER, [base, operand.offset], amounts=(1,))
                    instruction.operands[number] = result
        entry = next(iter(self.blocks))
        self.blocks[entry][:0] = [replace(offset, block=entry) for offset in offsets.values()]
        self.parameters += names.values()
        self.parameter_types += [""] * len(names)
        self._index()

    def _index(self) -> None:
        self.instructions = [instruction for block in self.blocks.values() for instruction in block]
        for instruction in self.instructions:
            instruction.operands = [self._resolved(operand) for operand in instruction.operands]
        self.definitions = {each.result: each for each in self.instructions if each.result}
        self.users: dict[str, list[Instruction]] = {}
        for instruction in self.instructions:
            for name in instruction.uses() if instruction.op != "assign" else ():
                self.users.setdefault(name, []).append(instruction)

    def definition(self, operand: Operand) -> Instruction | None:
        return self.definitions.get(operand) if isinstance(operand, str) else None

    def successors(self, label: str) -> list[str]:
        return self.blocks[label][-1].labels

    def _read_parameters(self, tokens: Tokens) -> None:
        while not tokens.accept(")"):
            tokens.type()
            words = tokens.words()
            self.parameters.append(tokens.take())
            if "byval" in words:
                self.by_value[self.parameters[-1]] = self.module.types[words["byval"]]
            tokens.accept(",")

    def _drop_unreachable_blocks(self) -> None:
        pending, reached = [next(iter(self.blocks))], set()
        while pending:
            if (label := pending.pop()) not in reached:
                reached.add(label)
                pending += self.successors(label)
        self.blocks = {label: block for label, block in self.blocks.items() if label in reached}

    def _resolved(self, operand: Operand) -> Operand:
        while isinstance(operand, str) and operand in self._aliases:
            operand = self._aliases[operand]
        return operand

    def _read_line(self, line: str) -> None:
        debug = self.module.debug
        if line.startswith("#dbg"):
            record = _VARIABLE_RECORD.match(line)
            if record and (variable := debug.variable(record[2], record[3])):
                self.variables.setdefault(record[1], variable)
                if variable.signed and (width := re.match(r"#dbg_value\((i8|i16|i32) ", line)):
                    of = self.module.types[width[1]]
                    self._add(Instruction("assign", "", of, [record[1]], detail=variable.name, place=variable.place))
            return
        location = _LOCATION.search(line)
        tokens = Tokens(line, self.module.types)
        result = (tokens.take(), tokens.take())[0] if line.startswith("%") else ""
        instruction = Instruction(tokens.take(), result, place=debug.place(location[1]) if location else None)
        instruction.in_library = bool(location and debug.in_library(location[1]))
        instruction.amounts = tuple(map(int, _ALIGNMENT.findall(line)))
        try:
            self._read_operands(instruction, tokens)
        except Unsupported as what:
            self._add(replace(instruction, op="unsupported", detail=str(what), operands=[], labels=[]))

    def _add(self, instruction: Instruction) -> None:
        instruction.block = self._block
        self.blocks[self._block].append(instruction)

    def _parts(self, operand: Operand, of: Type) -> list[Operand]:
        if isinstance(operand, str) and of.members:
            return [f"{operand}/{number}" for number, _ in enumerate(of.leaves())]
        return scalars(operand, of)

    def _add_for_each_part(
        self, instruction: Instruction, of: Type, shared: list[Operand], split: list[Operand]
    ) -> None:
        columns = zip(
            of.leaves(), self._parts(instruction.result, of), *(self._parts(each, of) for each in split), strict=True
        )
        for (offset, leaf), result, *operands in columns:
            part = replace(instruction, result=str(result) if instruction.result else "", operands=[*shared, *operands])
            part.type = part.operand_type = leaf
            if offset and part.op in ("load", "store"):
                address = f"{instruction.result}@{self._block}/{len(self.blocks[self._block])}"
                self._add(
                    replace(
                        instruction, op="offset", result=address, type=POINTER, operands=[*shared, offset], amounts=(1,)
                    )
                )
                part.operands[0], part.amounts = address, (min(part.amounts[0], offset & -offset),)
            self._add(part)

    def _read_operands(self, this: Instruction, tokens: Tokens) -> None:
        op = this.op
        this.words = tokens.words() if op not in ("br", "switch") else {}
        if op in _BINARY or op in ("icmp", "fcmp"):
            this.detail = next(reversed(this.words), "")
            this.operand_type, first = tokens.typed_value()
            this.operands = [first, (tokens.take(), tokens.value(this.operand_type))[1]]
            this.type = this.operand_type if op in _BINARY else self.module.types["i1"]
        elif op in _CASTS or op in _SAME_BITS or op == "fneg":
            this.operand_type, source = tokens.typed_value()
            this.type, this.operands = tokens.type() if tokens.accept("to") else this.operand_type, [source]
            if op in _SAME_BITS and this.type.bits == this.operand_type.bits != 0:
                self._aliases[this.result] = source
                return None
            this.op = "trunc" if op == "ptrtoint" else op
        elif op == "getelementptr":
            return self._read_element_path(this, tokens)
        elif op == "load":
            of, _, (_, pointer) = tokens.type(), tokens.take(), tokens.typed_value()
            return self._add_for_each_part(this, of, [pointer], [])
        elif op == "store":
            (of, value), _, (_, pointer) = tokens.typed_value(), tokens.take(), tokens.typed_value()
            return self._add_for_each_part(this, of, [pointer], [value])
        elif op == "select":
            (_, condition), _, (of, chosen) = tokens.typed_value(), tokens.take(), tokens.typed_value()
            return self._add_for_each_part(this, of, [condition], [chosen, (tokens.take(), tokens.typed_value())[1][1]])
        elif op == "phi":
            of, incoming = tokens.type(), []
            while tokens.accept("["):
                incoming.append(tokens.value(of))
                this.labels.append((tokens.take(), tokens.take(), tokens.take())[1])
                tokens.accept(",")
            return self._add_for_each_part(this, of, [], incoming)
        elif op in ("extractvalue", "insertvalue", "extractelement", "insertelement"):
            return self._read_member(this, tokens)
        elif op in ("br", "switch"):
            while tokens.peek() and not tokens.peek().startswith("!"):
                if tokens.accept("label"):
                    this.labels.append(tokens.take())
                elif not any(map(tokens.accept, ",[]")):
                    this.operand_type, value = tokens.typed_value()
                    this.operands.append(value)
        elif op == "alloca":
            this.type, this.operand_type = POINTER, tokens.type()
            if tokens.accept(",") and tokens.peek() != "align":
                raise Unsupported("arrays whose length is not a constant")
        elif op in ("call", "tail"):
            this.op = "call"
            if not self._read_call(this, tokens):
                return None
        elif op not in ("ret", "unreachable"):
            raise Unsupported(f"the operation {op}")
        if this.type.members or (this.operand_type.members and op != "alloca"):
            raise Unsupported(f"{op} on a vector or struct" if op != "call" else f"the call of {this.detail}")
        return self._add(this)

    def _read_element_path(self, this: Instruction, tokens: Tokens) -> None:
        pointer, path = tokens.element_path()
        steps: list[tuple[Operand, int]] = [(index, stride) for index, stride in path if not isinstance(index, int)]
        if constant := sum(index * stride for index, stride in path if isinstance(index, int)):
            steps.append((constant, 1))
        for number, (index, stride) in enumerate(steps):
            name = f"{this.result}/{number}"
            self._add(
                replace(this, op="offset", result=name, type=POINTER, operands=[pointer, index], amounts=(stride,))
            )
            pointer = name
        self._aliases[this.result] = pointer

    def _read_member(self, this: Instruction, tokens: Tokens) -> None:
        whole, source = tokens.typed_value()
        inserted = (tokens.take(), tokens.typed_value())[1][1] if this.op.startswith("insert") else None
        start, inside = 0, whole
        while tokens.accept(",") and not tokens.peek().startswith("!"):
            index = tokens.typed_value()[1] if this.op.endswith("element") else int(tokens.take())
            if not isinstance(index, int):
                raise Unsupported("a variable index into a vector")
            start += sum(1 for earlier in range(index) for _ in inside.member(earlier)[1].leaves())
            inside = inside.member(index)[1]
        parts, member = list(self._parts(source, whole)), slice(start, start + len(list(inside.leaves())))
        if inserted is None:
            whole, parts = inside, parts[member]
        else:
            parts[member] = self._parts(inserted, inside)
        self._aliases.update(zip(map(str, self._parts(this.result, whole)), parts, strict=True))

    def _read_call(self, this: Instruction, tokens: Tokens) -> bool:
        """Whether the call does anything."""
        this.type = tokens.type()
        while tokens.peek()[0] not in "@%" and tokens.peek() != "asm":  # the type of a variadic function
            tokens.take()
        callee = tokens.take()
        if callee[0] != "@":
            raise Unsupported("inline assembly" if callee == "asm" else "calls through a pointer")
        this.detail = callee[1:].strip('"')
        if this.detail.startswith(_IGNORED_CALLS):
            return False
        if this.detail in ("printf", "vprintf"):
            self._aliases[this.result] = 0
            return False
        tokens.take()
        while not tokens.accept(")"):
            of, words = tokens.type(), tokens.words()
            this.operand_type = this.operand_type if this.operands else of
            this.operands.append(tokens.value(of))
            this.amounts += (int(words.get("align", 1)),)
            tokens.accept(",")
        return True
