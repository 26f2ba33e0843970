"""This is the worker process. It owns one device and runs jobs until its runner goes away."""

import faulthandler
import os
import resource
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from lt_harness.children.running import die_with_parent
from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.devices.sim import SimBackend
from lt_harness.errors import UsageError
from lt_harness.model.allocations import VIRTUAL
from lt_harness.model.tensors import Tensor
from lt_harness.run.workers.execution import Execution
from lt_harness.run.workers.protocol import Hold, Ready
from lt_harness.run.workers.triton_on_sim import SimBackendWithTriton


def serve(runner: Connection, device: str) -> None:
    if device == VIRTUAL:
        from lt_harness.run.workers.virtual_worker import serve_on_virtual_gpu

        serve_on_virtual_gpu(runner)
    backend = open_backend(device)
    if isinstance(backend, SimBackend):
        backend = SimBackendWithTriton()
    physical = backend if isinstance(backend, PhysicalBackend) else None
    runner.send(Ready(physical.hardware, physical.gpu, True) if physical else Ready(backend.name, None, False))
    held: list[Tensor] = []
    while True:
        request = runner.recv()
        if isinstance(request, Hold):
            assert physical
            held[:] = [physical.scratch((request.nbytes,), np.dtype(np.uint8))] if request.nbytes else []
            runner.send(request)
        else:
            runner.send(Execution(request, backend, runner).run())


def _make_disposable(runner_pid: int) -> None:
    """Die with the runner even inside a kernel, be the first to go when memory runs out, and leave no core."""
    die_with_parent()
    if os.getppid() != runner_pid:
        sys.exit()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()


def main(runner_pid: str, device: str, descriptor: str) -> None:
    _make_disposable(int(runner_pid))
    os.set_inheritable(int(descriptor), False)
    with Connection(int(descriptor)) as runner, suppress(EOFError, BrokenPipeError, ConnectionResetError):
        try:
            serve(runner, device)
        except UsageError as error:
            runner.send(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
