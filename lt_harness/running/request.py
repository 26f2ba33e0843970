"""What a user asked to run, and the jobs that it comes to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from lt_harness.devices.catalogue import choose_devices
from lt_harness.discovery.selection import parse_selection
from lt_harness.discovery.suites import Entry, collect
from lt_harness.errors import UsageError
from lt_harness.model.builds import DEFAULT_BUILDS, DEFAULT_SEED
from lt_harness.running.protocol import Job

DEFAULT_SUITE = "unit"


@dataclass(frozen=True)
class RunRequest:
    targets: Sequence[str] = ()
    expression: str = ""
    names: Sequence[str] = ()
    devices: Sequence[str] = ()
    builds: Sequence[str] = DEFAULT_BUILDS
    seed: int = DEFAULT_SEED
    repeat: int = 1
    timeout: float | None = None
    shipped: bool = False
    ops_from: Path | None = None

    @cached_property
    def chosen_devices(self) -> list[str]:
        return choose_devices(self.devices)

    def flags(self) -> dict[str, object]:
        return asdict(self) | {"devices": self.chosen_devices, "ops_from": self.ops_from and str(self.ops_from)}

    def jobs(self) -> list[Job]:
        matches = parse_selection(self.expression)
        entries = collect(self.targets or [DEFAULT_SUITE], shipped=self.shipped, ops_from=self.ops_from)
        if unknown := set(self.names).difference(entry.case.name for entry in entries):
            raise UsageError(f"there is no case named {min(unknown)!r} in these suites; -k matches parts of names")
        names = set(self.names)
        chosen = [entry for entry in entries if not names or entry.case.name in names]
        return self.jobs_for([entry for entry in chosen if matches(f"{entry.case.name} {entry.case.op}")])

    def jobs_for(self, entries: Sequence[Entry]) -> list[Job]:
        """A case's builds run back to back, so that a change in the machine's load falls on them alike."""
        return [
            Job(entry, build, device, seed, self.timeout)
            for device in self.chosen_devices
            for entry in entries
            for seed in range(self.seed, self.seed + self.repeat)
            for build in dict.fromkeys(self.builds)
        ]
