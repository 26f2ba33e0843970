"""Bounds named constants from their text alone. A whole program's syntax tree is too slow to read for every one."""

import math
import re
from collections.abc import Callable, Iterator, Mapping

from lt_harness.model.cpp_text import COMMENT

_SUSPECT = 2**28  # short of 2^31, since a use may still shift it
_UNKNOWN = 2**10  # what the user's files do not define is taken for a tile's size, or the like
_LARGEST = 2**64
_COMMENT = re.compile(rf"{COMMENT}|\\\n")
_TOKEN = re.compile(r"\.?\d[\w.']*|\w+|<<|>>|\S")
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|\d+)[uUlL]*")
_BIT_PATTERN = re.compile(r"\s*(0[xX]([\da-fA-F]{1,8}|[\da-fA-F]{13,})|\d{1,9}|\d{10}[uU])[uUlL]*\s*([;,}]|$)")
_TYPE_WORD = re.compile(r"unsigned|signed|char|short|int|long|bool|float|double|const|std|\w+_t|\w+_cast|true|false")
_CHOOSING = re.compile(r"(\w+_)?(min|max)")
_LONGEST = 2000  # characters of a definition


class Magnitudes:
    def __init__(self, text: str, known: Mapping[str, int]) -> None:
        """`text` is that of the user's files, and `known` has the largest value of each name that clang has folded."""
        self._text = _COMMENT.sub(" ", text)
        self._bounds = dict(known)

    def may_overflow(self, name: str) -> bool:
        computed = (text for text in self._definitions(name) if not _BIT_PATTERN.match(text))
        return any(self._sum(iter(_TOKEN.findall(text))) >= _SUSPECT for text in computed)

    def _definitions(self, name: str) -> list[str]:
        """Returns the text from the start of each initialiser, macro or returned expression of that name."""
        macros = re.findall(rf"#\s*define\s+{name}\b(?:\([^)]*\))?(.*)", self._text)
        starts = re.finditer(rf"{name}(?<!\w{name})\s*(=(?!=)|\{{|\([^(){{}};]*\)[\w\s]*\{{\s*return\b)", self._text)
        return [*macros, *(self._text[start.end() : start.end() + _LONGEST].partition(";")[0] for start in starts)]

    def _named(self, name: str) -> int:
        if name not in self._bounds:
            self._bounds[name] = 2**31 if name.endswith("_MAX") else _UNKNOWN  # also while it is being worked out
            if definitions := self._definitions(name):
                self._bounds[name] = max(self._sum(iter(_TOKEN.findall(text))) for text in definitions)
        return self._bounds[name]

    def _sum(
        self, tokens: Iterator[str], is_list: bool = False, combine: Callable[[list[int]], int] = math.prod
    ) -> int:
        """Bounds every step up to the end of the expression. The items of a list may be multiplied together."""
        items: list[int] = []
        total, term, factor, operator = 0, 1, 1, "*"
        previous = ""

        def with_factor() -> int:
            if operator == "<<":
                return term << min(factor, 64)
            return term * factor if operator == "*" else max(term, factor)

        for token in tokens:
            if token in ")]};" or (token == "," and not is_list):
                break
            if token == "(" and _CHOOSING.fullmatch(previous):
                factor = self._sum(tokens, is_list=True, combine=sum)
            elif token in "([{":
                inner = self._sum(tokens, is_list=True)
                factor = max(factor, inner, factor * inner // _UNKNOWN)  # a function's bound is for unknown arguments
            elif token in ("*", "<<", "/", "%", ">>", "&"):
                term, factor, operator = min(with_factor(), _LARGEST), 1, token
            elif token in "+-|^?,":
                total, term, factor, operator = total + with_factor(), 1, 1, "*"
                if token == ",":
                    items, total = [*items, total], 0
            elif token == "sizeof":
                next(tokens, None)
                self._sum(tokens, is_list=True)
                factor = 16
            else:
                factor = max(factor, self._atom(token))
            previous = token
        return min(combine([*items, total + with_factor()]), _LARGEST)

    def _atom(self, token: str) -> int:
        if number := _INTEGER.fullmatch(token.replace("'", "")):
            return int(number[1], 16 if number[1][1:2] in ("x", "X") else 10)
        return self._named(token) if token.isidentifier() and not _TYPE_WORD.fullmatch(token) else 1
