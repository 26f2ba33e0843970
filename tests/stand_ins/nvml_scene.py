"""Samples a pretended worker through the real pynvml and the stand-in library, and prints what was recorded."""

import ctypes
import json
import sys
from contextlib import contextmanager

from lt_harness.devices.catalogue import has_nvidia_gpu
from lt_harness.measure import nvml
from lt_harness.results.record import Result, Status
from lt_harness.run.workers.memory_recorder import MemoryRecorder
from lt_harness.run.workers.protocol import Mark

MIB, WORKER, UNKNOWN = 2**20, 4242, 2**64 - 1
scene = json.loads(sys.argv[1])
library = ctypes.CDLL("libnvidia-ml.so.1")


class Process(ctypes.Structure):
    _fields_ = [("pid", ctypes.c_uint), ("used", ctypes.c_uint64), ("instances", ctypes.c_uint * 2)]


class NvmlCard(ctypes.Structure):
    _fields_ = [("used", ctypes.c_uint64), ("listed", ctypes.c_uint), ("processes", Process * 4)]


def switch(**values):
    for name, value in values.items():
        ctypes.c_int.in_dll(library, name).value = value


def use(mib):
    """The worker is on the second card, beside a neighbour that holds 1000 MiB."""
    card = (NvmlCard * 2).in_dll(library, "cards")[1]
    own = UNKNOWN if scene.get("hides_usage") else (500 + mib) * MIB
    card.used, card.listed = (1500 + mib) * MIB, scene.get("listed", 2)
    card.processes[:2] = Process(scene.get("neighbour_pid", 7), 1000 * MIB), Process(scene.get("pid", WORKER), own)


@contextmanager
def hold(nbytes):
    use(nbytes // MIB)
    yield
    use(0)


switch(**scene.get("switches", {}))
use(0)
try:
    meter = nvml.attach(nvml.NvmlCard.find(scene.get("bus", "0000:01:00.0"), "some-uuid"), WORKER, hold)
except nvml.NvmlUnavailable as reason:
    print(json.dumps({"unavailable": str(reason)}))
    sys.exit()
sampling, result = MemoryRecorder(meter), Result("case", "op", "int32", "cuda", 0, Status.PASSED)
for mark, mib in ((Mark.BASELINE, 0), (Mark.START, 100), (Mark.HIGH_WATER, 300), (Mark.STOP, 100)):
    use(mib)
    if mark is Mark.HIGH_WATER:
        switch(**scene.get("later", {}))
    sampling.answer(mark)
sampling.record(result)
print(json.dumps(vars(result) | {"has_gpu": has_nvidia_gpu()}))
