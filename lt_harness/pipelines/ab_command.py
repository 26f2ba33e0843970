"""Runs one command under `profile` in two revisions, and compares the results."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lt_harness.children.booting import FILES_READ_VARIABLE, booting
from lt_harness.compare.comparison import RevisionFacts
from lt_harness.compare.sides import Side, load_side
from lt_harness.errors import Exit, UsageError
from lt_harness.model.gpu_options import GpuOptions
from lt_harness.model.places import shown
from lt_harness.pipelines.ab_setup import Review, Revision, log_tail
from lt_harness.pipelines.files_read import FilesRead, check_code, files_read
from lt_harness.pipelines.preparing import building_variables, import_folders
from lt_harness.pipelines.processes import importing_from, profile_command
from lt_harness.pipelines.same_code import Trees
from lt_harness.results.record import Status
from lt_harness.results.store import RUN_FILE
from lt_harness.results.table import make_table
from lt_harness.text import clip, printable
from lt_harness.units import counted

_LACKS_A_FILE = re.compile(
    r"(?:ImportError|ModuleNotFoundError|FileNotFoundError|could not import|cannot open shared).*"
)
_BUILD_ADVICE = "Base has only the files that git tracks. If it needs building, say how with --prepare COMMAND."


@dataclass
class _ProfiledSide:
    side: Side
    status: int  # the command's
    log: Path
    files: FilesRead


def run_ab_command(review: Review, program: Sequence[str], virtual: bool, gpu: GpuOptions) -> Exit:
    checkout = review.repository.top
    # Outside the checkout, so that tools which search upward for their settings never find head's.
    with tempfile.TemporaryDirectory(prefix="lt-harness-ab-", ignore_cleanup_errors=True) as scratch:
        base, head = review.revisions(Path(scratch).resolve(), has_setup=bool(gpu.setup))
        trees = Trees(checkout, base.top, head.top)
        changed = trees.changed_files(review.repository.working_files() if head.top == checkout else None)
        # Each side runs straight after it is built, since building may install into a shared environment.
        base.announce()
        not_built = review.prepare(base, _working_folder(base, checkout), gpu if virtual else None)
        before = None if not_built else _profile(review, base, program, virtual, gpu)
        head.announce()
        if problem := review.prepare(head, _working_folder(head, checkout), gpu if virtual else None):
            raise UsageError(problem)
        after = _profile(review, head, program, virtual, gpu)
        if after is None:
            raise UsageError("head could not be run, for the reason above")
        if before is None:
            known = RevisionFacts(no_verdict=not_built or "base could not be run, for the reason that it printed")
            return review.judge(Side("not run", make_table([])), after.side, known)
        known = check_code(trees, changed, before.files, after.files, is_prepared=bool(gpu.prepare or gpu.setup))
    known = _follow_tests(before.side, after.side, known)
    if cause := _why_base_is_no_yardstick(before, after):
        notes = [*known.notes, *([] if review.options.prepare else [_BUILD_ADVICE])]
        known = replace(known, no_verdict=f"{cause}; see {shown(before.log)}", notes=notes)
    elif not after.side.table["status"].eq(Status.PASSED).any():
        known = replace(known, no_verdict=f"nothing passed in head; see {shown(after.log)}")
    elif virtual and not any(outcome.side.table["peak_bytes"].any() for outcome in (before, after)):
        known = replace(known, no_verdict="the command allocated nothing on the virtual GPU; does it use `cuda`?")
    return review.judge(before.side, after.side, known)


def _in_any_revision(program: Sequence[str], review: Review) -> list[str]:
    """Spell the command so that a path means each side's own file, unless it leads to what git does not hold."""
    top, words = review.repository.top, list[str]()
    own = {part for file in review.repository.working_files() for part in (file, *file.parents)}
    for word in program:
        name, mark, test = word.partition("::")
        path = Path(os.path.normpath(Path.cwd() / name))
        is_own = path.is_relative_to(top) and path.relative_to(top) in own
        if is_own and Path(name).is_absolute():
            word = os.path.join(os.curdir, os.path.relpath(path)) + mark + test  # noqa: PTH118 - Path drops the dot
        elif not is_own and os.sep in name and os.path.lexists(path) and _is_shared(path, top, is_first=not words):
            word = f"{path}{mark}{test}"
        words.append(word)
    return words


def _is_shared(path: Path, top: Path, is_first: bool) -> bool:
    """Both sides use the same file if it lies outside the repository, or is a program of a virtual environment."""
    return not path.is_relative_to(top) or (is_first and (path.parent.parent / "pyvenv.cfg").exists())


def _working_folder(side: Revision, checkout: Path) -> Path:
    folder = side.top / Path.cwd().relative_to(checkout)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _profile(
    review: Review, revision: Revision, program: Sequence[str], virtual: bool, gpu: GpuOptions
) -> _ProfiledSide | None:
    run, log = review.out / revision.name, review.out / f"{revision.name}.log"
    folder = _working_folder(revision, review.repository.top)
    words = _in_any_revision(program, review)
    inherited = importing_from(revision.import_path)
    if virtual and (gpu.prepare or gpu.setup):
        inherited = importing_from([*import_folders(revision.top), *revision.import_path])
        inherited |= building_variables(revision.top, gpu)
    # The side has been prepared already.
    gpu = replace(gpu, prepare=None, setup=gpu.setup and _in_any_revision([gpu.setup], review)[0])
    with tempfile.NamedTemporaryFile() as listing:
        command = profile_command(words, virtual, gpu, run, case=shlex.join(program))
        environment = booting(inherited, {FILES_READ_VARIABLE: listing.name})
        status = review.run_logged(command, environment, folder, log.name)
        files = files_read(Path(listing.name), [folder / word for word in words])
    side = load_side(shown(run)) if (run / RUN_FILE).exists() else None
    if side is None or side.table.empty:
        print(printable(log_tail(log)), file=sys.stderr)
        return None
    if status:
        print(f"{revision.name}'s command exited with status {status}; its output is in {shown(log)}", file=sys.stderr)
    return _ProfiledSide(side, status, log, files)


def _why_base_is_no_yardstick(base: _ProfiledSide, head: _ProfiledSide) -> str:
    """A test that fails in base may be one that head mends, but not if it fails for lack of a module or file."""
    before, after = base.side.table, head.side.table
    passed = before.loc[before["status"] == Status.PASSED, "case"]
    unjudged = set(after.loc[after["status"] == Status.PASSED, "case"]).difference(passed)
    if not unjudged:
        return ""
    evidence = list(before.loc[before["case"].isin(unjudged), "detail"])
    if base.status and (passed.empty or not unjudged.issubset(before["case"])):
        evidence.append(base.log.read_text(encoding="utf-8", errors="replace"))
    if lack := _LACKS_A_FILE.search("\n".join(evidence)):
        return f"base could not be built ({clip(lack[0], 200)})"
    return "nothing passed in base, so head could not be held to it" if passed.empty else ""


def _follow_tests(base: Side, head: Side, known: RevisionFacts) -> RevisionFacts:
    """Give base's tests the names that they have in head. One that head lacks, under any name, is lost."""
    # A module that could not be collected, or a whole pytest run, has a row only while it fails.
    is_test = (base.table["suite"] == "pytest") & base.table["case"].str.contains("::")
    base.table = base.table[is_test | base.table["case"].isin(head.table["case"])].copy()
    newcomers: dict[tuple[object, ...], list[str]] = {}
    for case, memory in _exact_memory(head.table[~head.table["case"].isin(base.table["case"])]).items():
        newcomers.setdefault(memory, []).append(case)
    gone = base.table[~base.table["case"].isin(head.table["case"])]
    renamed = {case: newcomers[memory].pop(0) for case, memory in _exact_memory(gone).items() if newcomers.get(memory)}
    base.table["case"] = base.table["case"].map(lambda case: renamed.get(case, case)).astype(object)
    ran = gone.loc[gone["status"] != Status.SKIPPED, "case"]
    known = replace(known, lost={case: "head has no such test" for case in ran if case not in renamed})
    if not renamed:
        return known
    old, new = next(iter(renamed.items()))
    note = (
        f"Taken as renamed, since they allocate exactly alike: {counted(len(renamed), 'test')}, such as {old} to {new}."
    )
    return replace(known, notes=[*known.notes, note])


def _exact_memory(table: pd.DataFrame) -> dict[str, tuple[object, ...]]:
    rows = table[(table["status"] == Status.PASSED) & table["peak_bytes"].notna()]
    return {
        case: (f"{peak:.0f}", f"{held:.0f}", *sorted((share.op, share.bytes, share.source) for share in shares))
        for case, peak, held, shares in rows[["case", "peak_bytes", "held_bytes", "allocations"]].to_numpy()
    }
