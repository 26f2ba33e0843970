"""Places each line that CuPy compiles in the file that holds it.

CuPy pastes a user's strings into templates, and programs fill in templates of their own. So lines are matched by their
text: first those that are equal, and then those that are left, by likeness.
"""

import difflib
import io
import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lt_harness.model.places import SILENCER, Place
from lt_harness.virtual.cupy.literals import Fragment

_Value = TypeVar("_Value")

_MARK = "// lt-harness: from "
_MARKED = re.compile(rf"\s*{_MARK}(?:(.*):(\d+)|nowhere)$")
# A reduction's expressions stand within lines of CuPy's.
_EXPRESSION = re.compile(r"(?:#define (REDUCE|POST_MAP)\(a(?:, b)?\) |.*= static_cast<_type_reduce>)\((.*?)\)?;?$")
_MACRO_USE = re.compile(r"(REDUCE|POST_MAP)\(")
_CUPYS_OWN = re.compile(r"\b(_raw_\w+|_(in_|out_)?ind|_tid|_sdata\w*|_type_reduce|_block\w*|_[ijJ](_\w+)?)\b|^\s*#")
_FIELD = re.compile(r"\{\w[^{};]*\}|\$\{?\w|%[(sd]")
_SURE_CHARACTERS = 12  # so many equal characters in a row of lines are no accident
_LIKE_A_NEIGHBOUR, _LIKE_A_STRANGER = 0.5, 0.7


class _Part(NamedTuple):
    """From this column of a compiled line on, the text is that at `place`. Its column is 0 if the two differ."""

    column: int
    place: Place


class LineMap:
    def __init__(self, parts: dict[int, list[_Part]], otherwise: Place | None = None) -> None:
        """`parts` are by the index of the compiled line. `otherwise` is for a line that has none, and no caller."""
        self._parts, self._otherwise = parts, otherwise

    @classmethod
    def of_marks(cls, source: str, otherwise: Place | None) -> "LineMap | None":
        """For source that has the lines of `mark`."""
        if not has_marks(source):
            return None
        parts: dict[int, list[_Part]] = {}
        current: list[_Part] = []
        for index, line in enumerate(source.split("\n")):
            if marked := _MARKED.match(line):
                current = [_Part(1, Place(marked[1], int(marked[2])))] if marked[1] else []
            parts[index] = current
        return cls(parts, otherwise)

    @classmethod
    def by_text(cls, source: str, name: str, fragments: Sequence[Fragment]) -> "LineMap | None":
        parts = _Matching(source.split("\n"), name, fragments).parts()
        return cls(parts) if parts else None

    def with_silencers(self, source: str) -> str:
        """Returns the source with a comment of C's on each line whose line of Python has the comment of Python's."""
        lines = source.split("\n")
        for index, parts in self._parts.items():
            if any(part.place.silenced for part in parts) and not lines[index].endswith("\\"):
                lines[index] += f"  // {SILENCER}"
        return "\n".join(lines)

    def relocated(self, value: _Value, compiled: Path) -> _Value:
        """Returns a copy of the value, in which each place in the compiled file is the one that it came from."""
        line_map = self

        class Relocating(pickle.Pickler):
            def reducer_override(self, each: Any) -> Any:
                if not isinstance(each, Place):
                    return NotImplemented
                moved = line_map._moved(each, str(compiled)) or each
                return Place, (moved.file, moved.line, moved.column, moved.caller)

        Relocating(stream := io.BytesIO()).dump(value)
        copy: _Value = pickle.loads(stream.getvalue())
        return copy

    def _moved(self, place: Place, compiled: str) -> Place | None:
        """A line that came from nowhere gives way to its caller. Callers are moved as they are pickled."""
        if place.file != compiled:
            return place
        if not (parts := self._parts.get(place.line - 1)):
            return self._moved(place.caller, compiled) if place.caller else self._otherwise
        start, origin = next((part for part in reversed(parts) if part.column <= place.column), parts[0])
        column = origin.column + place.column - start if origin.column and place.column >= start else 0
        return Place(origin.file, origin.line, column, place.caller)


def mark(place: Place | None) -> str:
    """Returns a line for generated source, which says where the lines after it come from."""
    return f"{_MARK}{f'{place.file}:{place.line}' if place else 'nowhere'}"


def has_marks(source: str) -> bool:
    return _MARK in source


def _key(text: str) -> str:
    """Leaves out what pasting and formatting change."""
    return re.sub(r"([{}%$])\1", r"\1", re.sub(r"[\s\\]", "", text)).rstrip(";")


class _Matching:
    def __init__(self, lines: list[str], name: str, fragments: Sequence[Fragment]) -> None:
        self._lines, self._fragments = lines, fragments
        self._indices = [index for index, line in enumerate(lines) if line.strip()]  # a *row* is a position in this
        self._expressions = [_EXPRESSION.match(lines[index]) for index in self._indices]
        self._texts = [
            found[2] if found else lines[index] for index, found in zip(self._indices, self._expressions, strict=True)
        ]
        self._keys = [_key(each.text) for each in fragments]
        names = (number for number, each in enumerate(fragments) if re.search(rf"(^|\s){name}($|\s*\()", each.text))
        self._home = next(names, None)
        self._matched: dict[int, int] = {}  # the number of a row's fragment

    def parts(self) -> dict[int, list[_Part]]:
        self._match_equal()
        found = {row: self._parts_of(row) for row in range(len(self._texts))}
        placed = {row: parts for row, parts in found.items() if parts}
        if not placed:
            return {}
        macros = {each[1]: placed[row] for row, each in enumerate(self._expressions) if each and row in placed}
        parts = {}
        for row, index in enumerate(self._indices):
            use = _MACRO_USE.search(self._lines[index])
            near = macros.get(use[1]) if use else None
            nearest = (near or placed[min(placed, key=lambda other: (other < row, abs(other - row)))])[0].place
            parts[index] = placed.get(row) or [_Part(1, Place(nearest.file, nearest.line))]
        return parts

    def _match_equal(self) -> None:
        """Of several equal fragments, a line gets the one whose neighbours match its own best."""
        by_key = defaultdict(list)
        for number, key in enumerate(self._keys):
            by_key[key].append(number)
        keys = [_key(text) for text in self._texts]
        votes: Counter[int] = Counter()
        for row, key in enumerate(keys):
            votes.update({number - row: len(key) for number in by_key.get(key, ())})
        for row, key in enumerate(keys):
            ranked = [(-votes[each - row], abs(each - (self._home or 0)), each) for each in by_key.get(key, ())]
            if ranked and (re.search(r"\w", key) or -min(ranked)[0] >= _SURE_CHARACTERS):
                self._matched[row] = min(ranked)[2]

    def _parts_of(self, row: int) -> list[_Part]:
        line = self._lines[self._indices[row]]
        if row in self._matched:
            numbers = [self._matched[row]]
        else:
            numbers = self._like_a_neighbour(row) or self._contained(row) or self._like_a_stranger(row)
        parts = []
        for file, number, column, text in (self._fragments[number] for number in numbers):
            start = line.rfind(text.rstrip(";")) + 1
            if not start:  # the columns agree for as long as the texts do
                start = len(line) - len(line.lstrip()) + 1
                same = difflib.SequenceMatcher(None, line.lstrip(), text, autojunk=False).get_matching_blocks()
                for ours, theirs, length in same[:-1]:
                    parts.append(_Part(start + ours, Place(file, number, column + theirs)))
                    parts.append(_Part(start + ours + length, Place(file, number)))
                parts.insert(0, _Part(0, Place(file, number)))
            else:
                parts.append(_Part(start, Place(file, number, column)))
        return sorted(parts, key=lambda part: part.column)

    def _like_a_neighbour(self, row: int) -> list[int]:
        """Between lines that match, a line with a field lies where it should. A field may expand to many lines."""
        before = max((other for other in self._matched if other < row), default=None)
        after = min((other for other in self._matched if other > row), default=None)
        numbers = [self._matched[other] + row - other for other in (before, after) if other is not None]
        for number in (number for number in numbers if 0 <= number < len(self._keys)):
            if difflib.SequenceMatcher(None, _key(self._texts[row]), self._keys[number]).ratio() >= _LIKE_A_NEIGHBOUR:
                return [number]
        if before is not None and after is not None and 1 < self._matched[after] - self._matched[before] <= 2:
            return [self._matched[before] + 1]
        return []

    def _contained(self, row: int) -> list[int]:
        """Strings that were joined make one line. A kernel's name is in the line that CuPy makes for it."""
        key = _key(self._texts[row])
        if "__global__" in key and _CUPYS_OWN.search(self._texts[row]):
            return [] if self._home is None else [self._home]
        inside = {each: number for number, each in enumerate(self._keys) if len(each) > _SURE_CHARACTERS / 2}
        return [number for each, number in inside.items() if each in key and re.search(r"[=(]", each)]

    def _like_a_stranger(self, row: int) -> list[int]:
        text = self._texts[row]
        if _CUPYS_OWN.search(text) or text.lstrip().startswith("typedef"):
            return []
        with_fields = {key: number for number, key in enumerate(self._keys) if _FIELD.search(key)}
        return [with_fields[key] for key in difflib.get_close_matches(_key(text), with_fields, 1, _LIKE_A_STRANGER)]
