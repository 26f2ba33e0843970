"""What `audit --patch` did about each cause, as the reports show it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lt_harness.model.kernels import KernelUse
from lt_harness.model.places import Place


class Price(NamedTuple):
    """What a kernel takes before and after all of the patch's edits to it."""

    kernel: str
    before: KernelUse | None
    after: KernelUse | None
    obstacle: str = ""  # why there are no counts


class Replacement(NamedTuple):
    """Whole lines, counted from 1 in the user's file. `end_line` is the first that stays."""

    file: str
    line: int
    end_line: int
    text: str


@dataclass(eq=False)
class Remedy:
    """One cause, with the change that mends it or the reason why there is none."""

    place: Place | None
    summary: str  # of the change; empty if the cause was not mended
    reason: str = ""
    diff: str = ""
    prices: list[Price] = field(default_factory=list)  # empty if no kernel's code changes
    proof: str = ""  # what was run on the patched copy
    left: list[str] = field(default_factory=list)  # what still keeps its kernels from being clean

    @property
    def is_mended(self) -> bool:
        return bool(self.summary)


@dataclass
class Treatment:
    """What the patch does for one finding, whose line may have several causes."""

    remedies: list[Remedy]
    replacements: list[Replacement]
    is_command_clean: bool  # whether the command that showed it shows no finding at all after the patch

    @property
    def is_mended(self) -> bool:
        return all(remedy.is_mended for remedy in self.remedies)

    @property
    def summary(self) -> str:
        return "; ".join(remedy.summary for remedy in self.remedies if remedy.is_mended)


@dataclass
class Patch:
    remedies: list[Remedy]
    diff: str
    notes: list[str] = field(default_factory=list)
