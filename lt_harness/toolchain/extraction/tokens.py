"""Preprocessed C++ as tokens, with what stands in brackets nested."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?:u8|[uUL])?R"([^\s(]*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|\.?\d(?:[eEpP][-+]|'\w|[\w.])*|[\w$]+|<<<|\.\.\.|::|->|<<=?|&&|\|\||\+\+|--|[-+*/%&|^<>=!]=|\S"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
DEEPEST = 256  # clang's own limit


class Unbalanced(Exception):
    """Its argument is the offset of the bracket."""


class Token(NamedTuple):
    """A group has its opening bracket as its text. Every `>` is a token of its own."""

    text: str
    start: int
    end: int
    inner: Sequence["Token"] = ()

    @property
    def is_word(self) -> bool:
        return self.text.isidentifier()


def tokenize(text: str) -> list[Token]:
    levels: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(text):
        spelled = match[0]
        if spelled in ")]}":
            inner = levels.pop()
            if not levels or _CLOSERS[(opener := levels[-1][-1]).text] != spelled:
                raise Unbalanced(match.start())
            levels[-1][-1] = Token(opener.text, opener.start, match.end(), inner)
            continue
        levels[-1].append(Token(spelled, *match.span()))
        if spelled in _CLOSERS:
            levels.append([])
            if len(levels) > DEEPEST:
                raise Unbalanced(match.start())
    if len(levels) > 1:
        raise Unbalanced(levels[-2][-1].start)
    return levels[0]


def sequences(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """The tokens themselves, and the inside of every group among them at any depth."""
    yield tokens
    for token in tokens:
        if token.inner:
            yield from sequences(token.inner)


def words(tokens: Sequence[Token]) -> set[str]:
    return {token.text for sequence in sequences(tokens) for token in sequence if token.is_word}


def text_at(tokens: Sequence[Token], position: int) -> str:
    return tokens[position].text if 0 <= position < len(tokens) else ""


def closing_angle(tokens: Sequence[Token], opening: int) -> int | None:
    """The position of the `>` that closes template arguments."""
    depth = 0
    for position in range(opening, len(tokens)):
        depth += {"<": 1, ">": -1}.get(tokens[position].text, 0)
        if not depth:
            return position
        if tokens[position].text == ";":
            break
    return None


def between_commas(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """Commas within template arguments do not count."""
    parts, start, position = [], 0, 0
    while position < len(tokens):
        if tokens[position].text == "<":
            position = closing_angle(tokens, position) or position
        elif tokens[position].text == ",":
            parts.append(tokens[start:position])
            start = position + 1
        position += 1
    return [*parts, tokens[start:]] if tokens else []


def spelled(tokens: Sequence[Token]) -> str:
    """On one line, with a space wherever the source has a gap."""
    text = ""
    for position, token in enumerate(tokens):
        text += " " * (position > 0 and tokens[position - 1].end != token.start) + token.text
        if token.text in _CLOSERS:
            text += spelled(token.inner) + _CLOSERS[token.text]
    return text
