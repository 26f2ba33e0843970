"""The toolkit's nvcc, and its gcc and g++, which take the project's host code so that it is traced too."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lt_harness.errors import CompileError, Exit, NotSupported, UsageError
from lt_harness.model.gpu_options import chosen_card
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.cuda import linking
from lt_harness.virtual.cuda.compiling import (
    DeviceSide,
    PyTorch,
    TranslationUnit,
    is_in_project_copy,
    object_file,
    preprocessed,
)
from lt_harness.virtual.cuda.flags import Flags, include_folders, with_environments
from lt_harness.virtual.cuda.images import image_of
from lt_harness.virtual.cuda.system_compiler import system_compiler
from lt_harness.virtual.cuda.toolkit.command_line import CommandLine
from lt_harness.virtual.cuda.toolkit.compiled_files import note_compiled

FAILED_VARIABLE = "LT_HARNESS_FAILED_FILE"  # names a file that is made once a compiler has found a mistake
_CMAKES_PROBE = re.compile(r"/CMakeFiles/(.*/)?(CompilerId\w+|CMakeTmp|CMakeScratch|_CMakeLTOTest-\w+)(/|$)")
_BUILT_FOR_VIRTUAL_GPU = re.compile(rb"\0(?:lt_enter|lt_call_python)\0|lt-harness left out")
_ARCHITECTURES = (50, 52, 60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 120)
_VERSION = """nvcc: NVIDIA (R) Cuda compiler driver
This is lt-harness's stand-in, which builds for its virtual GPU.
Cuda compilation tools, release {0}, V{0}.0
Build cuda_{0}"""
# CMake finds the toolkit, the linker and the default architecture in these lines.
_STEPS = """#$ TOP={top}
#$ PATH={top}/bin
#$ INCLUDES="-I{top}/include"
#$ LIBRARIES= "-L{top}/lib64"
#$ cicc -arch compute_{arch}
#$ "{top}/bin/g++" "-L{top}/lib64" -lcudadevrt -lcudart_static"""


class Compiler:
    def __init__(self, script: Path, arguments: Sequence[str]) -> None:
        self._top, self._name = script.resolve().parents[1], script.name
        self._is_nvcc = self._name == "nvcc"
        self._line = CommandLine.read(with_environments(arguments, self._is_nvcc), self._is_nvcc)
        self._output = self._line.values.get("-o")
        # A probe must fail where the real compiler would, and never runs a kernel.
        self._is_probe = bool(_CMAKES_PROBE.search(str(Path.cwd())))

    def run(self) -> None:
        """Raises CompileError."""
        line = self._line
        if not self._is_nvcc and not self._is_for_virtual_gpu():
            self._leave_to_system()
        if self._is_nvcc and self._answer_question():
            return
        units = [self._unit(source) for source in line.sources]
        if "-M" in line.switches:
            self._write(self._output or line.values.get("-MF"), "".join(map(self._dependencies, units)).encode())
        elif "-E" in line.switches:
            self._write(self._output, b"".join(map(preprocessed, units)))
        elif kinds := {"-ptx", "-cubin", "-fatbin"} & line.switches:
            self._write_device_code(units, kinds.pop()[1:])
        elif "-dlink" in line.switches:
            shutil.copyfile(linking.small_object(""), self._output or "a_dlink.o")
        elif "-c" in line.switches:
            for unit in units:
                self._compile(unit, Path(self._output or f"{unit.path.stem}.o"))
        else:
            self._link([str(self._object(unit)) for unit in units])
            for unit in units:
                self._note(unit, Path(self._output or "a.out"))

    def _is_for_virtual_gpu(self) -> bool:
        line = self._line
        names_toolkit = any(str(self._top) in word for word in line.words)
        if line.values.get("-x", "c") not in ("c", "c++") or {"-S", "-r", "-fsyntax-only"} & line.switches:
            return False
        is_own = not self._is_probe and any(is_in_project_copy(source.resolve()) for source in line.sources)
        if (line.sources and names_toolkit) or (is_own and not {"-E", "-M"} & line.switches):
            return True
        if {"-c", "-E", "-M"} & line.switches:
            return False
        return any(linking.find_in(file, _BUILT_FOR_VIRTUAL_GPU) for file in linking.input_files(line.linking))

    def _leave_to_system(self) -> NoReturn:
        """What it compiles may be linked into a program, which is a shared library here."""
        compiler = system_compiler(self._name)
        os.execv(compiler, [str(compiler), *sys.argv[2:], *(["-fPIC"] if "-c" in self._line.switches else [])])

    def _answer_question(self) -> bool:
        switches = self._line.switches
        if "-v" in switches or "--dryrun" in switches:
            print(_STEPS.format(top=self._top, arch=chosen_card().arch[3:]), file=sys.stderr)
        if {"-V", "--help", "-h"} & switches:
            print(_VERSION.format((self._top / "version.txt").read_text().split()[-1].removesuffix(".0")))
        elif {"--list-gpu-arch", "--list-gpu-code"} & switches:
            prefix = "compute" if "--list-gpu-arch" in switches else "sm"
            print("\n".join(f"{prefix}_{number}" for number in _ARCHITECTURES))
        elif any(word.startswith(("--version", "-dump")) for word in self._line.for_host):
            os.execv(system_compiler(), ["g++", *self._line.for_host])
        elif not (self._line.sources or self._line.linking):
            raise CompileError("nvcc fatal: no input files")
        else:
            return "--dryrun" in switches
        return True

    def _unit(self, source: Path) -> TranslationUnit:
        words = self._line.words
        if source.name == "CMakeCUDACompilerId.cu":
            words = [*words, "-include", str(self._top / "version.h")]
        language = self._line.values.get("-x", "c++" if self._name.endswith("++") else "")
        pytorch = _pytorch_among([folder.parent for folder in include_folders(words)])
        return TranslationUnit(source.resolve(), Flags.read(words), pytorch, language)

    def _compile(self, unit: TranslationUnit, output: Path) -> None:
        shutil.copyfile(self._object(unit), output)
        self._note(unit, output)
        if "-MD" in self._line.switches:
            self._write(self._line.values.get("-MF", str(output.with_suffix(".d"))), self._dependencies(unit).encode())

    def _object(self, unit: TranslationUnit) -> Path:
        if self._is_probe:
            return object_file(unit, may_omit=False).path
        if not self._is_nvcc:
            plain = self._host_object(unit)
            if plain:
                return plain
        return linking.object_or_placeholder(unit).path

    def _host_object(self, unit: TranslationUnit) -> Path | None:
        """What only g++ can compile, such as code for a CPU's vector units, is not traced."""

        def build(folder: Path) -> None:
            try:
                shutil.copyfile(object_file(unit, may_omit=False).path, folder / "traced.o")
            except CompileError:
                others = {str(source) for source in self._line.sources} | set(self._line.linking)
                words = [word for word in self._line.words if word not in others]
                words += ["-fPIC", "-c", str(unit.path), "-o", str(folder / "plain.o")]
                subprocess.run([system_compiler(self._name), *words], capture_output=True, check=False)

        folder = cached([unit.key(), *self._line.words], build)
        if (folder / "plain.o").exists():
            print(
                f"lt-harness: only {self._name} compiles {unit.path}, so its arithmetic is not checked", file=sys.stderr
            )
        return next(folder.glob("*.o"), None)

    def _dependencies(self, unit: TranslationUnit) -> str:
        target = self._line.values.get("-MT") or ("-c" in self._line.switches and self._output) or f"{unit.path.stem}.o"
        files = (re.sub(r"([ #])", r"\\\1", str(file)) for file in unit.users_files())
        return " \\\n  ".join([f"{target}:", *files]) + "\n"

    def _write_device_code(self, units: Sequence[TranslationUnit], kind: str) -> None:
        for unit in units:
            side = DeviceSide(unit, unit.key())
            with contextlib.suppress(NotSupported):  # that matters only once a kernel of it is wanted
                side.compiled()
            self._write(output := self._output or f"{unit.path.stem}.{kind}", image_of(side))
            self._note(unit, Path(output))

    def _note(self, unit: TranslationUnit, output: Path) -> None:
        for file in () if self._is_probe else (unit.path, *unit.flags.forced_includes()):
            note_compiled(output, file, unit.flags.include_dirs)

    def _link(self, objects: Sequence[str]) -> None:
        line = self._line
        words = [*objects, *(word for word in line.linking if not Path(word).is_relative_to(self._top))]
        if "-lib" in line.switches:
            members = (word for word in words if word.endswith(".o"))
            subprocess.run(["ar", "qcs", self._output or "a.a", *members], check=True)
            return
        pytorch = _pytorch_among(
            [file.resolve().parents[1] for file in linking.input_files(words) if "c10" in file.name]
        )
        output = Path(self._output or "a.out")
        linking.link(words, output, pytorch, is_program="-shared" not in line.switches)

    def _write(self, file: str | None, content: bytes) -> None:
        if file and file != "-":
            Path(file).write_bytes(content)
        else:
            sys.stdout.buffer.write(content)


def _pytorch_among(folders: Sequence[Path]) -> PyTorch | None:
    found = (each for each in folders if (each / "version.py").is_file() and (each / "lib/libc10.so").is_file())
    return next(map(PyTorch.at, found), None)


if __name__ == "__main__":
    try:
        Compiler(Path(sys.argv[1]), sys.argv[2:]).run()
    except (CompileError, UsageError, OSError) as error:
        print(error, file=sys.stderr)
        if os.environ.get(FAILED_VARIABLE) and not _CMAKES_PROBE.search(str(Path.cwd())):
            Path(os.environ[FAILED_VARIABLE]).touch()
        sys.exit(Exit.FAILURE)
