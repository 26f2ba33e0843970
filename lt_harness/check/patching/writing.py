"""Makes the patch from the edits that were proved, with a diff, a price and a proof for each cause."""

from collections import defaultdict
from collections.abc import Iterable

from lt_harness.check.audit.kernel_states import State
from lt_harness.check.audit.outcome import Audit, join_results
from lt_harness.check.patching.causes import flaw_of
from lt_harness.check.patching.choosing import Choice
from lt_harness.check.patching.edits import Change, Edit, Flaw, differences, unified_diff
from lt_harness.check.patching.formatting import Formatters
from lt_harness.check.patching.mending import Mended
from lt_harness.check.patching.pricing import Pricer
from lt_harness.check.patching.proof import Proof, key_of
from lt_harness.check.patching.remedies import Patch, Remedy, Replacement, Treatment
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.units import counted


def write_patch(texts: ProjectTexts, audit: Audit, mended: Mended, pricer: Pricer, ceiling: int) -> Patch:
    """Also gives each finding its treatment, and the place of that as its cause."""
    formatters = Formatters(texts)

    def edited(edits: Iterable[Edit]) -> list[tuple[str, str, str]]:
        return [
            (file, texts.read(file).text, formatters.formatted(file, new)) for file, new in texts.edited(edits).items()
        ]

    changes = [change for choice in mended.choices.values() for change in choice.candidate.changes]
    prices = pricer.prices(changes)
    left: dict[object, Remedy] = {}
    edits_of: dict[Remedy, list[Edit]] = {}
    of_flaws: dict[Flaw, list[Remedy]] = defaultdict(list)
    for target, choice in mended.choices.items():
        for flaw, reason in choice.candidate.left.items():
            key = flaw.place.file, flaw.place.line, reason
            of_flaws[flaw].append(left.setdefault(key, Remedy(flaw.place, "", reason)))
        for group in _by_line(choice.candidate.changes):
            edits = [edit for change in group for edit in change.edits]
            remedy = next((each for each in edits_of if edits_of[each] == edits), None)  # two targets may need it
            if remedy is None:
                remedy = Remedy(group[0].place, ", and ".join(dict.fromkeys(change.summary for change in group)))
                remedy.prices = [
                    prices[each]
                    for each in sorted({kernel for change in group for kernel in pricer.kernels_of(change)})
                ]
                remedy.diff = "".join(unified_diff(*each, context=1) for each in edited(edits))
                _add_proof(remedy, choice, mended.proofs[target], ceiling)
                edits_of[remedy] = edits
            for flaw in {flaw for change in group for flaw in change.flaws}:
                of_flaws[flaw].append(remedy)

    replays = {
        key: trial for proofs in mended.proofs.values() for proof in proofs for key, trial in proof.replays.items()
    }
    for finding in audit.new_findings:
        flaws = filter(None, (flaw_of(texts, call, finding.kernels) for call in finding.fails_from))
        remedies = list(dict.fromkeys(remedy for flaw in flaws for remedy in of_flaws[flaw]))
        files = edited(edit for remedy in remedies for edit in edits_of.get(remedy, ()))
        replay = replays.get(key_of(finding.smallest))
        finding.treatment = Treatment(
            remedies or [Remedy(finding.place, "", "the source does not show where to edit")],
            [_replacement(texts, edit) for each in files for edit in differences(*each)],
            is_command_clean=bool(replay and not replay.findings),
        )
        finding.place_to_edit = next((each.place for each in remedies if each.is_mended), finding.place_to_edit)
    first = [remedy for finding in audit.new_findings if finding.treatment for remedy in finding.treatment.remedies]
    ordered = dict.fromkeys([*first, *edits_of])
    diff = "".join(unified_diff(*each) for each in edited(edit for change in changes for edit in change.edits))
    notes = [
        f"The project names {tool}, which is not installed, so the edits are not formatted."
        for tool in sorted(formatters.missing)
    ]
    return Patch(list(ordered), diff, notes)


def _by_line(changes: list[Change]) -> list[list[Change]]:
    groups: dict[tuple[str, int], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.place.file, change.place.line].append(change)
    return list(groups.values())


def _replacement(texts: ProjectTexts, edit: Edit) -> Replacement:
    source = texts.read(edit.file)
    return Replacement(edit.file, source.place(edit.start).line, source.place(edit.end).line, edit.text)


def _add_proof(remedy: Remedy, choice: Choice, proofs: list[Proof], ceiling: int) -> None:
    results = [proof.result for proof in proofs if proof.result]
    passed = sum(len(proof.passed_rows) for proof in proofs)
    small = f"{counted(passed, 'small run')} passed" if passed else "no small test could run"
    remedy.proof = f"{counted(len(results), 'test')} audited again on a patched copy; {small} with real values"
    for kernel in join_results(results, {}, 0, ceiling).kernels:
        if kernel.id in choice.kernels and kernel.state is not State.CLEAN:
            remedy.left.append(f"{kernel.id.name} has the state `{kernel.state}` after the patch: {kernel.detail}")
