"""Reads clang's dump of the syntax tree, for named constants that overflow where they are defined or used."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lt_harness.model.places import Place
from lt_harness.sim.cuda.constants.integers import converted, folded, overflows
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.ir import sign_extended

FLAGS = ("-fsyntax-only", "-Xclang", "-ast-dump")

_NODE = re.compile(r"([| `-]*)(\w+):? ?(?:(0x\w+) )?(.*)")
_POSITION = r"(?:<invalid sloc>|col:\d+|(?:<[\w -]+>|[^<>]+?):\d+:\d+)"
_POSITIONS = re.compile(rf"(?:(?:parent|prev) 0x\w+ )*<({_POSITION})(?:, ({_POSITION}))?>(?: ({_POSITION})(?= |$))?")
_FILE = re.compile(r"(/[^<>:\n]+):\d+:\d+")
_TYPE = re.compile(r"'([^']*)'(?::'([^']*)')?")
_WIDTHS = {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_SIZES = {**_WIDTHS, "float": 32, "double": 64}
_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl"}
_BY_SIGN = {"/": ("udiv", "sdiv"), "%": ("urem", "srem"), ">>": ("lshr", "ashr")}
_WRAPPERS = ("ParenExpr", "ConstantExpr", "SubstNonTypeTemplateParmExpr", "InitListExpr")
_FUNCTIONS = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl")
_DEEPEST = 100
_LARGEST_SIZE = 2**48  # a constant beyond this is a pattern of bits, which casts and shifts cut on purpose


@dataclass(frozen=True, eq=False)
class Constant:
    """An integer. If an overflow went into it, it also has the operation that made it."""

    value: int
    bits: int
    signed: bool
    op: str = ""
    operands: tuple["Constant", ...] = ()
    place: Place | None = None


class ConstantUse(NamedTuple):
    constant: Constant
    place: Place
    first: tuple[int, int]  # the line and column of the first token of the statement that it is in
    last: tuple[int, int]


@dataclass(eq=False)
class _ClangNode:
    kind: str
    text: str  # what follows its positions
    start: Place | None
    end: Place | None
    name_at: Place | None
    parent: "_ClangNode | None"
    children: list["_ClangNode"] = field(default_factory=list)

    @property
    def expressions(self) -> list["_ClangNode"]:
        return [child for child in self.children if child.is_expression]

    @property
    def is_expression(self) -> bool:
        return self.kind.endswith(("Expr", "Operator", "Literal"))

    def ancestors(self) -> Iterator["_ClangNode"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


def overflowed_uses(dump: str, debug: DebugInfo) -> Iterator[ConstantUse]:
    """Yields each such use, and each constant expression around it, since clang may have folded those too."""
    tree = _Tree(_after_prelude(dump, debug))
    for node in tree.references:
        named = tree.evaluate(node, {})
        function = next((outer for outer in node.ancestors() if outer.kind in _FUNCTIONS), None)
        if not (named and function and (first := function.name_at) and function.end):
            continue
        statement = [node]
        for outer in node.ancestors():
            if not outer.is_expression and outer.kind not in ("VarDecl", "ReturnStmt"):
                break
            statement.append(outer)
        # What a macro expands to is placed at the macro's definition, outside the function.
        places = [place for part in statement for place in (part.start, part.end, part.name_at) if place]
        places = [place for place in places if place.file == first.file and first.line <= place.line]
        places = places or [first, function.end]
        tokens = [(place.line, place.column) for place in places]
        constants = list(filter(None, itertools.takewhile(bool, (tree.evaluate(part, {}) for part in statement))))
        if constants[-1].bits < 64:  # a subscript is widened, though the tree has no cast for that
            constants.append(_cast(constants[-1], 64, True, None))
        for constant in constants:
            if constant.op:
                yield ConstantUse(constant, places[0], min(tokens), max(tokens))


def _after_prelude(dump: str, debug: DebugInfo) -> str:
    """The prelude is most of a dump, and ends before the first declaration that lies in a file of the user's."""
    users = (found for found in _FILE.finditer(dump) if not debug.is_library_file(os.path.normpath(found[1])))
    first = next(users, None)
    return dump[max(dump.rfind("\n|-", 0, first.start()), 0) :] if first else dump


class _Tree:
    def __init__(self, dump: str) -> None:
        self.references: list[_ClangNode] = []
        self._declarations: dict[str, _ClangNode] = {}
        self._values: dict[_ClangNode, Constant | None] = {}
        self._file, self._line = "", 0
        path: list[_ClangNode] = []
        for line in dump.split("\n"):
            if not (found := _NODE.match(line)):
                continue
            indent, kind, address, text = found.groups()
            del path[max(len(indent) // 2 - 1, 0) :]
            positions = _POSITIONS.match(text)
            start, end, name_at = map(self._place, positions.groups() if positions else (None, None, None))
            node = _ClangNode(kind, text[positions.end() if positions else 0 :], start, end or start, name_at, None)
            if path:
                node.parent = path[-1]
                path[-1].children.append(node)
            path.append(node)
            if kind.endswith("Decl"):
                self._declarations[address] = node
            elif kind in ("DeclRefExpr", "SubstNonTypeTemplateParmExpr"):
                self.references.append(node)

    def _place(self, position: str | None) -> Place | None:
        """The dump leaves out a file or a line that is the same as in the position before."""
        if position is None or position == "<invalid sloc>":
            return None
        where, _, column = position.rpartition(":")
        if where != "col":
            file, _, line = where.rpartition(":")
            self._file, self._line = self._file if file == "line" else os.path.normpath(file), int(line)
        return Place(self._file, self._line, int(column))

    def evaluate(
        self, node: _ClangNode, arguments: Mapping[_ClangNode, Constant | None], depth: int = 0
    ) -> Constant | None:
        """Returns None for what is not a constant integer, or is beyond this reader."""
        if depth > _DEEPEST or not (of := _integer_type(node)):
            return None
        if node.kind == "IntegerLiteral":
            return Constant(sign_extended(int(node.text.split()[-1]), of[0]), *of)
        if node.kind == "UnaryExprOrTypeTraitExpr" and " sizeof '" in node.text:
            measured = _TYPE.findall(node.text)[-1]
            bits = _SIZES.get((measured[1] or measured[0]).removeprefix("const ").removeprefix("unsigned "))
            return Constant(bits // 8, *of) if bits else None
        if node.kind == "DeclRefExpr":
            declaration = self._declaration(node)
            if declaration is None:
                return None
            return arguments[declaration] if declaration in arguments else self._named(declaration, depth)
        if node.kind == "CallExpr":
            return self._call(node, arguments, depth)
        operands = [self.evaluate(child, arguments, depth + 1) for child in node.expressions]
        known = [operand for operand in operands if operand]
        if not known or len(known) < len(operands):
            return None
        if node.kind in _WRAPPERS:
            return known[0]
        if node.kind.endswith("CastExpr"):
            return _cast(known[0], *of, _written_at(node))
        symbol = _TYPE.findall(node.text)[-1][0]
        if node.kind == "UnaryOperator" and symbol in ("-", "~"):
            return _binary("sub", Constant(-(symbol == "~"), *of), known[0], _written_at(node))
        if node.kind == "BinaryOperator" and (symbol in _OPERATORS or symbol in _BY_SIGN):
            op = _OPERATORS.get(symbol) or _BY_SIGN[symbol][of[1]]
            return _binary(op, known[0], _cast(known[1], *of, None), _written_at(node))
        return None

    def _declaration(self, reference: _ClangNode) -> _ClangNode | None:
        address = re.search(r" (?:Var|ParmVar|EnumConstant|Function|CXXMethod) (0x\w+)", reference.text)
        return self._declarations.get(address[1]) if address else None

    def _named(self, declaration: _ClangNode, depth: int) -> Constant | None:
        if declaration.kind == "ParmVarDecl" or not declaration.expressions:
            return None
        if declaration.kind == "VarDecl" and "'const " not in declaration.text:
            return None
        if declaration not in self._values:
            self._values[declaration] = None  # in case it is initialised with itself
            value = self.evaluate(declaration.expressions[0], {}, depth + 1)
            noted = [child.text for child in declaration.children if child.kind == "value"]
            if not value and noted and noted[0].startswith("Int ") and (of := _integer_type(declaration)):
                value = Constant(sign_extended(int(noted[0].split()[1]), of[0]), *of)
            self._values[declaration] = value
        return self._values[declaration]

    def _call(self, call: _ClangNode, arguments: Mapping[_ClangNode, Constant | None], depth: int) -> Constant | None:
        """Follows a function whose body is one return statement."""
        callee, *given = call.expressions
        function = self._declaration(callee.children[0]) if callee.children else None
        parts = function.children if function else []
        body = [statement for part in parts if part.kind == "CompoundStmt" for statement in part.children]
        if len(body) != 1 or body[0].kind != "ReturnStmt" or not body[0].expressions:
            return None
        parameters = [part for part in parts if part.kind == "ParmVarDecl"]
        values = [self.evaluate(argument, arguments, depth + 1) for argument in given]
        if not all(values):
            return None
        return self.evaluate(body[0].expressions[0], dict(zip(parameters, values, strict=False)), depth + 10)


def _integer_type(node: _ClangNode) -> tuple[int, bool] | None:
    """Returns its width, and whether it is signed. An enumerator has the type of its initialiser."""
    spelled = _TYPE.search(node.text)
    name = (spelled[2] or spelled[1]).removeprefix("const ") if spelled else ""
    bits = _WIDTHS.get(name.removeprefix("unsigned ").removeprefix("signed "))
    if bits is None and " EnumConstant 0x" in node.text:
        return 32, False
    return (bits, not name.startswith("unsigned")) if bits else None


def _written_at(node: _ClangNode) -> Place | None:
    """Operands that are macros are placed at their definitions, so this gives the declaration or return around it."""
    holder = next(outer for outer in node.ancestors() if not outer.is_expression)
    return holder.name_at if holder.kind.endswith("Decl") else holder.start if holder.kind == "ReturnStmt" else None


def _cast(source: Constant, bits: int, signed: bool, place: Place | None) -> Constant:
    if bits == source.bits:
        return Constant(source.value, bits, signed, "freeze" if source.op else "", (source,), place)
    op = "trunc" if bits < source.bits else "sext" if source.signed else "zext"
    value = converted(op, source.value, source.bits, bits)
    is_cut = bits == 32 and op == "trunc" and 2 ** (32 - signed) <= source.value < _LARGEST_SIZE
    return Constant(
        value, bits, signed, op if source.op or is_cut else "", (source,), place if is_cut else source.place
    )


def _binary(op: str, a: Constant, b: Constant, place: Place | None) -> Constant | None:
    value = folded(op, a.value, b.value, a.bits)
    if value is None:
        return None
    is_cut = op == "shl" and 2**a.bits <= a.value << b.value < _LARGEST_SIZE
    if a.op or b.op or is_cut or overflows(op, a.value, b.value, a.bits, a.signed):
        return Constant(value, a.bits, a.signed, op, (a, b), place)
    return Constant(value, a.bits, a.signed)
