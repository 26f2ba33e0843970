"""Counts the turns that `tl.static_range` unrolls. Each takes time to compile, so grown runs have a limit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lt_harness.errors import TooLargeForHost
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu

_GROWTH = 5  # times the turns at the test's own sizes; two nested loops may still double
_LEAST_ALLOWED = 32
_ALLOWED_IF_NEW = 256  # to a kernel that only grown sizes reach


@dataclass
class Unrolling:
    kernel: object
    turns: int = 0


_compiling: list[Unrolling] = []
_own_turns: dict[object, int] = {}


def install() -> None:
    patches.wrap("triton.language.core.static_range.__init__", _count_loop)


@contextmanager
def counted(kernel: object) -> Iterator[Unrolling]:
    _compiling.append(Unrolling(kernel))
    try:
        yield _compiling[-1]
    finally:
        _compiling.pop()


def admit(kernel: object, turns: int) -> None:
    """Raises TooLargeForHost if this is a grown run, and the kernel has too many turns for one."""
    if not the_gpu().is_grown:
        _own_turns[kernel] = max(turns, _own_turns.get(kernel, 0))
        return
    most = max(_GROWTH * _own_turns[kernel], _LEAST_ALLOWED) if kernel in _own_turns else _ALLOWED_IF_NEW
    if turns > most:
        raise TooLargeForHost(f"a kernel would be unrolled over {most:,} times, which takes too long to compile")


def _count_loop(initialise: Callable[..., None], loop: Any, *arguments: Any, **keywords: Any) -> None:
    initialise(loop, *arguments, **keywords)
    for unrolling in _compiling[-1:]:
        unrolling.turns += len(range(loop.start.value, loop.end.value, loop.step.value))
        admit(unrolling.kernel, unrolling.turns)
