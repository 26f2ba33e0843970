"""Turns what a user asked to run into jobs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from lt_harness.devices.catalogue import choose_devices
from lt_harness.errors import UsageError
from lt_harness.model.allocations import VIRTUAL
from lt_harness.model.builds import DEFAULT_BUILDS, DEFAULT_SEED
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.run.discovery.entries import CaseEntry, Entry, LaunchFileEntry
from lt_harness.run.discovery.name_filter import parse_name_filter
from lt_harness.run.discovery.suites import collect
from lt_harness.run.workers.protocol import Job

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
    arch: str | None = None
    virtual: GpuOptions | None = None  # with these options, the virtual GPU stands in for cuda's card

    @cached_property
    def chosen_devices(self) -> list[str]:
        if self.virtual is None:
            return choose_devices(self.devices)
        if self.devices and "cuda" not in self.devices:
            raise UsageError("--virtual runs the cuda device on the virtual GPU; add --device cuda, or leave it out")
        return [VIRTUAL if device == "cuda" else device for device in dict.fromkeys(self.devices or ["cuda"])]

    def flags(self) -> dict[str, object]:
        fields = {name: value for name, value in asdict(self).items() if name != "virtual" or value}
        return fields | {"devices": self.chosen_devices, "ops_from": self.ops_from and str(self.ops_from)}

    def why_empty(self) -> str:
        return f"no case matches -k {self.expression!r}" if self.expression else "these suites hold no cases"

    def jobs(self) -> list[Job]:
        return self.jobs_for(self.entries())

    def entries(self) -> list[Entry]:
        matches = parse_name_filter(self.expression)
        entries = collect(self.targets or [DEFAULT_SUITE], shipped=self.shipped, ops_from=self.ops_from)
        if unknown := set(self.names).difference(entry.name for entry in entries):
            raise UsageError(f"there is no case named {min(unknown)!r} in these suites; -k matches parts of names")
        names = set(self.names)
        chosen = [entry for entry in entries if not names or entry.name in names]
        return [entry for entry in chosen if matches(f"{entry.name} {entry.op}")]

    def jobs_for(self, entries: Sequence[Entry]) -> list[Job]:
        """A case's builds run back to back, so that a change in the machine's load falls on them alike."""
        cases = [entry for entry in entries if isinstance(entry, CaseEntry)]
        devices = self.chosen_devices if cases else []
        placed: list[tuple[Entry, str, Sequence[str]]] = [
            (entry, device, self.builds) for device in devices for entry in cases
        ]
        placed += [(entry, "sim", entry.builds(self.builds)) for entry in entries if isinstance(entry, LaunchFileEntry)]
        gpu = replace(self.virtual or GpuOptions(), seed=DEFAULT_SEED)  # each job has its own
        return [
            Job(entry, build, device, seed, self.timeout, sim_stands_in="sim" not in devices, arch=self.arch, gpu=gpu)
            for entry, device, builds in placed
            for seed in range(self.seed, self.seed + self.repeat)
            for build in dict.fromkeys(builds)
        ]
