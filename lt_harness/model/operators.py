"""An operator is host code, which allocates and launches, with a reference that says what it must return."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypeVar, cast

from lt_harness.errors import Fault
from lt_harness.model import gradients
from lt_harness.model.frames import caller
from lt_harness.model.lazy import LazyArray
from lt_harness.model.places import Place
from lt_harness.model.references import Expected, Split, Tolerance, WindowedReference, as_tolerance, choose_reference

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Operator(Generic[P, R]):
    name: str
    host: Callable[P, R]
    reference: WindowedReference | None  # None for a chain, each of whose steps has its own
    tolerance: Tolerance
    writes: tuple[int, ...] = ()  # the numbers of the inputs that it may change
    forward: "AnyOperator | None" = None  # the operator whose gradients it returns
    declared_at: Place = field(default_factory=caller)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # While a chain runs, its device has `run_step`, which verifies each operator that the chain calls.
        run_step = getattr(args[0], "run_step", None) if args and self.reference else None
        if run_step:
            return cast(R, run_step(self, args[1:], kwargs))
        return self.host(*args, **kwargs)

    def expected(self, inputs: Sequence[LazyArray], params: Mapping[str, Any]) -> list[Expected]:
        assert self.reference
        answer = self.reference(*inputs, **self._with_defaults(params))
        return [answer] if isinstance(answer, Expected) else list(answer)

    def expected_gradients(self, inputs: Sequence[LazyArray], params: Mapping[str, Any], count: int) -> list[Expected]:
        """Returns what the forward operator says of the first `count` outputs, or nothing if the case is too large."""
        forward, params = self.forward, self._with_defaults(params)
        assert forward
        own = inspect.signature(forward.host).parameters.values()
        if not any(each.kind is each.VAR_KEYWORD for each in own):
            params = {each.name: params[each.name] for each in own if each.name in params}
        if any(each.kind is each.VAR_POSITIONAL for each in own):
            taken = inputs[1:]
        else:  # the device stands where the gradient does, and later inputs were saved by the forward operator
            taken = inputs[1 : sum(each.kind <= each.POSITIONAL_OR_KEYWORD and each.name not in params for each in own)]
        if gradients.is_small(taken):
            return gradients.expect_gradients(lambda x: forward.expected(x, params)[0], inputs[0], taken, count)
        if self.reference is only_forward:
            raise Fault(
                f"`backward_of` checks cases of up to {gradients.MOST_ELEMENTS:,} elements in the forward operator's "
                f"inputs; give {self.name} a reference of its own for larger ones"
            )
        return []

    def _with_defaults(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The host code's defaults serve the reference too, so they are written once."""
        return {**(getattr(self.host, "__kwdefaults__", None) or {}), **params}


AnyOperator = Operator[..., Any]


def only_forward(*inputs: LazyArray, **params: Any) -> list[Expected]:
    """Stands for the reference of a backward operator that has none."""
    return []


def reference_for(
    reference: Callable[..., Any] | None, windowed: WindowedReference | None, split: Split, forward: AnyOperator | None
) -> WindowedReference:
    if forward is not None and not (isinstance(forward, Operator) and forward.reference):
        raise TypeError(f"`backward_of` is the forward operator itself, which needs a reference, not {forward!r}")
    if forward and not (reference or windowed or split):
        return only_forward
    return choose_reference(reference, windowed, split)


def operator(
    *,
    reference: Callable[..., Any] | None = None,
    split: Split = (),
    windowed: WindowedReference | None = None,
    tolerance: float | Tolerance | None = None,
    writes: Sequence[int] = (),
    backward_of: AnyOperator | None = None,
    name: str | None = None,
) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """Declare `host(device, *inputs, **params)`, which returns a tensor or a tuple of them, as an operator.

    Give one reference. `reference` is a plain NumPy function, which serves small cases; it serves any size if
    each output row depends only on the same row of the inputs whose numbers are in `split`. `windowed` takes lazy
    inputs and returns an `Expected` per output. `tolerance` bounds errors relative to the size of the right answer;
    0 demands the very bits, the default depends on the dtype, and a `Tolerance` adds an absolute bound.
    `writes` has the numbers of the inputs that the operator may change. The others must come out as they went in.
    `backward_of` has small cases checked against the slope of that operator's reference.
    """
    chosen = reference_for(reference, windowed, split, backward_of)

    def declare(host: Callable[P, R]) -> Operator[P, R]:
        return Operator(
            name or host.__name__, host, chosen, as_tolerance(tolerance), input_numbers(writes), backward_of
        )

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
