"""Compiles what a kernel reaches. The rest is blanked where it stands, so every line keeps its file and number."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lt_harness.errors import CompileError
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain import clang
from lt_harness.toolchain.extraction.columns import original_column
from lt_harness.toolchain.extraction.preprocessing import Preprocessed, advice, blanked
from lt_harness.toolchain.extraction.selection import DeclarationSelection, failing_block
from lt_harness.toolchain.extraction.tokens import Token

LEFT_OUT = "lt_left_out"  # stands for a block that does not compile; its argument is that block's number
_DECLARATION = f'extern "C" __attribute__((host, device, noreturn)) void {LEFT_OUT}(int);'
_FLAGS = ("-ferror-limit=0", "-fno-caret-diagnostics", "-fno-spell-checking")
_FLAGS_OF_FRONT_END = ("-Xclang", "-fno-diagnostics-use-presumed-location")
_DIAGNOSTIC = re.compile(r"^<stdin>:(\d+):(\d+): (?:fatal )?(error|note): (.*)", re.MULTILINE)
_MOST_SHOWN = 5


class _Message(NamedTuple):
    offset: int
    level: str
    text: str


_Error = list[_Message]  # with its notes


class Excerpt:
    def __init__(self, kernel: Kernel, index_type: IndexType, flags: Sequence[str], ending: str) -> None:
        self._failure = clang.failure_heading(kernel, index_type)
        try:
            self.source = Preprocessed(kernel, flags, ending)
            self._selection = DeclarationSelection(self.source)
        except CompileError as error:
            raise CompileError(self._failure + re.sub(r"In file included from <stdin>.*\n", "", str(error))) from None
        index_definition = "" if self._selection.declares("index_t") else clang.index_definition(kernel, index_type)
        self._opening = f"{_DECLARATION} {index_definition.strip()}\n"
        expanded = replace(kernel, defines=())
        self._arguments = clang.clang_arguments(expanded, [*flags, *_FLAGS, *_FLAGS_OF_FRONT_END])
        self._blocks: dict[Token, list[_Error]] = {}
        self._causes: dict[str, _Error] = {}  # why each name was dropped
        self._insertions: list[tuple[int, int]] = []  # the offset and length of each call in `text`
        self.text = ""

    def compile(self) -> str:
        """Each round leaves out more, or raises."""
        while True:
            self.text = self._render()
            try:
                return clang.run_tool("clang", self._arguments, self.text)
            except CompileError as failure:
                errors = self._read_errors(str(failure))
                if not errors:
                    raise CompileError(f"{self._failure}{failure}") from None
            # An error that cannot be avoided may only follow from another, so it ends nothing while others go.
            for error in errors:
                self._avoid(error)
            if self._render() == self.text:
                raise self._explain(errors)

    def compile_with(self, flags: Sequence[str]) -> str:
        """Compiles again what `compile` has kept."""
        return clang.run_tool("clang", [*flags, *self._arguments], self.text)

    def why_left_out(self, block: int) -> CompileError:
        return self._explain(list(self._blocks.values())[block])

    def _avoid(self, error: _Error) -> None:
        offset = self._first_of_users(error).offset
        if not (path := self._selection.path_to(offset)):
            return
        if block := failing_block(path[-1], offset):
            self._blocks.setdefault(block._replace(inner=()), []).append(error)
        elif not any(each.is_using_directive for each in path) or "expected namespace name" in error[0].text:
            self._causes |= dict.fromkeys(self._selection.drop(path) or (), error)

    def _first_of_users(self, error: _Error) -> _Message:
        """An error within the library's templates is put down to the line that instantiates them."""
        return next((each for each in error if self.source.code[each.offset : each.offset + 1].strip()), error[0])

    def _render(self) -> str:
        selection, text, code = self._selection, self.source.text, self.source.code
        dropped = [*(each for each in selection.all if each not in selection.kept), *selection.dropped_members]
        spans = [(each.start, each.end, "") for each in dropped]
        spans += [(block.start + 1, block.end - 1, f"{LEFT_OUT}({n});") for n, block in enumerate(self._blocks)]
        pieces, position = [self._opening], 0
        self._insertions.clear()
        for start, end, call in sorted(spans):
            if start >= position:
                # Line markers, pragmas and the library's code stay.
                lines = zip(text[start:end].split("\n"), code[start:end].split("\n"), strict=True)
                rest = "\n".join(blanked(line) if users.strip() else line for line, users in lines)
                pieces += [text[position:start], call, rest]
                self._insertions += [(start, len(call))] if call else []
                position = end
        return "".join([*pieces, text[position:]])

    def _read_errors(self, diagnostics: str) -> list[_Error]:
        line_starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        errors: list[_Error] = []
        for line, column, level, text in _DIAGNOSTIC.findall(diagnostics):
            offset = line_starts[int(line) - 1] + int(column) - 1 - len(self._opening)
            for start, length in self._insertions:
                offset -= min(length, max(offset - start, 0))
            if level == "error":
                errors.append([])
            errors[-1].append(_Message(max(offset, 0), level, text))
        return errors

    def _explain(self, errors: Sequence[_Error]) -> CompileError:
        """The errors, after those that made a name which they mention go."""
        chain = list(errors[:_MOST_SHOWN])
        for error in chain:
            causes = (self._causes.get(name) for name in re.findall(r"'(\w+)", error[0].text))
            chain += [cause for cause in causes if cause and cause not in chain]
        shown = [*reversed(chain[len(errors[:_MOST_SHOWN]) :]), *errors][:_MOST_SHOWN]
        lines = dict.fromkeys(map(self._worded, shown))
        return CompileError(self._failure + "\n".join(lines) + advice(self.source.replaced_headers))

    def _worded(self, error: _Error) -> str:
        offset, text = self._first_of_users(error).offset, self.source.text
        place = self.source.place(offset)
        line_start = text.rfind("\n", 0, offset) + 1
        column = original_column(place, text[line_start : text.find("\n", offset)], offset - line_start + 1)
        if "'lt_kernel'" in error[0].text:
            return "error: the name fits no kernel or several: check its template arguments, and its overloads"
        heading = f"{place.file}:{place.line}{f':{column}' if column else ''}: error: {error[0].text}"
        return heading + (f"\n    {place.text.strip()}" if place.text else "")
