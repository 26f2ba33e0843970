"""Keeps the workers of one machine, in whatever process, from spoiling each other's measurements."""

import fcntl
import functools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.run.workers.protocol import Ready
from lt_harness.toolchain.cache import cache_folder


@contextmanager
def turn(worker: Ready, in_parallel: bool) -> Iterator[None]:
    """A case has its GPU to itself. Among parallel workers, one that is measured on cpu has the cores too."""
    locks = {}
    if worker.gpu:
        locks[re.sub(r"\W", "-", worker.gpu.uuid or worker.gpu.pci_bus_id)] = fcntl.LOCK_EX
    if in_parallel:
        locks["cores"] = fcntl.LOCK_EX if worker.sampled and not worker.gpu else fcntl.LOCK_SH
    with ExitStack() as held:
        for name, mode in locks.items():
            file = cache_folder() / f"{name}-{_this_machine()}.lock"
            try:
                file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                fcntl.flock(held.enter_context(file.open("a+b")), mode)
            except OSError as error:
                raise UsageError(
                    f"cannot lock {file}: {error.strerror}. Set LT_HARNESS_CACHE to a local folder."
                ) from None
        yield


@functools.cache
def _this_machine() -> str:
    """Its containers share this, and other machines that mount the same home folder do not."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
