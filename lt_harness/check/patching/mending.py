"""Proposes edits, has them proved on a copy, and goes on from what that shows until nothing more can be done.

Each round plans anew from the user's own text and all the flaws known so far, so edits never pile up on each other.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lt_harness.check.audit.outcome import Audit
from lt_harness.check.audit.results import FailingCall
from lt_harness.check.patching.causes import flaw_of
from lt_harness.check.patching.choosing import Choice, Chooser
from lt_harness.check.patching.edits import Edit, Flaw, offset_before, plain_place
from lt_harness.check.patching.proof import Proof, ProofJob, Shown, key_of
from lt_harness.check.patching.rules import Rule, Target
from lt_harness.check.patching.texts import ProjectTexts, SourceText
from lt_harness.model.places import Place
from lt_harness.verdicts.kinds import FindingKind

# It gets the edited files and the jobs, by the test's name.
Prover = Callable[[Mapping[str, str], Mapping[str, ProofJob]], dict[str, Proof]]
_MOST_ROUNDS = 6
_WORTHWHILE_GAIN = 4  # times the memory from which a kernel fails, if an edit uncovers a fault that cannot be mended


@dataclass
class Mended:
    choices: dict[Target, Choice]  # those that have edits are proved
    calls: dict[Flaw, list[FailingCall]]
    proofs: dict[Target, list[Proof]]  # the latest of each of its tests


class Mender:
    def __init__(self, texts: ProjectTexts, audit: Audit, chooser: Chooser, prover: Prover, ceiling: int) -> None:
        """Calls that need more bytes than the ceiling are no reason for an edit."""
        self._texts, self._audit, self._chooser, self._prover = texts, audit, chooser, prover
        self._calls: dict[Flaw, list[FailingCall]] = defaultdict(list)
        self._accepted: set[tuple[str, int]] = set()
        for finding in audit.findings:
            for call in finding.fails_from:
                if call.bytes <= ceiling and (flaw := flaw_of(texts, call, finding.kernels)):
                    if finding.accepted is None:
                        self._calls[flaw].append(call)
                    else:
                        self._accepted.add((flaw.place.file, flaw.place.line))
        self._original = set(self._calls)
        self._tests = {test.name: test for test in audit.tests}
        self._proofs: dict[str, Proof] = {}
        self._proved: dict[Target, frozenset[Edit]] = {}  # with the edits that its kernels then had

    def run(self) -> Mended:
        choices = self._chooser.choose(self._calls)
        for _ in range(_MOST_ROUNDS):
            if not (pending := self._unproved(choices)):
                break
            self._try(choices, pending)
            choices = self._chooser.choose(self._calls)
        while pending := self._unproved(choices):
            for target in pending:
                self._chooser.give_up(target, f"its edits were not proved within {_MOST_ROUNDS} rounds")
            choices = self._chooser.choose(self._calls)
        edited = {target: choice for target, choice in choices.items() if choice.candidate.changes}
        proofs = {
            target: [self._proofs[name] for name in sorted(self._tests_of(each)) if name in self._proofs]
            for target, each in edited.items()
        }
        return Mended(choices, self._calls, proofs)

    def _unproved(self, choices: dict[Target, Choice]) -> list[Target]:
        edited = (target for target, choice in choices.items() if choice.candidate.changes)
        return [target for target in edited if self._proved.get(target) != _edits_around(choices, target)]

    def _tests_of(self, choice: Choice) -> set[str]:
        launching = {test for kernel in self._audit.kernels if kernel.id in choice.kernels for test in kernel.tests}
        return launching | {self._test_of(call) for flaw in choice.served for call in self._calls[flaw]}

    def _test_of(self, call: FailingCall) -> str:
        return (
            call.test
            if call.test in self._tests
            else max((name for name in self._tests if call.test.startswith(f"{name}[")), key=len)
        )

    def _try(self, choices: dict[Target, Choice], pending: list[Target]) -> None:
        edits = {edit for choice in choices.values() for edit in choice.candidate.edits}
        edited = {file: SourceText(file, text) for file, text in self._texts.edited(edits).items()}
        left = {flaw for choice in choices.values() for flaw in choice.candidate.left}

        def before(place: Place | None) -> Place | None:
            if place is None or place.file not in edited:
                return place
            place = plain_place(place)
            offset = offset_before(
                edited[place.file].offset_of(place), (each for each in edits if each.file == place.file)
            )
            found = self._texts.read(place.file).place(offset)
            return replace(found, column=found.column if place.column else 0)

        def flaw_before(shown: Shown) -> Flaw | None:
            finding = replace(shown.call.finding, place=before(shown.call.finding.place))
            flaw = flaw_of(
                self._texts, replace(shown.call, finding=finding, call=before(shown.call.call)), shown.kernels
            )
            return None if flaw is None or (flaw.place.file, flaw.place.line) in self._accepted else flaw

        tests = {target: self._tests_of(choices[target]) for target in pending}
        calls = [call for target in pending for flaw in choices[target].served for call in self._calls[flaw]]
        jobs = {
            name: ProofJob(
                self._tests[name],
                [call for call in calls if self._test_of(call) == name],
                lambda shown: flaw_before(shown) in (None, *left),
            )
            for name in sorted(set().union(*tests.values()))
        }
        proofs = self._prover({file: source.text for file, source in edited.items()}, jobs)
        self._proofs |= proofs

        for target in list(pending):
            if bypassed := self._bypassed(choices[target], [proofs[name] for name in tests[target]]):
                self._chooser.give_up(
                    target, f"it is unproved, since the tests ran {bypassed} and not the patched copy"
                )
                pending.remove(target)
        shown: dict[Flaw, list[FailingCall]] = defaultdict(list)
        for each in (each for proof in proofs.values() for each in proof.shown):
            if (flaw := flaw_before(each)) and not Path(flaw.place.file).is_absolute():
                shown[flaw].append(each.call)
        for flaw, its_calls in shown.items():
            if flaw not in self._calls and any(choices[target].concerns(flaw) for target in pending):
                self._calls[flaw] = its_calls
        revised = self._chooser.choose(self._calls)
        for target in pending:
            if _edits_around(revised, target) == _edits_around(choices, target):
                self._judge(revised, target, shown, {name: proofs[name] for name in sorted(tests[target])})

    def _bypassed(self, choice: Choice, proofs: list[Proof]) -> str | None:
        """Returns the file that ran in place of an edited one. The copy's files have relative names."""
        edited = {edit.file for edit in choice.candidate.edits}
        places = (each.call.finding.place for proof in proofs for each in proof.shown)
        files = {file for proof in proofs for file in proof.files_run} | {place.file for place in places if place}
        for file in sorted(each for each in files if Path(each).is_absolute()):
            is_original = (
                Path(file).is_relative_to(self._texts.folder)
                and str(Path(file).relative_to(self._texts.folder)) in edited
            )
            if is_original or self._texts.own_name(file) in edited:
                return file
        return None

    def _judge(
        self,
        choices: dict[Target, Choice],
        target: Target,
        shown: Mapping[Flaw, list[FailingCall]],
        proofs: dict[str, Proof],
    ) -> None:
        """Accepts or rejects edits that the round's findings have not already changed."""
        choice = choices[target]
        if persisting := [flaw for flaw in shown if flaw in choice.served]:
            self._chooser.reject(target, choice.candidate, f"the edit left a finding at {persisting[0].place}")
            return
        served = {flaw for each in choices.values() for flaw in each.served}
        if any(choice.concerns(flaw) and flaw in served for flaw in shown):
            return  # another edit of these kernels has failed, and this one is tried again with the next
        own_calls = [call for flaw in choice.served for call in self._calls[flaw]]
        smallest = min(own_calls, key=lambda call: call.bytes)
        for flaw, calls in shown.items():
            if choice.concerns(flaw) and flaw.kind is not FindingKind.LAUNCH_LIMIT:
                reason = f"the kernel would still fail at {flaw.place}: {calls[0].finding.headline}"
                if flaw in self._original and key_of(smallest) in map(key_of, calls):
                    self._chooser.give_up(target, reason)
                    return
                # A refused launch hides every fault of its kernel, whatever the size.
                is_near = (
                    target.rule is not Rule.LONG_GRID
                    and min(call.bytes for call in calls) < _WORTHWHILE_GAIN * smallest.bytes
                )
                if flaw not in self._original and (is_near or key_of(smallest) in map(key_of, calls)):
                    self._chooser.reject(target, choice.candidate, reason)
                    return
        if objection := next((proof.objection for proof in proofs.values() if proof.objection), ""):
            self._chooser.reject(target, choice.candidate, f"with the edit, {objection}")
        elif not all(proof.result for proof in proofs.values()):
            return
        elif gap := self._gap_in(target, choice, proofs):
            self._chooser.reject(target, choice.candidate, f"it is unproved, since {gap}")
        else:
            self._proved[target] = _edits_around(choices, target)

    def _gap_in(self, target: Target, choice: Choice, proofs: dict[str, Proof]) -> str:
        """The copy's own kernel must have got to the end of a call that failed."""
        replays = {key: trial for proof in proofs.values() for key, trial in proof.replays.items()}
        for flaw in choice.served:
            trials = [replays[key_of(call)] for call in self._calls[flaw] if key_of(call) in replays]
            judged = [
                each
                for trial in trials
                for each in trial.judge.kernels
                if not flaw.kernels or each.launches[0].kernel_id in flaw.kernels
            ]
            if trials and not judged:
                return f"the call that failed no longer launches the kernel: {trials[0].reason or trials[0].ending}"
            if judged and all(
                each.has_findings or not any(launch.blocks_run for launch in each.launches) for each in judged
            ):
                return "the kernel still does not run the call that failed"
        if target.rule not in (Rule.WIDEN, Rule.WIDEN_PARAMETER) and not any(
            proof.passed_rows for proof in proofs.values()
        ):
            return "no small test ran with real values"
        return ""


def _edits_around(choices: dict[Target, Choice], target: Target) -> frozenset[Edit]:
    """Returns its edits, with all the others that its kernels have."""
    own = choices[target]
    near = (each for each in choices.values() if each is own or not each.kernels.isdisjoint(own.kernels))
    return frozenset(edit for each in near for edit in each.candidate.edits)
