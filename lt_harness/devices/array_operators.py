"""Any function over NumPy, CuPy or PyTorch arrays, as an operator."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lt_harness.devices.device import Device
from lt_harness.devices.frameworks import FRAMEWORKS, ArrayCall
from lt_harness.model.operators import AnyOperator, Operator, input_numbers, reference_for
from lt_harness.model.references import Split, Tolerance, WindowedReference, as_tolerance
from lt_harness.model.tensors import Tensor


def array_operator(
    arrays: str,
    *,
    reference: Callable[..., Any] | None = None,
    split: Split = (),
    windowed: WindowedReference | None = None,
    tolerance: float | Tolerance | None = None,
    writes: Sequence[int] = (),
    backward_of: AnyOperator | None = None,
    name: str | None = None,
    memory_factor: float = 2,
) -> Callable[[Callable[..., Any]], AnyOperator]:
    """Declare `function(*arrays, **params)` as an operator. `arrays` is "numpy", "cupy", "torch" or "triton".

    "triton" is for PyTorch code that launches Triton kernels, and so needs tensors on a GPU, real or virtual.

    If the function has a parameter `index_dtype`, it gets "int32" or "int64" from the build. A library cannot be
    dry-run, so a case is skipped unless `memory_factor` times its inputs' bytes is free beside them.
    The other arguments are those of `operator`.
    """
    if arrays not in FRAMEWORKS:
        raise ValueError(f"`arrays` must be one of {', '.join(FRAMEWORKS)}, not {arrays!r}")
    chosen = reference_for(reference, windowed, split, backward_of)

    def declare(function: Callable[..., Any]) -> AnyOperator:
        # Built-in functions, such as torch.sort, have no signature to ask.
        parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}

        def host(dev: Device, *inputs: Tensor, **params: Any) -> list[Tensor]:
            if "index_dtype" in parameters:
                params["index_dtype"] = dev.index_output_dtype.name
            guess = int(memory_factor * sum(tensor.nbytes for tensor in inputs))
            return dev.call_arrays(ArrayCall(functools.partial(function, **params), arrays, inputs, guess))

        defaults = getattr(function, "__kwdefaults__", None) or {}
        host.__kwdefaults__ = {key: value for key, value in defaults.items() if key != "index_dtype"}
        if parameters:  # `backward_of` reads from the signature what a forward operator takes
            device = inspect.Parameter("_device", inspect.Parameter.POSITIONAL_ONLY)
            own = [parameter for key, parameter in parameters.items() if key != "index_dtype"]
            vars(host)["__signature__"] = inspect.Signature([device, *own])
        written = input_numbers(writes)
        return Operator(name or function.__name__, host, chosen, as_tolerance(tolerance), written, backward_of)

    return declare
