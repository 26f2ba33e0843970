"""Reads what the processes of a profiled program left in their folder: see measure/in_process.py."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from lt_harness.measure.usage import Usage
from lt_harness.results.record import DECODING_ERRORS, Result, Status, parse_result
from lt_harness.results.usage import joined

_KILLED = "There is no exact peak, since a process that used the GPU was killed or is still running."


@dataclass
class Gathered:
    usage: Usage | None = None  # None if no process used the GPU through PyTorch or the virtual GPU
    resident_bytes: int | None = None  # of the largest Python process, as it ended
    tests: list[Result] = field(default_factory=list)


def gather(folder: Path) -> Gathered:
    usages = [_read_usage(file) for file in sorted(folder.glob("*.usage"))]
    resident = [int(text) for file in folder.glob("*.resident") if (text := file.read_text())]
    return Gathered(joined(usages) if usages else None, max(resident, default=None), _read_tests(folder))


def keep_snapshot(folder: Path, file: Path) -> str:
    """Of several processes, that with the longest history is kept. Returns a sentence that says what was done."""
    found = max(folder.glob("*.snapshot"), key=lambda each: each.stat().st_size, default=None)
    if found is None:
        return "There is no snapshot, since no process that used the GPU came to its end."
    try:
        shutil.copyfile(found, file)
    except OSError as error:
        return f"The snapshot could not be written to {file}: {error.strerror}."
    return f"{file} has the modelled allocator's history; drop it on https://pytorch.org/memory_viz to see it."


def _read_usage(file: Path) -> Usage:
    try:
        return msgspec.convert(json.loads(file.read_text()), Usage)
    except DECODING_ERRORS:
        return Usage(notes=[_KILLED])


def _read_tests(folder: Path) -> list[Result]:
    """A process notes that a test has crashed as it begins it, and replaces that note when the test ends."""
    results: dict[tuple[str, str, str], Result] = {}
    for file in sorted(folder.glob("*.tests")):
        *lines, _ = file.read_text().split("\n")
        last = {(each.case, each.build, each.device): each for each in map(parse_result, map(json.loads, lines))}
        for key, result in last.items():
            if key not in results or results[key].status is Status.PASSED:  # xdist may run a test in each worker
                results[key] = result
    return [results[key] for key in sorted(results)]
