import os
import signal
import time
from pathlib import Path

import numpy as np

import lt_harness as lt

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))
IN_KERNEL = ["none", "wrong-value", "last-unwritten", "write-past-end", "wild-write", "hang", "nan"]
HOARD = []


@lt.operator(reference=lambda x, **params: 2 * x)
def twice(dev, x, *, fault="none", scratch_mib=0):
    if scratch_mib:
        scratch = dev.empty(scratch_mib * 2**20, "int8")
        dev.launch(KERNELS.kernel("touch"), -(-scratch.size // 2**18), 256, scratch, scratch.size)
        del scratch
    y = dev.empty((x.size + 1,) if fault == "wrong-shape" else x.shape, x.dtype)
    if fault == "leak":
        HOARD.append(dev.empty(1000, "int8"))
    if fault == "host-leak":
        HOARD.append(np.ones(8 * 2**20, np.int8))
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "sleep":
        time.sleep(3600)
    if fault == "raises":
        raise RuntimeError("planted")
    arguments = [y, x, x.size, IN_KERNEL.index(fault) if fault in IN_KERNEL else 0]
    if fault == "float-for-index":
        arguments[2] = 1.5
    grid = (1, 70_000) if fault == "tall-grid" else -(-x.size // 128)
    dev.launch(KERNELS.kernel("missing" if fault == "no-kernel" else "twice"), grid, 128, *arguments)
    return y


@lt.operator(reference=lambda x: np.where(x[0] > 0, 2 * x, x))
def right_for_some_seeds(dev, x):
    return twice(dev, x)
