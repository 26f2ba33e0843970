"""Buffers over the caller's memory, and those that are only described."""

import struct

import numpy as np

from lt_harness import sim
from lt_harness.model.kernels import Kernel

INT64 = np.dtype("int64")


def test_a_kernel_follows_a_table_of_pointers_between_kinds_of_buffer(tmp_path):
    (tmp_path / "k.cu").write_text("""__global__ void k(long* const* table, long* y, long* unused) {
      y[threadIdx.x] = table[0][5000000000 + threadIdx.x];
      table[1][6000000000 + threadIdx.x] = 7 + threadIdx.x;
    }""")
    program = sim.load_program(Kernel(tmp_path / "k.cu", "k"), "int64")
    rising, large = sim.VirtualBuffer.sequence(2**33, INT64, -1, 3), sim.VirtualBuffer.made_up(2**33, INT64, (0, 9))
    table, y, unused = np.array([rising.address, large.address]), np.zeros(2, INT64), np.zeros(2, INT64)
    small = [sim.VirtualBuffer.over(array.ctypes.data, 2, INT64) for array in (table, y, unused)]
    arguments = [struct.pack("Q", buffer.address) for buffer in small]
    launch = sim.PackedLaunch(program, (1, 1, 1), (2, 1, 1), arguments, indirect_buffers={"a": rising, "b": large})
    outcome = sim.simulate(launch, sim.Goal.VALUES, seed=0)
    assert (outcome.findings, outcome.guessed, outcome.largest_offset) == ([], False, 6_000_000_001)
    assert y.tolist() == [14_999_999_999, 15_000_000_002] and sorted(large.written_values()) == [7, 8]
    assert outcome.written == {small[1], large} and outcome.used == {*small[:2], rising, large}
