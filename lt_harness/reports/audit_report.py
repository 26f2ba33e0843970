"""An audit as a report, and as the files in its folder."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath

import pandas as pd

from lt_harness.check.audit.formats import audit_json, audit_sarif, describe_sizes, located
from lt_harness.check.audit.kernel_states import AuditedKernel, State
from lt_harness.check.audit.outcome import Audit, AuditedFinding
from lt_harness.check.audit.results import SubjectResult
from lt_harness.model.places import spot
from lt_harness.reports.document import Callout, Column, Report, Section, Table, Tone
from lt_harness.reports.files import write_report
from lt_harness.reports.patch_report import PATCH_FILE, SUMMARY_FILE, patch_sections, patch_summary, write_patch_files
from lt_harness.reports.terminal import print_report
from lt_harness.results.replacing import replace_text
from lt_harness.results.store import writing_to
from lt_harness.units import counted, format_bytes

FILES = ("audit.json", "audit.csv", "report.html", "report.md", "findings.sarif", "trace.txt", PATCH_FILE, SUMMARY_FILE)
_MOST_CALLS = 4  # that a finding lists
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
    new, accepted = _by_cause(audit.new_findings), [finding for finding in audit.findings if finding.accepted]
    sections = []
    if audit.findings:
        note = "Those that users meet first come first: by least GPU memory, and more data before a far larger model."
        sections.append(Section("Findings", [note], _findings_table(new + accepted, len(new))))
    if new:
        callouts = [_callout(number, finding) for number, finding in enumerate(new, 1)]
        sections.append(Section("Each finding", callouts=callouts, terminal_callouts=3))
    if audit.patch:
        sections += patch_sections(audit, audit.patch)
    if audit.beyond:
        note = "These need more memory than the ceiling, so they do not fail the audit."
        sections.append(Section("Beyond the ceiling", [note], _findings_table(audit.beyond, len(audit.beyond))))
    if audit.kernels:
        sections.append(Section("Kernels", table=_kernels_table(audit.kernels)))
    if audit.tests:
        note = "Assertions stand aside at grown sizes, so this is no report of tests that passed."
        sections.append(Section("Tests", [note], _tests_table(audit)))
    return Report("audit", _headline(audit), _TONES.get(audit.verdict, "warn"), _summary(audit), sections, facts)


def _by_cause(findings: list[AuditedFinding]) -> list[AuditedFinding]:
    """Those that one edit mends follow the first of them."""
    causes = [spot(finding.cause) for finding in findings]
    return sorted(findings, key=lambda finding: causes.index(spot(finding.cause)))


def _headline(audit: Audit) -> str:
    if new := audit.new_findings:
        noun = "new finding" if len(new) < len(audit.findings) else "finding"
        least = format_bytes(min(finding.smallest.bytes for finding in new))
        return f"fault: {counted(len(new), noun)}; the smallest failing call needs {least} of GPU memory"
    if audit.verdict == "clean":
        is_all_clean = all(kernel.state is State.CLEAN for kernel in audit.kernels) and not audit.findings
        return f"clean: {'no finding' if is_all_clean else 'nothing new'} in {counted(len(audit.kernels), 'kernel')}"
    causes = [
        (len(audit.new_gaps), f"{counted(len(audit.new_gaps), 'kernel')} not checked in full"),
        (len(audit.new_problems), f"{counted(len(audit.new_problems), 'test')} that went wrong"),
        (audit.tests_left, f"{counted(audit.tests_left, 'test')} not yet run"),
    ]
    return "inconclusive: " + (", ".join(words for count, words in causes if count) or "no test launched a kernel")


def _summary(audit: Audit) -> list[str]:
    states, tests = Counter(kernel.state for kernel in audit.kernels), audit.tests
    problems = Counter(test.problem for test in tests if test.problem)
    ends = [f"{sum(bool(test.rows_grown) for test in tests):,} grown"]
    ends += [f"{count:,} {problem}" for problem, count in problems.items()]
    by_state = ", ".join(f"{states[state]:,} {state}" for state in State if states[state])
    lines = [
        f"{counted(len(audit.kernels), 'kernel')}: {by_state}." if states else "The project seems to have no kernels.",
        f"{counted(len(tests), 'test')}, in {counted(sum(test.trials for test in tests), 'run')}: {', '.join(ends)}.",
    ]
    findings, gaps = len(audit.findings) - len(audit.new_findings), sum(bool(each.accepted) for each in audit.kernels)
    if findings or gaps or audit.accepted_tests:
        counts = (counted(findings, "finding"), counted(gaps, "gap"), counted(len(audit.accepted_tests), "test"))
        lines.append("Accepted: {}, {} and {}.".format(*counts))
    if audit.tests_left:
        lines.append(f"The audit was interrupted, with {counted(audit.tests_left, 'test')} still to run.")
    if audit.patch:
        lines += patch_summary(audit, audit.patch)
    return [*lines, *audit.notes]


def _findings_table(findings: list[AuditedFinding], lead: int) -> Table:
    columns = [
        Column("#", range(1, len(findings) + 1), _whole),
        Column("Line", [PurePath(spot(finding.place)).name for finding in findings]),
        *_cause_column(findings),
        Column("GPU memory", [finding.smallest.bytes for finding in findings], format_bytes),
        Column("Kind", [finding.smallest.finding.kind for finding in findings]),
        Column("Fails from", [describe_sizes(finding.smallest) for finding in findings]),
        Column("Kernel", [_kernel_names(finding) for finding in findings]),
    ]
    return Table([*columns, *_accepted_column(finding.accepted for finding in findings)], lead, "accepted")


def _cause_column(findings: list[AuditedFinding]) -> list[Column]:
    causes = [PurePath(spot(finding.cause)).name for finding in findings]
    return [Column("Cause", causes)] if any(spot(each.cause) != spot(each.place) for each in findings) else []


def _callout(number: int, finding: AuditedFinding) -> Callout:
    calls = [f"  fails when {finding.smallest.condition}"] if finding.smallest.sizes else []
    for call in finding.fails_from[:_MOST_CALLS]:
        sizes = describe_sizes(call) + ("" if call.is_exact else ", or somewhat less")
        calls.append(f"  fails from {sizes} ({format_bytes(call.bytes)}) in {call.test}")
    if len(finding.fails_from) > _MOST_CALLS:
        calls.append(f"  and from {len(finding.fails_from) - _MOST_CALLS:,} other sizes, which audit.json has")
    if on_gpu := finding.command(on_real_gpu=True):
        calls.append(f"  on a real GPU: {on_gpu}")
    detail = "\n".join([finding.smallest.finding.render(located(finding).context), *calls])
    title = f"{number}. {_kernel_names(finding)}, from {format_bytes(finding.smallest.bytes)}: {spot(finding.place)}"
    return Callout(title, detail, finding.command())


def _kernel_names(finding: AuditedFinding) -> str:
    return ", ".join(kernel.name for kernel in finding.kernels) or "host code"


def _kernels_table(kernels: list[AuditedKernel]) -> Table:
    kernels = sorted(kernels, key=lambda kernel: bool(kernel.accepted))
    tones = [_TONES.get(kernel.state, "warn") for kernel in kernels]
    columns = [
        Column("Kernel", [kernel.id.name for kernel in kernels]),
        Column("State", [str(kernel.state) for kernel in kernels], tones=tones),
        Column("Largest offset", [math.nan if k.largest_offset is None else k.largest_offset for k in kernels], _whole),
        Column("Line", [f"{kernel.id.file}:{kernel.line}" for kernel in kernels]),
        Column("How far", [kernel.detail for kernel in kernels]),
        *_accepted_column(kernel.accepted for kernel in kernels),
    ]
    return Table(columns, sum(not kernel.accepted for kernel in kernels), "accepted")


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
        *_accepted_column(audit.accepted_tests.get(test.name) for test in tests),
    ]
    lead = sum(map(matters, tests))
    return Table(columns, lead, "with no new problem")


def _outcome(test: SubjectResult) -> str:
    if test.problem or not test.rows_run:
        return str(test.problem or "skipped")
    return "grown" if test.rows_grown else "not grown" if test.reaches else "launches no kernel"


def _accepted_column(reasons: Iterable[str | None]) -> list[Column]:
    texts = [reason or "" for reason in reasons]
    return [Column("Accepted because", texts)] if any(texts) else []


def _whole(number: float) -> str:
    return f"{number:,.0f}"


def _spreadsheet(audit: Audit) -> pd.DataFrame:
    """Has a row for each finding, and then one for each kernel."""
    rows: list[dict[str, object]] = []
    for finding in audit.findings:
        call, place = finding.smallest, finding.place
        rows.append(
            {"row": "finding", "kernel": _kernel_names(finding), "file": place and place.file}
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
