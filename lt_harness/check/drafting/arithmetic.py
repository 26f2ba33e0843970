"""Turns the host's C++ arithmetic into a launch file's expressions. What cannot be followed becomes a size."""

import ast
import keyword
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from lt_harness.check.drafting.scope import LexicalScope
from lt_harness.check.drafting.survey import Tokens
from lt_harness.check.expressions import LONGEST
from lt_harness.toolchain.extraction.tokens import Token, between_commas, closing_angle, sequences, spelled, text_at

# From the loosest to the tightest. Those with no operator cannot be followed.
_LEVELS: tuple[dict[str, ast.operator | ast.cmpop | None], ...] = (
    {"||": None, "&&": None, "^": None},
    {"|": ast.BitOr()},
    {"&": ast.BitAnd()},
    {"==": ast.Eq(), "!=": ast.NotEq()},
    {"<": ast.Lt(), "<=": ast.LtE(), ">": ast.Gt(), ">=": ast.GtE()},
    {"<<": ast.LShift(), ">>": ast.RShift()},
    {"+": ast.Add(), "-": ast.Sub()},
    {"*": ast.Mult(), "/": ast.FloorDiv(), "%": ast.Mod()},
)
_INTEGER_TYPE = re.compile(
    r"(?:(?:const|unsigned|signed|int|long|short|uint|(?:std::)?(?:u?int\d+|s?size|index)_t) ?)+"
)
_FLOAT_TYPE = re.compile("float|double")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|0|[1-9]\d*)[uUlL]*")
_WHOLE_FLOAT = re.compile(r"(\d+)\.0*[fF]?")
_ROUNDS_UP = re.compile(r"ceil_?div|div_?(round_?)?up$|div_?ceil|^cdiv$", re.IGNORECASE)
_RESERVED = {"min", "max", "cdiv", "sizeof", "index_bytes", *keyword.kwlist}
_MOST_STEPS = 2000


class _Lost(Exception):
    """The expression is not integer arithmetic."""


@dataclass
class Sizes:
    origins: dict[str, str] = field(default_factory=dict)  # each size's text in the source
    steps: int = 0

    def named(self, name: str, origin: str) -> ast.Name:
        """One size for each text."""
        if known := [each for each, text in self.origins.items() if text == origin]:
            return ast.Name(known[0])
        name = re.sub(r"^(?=\d)|^$", "size_", "_".join(re.findall(r"[A-Za-z0-9]+", name))[:40])
        while name in self.origins or name in _RESERVED:
            name += "_"
        self.origins[name] = origin
        return ast.Name(name)


@dataclass(frozen=True)
class Arithmetic:
    scope: LexicalScope
    offset: int  # variables have the values that they have here
    sizes: Sizes
    type_name: Callable[[Tokens], str]
    constant: Callable[[Tokens], int | None]  # the value of a name that the compiler knows
    bound: Mapping[str, ast.expr]  # template parameters, and the arguments of a function that is followed
    in_floats: bool = False  # within ceil(a / b)

    def value(self, tokens: Tokens, name: str) -> ast.expr:
        """`name` is for the size that it becomes if it cannot be followed."""
        try:
            followed = self._expression(tokens, name)
            if len(ast.unparse(followed)) <= LONGEST:
                return followed
        except (_Lost, RecursionError):
            pass
        return self.sizes.named(name, spelled(tokens))

    def extents(self, tokens: Tokens, name: str) -> list[ast.expr]:
        """Of a dim3, or of the integer that makes one."""
        extents = [self._axis(tokens, axis, name) for axis in range(3)]
        while len(extents) > 1 and ast.unparse(extents[-1]) == "1":
            extents.pop()
        return extents

    def _axis(self, tokens: Tokens, axis: int, name: str) -> ast.expr:
        texts, values, here = [token.text for token in tokens], [tokens], self
        if texts in (["dim3", "("], ["dim3", "{"], ["{"]):
            values = between_commas(tokens[-1].inner)
        elif len(tokens) == 1 and tokens[0].is_word and texts[0] not in self.bound:
            name, member = texts[0], (texts[0], ".", "xyz"[axis])
            whole, part = self.scope.definition(texts, self.offset), self.scope.definition(member, self.offset)
            if part and part.values and (not whole or part.offset > whole.offset):
                return replace(self, offset=part.offset).value(part.values[0], "_".join(member))
            if whole and not self.scope.changes(member, whole.offset, self.offset):
                values, here = whole.values, replace(self, offset=whole.offset)
                if len(values) == 1:
                    return here._axis(values[0], axis, name)
            elif re.search(rf"\bdim3\b[ &]*{re.escape(name)}\b", spelled(self.scope.blocks[0])):
                return self.sizes.named("_".join(member), "".join(member))
        if axis >= len(values):
            return ast.Constant(1)
        return here.value(values[axis], f"{name}_{'xyz'[axis]}" if len(values) > 1 else name)

    def _expression(self, tokens: Tokens, name: str = "") -> ast.expr:
        self.sizes.steps += 1
        if not tokens or self.sizes.steps > _MOST_STEPS:
            raise _Lost
        operators = _operators(tokens)
        marks = [(start, text) for start, _, text in operators if text in ("?", ":")]
        if marks:
            depths = [sum(1 if text == "?" else -1 for _, text in marks[: n + 1]) for n in range(len(marks))]
            if 0 not in depths:
                raise _Lost
            question, colon = marks[0][0], marks[depths.index(0)][0]
            parts = tokens[:question], tokens[question + 1 : colon], tokens[colon + 1 :]
            test, chosen, other = map(self._expression, parts)
            return ast.IfExp(test, chosen, other)
        for level in _LEVELS:
            for start, end, text in reversed(operators):
                if text in level:
                    if (operator := level[text]) is None or (self.in_floats and text == "/"):
                        raise _Lost
                    left, right = self._expression(tokens[:start]), self._expression(tokens[end:])
                    if isinstance(operator, ast.cmpop):
                        return ast.Compare(left, [operator], [right])
                    return ast.BinOp(left, operator, right)
        return self._operand(tokens, name)

    def _operand(self, tokens: Tokens, name: str) -> ast.expr:
        first, last, texts = tokens[0], tokens[-1], [token.text for token in tokens]
        if first.text == "-":
            return ast.UnaryOp(ast.USub(), self._expression(tokens[1:]))
        if texts == ["("]:
            return self._expression(first.inner, name)
        if _is_cast(first):
            return self._cast(spelled(first.inner), tokens[1:], name)
        if len(tokens) == 1 and not first.is_word:
            digits = first.text.replace("'", "")
            if not (literal := _INTEGER.fullmatch(digits) or (self.in_floats and _WHOLE_FLOAT.fullmatch(digits))):
                raise _Lost
            return ast.Constant(int(literal[1], 0))
        if len(tokens) == 1:
            return self._variable(first)
        if last.is_word and texts[-2] == "::" and (number := self.constant(tokens)):
            return ast.Constant(number)
        if len(tokens) == 3 and texts[1] == "." and texts[2] in ("x", "y", "z"):
            return self._axis(tokens[:1], "xyz".index(texts[2]), texts[0])
        if last.text in ("(", "{") and {".", "->", "("}.isdisjoint(texts[:-1]) and (called := self._call(tokens, name)):
            return called
        return self.sizes.named(name or spelled(tokens), spelled(tokens))

    def _cast(self, to: str, tokens: Tokens, name: str) -> ast.expr:
        if _FLOAT_TYPE.fullmatch(to) and not self.in_floats:
            raise _Lost
        return self._expression(tokens, name)

    def _variable(self, token: Token) -> ast.expr:
        name = token.text
        if name in self.bound or name in ("true", "false"):
            return self.bound.get(name, ast.Constant(int(name == "true")))
        definition = self.scope.definition([name], self.offset)
        if definition and len(definition.values) == 1:
            return replace(self, offset=definition.offset, in_floats=False).value(definition.values[0], name)
        is_enumerator = any(name in each.names and each.has("enum") for each in self.scope.declarations)
        number = self.constant([token]) if is_enumerator else None
        return ast.Constant(number) if number else self.sizes.named(name, name)

    def _call(self, tokens: Tokens, name: str) -> ast.expr | None:
        callee, inner = spelled(tokens[:-1]), tokens[-1].inner
        function, arguments = callee.partition("<")[0].rpartition("::")[2].strip(), between_commas(inner)
        if function == "sizeof":
            return ast.Name(f"sizeof({self.type_name(inner)})")
        if function == "static_cast" or _INTEGER_TYPE.fullmatch(callee) or _FLOAT_TYPE.fullmatch(callee):
            return self._cast(spelled(tokens[2:-2]) if function == "static_cast" else callee, inner, name)
        if function in ("ceil", "ceilf"):
            return self._ceiling(inner)
        if followed := self._follow(function, arguments):
            return followed
        if len(arguments) == 2 and (function in ("min", "max") or _ROUNDS_UP.search(function)):
            known = function if function in ("min", "max") else "cdiv"
            return ast.Call(ast.Name(known), list(map(self._expression, arguments)), [])
        return None

    def _ceiling(self, tokens: Tokens) -> ast.expr:
        """Of a quotient. Between integers, it has already been rounded down."""
        if not any(re.match(r"float|double|\d+\.", each.text) for part in sequences(tokens) for each in part):
            return self._expression(tokens)
        operators = _operators(tokens)
        if not operators or operators[-1][2] != "/" or any(text != "*" for _, _, text in operators[:-1]):
            raise _Lost
        parts = tokens[: operators[-1][0]], tokens[operators[-1][1] :]
        return ast.Call(ast.Name("cdiv"), list(map(replace(self, in_floats=True)._expression, parts)), [])

    def _follow(self, name: str, arguments: list[Tokens]) -> ast.expr | None:
        """Into a function of the source's own that ends in its only `return`."""
        found = [each for each in self.scope.declarations if each.body and each.names == {name}]
        if len(found) != 1 or not (body := found[0].body):
            return None
        returns = [token for part in sequences(body.inner) for token in part if token.text == "return"]
        if len(returns) != 1 or returns[0] not in body.inner:
            return None
        bound, scope = {}, replace(self.scope, blocks=[body.inner])
        for number, parameter in enumerate(between_commas(found[0].parameters)):
            own, default = name_and_default(parameter)
            if scope.changes([own], body.start, body.end):
                return None
            bound[own] = self._expression(arguments[number] if number < len(arguments) else default)
        result = body.inner[body.inner.index(returns[0]) + 1 : -1]
        inside = replace(self, scope=scope, offset=returns[0].start, bound=bound, sizes=Sizes(steps=self.sizes.steps))
        followed = inside._expression(result)
        return None if inside.sizes.origins else followed


def name_and_default(parameter: Tokens) -> tuple[str, Tokens]:
    equals = next((n for n, token in enumerate(parameter) if token.text == "="), len(parameter))
    return text_at(parameter, equals - 1), parameter[equals + 1 :]


def _is_cast(token: Token) -> bool:
    to = spelled(token.inner)
    return token.text == "(" and bool(_INTEGER_TYPE.fullmatch(to) or _FLOAT_TYPE.fullmatch(to))


def _operators(tokens: Tokens) -> list[tuple[int, int, str]]:
    """The binary ones, each with the positions that it spans."""
    found: list[tuple[int, int, str]] = []
    position = 1
    while position < len(tokens):
        text, end = tokens[position].text, position + 1
        closing = closing_angle(tokens, position) if text == "<" else None
        if closing and text_at(tokens, closing + 1) in ("(", "{", "::"):
            end = closing + 1
        elif text in ("?", ":") or any(text in level for level in _LEVELS):
            if text == text_at(tokens, end) == ">":
                text, end = ">>", end + 1
            follows_cast = _is_cast(tokens[position - 1]) and text_at(tokens, position - 2) != "sizeof"
            if not follows_cast and not (found and found[-1][1] == position):
                found.append((position, end, text))
        position = end
    return found
