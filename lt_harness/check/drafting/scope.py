"""What a host function's variables were last given, as far as its text alone can tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lt_harness.check.drafting.survey import Tokens
from lt_harness.toolchain.extraction.declarations import Declaration
from lt_harness.toolchain.extraction.tokens import between_commas, sequences, text_at

_CHANGES = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", "++", "--"}


class Definition(NamedTuple):
    offset: int
    values: list[Tokens]  # one, or a constructor's arguments


@dataclass(frozen=True)
class LexicalScope:
    blocks: Sequence[Tokens]  # from the function inwards
    declarations: Sequence[Declaration]  # of the whole source

    def definition(self, path: Sequence[str], before: int) -> Definition | None:
        """Of a variable, or of a member such as ("grid", ".", "x"). None unless it is sure to hold still."""
        constants = [each.tokens for each in self.declarations if path[0] in each.names and not each.name]
        found = [
            definition
            for block in (*self.blocks, *constants)
            for position in _occurrences(block, path)
            if block[position].start < before and (definition := _definition_at(block, position, len(path)))
        ]
        last = max(found, key=lambda each: each.offset, default=None)
        return last if last and not self.changes(path, last.offset, before) else None

    def changes(self, path: Sequence[str], after: int, before: int) -> bool:
        for block in sequences(self.blocks[0]):
            for position in _occurrences(block, path):
                following = [text_at(block, position + len(path) + n) for n in range(2)]
                is_address = text_at(block, position - 1) == "&" and text_at(block, position - 2) in ("", ",")
                is_changed = following[0] in _CHANGES or following == [">", ">="]
                if after < block[position].start < before and (
                    is_changed or is_address or text_at(block, position - 1) in ("++", "--")
                ):
                    return True
        return False


def _occurrences(block: Tokens, path: Sequence[str]) -> Iterator[int]:
    for position, token in enumerate(block):
        is_start = token.text == path[0] and text_at(block, position - 1) not in (".", "->")
        if is_start and [each.text for each in block[position : position + len(path)]] == list(path):
            yield position


def _definition_at(block: Tokens, position: int, length: int) -> Definition | None:
    """A declaration, or an assignment that is not under a condition."""
    previous, following = text_at(block, position - 1), text_at(block, position + length)
    has_type = previous == "," or (previous.isidentifier() and previous not in ("else", "return"))
    if following == "=" and (has_type or previous in ("", ";", "{", "&")):
        rest = block[position + length + 1 :]
        end = next((n for n, token in enumerate(rest) if token.text == ";"), len(rest))
        return Definition(block[position].start, between_commas(rest[:end])[:1])
    if has_type and following in ("(", "{", ";", ",") and text_at(block, len(block) - 1) in (";", "{"):  # in statements
        return Definition(block[position].start, between_commas(block[position + length].inner))
    return None
