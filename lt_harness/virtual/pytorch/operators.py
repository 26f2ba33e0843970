"""Serves PyTorch's own operators on the `cuda` device.

A call first runs on `meta`, for the shapes of its results. If all its tensors are small, it then runs on the CPU and
has real values. If not, its results are only reserved, and get a summary of their values.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual.contents import FloatRange, Unknown
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.pytorch.ranges import Arguments, fills, pointwise_fill, summarise_result, tensors_in
from lt_harness.virtual.pytorch.values import (
    CPU,
    CUDA,
    INTEGERS,
    UNKNOWN,
    allocation_of,
    describe,
    float_bounds,
    is_made_up,
    is_small,
    on_host,
    store,
)

META = torch.device("meta")

# PyTorch replaces many of these by Python versions, which are slow and import SymPy.
_native_meta_kernels: dict[str, Any] = {}

_CUBLAS = {"mm", "bmm", "addmm", "baddbmm", "addbmm", "addmv", "dot", "_addmm_activation", "_int_mm", "_scaled_mm"}
_CUDNN = {"convolution", "convolution_backward"}
HALVES = (torch.float16, torch.bfloat16)
_WRITTEN_WITHOUT_SAYING = {"native_batch_norm": ("running_mean", "running_var")}
_GENERATORS = {"normal", "uniform", "random", "bernoulli", "exponential"}  # in place, they ignore what was there


def keep_native_meta_kernels() -> None:
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("Meta"):
        kernel = torch._C._dispatch_get_computed_kernel_for_dispatch_key(name, torch._C.DispatchKey.Meta)
        _native_meta_kernels[name] = kernel


class AtenOperator:
    """One overload of an ATen operator, such as `aten::add.Tensor`."""

    def __init__(self, qualified_name: str) -> None:
        self.qualified_name = qualified_name
        packet, _, overload = qualified_name.removeprefix("aten::").partition(".")
        self.op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        self.name = packet if packet.endswith("__") else packet.removesuffix("_")
        parameters = self.op._schema.arguments
        self.parameter_names = [each.name for each in parameters]
        self.defaults = {each.name: each.default_value for each in parameters if each.has_default_value()}
        self.written = [each.name for each in parameters if each.is_write]
        self.outs = [each.name for each in parameters if each.is_out]
        self.tensor_names = [each.name for each in parameters if isinstance(each.type, torch.TensorType)]
        self.takes_numbers = torch._C._should_allow_numbers_as_tensors(packet)
        self.is_random = torch.Tag.nondeterministic_seeded in self.op.tags
        self.is_pointwise = torch.Tag.pointwise in self.op.tags
        self.library = "cuBLAS" if self.name in _CUBLAS else "cuDNN" if self.name in _CUDNN else "PyTorch"
        self.has_cpu_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(qualified_name, "CPU")

    def named(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        arguments = dict(zip(self.parameter_names, args, strict=False)) | kwargs
        return arguments if self.takes_numbers else self._with_numbers_as_tensors(arguments)

    def _with_numbers_as_tensors(self, arguments: Arguments) -> Arguments:
        """The 2 of `x % 2` comes as a number, though most overloads can only be called with a tensor there."""
        converted = dict(arguments)
        for name in self.tensor_names:
            if isinstance(number := arguments.get(name), int | float | complex):
                dtype = torch.result_type(tensors_in(arguments.values())[0], number)
                exact = torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None, device=CPU)
                converted[name] = exact.to(dtype)
        return converted

    def serve(self, arguments: Arguments) -> Any:
        if self.name.startswith("_to_sparse"):
            refuse("sparse tensors")
        the_gpu().not_checked(self.library, self.name)
        inputs = tensors_in(value for name, value in arguments.items() if name not in self.outs)
        if self.is_pointwise or self.library != "PyTorch":
            _check_devices(inputs)
        read = inputs[1:] if self.name in _GENERATORS and self.written == ["self"] else inputs
        made_up = any(map(is_made_up, read))
        if self.outs or self.name in _GENERATORS or fills(self.name):
            for tensor in tensors_in(arguments.get(name) for name in self.written):
                the_gpu().note_filled(allocation_of(tensor))
        inputs_are_small = self.has_cpu_kernel and all(map(is_small, inputs))
        if inputs_are_small and not made_up and self.written and not self.outs and has_room(inputs[:1]):
            return self._compute(arguments, made_up)  # in place, so there are no shapes to find
        try:
            shaped, result = self._on_meta(arguments)
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            # Either the call is wrong, which the CPU words best, or the shapes of its results depend on values.
            return self._without_shapes(arguments, inputs_are_small, made_up, error)
        outputs = tensors_in([result, *(shaped[name] for name in self.written)])
        if inputs_are_small and all(map(is_small, outputs)):
            if not made_up and has_room(outputs):
                return self._compute(arguments, made_up)
            if _makes_index_data(read, outputs):
                # Even from made-up values, positions and counts must agree with each other.
                with contextlib.suppress(RuntimeError, IndexError):
                    return self._compute(arguments, made_up)
        return self._reserve(arguments, shaped, result)

    def _on_meta(self, arguments: Arguments) -> tuple[Arguments, Any]:
        arguments = self._with_numbers_as_tensors(arguments)
        shaped = {name: _convert(value, _shape_of, META) for name, value in arguments.items()}
        if "generator" in shaped:
            shaped["generator"] = None
        if native := _native_meta_kernels.get(self.qualified_name):
            return shaped, native.call_boxed(torch._C.DispatchKeySet(torch._C.DispatchKey.Meta), **shaped)
        return shaped, self.op(**shaped)

    def _without_shapes(self, arguments: Arguments, inputs_are_small: bool, made_up: bool, error: Exception) -> Any:
        depends_on_values = torch.Tag.dynamic_output_shape in self.op.tags or isinstance(error, NotImplementedError)
        largest = self._largest_result(arguments) if depends_on_values else None
        # A profile needs a bound, where a check does better with plausible values.
        is_unknown = made_up if the_profiler() else any(map(_is_unknown, tensors_in(arguments.values())))
        if inputs_are_small and not (largest is not None and is_unknown):
            if made_up and torch.Tag.dynamic_output_shape in self.op.tags:
                the_gpu().made_up(f"the size of {self.name}'s result", DoubtKind.PLAUSIBLE_SIZE)
            return self._compute(arguments, made_up)
        if largest is not None:
            the_gpu().made_up(f"the size of {self.name}'s result", DoubtKind.LARGEST_SIZE)
            return self._reserve(arguments, arguments, largest)
        if not depends_on_values:
            raise error
        return refuse(f"PyTorch's {self.name}" + (" on large tensors" if self.has_cpu_kernel else ""))

    def _largest_result(self, arguments: Arguments) -> Any:
        """The largest result that a call could have, since that is where an overflow would be."""
        source: Any = arguments.get("self")
        match self.qualified_name.removeprefix("aten::"):
            case "nonzero":
                return torch.empty(source.numel(), source.dim(), dtype=torch.int64, device=META)
            case "masked_select":
                mask = arguments["mask"]
                return _shape_of(source).new_empty(torch.broadcast_tensors(source, mask)[0].numel())
            case "_unique2" | "unique_consecutive" if arguments.get("dim") is None:
                positions = torch.empty(source.shape, dtype=torch.int64, device=META)
                return _shape_of(source).new_empty(source.numel()), positions, positions.flatten()
        return None

    def _compute(self, arguments: Arguments, made_up: bool) -> Any:
        hosted = {}
        for name, value in arguments.items():
            to_host = _blank_like if name in self.outs else _plausible if made_up and not self.written else on_host
            hosted[name] = _convert(value, to_host, CPU)
        with _random_state(hosted) if self.is_random else contextlib.nullcontext():
            result = self._on_cpu(hosted)
        originals = {}
        for name in self._written_names(arguments):
            for tensor, host in zip(tensors_in([arguments[name]]), tensors_in([hosted[name]]), strict=True):
                originals[id(host)] = tensor
                if name in self.outs:
                    tensor.resize_(host.shape)
                store(tensor, host, made_up)

        def on_device(host: torch.Tensor) -> torch.Tensor:
            if id(host) in originals:
                return originals[id(host)]
            tensor = torch.empty_like(host, device=CUDA)
            store(tensor, host, made_up)
            return tensor

        return _convert(result, on_device, CUDA)

    def _on_cpu(self, hosted: Arguments) -> Any:
        halves = {each.dtype for each in tensors_in(hosted.values())}.intersection(HALVES)
        if halves and self.name in ("native_layer_norm", "native_layer_norm_backward"):
            return self._layer_norm_in_float32(hosted)
        if self.library == "PyTorch" or not halves or self.written or "out_dtype" in self.parameter_names:
            return self.op(**hosted)
        # Most CPUs multiply halves very slowly. A GPU, too, sums their products in float32.
        if len({each.dtype for each in tensors_in(hosted.values())}) > 1:
            raise RuntimeError(f"{self.name} expected its tensors to have the same dtype")
        (half,) = halves
        result = self.op(**{name: _convert(value, torch.Tensor.float, CPU) for name, value in hosted.items()})
        return _convert(result, lambda tensor: tensor.to(half), CPU)

    def _layer_norm_in_float32(self, hosted: Arguments) -> tuple[torch.Tensor | None, ...]:
        """The CPU would keep the statistics and sum the rows in halves, and be further from the truth than a GPU."""
        first, *others = self.op(**{name: _convert(value, torch.Tensor.float, CPU) for name, value in hosted.items()})
        if self.name.endswith("backward"):
            pairs = zip(others, (hosted["weight"], hosted["bias"]), strict=True)
            others = [None if gradient is None else gradient.to(of.dtype) for gradient, of in pairs]
        return None if first is None else first.to(hosted["input"].dtype), *others

    def _reserve(self, arguments: Arguments, shaped: Arguments, result: Any) -> Any:
        originals = {}
        for name in self._written_names(arguments):
            for tensor, shape in zip(tensors_in([arguments[name]]), tensors_in([shaped[name]]), strict=True):
                originals[id(shape)] = tensor
                if name in self.outs:
                    tensor.resize_(shape.shape)

        def on_device(shape: torch.Tensor) -> torch.Tensor:
            if id(shape) in originals:
                return originals[id(shape)]
            return torch.empty_strided(shape.shape, shape.stride(), dtype=shape.dtype, device=CUDA)

        result = _convert(result, on_device, CUDA)
        results = tensors_in([result])
        summaries = {id(tensor): (tensor, UNKNOWN) for tensor in originals.values()}
        for position, tensor in enumerate(results):
            if tensor.numel():
                is_exact = self.is_pointwise and not self.is_random and self.has_cpu_kernel and len(results) == 1
                summary = pointwise_fill(self.op, arguments, tensor) if is_exact else None
                summary = summary or summarise_result(self.name, self.defaults | arguments, results, position)
                summaries[id(tensor)] = tensor, summary
        for tensor, summary in summaries.values():
            describe(tensor, summary)
        return result

    def _written_names(self, arguments: Arguments) -> list[str]:
        unsaid = _WRITTEN_WITHOUT_SAYING.get(self.name, ()) if arguments.get("training") else ()
        return [name for name in (*self.written, *unsaid) if name in arguments]


operator_named = functools.cache(AtenOperator)


def refuse(what: str) -> NoReturn:
    the_gpu().unsupported(what)
    raise NotImplementedError(f"the virtual GPU does not support {what}") from None


def _convert(value: Any, convert: Callable[[torch.Tensor], torch.Tensor], device: torch.device) -> Any:
    """An argument or a result, with its tensors converted and its device replaced."""
    if isinstance(value, torch.Tensor):
        return convert(value)
    if isinstance(value, list | tuple):
        converted = [_convert(each, convert, device) for each in value]
        return converted if isinstance(value, list) else tuple(converted)
    return device if isinstance(value, torch.device) else value


def _shape_of(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_cuda and tensor.dim() == 0:
        return tensor
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def _blank_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU)


def _is_unknown(tensor: torch.Tensor) -> bool:
    allocation = allocation_of(tensor)
    return allocation is not None and isinstance(allocation.contents, Unknown)


def _plausible(tensor: torch.Tensor) -> torch.Tensor:
    """Unknown floats become noise here: were they all alike, every argmax or top-k would choose the same places."""
    if tensor.is_floating_point() and _is_unknown(tensor):
        known = float_bounds(tensor) or FloatRange(0, 1)
        noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0), device=CPU)
        return (known.low + (known.high - known.low) * noise).to(tensor.dtype)
    return on_host(tensor)


def has_room(outputs: list[torch.Tensor]) -> bool:
    return the_gpu().memory.has_room or all(each.dtype in INTEGERS or each.numel() <= 1024 for each in outputs)


def _makes_index_data(inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> bool:
    if any(_is_unknown(each) for each in inputs if each.dtype in INTEGERS):
        return False
    if all(each.dtype in INTEGERS for each in inputs):
        return all(each.dtype in INTEGERS for each in outputs)
    return any(each.dtype == torch.int64 for each in outputs)


def _check_devices(inputs: list[torch.Tensor]) -> None:
    if any(not each.is_cuda and each.dim() for each in inputs):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
        )


@contextlib.contextmanager
def _random_state(hosted: Arguments) -> Iterator[None]:
    """Lend the GPU generator's state to the CPU's default one, which every random operator can draw from."""
    generator = hosted.get("generator") or torch.cuda.default_generators[0]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    if "generator" in hosted:
        hosted["generator"] = None
    kept = torch.default_generator.get_state()
    torch.default_generator.set_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(torch.default_generator.get_state())
        torch.default_generator.set_state(kept)
