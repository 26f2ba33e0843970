"""Reports how near host code took each of its 32-bit operations to the limit of its type."""

import ctypes

from lt_harness.model.places import Place
from lt_harness.sim import HostWrap, WrapCause, WrapPath, WrapSink
from lt_harness.verdicts.records import HostSites
from lt_harness.verdicts.sites import SiteReach
from lt_harness.virtual.cuda.calls import tracing
from lt_harness.virtual.cuda.host_findings import SYMBOLS, Operation, place_at
from lt_harness.virtual.gpu import VirtualGpu


class _Peak(ctypes.Structure):
    """As in tracing/peaks.h."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("site", "operation", "is_signed", "peak", "from_data"))


class HostSiteMeter:
    def __init__(self, gpu: VirtualGpu) -> None:
        self._gpu = gpu
        self._is_on = False
        self._peaks: dict[tuple[Place | None, str], int] = {}
        self.restart()

    def restart(self) -> None:
        """Forgets every peak, and measures from now on if the GPU is asked to."""
        self._is_on = self._gpu.measures_sites
        self._peaks.clear()
        tracing().lt_measure_sites(self._is_on)

    def report(self) -> None:
        """Records the sites whose peaks have risen since the last time."""
        if self._is_on != self._gpu.measures_sites:
            self.restart()
        risen: dict[tuple[Place | None, str], SiteReach] = {}
        taken = _Peak()
        while self._is_on and tracing().lt_take_peak(ctypes.byref(taken)):
            key = place, operation = place_at(taken.site), SYMBOLS.get(Operation(taken.operation), "cast")
            # A header's function may be compiled into several files.
            if taken.peak > self._peaks.get(key, -1) and not self._is_deliberate(place, taken.peak):
                self._peaks[key] = taken.peak
                limit = 2**31 if taken.is_signed else 2**32
                risen[key] = SiteReach(place, operation, 0, limit, taken.peak, bool(taken.from_data))
        if risen:
            self._gpu.record(HostSites(tuple(risen.values()), self._gpu.memory.allocated_bytes))

    def _is_deliberate(self, place: Place | None, peak: int) -> bool:
        wrap = HostWrap(
            WrapCause.WRAP, WrapPath(0), WrapSink.AT_OUTPUT, 32, 32, peak.bit_length(), self._gpu.memory.allocated_bytes
        )
        return bool(place and place.silenced) or wrap.excuse() is not None
