"""Run a program to its end, with its own input and output, and sample meters meanwhile."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lt_harness.children import running
from lt_harness.measure.meter import Meter, Trace
from lt_harness.measure.process_tree import adopt_orphans, own_high_water

# Kept samples lie this share of the elapsed time apart, so that a run of days stays small. All count for the peak.
_KEPT_SPACING = 1 / 5000
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Watch:
    meter: Meter
    trace: Trace = field(default_factory=Trace)
    due: float = 0.0
    last_kept: float = 0.0

    def sample(self, now: float, started: float) -> None:
        used = self.meter.read()
        if now - self.last_kept >= (now - started) * _KEPT_SPACING:
            self.trace.add(used, now)
            self.last_kept = now
        self.trace.add_peak(used)
        self.trace.add_peak(self.meter.peak())
        self.due = time.perf_counter() + self.meter.interval


@dataclass
class ProgramExit:
    status: int  # negative for a signal
    seconds: float
    largest_process_bytes: int | None  # from the kernel, so it includes the last moment of a process


def watch(command: Sequence[str], watches: Sequence[Watch], environment: Mapping[str, str]) -> ProgramExit:
    adopt_orphans()
    # Descriptors are passed on as a shell would, for `<(...)` and make's job server.
    with running.started(command, environment, _PASSED_ON, close_fds=False) as child:
        started = time.perf_counter()
        own_size, largest = own_high_water(), 0
        while child.returncode is None:
            for watched in watches:
                if (now := time.perf_counter()) >= watched.due:
                    watched.sample(now, started)
            time.sleep(max(0.0, min((watched.due for watched in watches), default=0) - time.perf_counter()))
            pid, status, usage = os.wait4(-1, os.WNOHANG if watches else 0)  # adopted orphans must be reaped too
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
                largest = usage.ru_maxrss * 1024
    # A child's count starts from its parent's, so it says something only above that.
    return ProgramExit(child.returncode, time.perf_counter() - started, largest if largest > own_size else None)
