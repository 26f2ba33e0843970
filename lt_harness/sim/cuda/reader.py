"""Reads one kernel of an LLVM module into sim's IR.

Aggregates are taken apart into their scalars, and casts that keep the bits are dropped.
"""

import re
from collections.abc import Sequence

from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim import ir
from lt_harness.sim.cuda import opcodes
from lt_harness.sim.cuda.constants.sanitizer import without_checks
from lt_harness.sim.cuda.grid_barriers import refuse_steering_between_blocks
from lt_harness.sim.cuda.llvm_module import LOCATION, NAME, Module
from lt_harness.sim.cuda.ptx.lowering import PtxLowering
from lt_harness.sim.cuda.ptx.unknowns import refuse_steering_unknowns
from lt_harness.sim.cuda.splicing import Splicer, TypedValue
from lt_harness.sim.cuda.structs import read_field
from lt_harness.sim.cuda.tokens import LlvmType, Tokens, Value, scalars, unescaped
from lt_harness.sim.cuda.wide_integers import INT128, split_wide_integers
from lt_harness.sim.cuda.wording import CUDA_WORDING
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import Address, Instruction, Operand, Operation, Overflow, Unsupported

_LABEL = re.compile(f"({NAME}):")
_ALIGNMENT = re.compile(r", align (\d+)")
_VARIABLE_RECORD = re.compile(rf"#dbg_(?:value|declare)\(\w+ (%{NAME}), (!\d+), !DIExpression\(\), (!\d+)\)")
_NARROW_VALUE_RECORD = re.compile(r"#dbg_value\(i(8|16|32) ")
_COMPILER_MADE = ("extract.trunc", "insert.shift", "bf.")  # in the names of code that packs structs and bit-fields
_KINDS = {"int": ir.TypeKind.INTEGER, "float": ir.TypeKind.FLOAT, "ptr": ir.TypeKind.POINTER}
_RAN_OFF_THE_END = "it ran off the end of a function that must return a value, or into unreachable code"


def read_function(module: Module, symbol: str, signature: Sequence[Parameter] | None = None) -> ir.KernelFunction:
    """Reads the kernel with this symbol. With no signature, the debug metadata gives its parameters' types."""
    heading, body = module.kernel_text(symbol)
    reader = _BodyReader(module)
    reader.read(body)
    inputs, wide_inputs = _read_inputs(module, heading, signature, reader.variables)
    split_wide_integers(reader.code, wide_inputs)
    blocks = reader.code.blocks

    instructions = [instruction for block in blocks.values() for instruction in block]
    globals_ = _read_globals(module, instructions)
    for instruction in instructions:
        if instruction.op in (Operation.TRAP, Operation.UNSUPPORTED) and not instruction.message:
            instruction.message = _trap_message(instruction, globals_)
    function = ir.KernelFunction(inputs, blocks, CUDA_WORDING, reader.variables, globals_)
    function.most_threads = module.most_threads(heading)
    refuse_steering_unknowns(function)
    refuse_steering_between_blocks(function)
    return function


def _read_inputs(
    module: Module, heading: str, signature: Sequence[Parameter] | None, variables: dict[str, ir.Variable]
) -> tuple[list[ir.KernelInput], list[str]]:
    """Also returns the names of the 128-bit integers among them, which are passed as structs are."""
    type_nodes = module.debug.parameter_types(LOCATION.findall(heading)[0])
    if signature is None:
        signature = [read_field(module.debug, "", node).type for node in type_nodes]
    tokens = Tokens(heading, module.types)
    inputs, wide_inputs = [], []
    for parameter, type_node in zip(signature, type_nodes, strict=True):
        is_wide = _scalar_type(tokens.type()) == INT128
        words = tokens.words()
        value = tokens.take()
        if is_wide:
            wide_inputs.append(value)
        tokens.accept(",")
        variable = variables.get(value)
        name = variable.name if variable and variable.name else value[1:]
        is_struct = parameter.kind is Kind.STRUCT and not parameter.pointer
        field = read_field(module.debug, name, type_node) if is_struct else Field(name, parameter)
        inputs.append(ir.KernelInput(value, field, variable.place if variable else None, is_wide or "byval" in words))
    return inputs, wide_inputs


def _read_globals(module: Module, instructions: list[Instruction]) -> dict[str, ir.Global]:
    """Reads the globals that the instructions name, and those that they point at in turn."""
    operands = (operand for instruction in instructions for operand in instruction.operands)
    pending = [operand.symbol for operand in operands if isinstance(operand, Address)]
    globals_: dict[str, ir.Global] = {}
    while pending:
        symbol = pending.pop()
        if symbol not in globals_:
            globals_[symbol] = module.read_global(symbol)
            pending += [target.symbol for _, target in globals_[symbol].pointers]
    return globals_


def _trap_message(trap: Instruction, globals_: dict[str, ir.Global]) -> str:
    text = trap.operands[0] if trap.operands else None
    if not isinstance(text, Address):
        return "a trap"
    return globals_[text.symbol].contents.rstrip(b"\0").decode(errors="replace")


def _scalar_type(of: LlvmType) -> ir.Type:
    return ir.Type(_KINDS[of.kind], of.bits) if of.bits else ir.VOID


def _operand(value: Value) -> Operand:
    if isinstance(value, list):
        raise Unsupported("this use of a struct")
    return value


def _parts(value: Value, of: LlvmType) -> list[Value]:
    """Returns the scalars of a value. Those of a named aggregate get names of their own."""
    if isinstance(value, str) and of.members:
        return [f"{value}/{number}" for number, _ in enumerate(of.leaves())]
    return scalars(value, of)


def _require_scalars(opcode: str, *types: LlvmType) -> None:
    if any(of.members for of in types):
        raise Unsupported(f"{opcode} on a vector or struct")


class _BodyReader:
    def __init__(self, module: Module) -> None:
        self.variables: dict[str, ir.Variable] = {}
        self._module = module
        self.code = Splicer()
        self._ptx = PtxLowering(self.code)
        self._aliases: dict[str, Operand] = {}
        self._last_loaded = ""
        self._unassigned_values: dict[str, Instruction] = {}  # by the phi that may take each
        # These describe the line that is being read.
        self._line = ""
        self._result = ""
        self._words: dict[str, str] = {}

    def read(self, body: str) -> None:
        for line in without_checks(body, self._module.debug):
            self._line = line.strip()
            if label := _LABEL.match(line):
                self.code.start(f"%{label[1]}")
            elif self._line.startswith("#dbg"):
                self._read_debug_record()
            elif line:
                self._read_instruction()
        self.code.finish()
        self._define_unassigned_values()
        for block in self.code.blocks.values():
            for instruction in block:
                instruction.operands = [self._resolved(operand) for operand in instruction.operands]

    def _resolved(self, operand: Operand) -> Operand:
        while isinstance(operand, str) and operand in self._aliases:
            operand = self._aliases[operand]
        return operand

    def _add(
        self,
        op: Operation,
        result: str = "",
        of: ir.Type = ir.VOID,
        operands: Sequence[Value] = (),
        operand_type: ir.Type = ir.VOID,
    ) -> Instruction:
        instruction = Instruction(op, result, of, [_operand(value) for value in operands], operand_type)
        self.code.add(instruction)
        self._last_loaded = result if op is Operation.LOAD else self._last_loaded
        return instruction

    def _add_offset(self, result: str, pointer: Value, index: Value, stride: int) -> str:
        self._add(Operation.OFFSET, result, ir.POINTER, [pointer, index]).stride = stride
        return result

    def _read_debug_record(self) -> None:
        record = _VARIABLE_RECORD.match(self._line)
        if not record:
            return
        value, variable_node, location = record.groups()
        variable = self._module.debug.variable(variable_node, location)
        if not variable:
            return
        self.variables.setdefault(value, variable)
        # An unsigned value in a signed variable leaves no trace in LLVM's IR but this record.
        if variable.signed and (width := _NARROW_VALUE_RECORD.match(self._line)):
            of = ir.Type(ir.TypeKind.INTEGER, int(width[1]))
            assignment = Instruction(
                Operation.ASSIGN, "", ir.VOID, [value], of, variable=variable, place=variable.place
            )
            self.code.blocks[self.code.block].append(assignment)

    def _read_instruction(self) -> None:
        debug = self._module.debug
        location = LOCATION.search(self._line)
        self.code.place = debug.place(location[1]) if location else None
        self.code.in_library = bool(location and debug.in_library(location[1]))
        tokens = Tokens(self._line, self._module.types)
        self._result = ""
        if self._line.startswith("%"):
            self._result = tokens.take()
            tokens.expect("=")
        opcode = tokens.take()
        try:
            self._read_operation(opcode, tokens)
        except Unsupported as what:
            self._add(Operation.UNSUPPORTED, self._result).message = str(what)

    def _read_operation(self, opcode: str, tokens: Tokens) -> None:
        if opcode in ("br", "switch"):
            self._read_branch(opcode, tokens)
            return
        self._words = tokens.words()
        if opcode in opcodes.BINARY or opcode in ("icmp", "fcmp"):
            self._read_binary(opcode, tokens)
        elif opcode in opcodes.UNARY or opcode in opcodes.SAME_BITS:
            self._read_unary(opcode, tokens)
        elif opcode == "getelementptr":
            self._read_element_path(tokens)
        elif opcode == "load":
            self._read_load(tokens)
        elif opcode == "store":
            self._read_store(tokens)
        elif opcode == "select":
            self._read_select(tokens)
        elif opcode == "phi":
            self._read_phi(tokens)
        elif opcode in ("extractvalue", "insertvalue", "extractelement", "insertelement"):
            self._read_member(opcode, tokens)
        elif opcode == "alloca":
            self._read_local_array(tokens)
        elif opcode in ("call", "tail"):
            self._read_call(tokens)
        elif opcode == "ret":
            self._add(Operation.RETURN)
        elif opcode == "unreachable":
            self._add(Operation.UNREACHABLE).message = _RAN_OFF_THE_END
        else:
            raise Unsupported(f"the operation {opcode}")

    def _read_binary(self, opcode: str, tokens: Tokens) -> None:
        of, first = tokens.typed_value()
        tokens.expect(",")
        operands = [first, tokens.value(of)]
        _require_scalars(opcode, of)
        scalar = _scalar_type(of)
        if opcode in opcodes.BINARY:
            self._describe_arithmetic(self._add(opcodes.BINARY[opcode], self._result, scalar, operands, scalar), opcode)
            return
        predicate = list(self._words)[-1]
        if opcode == "icmp":
            comparison = self._add(Operation.COMPARE, self._result, ir.BOOL, operands, scalar)
            comparison.predicate = opcodes.INTEGER_PREDICATES[predicate]
            comparison.signed = predicate.startswith("s")
        else:
            comparison = self._add(Operation.FLOAT_COMPARE, self._result, ir.BOOL, operands, scalar)
            comparison.predicate = opcodes.FLOAT_PREDICATES[predicate]

    def _read_unary(self, opcode: str, tokens: Tokens) -> None:
        source, value = tokens.typed_value()
        target = tokens.type() if tokens.accept("to") else source
        _require_scalars(opcode, source, target)
        if opcode in opcodes.SAME_BITS and source.bits == target.bits:
            self._aliases[self._result] = _operand(value)
        elif opcode == "trunc" and target.bits == 1 and value == self._last_loaded:
            # clang takes a stored bool by its lowest bit, and NVIDIA's compilers by all of them.
            test = self._add(Operation.COMPARE, self._result, ir.BOOL, [value, 0], _scalar_type(source))
            test.predicate = opcodes.INTEGER_PREDICATES["ne"]
        elif opcode in opcodes.UNARY:
            op = opcodes.UNARY[opcode]
            instruction = self._add(op, self._result, _scalar_type(target), [value], _scalar_type(source))
            self._describe_arithmetic(instruction, opcode)
        else:
            raise Unsupported(f"the operation {opcode}")

    def _describe_arithmetic(self, instruction: Instruction, opcode: str) -> None:
        instruction.signed = opcode in opcodes.SIGNED
        instruction.compiler_made = any(word in self._result for word in _COMPILER_MADE)
        if "nsw" in self._words:  # "no signed wrap" is how clang marks the arithmetic of signed types
            instruction.signed = True
            instruction.overflow = Overflow.UNDEFINED

    def _read_element_path(self, tokens: Tokens) -> None:
        pointer, path = tokens.element_path()
        steps: list[tuple[Value, int]] = [(index, stride) for index, stride in path if not isinstance(index, int)]
        constant = sum(index * stride for index, stride in path if isinstance(index, int))
        if constant:
            steps.append((constant, 1))
        for number, (index, stride) in enumerate(steps):
            pointer = self._add_offset(f"{self._result}/{number}", pointer, index, stride)
        self._aliases[self._result] = _operand(pointer)

    def _read_load(self, tokens: Tokens) -> None:
        of = tokens.type()
        tokens.expect(",")
        _, pointer = tokens.typed_value()
        for (offset, leaf), result in zip(of.leaves(), _parts(self._result, of), strict=True):
            address = self._address_of_part(pointer, offset)
            self._describe_access(self._add(Operation.LOAD, str(result), _scalar_type(leaf), [address]), offset)

    def _read_store(self, tokens: Tokens) -> None:
        of, value = tokens.typed_value()
        tokens.expect(",")
        _, pointer = tokens.typed_value()
        for (offset, leaf), part in zip(of.leaves(), _parts(value, of), strict=True):
            address = self._address_of_part(pointer, offset)
            self._describe_access(self._add(Operation.STORE, "", ir.VOID, [address, part], _scalar_type(leaf)), offset)

    def _address_of_part(self, pointer: Value, offset: int) -> Value:
        if not offset:
            return pointer
        return self._add_offset(self.code.new_name(), pointer, offset, 1)

    def _describe_access(self, access: Instruction, offset: int) -> None:
        alignment = int(_ALIGNMENT.findall(self._line)[0])
        if offset:
            alignment = min(alignment, offset & -offset)
        access.alignments = (alignment,)
        access.atomic = "atomic" in self._words
        access.volatile = "volatile" in self._words

    def _read_select(self, tokens: Tokens) -> None:
        _, condition = tokens.typed_value()
        tokens.expect(",")
        of, if_true = tokens.typed_value()
        tokens.expect(",")
        _, if_false = tokens.typed_value()
        for scalar, result, choices in self._split(of, [if_true, if_false]):
            self._add(Operation.SELECT, result, scalar, [condition, *choices], scalar)

    def _read_phi(self, tokens: Tokens) -> None:
        of = tokens.type()
        incoming, labels = [], []
        while tokens.accept("["):
            # The parts of a struct are left alone, since its padding is never assigned.
            is_unassigned = tokens.peek() == "undef" and not of.members and ".sroa." not in self._result
            value = tokens.value(of)
            incoming.append(self._unassigned(_scalar_type(of)) if is_unassigned else value)
            tokens.expect(",")
            labels.append(tokens.take())
            tokens.expect("]")
            tokens.accept(",")
        for scalar, result, choices in self._split(of, incoming):
            self._add(Operation.PHI, result, scalar, choices, scalar).labels = labels

    def _unassigned(self, of: ir.Type) -> str:
        """Returns what the variable of the phi being read holds until it is first assigned."""
        name = f"{self._result}/unassigned"
        self._unassigned_values[self._result] = Instruction(Operation.UNASSIGNED, name, of)
        return name

    def _define_unassigned_values(self) -> None:
        """Only the user's own variables count. Any other starts as zero."""
        entry = next(iter(self.code.blocks.values()))
        for phi, instruction in self._unassigned_values.items():
            if variable := self.variables.get(phi):
                instruction.place, self.variables[instruction.result] = variable.place, variable
                entry.insert(0, instruction)
            else:
                self._aliases[instruction.result] = 0

    def _split(self, of: LlvmType, choices: list[Value]) -> list[tuple[ir.Type, str, list[Value]]]:
        """Returns, for each scalar of the result, its type, its name and the same scalar of each choice."""
        columns = [_parts(choice, of) for choice in choices]
        rows = zip(of.leaves(), _parts(self._result, of), *columns, strict=True)
        return [(_scalar_type(leaf), str(result), parts) for (_, leaf), result, *parts in rows]

    def _read_member(self, opcode: str, tokens: Tokens) -> None:
        """Reads an extraction or an insertion, which only gives new names to scalars."""
        whole, source = tokens.typed_value()
        inserted = None
        if opcode.startswith("insert"):
            tokens.expect(",")
            _, inserted = tokens.typed_value()

        start, member = 0, whole
        while tokens.accept(",") and not tokens.peek().startswith("!"):
            index = tokens.typed_value()[1] if opcode.endswith("element") else int(tokens.take())
            if not isinstance(index, int):
                raise Unsupported("a variable index into a vector")
            start += sum(member.member(earlier)[1].leaf_count for earlier in range(index))
            _, member = member.member(index)
        end = start + member.leaf_count

        parts = _parts(source, whole)
        if inserted is None:
            names, values = _parts(self._result, member), parts[start:end]
        else:
            names, values = _parts(self._result, whole), [*parts[:start], *_parts(inserted, member), *parts[end:]]
        for name, value in zip(names, values, strict=True):
            self._aliases[str(name)] = _operand(value)

    def _read_branch(self, opcode: str, tokens: Tokens) -> None:
        labels, operands, operand_type = [], [], ir.VOID
        while tokens.peek() and not tokens.peek().startswith("!"):
            if tokens.accept("label"):
                labels.append(tokens.take())
            elif tokens.peek() in (",", "[", "]"):
                tokens.take()
            else:
                of, value = tokens.typed_value()
                operands.append(value)
                operand_type = _scalar_type(of)
        if opcode == "switch":
            op = Operation.SWITCH
        elif operands:
            op = Operation.BRANCH
        else:
            op = Operation.JUMP
        self._add(op, "", ir.VOID, operands, operand_type).labels = labels

    def _read_local_array(self, tokens: Tokens) -> None:
        of = tokens.type()
        if tokens.accept(",") and tokens.peek() != "align":
            raise Unsupported("arrays whose length is not a constant")
        self._add(Operation.LOCAL_ARRAY, self._result, ir.POINTER).size = of.size

    def _read_assembly(self, result_type: LlvmType, tokens: Tokens) -> None:
        tokens.words()
        template = unescaped(tokens.take()[1:-1]).decode(errors="replace")
        tokens.expect(",")
        constraints = tokens.take()[1:-1]
        tokens.expect("(")
        inputs = []
        while not tokens.accept(")"):
            of, value = tokens.typed_value()
            _require_scalars("asm", of)
            inputs.append(TypedValue(self.code, self._resolved(_operand(value)), _scalar_type(of)))
            tokens.accept(",")
        output_types = [_scalar_type(leaf) for _, leaf in result_type.leaves()]
        outputs = self._ptx.lower(template, constraints, inputs, output_types)
        for name, word in zip(_parts(self._result, result_type), outputs, strict=True):
            self._aliases[str(name)] = word.value

    def _read_call(self, tokens: Tokens) -> None:
        result_type = tokens.type()
        while not tokens.peek().startswith(("@", "%")) and tokens.peek() != "asm":  # the type of a variadic function
            tokens.take()
        target = tokens.take()
        if target == "asm":
            self._read_assembly(result_type, tokens)
            return
        if not target.startswith("@"):
            raise Unsupported("calls through a pointer")
        callee = target[1:].strip('"')
        if callee.startswith(opcodes.IGNORED_CALLS):
            return
        if callee in ("printf", "vprintf"):
            self._aliases[self._result] = 0
            return

        tokens.expect("(")
        types, arguments, alignments = [], [], []
        while not tokens.accept(")"):
            types.append(tokens.type())
            alignments.append(int(tokens.words().get("align", 1)))
            arguments.append(tokens.value(types[-1]))
            tokens.accept(",")
        if any(of.members for of in (result_type, *types)):
            raise Unsupported(f"the call of {callee}")
        operand_type = _scalar_type(types[0]) if types else ir.VOID
        call = self._add(Operation.UNSUPPORTED, self._result, _scalar_type(result_type), arguments, operand_type)
        opcodes.identify_call(call, callee, alignments)
