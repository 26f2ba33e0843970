"""Reads and writes run folders. `run.json` describes the run and `results.jsonl` grows by a line per result."""

import fcntl
import itertools
import json
import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec

from lt_harness.errors import UsageError
from lt_harness.results import provenance
from lt_harness.results.record import DECODING_ERRORS, Result, parse_result
from lt_harness.results.replacing import replace_text

FORMAT_VERSION = 1
RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
SOURCES_FILE = "sources.json"
ALLOCATIONS_FILE = "allocations.csv"
_REPORT_FILES = ("results.csv", ALLOCATIONS_FILE, "report.html", "report.md", "junit.xml")
_RUN_FILES = (RUN_FILE, RESULTS_FILE, SOURCES_FILE, *_REPORT_FILES)


class BadOutFolder(UsageError):
    """Results cannot go into this folder. The problem is kept apart, since pytest names the option differently."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}; choose another --out"


@dataclass
class RunInfo:
    """This is what run.json holds."""

    format_version: int
    started: str  # ISO 8601, in UTC
    complete: bool
    result_count: int | None = None  # set with `complete`, so that a results file cut at a line's end is noticed
    commit: str | None = None
    dirty: bool = False  # tracked files differed from the commit
    machine: dict[str, str] = field(default_factory=dict)
    devices: dict[str, str] = field(default_factory=dict)  # a device's name, and its hardware
    versions: dict[str, str] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    folder: Path
    info: RunInfo
    results: list[Result]


class RunWriter:
    """This context manager holds a run open. The run is marked complete only if the block ends cleanly."""

    def __init__(self, run: Run, file: BinaryIO) -> None:
        self.folder = run.folder
        self.info = run.info
        self.results = run.results  # those already in the folder, then those added
        self._file = file
        self._save_info(complete=False)

    @classmethod
    def create(cls, out: Path | None, root: Path, flags: Mapping[str, object], devices: Mapping[str, str]) -> Self:
        commit, dirty = provenance.commit_of(root)
        info = RunInfo(
            FORMAT_VERSION,
            started=datetime.now(UTC).isoformat(timespec="milliseconds"),
            complete=False,
            commit=commit,
            dirty=dirty,
            machine=provenance.describe_machine(),
            devices=dict(devices),
            versions=provenance.installed_versions(),
            flags=dict(flags),
        )
        folder = out or fresh_folder(root)
        refuse_overwrite(folder, *_RUN_FILES)
        with writing_to(folder):
            return cls(Run(folder, info, []), _locked((folder / RESULTS_FILE).open("xb")))

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        """Add to an earlier run, once no other process is writing to it."""
        load_info(folder)
        with writing_to(folder):
            file = _locked((folder / RESULTS_FILE).open("r+b"))
        try:
            run = load_run(folder)
        except UsageError:
            file.close()
            raise
        text = file.read()
        if not run.info.complete:
            file.truncate(file.seek(text.rfind(b"\n") + 1))  # a kill may have left half a line
        elif text and not text.endswith(b"\n"):
            file.write(b"\n")
        return cls(run, file)

    def add(self, *results: Result) -> None:
        """Add them in one write, so that a kill leaves all of them or none."""
        with writing_to(self.folder):
            self._file.write("".join(map(_line, results)).encode())
            self._file.flush()
        self.results += results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            if error_type is None:
                self._save_info(complete=True)

    def _save_info(self, complete: bool) -> None:
        self.info.complete = complete
        self.info.result_count = len(self.results) if complete else None
        replace_json(self.folder / RUN_FILE, asdict(self.info))


def replace_json(file: Path, content: object) -> None:
    with writing_to(file.parent):
        replace_text(file, json.dumps(content, indent=2, default=str) + "\n")


def discard_empty_results(folder: Path) -> None:
    """Remove all that a run leaves if it is killed before it has written run.json."""
    with suppress(OSError):
        if not (folder / RESULTS_FILE).stat().st_size:
            (folder / RESULTS_FILE).unlink()


def runs_folder(root: Path) -> Path:
    """Return root/reports/runs, which git ignores in any project."""
    runs = root / "reports" / "runs"
    with writing_to(runs), suppress(FileExistsError), (runs / ".gitignore").open("x") as ignored:
        ignored.write("*\n")
    return runs


def fresh_folder(root: Path, suffix: str = "") -> Path:
    return new_folder(runs_folder(root), suffix)


def new_folder(runs: Path, suffix: str = "") -> Path:
    """Make a folder in `runs` that is named after the time."""
    name = datetime.now(UTC).strftime("%Y%m%d-%H%M%S") + suffix
    with writing_to(runs):
        for attempt in itertools.count(1):
            folder = runs / (name if attempt == 1 else f"{name}-{attempt}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    return folder


def refuse_overwrite(folder: Path, *names: str) -> None:
    with writing_to(folder):
        taken = [name for name in names if (folder / name).exists()]
    if taken:
        raise BadOutFolder(f"{folder} already holds {taken[0]}, which is never overwritten")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder, and turn a failure to write there into a message."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BadOutFolder(f"cannot write to {error.filename or folder}: {error.strerror}") from None


def load_run(folder: Path, *, figures_only: bool = False) -> Run:
    """`figures_only` leaves out timelines and kernels, which are most of the file, and is several times quicker."""
    info = load_info(folder)
    path = folder / RESULTS_FILE
    *lines, unfinished = _read(path).split(b"\n")
    if info.complete and unfinished.strip():
        lines.append(unfinished)  # whole if an editor dropped the last newline, and otherwise reported below
    results = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                record = json.loads(line)
                if figures_only and isinstance(record, dict):
                    record |= {"timeline": [], "kernels": [], "stacked": None}
                results.append(parse_result(record))
        except DECODING_ERRORS as error:
            cause = "truncated" if line is unfinished else "corrupt"
            raise UsageError(f"{path}, line {number}, is {cause}: {_cause(error)}; restore it or run again") from None
    if info.complete and info.result_count not in (None, len(results)):
        raise UsageError(
            f"{path} is truncated or was edited: it has {len(results)} results and {RUN_FILE} counts "
            f"{info.result_count}; restore it or run again"
        )
    return Run(folder, info, results)


def load_info(folder: Path) -> RunInfo:
    path = folder / RUN_FILE
    if not path.exists():
        cause = f"it has no {RUN_FILE}" if folder.is_dir() else "there is no such folder"
        raise UsageError(f"{folder} is not a run: {cause}; name a folder that `lt-harness run` wrote")
    try:
        content = json.loads(_read(path))
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this lt-harness reads; "
                "upgrade lt-harness"
            )
        return msgspec.convert(content, RunInfo)
    except DECODING_ERRORS as error:
        raise UsageError(f"{path} is truncated or corrupt: {_cause(error)}; restore it or run again") from None


def _line(result: Result) -> str:
    return json.dumps(result, separators=(",", ":"), allow_nan=False, default=_as_json) + "\n"


def _as_json(value: Any) -> object:
    return vars(value) if is_dataclass(value) else operator.index(value)  # the rest are NumPy's integers


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos})"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)


def _locked(file: BinaryIO) -> BinaryIO:
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
