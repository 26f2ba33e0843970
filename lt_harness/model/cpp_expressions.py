"""Finds where an expression of C++ starts and ends, by its tokens and the precedence of its operators."""

import functools
import re
from typing import NamedTuple

from lt_harness.model.places import Span

_TOKEN = re.compile(
    rb"""(?P<skipped>//[^\n]*|/\*.*?\*/|^[ \t]*\#(?:\\\n|[^\n])*)
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'
    |\.?\d(?:[eEpP][-+]|[\w.'])*
    |[\w\x80-\xff]+(?:<(?:[\w\s:*,]|<[\w\s:*,]*>)*>(?=\s*(?:[({]|::)))?  # a name, with any template arguments
    |<<=|>>=|<<|>>|->|::|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_LEVELS = (
    "= += -= *= /= %= &= |= ^= <<= >>= ? :",
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== !=",
    "< > <= >=",
    "<< >>",
    "+ -",
    "* / %",
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENT, _TIGHTEST = 0, len(_LEVELS)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_CONTROL = ("if", "for", "while", "switch", "constexpr")
_SEPARATORS = (";", ",", "return", "else", "do", "case")
_NARROW_TYPE = re.compile(
    r"(?:static_cast<)?(?:std::)?(?:(?:un)?signed|int|short|char|float|u?int(?:8|16|32)_t|uint|\s)+>?"
)


class _SpannedToken(NamedTuple):
    text: str
    span: Span


@functools.lru_cache(maxsize=1024)
def cpp_span(source: str, line: int, column: int, is_cast: bool) -> Span | None:
    """The position is clang's: an operator, the start of what is converted, or the variable that receives it."""
    tokens = _tokens(source)
    at = next((n for n, token in enumerate(tokens) if (token.span.line, token.span.column) == (line, column)), None)
    if at is None:
        return None
    first, last = _NumberedTokens([token.text for token in tokens]).expression_at(at, is_cast)
    if last < first:
        return None
    return tokens[first].span._replace(end_line=tokens[last].span.end_line, end_column=tokens[last].span.end_column)


@functools.lru_cache(maxsize=8)
def _tokens(source: str) -> list[_SpannedToken]:
    text, tokens = source.encode(), []
    line, counted_to = 1, 0
    for found in _TOKEN.finditer(text):
        if found["skipped"] is None:
            start, end = found.span()
            line, counted_to = line + text.count(b"\n", counted_to, start), start
            column, end_column = (offset - text.rfind(b"\n", 0, offset) for offset in (start, end))
            tokens.append(
                _SpannedToken(found[0].decode(), Span(line, column, line + found[0].count(b"\n"), end_column))
            )
    return tokens


class _NumberedTokens:
    """Tokens are known by their numbers."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = [*texts, ";"]  # it also stands before the first

    def expression_at(self, at: int, is_cast: bool) -> tuple[int, int]:
        """Returns the first and the last token."""
        level = self._precedence(at)
        if is_cast and "=" in self._texts[at : at + 2]:
            first = self._texts.index("=", at) + 1
            return first, self._end(first, _ASSIGNMENT)
        if level == _ASSIGNMENT:
            return self._start(at, _ASSIGNMENT + 1), self._end(at + 1, _ASSIGNMENT)
        if level is not None:
            return self._start(at, level), self._end(at + 1, level + 1)
        if is_cast and not self._is_narrowing_cast(at):
            return self._start(at, _TIGHTEST), self._end(at, _ASSIGNMENT)
        return self._start(at, _TIGHTEST), self._end(at, _TIGHTEST)

    def _is_narrowing_cast(self, at: int) -> bool:
        name = " ".join(self._texts[at + 1 : self._partner(at)]) if self._texts[at] == "(" else self._texts[at]
        return bool(_NARROW_TYPE.fullmatch(name))

    def _precedence(self, at: int) -> int | None:
        """Returns None unless the token is a binary operator."""
        before = self._texts[at - 1]
        follows_operand = before not in _SEPARATORS and (
            before in (*_CLOSING, "++", "--") or before[-1] in "_.'>" or before[-1].isalnum()
        )
        return _PRECEDENCE.get(self._texts[at]) if follows_operand and before not in _PRECEDENCE else None

    def _holds(self, at: int, lowest: int) -> bool:
        level = self._precedence(at)
        return self._texts[at] not in _SEPARATORS and (level is None or level >= lowest)

    def _start(self, at: int, lowest: int) -> int:
        """Goes back from a token, over operands and the operators of this precedence or more."""
        while at > 0 and self._texts[at - 1] not in (*_OPENING, "}") and self._holds(at - 1, lowest):
            before = self._partner(at - 1) if self._texts[at - 1] in _CLOSING else at - 1
            if self._texts[before - 1] in _CONTROL:
                break
            at = before
        return at

    def _end(self, at: int, lowest: int) -> int:
        while at < len(self._texts) - 1 and self._texts[at] not in _CLOSING and self._holds(at, lowest):
            at = (self._partner(at) if self._texts[at] in _OPENING else at) + 1
        return min(at, len(self._texts) - 1) - 1

    def _partner(self, bracket: int) -> int:
        step, depth = 1 if self._texts[bracket] in _OPENING else -1, 0
        for at in range(bracket, len(self._texts) if step > 0 else -1, step):
            depth += (self._texts[at] in _OPENING) - (self._texts[at] in _CLOSING)
            if depth == 0:
                return at
        return bracket
