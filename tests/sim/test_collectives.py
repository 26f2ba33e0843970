"""Cooperative groups and CUB, on cpu and on sim."""

import struct

import numpy as np
import pytest
from launches import int64_verdict_of
from running import REPO

from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.errors import UsageError
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain import cub

SOURCE = REPO / "tests/data/collectives.cu"


def test_they_give_the_right_values_on_cpu():
    x, y = np.arange(150, dtype=np.int32), np.zeros(192, np.int32)
    kernel = load_cpu_kernel(Kernel(SOURCE, "collectives"), "int64", serial=False)
    kernel.run((1, 1, 1), (96, 1, 1), 0, [struct.pack("Q", array.ctypes.data) for array in (x, y)], 1)
    assert y.tolist() == [*range(1, 151), *[0] * 42]


@pytest.mark.parametrize(
    ("defines", "count", "kinds"), [([], 150, []), ([], 149, ["out-of-bounds"]), (["NO_BARRIER"], 150, ["race"])]
)
def test_sim_runs_them_and_places_their_faults_in_the_caller(tmp_path, defines, count, kinds):
    (tmp_path / "launch.toml").write_text(
        f'source = "{SOURCE}"\nkernel = "collectives"\ngrid = [1]\nblock = [96]\ndefines = {defines}\n'
        f'args = [{{ dtype = "int32", shape = [{count}] }}, {{ dtype = "int32", shape = [150], role = "out" }}]\n'
    )
    findings = int64_verdict_of(tmp_path / "launch.toml").json()["findings"]
    assert [finding["kind"] for finding in findings] == kinds, findings
    assert all(finding["file"].endswith("collectives.cu") for finding in findings)


SCAN_AND_SORT = """#include <cub/cub.cuh>
__global__ void k(char* y, int length) {
  POSITION start[1];
  cub::BlockScan<POSITION, 64>().ExclusiveSum(POSITION(length), start[0]);
  int key[] = {-int(threadIdx.x)};
  cub::BlockRadixSort<int, 64, 1, POSITION>().Sort(key, start);
  y[start[0]] = 1;
}
"""


@pytest.mark.parametrize(
    ("offset", "findings"), [("int", [("signed-overflow", 4)]), ("unsigned", [("unsigned-wrap", 4)]), ("long", [])]
)
def test_offsets_from_a_scan_are_followed_through_a_sort(tmp_path, offset, findings):
    (tmp_path / "k.cu").write_text(SCAN_AND_SORT)
    (tmp_path / "launch.toml").write_text(
        f'source = "k.cu"\nkernel = "k"\ngrid = [1]\nblock = [64]\ndefines = ["POSITION={offset}"]\n'
        'args = [{ dtype = "int8", shape = [64, 100_000_000], role = "inout" }, { value = 100_000_000 }]\n'
    )
    verdict = int64_verdict_of(tmp_path / "launch.toml")
    assert [(each["kind"], each["line"]) for each in verdict.json()["findings"]] == findings, verdict.text()
    assert findings or (verdict.word, list(verdict.judge.excused)) == ("clean", [])


def test_an_edit_of_cub_whose_target_is_gone_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cub, "_EDITS", (*cub._EDITS, cub._Edit("BlockReduceThatNeverWas")))
    with pytest.raises(UsageError, match="lack the text 'BlockReduceThatNeverWas'"):
        cub._write(tmp_path)
