"""What a reference says about one output. It answers by window, so no output is ever needed whole."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from lt_harness.model.tensors import Array, DType, Shape, Window

Reader = Callable[[Window], Array]


@dataclass(frozen=True)
class Expected:
    shape: Shape
    values: Reader | None = None  # the right elements of a window
    _: KW_ONLY
    # In place of `values`, where checking is cheaper than computing: given a window and a reader of the actual
    # output, it raises `Mismatch`.
    verifier: Callable[[Window, Reader], None] | None = None
    dtype: DType | None = None  # None accepts any, and compares by value
    view: Shape | None = None  # the shape in which windows are given, if not `shape`
    tile: Shape | None = None  # the windows' shape, if runs of consecutive elements would be costly
    scale: float | None = None  # errors are relative to max(scale, |expected|); by default it comes from the answer

    def __post_init__(self) -> None:
        if (self.values is None) == (self.verifier is None):
            raise TypeError("Expected takes either `values` or `verifier`")


class Mismatch(Exception):
    """A wrong element, at `position` in the output's view."""

    def __init__(self, position: Shape, expected: object, actual: object) -> None:
        super().__init__(position, expected, actual)
        self.position, self.expected, self.actual = position, expected, actual
