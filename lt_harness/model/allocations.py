"""Says which source lines hold memory."""

import functools
import linecache
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.frames import PACKAGE_FOLDERS, users_frames
from lt_harness.text import clip

VIRTUAL = "virtual"  # the `device` of a result from the virtual GPU

_LONGEST_SOURCE = 200


class Site(NamedTuple):
    """A site is a line that allocates, and the operator that it called to do so."""

    file: str
    line: int
    function: str
    op: str


UNKNOWN_SITE = Site("", 0, "", "")


@dataclass(frozen=True)
class LineShare:
    """This is what one site had allocated, and not yet freed, at one moment."""

    file: str  # relative to the project or to its place on Python's path; empty if the line is unknown
    line: int
    op: str
    bytes: int
    function: str = ""
    source: str = ""  # the line's text, by which a comparison knows it again after it has moved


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


@dataclass
class Usage:
    """These are the exact figures of a program, a test or a block. A result's fields of the same names say more."""

    peak_bytes: int | None = None
    held_bytes: int | None = None
    reserved_bytes: int | None = None
    peak_ms: float | None = None
    allocations: list[LineShare] = field(default_factory=list)
    held: list[LineShare] = field(default_factory=list)
    stacked: StackedTimeline | None = None
    upper_bound: str = ""  # why a GPU's figures may be lower
    lower_bound: str = ""  # why they may be higher
    notes: list[str] = field(default_factory=list)
    first_over: str = ""  # the first allocation that passed the limit, in words


def calling_site(op: str) -> Site:
    """Return the innermost line of the user's code that is running."""
    frame = next(users_frames(), None)
    if frame is None:
        return UNKNOWN_SITE._replace(op=op)
    return Site(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_qualname, op)


def line_name(file: str, line: int) -> str:
    return f"{file}:{line}" if file else "an unknown line"


def line_shares(bytes_by_site: Mapping[Site, int], root: Path) -> list[LineShare]:
    """Return the sites that hold anything, the largest first."""
    shares = [
        LineShare(portable_path(site.file, root), site.line, site.op, nbytes, site.function, _source(site))
        for site, nbytes in bytes_by_site.items()
        if nbytes
    ]
    return largest_first(shares)


def largest_first(shares: Iterable[LineShare]) -> list[LineShare]:
    return sorted(shares, key=lambda share: (-share.bytes, share.file, share.line, share.op))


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


def _source(site: Site) -> str:
    return clip(linecache.getline(site.file, site.line).strip(), _LONGEST_SOURCE)
