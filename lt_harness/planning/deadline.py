"""A dry run in this process, which host code that hangs cannot hold up for ever."""

import signal

from lt_harness.model.builds import Build
from lt_harness.model.cases import Case
from lt_harness.model.operators import AnyOperator
from lt_harness.running.calls import Plan, plan_case
from lt_harness.running.protocol import BASE_SECONDS


def plan_in_time(op: AnyOperator, case: Case, build: Build, timeout: float | None = None) -> Plan:
    """Raises TimeoutError at the line that the host code has reached. Only for the main thread."""
    seconds = timeout or case.timeout or BASE_SECONDS

    def give_up(*_: object) -> None:
        raise TimeoutError(f"the host code did not finish in {seconds:g} s")

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return plan_case(op, case, build)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
