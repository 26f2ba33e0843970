"""Makes a dry run in this process, which host code that hangs or exits cannot hold up or end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from lt_harness.errors import UsageError
from lt_harness.model.builds import Build
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.run.discovery.modules import error_location
from lt_harness.run.workers.calls import Plan, plan_case
from lt_harness.run.workers.protocol import BASE_SECONDS


@contextmanager
def refusing_exit(case: Case) -> Iterator[None]:
    """Host code that calls sys.exit would otherwise end the command in silence, with a status of its own choice."""
    try:
        yield
    except SystemExit as stop:
        raise UsageError(
            f"{error_location(stop)}the host code of {case.name} calls sys.exit({stop.code!r}); "
            "return its outputs, or raise an exception"
        ) from None


def plan_in_time(op: AnyOperator, case: Case, build: Build, timeout: float | None = None) -> Plan:
    """Raises TimeoutError at the line that the host code has reached. Only for the main thread."""
    seconds = timeout or case.timeout or BASE_SECONDS

    def give_up(*_: object) -> None:
        raise TimeoutError(f"the host code did not finish in {seconds:g} s")

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with refusing_exit(case):
            return plan_case(op, case, build)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
