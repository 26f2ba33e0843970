"""Makes the patch from the edits that were proved, with a diff, a price and a proof for each cause."""

from collections.abc import Iterable

from lt_harness.check.audit.kernel_states import State
from lt_harness.check.audit.outcome import Audit, join_results
from lt_harness.check.patching.causes import flaw_of
from lt_harness.check.patching.choosing import Choice
from lt_harness.check.patching.edits import Edit, Flaw, differences, unified_diff
from lt_harness.check.patching.formatting import Formatters
from lt_harness.check.patching.mending import Mended
from lt_harness.check.patching.pricing import Pricer
from lt_harness.check.patching.proof import Proof, key_of
from lt_harness.check.patching.remedies import Patch, Remedy, Replacement
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.units import counted


def write_patch(texts: ProjectTexts, audit: Audit, mended: Mended, pricer: Pricer, ceiling: int) -> Patch:
    """Also gives each finding its remedy, and the place of that as its cause."""
    formatters = Formatters(texts)

    def edited(edits: Iterable[Edit]) -> list[tuple[str, str, str]]:
        return [
            (file, texts.read(file).text, formatters.formatted(file, new)) for file, new in texts.edited(edits).items()
        ]

    changes = [change for choice in mended.choices.values() for change in choice.candidate.changes]
    prices = pricer.prices(changes)
    remedies: dict[object, Remedy] = {}
    of_flaws: dict[Flaw, Remedy] = {}
    for target, choice in mended.choices.items():
        for flaw, reason in choice.candidate.left.items():
            of_flaws[flaw] = remedies.setdefault(
                (flaw.place.file, flaw.place.line, reason), Remedy(flaw.place, "", reason)
            )
        for change in choice.candidate.changes:
            remedy = Remedy(change.place, change.summary)
            remedy.prices = [prices[kernel] for kernel in pricer.kernels_of(change)]
            for file, old, new in edited(change.edits):
                remedy.diff += unified_diff(file, old, new, context=1)
                remedy.replacements += [_replacement(texts, edit) for edit in differences(file, old, new)]
            _add_proof(remedy, choice, mended.proofs[target], ceiling)
            replays = {key: trial for proof in mended.proofs[target] for key, trial in proof.replays.items()}
            smallest = min((call for flaw in change.flaws for call in mended.calls[flaw]), key=lambda call: call.bytes)
            remedy.is_command_clean = key_of(smallest) in replays and not replays[key_of(smallest)].findings
            remedy = remedies.setdefault(frozenset(change.edits), remedy)
            of_flaws = dict.fromkeys(change.flaws, remedy) | of_flaws

    for finding in audit.new_findings:
        flaws = filter(None, (flaw_of(texts, call, finding.kernels) for call in finding.fails_from))
        own = [of_flaws[flaw] for flaw in flaws if flaw in of_flaws] or [Remedy(None, "", "the finding has no line")]
        finding.remedy = min(own, key=lambda remedy: remedy.is_mended)
        finding.place_to_edit = finding.remedy.place if finding.remedy.is_mended else finding.place_to_edit
    first = [finding.remedy for finding in audit.new_findings if finding.remedy]
    ordered = dict.fromkeys([*first, *(each for each in remedies.values() if each.is_mended)])
    diff = "".join(unified_diff(*each) for each in edited(edit for change in changes for edit in change.edits))
    notes = [
        f"The project names {tool}, which is not installed, so the edits are not formatted."
        for tool in sorted(formatters.missing)
    ]
    return Patch(list(ordered), diff, notes)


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
            remedy.left.append(f"{kernel.id.name} is {kernel.state} after the patch: {kernel.detail}")
