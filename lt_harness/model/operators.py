"""An operator is host code, which allocates and launches, with a reference that says what it must return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar, cast

from lt_harness.model.lazy import LazyArray
from lt_harness.model.places import Place, caller
from lt_harness.model.references import Expected, Tolerance, WindowedReference, as_tolerance, choose_reference

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Operator(Generic[P, R]):
    name: str
    host: Callable[P, R]
    reference: WindowedReference | None  # None for a chain, each of whose steps has its own
    tolerance: Tolerance
    writes: tuple[int, ...] = ()  # the numbers of the inputs that it may change
    declared_at: Place = field(default_factory=caller)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # While a chain runs, its device has `run_step`, which verifies each operator that the chain calls.
        run_step = getattr(args[0], "run_step", None) if args and self.reference else None
        if run_step:
            return cast(R, run_step(self, args[1:], kwargs))
        return self.host(*args, **kwargs)

    def expected(self, inputs: Sequence[LazyArray], params: Mapping[str, Any]) -> list[Expected]:
        assert self.reference
        # The host code's defaults serve the reference too, so they are written once.
        defaults = getattr(self.host, "__kwdefaults__", None) or {}
        answer = self.reference(*inputs, **{**defaults, **params})
        return [answer] if isinstance(answer, Expected) else list(answer)


AnyOperator = Operator[..., Any]


def operator(
    *,
    reference: Callable[..., Any] | None = None,
    split: Sequence[int] = (),
    windowed: WindowedReference | None = None,
    tolerance: float | Tolerance | None = None,
    writes: Sequence[int] = (),
    name: str | None = None,
) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """Declare `host(device, *inputs, **params)`, which returns a tensor or a tuple of them, as an operator.

    Give one reference. `reference` is a plain NumPy function, which serves small cases; it serves any size if
    each output row depends only on the same row of the inputs whose numbers are in `split`. `windowed` takes lazy
    inputs and returns an `Expected` per output. `tolerance` bounds errors relative to the size of the right answer;
    0 demands the very bits, the default depends on the dtype, and a `Tolerance` adds an absolute bound.
    `writes` has the numbers of the inputs that the operator may change. The others must come out as they went in.
    """
    chosen = choose_reference(reference, windowed, split)

    def declare(host: Callable[P, R]) -> Operator[P, R]:
        return Operator(name or host.__name__, host, chosen, as_tolerance(tolerance), input_numbers(writes))

    return declare


def input_numbers(writes: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(writes, Sequence) or not all(type(number) is int and number >= 0 for number in writes):
        raise ValueError(f"`writes` is a list of the numbers of inputs, from 0, such as [0], not {writes!r}")
    return tuple(writes)


def chain(host: Callable[P, R]) -> Operator[P, R]:
    """Declare `host(device, *inputs, **params)`, which only calls other operators, as a chain.

    Each step is verified against its own reference, on the tensors that it was really given. So rounding in one
    step cannot change what the next is expected to pick, and a failure names its step.
    """
    return Operator(host.__name__, host, None, Tolerance())
