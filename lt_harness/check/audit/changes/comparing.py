"""Tells what in head's audit is new, and what base's audit had that head has mended."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from lt_harness.check.audit.accepted import FAR_LESS, general_problem
from lt_harness.check.audit.changes.definitions import cpp_code
from lt_harness.check.audit.changes.impact import Impact
from lt_harness.check.audit.inventory import text_of
from lt_harness.check.audit.kernel_states import AuditedKernel, State
from lt_harness.check.audit.outcome import Audit, AuditedFinding, ChangeUnderReview

_LEAST_LIKENESS = 0.6  # of a line that was edited to its earlier self


@dataclass(frozen=True)
class BaseAudit:
    audit: Audit
    folder: Path  # from which it names its files

    def lines(self, file: str) -> list[str]:
        return _lines(self.folder / file)


def compare_audits(base: BaseAudit, head: Audit, impact: Impact, change: ChangeUnderReview) -> None:
    """Gives a reason, as an accepted file would, to each thing in `head` that base had too."""
    reason = f"already in {change.base}"
    left, unmatched = list(base.audit.findings), list(head.findings)
    for is_same in (_is_same_line, _is_edited_line):
        for finding in list(unmatched):
            if earlier := next((each for each in left if is_same(base, each, finding)), None):
                left.remove(earlier)
                unmatched.remove(finding)
                if earlier.smallest.bytes <= FAR_LESS * finding.smallest.bytes:
                    finding.accepted = finding.accepted or reason
                else:
                    head.notes.append(
                        f"The fault at {finding.place} is in {change.base} too, but now comes far sooner."
                    )
    # A fault is not mended by a test that no longer gets to it.
    unseen = {kernel.id for kernel in head.kernels if kernel.state in (State.NOT_REACHED, State.ONLY_SMALL)}
    change.mended = [finding for finding in left if unseen.isdisjoint(finding.kernels)]
    before = {kernel.id: kernel for kernel in base.audit.kernels}
    has_change_run = any(kernel.tests and kernel.id in impact.relaunched for kernel in head.kernels)
    blocked = head.blocked & impact.relaunched if has_change_run else impact.relaunched
    for kernel in head.new_gaps:
        if kernel.id in before and _is_old_gap(base, before[kernel.id], kernel, impact) and kernel.id not in blocked:
            kernel.accepted = reason
    problems = {test.name: general_problem(test) for test in base.audit.tests if test.problem}
    for test in head.new_problems if any(kernel.tests for kernel in head.kernels) else ():
        if problems.get(test.name) == general_problem(test):
            head.accepted_tests[test.name] = reason


def _is_same_kind(base: BaseAudit, old: AuditedFinding, new: AuditedFinding) -> bool:
    """A kernel that newly calls a faulty helper is a new fault. A file may have been renamed."""
    if not old.place or not new.place or old.smallest.finding.kind != new.smallest.finding.kind:
        return False
    is_moved = not Path(old.place.file).exists() or Path(old.place.file).is_absolute()
    has_new_kernel = {each.name for each in new.kernels} - {each.name for each in old.kernels}
    return (old.place.file == new.place.file or is_moved) and not has_new_kernel


def _is_same_line(base: BaseAudit, old: AuditedFinding, new: AuditedFinding) -> bool:
    if not (_is_same_kind(base, old, new) and old.place and new.place):
        return False
    return "".join(base.lines(old.place.file)[old.place.line - 1 : old.place.line]).split() == new.place.text.split()


def _is_edited_line(base: BaseAudit, old: AuditedFinding, new: AuditedFinding) -> bool:
    """It stands where the other stood, is much like it, and fails no sooner."""
    if not (_is_same_kind(base, old, new) and old.place and new.place) or new.smallest.bytes < old.smallest.bytes:
        return False
    before, after = base.lines(old.place.file), _lines(Path(new.place.file))
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind == "replace" and start < old.place.line <= end and new_start < new.place.line <= new_end:
            likeness = {
                number: SequenceMatcher(None, before[old.place.line - 1].strip(), after[number - 1].strip()).ratio()
                for number in range(new_start + 1, new_end + 1)
            }
            return likeness[new.place.line] >= max(_LEAST_LIKENESS, *likeness.values())
    return False


def _is_old_gap(base: BaseAudit, old: AuditedKernel, new: AuditedKernel, impact: Impact) -> bool:
    """A change that did not run is never excused by the code before it not having run either."""
    if new.state is State.NOT_REACHED:
        is_edited = new.id in impact.edited or _is_cpp_edited(base, old, new)
        return old.state is State.NOT_REACHED and not is_edited
    if old.state is State.NOT_REACHED:
        return new.id not in impact.edited and not _is_cpp_edited(base, old, new)
    if new.state is State.ONLY_SMALL and old.state is State.INCONCLUSIVE:
        return False
    return Counter(doubt.kind for doubt in new.doubts) <= Counter(doubt.kind for doubt in old.doubts)


def _is_cpp_edited(base: BaseAudit, old: AuditedKernel, new: AuditedKernel) -> bool:
    if new.id.file.endswith(".py"):
        return False
    return _body(base.lines(old.id.file)[old.line - 1 :]) != _body(_lines(Path(new.id.file))[new.line - 1 :])


def _body(lines: Collection[str]) -> str:
    """Returns the code as far as the brace that closes its first one."""
    code, depth = cpp_code("\n".join(lines)), 0
    for position, character in enumerate(code):
        depth += (character == "{") - (character == "}")
        if character == "}" and not depth:
            return code[:position]
    return code


def _lines(file: Path) -> list[str]:
    return text_of(file).split("\n") if file.is_file() else []
