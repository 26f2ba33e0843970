"""PyTorch extensions. Each file takes seconds to compile, so one project holds most of the cases."""

import shutil
import sys

import pytest
from marked import CUDA_SOURCES, check, found, line_with, marked
from running import REPO, lt_harness

from lt_harness.model.places import Place
from lt_harness.virtual.cuda.inline_sources import placed

PROJECT = CUDA_SOURCES / "project"
INLINE = '''
import os, shutil
import torch
from torch.utils.cpp_extension import _get_build_directory, load_inline

source = """
inline __device__ float lerp(float a, float b, float t) { return a + t * (b - a); }  // as in helper_math.h
__global__ void fill(float* x, int width) { x[blockIdx.x * width + threadIdx.x] = 7; }
void fill_rows(torch::Tensor x) { fill<<<x.size(0), x.size(1)>>>(x.data_ptr<float>(), x.size(1)); }
using Z = c10::complex<float>;
__global__ void root(const Z* z, at::Float8_e5m2* y) { *y = std::sqrt(*z).imag(); }
void take_root(torch::Tensor z, torch::Tensor y) { root<<<1, 1>>>(z.data_ptr<Z>(), y.data_ptr<at::Float8_e5m2>()); }
"""
declarations = "void fill_rows(torch::Tensor); void take_root(torch::Tensor, torch::Tensor);"
module = load_inline("filling", declarations, source, functions=["fill_rows", "take_root"])
shutil.rmtree(_get_build_directory("filling", False))  # as nerfacc does
assert os.path.exists(module.__file__)
module.take_root(torch.tensor([-50 + 0j]).cuda(), root := torch.empty(1, dtype=torch.float8_e5m2, device="cuda"))
assert root.float() == 7
module.fill_rows(small := torch.empty(2, 3, device="cuda"))
assert small.sum() == 42
module.fill_rows(torch.empty(5_000_000, 1024, device="cuda"))
try:
    load_inline("convolving", "#include <cudnn.h>\\ncudnnHandle_t handle;", no_implicit_headers=True)
except RuntimeError as error:
    print(error)
'''


def listing(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if "__pycache__" not in file.parts}


def test_a_setup_py_is_built_beside_its_real_build_and_checked(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "scaling/_C.abi3.so").write_text("the real build, which would not load")
    before = listing(tmp_path)

    small = check("--setup", "setup.py", "--", sys.executable, "use_it.py", cwd=tmp_path)
    assert (small["verdict"], small["coverage"]) == ("clean", "full"), small
    assert "scale_kernel<c10::BFloat16>" in [kernel["name"] for kernel in small["kernels"]]
    assert "Made-up" not in str(small["notes"])

    large = check("--setup", ".", "--", sys.executable, "use_it.py", "large", cwd=tmp_path)
    assert found(large) == marked(PROJECT / "binding.cpp", PROJECT / "kernels.cu"), large
    assert f"kernels.cu:{line_with(PROJECT / 'kernels.cu', 'cudaMemcpy(')} (cudaMemcpy)" in str(large["notes"])
    deciding = [each for each in large["doubts"] if each["kind"] not in ("made-up-read", "not-checked")]
    assert {("kernels.cu", each["line"], each["kind"]) for each in deciding} == marked(
        PROJECT / "kernels.cu", mark="doubts"
    )
    assert "ended with status" not in str(large["notes"])
    assert listing(tmp_path) == before


def test_a_setup_py_with_no_cuda_is_refused(tmp_path):
    (tmp_path / "setup.py").write_text("from setuptools import setup\nsetup(name='plain')")
    done = lt_harness("check", "--setup", "setup.py", "--", sys.executable, "-V", cwd=tmp_path)
    assert done.returncode == 2 and "no CUDAExtension" in done.stderr


def test_load_inline_leaves_pytorchs_folder_alone_and_a_failed_build_is_named(tmp_path):
    (script := tmp_path / "fill.py").write_text(INLINE)
    verdict = check("--", sys.executable, script, env={"TORCH_EXTENSIONS_DIR": str(tmp_path)})
    assert found(verdict) == {("fill.py", line_with(script, "blockIdx.x"), "unsigned-wrap")}
    assert "or the header cudnn.h" in str(verdict["notes"])
    assert "Error building extension 'convolving'" in verdict["output"]
    assert list(tmp_path.iterdir()) == [script]


@pytest.mark.parametrize(
    ("source", "first_line"),
    [
        ("\nint first;\nint size = 4;\nint last;\n", 2),
        ("\nint first;\nint size = 4;\nint more;\nint last;\n", None),
        ("int elsewhere;", None),
        ("int twice;", None),
    ],
)
def test_an_inline_source_is_placed_only_where_it_surely_stands(tmp_path, source, first_line):
    file = tmp_path / "op.py"
    file.write_text('a = "int twice;"\nb = f"""\nint first;\nint size = {size};\nint last;\n"""\nc = "int twice;"\n')
    directive = f'#line {first_line} "{file}"\n' if first_line else ""
    assert placed(source, Place("other.py", 1, caller=Place(str(file), 1))) == directive + source


def test_the_topk_example_is_as_its_page_says():
    folder = REPO / "examples/topk_extension"
    assert check("--", sys.executable, "topk.py", "int32", cwd=folder)["verdict"] == "clean"
    done = lt_harness("check", "--", sys.executable, "topk.py", "int64", cwd=folder)
    shown = (folder / "README.md").read_text().partition("```text\n")[2].partition("```")[0]
    assert done.returncode == 1 and shown and shown in done.stdout.replace(f"{folder.parent}/", "../")
