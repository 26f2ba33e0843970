"""--prepare: a project's own build, in a copy, with the stand-in toolkit."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from marked import CUDA_SOURCES, check, found, marked
from running import lt_harness

from lt_harness.virtual.cuda.compiling import TranslationUnit
from lt_harness.virtual.cuda.diagnostics import read_errors
from lt_harness.virtual.cuda.flags import Flags
from lt_harness.virtual.cuda.toolkit.command_line import CommandLine

PROJECT = CUDA_SOURCES / "own_build"
# Its rule does not name the header, and its folder can be made only once.
MAKEFILE = "out/libfill.so: fill.cu\n\tmkdir out && nvcc -Xcompiler -fPIC,-DOWN -shared -o $@ $< -lcudart\n"
FILL = """#include "width.h"
__global__ void fill(char* x, int width) {
  x[blockIdx.x * width] = 1;
}
extern "C" void fill_rows(long rows) {
  char* x;
  cudaMalloc(&x, rows * WIDTH);
  cudaMemset(x, 0, rows * WIDTH);
  fill<<<rows, 1>>>(x, WIDTH);
}
"""
TEST = """import ctypes, pytest
@pytest.mark.parametrize("rows", [8])
def test_fill(rows):
    ctypes.CDLL("out/libfill.so").fill_rows(ctypes.c_long(rows))
"""
SHOW = """#include <cstdio>
#include HEADER
int main() { printf("width is %d\\n", WIDTH + MORE); }
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.18)
project(show CUDA)
set(MORE {more} CACHE STRING "")
add_executable(show show.cu)
target_compile_definitions(show PRIVATE HEADER="width.h" MORE=${{MORE}})
"""
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def listing(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if ".git" not in file.parts}


@needs_make
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_builds_a_library_and_a_program_and_what_is_lacking_costs_only_its_callers(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/CMakeCache.txt").write_text("the real build's")
    before = listing(tmp_path)
    build = f"cmake -S {tmp_path} -B {tmp_path}/build && cmake --build build"
    verdict = check("--prepare", build, "--", sys.executable, tmp_path / "use_it.py", cwd=tmp_path)

    lines = enumerate((PROJECT / "use_it.py").read_text().split("\n"), 1)
    narrowed = {("use_it.py", number, "narrowing") for number, line in lines if line.endswith("finds narrowing")}
    in_host_code = verdict | {"findings": [each for each in verdict["findings"] if not each["kernel"]]}
    assert found(in_host_code) == narrowed | marked(PROJECT / "main.cpp"), verdict
    assert {finding["file"] for finding in in_host_code["findings"]} == {"use_it.py", "main.cpp"}
    for lacking in (
        "__from_a_later_cuda, which kernels.cu:8 uses",
        "cudaFromALaterRelease, which kernels.cu:25 uses",
        "the function filter, whose file needs cudnnTomorrow_t",
        "the function filter_directly",
    ):
        assert lacking in str(verdict["notes"])
    assert listing(tmp_path) == before


@needs_make
def test_make_is_not_trusted_with_a_changed_header_and_serves_a_review_and_a_patch(tmp_path):
    (project := tmp_path / "project").mkdir()
    files = {"Makefile": MAKEFILE, "fill.cu": FILL, "width.h": "#define WIDTH 1\n", "test_fill.py": TEST}
    for name, text in files.items():
        (project / name).write_text(text)
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=project, check=True)
    (project / "width.h").write_text("#define WIDTH 1024\n")
    before = listing(project)

    options = ["--prepare=make", "--changed=HEAD", "--patch", "--jobs=1", f"--out={tmp_path}/out"]
    done = lt_harness("audit", *options, "test_fill.py", cwd=project)
    (finding,) = json.loads((tmp_path / "out/audit.json").read_text())["findings"][:1]
    assert (done.returncode, finding["file"], finding["line"]) == (1, "fill.cu", 3), done
    assert "could not be audited" not in done.stdout and "a/fill.cu" in (tmp_path / "out/fixes.patch").read_text()
    assert listing(project) == before

    again = lt_harness("check", "--prepare=make", "--", sys.executable, "-V", cwd=project)
    assert "is up to date" in lt_harness("check", "--prepare=make", "--", "true", cwd=project).stderr, again


def shown_width(project, build, **variables):
    done = lt_harness("check", f"--prepare={build}", "--", "build/show", cwd=project, env=variables)
    return re.findall(r"width is (\d+)", done.stdout + done.stderr)[:1] or done


@needs_make
def test_a_header_outside_the_project_and_flags_from_the_environment_take_effect(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "show.cu").write_text(SHOW)
    (project / "Makefile").write_text("build/show: show.cu\n\tmkdir -p build && nvcc -o $@ $<\n")
    variables = {"CPATH": str(tmp_path), "NVCC_APPEND_FLAGS": "'-DHEADER=\"width.h\"' -DMORE=10"}
    for width in (1, 2):
        (tmp_path / "width.h").write_text(f"#define WIDTH {width}\n")
        assert shown_width(project, "make", **variables) == [str(width + 10)]


@needs_make
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_is_not_trusted_with_a_changed_default_or_a_header_that_a_macro_names(tmp_path):
    (tmp_path / "show.cu").write_text(SHOW)
    for width, more in ((1, 10), (2, 10), (2, 20)):
        (tmp_path / "width.h").write_text(f"#define WIDTH {width}\n")
        (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS.format(more=more))
        assert shown_width(tmp_path, "cmake -B build && cmake --build build") == [str(width + more)]


@needs_make
def test_every_files_mistakes_are_listed(tmp_path):
    (tmp_path / "Makefile").write_text("all: a.o b.o\n%.o: %.cu\n\tnvcc -c $<\n")
    for name in "ab":
        (tmp_path / f"{name}.cu").write_text(f"int f() {{ return misspelt_{name}; }}")
    done = lt_harness("check", "--prepare=make", "--", "true", cwd=tmp_path)
    assert done.returncode == 2 and "'misspelt_a'" in done.stderr and "'misspelt_b'" in done.stderr


@pytest.mark.parametrize(
    ("message", "is_lack"),
    [
        ("use of undeclared identifier 'cudaGraphWarp'", True),
        ("use of undeclared identifier 'cursor'; did you mean '__cursor'?", False),
        ("no member named 'DeviceMerge' in namespace 'cub'", True),
        ("no member named 'sise' in 'Tile'", False),
        ("'nccl.h' file not found", True),
        ("'cutlass/cutlass.h' file not found", False),
        ("expected ';' after expression", False),
    ],
)
def test_only_what_cuda_may_have_is_a_lack(message, is_lack):
    (error,) = read_errors(f"/src/a.cu:1:2: error: {message}\n    1 | cudaMalloc(&x, 4)\n")
    assert error.is_lack([]) == is_lack


def test_a_command_line_of_nvcc_is_read(tmp_path):
    (options := tmp_path / "options").write_text('-I"a b" -lm,cublas')
    words = f"-ccbin g++ -Xptxas -O3 -lineinfo --options-file {options} -dc x.cu y.o -Xlinker=-rpath,/opt -o=z.o -t 4"
    line = CommandLine.read(words.split(), is_nvcc=True)
    assert ([str(source) for source in line.sources], line.values["-o"]) == (["x.cu"], "z.o")
    assert line.linking == ["-lm", "-lcublas", "y.o", "-Xlinker", "-rpath", "-Xlinker", "/opt"]
    assert "-c" in line.switches and "-Ia b" in line.words


def test_an_edit_of_a_header_beside_a_copy_of_pybind11_is_noticed(tmp_path):
    (tmp_path / "include/pybind11").mkdir(parents=True)
    (tmp_path / "include/pybind11/pybind11.h").touch()
    (header := tmp_path / "include/index.h").write_text("using Index = long;")
    (tmp_path / "op.cu").write_text('#include "index.h"')
    unit = TranslationUnit(tmp_path / "op.cu", Flags.read([f"-I{header.parent}"]))
    before = unit.key()
    assert unit.key() == before and header in unit.users_files()
    header.write_text("using Index = int;")
    assert unit.key() != before


def test_only_the_copy_of_pybind11_in_a_folder_is_a_librarys(tmp_path):
    (copy := tmp_path / "pybind11").mkdir()
    (copy / "pybind11.h").touch()
    assert tmp_path in TranslationUnit(tmp_path / "op.cu", Flags.read([f"-I{tmp_path}"])).library_folders
    (tmp_path / "index.h").touch()
    folders = TranslationUnit(tmp_path / "op.cu", Flags.read([f"-I{tmp_path}"])).library_folders
    assert copy in folders and tmp_path not in folders
