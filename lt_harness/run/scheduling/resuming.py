"""Finishes an interrupted run with the same cases and the same code, or not at all."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from lt_harness.errors import UsageError
from lt_harness.model.allocations import VIRTUAL
from lt_harness.model.builds import LONGEST_TIMEOUT
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.results import provenance
from lt_harness.results.record import DECODING_ERRORS, Result
from lt_harness.results.store import SOURCES_FILE, RunInfo, load_run, replace_json
from lt_harness.run.request import RunRequest
from lt_harness.run.scheduling.sources import Anchors, Sources, summarise
from lt_harness.run.workers.protocol import Job


@dataclass
class _RecordedFlags:
    """The flags in run.json must have these types."""

    targets: list[str]
    expression: str
    names: list[str]
    devices: list[str]
    builds: list[str]
    seed: int
    repeat: int
    timeout: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_TIMEOUT)] | None
    shipped: bool
    ops_from: str | None
    arch: str | None = None
    virtual: GpuOptions | None = None


def save_sources(sources: Sources, folder: Path) -> None:
    replace_json(folder / SOURCES_FILE, asdict(sources))


def load_sources(folder: Path) -> Sources:
    return msgspec.convert(json.loads((folder / SOURCES_FILE).read_bytes()), Sources)


def recorded_request(folder: Path, info: RunInfo, typed: Mapping[str, object]) -> RunRequest:
    """Return the request that began the run. Whatever the user has said again must agree with it."""
    try:
        flags = vars(msgspec.convert(info.flags, _RecordedFlags))
    except DECODING_ERRORS as error:
        raise UsageError(f"{folder} was not written by `lt-harness run`, or its flags were edited: {error}") from None
    flags["ops_from"] = flags["ops_from"] and Path(flags["ops_from"])
    flags["devices"] = ["cuda" if device == VIRTUAL else device for device in flags["devices"]]
    for name, value in typed.items():
        if (again := list(value) if isinstance(value, tuple) else value) != flags[name]:
            raise UsageError(
                f"this run began with {name} {flags[name]!r}, not {again!r}; "
                f"`lt-harness run --resume {folder}` finishes it as it began"
            )
    return RunRequest(**flags)


def unchanged_sources(folder: Path, info: RunInfo) -> Sources:
    """Raises UsageError unless the code and the libraries are what they were."""
    file = folder / SOURCES_FILE
    if not file.exists() and not load_run(folder).results:
        return Sources()
    try:
        sources = load_sources(folder)
    except (OSError, *DECODING_ERRORS) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"cannot tell that the code is the same, since {file} is unreadable ({cause})") from None
    refuse_changes(sources.differences(Anchors.here()) + upgrades(info.versions, provenance.installed_versions()))
    return sources


def upgrades(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"{name} was {then.get(name, 'absent')} and is {now.get(name, 'absent')}"
        for name in sorted(then.keys() | now.keys())
        if then.get(name) != now.get(name)
    ]


def resumed_sources(recorded: Sources, now: Sources) -> Sources:
    """A file that has joined a suite shows only once the cases are collected."""
    if not recorded.digests:
        return now
    refuse_changes([f"{label} is new" for label in sorted(now.digests.keys() - recorded.digests.keys())])
    return recorded


def still_to_run(jobs: Iterable[Job], results: Iterable[Result]) -> list[Job]:
    finished = {(result.case, result.build, result.device, result.seed) for result in results}
    return [job for job in jobs if (job.entry.name, job.build, job.device, job.seed) not in finished]


def refuse_changes(changes: Sequence[str]) -> None:
    if changes:
        raise UsageError(
            f"the code has changed since this run began: {summarise(changes)}. "
            "Resume it in its project as that was, or start a new run."
        )
