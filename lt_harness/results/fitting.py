"""Says whether a program fits its card. It says yes or no only where no doubt and no estimate could turn the answer."""

from lt_harness.measure.usage import CardFigures, Fit, Shortfall, Usage
from lt_harness.results.record import Status
from lt_harness.units import MIB, counted, format_bytes
from lt_harness.verdicts.doubts import Cost


def judge_fit(usage: Usage, card: CardFigures, fit: Fit, is_whole: bool) -> tuple[Status, str]:
    """`is_whole` says that the program ran well to its end."""
    limit, most = format_bytes(fit.limit_bytes), card.max_mib * MIB
    has_coped = bool(fit.refusals) and is_whole
    shortfall = None if has_coped else fit.shortfall
    if shortfall and fit.is_sure:
        return Status.FAILED, f"It does not fit in {limit}. {_describe(shortfall)} {_way_out(usage, card, fit)}".strip()
    if not is_whole:
        return Status.INCONCLUSIVE, ""
    is_open = f"It may or may not fit in {limit}"
    if doubt := usage.doubt_that_costs(Cost.LOWER_BOUND if shortfall else Cost.UPPER_BOUND):
        return Status.INCONCLUSIVE, f"{is_open}. {doubt.sentence()} {_describe(shortfall) if shortfall else ''}".strip()
    if shortfall or fit.close_call:
        settle = "Leave it more room, or profile it on a card"
        settle += ", or give the context that you measured with --context" if fit.has_context_margin else ""
        return Status.INCONCLUSIVE, f"{is_open}: {fit.close_call} could decide, and is only estimated. {settle}."
    if usage.processes > 1 and max(most, usage.peak_bytes or 0) > fit.limit_bytes:
        return Status.INCONCLUSIVE, f"{is_open}: its {usage.processes} processes fit unless their peaks come together."
    if fit.refusals:
        return Status.PASSED, f"It fits in {limit}, having caught {counted(fit.refusals, 'OutOfMemoryError')}."
    if fit.retries:
        return (
            Status.PASSED,
            f"It fits in {limit}, but only by emptying PyTorch's cache {counted(fit.retries, 'time')}.",
        )
    return Status.PASSED, f"It fits in {limit}, with {format_bytes(max(0, fit.limit_bytes - most))} to spare."


def _describe(shortfall: Shortfall) -> str:
    parts = {
        "of tensors": shortfall.tensor_bytes,
        "of cache that fragmentation strands": shortfall.stranded_bytes,
        "of workspaces and rounding": shortfall.workspace_bytes,
        "of context": shortfall.context_bytes,
    }
    listed = [f"{format_bytes(nbytes)} {what}" for what, nbytes in parts.items() if nbytes] or ["nothing"]
    taken = " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))
    asked = format_bytes(shortfall.asked_bytes)
    return f"The first line that does not fit is {shortfall.asker}, which asks for {asked} on top of {taken}."


def _way_out(usage: Usage, card: CardFigures, fit: Fit) -> str:
    if fit.refusals or usage.doubts:  # what comes after the shortfall is not known
        return ""
    if fit.fits_if_expandable:
        return "Expandable segments would be enough: set PYTORCH_ALLOC_CONF=expandable_segments:True."
    needed = f"its tensors and the context alone need {format_bytes((usage.peak_bytes or 0) + card.context_bytes)}"
    if fit.fits_if_expandable is None:
        return f"Segments are expandable already, and {needed}."
    return f"Expandable segments would not be enough; {needed}."
