"""Widens C++ integers, and follows each wider value into the variables, parameters and fields that receive it."""

import re
from collections.abc import Sequence
from enum import StrEnum

from lt_harness.check.patching.cpp.names import (
    NARROW,
    WIDE,
    Declared,
    Names,
    declarations_in,
    function_at,
    functions_in,
)
from lt_harness.check.patching.cpp.syntax import ASSIGNMENTS, CppFile, Expression, Node, is_type, listed
from lt_harness.check.patching.edits import Edit, NoSafeEdit

GROWING = ("+", "-", "*", "<<")
_SHRINKING = ("/", "%", ">>", "&", "|", "^")
_ORDERING = ("<", "<=", ">", ">=")
_CONSTANT = re.compile(r"\d.*|k[A-Z]\w*|[A-Z][A-Z\d_]+")
_UNSIGNED = {"int64_t": "uint64_t", "long long": "unsigned long long"}
_WIDE_METHODS = ("size", "numel", "stride")


class CppApproach(StrEnum):
    OPERAND = "cast an operand of each faulty operation"
    DECLARATION = "widen the index's declaration"


class Widening:
    """Gathers the edits of one candidate. A value is `large` if it may pass 32 bits, and not only has a wider type."""

    def __init__(self, names: Names, approach: CppApproach) -> None:
        self._names, self._approach = names, approach
        self.edits: list[Edit] = []
        self.summaries: dict[Edit, str] = {}
        self._wide: set[Node] = set()  # the first nodes of the types and operands that have been edited
        self._type = "int64_t" if names.has_fixed_widths else "long long"
        self._followed: set[tuple[Node, bool]] = set()

    def is_wide(self, file: CppFile, expression: Expression) -> bool:
        nodes = expression.nodes
        if expression.sides:
            return any(self.is_wide(file, side) for side in expression.sides)
        if nodes[0] in self._wide or (nodes[-1].text == "(" and nodes[-1].beside(-1).text in _WIDE_METHODS):
            return True
        if cast := cast_type(expression):
            return cast[0] in self._wide or bool(WIDE.fullmatch(file.quote(cast)))
        if len(nodes) == 1 and (inner := file.whole(nodes[0].inner)):
            return self.is_wide(file, inner)
        declared = self._variable(file, expression)
        return bool(declared and (declared.type_nodes[0] in self._wide or WIDE.fullmatch(declared.type_name)))

    def widen_operation(self, file: CppFile, operation: Expression) -> None:
        if not self.is_wide(file, operation):
            factor = _factor(file, operation)
            declared = self._variable(file, factor)
            if self._approach is CppApproach.DECLARATION and declared and self._narrow_type(declared):
                self.widen_variable(declared, is_large=False)
            else:
                self._cast(file, factor)
        self.follow(file, operation, is_large=True)

    def widen_operand(self, file: CppFile, operand: Expression) -> None:
        """Widens the variable or field that an operand names."""
        if declared := self._variable(file, operand):
            self.widen_variable(declared, is_large=True)

    def widen_variable(self, declared: Declared, is_large: bool) -> None:
        if not declared.is_plain or (declared.name, is_large) in self._followed:
            return
        self._followed.add((declared.name, is_large))
        if narrow := self._narrow_type(declared):
            together = [each for each in declarations_in(declared.file) if each.type_nodes == declared.type_nodes]
            if not all(each.is_plain for each in together):
                raise NoSafeEdit(f"`{declared.name.text}` is declared together with a pointer or an array")
            self.widen_type(*narrow, f"widen `{declared.name.text}` to 64 bits")
            self._wide.add(declared.type_nodes[0])
            self._widen_prototypes(declared)
            for other in together:
                self.widen_variable(other, is_large=False)
        elif declared.type_name == "auto":
            self._wide.add(declared.type_nodes[0])
        else:
            return
        for file, use in self._names.uses(declared):
            if use.beside(-1).text == "&" and not use.beside(-2).is_name and use.beside(-2).text not in ("(", "["):
                raise NoSafeEdit(f"{file.source.place(use.start)} takes the address of `{use.text}`")
            if expression := file.expression_of(use):
                is_whole = expression.nodes[-1] in (use, use.beside(1))
                if is_whole and (declared.name.beside(1).text == "(" or expression.nodes[-1].text != "["):
                    self.follow(file, expression, is_large)

    def widen_type(self, file: CppFile, nodes: Sequence[Node], summary: str) -> None:
        is_unsigned = file.quote(nodes).removeprefix("std::").startswith("u")
        self._wide.add(nodes[0])
        self._add(summary, file.replace(nodes, _UNSIGNED[self._type] if is_unsigned else self._type))

    def follow(self, file: CppFile, value: Expression, is_large: bool) -> None:
        """Widens what receives a value that now has 64 bits."""
        parent = value.parent
        if (cast := cast_type(value)) and value.nodes[0].text == "(" and not self._passes_cast(file, cast, is_large):
            return
        if parent is None:
            self._follow_out_of_brackets(file, value, is_large)
        elif parent.symbol in (*GROWING, *_SHRINKING, "?", ":"):
            self.follow(file, parent, is_large and parent.symbol not in _SHRINKING)
        elif parent.symbol in ASSIGNMENTS and value is parent.sides[1]:
            declared = self._variable(file, parent.sides[0])
            if declared and (is_large or declared.type_name == "auto"):
                self.widen_variable(declared, is_large)
        elif parent.symbol in _ORDERING and is_large and value is parent.sides[1]:
            self._widen_counter(file, parent.sides[0])

    def _widen_counter(self, file: CppFile, operand: Expression) -> None:
        """An index that is tested against a large bound must be able to reach it."""
        declared = self._variable(file, operand)
        if (
            declared
            and not declared.owner
            and not _CONSTANT.fullmatch(declared.name.text)
            and self._narrow_type(declared)
        ):
            self.widen_variable(declared, is_large=True)
            first = declared.file.whole(declared.initial_value)
            if first and first.symbol in GROWING and "*" in declared.file.quote(first.nodes):
                self.widen_operation(declared.file, first)

    def _passes_cast(self, file: CppFile, cast: Sequence[Node], is_large: bool) -> bool:
        if is_large and NARROW.fullmatch(file.quote(cast)):
            self.widen_type(file, cast, "keep 64 bits in the cast")
        return cast[0] in self._wide

    def _follow_out_of_brackets(self, file: CppFile, value: Expression, is_large: bool) -> None:
        first, group = value.nodes[0], value.nodes[0].group
        assert group
        if first.beside(-1).text == "return" and is_large:
            self._widen_result(file, first)
        parts = listed(group.inner)
        position = next((number for number, part in enumerate(parts) if part == value.nodes), None)
        if position is None or group.text == "[":
            return
        outer, name = file.expression_of(group), callee(group)
        declared = next((each for each in declarations_in(file) if each.name is group.beside(-1)), None)
        if declared and group.text == "(" and any(each.name is declared.name for each in functions_in(file)):
            return
        if declared and self._narrow_type(declared):  # int n(value)
            if is_large:
                self.widen_variable(declared, is_large)
        elif group.text == "{":
            self._initialise_field(file, group, position, is_large)
        elif outer and (cast := cast_type(outer)) and group is outer.nodes[-1]:
            if self._passes_cast(file, cast, is_large):
                self.follow(file, outer, is_large)
        elif outer and len(outer.nodes) == 1 and group.beside(-1).text != ">>>":
            self.follow(file, outer, is_large)
        elif outer and name.text in ("min", "max"):
            self._match_types(file, name, parts, is_large)
            self.follow(file, outer, is_large and name.text == "max")
        elif name.is_name and is_large:
            self._widen_parameter(file, name.text, position, len(parts))

    def _widen_result(self, file: CppFile, returned: Node) -> None:
        function = function_at(file, returned.start)
        is_in_lambda = any("[" in (each.beside(-1).text, each.beside(-2).text) for each in returned.groups())
        for each in self._names.functions(file, function.name.text) if function and not is_in_lambda else ():
            for declared in declarations_in(each.file):
                if declared.name is each.name:
                    self.widen_variable(declared, is_large=True)

    def _initialise_field(self, file: CppFile, group: Node, position: int, is_large: bool) -> None:
        name = group.beside(-2) if group.beside(-1).text == "=" else group.beside(-1)
        declared = next((each for each in declarations_in(file) if each.name is name), None)
        struct = declared.type_nodes[-1] if declared else name
        for field in (
            self._names.fields_of(file, struct.text)[position : position + 1] if is_large and struct.is_name else ()
        ):
            self.widen_variable(field, is_large)

    def _match_types(self, file: CppFile, name: Node, arguments: list[list[Node]], is_large: bool) -> None:
        """Both arguments of `min` and `max` must have one type."""
        if name.beside(1).text == "<":
            self._passes_cast(file, [name.beside(2)], is_large)
            return
        for argument in filter(None, map(file.whole, arguments)):
            if not self.is_wide(file, argument):
                if name.beside(-1).text == "::":
                    self._add(f"give `{name.text}` one type", file.insert(name.end, f"<{self._type}>"))
                else:
                    self._cast(file, argument)

    def _widen_parameter(self, file: CppFile, name: str, position: int, count: int) -> None:
        for function in self._names.functions(file, name):
            parameter = function.parameters[position] if len(function.parameters) >= count else []
            for declared in declarations_in(function.file):
                if declared.name in parameter:
                    self.widen_variable(declared, is_large=True)

    def _widen_prototypes(self, parameter: Declared) -> None:
        """They must agree with the definition, and so must explicit instantiations."""
        function = next(
            (each for each in functions_in(parameter.file) if each.name.beside(1) is parameter.name.group), None
        )
        if function is None:
            return
        count = len(function.parameters)
        position = next(number for number, part in enumerate(function.parameters) if parameter.name in part)
        for file in self._names.files_with(function.name.text, parameter.file):
            if file is not parameter.file and any(
                each.body and each.name.text == function.name.text for each in functions_in(file)
            ):
                continue
            for group in file.nodes:
                parts = listed(group.inner) if group.text == "(" and callee(group).text == function.name.text else []
                if len(parts) == count and group.beside(1).text == ";":
                    nodes = [each for each in parts[position] if each.text != "const"]
                    for type_nodes in filter(None, (nodes, nodes[:-1])):
                        if NARROW.fullmatch(file.quote(type_nodes)):
                            self.widen_type(file, type_nodes, f"widen `{parameter.name.text}` in a prototype")
                            break

    def _variable(self, file: CppFile, operand: Expression) -> Declared | None:
        nodes = [each for each in operand.nodes if each.text not in ("++", "--")]
        is_named = not operand.sides and nodes[-1].is_name and nodes[0].is_name
        declared = self._names.declaration(file, nodes[-1]) if is_named else None
        return declared if declared and declared.is_plain else None

    def _narrow_type(self, declared: Declared) -> tuple[CppFile, Sequence[Node]] | None:
        """Returns where its narrow type is spelled, which may be in an alias."""
        if NARROW.fullmatch(declared.type_name):
            return declared.file, declared.type_nodes
        function = function_at(declared.file, declared.name.start)
        is_open = declared.type_name == "auto" or (function and declared.type_name in function.type_parameters)
        alias = (
            None
            if is_open or WIDE.fullmatch(declared.type_name)
            else self._names.alias(declared.file, declared.type_nodes[-1].text)
        )
        return alias if alias and NARROW.fullmatch(alias[0].quote(alias[1])) else None

    def _cast(self, file: CppFile, operand: Expression) -> None:
        nodes, wide = operand.nodes, self._type
        summary = f"widen `{' '.join(file.quote(nodes).split())}` to 64 bits"
        if (cast := cast_type(operand)) and NARROW.fullmatch(file.quote(cast)):
            self.widen_type(file, cast, summary)
            return
        self._wide.add(nodes[0])
        is_bracketed = len(nodes) == 1 and nodes[0].text == "("
        opening = f"({wide})" if _prefers_c_casts(file) else f"static_cast<{wide}>"
        if is_bracketed or (opening.startswith("(") and not operand.sides):
            self._add(summary, file.insert(nodes[0].start, opening))
        else:
            self._add(summary, file.insert(nodes[0].start, f"{opening}("), file.insert(nodes[-1].end, ")"))

    def _add(self, summary: str, *edits: Edit) -> None:
        self.edits += [edit for edit in edits if edit not in self.edits]
        self.summaries |= dict.fromkeys(edits, summary)


def cast_type(operand: Expression) -> Sequence[Node]:
    """Returns the type that an operand is cast to, or nothing."""
    nodes = operand.nodes
    if operand.sides or len(nodes) < 2:
        return ()
    if nodes[0].text == "static_cast":
        return nodes[2:-2]
    if nodes[0].text == "(" and is_type(nodes[0].inner):
        return nodes[0].inner
    return nodes[:1] if len(nodes) == 2 and nodes[1].text == "(" and is_type(nodes[:1]) else ()


def callee(arguments: Node) -> Node:
    """Returns the name before a call's brackets, passing over a launch's geometry and template arguments."""
    node = arguments.beside(-1)
    if node.text == ">>>":
        while node.text not in ("<<<", ""):
            node = node.beside(-1)
        node = node.beside(-1)
    depth = 0
    while node.text in (">", ">>") or (depth and node.text):
        depth += {"<": -1, ">": 1, ">>": 2}.get(node.text, 0)
        node = node.beside(-1)
    return node


def _factor(file: CppFile, expression: Expression) -> Expression:
    """Returns the first operand that is no constant, since casting a product would be too late."""
    if expression.symbol in GROWING:
        left, right = expression.sides
        is_constant = not left.sides and _CONSTANT.fullmatch(file.quote(left.nodes))
        has_product = expression.symbol in "+-" and right.symbol == "*" and left.symbol != "*" and not left.sides
        return _factor(file, right if (is_constant and expression.symbol != "<<") or has_product else left)
    inner = file.whole(expression.nodes[0].inner) if len(expression.nodes) == 1 else None
    return _factor(file, inner) if inner and inner.symbol in GROWING else expression


def _prefers_c_casts(file: CppFile) -> bool:
    c_casts = sum(each.text == "(" and is_type(each.inner) and not each.beside(-1).is_name for each in file.nodes)
    return c_casts > sum(each.text == "static_cast" for each in file.nodes)
