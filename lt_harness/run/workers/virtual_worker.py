"""The worker of `run --device cuda --virtual`: the real cuda device, with the virtual GPU in place of its card."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import numpy as np

from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.device import Account
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.devices.sim import raise_unless_clean
from lt_harness.errors import Inconclusive, UsageError
from lt_harness.measure import nvml
from lt_harness.measure.meter import Meter
from lt_harness.model.allocations import MODELLED
from lt_harness.run.workers import passes, sim_pass
from lt_harness.run.workers.execution import Execution
from lt_harness.run.workers.memory_recorder import MemoryRecorder
from lt_harness.run.workers.protocol import Job, Phase, Ready
from lt_harness.run.workers.triton_on_sim import SimBackendWithTriton
from lt_harness.toolchain.nvrtc import compile_cubin
from lt_harness.units import MIB
from lt_harness.verdicts.doubts import MADE_UP_ON_HOST
from lt_harness.verdicts.judge import Judge
from lt_harness.virtual import boot, nvml_api
from lt_harness.virtual.cupy import cubins, setup
from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.launching import Launcher
from lt_harness.virtual.memory import SMALL_BYTES, STORED_BYTES
from lt_harness.virtual.profiling import Profiler, start_profiler

_LARGEST_VERIFIED = SMALL_BYTES - MIB  # with room for guard bands; sim verifies a larger case on samples
_SIM_SECONDS = 1800


class _ModelMeter(Meter):
    """Reads the model through pynvml, by the model's clock."""

    source, interval = MODELLED, 0.0

    def __init__(self, through_nvml: Meter, profiler: Profiler) -> None:
        self._through_nvml, self._clock = through_nvml, profiler.clock

    def read(self) -> int | None:
        return self._through_nvml.read()

    def now(self) -> float:
        return self._clock.device


class _VirtualCard:
    def __init__(self) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self.profiler = start_profiler()
        self.sim = SimBackendWithTriton()
        if not importlib.util.find_spec("triton"):  # otherwise sim's backend has done it
            boot.attach_to_later_imports()
        backend = _open_cuda()
        assert isinstance(backend, PhysicalBackend) and backend.gpu
        self.backend = backend
        nvml_api.serves_meters = True
        nvml_api.install()
        backend.scratch((1,), np.dtype(np.uint8))  # NVML lists a process only once it has a context
        card = nvml.NvmlCard.find(backend.gpu.pci_bus_id, backend.gpu.uuid)
        self.meter = _ModelMeter(nvml.attach(card, os.getpid(), self._hold), self.profiler)
        gpu = the_gpu()
        self._checking, self._counting = Launcher(gpu.memory, gpu.seed), gpu.launcher

    @contextlib.contextmanager
    def _hold(self, nbytes: int) -> Iterator[None]:
        held = self.backend.scratch((nbytes,), np.dtype(np.uint8))
        yield
        del held

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Within this, launches are checked and have real values. Otherwise they only take time."""
        gpu = the_gpu()
        room, gpu.launcher, gpu.memory.room_bytes = gpu.memory.room_bytes, self._checking, STORED_BYTES
        try:
            yield
        finally:
            gpu.launcher, gpu.memory.room_bytes = self._counting, room

    @contextlib.contextmanager
    def sampling(self, sample: Callable[[], None]) -> Iterator[None]:
        """A sample on either side of each change gives the model's mean exactly."""
        memory = the_gpu().memory

        def sampled(change: Callable[[Any], None]) -> Callable[[Any], None]:
            def between_samples(what: Any) -> None:
                sample()
                change(what)
                sample()

            return between_samples

        before = memory.on_allocate, memory.on_free
        memory.on_allocate, memory.on_free = sampled(memory.on_allocate), sampled(memory.on_free)
        try:
            yield
        finally:
            memory.on_allocate, memory.on_free = before


def _open_cuda() -> Any:
    try:
        backend = open_backend("cuda")
    except UsageError:
        if reason := setup.why_not_served():
            raise UsageError(reason) from None
        raise
    cubins.follow(backend)
    return backend


class _VirtualExecution(Execution):
    """It times nothing, since the simulation's time says nothing of a card's."""

    def __init__(self, job: Job, card: _VirtualCard, runner: Connection) -> None:
        super().__init__(job, card.backend, runner)
        self._card = card

    def _verify(self, trial: passes.CaseRun, backend: PhysicalBackend) -> Account:
        self._runner.send(Phase("simulating", self._timeout or _SIM_SECONDS))
        with self._card.checking():
            if trial.plan.total_bytes > _LARGEST_VERIFIED:
                return sim_pass.simulate_case(trial, self._card.sim, self._result)
            with self._judged():
                return super()._verify(trial, backend)

    @contextlib.contextmanager
    def _judged(self) -> Iterator[None]:
        """A finding or a doubt says more than the wrong value that follows it."""
        with the_gpu().recording() as records:
            try:
                yield
            finally:
                raise_unless_clean(judge := Judge(records, strict=self._job.gpu.strict))
                if any(doubt.kind in MADE_UP_ON_HOST for doubt in judge.doubts):
                    raise Inconclusive("the virtual GPU did not compute all of its values; --device sim takes samples")

    def _measure(self, trial: passes.CaseRun, backend: PhysicalBackend) -> None:
        self._runner.send(Phase("measuring memory", self._timeout or _SIM_SECONDS))
        recorder = MemoryRecorder(self._card.meter)
        with self._card.sampling(recorder.sample):
            passes.measure(trial, backend, recorder.answer)
        recorder.record(self._result)
        variants = dict.fromkeys((launch.kernel, launch.index_type) for launch in trial.plan.launches)
        self._result.kernels = [compile_cubin(*variant, arch=CARD.arch).use for variant in variants]


def serve_on_virtual_gpu(runner: Connection) -> NoReturn:
    card = _VirtualCard()
    runner.send(Ready(f"a model of an {CARD.name}", None, False))
    while True:
        runner.send(_VirtualExecution(runner.recv(), card, runner).run())
