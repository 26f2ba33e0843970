"""The project's files as text, read once. Their names are relative to the working folder."""

import functools
import itertools
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

from lt_harness.check.patching.edits import Edit, NoSafeEdit, applied, lines_of
from lt_harness.model.frames import is_installed, is_test_file
from lt_harness.model.places import Place


class SourceText:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text
        self._starts = [0, *itertools.accumulate(map(len, lines_of(text)))]

    def offset(self, line: int, byte_column: int) -> int:
        """Lines count from 1, and columns from 0. Python and clang both count columns in bytes."""
        start = self._starts[max(min(line, len(self._starts)), 1) - 1]
        before = self.text[start : start + byte_column].encode(errors="replace")[:byte_column]
        return start + len(before.decode(errors="ignore"))

    def offset_of(self, place: Place) -> int:
        return self.offset(place.line, max(place.column - 1, 0))

    def place(self, offset: int) -> Place:
        line = bisect_right(self._starts, offset)
        return Place(self.file, line, len(self.text[self._starts[line - 1] : offset].encode(errors="replace")) + 1)


def read_exactly(path: Path) -> str:
    """Line ends, and bytes that are not UTF-8, come back as they were when the text is written."""
    return path.read_bytes().decode(errors="surrogateescape")


def write_exactly(path: Path, text: str) -> None:
    path.write_bytes(text.encode(errors="surrogateescape"))


class ProjectTexts:
    def __init__(self, folder: Path, files: Iterable[Path], tests: Iterable[str] = ()) -> None:
        """`files` are the project's sources, and `tests` those from which tests were collected."""
        self.folder = folder
        self.files = [str(file.relative_to(folder)) for file in files if file.is_relative_to(folder)]
        self._tests = set(tests)
        self.read = functools.cache(self._read)
        self.own_name = functools.cache(self._own_name)

    def _read(self, file: str) -> SourceText:
        try:
            return SourceText(file, read_exactly(self.folder / file))
        except OSError as error:
            raise NoSafeEdit(f"{file} cannot be read: {error.strerror}") from None

    def edited(self, edits: Iterable[Edit]) -> dict[str, str]:
        """Returns the new text of each file that has one of the edits."""
        by_file = itertools.groupby(sorted(edits), lambda edit: edit.file)
        return {file: applied(self.read(file).text, its_edits) for file, its_edits in by_file}

    def mentioning(self, word: str, suffixes: tuple[str, ...]) -> Iterator[SourceText]:
        pattern = re.compile(rf"\b{re.escape(word)}\b")
        sources = (self.read(file) for file in self.files if file.endswith(suffixes))
        return (source for source in sources if word in source.text and pattern.search(source.text))

    def _own_name(self, file: str) -> str:
        """Returns the project's file for an installed copy of it, and any other name as it is."""
        path = self.folder / file
        if not is_installed(file) or not path.is_file():
            return file
        namesakes = (each for each in self.files if PurePath(each).parts[-2:] == path.parts[-2:])
        twins = [each for each in namesakes if self.read(each).text == read_exactly(path)]
        return twins[0] if len(twins) == 1 else file

    def own_place(self, place: Place) -> Place:
        return replace(place, file=self.own_name(place.file), caller=place.caller and self.own_place(place.caller))

    def is_test(self, file: str) -> bool:
        return file in self._tests or is_test_file(file)

    def require_editable(self, file: str) -> None:
        if PurePath(file).is_absolute() or is_installed(file):
            raise NoSafeEdit(f"{file} is not one of the project's sources within the working folder")
        if self.is_test(file):
            raise NoSafeEdit(f"the edit would be in {file}, and a patch never changes a test")
