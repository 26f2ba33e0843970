"""Links what was compiled for the virtual GPU. A function that is missing for lack of support says so if called.

A program is a shared library too, since it must run inside Python. It can still be started like any other.
"""

import ctypes
import functools
import json
import mmap
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.places import shown
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.cuda.compiling import HERE, ObjectFile, PyTorch, TranslationUnit, object_file, run_clang
from lt_harness.virtual.cuda.diagnostics import has_cudas_name
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.cuda.system_compiler import run_gxx, system_compiler, system_folders

_LEFT_OUT_SYMBOL = "lt_left_out_files"
_GPU_LIBRARY = re.compile(
    r"(-l|.*/lib)(cuda|cudart|cudadevrt|culibos|cu(blas|dnn|fft|rand|sparse|solver|tensor|pti|[fF]ile)\w*|nccl|npp\w*"
    r"|nv(rtc|idia-ml|ToolsExt|JitLink|jpeg)\w*|c10_cuda|torch_cuda\w*)(_static)?(\.a|\.so[.\d]*)?"
)
_TORCH_LIBRARIES = ("-lc10", "-ltorch", "-ltorch_cpu", "-ltorch_python")
_LEFT_OUT = re.compile(rb"lt-harness left out: (\[[ -~]*\])\0")
_UNDEFINED = re.compile(r"undefined reference to `([^']+)'")
_RUNS_WHEN_LOADED = re.compile(rb"TORCH_LIBRARY|_MODULE\b|PyInit_|REGISTER|\(constructor\b")
_STUBS = """
#include <stdexcept>
extern "C" long lt_call_python(const char*, const unsigned long*, int);
static int say(const char* call, const char* what) { return lt_call_python(call, (const unsigned long*)&what, 1); }
static void stop(const char* what) {
  say(THROWS ? "unsupported" : "cannot_go_on", what);
  throw std::runtime_error(std::string("the virtual GPU does not support ") + what);
}
"""


class _LeftOutFile(NamedTuple):
    lacking: str
    runs_when_loaded: bool  # as one that registers operators does, which nothing calls by name


def build_library(
    sources: Sequence[TranslationUnit], link_flags: Sequence[str], name: str = "program", is_program: bool = False
) -> Path:
    """Returns it from the compile cache if it is there. Raises CompileError, with the errors of every file."""
    pytorch = next((source.pytorch for source in sources if source.pytorch), None)

    def build(folder: Path) -> None:
        with ThreadPoolExecutor() as pool:
            pool.submit(start_library)
            if pytorch:
                pool.submit(_pytorchs_cuda_parts, pytorch)
            objects = _compile_all(sources, pool)
        try:
            link([*(str(each.path) for each in objects), *link_flags], folder / f"{name}.so", pytorch, is_program)
        except CompileError:
            if lacking := [what for each in objects for what in each.lacking]:
                raise NotSupported(lacking[0]) from None
            raise

    inputs = [f"{file} {Path(file).stat().st_mtime_ns}" for file in link_flags if Path(file).is_file()]
    own = clang.files_digest((HERE, "linking.py"), (HERE, "pytorch.cpp"))
    keys = [*(source.key() for source in sources), *link_flags, *inputs, own, str(start_library()), name]
    return cached(keys, build) / f"{name}.so"


def _compile_all(sources: Sequence[TranslationUnit], pool: ThreadPoolExecutor) -> list[ObjectFile]:
    futures = {pool.submit(object_or_placeholder, source): source for source in sources}
    for done, future in enumerate(as_completed(futures), 1):
        if len(sources) > 2:
            print(f"lt-harness: [{done}/{len(sources)}] {shown(futures[future].path)}", file=sys.stderr)
    if mistakes := [str(error) for future in futures if isinstance(error := future.exception(), CompileError)]:
        raise CompileError("\n".join(mistakes))
    return [future.result() for future in futures]


def object_or_placeholder(source: TranslationUnit) -> ObjectFile:
    """A file that cannot do without something unsupported gives an object which only says so, for `link` to read."""
    try:
        result = object_file(source)
    except NotSupported as error:
        left_out = _LeftOutFile(str(error), bool(_RUNS_WHEN_LOADED.search(source.path.read_bytes())))
        note = json.dumps(f"lt-harness left out: {json.dumps(left_out)}")
        result = ObjectFile(small_object(f"__attribute__((used)) static const char note[] = {note};"), [str(error)])
    for what in result.lacking:
        print(f"lt-harness: left out, for lack of support: {what}", file=sys.stderr)
    return result


def link(arguments: Sequence[str], output: Path, pytorch: PyTorch | None, is_program: bool) -> None:
    """`arguments` are g++'s. Those that name CUDA's libraries are dropped. Raises CompileError."""
    given = [word for word in arguments if not _GPU_LIBRARY.fullmatch(word)]
    words: list[str | Path] = ["-shared", "-Wl,-Bsymbolic", "-pthread", "-o", output, *given]
    if pytorch:
        folder = pytorch.folder / "lib"
        words += [_pytorchs_cuda_parts(pytorch), f"-L{folder}", f"-Wl,-rpath,{folder}", *_TORCH_LIBRARIES]
    if is_program:
        words += [_program_entry(), "-Wl,--entry=lt_program_entry", "-Wl,--allow-shlib-undefined"]
    words += ["-Wl,--no-as-needed", start_library(), tracing_library()]
    warnings = run_gxx([*words, "-Wl,--no-undefined,--warn-unresolved-symbols,--no-demangle"])
    undefined = [name for name in dict.fromkeys(_UNDEFINED.findall(warnings)) if not re.match("_?Py", name)]
    left_out = _left_out_files(given)
    if stubs := _stubs(undefined, left_out, throws=bool(pytorch)):
        words.append(small_object(stubs))
    if stubs or (is_program and undefined):
        run_gxx([*words, *(["-Wl,--no-undefined"] if is_program else [])])


def _stubs(undefined: Sequence[str], left_out: Sequence[_LeftOutFile], throws: bool) -> str:
    """Returns C++ that defines the functions which CUDA's libraries, or the files that were left out, would have."""
    lacking = ", or ".join(dict.fromkeys(file.lacking for file in left_out))
    lines = []
    for number, symbol in enumerate(undefined):
        name = clang.demangled(symbol)
        is_variable = symbol.startswith("_Z") and "(" not in name
        if not is_variable and (left_out or has_cudas_name(name.partition("(")[0])):
            what = f"the function {name.partition('(')[0]}" + (f", whose file needs {lacking}" if left_out else "")
            lines.append(f'void f{number}() __asm__("{symbol}"); void f{number}() {{ stop({json.dumps(what)}); }}')
    for number, file in enumerate(left_out):
        if file.runs_when_loaded:
            lines.append(f'static const int said{number} = say("unsupported", {json.dumps(file.lacking)});')
    if left_out:
        lines.append(f"const char* {_LEFT_OUT_SYMBOL} = {json.dumps(lacking)};")
    return "\n".join([f"#define THROWS {int(throws)}", _STUBS, *lines]) if lines else ""


def lacked_by_whole_files(library: ctypes.CDLL) -> str:
    """Returns what the files that were left out of the library needed, or "" if there were none."""
    try:
        return os.fsdecode(ctypes.c_char_p.in_dll(library, _LEFT_OUT_SYMBOL).value or b"")
    except ValueError:
        return ""


def _left_out_files(arguments: Sequence[str]) -> list[_LeftOutFile]:
    files = [file for file in input_files(arguments) if ".so" not in file.suffixes]
    return [_LeftOutFile(*json.loads(note)) for file in files for note in find_in(file, _LEFT_OUT)]


def input_files(arguments: Sequence[str]) -> list[Path]:
    """Returns the objects and libraries among a linker's arguments, but for the system's."""
    folders = [Path(word[2:]) for word in arguments if word.startswith("-L")]
    names = [f"lib{word[2:]}{suffix}" for word in arguments if word.startswith("-l") for suffix in (".so", ".a")]
    given = [Path(word) for word in arguments if not word.startswith("-")]
    files = [*given, *(folder / name for folder in folders for name in names)]
    return [file for file in files if file.is_file() and file.stat().st_size]


def find_in(file: Path, pattern: re.Pattern[bytes]) -> list[bytes]:
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content:
        return pattern.findall(content)


def small_object(code: str) -> Path:
    """Returns an object file of the harness's own C++, which is not instrumented."""

    def build(folder: Path) -> None:
        (folder / "own.o").write_bytes(_compile_own(["-xc++", "-"], code))

    return cached([clang.compiler_version(), clang.HOST_TARGET, code], build) / "own.o"


@functools.cache
def tracing_library() -> Path:
    """The library that instrumented code calls. It has no soname, so whatever is linked to it keeps its whole path."""
    return _own_library("liblt_tracing.so", ["-fvisibility=hidden", HERE / "tracing/hooks.cpp"], [])


@functools.cache
def start_library() -> Path:
    flags: list[str | Path] = [f"-DLT_PYTHON={json.dumps(sys.executable)}", HERE / "tracing/start.cpp"]
    return _own_library("liblt_start.so", flags, ["-Wl,--no-as-needed", tracing_library(), "-ldl"])


def _own_library(name: str, flags: Sequence[str | Path], link_flags: Sequence[str | Path]) -> Path:
    def build(folder: Path) -> None:
        with tempfile.NamedTemporaryFile(suffix=".o", dir=folder) as compiled:
            Path(compiled.name).write_bytes(_compile_own(["-O2", *flags]))
            run_gxx(["-shared", compiled.name, *link_flags, "-o", folder / name])

    made = system_compiler().stat().st_mtime
    key = (clang.compiler_version(), clang.files_digest((HERE, "tracing/*.*")), flags, link_flags, made)
    return cached([repr(key)], build) / name


def _compile_own(arguments: Sequence[str | Path], text: str = "") -> bytes:
    includes = ["-nostdinc", *(f"-isystem{folder}" for folder in system_folders())]
    return run_clang([clang.HOST_TARGET, "-std=c++20", "-fPIC", "-w", *includes, "-c", *arguments, "-o-"], text).stdout


def _pytorchs_cuda_parts(pytorch: PyTorch) -> Path:
    return object_file(TranslationUnit(HERE / "pytorch.cpp", Flags(), pytorch)).path


def _program_entry() -> Path:
    """Names the system's loader, which is all that a shared library lacks to be started. start.cpp then takes over."""
    loader = re.search(r"/\S*/ld-[^/\s]*\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    assert loader
    return small_object(
        f'extern const char lt_loader[] __attribute__((section(".interp"))) = "{loader[0]}";\n'
        'extern "C" int main(int, char**);\nextern "C" void lt_program_entry() { main(0, nullptr); }\n'
    )
