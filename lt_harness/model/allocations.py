"""Says which source lines hold memory."""

import functools
import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.frames import PACKAGE_FOLDERS, is_project_file, users_frames
from lt_harness.text import clip

VIRTUAL = "virtual"  # the `device` of a result from the virtual GPU
MODELLED = "nvml-model"  # its `memory_source`

_LONGEST_SOURCE = 200


class AllocationSite(NamedTuple):
    """A site is a line that allocates, and the operator that it called to do so."""

    file: str
    line: int
    function: str
    op: str
    caller: tuple[str, int] | None = None  # if the line is an installed library's, the project's line that led to it


UNKNOWN_SITE = AllocationSite("", 0, "", "")


@dataclass(frozen=True)
class LineShare:
    """This is what one site had allocated, and not yet freed, at one moment."""

    file: str  # relative to the project or to its place on Python's path; empty if the line is unknown
    line: int
    op: str
    bytes: int
    function: str = ""
    source: str = ""  # the line's text, by which a comparison knows it again after it has moved
    called_from: str = ""  # for a line of an installed library, the project's line that led to it


@dataclass(frozen=True)
class Band:
    """A band is one line's part of a stacked timeline."""

    name: str
    mib: list[float]


@dataclass(frozen=True)
class StackedTimeline:
    """Time is counted in allocations, which a virtual GPU and a real one have in common."""

    allocations: list[int]  # how many had been made by each point
    bands: list[Band]
    peak: int  # how many had been made by the peak
    peak_line: str = ""  # that made the allocation which reached it


class Category(StrEnum):
    PARAMETERS = "parameters"  # and the buffers of modules
    GRADIENTS = "gradients"
    OPTIMISER = "optimiser"
    ACTIVATIONS = "activations"
    TEMPORARIES = "temporaries"
    COMMUNICATION = "communication"  # gradient buckets and gathered parameters
    OTHER = "other"  # such as inputs


@dataclass(frozen=True)
class PeakPart:
    """This is one module's share of a peak, in one category."""

    category: Category
    module: str  # its path in the model, with `*` for a layer's number; empty if it belongs to none
    bytes: int


@dataclass(frozen=True)
class Holder:
    """This is what keeps memory alive at the end."""

    name: str  # an expression that reaches it, such as `history[*]`
    tensors: int
    bytes: int


def calling_site(op: str) -> AllocationSite:
    """Return the innermost line of the user's code that is running."""
    calls = ((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_qualname) for frame in users_frames())
    return site_of(calls, op)


def site_of(calls: Iterator[tuple[str, int, str]], op: str) -> AllocationSite:
    """`calls` has the file, line and function of each of the user's frames, from the innermost outward."""
    file, line, function = next(calls, UNKNOWN_SITE[:3])
    callers = () if _is_own(file) else (call[:2] for call in calls if _is_own(call[0]))
    return AllocationSite(file, line, function, op, next(iter(callers), None))


_is_own = functools.cache(is_project_file)


def line_name(file: str, line: int) -> str:
    return f"{file}:{line}" if file else "an unknown line"


def line_shares(bytes_by_site: Mapping[AllocationSite, int], root: Path) -> list[LineShare]:
    """Return the sites that hold anything, the largest first."""
    return largest_first(_share(site, nbytes, root) for site, nbytes in bytes_by_site.items() if nbytes)


def largest_first(shares: Iterable[LineShare]) -> list[LineShare]:
    return sorted(shares, key=lambda share: (-share.bytes, share.file, share.line, share.op, share.called_from))


@functools.cache
def portable_path(file: str, root: Path) -> str:
    """Name a file in the same way in every checkout and on every machine."""
    if not file or file.startswith("<"):
        return file
    path = (root / file).resolve()
    libraries = [folder for folder in path.parents if folder.name in PACKAGE_FOLDERS]
    on_path = [Path(folder).resolve() for folder in sys.path if folder]
    for folder in [*libraries, root.resolve(), *on_path]:
        if path.is_relative_to(folder):
            return str(path.relative_to(folder))
    return str(path)


def _share(site: AllocationSite, nbytes: int, root: Path) -> LineShare:
    source = clip(linecache.getline(site.file, site.line).strip(), _LONGEST_SOURCE)
    caller = line_name(portable_path(site.caller[0], root), site.caller[1]) if site.caller else ""
    return LineShare(portable_path(site.file, root), site.line, site.op, nbytes, site.function, source, caller)
