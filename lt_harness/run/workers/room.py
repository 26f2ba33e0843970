"""Decides whether a case fits. `plan` asks this of a machine's description, and a worker of its free memory."""

from dataclasses import dataclass
from typing import NamedTuple

from lt_harness.errors import DoesNotFit
from lt_harness.model.cases import Case
from lt_harness.run.verification.outputs import verification_bytes
from lt_harness.run.workers.calls import Plan
from lt_harness.units import MIB, format_bytes

_GPU_SLACK = 128 * MIB  # the driver's rounding, kernel code, and the harness's own staging


class MemoryNeed(NamedTuple):
    memory: str
    need: int
    free: int


@dataclass(frozen=True)
class Room:
    """A case may take this many bytes of each memory. None sets no limit."""

    host: int | None = None
    gpu: int | None = None

    def within(self, other: "Room") -> "Room":
        return Room(_least(self.host, other.host), _least(self.gpu, other.gpu))

    def shortfall(self, plan: Plan, device: str) -> MemoryNeed | None:
        for memory, need in needs(plan, device).items():
            if (free := self.gpu if memory == "GPU" else self.host) is not None and need > free:
                return MemoryNeed(memory, need, free)
        return None

    def check(self, plan: Plan, device: str) -> None:
        if short := self.shortfall(plan, device):
            guess = "is assumed to take " if plan.peak_bytes is None else ""
            raise DoesNotFit(
                f"needs {format_bytes(short.need)} ({short.need:,} bytes) of {short.memory} memory, and "
                f"{format_bytes(short.free)} is free; its inputs take {format_bytes(plan.input_bytes)} and the "
                f"operator {guess}{format_bytes(plan.total_bytes - plan.input_bytes)}"
            )


def needs(plan: Plan, device: str) -> dict[str, int]:
    """Return bytes of each memory, with the harness's own. The device's comes first."""
    checking = verification_bytes(plan.total_bytes)
    if device == "cuda":
        return {"GPU": plan.total_bytes + plan.copied_bytes + _GPU_SLACK, "host": checking}
    return {"host": plan.total_bytes + plan.copied_bytes + checking}


def device_restriction(case: Case, device: str) -> str:
    """Say which devices the case is for, if this is not one of them."""
    if case.devices is None or device in case.devices:
        return ""
    return f"only for {' and '.join(case.devices)}"


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
