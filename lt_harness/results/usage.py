"""Puts exact usage into a result, and judges whether it fits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lt_harness.model.allocations import LineShare, Usage, largest_first
from lt_harness.results.record import Result, Status
from lt_harness.units import format_bytes


def record_usage(result: Result, usage: Usage, limit: int | None = None) -> None:
    """`limit` is the card's memory, if the user asked whether the tensors fit."""
    result.peak_bytes, result.allocations = usage.peak_bytes, usage.allocations
    result.held_bytes, result.held = usage.held_bytes, usage.held
    result.stacked, result.peak_ms, result.reserved_bytes = usage.stacked, usage.peak_ms, usage.reserved_bytes
    bounds = {"an upper bound": usage.upper_bound, "a lower bound": usage.lower_bound}
    result.bound = "; and ".join(f"{kind}, since {reason}" for kind, reason in bounds.items() if reason)
    sentences = [result.detail]
    if limit is not None and usage.peak_bytes is not None:
        status, sentence = _judge_fit(usage, usage.peak_bytes, limit, is_whole=result.status is Status.PASSED)
        result.status = status if result.status is Status.PASSED else result.status
        sentences.append(sentence)
    result.detail = "\n".join(filter(None, [*sentences, *usage.notes]))


def _judge_fit(usage: Usage, peak_bytes: int, limit: int, is_whole: bool) -> tuple[Status, str]:
    card = format_bytes(limit)
    if peak_bytes > limit:
        first = f" The first line that does not fit is {usage.first_over}." if usage.first_over else ""
        if usage.upper_bound:
            return Status.INCONCLUSIVE, f"It may not fit in {card}: the peak is only an upper bound.{first}"
        return Status.FAILED, f"It does not fit in {card}: its tensors need {format_bytes(peak_bytes)}.{first}"
    if not is_whole:
        return Status.INCONCLUSIVE, ""
    if usage.lower_bound:
        return Status.INCONCLUSIVE, f"It may not fit in {card}: the peak is only a lower bound."
    return Status.PASSED, f"Its tensors fit in {card}, with {format_bytes(limit - peak_bytes)} to spare."


def joined(usages: Sequence[Usage]) -> Usage:
    """Add up the processes of one program. Nothing says whether their peaks came at the same time."""
    if len(usages) == 1:
        return usages[0]
    return Usage(
        peak_bytes=_total(usage.peak_bytes for usage in usages),
        held_bytes=_total(usage.held_bytes for usage in usages),
        reserved_bytes=_total(usage.reserved_bytes for usage in usages),
        allocations=_summed(share for usage in usages for share in usage.allocations),
        held=_summed(share for usage in usages for share in usage.held),
        upper_bound=f"the peaks of {len(usages)} processes are added up",
        lower_bound=next((usage.lower_bound for usage in usages if usage.lower_bound), ""),
        notes=list(dict.fromkeys(note for usage in usages for note in usage.notes)),
        first_over=next((usage.first_over for usage in usages if usage.first_over), ""),
    )


def _total(figures: Iterable[int | None]) -> int | None:
    parts = list(figures)
    return None if None in parts else sum(filter(None, parts))


def _summed(shares: Iterable[LineShare]) -> list[LineShare]:
    totals: Counter[LineShare] = Counter()
    for share in shares:
        totals[replace(share, bytes=0)] += share.bytes
    return largest_first(replace(share, bytes=nbytes) for share, nbytes in totals.items())
