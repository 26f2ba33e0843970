"""One run of rewritten code at chosen sizes. It answers the calls that the rewriting has put into that code."""

import builtins
import os
import random
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from lt_harness.check.audit.assertions import Guard
from lt_harness.check.audit.sizes.choosing import SizeChooser
from lt_harness.check.audit.sizes.pacing import Pace, Precedent, Work
from lt_harness.check.audit.sizes.rewriting import forget_cached_results
from lt_harness.check.audit.sizes.syntax import HOOKS
from lt_harness.children.booting import PROFILE_VARIABLE
from lt_harness.model.sizes import Size, choosing
from lt_harness.verdicts.records import Record
from lt_harness.virtual import journal
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort

_UNSEEN_WORK = Work(
    statements=2**20, calls=2**13, launches=2**13
)  # allowed for a test that has not run at its own sizes


class SizedRun:
    """`row` has the sizes that pytest gives the test, and `fixtures` the names of all that it gives."""

    def __init__(self, sizes: Mapping[str, int], row: Mapping[str, int], fixtures: Container[str] = ()) -> None:
        self.sizes = sizes
        self.pace = Pace()
        self.chooser = SizeChooser(sizes, row, fixtures, lambda: self.pace.work.launches)
        self.records: list[Record] = []
        self.wraps: dict[Any, int] = {}  # the lines of the test whose integers wrapped, with the launches before
        self._declared: dict[str, Size] = {}
        self._is_quick = False
        self._array_function: Callable[[Any], Any] = lambda function: function

    def unknown_size(self) -> str:
        """Says which of the chosen sizes the run never met, if any."""
        known = list(dict.fromkeys([*self._declared, *self.chooser.names]))
        unknown = [name for name in self.sizes if name not in known]
        return f"has no size {unknown[0]}; it has {', '.join(known) or 'none'}" if unknown else ""

    @property
    def declared(self) -> tuple[Size, ...]:
        return (*self._declared.values(), *(each for each in self.chooser.offered() if each.name not in self._declared))

    @contextmanager
    def on_any_gpu(self) -> Iterator[None]:
        """Within this, the code has the sizes, and nothing else about it changes."""
        outer = getattr(builtins, HOOKS)
        forget_cached_results()
        setattr(builtins, HOOKS, self._hooks())
        try:
            with choosing(self.sizes) as self._declared:
                yield
        finally:
            setattr(builtins, HOOKS, outer)

    @contextmanager
    def on_virtual_gpu(self, is_quick: bool, precedent: Precedent | None, may_stop: bool = False) -> Iterator[None]:
        """In a quick run, assertions stand aside, idle loops are cut, and large host tensors take no memory."""
        gpu = the_gpu()
        self._is_quick = is_quick
        self.pace = Pace(is_quick, precedent, may_stop)
        _seed(gpu.seed)
        with ExitStack() as stack:
            self.records = stack.enter_context(gpu.recording())
            gpu.listeners.append(self.pace.note)
            stack.callback(gpu.listeners.remove, self.pace.note)
            if "torch" in sys.modules:
                from lt_harness.check.audit.sizes.torch_calls import TorchCalls

                calls = stack.enter_context(TorchCalls(self.pace, self.wraps, is_quick, bool(self.sizes)))
                self._array_function = calls.array_function
            elif "cupy" in sys.modules and is_quick and self.sizes:
                from lt_harness.virtual.cupy.host_arrays import off_the_host

                self._array_function = off_the_host
            stack.enter_context(self.on_any_gpu())
            yield

    def outside_an_audit(self) -> AbstractContextManager[None]:
        """Runs the code as the audit did, if it is checked. A real GPU or a profile gets only the sizes."""
        if not journal.FOLDER or os.environ.get(PROFILE_VARIABLE):
            return self.on_any_gpu()
        the_gpu().set_effort(Effort.FAULTS_ONLY)
        return self.on_virtual_gpu(True, Precedent(_UNSEEN_WORK))

    def _hooks(self) -> SimpleNamespace:
        guard = Guard(lambda: self._is_quick and self.pace.work.launches > 0)
        return SimpleNamespace(
            **{name: getattr(self.chooser, name) for name in ("size", "default", "argument", "options", "choices")},
            **{name: getattr(self.pace, name) for name in ("step", "turns", "pieces", "piece", "copies")},
            tentatively=self.chooser.tentatively,
            guard=guard,
            comparison=guard.comparison,
            array_function=self._array_function,
        )


def _seed(seed: int) -> None:
    """A test that draws its lengths must draw the same ones in every run."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
    if cupy := sys.modules.get("cupy"):
        with suppress(RuntimeError):  # a release that the virtual GPU does not serve
            cupy.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed_all(seed)


setattr(builtins, HOOKS, SizedRun({}, {})._hooks())  # rewritten code may also run between two runs
