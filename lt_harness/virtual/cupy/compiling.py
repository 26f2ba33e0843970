"""Compiles what CuPy would give NVRTC. It takes only the clang of the ziglang wheel, and no C library."""

import functools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.errors import CompileError
from lt_harness.model.kernels import Kernel
from lt_harness.sim import MODULE_FLAGS
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached, source_digest
from lt_harness.virtual.cuda.device_code import DeviceCode
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.gpu import CARD

_INCLUDE_FOLDER = Path(__file__).with_name("include")
_FLAGS = (
    *MODULE_FLAGS,
    *("-DLT_SIM", "-Dnoinline=", "-Wno-invalid-specialization", "-Wno-missing-template-arg-list-after-template-kw"),
    # Under NVRTC, libcu++ makes the 64-bit types `long long`, and CuPy's overloads count on that.
    *("-U__INT64_TYPE__", "-U__UINT64_TYPE__", "-D__INT64_TYPE__=long long", "-D__UINT64_TYPE__=unsigned long long"),
)
_REDEFINED = re.compile(
    r"^(?P<file>.*?):\d+:(?P<column>\d+): note: previous (?:definition|declaration) is here\n *\d+ \| (?P<line>.*)",
    re.MULTILINE,
)
_USUAL_HEADERS = "".join(f"#include <cupy/{name}>\n" for name in ("complex.cuh", "carray.cuh"))
_MOST_RETRIES = 4
_NAMED = "lt_name_{}"


@dataclass(frozen=True)
class CupySource:
    text: str
    stem: str  # of the file that it is compiled as
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    is_for_nvrtc: bool = True


class CupyCode(DeviceCode):
    def kernel(self, name: str, arch: str) -> Kernel:
        return replace(super().kernel(name, arch), include_dirs=(*self.flags.include_dirs, _cupys_headers()))


def compile_source(source: CupySource) -> CupyCode:
    """Raises CompileError."""
    flags = Flags.read(word for option in source.options for word in _words(option))
    # Taking the address of each expression makes the compiler instantiate it, and shows its mangled name.
    ending = "".join(
        f'\nextern "C" {{ __device__ void* {_NAMED.format(number)} = (void*)&{expression.removeprefix("&")}; }}'
        for number, expression in enumerate(source.name_expressions)
    )
    file = _written(f"{source.stem}.cu", source.text + ending)
    digests = [source_digest(each, flags.include_dirs) for each in (file, *flags.forced_includes())]
    key = repr((_own_key(), CARD.arch, flags, source.is_for_nvrtc, digests))
    is_ordinary = source.is_for_nvrtc and source.text.startswith(_USUAL_HEADERS)
    is_ordinary &= not flags.arguments() and flags.standard != "c++20"

    def code_with(hidden: Sequence[str], text: str = "") -> CupyCode:
        opening = _opening(hidden)
        folders = (_INCLUDE_FOLDER, _cupys_headers(), opening.parent, *clang.library_folders())
        own: list[str | Path] = [
            "-include",
            opening,
            *(["-std=c++20"] if flags.standard == "c++20" else []),
            *flags.arguments(),
        ]
        return CupyCode(text, folders, file, flags, _arguments(source.is_for_nvrtc, own), key)

    def build(folder: Path) -> None:
        hidden: list[str] = []
        for retries_left in reversed(range(_MOST_RETRIES)):
            code = code_with(hidden)
            if is_ordinary and not hidden:
                code = replace(code, arguments=_arguments(True, ["-include-pch", _precompiled_headers()]))
            try:
                text = code.compile_with(("-S", "-emit-llvm", "-o-", "-ferror-limit=50"))
                break
            except CompileError as error:
                clashes = _clashes(str(error), code.library_folders).difference(hidden)
                if not clashes or not retries_left:
                    raise
                hidden += sorted(clashes)
        (folder / "module.ll").write_text(text)
        (folder / "hidden").write_text(" ".join(hidden))

    entry = cached([key], build)
    return code_with((entry / "hidden").read_text().split(), (entry / "module.ll").read_text())


def mangled_names(source: CupySource, code: DeviceCode) -> dict[str, str]:
    names = {}
    for number, expression in enumerate(source.name_expressions):
        found = re.search(rf'^@{_NAMED.format(number)} = [^@\n]*@"?([\w$.]+)', code.text, re.MULTILINE)
        if found is None:
            raise CompileError(f"the name expression {expression} names no kernel or variable")
        names[expression] = found[1]
    return names


def _arguments(is_for_nvrtc: bool, more: Sequence[str | Path]) -> tuple[str | Path, ...]:
    own = [*_FLAGS, f"-isystem{_INCLUDE_FOLDER}", f"-isystem{_cupys_headers()}", *["-D__CUDACC_RTC__"] * is_for_nvrtc]
    *arguments, _standard_input = clang.clang_arguments(Kernel(Path(), "", arch=CARD.arch), [*own, *more])
    return tuple(arguments)


@functools.cache
def _precompiled_headers() -> Path:
    """They take most of the time of a small kernel."""

    def build(folder: Path) -> None:
        headers = _written("headers.cuh", _USUAL_HEADERS)
        more: list[str | Path] = ["-include", _opening(()), "-S", "-Xclang", "-emit-pch", "-o-", headers]
        done = clang.completed("clang", _arguments(True, [*more, "-Xclang", "-fno-pch-timestamp"]))
        (folder / "headers.pch").write_bytes(done.stdout)

    return cached([_own_key(), CARD.arch, str(_opening(())), "precompiled"], build) / "headers.pch"


def _words(option: str) -> list[str]:
    """NVRTC takes `-D NAME` and `-I folder` as one option."""
    return option.split(maxsplit=1) if re.match(r"\s*-[-\w]+\s", option) else [option.strip()]


def _opening(hidden: Sequence[str]) -> Path:
    """The prelude declares more than NVRTC does, so it gives way where the source has a name of its own."""
    lines = [
        *(f"#define {name} lt_hidden_{name}" for name in hidden),
        "#include <lt_cupy.h>",
        *(f"#undef {name}" for name in hidden),
        "#pragma clang force_cuda_host_device begin",  # as NVRTC's --device-as-default-execution-space
    ]
    return _written("opening.h", "\n".join([*lines, ""]))


def _clashes(diagnostics: str, library_folders: Sequence[Path]) -> set[str]:
    """Returns the prelude's names that the source defines again."""
    names = set()
    for error in diagnostics.split(": error: ")[1:]:
        note = _REDEFINED.search(error)
        if note and any(map(Path(note["file"]).is_relative_to, library_folders)):
            quoted = re.match(r"redefinition of '(\w+)'", error)
            name = quoted[1] if quoted else re.split(r"\W", note["line"][int(note["column"]) - 1 :])[0]
            names.add(name)
    return names - {"", "operator"}


@functools.cache
def _written(name: str, text: str) -> Path:
    def write(folder: Path) -> None:
        (folder / name).write_text(text, errors="surrogateescape")

    return cached([name, text], write) / name


def _cupys_headers() -> Path:
    return Path(str(sys.modules["cupy"].__file__)).parent / "_core/include"


@functools.cache
def _own_key() -> str:
    files = clang.files_digest((_INCLUDE_FOLDER, "**/*.h"), (_INCLUDE_FOLDER, "cuda/std/*"))
    return repr(
        (clang.toolchain_key(), _INCLUDE_FOLDER, _FLAGS, files, _cupys_headers(), sys.modules["cupy"].__version__)
    )
