"""An audit as a report, and as the files in its folder."""

import json
import math
from collections import Counter
from pathlib import Path

import pandas as pd

from lt_harness.check.audit.formats import audit_json, audit_sarif
from lt_harness.check.audit.kernel_states import AuditedKernel, State
from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.results import SubjectResult
from lt_harness.reports.audit_findings import accepted_column, by_cause, cause_callouts, findings_table, kernel_names
from lt_harness.reports.document import Column, Report, Section, Table, Tone
from lt_harness.reports.files import write_report
from lt_harness.reports.patch_report import PATCH_FILE, SUMMARY_FILE, patch_sections, patch_summary, write_patch_files
from lt_harness.reports.terminal import print_report
from lt_harness.results.replacing import replace_text
from lt_harness.results.store import writing_to
from lt_harness.text import clip
from lt_harness.units import counted, format_bytes

FILES = ("audit.json", "audit.csv", "report.html", "report.md", "findings.sarif", "trace.txt", PATCH_FILE, SUMMARY_FILE)
_MOST_NAMES = 2  # of the kernels that share a gap
_TONES: dict[str, Tone] = {"fault": "bad", "clean": "good", "not-reached": "muted"}


def publish(audit: Audit, facts: dict[str, str], folder: Path) -> None:
    report = audit_report(audit, facts)
    with writing_to(folder):
        for name, content in (("audit.json", audit_json(audit)), ("findings.sarif", audit_sarif(audit))):
            replace_text(folder / name, json.dumps(content, indent=2) + "\n")
        replace_text(
            folder / "trace.txt", "".join("\n  ".join([test.name, *test.trace]) + "\n" for test in audit.tests)
        )
        if audit.patch:
            write_patch_files(audit, audit.patch, facts, folder)
    print_report(report, write_report(report, _spreadsheet(audit), folder / "audit.csv"), verdict_last=True)


def audit_report(audit: Audit, facts: dict[str, str]) -> Report:
    new, accepted = by_cause(audit.new_findings), by_cause([each for each in audit.findings if each.accepted])
    sections = []
    if audit.findings:
        note = "Those that users meet first come first: by least GPU memory, and more data before a far larger model."
        table = findings_table([*new, *accepted], len(audit.new_findings), _old(audit))
        sections.append(Section("Findings", [note], table))
    if new:
        note = "One edit may mend several findings. Each command shows its fault again, with no GPU."
        sections.append(Section("Each line to edit", [note], callouts=cause_callouts(new, 1), terminal_callouts=3))
    if audit.patch:
        sections += patch_sections(audit, audit.patch)
    if audit.change and audit.change.mended:
        note = f"These are in {audit.change.base}, at these lines, and are gone now."
        table = findings_table([[each] for each in audit.change.mended], len(audit.change.mended))
        sections.append(Section("Mended", [note], table))
    if accepted:
        callouts = cause_callouts(accepted, len(audit.new_findings) + 1)
        sections.append(Section(f"Findings {_old(audit)}", callouts=callouts, terminal_rows=0, is_folded=True))
    if audit.beyond:
        note = "These need more memory than the ceiling, or a row of almost 2^31 elements, so they do not fail."
        table = findings_table([[each] for each in audit.beyond], len(audit.beyond))
        sections.append(Section("Beyond the ceiling", [note], table))
    if gaps := audit.new_gaps:
        note = "These kernels were not checked in full, so they may have faults too."
        sections.append(Section("Gaps", [note], _gaps_table(audit, gaps), terminal_rows=6))
    if audit.kernels:
        sections.append(Section("Kernels", table=_kernels_table(audit)))
    if audit.tests:
        note = "Assertions stand aside at grown sizes, so this is no report of tests that passed."
        sections.append(Section("Tests", [note], _tests_table(audit)))
    summary = [*_subject(audit, facts), *_summary(audit)]
    return Report("audit", _headline(audit), _TONES.get(audit.verdict, "warn"), summary, sections, facts)


def _old(audit: Audit) -> str:
    return "not new" if audit.change else "accepted"


def _headline(audit: Audit) -> str:
    if new := audit.new_findings:
        noun = "new finding" if audit.change or len(new) < len(audit.findings) else "finding"
        least = format_bytes(min(finding.smallest.bytes for finding in new))
        return f"fault: {counted(len(new), noun)}; the smallest failing call needs {least} of GPU memory"
    if audit.verdict == "clean" and audit.change and not audit.kernels:
        return "clean: the change touches no kernel"
    if audit.verdict == "clean":
        is_all_clean = all(kernel.state is State.CLEAN for kernel in audit.kernels) and not audit.findings
        words = f"clean: {'no finding' if is_all_clean else 'nothing new'} in {counted(len(audit.kernels), 'kernel')}"
        mended = audit.change.mended if audit.change else []
        return f"{words}; {counted(len(mended), 'finding')} mended" if mended else words
    causes = [
        (len(audit.new_gaps), f"{counted(len(audit.new_gaps), 'kernel')} not checked in full"),
        (len(audit.new_problems), f"{counted(len(audit.new_problems), 'test')} that went wrong"),
        (audit.tests_left, f"{counted(audit.tests_left, 'test')} not yet run"),
    ]
    return "inconclusive: " + (", ".join(words for count, words in causes if count) or "no test launched a kernel")


def _subject(audit: Audit, facts: dict[str, str]) -> list[str]:
    """Says what was audited, to a reader who has only this page."""
    commit = "" if facts["Commit"] == "none" else f" at commit {facts['Commit']}"
    lines = [f"{facts['Project']}{commit}, on {facts['Date']}."]
    if change := audit.change:
        files = counted(len(change.files), "file")
        lines.append(f"Since {change.base} ({change.commit[:12]}), {files} changed. {change.scope}")
    if audit.tests:
        lines.append("Its own tests ran at grown sizes on a simulated GPU, to find where 32-bit arithmetic overflows.")
    return lines


def _summary(audit: Audit) -> list[str]:
    states, tests, lines = Counter(kernel.state for kernel in audit.kernels), audit.tests, []
    if states:
        by_state = ", ".join(f"{states[state]:,} {state}" for state in State if states[state])
        lines.append(f"{counted(len(audit.kernels), 'kernel')}: {by_state}.")
    elif not (audit.change or audit.kernels_elsewhere):
        lines.append("The project seems to have no kernels.")
    if audit.kernels_elsewhere:
        what = "the change" if audit.change else "these tests"
        lines.append(f"Not audited: {counted(audit.kernels_elsewhere, 'other kernel')}, out of the reach of {what}.")
    if tests or not audit.change:
        ends = Counter(map(_outcome, tests))
        runs = counted(sum(test.trials for test in tests), "run")
        by_end = ", ".join(f"{count:,} {end}" for end, count in ends.items()) or "none"
        lines.append(f"{counted(len(tests), 'test')}, in {runs}: {by_end}.")
    lines += _left_out(tests)
    findings, gaps = len(audit.findings) - len(audit.new_findings), sum(bool(each.accepted) for each in audit.kernels)
    if findings or gaps or audit.accepted_tests:
        counts = (counted(findings, "finding"), counted(gaps, "gap"), counted(len(audit.accepted_tests), "test"))
        lines.append("{}: {}, {} and {}.".format(_old(audit).capitalize(), *counts))
    if audit.tests_left:
        lines.append(f"The audit was interrupted, with {counted(audit.tests_left, 'test')} still to run.")
    if audit.patch:
        lines += patch_summary(audit, audit.patch)
    return [*lines, *audit.notes]


def _left_out(tests: list[SubjectResult]) -> list[str]:
    """Names what did not run, though no test went wrong."""
    lines = []
    if skipped := [test for test in tests if not test.rows_run and not test.problem]:
        more = f" So were {len(skipped) - 1:,} more." if len(skipped) > 1 else ""
        lines.append(f"{skipped[0].name} was skipped: {skipped[0].reason.removeprefix('Skipped: ').rstrip('.')}.{more}")
    if stuck := [test for test in tests if test.obstacles]:
        more = f" Sizes were stopped in {counted(len(stuck) - 1, 'more test')} too." if len(stuck) > 1 else ""
        obstacle = stuck[0].obstacles[0].rstrip(".") + "."
        lines.append(f"In {stuck[0].name}, {clip(obstacle, 200)}{more}")
    ran, rows = sum(test.rows_run for test in tests), sum(test.rows for test in tests if test.rows_run)
    if ran < rows:
        lines.append(f"{ran:,} of the tests' {rows:,} rows of parameters ran, chosen to cover their values.")
    return lines


def _gaps_table(audit: Audit, gaps: list[AuditedKernel]) -> Table:
    """Kernels with one reason share a row."""
    groups: dict[tuple[str, str], list[AuditedKernel]] = {}
    for kernel in gaps:
        groups.setdefault((kernel.detail, audit.next_steps.get(kernel.id, "")), []).append(kernel)
    rows = sorted(groups.items(), key=lambda row: -len(row[1]))
    columns = [
        Column("Kernels", [_some_names(kernels) for _, kernels in rows]),
        Column("Why", [reason for (reason, _), _ in rows]),
        Column("Next step", [step for (_, step), _ in rows]),
    ]
    return Table(columns, len(rows))


def _some_names(kernels: list[AuditedKernel]) -> str:
    more = f" and {len(kernels) - _MOST_NAMES:,} more" if len(kernels) > _MOST_NAMES else ""
    return ", ".join(kernel.id.name for kernel in kernels[:_MOST_NAMES]) + more


def _kernels_table(audit: Audit) -> Table:
    """The table of gaps has told of the kernels that were not reached, so here they are folded."""
    reasons = {kernel.id: kernel.accepted for kernel in audit.kernels}
    for finding in [*audit.findings, *audit.new_findings]:  # a new finding has the last word
        reasons.update(dict.fromkeys(finding.kernels, finding.accepted))

    def is_folded(kernel: AuditedKernel) -> bool:
        return bool(reasons[kernel.id]) or kernel.state is State.NOT_REACHED

    kernels = sorted(audit.kernels, key=is_folded)
    tones: list[Tone] = ["muted" if reasons[each.id] else _TONES.get(each.state, "warn") for each in kernels]
    offsets = [math.nan if each.largest_offset is None else each.largest_offset for each in kernels]
    columns = [
        Column("Kernel", [kernel.id.name for kernel in kernels]),
        Column("State", [str(kernel.state) for kernel in kernels], tones=tones),
        Column("Largest offset", offsets, "{:,.0f}".format),
        Column("Line", [f"{kernel.id.file}:{kernel.line}" for kernel in kernels]),
        Column("How far", [kernel.detail for kernel in kernels]),
        *accepted_column(reasons[kernel.id] for kernel in kernels),
    ]
    return Table(columns, sum(not is_folded(kernel) for kernel in kernels), f"{_old(audit)} or not reached")


def _tests_table(audit: Audit) -> Table:
    def matters(test: SubjectResult) -> bool:
        return bool(test.problem) and test.name not in audit.accepted_tests

    tests = sorted(audit.tests, key=lambda test: not matters(test))
    columns = [
        Column("Test", [test.name for test in tests]),
        Column("Outcome", list(map(_outcome, tests)), tones=["warn" if matters(test) else "" for test in tests]),
        Column("Rows run", [f"{test.rows_run:,} of {test.rows:,}" for test in tests]),
        Column("Sizes grown", [", ".join(test.sizes) for test in tests]),
        Column("Reason", [test.reason or "; ".join(test.obstacles[:1]) for test in tests]),
        *accepted_column(audit.accepted_tests.get(test.name) for test in tests),
    ]
    lead = sum(map(matters, tests))
    return Table(columns, lead, "with no new problem")


def _outcome(test: SubjectResult) -> str:
    if test.problem or not test.rows_run:
        return str(test.problem or "skipped")
    return "grown" if test.rows_grown else "not grown" if test.reaches else "without a launch"


def _spreadsheet(audit: Audit) -> pd.DataFrame:
    """Has a row for each finding, and then one for each kernel."""
    rows: list[dict[str, object]] = []
    for finding in audit.findings:
        call, place = finding.smallest, finding.place
        rows.append(
            {"row": "finding", "kernel": kernel_names(finding), "file": place and place.file}
            | {"line": place and place.line, "state": "fault", "kind": call.finding.kind, "test": call.test}
            | {"parameter": call.parameter, "value": call.value, "bytes": call.bytes, "detail": call.finding.headline}
            | {"fix": call.finding.fix, "command": finding.command(), "accepted": finding.accepted}
        )
    for kernel in audit.kernels:
        rows.append(
            {"row": "kernel", "kernel": kernel.id.name, "file": kernel.id.file, "line": kernel.line}
            | {"state": str(kernel.state), "largest_offset": kernel.largest_offset, "detail": kernel.detail}
            | {"accepted": kernel.accepted}
        )
    names = ["row", "kernel", "file", "line", "state", "largest_offset", "kind", "test", "parameter", "value"]
    names += ["bytes", "detail", "fix", "command", "accepted"]
    return pd.DataFrame([[row.get(name) for name in names] for row in rows], columns=names, dtype=object)
