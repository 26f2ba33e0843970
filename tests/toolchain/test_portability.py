"""One set of kernels goes through the compilers of cuda, cpu and sim, which must agree on each."""

import re
import tomllib

import pytest
from running import REPO, run

from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.errors import CompileError, NotSupported
from lt_harness.model.kernels import Kernel
from lt_harness.sim.cuda.compiler import load_program
from lt_harness.toolchain import support
from lt_harness.toolchain.nvrtc import compile_cubin

DATA = REPO / "tests/data"
KERNELS = tomllib.loads((DATA / "portability.toml").read_text())
COMPILERS = {
    "cuda": compile_cubin,
    "cpu": lambda kernel, index_type: load_cpu_kernel(kernel, index_type, False),
    "sim": lambda kernel, index_type: load_program(kernel, index_type, whole_file=True),
}


def written(folder, body, includes="", before="", advice=None):
    headers = "".join(f"#include <{name}>\n" for name in includes.split())
    (folder / "k.cu").write_text(f"{headers}{before}\n__global__ void k(float* x, index_t* i) {{ {body} }}")
    return Kernel(folder / "k.cu", "k")


@pytest.mark.parametrize("device", COMPILERS)
@pytest.mark.parametrize("name", KERNELS["accepted"])
def test_all_accept(tmp_path, name, device):
    assert len(COMPILERS[device](written(tmp_path, **KERNELS["accepted"][name]), "int64").parameters) == 2


@pytest.mark.parametrize("device", COMPILERS)
def test_all_accept_cooperative_groups_and_cub(device):
    assert len(COMPILERS[device](Kernel(DATA / "collectives.cu", "collectives"), "int64").parameters) == 2


@pytest.mark.parametrize("device", COMPILERS)
@pytest.mark.parametrize("name", KERNELS["refused"])
def test_all_refuse(tmp_path, name, device):
    case = KERNELS["refused"][name]
    advice = "" if device == "cuda" else re.escape(case["advice"])
    with pytest.raises(CompileError, match=rf"k\.cu[:(]2.* error: .*{advice}") as refusal:
        COMPILERS[device](written(tmp_path, **case), "int64")
    assert not isinstance(refusal.value, NotSupported)


LACKING = {
    "semaphore": {"includes": "cuda/semaphore", "body": "cuda::binary_semaphore<cuda::thread_scope_device>* lock;"},
    "texture": {"body": "*x = tex1Dfetch<float>(cudaTextureObject_t(*i), 0);"},
    "barrier": {"includes": "cuda_awbarrier.h", "body": "nvcuda::experimental::awbarrier barrier;"},
}


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize("has_nvrtc", [True, False])
@pytest.mark.parametrize("name", LACKING)
def test_what_only_cuda_has_is_not_called_a_mistake(tmp_path, monkeypatch, name, has_nvrtc, device):
    monkeypatch.setattr(support, "has_nvrtc", lambda: has_nvrtc)
    with pytest.raises(NotSupported, match=f"{device} does not support") as refusal:
        COMPILERS[device](written(tmp_path, **LACKING[name]), "int64")
    assert "does not compile" not in str(refusal.value)


@pytest.mark.parametrize("has_nvrtc", [True, False])
def test_a_mistake_names_the_build_only_if_there_is_an_index_t(tmp_path, monkeypatch, has_nvrtc):
    monkeypatch.setattr(support, "has_nvrtc", lambda: has_nvrtc)
    for parameter, heading in (("int", "k does not compile:"), ("index_t", "k does not compile in the int32 build:")):
        (tmp_path / "k.cu").write_text(f"__global__ void k({parameter} n) {{ __syncthread(); }}")
        for whole_file in (True, False):
            with pytest.raises(CompileError, match=f"^{heading}"):
                load_program(Kernel(tmp_path / "k.cu", "k"), "int32", whole_file=whole_file)


def what_it_lacks(kernel):
    return " ".join(site.unsupported for site in load_program(kernel, "int64").sites)


def test_nvrtc_settles_a_name_that_sim_has_never_heard_of(tmp_path):
    assert "__vimax3_s32" in what_it_lacks(written(tmp_path, "*i = __vimax3_s32(*i, 1, 2);"))


def test_the_toolkits_folder_is_never_advised(tmp_path):
    kernel = written(tmp_path, "*x = float(__nv_fp4_e2m1(*x));", includes="cuda_fp4.h")
    assert "__nv_fp4_e2m1" in what_it_lacks(kernel)
    kernel.source.write_text("#include <cuda_fp4.h>\n__global__ void k(__nv_fp4_e2m1* x) {}")
    with pytest.raises(NotSupported, match=r"sim has no version of cuda_fp4\.h") as refusal:
        load_program(kernel, "int64")
    assert "include_dirs" not in str(refusal.value)


OPERATOR = """
import lt_harness as lt

@lt.operator(reference=lambda x: x)
def copy(dev, x):
    y = dev.empty(x.shape, x.dtype)
    dev.launch(lt.Source("k.cu").kernel("k"), 1, 1, x, y)
    return y
"""
SUITE = "import lt_harness as lt\nCASES = [lt.Case('copy', [lt.Random(1)], name=name) for name in 'ab']\n"


@pytest.mark.parametrize(
    ("device", "body", "exit_status", "status", "words"),
    [
        ("cpu", "*y = __viaddmax_s32(*x, 0, 0);", 3, "inconclusive", "cpu does not support"),
        ("sim", "*y = __viaddmax_s32(*x, 0, 0);", 3, "inconclusive", "sim does not support"),
        ("cpu", 'asm volatile("membar.gl;"); *y = *x;', 3, "inconclusive", "cpu does not support"),
        ("sim", 'asm volatile("barrier.cluster.arrive;"); *y = *x;', 3, "inconclusive", "barrier.cluster.arrive"),
        ("sim", "*y = fadd(*x, 0);", 1, "failed", "k does not compile"),
        ("cpu", "*y = __builtin_elementwise_max(*x, *x);", 1, "failed", "it ran on cpu, but for a GPU k does not"),
    ],
)
def test_a_run_tells_the_devices_limits_from_the_operators_faults(tmp_path, device, body, exit_status, status, words):
    files = {"ops/copying.py": OPERATOR, "suites/unit/cases.py": SUITE}
    for name, text in {**files, "ops/k.cu": f"__global__ void k(const float* x, float* y) {{ {body} }}"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    ran = run(tmp_path / "run", "unit", "--build=int32", cwd=tmp_path, device=device)
    assert (ran.status, [row["status"] for row in ran.rows]) == (exit_status, [status] * 2), ran.stderr
    assert all(words in row["detail"] for row in ran.rows)
