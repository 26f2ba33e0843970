"""Keeps a run short by counting: it cuts idle loops, stops after the last launch, and ends a run that has no end."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lt_harness.check.audit.sizes.loops import LoopFacts
from lt_harness.check.audit.sizes.words import names_reference
from lt_harness.model.frames import caller
from lt_harness.verdicts.records import Filled, HostFinding, Launched, Record

_IDLE_TURNS = 64  # of a loop that launches nothing
_FEW_TURNS = 3  # of a loop that only repeats itself, and of each further idle loop
_LONGEST_LIST = 2**22
_GROWTH = 8  # times what the test needed at its own sizes


class Interrupted(BaseException):
    """Ends a run from within. It is no Exception, so that the test does not catch it."""


class NothingFollows(Interrupted):
    """The run has made its last launch."""


class TooMuchWork(Interrupted):
    """The run has met a counted limit."""


@dataclass
class Work:
    statements: int = 0  # of test code, with the turns of its loops
    calls: int = 0  # of PyTorch
    launches: int = 0


_LEAST_ALLOWED = Work(statements=2**19, calls=2**12, launches=2**8)


@dataclass
class Precedent:
    """What earlier runs of one row have shown."""

    work: Work = field(default_factory=Work)
    last_step: object = None  # the first statement after the last launch
    wraps: set[object] = field(default_factory=set)  # lines whose integers wrap at the test's own sizes, by design


class Pace:
    """With no `precedent` it has no limits, and never stops a run."""

    def __init__(self, may_cut: bool = False, precedent: Precedent | None = None, may_stop: bool = False) -> None:
        self.work = Work()
        self.last_step: object = None
        self.is_past_last_launch = False
        self.cut_at = ""  # the first loop that was cut with more than floats left unfinished
        self._has_cut = False
        self.missing: dict[int, tuple[Any, int]] = {}  # by its id, the last piece of a cut list, and how many are left
        self._may_cut, self._may_stop = may_cut, may_stop
        self._expected_step = precedent.last_step if precedent else None
        self._allowed = _allowance(precedent.work) if precedent else None
        self._steps: set[object] = set()
        self._has_gaps = False
        self._piece: Any = None

    def note(self, record: Record) -> None:
        if isinstance(record, Launched):
            self.work.launches += 1
            self._has_gaps = bool(record.gaps)
        if isinstance(record, Launched | HostFinding | Filled):
            self.last_step, self.is_past_last_launch = None, False

    def release(self) -> None:
        """From now on nothing is interrupted, since the test has to clean up."""
        self._allowed, self._may_stop = None, False

    def step(self, statement: object) -> None:
        self._count_statement()
        if statement not in self._steps:
            self._steps.add(statement)
            if self.work.launches:
                self.last_step = self.last_step or statement
                self.is_past_last_launch |= statement == self._expected_step
                # What follows may yet fill a gap that the launch left.
                if self.is_past_last_launch and self._may_stop and not self._has_gaps:
                    self._may_stop = False
                    raise NothingFollows

    def count_call(self) -> None:
        self.work.calls += 1
        if self._allowed and self.work.calls > self._allowed.calls:
            self._give_up(f"{self._allowed.calls:,} calls of PyTorch")
        if self._allowed and self.work.launches > self._allowed.launches:
            self._give_up(f"{self._allowed.launches:,} launches")

    def copies(self, count: Any) -> Any:
        if self._allowed and isinstance(count, int) and count > _LONGEST_LIST:
            raise TooMuchWork(f"a list of {count:,} items at {caller()} is too long for the host")
        return count

    def turns(self, values: Iterable[Any], facts: tuple[Any, ...], is_reference: bool) -> Iterable[Any]:
        loop = LoopFacts(*facts)
        if not self._may_cut or (_is_short(values) and not loop.is_repeat):
            return values
        return self._turns(values, loop, is_reference)

    def pieces(self, values: Iterable[Any], is_joined: bool) -> Iterable[Any]:
        """The turns of a comprehension, which is cut only if its pieces are floats that go into `stack` or its like."""
        return values if not self._may_cut or _is_short(values) else self._pieces(values, is_joined)

    def piece(self, value: Any) -> Any:
        self._piece = value
        return value

    def _turns(self, values: Iterable[Any], loop: LoopFacts, is_reference: bool) -> Iterator[Any]:
        launches, most_turns = self.work.launches, _FEW_TURNS if self._has_cut else _IDLE_TURNS
        for turn, value in enumerate(values):
            has_launched = self.work.launches > launches
            if turn == _FEW_TURNS and has_launched and loop.is_repeat:
                return
            if turn == most_turns and not has_launched and not _is_short(values):
                left = max(0, _length(values) - turn)
                if self._cut(loop, sys._getframe(1).f_locals, left, is_reference):
                    if not loop.joined and not self.cut_at and isinstance(values, range):
                        yield values[-1]  # which shows whether a table is too short for it
                    return
            self._count_statement()
            yield value

    def _pieces(self, values: Iterable[Any], is_joined: bool) -> Iterator[Any]:
        launches, most_turns = self.work.launches, _FEW_TURNS if self._has_cut else _IDLE_TURNS
        for turn, value in enumerate(values):
            is_due = is_joined and turn == most_turns and self.work.launches == launches
            if is_due and _length(values) > turn and _holds_floats(self._piece):
                self.missing[id(self._piece)] = self._piece, _length(values) - turn
                self._has_cut = True
                return
            self._count_statement()
            yield value

    def _cut(self, loop: LoopFacts, variables: dict[str, Any], left: int, is_reference: bool) -> bool:
        """A kernel may be given any floats. A loop that builds anything else has to run to its end."""
        lists = {name: variables[name] for name in loop.joined if isinstance(variables.get(name), list)}
        lasts = {name: pieces[-1] for name, pieces in lists.items() if pieces and left}
        built = {name: lasts.get(name, variables.get(name)) for name in loop.builds}
        others = [name for name, value in built.items() if not _holds_floats(value)]
        is_harmless = not loop.is_opaque and not others
        is_reference |= not loop.is_opaque and all(map(names_reference, others))
        if not (is_harmless or is_reference or self.is_past_last_launch):
            return False
        self.missing |= {id(last): (last, left) for last in lasts.values()}
        self._has_cut = True
        if not is_harmless:
            self.cut_at = self.cut_at or str(caller())
        if "torch" in sys.modules:
            from lt_harness.virtual.pytorch.host_tensors import make_up

            make_up(built.values())
        return True

    def _count_statement(self) -> None:
        self.work.statements += 1
        if self._allowed and self.work.statements > self._allowed.statements:
            self._give_up(f"{self._allowed.statements:,} statements of Python")
        if self._allowed and self.work.launches > self._allowed.launches:
            self._give_up(f"{self._allowed.launches:,} launches")

    def _give_up(self, limit: str) -> None:
        self._allowed = _allowance(self.work, growth=2)  # for cleaning up, and for the next of a test's subtests
        raise TooMuchWork(f"it was still at work at {caller()} after {limit}")


def _allowance(work: Work, growth: int = _GROWTH) -> Work:
    return Work(**{name: max(least, growth * getattr(work, name)) for name, least in vars(_LEAST_ALLOWED).items()})


def _is_short(values: Iterable[Any]) -> bool:
    return 0 <= _length(values) <= _IDLE_TURNS


def _length(values: Iterable[Any]) -> int:
    """Returns -1 if it is not known, as for a DataLoader over a stream."""
    try:
        return len(values)  # type: ignore[arg-type]
    except TypeError:
        return -1


def _holds_floats(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(value, float) or getattr(dtype, "is_floating_point", False) or getattr(dtype, "kind", "") == "f"
