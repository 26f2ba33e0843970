"""Chooses, for each function with flaws, the cheapest of the edits that have not been refuted."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from lt_harness.check.patching.edits import Candidate, Edit, Flaw, overlap
from lt_harness.check.patching.pricing import Count, NotCounted, Pricer, Variant
from lt_harness.check.patching.reach import affected, recompiled
from lt_harness.check.patching.rules import Rule, Target, by_target, candidates
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.model.kernels import KernelUse
from lt_harness.verdicts.records import KernelId

# Counts that differ by less are a tie, which the edit nearer to the index's birth wins.
_TIE_SHARE, _TIE_INSTRUCTIONS = 0.03, 8


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    kernels: frozenset[KernelId]  # that have its flaws, or that its edits may change

    @property
    def served(self) -> list[Flaw]:
        return list(dict.fromkeys(flaw for change in self.candidate.changes for flaw in change.flaws))

    def concerns(self, flaw: Flaw) -> bool:
        if flaw.kernels:
            return not self.kernels.isdisjoint(flaw.kernels)
        return any(edit.file == flaw.place.file for edit in self.candidate.edits)


class Chooser:
    def __init__(self, texts: ProjectTexts, kernels: Collection[KernelId], pricer: Pricer) -> None:
        """`kernels` are those that the tests launch."""
        self._texts, self._kernels, self._pricer = texts, kernels, pricer
        self._proposed: dict[tuple[Flaw, ...], list[Candidate]] = {}
        self._rejected: dict[Target, list[Candidate]] = defaultdict(list)
        self._reasons: dict[Target, str] = {}
        self._hopeless: set[Target] = set()

    def reject(self, target: Target, candidate: Candidate, reason: str) -> None:
        self._rejected[target].append(candidate)
        self._reasons[target] = reason

    def give_up(self, target: Target, reason: str) -> None:
        self._hopeless.add(target)
        self._reasons[target] = reason

    def choose(self, flaws: Iterable[Flaw]) -> dict[Target, Choice]:
        grouped = by_target(self._texts, flaws)
        open_ = {target: self._open_candidates(target, its_flaws) for target, its_flaws in grouped.items()}
        rivals = {target: self._rivals(target, found) for target, found in open_.items()}
        self._pricer.begin([variant for found in rivals.values() for variant in self._variants(found)])  # side by side
        choices: dict[Target, Choice] = {}
        taken: set[Edit] = set()
        for target, its_flaws in grouped.items():
            ranked = [
                *self._cheapest_first(rivals[target]),
                *(each for each in open_[target] if each not in rivals[target]),
            ]
            reason = self._reasons.get(target, "its edits overlap those of another finding")
            chosen = next(
                (each for each in ranked if not overlap(taken | each.edits)),
                Candidate("", [], dict.fromkeys(its_flaws, reason)),
            )
            taken |= chosen.edits
            kernels = {kernel for flaw in its_flaws for kernel in flaw.kernels}
            choices[target] = Choice(chosen, frozenset(kernels | affected(self._texts, chosen.edits, self._kernels)))
        # The price of the whole is counted while the edits are proved.
        self._pricer.begin(
            self._pricer.before_and_after(each for choice in choices.values() for each in choice.candidate.changes)
        )
        return choices

    def _open_candidates(self, target: Target, flaws: list[Flaw]) -> list[Candidate]:
        if tuple(flaws) not in self._proposed:
            self._proposed[tuple(flaws)] = candidates(self._texts, target, flaws)
        found: dict[frozenset[Edit], Candidate] = {}
        for each in () if target in self._hopeless else self._proposed[tuple(flaws)]:
            is_refuted = any(each.approach == old.approach or each.edits == old.edits for old in self._rejected[target])
            if not is_refuted and (each.changes or target not in self._reasons):
                found.setdefault(each.edits, each)
        return list(found.values())

    def _rivals(self, target: Target, found: list[Candidate]) -> list[Candidate]:
        """Returns the candidates among which the price decides."""
        best = [each for each in found if len(each.left) == len(found[0].left)]
        return best if target.rule is Rule.WIDEN and len(best) > 1 else []

    def _variants(self, rivals: list[Candidate]) -> list[Variant]:
        """Each rival, on one of the kernels that any of them changes."""
        kernels = recompiled(self._texts, (edit for each in rivals for edit in each.edits), self._kernels)
        faulty = [
            kernel for each in rivals for change in each.changes for flaw in change.flaws for kernel in flaw.kernels
        ]
        kernel = min(kernels, key=lambda each: (each not in faulty, each), default=None)
        return [(kernel, each.changes) for each in rivals] if kernel else []

    def _cheapest_first(self, rivals: list[Candidate]) -> list[Candidate]:
        counts = self._pricer.count(self._variants(rivals))
        uses = [each for each in counts if isinstance(each, KernelUse)]
        if not uses:
            return rivals
        fewest = min(use.instructions or 0 for use in uses)
        ranked = sorted(zip(rivals, counts, strict=True), key=lambda pair: cost_of(pair[1], fewest))
        return [each for each, count in ranked if not (isinstance(count, NotCounted) and count.is_refusal)]


def cost_of(count: Count, fewest_instructions: int) -> tuple[float, ...]:
    if isinstance(count, NotCounted):
        return (1,)
    extra = (count.instructions or 0) - fewest_instructions
    is_tie = extra <= max(_TIE_SHARE * fewest_instructions, _TIE_INSTRUCTIONS)
    return 0, count.wide_divisions or 0, count.local_bytes, -(count.occupancy or 0), 0 if is_tie else extra
