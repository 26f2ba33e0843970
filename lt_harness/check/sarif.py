"""A verdict as SARIF 2.1.0, which GitHub and others show on a pull request's lines."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lt_harness.check.patching.remedies import Replacement
from lt_harness.check.verdict import Verdict
from lt_harness.model.places import Place
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.version import __version__

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SOURCE_SUFFIXES = (".py", ".cu", ".cpp", ".cc", ".sh")
_NO_VERDICT = "The check did not finish, or rests on guesses, so there is no verdict."


def sarif(verdicts: Sequence[Verdict], word: str, errors: Sequence[str], category: Path | str) -> dict[str, Any]:
    """One run holds them all, since GitHub takes at most 20 runs in an upload.

    `category` is the one file, folder or command that was named, or empty. Without it, one upload would close the
    findings of another.
    """
    root = verdicts[0].root
    results = [result for verdict in verdicts for result in _results(verdict, root)]
    properties = {
        "verdict": word,
        "coverage": "full" if all(each.coverage == "full" for each in verdicts) else "sampled",
        "largestOffset": max(each.largest_offset for each in verdicts),
        "replacedHeaders": list(dict.fromkeys(name for each in verdicts for name in each.replaced_headers)),
    }
    notes = [caveat for each in verdicts for caveat in each.caveats()]
    name = _artifact(category, root)["uri"] if isinstance(category, Path) else quote(category, errors="replace")
    return sarif_log(results, errors, notes, name, properties)


def sarif_log(
    results: list[dict[str, Any]], errors: Sequence[str], notes: Sequence[str], name: str, properties: dict[str, Any]
) -> dict[str, Any]:
    texts = {kind.value: (kind.meaning, kind.entry) for kind in FindingKind}
    rules = [
        {
            "id": rule,
            "shortDescription": {"text": meaning},
            "fullDescription": {"text": meaning},
            "help": {"text": entry, "markdown": entry},
        }
        for rule, (meaning, entry) in (texts | {"inconclusive": (_NO_VERDICT, _NO_VERDICT)}).items()
    ]
    notifications = [
        *({"level": "error", "message": _message([error])} for error in errors),
        *({"level": "note", "message": _message([note])} for note in notes),
    ]
    run = {
        "tool": {"driver": {"name": "lt-harness", "version": __version__, "rules": rules}},
        "automationDetails": {"id": f"lt-harness/{name}/" if name else "lt-harness/"},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": properties,
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _results(verdict: Verdict, root: Path) -> list[dict[str, Any]]:
    place = verdict.place or _named_place(verdict, root)
    if verdict.word == "inconclusive":
        return [sarif_result("inconclusive", "warning", [verdict.brief()], place, None, root)]
    caveats = list(verdict.caveats())
    return [
        sarif_result(
            each.finding.kind,
            "error",
            [f"{each.message}.", *caveats],
            each.finding.place or each.call or place,
            each.call,
            root,
        )
        for each in verdict.findings
    ]


def sarif_result(
    kind: str, level: str, sentences: list[str], place: Place | None, call: Place | None, root: Path
) -> dict[str, Any]:
    """The calls that led to the place are related locations: those within the kernel, and then the program's."""
    callers: list[dict[str, Any]] = []
    for caller in (place and place.caller, call):
        while caller:
            location = _location(caller, root)
            callers.append({"id": len(callers) + 1, "message": {"text": "called from here"}, **location})
            caller = caller.caller
    return {
        "ruleId": kind,
        "level": level,
        "message": _message(sentences),
        "locations": [_location(place or call or _any_place(root), root)],
        "relatedLocations": callers,
    }


def _named_place(verdict: Verdict, root: Path) -> Place | None:
    """Returns the first of the project's files that a command names."""
    files = (Path(word.strip("'").partition("::")[0]).absolute() for word in verdict.name.split())
    own = (file for file in files if os.path.isfile(file) and file.is_relative_to(root))  # noqa: PTH113 - of any length
    return next((Place(str(file), 1) for file in own if file.suffix in _SOURCE_SUFFIXES), None)


def _any_place(root: Path) -> Place:
    """GitHub rejects a whole file for one result that has no location."""
    files = [root / "pyproject.toml", root / "setup.py", *sorted(root.glob("README*")), *sorted(root.glob("[!.]*"))]
    return Place(str(next(filter(Path.is_file, files), root)), 1)


def sarif_fix(summary: str, replacements: Sequence[Replacement], root: Path) -> dict[str, Any]:
    by_file: dict[str, list[dict[str, Any]]] = {}
    for each in replacements:
        region = {"startLine": each.line, "startColumn": 1, "endLine": each.end_line, "endColumn": 1}
        by_file.setdefault(each.file, []).append({"deletedRegion": region, "insertedContent": {"text": each.text}})
    changes = [{"artifactLocation": _artifact(Path(file), root), "replacements": its} for file, its in by_file.items()]
    return {"description": _message([summary]), "artifactChanges": changes}


def _message(sentences: list[str]) -> dict[str, str]:
    """Brackets would make links."""
    return {"text": " ".join(sentences).replace("[", "\\[").replace("]", "\\]")}


def _location(place: Place, root: Path) -> dict[str, Any]:
    def column(line: int, in_bytes: int) -> int:
        return len(Place(place.file, line).text.encode()[: in_bytes - 1].decode(errors="ignore")) + 1

    region = {"startLine": max(place.line, 1)}
    if span := place.span:
        region = {"startLine": span.line, "startColumn": column(span.line, span.column)}
        region |= {"endLine": span.end_line, "endColumn": column(span.end_line, span.end_column)}
    elif place.column:
        region["startColumn"] = column(place.line, place.column)
    return {"physicalLocation": {"artifactLocation": _artifact(Path(place.file), root), "region": region}}


def _artifact(file: Path, root: Path) -> dict[str, str]:
    file = file.resolve()
    if not file.is_relative_to(root):
        return {"uri": file.as_uri()}
    return {"uri": quote(bytes(file.relative_to(root))), "uriBaseId": "%SRCROOT%"}
