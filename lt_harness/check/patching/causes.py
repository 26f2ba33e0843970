"""Gives each finding of an audit the place to edit, from the source alone."""

from collections.abc import Iterable

from lt_harness.check.audit.outcome import AuditedFinding
from lt_harness.check.audit.results import FailingCall
from lt_harness.check.patching.edits import Flaw
from lt_harness.check.patching.rules import by_target, candidates
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.model.places import Place
from lt_harness.verdicts.records import KernelId


def flaw_of(texts: ProjectTexts, call: FailingCall, kernels: Iterable[KernelId]) -> Flaw | None:
    place = call.finding.place or call.call
    own = [KernelId(texts.own_name(file), name) for file, name in kernels]
    launch = texts.own_place(call.call) if call.call else None
    return Flaw.of(call.finding, texts.own_place(place), own, launch) if place else None


def find_causes(texts: ProjectTexts, findings: list[AuditedFinding]) -> None:
    """A finding for which no edit is known keeps its own place as its cause."""
    flaws = [flaw_of(texts, finding.smallest, finding.kernels) for finding in findings]
    places: dict[Flaw, Place] = {}
    for target, its_flaws in by_target(texts, filter(None, flaws)).items():
        for change in reversed(candidates(texts, target, its_flaws)[0].changes):
            places |= dict.fromkeys(change.flaws, change.place)
    for finding, flaw in zip(findings, flaws, strict=True):
        finding.place_to_edit = places.get(flaw) if flaw else None
