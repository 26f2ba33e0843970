"""What an audit reads from source and parameters, without running anything."""

from collections import namedtuple
from dataclasses import dataclass

import pytest

import lt_harness as lt
from lt_harness.check.audit.inventory import kernels_in, project_root, source_files
from lt_harness.check.audit.parameters import parse_sizes, split_parameters, with_sizes

TRITON = """
import triton
@triton.jit
def offsets(x): return x
@triton.jit
def store(x): pass
@triton.autotune([], key=[])
@triton.jit(do_not_specialize=["x"])
def tuned(x): store(offsets(x))
@numba.jit
def on_the_host(x): pass
SOURCE = '''
__global__ void inline_kernel(int* x) {}
'''
"""
CUDA = """
// __global__ void in_a_comment() {}
__global__ void only_declared(int* x);
template <int N>
__global__ void __launch_bounds__(max(N, 32))
bounded(void (*f)(int), int* x) {}
"""


def test_kernels_are_told_from_helpers_comments_and_other_projects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.py": TRITON, "b.cu": CUDA, "env/c.cu": CUDA, "env/pyvenv.cfg": "", "d.py": "jit ("}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    expected = {("a.py", "tuned"): 9, ("a.py", "inline_kernel"): 13, ("b.cu", "bounded"): 6}
    assert kernels_in(source_files(tmp_path)) == (expected, {})


@dataclass(frozen=True)
class Model:
    hidden: int
    name: str


def test_sizes_are_found_and_replaced_inside_containers():
    pair = namedtuple("pair", "a b")
    parameters = {"shape": (2, [3]), "flag": True, "axis": -1, "model": Model(4, "x"), "o": {"k": pair(5, None)}}
    sizes, choices = split_parameters(parameters)
    assert sizes == {"shape[0]": 2, "shape[1][0]": 3, "model.hidden": 4, "o[k][0]": 5}
    assert choices == {"flag": "True", "axis": "-1", "model.name": "'x'", "o[k][1]": "None"}
    grown = with_sizes(parameters, {name: 10 * value for name, value in sizes.items()})
    assert grown == parameters | {"shape": (20, [30]), "model": Model(40, "x"), "o": {"k": pair(50, None)}}
    assert grown["o"]["k"].a == 50 and parameters["shape"] == (2, [3])


def test_sizes_are_read_as_reports_write_them():
    assert parse_sizes(["shape[0] = 11,184,812"]) == {"shape[0]": 11_184_812}
    for text in ("rows", "rows=0", "rows=1e9", "=4"):
        with pytest.raises(lt.UsageError, match="such as rows=65536"):
            parse_sizes([text])


def test_a_declared_size_is_its_own_value_outside_an_audit():
    assert lt.size("rows", 12, up_to=48, multiple_of=4) == 12
    with pytest.raises(lt.UsageError, match="rules out"):
        lt.size("rows", 12, multiple_of=8)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("source", "language"),
    [
        ("import triton as tr\n@tr.jit\ndef k(x): pass", None),
        ("from triton import jit as compiled\n@compiled(debug=True)\ndef k(x): pass", None),
        ("from lib.compat import triton\ndef k(x): pass\nfast = triton.jit(k)", None),
        ("import triton.language as L\n@our_jit\ndef k(x):\n  row = L.program_id(0)", None),
        ("from numba import cuda\n@cuda.jit\ndef k(x): pass\n@cuda.jit(device=True)\ndef helper(): pass", "Numba"),
        ("import cupy as cp\nk = cp.RawKernel(f'__global__ void k({t}* x) {{}}', 'k')", None),
        ("from cupy import RawKernel\nRawKernel(open('k.cu').read(), name='k')", None),
        ("import cupy\ncupy.ElementwiseKernel('T x', 'T y', 'y = x', 'k')", None),
        ("import cupy\ncupy.RawKernel('__global__ void k_%s() {}' % t, n)\ncupy.ReductionKernel(name='k')", None),
        ("from cupyx import jit\n@jit.rawkernel()\ndef k(x): pass", None),
        ("import cutlass.cute as cute\n@cute.kernel\ndef k(x): pass\n@cute.jit\ndef host(x): pass", "CuTe DSL"),
        ("from triton.experimental import gluon\n@gluon.jit\ndef k(x): pass", "Gluon"),
        ("import warp as wp\n@wp.kernel\ndef k(x): pass\n@wp.func\ndef helper(x): pass", "Warp"),
        ("import tilelang.language as T\n@tilelang.jit\ndef k(n):\n  @T.prim_func\n  def main(x): pass", "TileLang"),
    ],
)
def test_a_kernel_is_listed_under_any_import_and_in_any_language(tmp_path, source, language):
    others = "\nimport jax, numba\n@numba.jit\ndef on_host(x): pass\n@jax.jit\ndef traced(x): pass"
    write(tmp_path, {"a.py": source + others})
    inventory = kernels_in([tmp_path / "a.py"])
    assert [(kernel.name, inventory.unsupported.get(kernel)) for kernel in inventory.lines] == [("k", language)]


def test_only_a_builds_output_is_left_out_by_its_name(tmp_path):
    own = ["build/__init__.py", "lib/build/a.py", "lib/dist/a.py", "sub/setup.py"]
    write(tmp_path, dict.fromkeys([*own, "dist/a.py", "sub/build/lib/a.py"], ""))
    assert [str(file.relative_to(tmp_path)) for file in source_files(tmp_path)] == own


def test_settings_beside_the_tests_do_not_make_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    projects = dict.fromkeys(["pyproject.toml", "tests/pyproject.toml", "plugin/pyproject.toml"], "[project]")
    write(tmp_path, projects | {"checks/pyproject.toml": "[tool.black]"})
    roots = [project_root(tmp_path / name) for name in ("tests", "checks", "plugin/tests")]
    assert roots == [tmp_path, tmp_path, tmp_path / "plugin"]
