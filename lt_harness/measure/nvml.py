"""Measures GPU memory through NVML: per process where the driver allows, else for the whole card."""

import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import pynvml

from lt_harness.measure.meter import Meter
from lt_harness.units import MIB

NVML_ERRORS = (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError)
PROOF_BYTES = 256 * MIB
_PROOF_SLACK = 16 * MIB
_PROOF_ATTEMPTS = 3  # other programs may allocate at the same moment


class NvmlUnavailable(Exception):
    """The message says why GPU memory cannot be measured."""


@functools.cache
def start_nvml() -> None:
    try:
        pynvml.nvmlInit()
    except NVML_ERRORS as error:
        raise NvmlUnavailable(f"NVML does not start: {error}") from None


def gpu_count() -> int:
    try:
        start_nvml()
        return int(pynvml.nvmlDeviceGetCount())
    except (NvmlUnavailable, *NVML_ERRORS):
        return 0


def free_bytes(gpu: str) -> int | None:
    """Return the free memory of a GPU as CUDA_VISIBLE_DEVICES names it, without making a context on it."""
    try:
        start_nvml()
        card = NvmlCard.find(*_cuda_identity(gpu))
        return int(pynvml.nvmlDeviceGetMemoryInfo(card.handle, version=pynvml.nvmlMemory_v2).free)
    except (NvmlUnavailable, *NVML_ERRORS):
        return None


@functools.cache
def _cuda_identity(gpu: str) -> tuple[str, str]:
    """Ask CUDA, which numbers GPUs by speed where NVML goes by bus. It reads the variable once, so a child asks."""
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("cuda_identity.py"))]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
    try:
        answer = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=60)
    except subprocess.SubprocessError:
        raise NvmlUnavailable(f"CUDA does not find the GPU {gpu}") from None
    pci_bus_id, uuid = answer.stdout.split()
    return pci_bus_id, uuid


class NvmlCard:
    def __init__(self, handle: Any) -> None:
        self.handle = handle

    @classmethod
    def find(cls, pci_bus_id: str, uuid: str | None) -> "NvmlCard":
        """Find it by bus id, since CUDA_VISIBLE_DEVICES changes numbers. A MIG slice shares its parent's."""
        start_nvml()
        if uuid:
            with suppress(*NVML_ERRORS):
                return cls(pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}"))
        try:
            return cls(pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id))
        except NVML_ERRORS as error:
            raise NvmlUnavailable(f"NVML does not find the GPU at {pci_bus_id}: {error}") from None

    def used_bytes(self) -> int | None:
        """Use version 2 of the query, which matches nvidia-smi; version 1 adds what the driver reserves."""
        try:
            return int(pynvml.nvmlDeviceGetMemoryInfo(self.handle, version=pynvml.nvmlMemory_v2).used)
        except NVML_ERRORS:
            return None

    def bytes_by_pid(self, *, mps: bool = False) -> dict[int, int]:
        """Leave out processes whose use the driver does not know. In a container these may be the host's PIDs."""
        query = pynvml.nvmlDeviceGetMPSComputeRunningProcesses if mps else pynvml.nvmlDeviceGetComputeRunningProcesses
        try:
            return {entry.pid: entry.usedGpuMemory for entry in query(self.handle) if entry.usedGpuMemory is not None}
        except NVML_ERRORS:
            return {}


class CardMeter(Meter):
    source = "nvml-device"
    per_process = False

    def __init__(self, card: NvmlCard) -> None:
        self._card = card

    def read(self) -> int | None:
        return self._card.used_bytes()


class GpuProcessMeter(Meter):
    source = "nvml-process"

    def __init__(self, card: NvmlCard, pid: int, mps: bool) -> None:
        self._card, self._pid, self._mps = card, pid, mps

    def read(self) -> int | None:
        started = time.perf_counter()
        used = self._card.bytes_by_pid(mps=self._mps).get(self._pid)
        self.interval = pause_after_listing(time.perf_counter() - started)
        return used


def pause_after_listing(seconds: float) -> float:
    """Listing a card's processes holds a driver-wide lock, so it gets a small share of the time, within bounds."""
    return min(0.05, max(0.002, 5 * seconds))


def attach(card: NvmlCard, pid: int, hold: Callable[[int], AbstractContextManager[None]]) -> Meter:
    """Return the most specific meter that sees the worker take and free a known block; `hold` makes it do so."""
    for _ in range(_PROOF_ATTEMPTS):
        listed = [(other, mps) for mps in (False, True) for other in card.bytes_by_pid(mps=mps)]
        listed.sort(key=lambda entry: entry[0] != pid)
        meters = [*(GpuProcessMeter(card, other, mps) for other, mps in listed), CardMeter(card)]
        before = [meter.read() for meter in meters]
        with hold(PROOF_BYTES):
            during = [meter.read() for meter in meters]
        for meter, low, high in zip(meters, before, during, strict=True):
            if _rose_by_the_block(low, high) and _rose_by_the_block(meter.read(), high):
                return meter
    raise NvmlUnavailable(f"NVML did not see a test allocation of {PROOF_BYTES // MIB} MiB, per process or per card")


def _rose_by_the_block(low: int | None, high: int | None) -> bool:
    return low is not None and high is not None and abs(high - low - PROOF_BYTES) <= _PROOF_SLACK
