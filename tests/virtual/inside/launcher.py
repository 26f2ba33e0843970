"""Launches kernels as a front end does, so that tests need neither PyTorch nor a build of host code."""

import struct
from pathlib import Path

import numpy as np

from lt_harness.model.kernels import Kernel
from lt_harness.sim import load_program
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import Allocation

SOURCE = Path(__file__).with_name("kernels.cu")
BLOCK = 256


def new(count, dtype, contents=None):
    allocation = the_gpu().memory.allocate(count * np.dtype(dtype).itemsize)
    if contents:
        allocation.describe(contents)
    return allocation


def holding(values):
    allocation = new(values.size, values.dtype)
    allocation.write(0, values.view(np.uint8))
    return allocation


def launch(name, threads, *arguments):
    words = [each.address if isinstance(each, Allocation) else each for each in arguments]
    packed = [each if isinstance(each, bytes) else struct.pack("q", each) for each in words]
    program = load_program(Kernel(SOURCE, name), "int64", whole_file=True)
    return the_gpu().launch(program, (-(-threads // BLOCK), 1, 1), (BLOCK, 1, 1), 0, packed, name=name)


def count_up(count, kernel="count_up"):
    out = new(count, "int64")
    launch(kernel, count, out, count)
    return out
