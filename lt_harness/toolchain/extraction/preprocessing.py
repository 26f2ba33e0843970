"""Preprocesses a source, with an empty stand-in for each header that is missing or only for the host."""

import bisect
import contextlib
import functools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from lt_harness.errors import CompileError
from lt_harness.model.kernels import Kernel
from lt_harness.model.places import Place
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached
from lt_harness.toolchain.clang import TRAIT_HEADER
from lt_harness.toolchain.extraction.tokens import DEEPEST, Token, Unbalanced, tokenize
from lt_harness.toolchain.support import is_toolkit_header

_TORCH_HEADER = Path(__file__).with_name("lt_torch.h")
_TORCH_PARTS = {
    "LT_TORCH_ATOMICS": r"Atomics?\.cuh$",
    "LT_TORCH_SHUFFLES": r"DeviceUtils\.cuh$",
    "LT_TORCH_PHILOX": r"Philox|CUDAGeneratorImpl|CUDAGraphsUtils|UnpackRaw",
}
# The C++ library has these, but they need a C library, and no kernel can use them.
_HOST_ONLY = (
    "any atomic barrier bitset cctype cerrno cfenv charconv chrono clocale codecvt complex complex.h "
    "condition_variable csetjmp csignal ctime cuchar cwchar cwctype deque execution filesystem format forward_list "
    "fstream future iomanip ios iostream istream iterator latch list locale map memory memory_resource mutex optional "
    "ostream queue random ranges regex semaphore set shared_mutex span sstream stack stdatomic.h streambuf string "
    "string_view system_error tgmath.h thread typeindex unordered_map unordered_set valarray variant vector wchar.h"
)
HOST_ONLY = frozenset(_HOST_ONLY.split())
# What the replaced headers would have brought along.
_COMMONLY_INCLUDED = ("algorithm", "limits", "type_traits", "utility", "functional")
_BROUGHT_BY = {"cuda_bf16.h": ("cublas", "cudnn", "cuda_fp", "mma.h", "nccl.h"), "cub/cub.cuh": ("cub/",)}
_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)\n', re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_LOOP_HINT = re.compile(r"^[ \t]*#\s*pragma (?:unroll|nounroll|omp|clang loop)\b.*", re.MULTILINE)


def library_paths() -> tuple[Path, ...]:
    """The folders and files whose code is not the user's."""
    return *clang.library_folders(), TRAIT_HEADER, _TORCH_HEADER


def blanked(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


class Preprocessed:
    """`code` is `text` with spaces for all but the user's code, so that an offset means the same in both."""

    def __init__(self, kernel: Kernel, flags: Sequence[str], ending: str) -> None:
        text, stand_ins = _preprocess(kernel, flags, ending)
        # A loop's hint must not outlive its loop, and sim has no use for any.
        self.text = _LOOP_HINT.sub(lambda hint: blanked(hint[0]), text)
        self.loop_hints = {hint.start(): hint[0] for hint in _LOOP_HINT.finditer(text)}  # by offset
        self._markers: list[tuple[int, str, int]] = []  # an offset, with its file and line
        library, pieces, replaced = tuple(map(str, library_paths())), [], []
        self.library_words: set[str] = set()
        self.kernel_name = ""  # with its macros expanded
        markers, in_users_code = list(_MARKER.finditer(self.text)), False
        for marker, end in zip(markers, [*(each.start() for each in markers[1:]), len(self.text)], strict=True):
            path, piece = _unquoted(marker[2]), self.text[marker.end() : end]
            if is_stand_in := path.startswith(stand_ins):
                replaced += [path.removeprefix(stand_ins)] if in_users_code else []
            file = os.path.normpath(path)
            in_users_code = not is_stand_in and not file.startswith((*library, "<", clang.KERNEL_NAME_FILE))
            if file == clang.KERNEL_NAME_FILE:
                self.kernel_name += piece
            elif not in_users_code:
                self.library_words.update(re.findall(r"\w+", piece))
            self._markers.append((marker.end(), file, int(marker[1])))
            code = _DIRECTIVE.sub(lambda line: blanked(line[0]), piece) if in_users_code else blanked(piece)
            pieces += [blanked(marker[0]), code]
        self.code = "".join(pieces)
        self.replaced_headers = tuple(sorted(dict.fromkeys(replaced), key=HOST_ONLY.__contains__))

    @functools.cached_property
    def tokens(self) -> list[Token]:
        try:
            return tokenize(self.code)
        except Unbalanced as error:
            place = self.place(error.args[0])
            problem = f"this bracket has no partner, or lies within {DEEPEST} others"
            raise CompileError(f"{place.file}:{place.line}: error: {problem}\n    {place.text.strip()}") from None

    def place(self, offset: int) -> Place:
        start, file, line = self._markers[bisect.bisect_right(self._markers, offset, key=lambda each: each[0]) - 1]
        return Place(file, line + self.text.count("\n", start, offset))


def lines_by_place(text: str) -> dict[tuple[str, int], str]:
    """What has become of each line of each file."""
    parts = _MARKER.split(text)
    return {
        (file, number): line
        for first, quoted, piece in zip(parts[1::4], parts[2::4], parts[4::4], strict=True)
        for file in [os.path.normpath(_unquoted(quoted))]
        for number, line in enumerate(piece.split("\n"), int(first))
        if line.strip()
    }


def _unquoted(path: str) -> str:
    return os.fsdecode(path.encode().decode("unicode_escape").encode("latin-1")) if "\\" in path else path


def _preprocess(kernel: Kernel, flags: Sequence[str], ending: str) -> tuple[str, str]:
    """The text, and how the stand-ins' paths begin. Each round finds the headers that the last one's macros led to."""
    missing: set[str] = set()

    def run(*mode: str) -> str:
        arguments = clang.clang_arguments(kernel, [*flags, *mode, f"-isystem{stand_ins}"])
        return clang.run_tool("clang", arguments, clang.translation_unit(kernel, _opening(missing), ending))

    while True:
        stand_ins = _stand_in_folder({*HOST_ONLY, *missing})
        try:
            return run("-E"), f"{stand_ins}{os.sep}"
        except CompileError as error:
            first = re.search(r"fatal error: '([^/].*)' file not found", str(error))
            if not first or first[1] in missing:
                raise CompileError(f"{error}{advice(sorted(missing))}") from None
        with contextlib.suppress(CompileError):  # the next round says why
            # A rule for make, in which only the headers that were not found have relative paths.
            names = re.findall(r"(?:\\.|[^\s\\])+", run("-M", "-MG", "-MT", "/"))
            missing |= {re.sub(r"\\(.)", r"\1", name) for name in names if not name.startswith(("/", "<", "-"))}
        missing.add(first[1])


def advice(replaced_headers: Sequence[str]) -> str:
    """Say what to do about the headers that were replaced. The toolkit's own would not compile for sim."""
    if not replaced_headers:
        return ""
    text = f"\nThese headers were replaced: {', '.join(replaced_headers)}."
    of_toolkit = list(filter(is_toolkit_header, replaced_headers))
    if others := [name for name in replaced_headers if name not in of_toolkit and name not in HOST_ONLY]:
        which = "one" if len(others) == len(replaced_headers) else " or ".join(others)
        text += f" If {which} has a macro or an overload that changes the kernel, add its folder to include_dirs."
    if of_toolkit:
        text += f" sim has no version of {', '.join(of_toolkit)}, and cannot use the CUDA toolkit's."
    return text


def _opening(missing: Collection[str]) -> str:
    lines = [f"#include <{name}>" for name in _COMMONLY_INCLUDED]
    lines += [
        f"#include <{header}>" for header, names in _BROUGHT_BY.items() if any(n.startswith(names) for n in missing)
    ]
    if torch := [name for name in missing if name.startswith(("torch/", "ATen/", "c10/", "THC/"))]:
        lines += [f"#define {part}" for part, name in _TORCH_PARTS.items() if any(re.search(name, n) for n in torch)]
        lines.append(f'#include "{_TORCH_HEADER}"')
    return "".join(f"{line}\n" for line in lines)


def _stand_in_folder(names: Collection[str]) -> Path:
    nest = Path(*["_"] * max(name.count("..") for name in names))  # so that "../config.h" stays within the entry

    def write(folder: Path) -> None:
        for name in names:
            (folder / nest / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / nest / name).touch()

    return cached(["empty headers", *sorted(names)], write) / nest
