"""Compiles a kernel again, in two steps, if clang folded an overflow in spite of the sanitizer.

That happens in an inlined function whose arguments are constants, and in the initialiser of a named constant. Between
clang's front end and its passes, such an operation becomes a call that no pass can fold.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from lt_harness.model.places import Place
from lt_harness.sim.cuda.constants.integers import CHECKED
from lt_harness.sim.cuda.constants.magnitudes import Magnitudes
from lt_harness.sim.cuda.constants.sanitizer import LOCATION, OPAQUE, OPERATION, folded_overflows
from lt_harness.sim.cuda.constants.syntax_tree import Constant, ConstantUse
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.cuda.llvm_module import Module

_LOCAL_CONSTANT = re.compile(r"#dbg_value\(i\d+ -?\d+, (!\d+),")
_LARGE_TEMPLATE_ARGUMENT = re.compile(r'!DITemplateValueParameter\(name: "\w+", .*value: i64 \d{10,15}\)')
_TEMPLATE_ARGUMENT = re.compile(r'!DITemplateValueParameter\(name: "(\w+)", .*value: i\d+ (-?\d+)\)')
_MEMBER_VALUE = re.compile(r'!DIDerivedType\(tag: \w+, name: "(\w+)", .*DIFlagStaticMember.*extraData: i\d+ (-?\d+)')
_SMALL_LITERAL = r"-?(\d{1,4}[uUlL]*|\d*\.[\w.+-]*|\d+e[\w+-]+|true|false)"
_OTHER_CONSTANT = re.compile(
    r"^!\d+ = !DIGlobalVariableExpression\(var: (!\d+), expr: !DIExpression\(DW_OP_const"
    r"|^(!\d+) = (?:!DIDerivedType\(.*DIFlagStaticMember|(?:distinct )?!DICompositeType\(tag: DW_TAG_enumeration_type)",
    re.MULTILINE,
)
# These operands must be literals, or belong to the sanitizer.
_KEEPS_LITERALS = re.compile(r" = (phi|alloca|extractvalue) | switch |@__ubsan|@llvm\.(?!\w+\.with\.overflow|mem)")


def unfolded(
    module: Module,
    body: str,
    uses: Sequence[ConstantUse],
    front_end: Callable[[], str],
    read: Callable[[str], Module],
    run_passes: Callable[[str], str],
) -> Module:
    """`body` is the kernel's, `uses` are those of named constants that overflow, and `front_end` gives the raw IR."""
    operations = {_position(module.debug, location) for location in folded_overflows(body)}
    if not operations and not uses:
        return module
    return read(run_passes(_Rewriter(read(front_end()), operations, uses).text()))


def _position(debug: DebugInfo, location: str) -> tuple[str, int, int]:
    fields = debug.fields(location)
    return debug.file(fields.get("scope", location)), int(fields.get("line", 0)), int(fields.get("column", 0))


def has_computed_constants(module: Module, body: str) -> bool:
    """Reading the syntax tree takes as long as compiling, so it is left out if named constants are small literals."""
    return bool(_computed_constants(module, body) or _LARGE_TEMPLATE_ARGUMENT.search(module.text))


def has_large_constants(module: Module, body: str, users_text: Callable[[], str]) -> bool:
    """A stricter test, for a file whose tree has the system's headers in it too."""
    if _LARGE_TEMPLATE_ARGUMENT.search(module.text):
        return True
    debug = module.debug
    nodes = [
        part
        for node in _computed_constants(module, body)
        for part in debug.listed(debug.fields(node).get("elements", "")) or [node]
    ]
    if not nodes:
        return False
    # An operand's folded value is exact, and one that has overflowed is suspect by its own definition.
    known = [*_TEMPLATE_ARGUMENT.findall(module.text), *_MEMBER_VALUE.findall(module.text)]
    values = sorted((abs(int(value)), name) for name, value in known)
    magnitudes = Magnitudes(users_text(), {name: value for value, name in values})
    names = {debug.fields(node).get("name", "").partition("<")[0] for node in nodes}
    return any(map(magnitudes.may_overflow, filter(str.isidentifier, names)))


def _computed_constants(module: Module, body: str) -> list[str]:
    """Returns the debug nodes of the user's named constants and enums, except those that are small literals."""
    debug = module.debug
    local = [node for node in set(_LOCAL_CONSTANT.findall(body)) if _is_const_variable(debug, node)]
    others = [variable or member for variable, member in _OTHER_CONSTANT.findall(module.text)]

    def is_computed(node: str) -> bool:
        fields = debug.fields(node)
        declaration = Place(debug.file(node), int(fields.get("line", 0))).text
        name = re.escape(fields.get("name", "(unnamed)"))
        return not re.search(rf"\b{name}\s*=\s*{_SMALL_LITERAL}\s*[;,]", declaration)

    return [node for node in local + others if not debug.is_library_file(debug.file(node)) and is_computed(node)]


def _is_const_variable(debug: DebugInfo, node: str) -> bool:
    of = debug.fields(debug.fields(node).get("type", ""))
    while of.get("tag") == "DW_TAG_typedef":
        of = debug.fields(of.get("baseType", ""))
    return "arg" not in debug.fields(node) and of.get("tag") == "DW_TAG_const_type"


class _Rewriter:
    def __init__(self, module: Module, operations: set[tuple[str, int, int]], uses: Sequence[ConstantUse]) -> None:
        self._debug, self._lines = module.debug, module.text.split("\n")
        self._operations, self._uses = operations, uses
        self._numbers = itertools.count(1 + max(map(int, re.findall(r"^!(\d+) =", module.text, re.MULTILINE))))
        self._added: dict[str, None] = {}  # declarations and metadata
        self._before: dict[int, list[str]] = {}  # new instructions, by the index of the line that they precede
        self._locations: dict[int, str] = {}  # of the instructions, by the index of their line
        self._by_source_line: dict[tuple[str, int], list[int]] = {}
        for index, line in enumerate(self._lines):
            if line.startswith("  ") and (location := LOCATION.search(line)):
                self._locations[index] = location[1]
                self._by_source_line.setdefault(_position(self._debug, location[1])[:2], []).append(index)

    def text(self) -> str:
        for index, location in self._locations.items():
            operation = OPERATION.match(self._lines[index])
            if operation and _position(self._debug, location) in self._operations:
                callee = self._opaque(operation[2], operation[3], int(operation[4]))
                self._lines[index] = re.sub(r"@llvm[\w.]+", callee, self._lines[index])
        for use in self._uses:
            self._restore(use)
        lines = (new for index, line in enumerate(self._lines) for new in (*self._before.get(index, ()), line))
        return "\n".join([*lines, *self._added, ""])

    def _restore(self, use: ConstantUse) -> None:
        """Puts the computation in the place of its result, wherever the statement has that as an operand."""
        constant = use.constant
        indices = self._instructions_of(use)
        value = rf"(?P<value>{constant.value})(?=[,)])"
        typed = rf"\bi{constant.bits}(?: noundef)? "
        operand = re.compile(rf"{typed}{value}|^  %\S+ = [a-z ]+{typed}%\S+, (?P<second>{constant.value})(?=,)")
        for index in indices:
            line = self._lines[index]
            found = [*operand.finditer(line)][-1:]
            # A narrower index of a getelementptr selects a member, and the first of two steps over whole arrays.
            if found and not ("getelementptr" in line and constant.bits < 64):
                start, end = found[0].span("value" if found[0]["value"] else "second")
                self._lines[index] = line[:start] + self._compute(constant, index, {}) + line[end:]
        if indices and any(part.signed and part.op in CHECKED for part in _parts(constant)):
            # A signed overflow is a finding wherever its value goes, also if it has been folded into a float.
            self._compute(constant, min(indices, key=lambda index: self._distance(index, use.place)), {})

    def _instructions_of(self, use: ConstantUse) -> list[int]:
        lines = range(use.first[0], use.last[0] + 1)
        near = [index for line in lines for index in self._by_source_line.get((use.place.file, line), ())]
        near = [index for index in near if not _KEEPS_LITERALS.search(self._lines[index])]
        # Within a macro's arguments, instructions are placed at the macro's name, and so before the statement.
        within = [i for i in near if use.first <= _position(self._debug, self._locations[i])[1:] <= use.last]
        return within or near

    def _distance(self, index: int, place: Place) -> tuple[int, int]:
        _, line, column = _position(self._debug, self._locations[index])
        return abs(line - place.line), abs(column - place.column)

    def _compute(self, constant: Constant, index: int, names: dict[Constant, str]) -> str:
        """Adds the instructions before that line, and returns the name of their result."""
        if not constant.op or constant in names:
            return names.get(constant, str(constant.value))
        a, *rest = [self._compute(operand, index, names) for operand in constant.operands]
        if constant.op not in CHECKED and not any(operand.op for operand in constant.operands):
            a = self._compute(_hidden(constant.operands[0]), index, names)
        name = names[constant] = f"%constant{next(self._numbers)}"
        of, tail = f"i{constant.bits}", f", !dbg {self._location(constant.place, self._locations[index])}"
        added = self._before.setdefault(index, [])
        if constant.op in CHECKED:
            callee = self._opaque("s" if constant.signed else "u", constant.op, constant.bits)
            tail += ", !nosanitize !{}"
            added.append(f"  {name}.pair = call {{ {of}, i1 }} {callee}({of} {a}, {of} {rest[0]}){tail}")
            added.append(f"  {name} = extractvalue {{ {of}, i1 }} {name}.pair, 0{tail}")
        elif rest or constant.op == "freeze":
            added.append(f"  {name} = {constant.op} {of} {', '.join([a, *rest])}{tail}")
        else:
            added.append(f"  {name} = {constant.op} i{constant.operands[0].bits} {a} to {of}{tail}")
        return name

    def _opaque(self, sign: str, op: str, bits: int) -> str:
        callee = f"@{OPAQUE}.{sign}{op}.with.overflow.i{bits}"
        self._added[f"declare {{ i{bits}, i1 }} {callee}(i{bits}, i{bits})"] = None
        return callee

    def _location(self, place: Place | None, of_use: str) -> str:
        if place is None:
            return of_use
        name = "".join(f"\\{byte:02X}" for byte in place.file.encode())
        file = f'!DIFile(filename: "{name}", directory: "/")'
        scope = f"!DILexicalBlockFile(scope: {self._debug.fields(of_use)['scope']}, file: {file}, discriminator: 0)"
        node = f"!{next(self._numbers)}"
        self._added[f"{node} = !DILocation(line: {place.line}, column: {place.column}, scope: {scope})"] = None
        return node


def _hidden(constant: Constant) -> Constant:
    """Returns the same value as a sum with zero, so that the cast or shift that follows is not folded."""
    return replace(constant, op="add", operands=(constant, replace(constant, value=0)), place=None)


def _parts(constant: Constant) -> Iterator[Constant]:
    pending, seen = [constant], {constant}
    while pending:
        yield (part := pending.pop())
        fresh = set(part.operands) - seen
        seen |= fresh
        pending += fresh
