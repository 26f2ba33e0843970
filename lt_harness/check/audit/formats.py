"""An audit as JSON and as SARIF."""

from pathlib import Path
from typing import Any

from lt_harness.check.audit.outcome import Audit, AuditedFinding, ChangeUnderReview
from lt_harness.check.audit.results import FailingCall
from lt_harness.check.patching.remedies import Remedy
from lt_harness.check.repository import repository_root
from lt_harness.check.sarif import sarif_fix, sarif_log, sarif_result
from lt_harness.check.verdict import Located, doubt_json, place_json
from lt_harness.model.places import Place
from lt_harness.units import format_bytes


def describe_sizes(call: FailingCall) -> str:
    return ", ".join(f"{name} = {value:,}" for name, value in call.sizes.items()) or "the test's own sizes"


def located(finding: AuditedFinding) -> Located:
    call, kernel = finding.smallest, finding.kernels[0].name if finding.kernels else ""
    where = f"in {', '.join(each.name for each in finding.kernels) or 'host code'}"
    launched = f", {'launched' if kernel else 'called'} at {call.call}" if call.call else ""
    return Located(call.finding, kernel, where + launched, describe_sizes(call), call=call.call)


def audit_json(audit: Audit) -> dict[str, Any]:
    kernels = [
        {
            "name": kernel.id.name,
            "file": kernel.id.file,
            "line": kernel.line,
            **{key: getattr(kernel, key) for key in ("state", "largest_offset", "largest_tensor", "limit", "detail")},
            "next_step": audit.next_steps.get(kernel.id),
            "doubts": [doubt_json(doubt) for doubt in kernel.doubts],
            "beyond": [{"site": site.name, "bytes": site.beyond_bytes} for site in kernel.beyond],
            "tests": kernel.tests,
            "accepted": kernel.accepted,
        }
        for kernel in audit.kernels
    ]
    keys = ("name", "problem", "reason", "rows", "rows_run", "rows_grown", "sizes", "obstacles", "trials")
    tests = [
        {key: getattr(test, key) for key in keys}
        | {"cpu_seconds": round(test.cpu_seconds, 2), "accepted": audit.accepted_tests.get(test.name)}
        for test in audit.tests
    ]
    return {
        "verdict": audit.verdict,
        "complete": not audit.tests_left,
        "findings": [_finding_json(finding) for finding in audit.findings],
        "beyond": [_finding_json(finding) for finding in audit.beyond],
        "kernels": kernels,
        "kernels_elsewhere": audit.kernels_elsewhere,
        "change": audit.change and _change_json(audit.change),
        "tests": tests,
        "notes": audit.notes,
        "patch": audit.patch and [_remedy_json(each) for each in audit.patch.remedies],
    }


def _change_json(change: ChangeUnderReview) -> dict[str, Any]:
    """A mended finding's line is base's."""
    mended = [
        place_json(each.place) | {"kind": each.smallest.finding.kind, "kernels": [k.name for k in each.kernels]}
        for each in change.mended
    ]
    return {key: getattr(change, key) for key in ("base", "commit", "files", "scope")} | {"mended": mended}


def _finding_json(finding: AuditedFinding) -> dict[str, Any]:
    keys = ("test", "parameter", "value", "bytes", "sizes")
    return located(finding).json() | {
        "kernels": [kernel.name for kernel in finding.kernels],
        "fix": finding.smallest.finding.fix,
        "fails_from": [
            {key: getattr(call, key) for key in keys} | {"exact": call.is_exact} for call in finding.fails_from
        ],
        "condition": finding.smallest.condition,
        "cause": place_json(finding.cause),
        "mended": finding.treatment and finding.treatment.is_mended,
        "command": finding.command(),
        "gpu_command": finding.command(on_real_gpu=True) or None,
        "accepted": finding.accepted,
    }


def _remedy_json(remedy: Remedy) -> dict[str, Any]:
    prices = [
        {
            "kernel": each.kernel,
            "before": each.before and vars(each.before),
            "after": each.after and vars(each.after),
            "obstacle": each.obstacle or None,
        }
        for each in remedy.prices
    ]
    return place_json(remedy.place) | {
        "mended": remedy.is_mended,
        "change": remedy.summary or None,
        "reason": remedy.reason or None,
        "diff": remedy.diff,
        "prices": prices,
        "proof": remedy.proof or None,
        "left": remedy.left,
    }


def audit_sarif(audit: Audit) -> dict[str, Any]:
    """Leaves out what is accepted, since GitHub ignores suppressions. A gap is a warning at its kernel."""
    root = repository_root(Path.cwd() / "any") or Path.cwd()
    results = []
    for finding in audit.new_findings:
        call = finding.smallest
        sentences = [
            f"{located(finding).message}.",
            f"It fails from {describe_sizes(call)}, with {format_bytes(call.bytes)} of tensors.",
            f"To see it again: {finding.command()}",
        ]
        result = sarif_result(call.finding.kind, "error", sentences, finding.place, call.call, root)
        if finding.treatment and finding.treatment.replacements:
            result["fixes"] = [sarif_fix(finding.treatment.summary, finding.treatment.replacements, root)]
        results.append(result)
    for kernel in audit.new_gaps if audit.verdict == "inconclusive" else ():
        sentence = f"{kernel.id.name} is {kernel.state}: {kernel.detail}. {audit.next_steps.get(kernel.id, '')}".strip()
        results.append(
            sarif_result("inconclusive", "warning", [sentence], Place(kernel.id.file, kernel.line), None, root)
        )
    notes = [f"{test.name}: {test.problem}: {test.reason}" for test in audit.new_problems]
    errors = ["The audit was interrupted."] if audit.tests_left else []
    return sarif_log(results, errors, [*notes, *audit.notes], "audit", {"verdict": audit.verdict})
