"""Leaves out the functions that need something unsupported, so that the rest of their file is still checked.

The compiler reads a copy of each such file, in which those functions' bodies only say what they lack. A header of the
toolkit that is missing is taken to be empty.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.cpp_text import COMMENT, STRING
from lt_harness.model.places import Place
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.cuda.diagnostics import ClangError, read_errors
from lt_harness.virtual.cuda.headers import toolkit_folders

Result = TypeVar("Result")

_MOST_ROUNDS = 12  # one for each missing header, and one for each layer of callers that used an `auto` result
_DIRECTIVE = r"^[ \t]*#(?:.*\\\r?\n)*.*"
_NOT_CODE = re.compile(
    rf"""{_DIRECTIVE}|{COMMENT}|R"(\w*)\((?s:.*?)\)\1"|{STRING}|(?<!\w)'(?:\\.|[^'\\\n])+'""",
    re.MULTILINE,
)
_ENDS_A_HEADING = re.compile(r"\)\s*(?:(?:const|noexcept|override|final|&)\s*)*(?:->[^;{}]*)?$")
_LASTING_DIRECTIVE = re.compile(r"[ \t]*#\s*(if|el|endif|define|undef)")
# PyTorch turns an exception into Python's, so later tests still run. Elsewhere nothing would catch it.
_STOPPING = """
#pragma clang system_header
#ifdef __cplusplus
extern "C" {
#endif
long lt_call_python(const char*, const unsigned long*, int);
void lt_throw(const char*) __asm__("_ZSt21__throw_runtime_errorPKc");
#ifdef TORCH_API_INCLUDE_EXTENSION_H
#define LT_STOP(what) const unsigned long word = (unsigned long)what; \\
  lt_call_python("unsupported", &word, 1), lt_throw("the virtual GPU does not support " what)
#else
#define LT_STOP(what) const unsigned long word = (unsigned long)what; lt_call_python("cannot_go_on", &word, 1)
#endif
#ifdef __CUDA_ARCH__
#define LT_LEFT_OUT(name, what, label) __attribute__((host, device)) void name(void) __asm__(label);
#else
#define LT_LEFT_OUT(name, what, label) static __attribute__((host, device, nodebug)) void name(void) { LT_STOP(what); }
#endif
"""


class _FunctionBody(NamedTuple):
    file: str
    start: int  # of its opening brace
    end: int  # of its closing one


@dataclass
class Omissions:
    headers: dict[str, str] = field(default_factory=dict)  # each with the words that say what is lacking
    bodies: dict[_FunctionBody, str] = field(default_factory=dict)

    @property
    def lacking(self) -> list[str]:
        return list(dict.fromkeys([*self.headers.values(), *self.bodies.values()]))

    def arguments(self) -> list[str | Path]:
        """Returns the flags with which clang reads the code without them."""
        if not self.lacking:
            return []
        files = list(dict.fromkeys(body.file for body in self.bodies))
        texts = {f"source-{number}": self._rewritten(file) for number, file in enumerate(files)}
        texts |= {f"include/{name}": "" for name in self.headers} | {"stopping.h": self._stopping()}

        def write(folder: Path) -> None:
            for name, text in texts.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(text.encode("latin-1"))

        folder = cached([repr(texts)], write)
        pairs = (f"{file};{folder}/source-{number}" for number, file in enumerate(files))
        remapping = (word for pair in pairs for word in ("-Xclang", "-remap-file", "-Xclang", pair))
        return ["-idirafter", folder / "include", "-include", folder / "stopping.h", *remapping]

    def _stopping(self) -> str:
        functions = (
            f'LT_LEFT_OUT(lt_left_out_{number}, {json.dumps(what)}, "lt.left_out.{os.fsencode(what).hex()}")\n'
            for number, what in enumerate(self.bodies.values())
        )
        return _STOPPING + "".join(functions) + "#ifdef __cplusplus\n}\n#endif\n"

    def _rewritten(self, file: str) -> str:
        text = _read(file)
        numbered = [(body, number) for number, body in enumerate(self.bodies) if body.file == file]
        for body, number in sorted(numbered, reverse=True):
            call = f"{{ lt_left_out_{number}(); __builtin_unreachable(); "
            text = text[: body.start] + call + _only_directives(text[body.start : body.end]) + text[body.end :]
        return text


def compile_leaving_out(
    compile_with: Callable[[Sequence[str | Path]], Result], omissions: Omissions, library_folders: Sequence[Path]
) -> Result:
    """Adds to `omissions` until the code compiles.

    Raises CompileError for a mistake of the user's, and NotSupported if leaving out functions is not enough.
    """
    for _ in range(_MOST_ROUNDS):
        try:
            return compile_with(omissions.arguments())
        except CompileError as failure:
            errors = read_errors(str(failure))
            # Any later error may only follow from what is lacking.
            if not errors or not (omissions.lacking or errors[0].is_lack(toolkit_folders())):
                raise
            before = len(omissions.headers) + len(omissions.bodies)
            for error in errors:
                _omit(error, omissions, library_folders)
            if len(omissions.headers) + len(omissions.bodies) == before:
                break
    raise NotSupported(_with_cause(errors[0], omissions, library_folders))


def _omit(error: ClangError, omissions: Omissions, library_folders: Sequence[Path]) -> None:
    if error.missing_header:
        omissions.headers[error.missing_header] = error.what_is_lacking(library_folders)
    elif body := next(filter(None, map(_body_at, error.users_places(library_folders))), None):
        omissions.bodies.setdefault(body, _with_cause(error, omissions, library_folders))


def _with_cause(error: ClangError, omissions: Omissions, library_folders: Sequence[Path]) -> str:
    what = error.what_is_lacking(library_folders)
    return f"{what}, or the header {' or '.join(omissions.headers)}" if omissions.headers else what


def _body_at(place: Place) -> _FunctionBody | None:
    if not Path(place.file).is_file():
        return None
    text = _read(place.file)
    offset = sum(len(line) + 1 for line in text.split("\n")[: place.line - 1]) + place.column - 1
    return next((_FunctionBody(place.file, start, end) for start, end in _bodies(text) if start < offset <= end), None)


def _bodies(text: str) -> Iterator[tuple[int, int]]:
    """Yields where the braces of each outermost function stand."""
    code = _NOT_CODE.sub(lambda found: " " * len(found[0]), text)
    depth = start = heading = 0
    for mark in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            if not depth:
                yield start, mark.start()
        elif mark[0] == "{" and _ENDS_A_HEADING.search(code, heading, mark.start()):
            depth, start = 1, mark.start()
        heading = mark.end()


def _only_directives(text: str) -> str:
    """Keeps the number of lines, and the directives that later code depends on."""
    parts = re.split(f"({_DIRECTIVE})", text, flags=re.MULTILINE)
    return "".join(part if _LASTING_DIRECTIVE.match(part) else "\n" * part.count("\n") for part in parts)


def _read(file: str) -> str:
    """Each byte is one character, since clang's columns count bytes."""
    return Path(file).read_bytes().decode("latin-1")
