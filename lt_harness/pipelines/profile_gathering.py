"""Reads what the processes of a profiled program left in their folder: see measure/in_process.py."""

import json
import shlex
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from lt_harness.measure.usage import Usage
from lt_harness.measure.watching import ProgramExit
from lt_harness.results.record import DECODING_ERRORS, Result, Status, parse_result
from lt_harness.results.usage import joined

PER_TEST = {"LT_HARNESS_PROFILE_TESTS": "1"}  # asks the pytest plugin for a result for each test
NO_BUILD = "default"
_KILLED = "There is no exact peak, since a process that used the GPU was killed or is still running."


class ProfileOutcome(NamedTuple):
    ending: ProgramExit
    programs: list[Result]  # of the whole program, on each device
    tests: list[Result]
    snapshot: bytes = b""


@dataclass
class Gathered:
    usage: Usage | None = None  # None if no process used the GPU through PyTorch or the virtual GPU
    resident_bytes: int | None = None  # of the largest Python process, as it ended
    tests: list[Result] = field(default_factory=list)
    snapshot: bytes = b""  # of the modelled allocator; of several processes, the one with the longest history


def gather(folder: Path) -> Gathered:
    usages = [_read_usage(file) for file in sorted(folder.glob("*.usage"))]
    resident = [int(text) for file in folder.glob("*.resident") if (text := file.read_text())]
    snapshot = max((file.read_bytes() for file in folder.glob("*.snapshot")), key=len, default=b"")
    return Gathered(joined(usages) if usages else None, max(resident, default=None), _read_tests(folder), snapshot)


def program_result(command: Sequence[str], ending: ProgramExit) -> Result:
    result = Result(shlex.join(command), Path(command[0]).name, NO_BUILD, "", 0, Status.PASSED)
    if ending.status > 0:
        result.status, result.detail = Status.FAILED, f"the command exited with status {ending.status}"
    elif ending.status < 0:
        result.status, result.detail = (
            Status.CRASHED,
            f"the command ended on a signal: {signal.strsignal(-ending.status)}",
        )
    if ending.status:
        result.reproduce = shlex.join(command)
    return result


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
