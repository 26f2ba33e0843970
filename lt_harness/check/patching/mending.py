"""Proposes edits, has them proved on a copy, and goes on from what that shows until nothing more can be done.

Each round plans anew from the user's own text and all the flaws known so far, so edits never pile up on each other.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lt_harness.check.audit.commands import without_card
from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.results import FailingCall
from lt_harness.check.patching.causes import flaw_of
from lt_harness.check.patching.choosing import Choice, Chooser
from lt_harness.check.patching.drafts import PatchDraft
from lt_harness.check.patching.edits import Edit, Flaw
from lt_harness.check.patching.proof import Proof, ProofJob, Shown, key_of
from lt_harness.check.patching.rules import Rule, Target
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.verdicts.kinds import Basis, FindingKind

# It gets the edited files and the jobs, by the test's name.
Prover = Callable[[Mapping[str, str], Mapping[str, ProofJob]], dict[str, Proof]]
_MOST_ROUNDS = 6
_WORTHWHILE_GAIN = 4  # times the memory from which a kernel fails, if it has another fault that cannot be mended


@dataclass
class Mended:
    choices: dict[Target, Choice]  # those that have edits are proved
    calls: dict[Flaw, list[FailingCall]]
    proofs: dict[Target, list[Proof]]  # of those that have edits


class Mender:
    def __init__(self, texts: ProjectTexts, audit: Audit, chooser: Chooser, prover: Prover, ceiling: int) -> None:
        """Calls that need more bytes than the ceiling are no reason for an edit."""
        self._texts, self._audit, self._chooser, self._prover = texts, audit, chooser, prover
        self._calls: dict[Flaw, list[FailingCall]] = defaultdict(list)
        self._accepted: set[tuple[str, int]] = set()
        for finding in audit.findings:
            for call in finding.fails_from:
                if call.counts(ceiling) and (flaw := flaw_of(texts, call, finding.kernels)):
                    if finding.accepted is None:
                        self._calls[flaw].append(call)
                    else:
                        self._accepted.add((flaw.place.file, flaw.place.line))
        self._uncovered_by: dict[Flaw, list[Target]] = {}  # for those that showed only on the copy
        self._tests = {test.name: test for test in audit.tests}
        self._proved: dict[Target, frozenset[Edit]] = {}  # with the edits that its kernels then had
        self._proofs: dict[Target, list[Proof]] = {}

    def run(self) -> Mended:
        for _ in range(_MOST_ROUNDS):
            choices = self._choose()
            if pending := self._unproved(choices):
                self._try(choices, pending)
        while pending := self._unproved(choices := self._choose()):
            for target in pending:
                self._chooser.give_up(target, f"its edits were not proved within {_MOST_ROUNDS} rounds")
        return Mended(choices, self._calls, self._proofs)

    def _choose(self) -> dict[Target, Choice]:
        """A flaw that only some edits uncovered is forgotten once those are given up."""
        while True:
            choices = self._chooser.choose(self._calls)
            edited = {target for target, choice in choices.items() if choice.candidate.changes}
            orphans = [flaw for flaw, targets in self._uncovered_by.items() if edited.isdisjoint(targets)]
            if not orphans:
                return choices
            for flaw in orphans:
                del self._calls[flaw], self._uncovered_by[flaw]

    def _unproved(self, choices: dict[Target, Choice]) -> list[Target]:
        edited = (target for target, choice in choices.items() if choice.candidate.changes)
        return [target for target in edited if self._proved.get(target) != _edits_around(choices, target)]

    def _calls_of(self, choice: Choice) -> list[FailingCall]:
        return [call for flaw in choice.served for call in self._calls[flaw]]

    def _tests_of(self, choice: Choice) -> list[str]:
        launching = {test for kernel in self._audit.kernels if kernel.id in choice.kernels for test in kernel.tests}
        return sorted(launching.union(map(self._test_of, self._calls_of(choice))))

    def _test_of(self, call: FailingCall) -> str:
        row = f"{without_card(call.test)}["
        return max((name for name in self._tests if row.startswith(f"{without_card(name)}[")), key=len)

    def _try(self, choices: dict[Target, Choice], pending: list[Target]) -> None:
        draft = PatchDraft(self._texts, {edit for choice in choices.values() for edit in choice.candidate.edits})
        left = {flaw for choice in choices.values() for flaw in choice.candidate.left}

        def flaw_in(shown: Shown) -> Flaw | None:
            flaw = draft.flaw_of(shown)
            return None if flaw is None or (flaw.place.file, flaw.place.line) in self._accepted else flaw

        tests = {target: self._tests_of(choices[target]) for target in pending}
        calls = [call for target in pending for call in self._calls_of(choices[target])]
        jobs = {
            name: ProofJob(
                self._tests[name],
                [call for call in calls if self._test_of(call) == name],
                lambda shown: flaw_in(shown) in (None, *left),
            )
            for name in self._tests
            if any(name in names for names in tests.values())
        }
        proofs = self._prover(draft.files, jobs)

        shown: dict[Flaw, list[FailingCall]] = defaultdict(list)
        for name, proof in proofs.items():
            draft.renumber(proof)
            for each in proof.shown:
                if flaw := flaw_in(each):
                    shown[flaw].append(each.call)
                    if flaw not in self._calls:
                        tried = [target for target in pending if name in tests[target]]
                        self._uncovered_by[flaw] = [each for each in tried if choices[each].concerns(flaw)] or tried
        self._calls |= {flaw: its_calls for flaw, its_calls in shown.items() if flaw not in self._calls}
        revised = self._chooser.choose(self._calls)
        for target in pending:
            its_proofs = [proofs[name] for name in tests[target]]
            if file := draft.bypass(choices[target].candidate.edits, its_proofs):
                self._chooser.give_up(target, f"it is unproved, since the tests ran {file} and not the patched copy")
            elif _edits_around(revised, target) == _edits_around(choices, target):
                self._judge(revised, target, shown, its_proofs)

    def _judge(
        self,
        choices: dict[Target, Choice],
        target: Target,
        shown: Mapping[Flaw, list[FailingCall]],
        proofs: list[Proof],
    ) -> None:
        """Accepts or rejects edits that the round's findings have not already changed."""
        choice, chooser = choices[target], self._chooser
        served = {flaw for each in choices.values() for flaw in each.served}
        own = [flaw for flaw in shown if choice.concerns(flaw)]
        # A fault of another kind that the user's own code has too is no reason to keep an overflow.
        related = [flaw for flaw in own if flaw in self._uncovered_by or flaw.kind.basis is Basis.INTEGER]
        smallest = min(self._calls_of(choice), key=lambda call: call.bytes)
        if persisting := [flaw for flaw in shown if flaw in choice.served]:
            chooser.reject(target, choice.candidate, f"the edit left a finding at {persisting[0].place}")
        elif not served.isdisjoint(own):
            pass  # another edit of these kernels has failed, and this one is tried again with the next
        elif near := [flaw for flaw in related if _spoils(target, smallest, flaw, shown[flaw])]:
            reason = f"the kernel would still fail at {near[0].place}: {shown[near[0]][0].finding.headline}"
            if near[0] in self._uncovered_by:
                chooser.reject(target, choice.candidate, reason)
            else:
                chooser.give_up(target, reason)
        elif objection := next((proof.objection for proof in proofs if proof.objection), ""):
            chooser.reject(target, choice.candidate, f"with the edit, {objection}")
        elif not all(proof.result for proof in proofs):
            pass  # another kernel's edit kept the audit from running
        elif gap := self._gap_in(target, choice, proofs):
            chooser.reject(target, choice.candidate, f"it is unproved, since {gap}")
        else:
            self._proved[target], self._proofs[target] = _edits_around(choices, target), proofs

    def _gap_in(self, target: Target, choice: Choice, proofs: list[Proof]) -> str:
        """The copy's own kernel must have got through a call that failed."""
        replays = {key: trial for proof in proofs for key, trial in proof.replays.items()}
        for flaw in choice.served:
            trials = [replays[key_of(call)] for call in self._calls[flaw] if key_of(call) in replays]
            launches = [launch for trial in trials for launch in trial.launches]
            own = [launch for launch in launches if not flaw.kernels or launch.kernel_id in flaw.kernels]
            if trials and not any(launch.blocks_run for launch in own):
                return f"the call that failed does not run the kernel: {trials[0].reason or trials[0].ending}"
        changes_meaning = target.rule not in (Rule.WIDEN, Rule.WIDEN_PARAMETER)
        if changes_meaning and not any(proof.passed_rows for proof in proofs):
            return "no small test ran with real values"
        return ""


def _spoils(target: Target, mended: FailingCall, flaw: Flaw, calls: list[FailingCall]) -> bool:
    """Whether a flaw that has no edit makes the kernel fail so soon that mending the other is no gain."""
    if key_of(mended) in map(key_of, calls):
        return True
    # A refused launch and the faults within its kernel come from different shapes, so their memory says nothing.
    if flaw.kind is FindingKind.LAUNCH_LIMIT or target.rule is Rule.LONG_GRID:
        return False
    return min(call.bytes for call in calls) < _WORTHWHILE_GAIN * mended.bytes


def _edits_around(choices: dict[Target, Choice], target: Target) -> frozenset[Edit]:
    """Returns its edits, with all the others that its kernels have."""
    own = choices[target]
    near = (each for each in choices.values() if each is own or not each.kernels.isdisjoint(own.kernels))
    return frozenset(edit for each in near for edit in each.candidate.edits)
