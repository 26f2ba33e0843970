"""Says why no test launched a kernel, and sets aside the kernels that the chosen tests have nothing to do with."""

import os
from collections.abc import Callable, Iterable

from lt_harness.check.audit.changes.definitions import SourceDefinition
from lt_harness.check.audit.changes.graph import SourceGraph
from lt_harness.check.audit.kernel_states import AuditedKernel, State
from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.results import SubjectResult
from lt_harness.text import clip
from lt_harness.units import counted
from lt_harness.verdicts.doubts import DoubtKind

_LONGEST_REASON = 120


def explain_gaps(audit: Audit, graph: SourceGraph, has_all_rows: bool) -> None:
    """The reason comes from the tests whose source leads to the kernel. `-k` or an id may have left rows out."""

    def leading(is_wanted: Callable[[SubjectResult], object]) -> dict[SourceDefinition, SubjectResult]:
        starts = {each: test for test in audit.tests if is_wanted(test) for each in graph.of_test(test.name)}
        return {each: starts[start] for each, start in graph.below(starts).items()}

    broken, skipped = leading(lambda test: test.problem), leading(lambda test: not test.rows_run)
    faulty, ran = leading(_fails_at_own_sizes), leading(lambda test: True)
    others = graph.below(graph.tests())
    for kernel in audit.kernels:
        if kernel.state is not State.NOT_REACHED or kernel.id in audit.next_steps:
            continue
        own = graph.kernels.get(kernel.id)
        if own in broken:
            test = broken[own]
            how = "could not be imported" if test.problem == "not collected" else test.problem
            kernel.detail = f"{test.name}, which may launch it, {how}: {clip(test.reason, _LONGEST_REASON)}"
            step = "Make that test run"
            audit.blocked.add(kernel.id)
        elif own in skipped:
            kernel.detail = f"{skipped[own].name} was skipped: {clip(skipped[own].reason, _LONGEST_REASON)}"
            step = "Give that test what it asks for, such as a package or another --card"
            audit.blocked.add(kernel.id)
        elif own in faulty:
            kernel.detail = f"{faulty[own].name} may lead to it, but meets a fault at its own sizes"
            step = "Mend that fault, and audit again"
        elif own in ran and not has_all_rows:
            kernel.detail = f"{ran[own].name} may lead to it, but not in the rows that were selected"
            step = "Audit all the rows of that test"
        elif own in ran:
            kernel.detail = f"{ran[own].name} may lead to it, but did not launch it"
            step = "Add a test that takes the branch which launches it"
        elif audit.tests_left:
            kernel.detail, step = "no test had launched it when the audit stopped", "Finish the audit with --resume"
        elif own in others:
            kernel.detail = f"a test in {others[own].file} may launch it, but was not selected"
            step = "Audit that file"
        else:
            step = "Add a small test that launches it"
        audit.next_steps[kernel.id] = step


def explain_doubts(audit: Audit) -> None:
    """Gives each kernel that ran, but not in full, its reason and its next step."""
    faulty_tests = {test.name for test in audit.tests if test.faults}
    for kernel in (each for each in audit.kernels if each.is_gap and each.doubts):
        doubt, more = kernel.doubts[0], len(kernel.doubts) - 1
        if doubt.kind is DoubtKind.NEVER_GROWN and faulty_tests.issuperset(kernel.tests):
            kernel.detail = f"it stayed small in {kernel.tests[0]}, where other code fails as the sizes grow"
            audit.next_steps[kernel.id] = "Mend that finding, and audit again"
        else:
            kernel.detail = doubt.reason + (f"; and {counted(more, 'more doubt')}" if more else "")
            audit.next_steps[kernel.id] = doubt.kind.remedy or "See its runs in trace.txt"


def _fails_at_own_sizes(test: SubjectResult) -> bool:
    return any(not call.sizes for fault in test.faults for call in fault.failing)


def set_aside(audit: Audit, is_kept: Callable[[AuditedKernel], bool]) -> None:
    """A kernel that was launched always stays."""
    kernels = [kernel for kernel in audit.kernels if kernel.tests or is_kept(kernel)]
    audit.kernels_elsewhere += len(audit.kernels) - len(kernels)
    audit.kernels = kernels


def within_reach(audit: Audit, graph: SourceGraph, tests: Iterable[str]) -> Callable[[AuditedKernel], bool]:
    """One registry can lead to all of a library, so what is not plainly named must lie beside a kernel that ran.

    That does not hold for a test that did not run. Host code in C++ is not followed, so there a kernel goes with the
    others of its file.
    """
    starts = [each for test in tests for each in graph.of_test(test)]
    below, named = graph.below(starts), graph.plainly_below(starts)
    files = {os.path.relpath(each.id.file) for each in audit.kernels if each.tests}

    def can_reach(kernel: AuditedKernel) -> bool:
        own = graph.kernels.get(kernel.id)
        if own is None or own in named:
            return True
        if not own.is_python:
            return own in below or own.file in files
        return own in below and (own.file in files or not files or kernel.id in audit.blocked)

    return can_reach
