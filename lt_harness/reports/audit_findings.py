"""An audit's findings as a table and as callouts, grouped by the line to edit."""

from collections.abc import Iterable, Iterator

from lt_harness.check.audit.formats import describe_sizes, located
from lt_harness.check.audit.outcome import AuditedFinding
from lt_harness.model.places import spot
from lt_harness.reports.document import Callout, Column, Table
from lt_harness.reports.kind_entries import kind_anchor
from lt_harness.units import counted, format_bytes

Group = list[AuditedFinding]  # those that one edit mends
_MOST_CALLS = 4  # that a finding lists


def by_cause(findings: Iterable[AuditedFinding]) -> list[Group]:
    groups: dict[str, Group] = {}
    for finding in findings:
        groups.setdefault(spot(finding.cause), []).append(finding)
    return list(groups.values())


def findings_table(groups: list[Group], lead: int, rest: str = "") -> Table:
    """With a name for the rest, each row links to its callout."""
    findings = [finding for group in groups for finding in group]
    links = [_anchor(first) for first, group in _numbered(groups, 1) for _ in group] if rest else []
    is_elsewhere = [spot(each.cause) != spot(each.place) for each in findings]
    places = [spot(each.place) if differs else "" for each, differs in zip(findings, is_elsewhere, strict=True)]
    kinds = [finding.smallest.finding.kind for finding in findings]
    columns = [
        Column("#", range(1, len(findings) + 1), "{:,.0f}".format),
        Column("Line to edit", [spot(finding.cause) for finding in findings], links=links),
        *([Column("Fails at", places)] if any(places) else []),
        Column("GPU memory", [finding.smallest.bytes for finding in findings], format_bytes),
        Column("Kind", kinds, links=list(map(kind_anchor, kinds))),
        Column("Fails from", [describe_sizes(finding.smallest) for finding in findings]),
        Column("Kernel", [kernel_names(finding) for finding in findings]),
    ]
    return Table([*columns, *accepted_column(finding.accepted for finding in findings)], lead, rest)


def cause_callouts(groups: list[Group], start: int) -> list[Callout]:
    """`start` is the number of the first finding in the table."""
    return [_callout(first, group) for first, group in _numbered(groups, start)]


def kernel_names(finding: AuditedFinding) -> str:
    return ", ".join(kernel.name for kernel in finding.kernels) or "host code"


def accepted_column(reasons: Iterable[str | None]) -> list[Column]:
    texts = [reason or "" for reason in reasons]
    return [Column("Passes because", texts)] if any(texts) else []


def _numbered(groups: list[Group], number: int) -> Iterator[tuple[int, Group]]:
    for group in groups:
        yield number, group
        number += len(group)


def _anchor(number: int) -> str:
    return f"finding-{number}"


def _callout(number: int, group: Group) -> Callout:
    first, cause = group[0], group[0].cause
    lines = [_detail(first)]
    if cause and spot(cause) != spot(first.place):
        lines.insert(0, f"the line to edit: {cause.text.strip()}")
    for other in group[1:]:
        call = other.smallest
        lines.append(f"also at {spot(other.place)}, in {kernel_names(other)}: {call.finding.headline}")
        lines.append(f"  from {describe_sizes(call)} ({format_bytes(call.bytes)})")
        lines += [f"  shown by: {other.command()}"] if other.command() != first.command() else []
    numbers = f"{number}-{number + len(group) - 1}" if len(group) > 1 else str(number)
    count = f" ({counted(len(group), 'finding')})" if len(group) > 1 else ""
    title = f"{numbers}. {kernel_names(first)}, from {format_bytes(first.smallest.bytes)}: {spot(cause)}{count}"
    return Callout(title, "\n".join(lines), first.command(), "muted" if first.accepted else "bad", _anchor(number))


def _detail(finding: AuditedFinding) -> str:
    lines = [finding.smallest.finding.render(located(finding).context)]
    lines += [f"  fails when {finding.smallest.condition}"] if finding.smallest.sizes else []
    for call in finding.fails_from[:_MOST_CALLS]:
        sizes = describe_sizes(call) + ("" if call.is_exact else ", or somewhat less")
        lines.append(f"  fails from {sizes} ({format_bytes(call.bytes)}) in {call.test}")
    if len(finding.fails_from) > _MOST_CALLS:
        lines.append(f"  and from {len(finding.fails_from) - _MOST_CALLS:,} other sizes, which audit.json has")
    if on_gpu := finding.command(on_real_gpu=True):
        lines.append(f"  on a real GPU: {on_gpu}")
    lines += [f"  passes because: {finding.accepted}"] if finding.accepted else []
    return "\n".join(lines)
