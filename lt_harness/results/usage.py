"""Puts the usage of a program, a test or a block into its result."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from lt_harness.measure.usage import CardFigures, Usage
from lt_harness.model.allocations import MODELLED, Holder, LineShare, PeakPart, largest_first
from lt_harness.results.fitting import judge_fit
from lt_harness.results.record import DOES_NOT_FIT, OpenSide, Result, Status
from lt_harness.verdicts.doubts import Cost

_Share = TypeVar("_Share", LineShare, PeakPart)
_COPIED = ("peak_bytes", "held_bytes", "allocated_bytes", "reserved_bytes", "peak_ms", "stacked")
_COPIED_LISTS = ("allocations", "held", "line_peaks", "reached_by", "parts", "holders")


def record_usage(result: Result, usage: Usage, judges_fit: bool = True) -> None:
    vars(result).update({name: getattr(usage, name) for name in (*_COPIED, *_COPIED_LISTS)})
    _record_doubts(result, usage)
    sentences = [result.detail]
    if card := usage.card:
        result.avg_mib, result.max_mib, result.timeline = card.avg_mib, card.max_mib, card.timeline
        result.baseline_mib, result.memory_source, result.context_bytes = 0.0, MODELLED, card.context_bytes
    if card and card.fit and judges_fit:
        result.limit_bytes = card.fit.limit_bytes
        status, sentence = judge_fit(usage, card, card.fit, is_whole=result.status is Status.PASSED)
        if result.status is Status.PASSED or (status is Status.FAILED and result.status is Status.INCONCLUSIVE):
            result.status = status
        if result.status is status is Status.FAILED:
            result.cause = DOES_NOT_FIT
        sentences.append(sentence)
    result.detail = "\n".join(filter(None, [*sentences, *usage.notes]))


def _record_doubts(result: Result, usage: Usage) -> None:
    may_be_higher, may_be_lower = (usage.doubt_that_costs(cost) for cost in (Cost.UPPER_BOUND, Cost.LOWER_BOUND))
    if may_be_higher:
        result.open_side = OpenSide.EITHER if may_be_lower else OpenSide.HIGHER
    elif may_be_lower:
        result.open_side = OpenSide.LOWER
    if doubt := may_be_higher or may_be_lower:
        kind = {OpenSide.HIGHER: "a lower bound", OpenSide.LOWER: "an upper bound"}.get(result.open_side, "no bound")
        result.bound, result.least_bytes = f"{kind}, since {doubt.reason}", usage.least_bytes
        result.bound += f". {doubt.kind.remedy}" if doubt.kind.remedy else ""
    elif usage.processes > 1:  # their sum is still exact, so a comparison has no doubt of it
        result.bound = f"an upper bound, since the peaks of {usage.processes} processes are added up"


def joined(usages: Sequence[Usage]) -> Usage:
    """Add up the processes of one program. Nothing says whether their peaks came at the same time."""
    if len(usages) == 1:
        return usages[0]
    totals = ("peak_bytes", "held_bytes", "allocated_bytes", "reserved_bytes")
    usage = Usage(
        least_bytes=sum(each.least_bytes if each.least_bytes is not None else each.peak_bytes or 0 for each in usages),
        card=_joined_cards([each.card for each in usages]),
        allocations=largest_first(_summed(share for each in usages for share in each.allocations)),
        held=largest_first(_summed(share for each in usages for share in each.held)),
        parts=_summed(part for each in usages for part in each.parts),
        holders=sorted((holder for each in usages for holder in each.holders), key=_most_bytes_first),
        doubts=[doubt for each in usages for doubt in each.doubts],
        notes=list(dict.fromkeys(note for each in usages for note in each.notes)),
        processes=len(usages),
    )
    vars(usage).update({name: _total(getattr(each, name) for each in usages) for name in totals})
    return usage


def _joined_cards(found: Sequence[CardFigures | None]) -> CardFigures | None:
    """Each process has a context of its own. The answer is that of the process that fits worst."""
    cards = [card for card in found if card]
    if len(cards) < len(found):
        return None
    fits = [card.fit for card in cards if card.fit]
    worst = max(fits, key=lambda fit: (fit.is_sure, bool(fit.shortfall), bool(fit.close_call)), default=None)
    average, maximum = (round(sum(getattr(card, name) for card in cards), 2) for name in ("avg_mib", "max_mib"))
    return CardFigures(sum(card.context_bytes for card in cards), average, maximum, fit=worst)


def _total(figures: Iterable[int | None]) -> int | None:
    parts = list(figures)
    return None if None in parts else sum(filter(None, parts))


def _summed(shares: Iterable[_Share]) -> list[_Share]:
    totals: Counter[_Share] = Counter()
    for share in shares:
        totals[replace(share, bytes=0)] += share.bytes
    return [replace(share, bytes=nbytes) for share, nbytes in totals.most_common()]


def _most_bytes_first(holder: Holder) -> int:
    return -holder.bytes
