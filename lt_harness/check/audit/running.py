"""Makes a trial of one run of a test or a script, and keeps what it shows for the later runs of that row."""

from collections.abc import Callable

from lt_harness.check.audit.endings import ending_of
from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.pacing import Precedent, Work
from lt_harness.check.audit.trials import Attempt, Trial
from lt_harness.text import clip, one_line
from lt_harness.virtual.gpu import the_gpu

_LONGEST_REASON = 240


def run_trial(
    attempt: Attempt, precedent: Precedent, run: SizedRun, execute: Callable[[], BaseException | None]
) -> Trial:
    """`execute` returns what ended the code, if anything did. The launches are in the journals, not in the answer."""
    the_gpu().is_grown = bool(attempt.sizes)
    with run.on_virtual_gpu(attempt.is_quick, precedent if attempt.sizes else None, may_stop=not attempt.to_the_end):
        error = execute()
    ending, reason = ending_of(error, run, precedent)
    if not attempt.sizes:
        done = zip(vars(precedent.work).values(), vars(run.pace.work).values(), strict=True)
        precedent.work = Work(*map(max, done))
        precedent.wraps |= run.wraps.keys()
    if error is None and run.pace.work.launches and not run.pace.is_past_last_launch:
        precedent.last_step = run.pace.last_step
    return Trial(ending, brief(reason), declared=run.declared)


def brief(text: str) -> str:
    return clip(one_line(text), _LONGEST_REASON)
