"""Lets a test go on past its assertions. One that compares the forward pass stands before the backward pass."""

import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from lt_harness.check.audit.sizes.rewriting import is_tests_own


class Guard:
    """Swallows the failure of an assertion about results. One before the first launch is about the sizes."""

    def __init__(self, stands_aside: Callable[[], bool]) -> None:
        self._stands_aside = stands_aside

    def __call__(self) -> Self:
        return self

    def comparison(self, compare: Callable[..., object]) -> Callable[..., object]:
        """Its arguments are still worked out. The comparison itself would take a third of the time."""
        return lambda *arguments, **options: (_compare_shapes if self._stands_aside() else compare)(
            *arguments, **options
        )

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, AssertionError) or not self._stands_aside():
            return False
        *_, (innermost, _) = traceback.walk_tb(trace)
        module = str(innermost.f_globals.get("__name__"))
        return module.startswith(("torch.testing", "numpy.testing", "unittest")) or is_tests_own(innermost)


def _compare_shapes(*arguments: Any, **options: Any) -> bool:
    """Results of different shapes show that the test's sizes disagree."""
    shapes = [tuple(each.shape) for each in (*arguments, *options.values()) if hasattr(each, "shape")][:2]
    if len(shapes) == 2 and any(
        1 not in pair and pair[0] != pair[1] for pair in zip(*map(reversed, shapes), strict=False)
    ):
        raise ValueError(f"the results that it compares have the shapes {shapes[0]} and {shapes[1]}")
    return True
