"""How far a search is to go: what a project declares, and the ceiling on memory."""

import fnmatch
from dataclasses import dataclass, field, replace

from lt_harness.model.cards import CARDS
from lt_harness.model.sizes import Size
from lt_harness.units import format_bytes

_LARGEST_CARD = max(card.memory_bytes for card in CARDS.values())


@dataclass(frozen=True)
class Limits:
    """What a project has declared about the sizes that it supports."""

    sizes: dict[str, int] = field(default_factory=dict)  # by name, with * and ? as in file names
    gpu_bytes: int | None = None

    @property
    def ceiling(self) -> int:
        """The most bytes that the tensors of one launch may take."""
        return self.gpu_bytes or _LARGEST_CARD

    def describe_ceiling(self) -> str:
        return f"{format_bytes(self.ceiling)}, {'the declared limit' if self.gpu_bytes else 'the largest card'}"

    def bound(self, size: Size) -> Size:
        bounds = [most for pattern, most in self.sizes.items() if matches(size.name, pattern)]
        return replace(size, up_to=min(filter(None, [size.up_to, *bounds]), default=None))


def matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))  # as in shape[0]
