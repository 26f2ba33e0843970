"""What `audit --patch` adds to an audit's report, and the summary for a pull request."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from lt_harness.check.audit.formats import describe_sizes
from lt_harness.check.audit.outcome import Audit, AuditedFinding
from lt_harness.check.patching.remedies import Patch, Price, Remedy
from lt_harness.check.patching.texts import write_exactly
from lt_harness.model.kernels import KernelUse
from lt_harness.model.places import spot
from lt_harness.reports.document import Callout, Column, Report, Section, Table, Tone
from lt_harness.reports.kernel_counts import COUNTS, STATIC_COUNTS, count_columns
from lt_harness.reports.markdown import render_markdown
from lt_harness.results.replacing import replace_text
from lt_harness.units import counted, format_bytes

PATCH_FILE, SUMMARY_FILE = "fixes.patch", "pull-request.md"


def write_patch_files(audit: Audit, patch: Patch, facts: dict[str, str], folder: Path) -> None:
    write_exactly(folder / PATCH_FILE, patch.diff)
    if patch.diff:
        replace_text(folder / SUMMARY_FILE, render_markdown(_pull_request_report(audit, patch, facts)))


def patch_summary(audit: Audit, patch: Patch) -> list[str]:
    mended = sum(bool(finding.treatment and finding.treatment.is_mended) for finding in audit.new_findings)
    if not patch.diff:
        return [f"The patch is empty: {'no edit was proved' if audit.new_findings else 'there is nothing to mend'}."]
    changes = counted(sum(remedy.is_mended for remedy in patch.remedies), "change")
    return [
        f"{PATCH_FILE} mends {mended:,} of {counted(len(audit.new_findings), 'finding')}, with {changes}.",
        *patch.notes,
    ]


def patch_sections(audit: Audit, patch: Patch) -> list[Section]:
    if not patch.remedies:
        return []
    tones: list[Tone] = ["good" if remedy.is_mended else "warn" for remedy in patch.remedies]
    columns = [
        Column("Cause", [spot(remedy.place) for remedy in patch.remedies]),
        Column("Findings", [len(_findings_of(audit, remedy)) for remedy in patch.remedies], "{:,.0f}".format),
        Column("Outcome", ["mended" if remedy.is_mended else "left" for remedy in patch.remedies], tones=tones),
        Column("Change, or why there is none", [remedy.summary or remedy.reason for remedy in patch.remedies]),
    ]
    note = "Each edit was proved on a copy of the project. Your own files have not changed."
    callouts = [_callout(remedy, _findings_of(audit, remedy)) for remedy in patch.remedies]
    sections = [Section("The patch", [note], Table(columns, len(patch.remedies)), callouts, terminal_callouts=3)]
    return [*sections, *_price_section(patch)]


def _pull_request_report(audit: Audit, patch: Patch, facts: dict[str, str]) -> Report:
    mended = [remedy for remedy in patch.remedies if remedy.is_mended]
    left = [remedy for remedy in patch.remedies if not remedy.is_mended]
    findings = [each for each in audit.findings if each.treatment and each.treatment.replacements]
    least = format_bytes(min(finding.smallest.bytes for finding in findings or audit.findings))
    summary = [
        f"This is for {counted(len(findings), 'faulty line')}. The smallest failing call needs {least} of GPU memory.",
        "lt-harness found them, and checked the change, on a virtual GPU. Nothing has run on a real one.",
    ]
    callouts = [_callout(remedy, _findings_of(audit, remedy), with_price=False) for remedy in mended]
    sections = [Section("What failed, and the change", callouts=callouts), *_price_section(patch)]
    if left:
        sections.append(Section("Not mended", [f"{spot(remedy.place)}: {remedy.reason}." for remedy in left]))
    kept = {name: text for name, text in facts.items() if name in ("Command", "Versions")}
    return Report("patch", "Mend GPU kernels that fail at some sizes", "", summary, sections, kept)


def _findings_of(audit: Audit, remedy: Remedy) -> list[AuditedFinding]:
    return [finding for finding in audit.findings if finding.treatment and remedy in finding.treatment.remedies]


def _callout(remedy: Remedy, findings: list[AuditedFinding], with_price: bool = True) -> Callout:
    lines = [
        f"{spot(each.place)}: fails from {describe_sizes(each.smallest)} "
        f"({format_bytes(each.smallest.bytes)} of GPU memory) [{each.smallest.finding.kind}]"
        for each in findings
    ] or ["This fault showed only once another was mended."]
    command = findings[0].command() if findings else ""
    if not remedy.is_mended:
        lines += [
            f"not mended: {remedy.reason}",
            *dict.fromkeys(f"advice: {each.smallest.finding.fix}" for each in findings),
        ]
        return Callout(f"{spot(remedy.place)}: left as it is", "\n".join(lines), command, "warn")
    lines += ["", remedy.diff.replace("\r", "").rstrip("\n"), ""]
    if with_price:
        lines += [f"price: {describe_price(price)}" for price in remedy.prices] or ["price: no kernel's code changes"]
    lines += [f"proof: {remedy.proof}", *(f"left: {each}" for each in remedy.left)]
    if findings and (treatment := findings[0].treatment):
        after = "and none after it" if treatment.is_command_clean else "and still a finding after it"
        lines.append(f"The command below shows this fault before the patch, {after}.")
    return Callout(f"{spot(remedy.place)}: {remedy.summary}", "\n".join(lines), command, "good")


def describe_price(price: Price) -> str:
    before, after = price.before, price.after
    if not before or not after:
        return f"{price.kernel} was not counted: {price.obstacle}"
    growth = (after.instructions or 0) / (before.instructions or 1) - 1
    return (
        f"{price.kernel} on {after.arch}, in static counts: "
        f"instructions {before.instructions:,} -> {after.instructions:,} ({growth:+.1%}), "
        f"registers {before.registers} -> {after.registers}, "
        f"spills and stack {before.local_bytes:,} -> {after.local_bytes:,} bytes, "
        f"occupancy {before.occupancy:.0%} -> {after.occupancy:.0%}, "
        f"64-bit divisions {before.wide_divisions} -> {after.wide_divisions}"
    )


def _price_section(patch: Patch) -> list[Section]:
    prices = list({id(price): price for remedy in patch.remedies for price in remedy.prices}.values())
    known = [price for price in prices if price.before and price.after]
    notes = [f"{describe_price(price)}." for price in prices if price not in known]
    if not known:
        return [Section("The price", notes or ["No kernel's code changes."], terminal_rows=0)] if patch.diff else []
    columns = [
        Column("kernel", [price.kernel for price in known]),
        Column("arch", [price.after and price.after.arch for price in known]),
    ]
    columns += count_columns(
        ("before", "after"), _frame(each.before for each in known), _frame(each.after for each in known)
    )
    note = f"{STATIC_COUNTS} Each kernel is compiled as it was for a call that failed, and with all of its edits."
    return [Section("The price", [note, *notes], Table(columns, len(known), keys=2), terminal_rows=0)]


def _frame(uses: Iterable[KernelUse | None]) -> pd.DataFrame:
    return pd.DataFrame([{name: getattr(use, name) for name in COUNTS} for use in uses], dtype=float)
