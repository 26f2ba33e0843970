"""Gives each finding of an audit the place to edit, from the source alone."""

import contextlib
from collections.abc import Iterable

from lt_harness.check.audit.outcome import AuditedFinding
from lt_harness.check.audit.results import FailingCall
from lt_harness.check.patching.edits import Flaw, NoSafeEdit
from lt_harness.check.patching.rules import by_target, candidates
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton.syntax import is_jitted, parsed
from lt_harness.model.places import Place
from lt_harness.verdicts.records import KernelId


def flaw_of(texts: ProjectTexts, call: FailingCall, kernels: Iterable[KernelId]) -> Flaw | None:
    place = call.finding.place or call.call
    if place is None:
        return None
    place, launch = texts.own_place(place), texts.own_place(call.call) if call.call else None
    own = [KernelId(texts.own_name(file), name) for file, name in kernels]
    return Flaw.of(call.finding, place, own or _triton_kernel_at(texts, place), launch)


def _triton_kernel_at(texts: ProjectTexts, place: Place) -> list[KernelId]:
    """A finding that kept a kernel from being launched has no kernel, but lies in one."""
    with contextlib.suppress(NoSafeEdit):
        function = parsed(texts.read(place.file)).function_at(place.line) if place.file.endswith(".py") else None
        if function and is_jitted(function):
            return [KernelId(place.file, function.name)]
    return []


def find_causes(texts: ProjectTexts, findings: list[AuditedFinding]) -> None:
    """A finding for which no edit is known keeps its own place as its cause."""
    flaws = [flaw_of(texts, finding.smallest, finding.kernels) for finding in findings]
    places: dict[Flaw, Place] = {}
    for target, its_flaws in by_target(texts, filter(None, flaws)).items():
        for change in reversed(candidates(texts, target, its_flaws)[0].changes):
            places |= dict.fromkeys(change.flaws, change.place)
    for finding, flaw in zip(findings, flaws, strict=True):
        finding.place_to_edit = places.get(flaw) if flaw else None
