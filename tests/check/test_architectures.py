"""The choice of architecture, and the opt-in to more shared memory."""

import struct

import numpy as np
import pytest
from launches import int64_verdict_of
from running import lt_harness, run

from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.model.cards import ARCHITECTURES
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import SharedMemory, geometry_problem

KIB = 1024
KERNEL = """__global__ void k(int* y) {
  extern __shared__ int cells[];
  cells[50 * 1024 - 1] = 0;
#ifdef __CUDA_ARCH__
  if (__CUDA_ARCH__ != 900) __trap();
#endif
  *y = cells[50 * 1024 - 1];
}
"""
LAUNCH = """source = "k.cu"
kernel = "k"
grid = [1]
block = [1]
arch = "sm_90"
shared_bytes = 204800
max_shared_bytes = 204800
args = [{ dtype = "int32", shape = [1], role = "out" }]
"""
OPERATOR = """import lt_harness as lt

@lt.operator(reference=lambda x: x * 0)
def clear(dev, x):
    y = dev.empty(x.shape, x.dtype)
    dev.launch(lt.Source("k.cu").kernel("k"), 1, 1, y, shared_bytes=204800, max_shared_bytes=204800)
    return y
"""
MAIN = """int main() {
  int* y;
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  cudaMalloc(&y, 4);
  cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 204800);
  k<<<1, 1, 204800>>>(y);
  return card.major != 9;
}
"""


@pytest.mark.parametrize(
    ("shared", "arch", "problem"),
    [
        (SharedMemory(40 * KIB, 8 * KIB), "sm_80", None),
        (SharedMemory(40 * KIB + 1, 8 * KIB), "sm_90", "CUDA allows 49,152, or 232,448 after an opt-in"),
        (SharedMemory(160 * KIB, 3 * KIB, 160 * KIB), "sm_80", None),
        (SharedMemory(KIB, 4 * KIB, 160 * KIB), "sm_80", "the architecture allows 166,912"),
        (SharedMemory(227 * KIB, 0, 227 * KIB), "sm_90", None),
        (SharedMemory(2 * KIB, 0, KIB), "sm_80", "the opt-in allows 1,024"),
        (SharedMemory(0, 49 * KIB, 64 * KIB), "sm_80", "static shared memory"),
    ],
)
def test_the_limits_of_shared_memory(shared, arch, problem):
    found = geometry_problem((1, 1, 1), (1, 1, 1), shared, ARCHITECTURES[arch].shared_bytes_opt_in)
    assert problem in found.text if problem else found is None


def test_a_launch_file_has_an_architecture_that_the_option_overrides(tmp_path):
    (tmp_path / "k.cu").write_text(KERNEL)
    (tmp_path / "k.toml").write_text(LAUNCH)
    assert lt_harness("check", "k.toml", cwd=tmp_path).returncode == 0
    assert "[launch-limit]" in lt_harness("check", "k.toml", "--arch", "sm_80", cwd=tmp_path).stdout
    assert "[launch-limit]" in lt_harness("check", "k.toml", "--card", "rtx-4090", cwd=tmp_path).stdout


def test_the_virtual_gpu_is_the_chosen_card(tmp_path):
    (tmp_path / "k.cu").write_text(KERNEL + MAIN)
    done = lt_harness("check", "--card", "h200", "--run", "k.cu", cwd=tmp_path)
    assert done.returncode == 0, done


@pytest.mark.parametrize(("device", "arch", "status"), [("cpu", "sm_90", 0), ("sim", "sm_90", 0), ("cpu", "sm_80", 1)])
def test_an_operator_opts_in_up_to_the_architectures_limit(tmp_path, device, arch, status):
    suite = "import lt_harness as lt\nCASES = [lt.Case('clear', [lt.Random(1, 'int32')])]\n"
    for name, text in {"ops/clearing.py": OPERATOR, "ops/k.cu": KERNEL, "suites/unit/cases.py": suite}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    ran = run(tmp_path / "run", "unit", "--build=int32", f"--arch={arch}", cwd=tmp_path, device=device)
    assert ran.status == status, ran.rows
    assert "the architecture allows" in ran.rows[0]["detail"] if status else ran.rows[0]["shared_bytes"] == 200 * KIB


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_compiles_on_sim_and_cpu(tmp_path, arch):
    macro = int(arch.removeprefix("sm_")) * 10
    (tmp_path / "k.cu").write_text(f"__global__ void k(int* y) {{ y[__CUDA_ARCH__ - {macro}] = __CUDA_ARCH__; }}")
    (tmp_path / "k.toml").write_text(LAUNCH.replace("sm_90", arch).replace("204800", "0"))
    assert int64_verdict_of(tmp_path / "k.toml").word == "clean"
    y = np.zeros(1, np.int32)
    kernel = load_cpu_kernel(Kernel(tmp_path / "k.cu", "k", arch=arch), "int64", serial=False)
    kernel.run((1, 1, 1), (1, 1, 1), 0, [struct.pack("Q", y.ctypes.data)], 1)
    assert y[0] == macro
