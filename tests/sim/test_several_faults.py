"""One finding does not hide another, and a block must fit the card's registers."""

import pytest
from launches import int64_verdict_of, write_launch

from lt_harness.toolchain.nvrtc import has_nvrtc
from lt_harness.virtual.cuda import registers

RACE_THEN_OVERFLOW = """__global__ void k(float* y) {
  __shared__ int last;
  last = threadIdx.x;
  y[int(blockIdx.x) * 64 + int(threadIdx.x)] = 64 / (last - last);
}"""
HUNGRY = """__global__ void BOUNDS k(volatile float* y) {
  float held[96];
  #pragma unroll
  for (int j = 0; j < 96; ++j) held[j] = y[TID * 96 + j];
  #pragma unroll
  for (int j = 0; j < 96; ++j) y[TID * 96 + j] = held[95 - j];
}"""


def kinds(verdict):
    return [each["kind"] for each in verdict.json()["findings"]]


def check_hungry(folder, threads, bounds=""):
    source = HUNGRY.replace("BOUNDS", bounds)
    return int64_verdict_of(write_launch(folder, source, 1, threads, f"f32[{threads}, 96] inout", {}))


def test_faults_at_a_small_size_do_not_hide_an_overflow_at_a_large_one(tmp_path):
    sizes = {"blocks": [2, 40_000_000]}
    verdict = int64_verdict_of(write_launch(tmp_path, RACE_THEN_OVERFLOW, "blocks", 64, "f32[blocks, 64] out", sizes))
    assert sorted(kinds(verdict)) == ["division-by-zero", "race", "signed-overflow"]


@pytest.mark.parametrize(("threads", "found"), [(64, []), (65, ["launch-limit"])])
def test_a_block_must_keep_within_its_launch_bounds(tmp_path, threads, found):
    assert kinds(check_hungry(tmp_path, threads, "__launch_bounds__(64, 2)")) == found


@pytest.mark.skipif(not has_nvrtc(), reason="needs NVRTC")
@pytest.mark.parametrize(
    ("threads", "bounds", "found"), [(1024, "", ["launch-limit"]), (384, "", []), (1024, "__launch_bounds__(1024)", [])]
)
def test_a_block_must_fit_the_registers(tmp_path, threads, bounds, found):
    assert kinds(check_hungry(tmp_path, threads, bounds)) == found


@pytest.mark.parametrize("threads", [256, 1024])
def test_without_nvrtc_the_verdict_says_when_registers_could_matter(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(registers, "has_nvrtc", lambda: False)
    assert ("at most 64 registers. That was not checked" in check_hungry(tmp_path, threads).text()) == (threads == 1024)
