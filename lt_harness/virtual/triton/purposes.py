"""Why a Triton kernel is being launched, and on whose memory. Triton's own code lies between who knows and who asks."""

import contextlib
import contextvars
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from lt_harness.model.launches import Dim3
from lt_harness.sim import Program

Runner = Callable[[Program, Dim3, Sequence[bytes], str], None]  # it gets the arguments' bytes and the kernel's name


class LaunchPurpose(Enum):
    REAL = auto()
    TRIAL = auto()  # checks a configuration that a GPU might pick, and leaves memory as it was
    NOTICE = auto()  # runs nothing, but says what the real launch will be, so that no trial repeats it
    BENCHMARK = auto()  # stands for an autotuner's runs on a GPU, which leave their writes behind


@dataclass
class TunedCall:
    """What the launches of one call of an autotuned kernel share."""

    restored: Collection[str] = ()  # the arguments that the autotuner resets after a benchmark
    checked: set[tuple[object, ...]] = field(default_factory=set)  # configurations often differ in nothing that matters
    benchmarked: dict[str, bytes] = field(default_factory=dict)  # by name: what the benchmark left in an argument


@dataclass(frozen=True)
class Purpose:
    role: LaunchPurpose = LaunchPurpose.REAL
    note: str = ""  # for its findings
    call: TunedCall | None = None
    is_tuning: bool = False  # a tuner is at work, which expects that some configurations cannot run
    runner: Runner | None = None  # of a caller who has memory of its own, and cannot undo a trial


_purpose: contextvars.ContextVar[Purpose | None] = contextvars.ContextVar("purpose", default=None)


def current_purpose() -> Purpose:
    return _purpose.get() or Purpose()


@contextlib.contextmanager
def launching_for(**changes: Any) -> Iterator[None]:
    """Changes these fields of the purpose, for the launches within."""
    token = _purpose.set(replace(current_purpose(), **changes))
    try:
        yield
    finally:
        _purpose.reset(token)
