"""A meter reads one worker's memory from outside it."""

from abc import ABC, abstractmethod


class Meter(ABC):
    source: str  # recorded as `memory_source`
    interval: float = 0.001  # seconds between samples
    per_process = True  # False where other programs' memory is in the figure

    @abstractmethod
    def read(self) -> int | None:
        """Bytes in use now, or None if that cannot be told."""

    def reset_peak(self) -> None:  # noqa: B027 - most meters keep no peak of their own
        """Start `peak` afresh."""

    def peak(self) -> int | None:
        """The most bytes in use since `reset_peak`, where the system keeps count between samples."""
        return None
