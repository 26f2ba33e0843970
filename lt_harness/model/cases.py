"""A case is an operator's name with input descriptions and parameters. It holds no arrays of any size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from lt_harness.model.builds import DEVICES, LONGEST_TIMEOUT
from lt_harness.model.frames import caller
from lt_harness.model.inputs import Input
from lt_harness.model.places import Place
from lt_harness.model.references import Tolerance, as_tolerance


@dataclass
class Case:
    op: str
    inputs: Sequence[Input]
    params: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    name: str = ""  # by default spelled from the operator, inputs and parameters
    label: str = ""  # added to the default name, to tell apart cases that differ only in their data
    outputs: Sequence[Input] | None = None  # expected outputs, in place of the operator's reference
    tolerance: float | Tolerance | None = None  # in place of the operator's
    timeout: float | None = None  # seconds; by default it grows with the case's bytes
    known_failure: str | None = None  # why the case is expected to fail
    devices: Sequence[str] | None = None  # the only devices worth its time; elsewhere it is skipped and left to sim
    declared_at: Place = field(default_factory=caller, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.op, str):
            raise TypeError(f"a case names its operator with a string, not {self.op!r}")
        if not isinstance(self.inputs, Sequence) or not all(isinstance(item, Input) for item in self.inputs):
            raise TypeError("a case's inputs are a list of lt.Random(...) or lt.Given(...), or the like")
        if self.timeout is not None and not 0 < self.timeout <= LONGEST_TIMEOUT:
            raise ValueError(f"a case's timeout is above 0 and at most {LONGEST_TIMEOUT:,} seconds, not {self.timeout}")
        as_tolerance(self.tolerance)  # refuses a bad one here, where the message can name the case's line
        if self.devices is not None and not (self.devices and set(self.devices) <= set(DEVICES)):
            raise ValueError(f"a case's devices are a list from {', '.join(DEVICES)}, not {self.devices!r}")
        if not self.name:
            inputs = [f"{item.dtype}-{_spell(item.shape) or 'scalar'}{_spell_view(item)}" for item in self.inputs]
            params = [f"{name}={_spell(value)}" for name, value in self.params.items()]
            self.name = "-".join(filter(None, [self.op, self.label, *inputs, *params]))

    @property
    def input_bytes(self) -> int:
        return sum(math.prod(item.base.shape) * item.dtype.itemsize for item in self.inputs)


def _spell_view(item: Input) -> str:
    strides = "" if item.layout.is_contiguous else f"-strides-{_spell(item.layout.strides)}"
    return strides + (f"-at-{item.layout.offset}" if item.layout.offset else "")


def _spell(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
