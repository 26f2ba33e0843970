"""Runs the kernels that CuPy generates for its own functions, as cheaply as gives the same answer.

Their arithmetic on elements wraps as NumPy's does, which is no fault. Only an array that is large enough for an index
to overflow can show one.
"""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lt_harness.errors import NotSupported
from lt_harness.model.tensors import DType
from lt_harness.sim import CompiledKernel, Program
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.contents import Fill
from lt_harness.virtual.cupy import ranges
from lt_harness.virtual.cupy.driver import Runner
from lt_harness.virtual.cupy.ranges import Operand
from lt_harness.virtual.cupy.views import UNKNOWN, ArraySummary, ArrayView, as_integers, take_time
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort
from lt_harness.virtual.memory import SMALL_BYTES
from lt_harness.virtual.profiling import the_profiler

LIBRARY = "CuPy"
_HUGE = 2**31  # in bytes or elements
# NumPy gives the very bits that these kernels do.
_EXACT = {
    *("add", "subtract", "multiply", "true_divide", "negative", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "logical_and", "logical_or"),
}
# It differs from these by rounding at most, so it takes their place where sim would take seconds.
_CLOSE = {"exp", "log", "sqrt", "sin", "cos", "tanh", "absolute", "square", "floor", "ceil", "minimum", "maximum"}
_REDUCTIONS = {"sum", "min", "max", "any", "all"}
_MANY = 2**16
# Made-up floats are finite, so that a guard against NaN takes the way that it takes in a sound run.
_IF_FINITE = {"isnan": False, "isinf": False, "isfinite": True}
_COPIES = ("copy", "fill")
_RENAMED = {"random_x_mod_1": "mod1"}
_C_TYPES = {
    "bool": "?",
    "signed char": "i1",
    "short": "i2",
    "int": "i4",
    "long long": "i8",
    "unsigned char": "u1",
    "unsigned short": "u2",
    "unsigned int": "u4",
    "unsigned long long": "u8",
    "float16": "f2",
    "float": "f4",
    "double": "f8",
}
_STAND_WITH_REAL_DATA = (FindingKind.OUT_OF_BOUNDS, FindingKind.LAUNCH_LIMIT)


class OwnKernel:
    def __init__(self, name: str, source: str, placed: Callable[[], Program]) -> None:
        """`placed` gives its program with the lines of CuPy's files."""
        self._name, self._placed = name.partition("__")[0], functools.cache(placed)
        operation = self._name.removeprefix("cupy_")
        self._operation = _RENAMED.get(operation, operation)
        if operation in ranges.SCANS and re.search(r"\*= (?!2\))", source):
            self._operation = "cumulative product"
        self._types = {each: _C_TYPES.get(c) for c, each in re.findall(r"typedef ([\w ]+) (\w+)_type;", source)}
        is_reduction, is_elementwise = "_type_reduce" in source, "CUPY_FOR(i, _ind" in source
        self._is_ufunc = is_elementwise and ("out0_type" in source or operation == "fill")
        # On a card, CUB does much of this work, with precompiled kernels.
        self._goes_to_cub = is_reduction or operation in ranges.SCANS
        signature = re.search(rf"void {name}\((.*)\) {{\n", source) if is_reduction or is_elementwise else None
        declared = re.sub(r"<[^<>]*(<[^<>]*>[^<>]*)*>", "", signature[1]).split(", ") if signature else []
        self._is_output = [each.startswith("CArray") for each in declared]  # empty if that is not known
        self._ignoring_wraps: Program | None = None

    def start(
        self, arguments: Sequence[Any], compiled: Callable[[], CompiledKernel], launch: Callable[[Runner], None]
    ) -> None:
        """`arguments` has a View for each array. `launch` has CuPy launch the kernel, which then goes to the runner."""
        inputs, outputs = self._operands(arguments)
        assumed = [each.allocation for each in _arrays(inputs) if each.allocation and each.allocation.assumes_finite]
        for allocation in assumed if self._operation in ranges.SCANS else ():  # a selection begins with a scan
            allocation.drop_assumption()
        is_guard = self._operation in _IF_FINITE and any(view.is_made_up for view in _arrays(inputs))
        self._start([each for each in arguments if isinstance(each, ArrayView)], inputs, outputs, compiled, launch)
        for allocation in filter(None, (each.allocation for each in outputs if assumed or is_guard)):
            allocation.assumes_finite = not allocation.made_up

    def _start(
        self,
        views: list[ArrayView],
        inputs: list[Operand],
        outputs: list[ArrayView],
        compiled: Callable[[], CompiledKernel],
        launch: Callable[[Runner], None],
    ) -> None:
        is_in_bounds = all(view.allocation or not view.size for view in views)
        is_real = not any(view.is_made_up for view in _arrays(inputs))
        is_huge = any(max(len(view.span), view.size) >= _HUGE for view in views)

        def simulate() -> None:
            try:
                compiled()
            except NotSupported:
                if outputs:
                    self._give_up(outputs)
                    return
            launch(functools.partial(self._run, is_huge, is_real and (is_huge or not is_in_bounds), outputs))

        if not outputs or not is_in_bounds:
            simulate()
            return
        take_time(views)
        if not is_real and self._operation in _IF_FINITE:
            the_gpu().doubt(DoubtKind.TAKEN_AS_FINITE, self._operation)
            outputs[0].describe(ArraySummary(Fill(bytes([_IF_FINITE[self._operation]])), made_up=False))
            return
        is_small = all(view.is_worth_computing for view in outputs) and all(
            view.can_be_read for view in _arrays(inputs)
        )
        if (self._operation == "arange" or not is_small) and not is_huge and self._describe_exactly(inputs, outputs):
            return
        if is_small and self._compute_with_numpy(inputs, outputs):
            return
        if is_small and all(view.is_in_small_allocation for view in views):
            simulate()
            return
        summaries = [self._summary(inputs, output) for output in outputs]
        # Sampled blocks show the range of integers fairly, if what they read is real.
        needs_sample = is_real and any(
            as_integers(output.dtype) is not None and not summary
            for output, summary in zip(outputs, summaries, strict=True)
        )
        is_checked = is_huge and (not self._is_ufunc or the_gpu().launcher.effort is Effort.FULL)
        is_run = not self._goes_to_cub and not the_profiler() and (needs_sample or is_checked or is_small)
        if is_run:
            simulate()
        elif is_huge and self._goes_to_cub:
            the_gpu().not_checked(LIBRARY, self._name)
        for output, summary in zip(outputs, summaries, strict=True):
            is_computed = is_run and is_real and not output.is_made_up
            if not is_computed and (summary or not (is_run and is_real)):
                output.describe(summary or UNKNOWN)

    def _operands(self, arguments: Sequence[Any]) -> tuple[list[Operand], list[ArrayView]]:
        """An output that the kernel also reads is among the inputs too."""
        if len(self._is_output) != len(arguments):
            return [each for each in arguments if isinstance(each, ArrayView)], []
        outputs = [each for each, is_output in zip(arguments, self._is_output, strict=True) if is_output]
        inputs = [
            each
            if isinstance(each, ArrayView)
            else np.frombuffer(ctypes.string_at(each.ptr, each.descr.itemsize), each.descr)[0]
            for each, is_output in zip(arguments, self._is_output, strict=True)
            if not is_output and (isinstance(each, ArrayView) or hasattr(each, "descr"))
        ]
        if self._operation.startswith("scan_"):  # CuPy declares the array that it sums as an output
            inputs.append(outputs.pop(0))
        elif self._operation in ("mod1", "scale"):
            inputs += outputs
        elif self._goes_to_cub and self._operation not in ranges.SCANS:
            inputs.pop()  # the stride of a reduction's blocks
        return inputs, outputs

    def _summary(self, inputs: list[Operand], output: ArrayView) -> ArraySummary | None:
        elements = [_only_element(each) for each in inputs]
        if (
            all(each is not None for each in elements)
            and (result := self._with_numpy(elements, output.dtype)) is not None
        ):
            return ArraySummary(Fill(result.tobytes()), made_up=False)
        return ranges.summary_of(self._operation, inputs, output)

    def _describe_exactly(self, inputs: list[Operand], outputs: list[ArrayView]) -> bool:
        summary = self._summary(inputs, outputs[0]) if self._is_ufunc and len(outputs) == 1 else None
        if summary and not summary.made_up:
            outputs[0].describe(summary)
        return bool(summary and not summary.made_up)

    def _compute_with_numpy(self, inputs: list[Operand], outputs: list[ArrayView]) -> bool:
        is_slow = max((each.size for each in _arrays(inputs)), default=0) > _MANY
        if self._operation in _REDUCTIONS and is_slow:
            return self._reduce_with_numpy(_arrays(inputs)[0], outputs[0])
        if self._operation not in (*_EXACT, *_COPIES, *(_CLOSE if is_slow else ())):
            return False
        values = [each.values() if isinstance(each, ArrayView) else each for each in inputs]
        result = self._with_numpy(values, outputs[0].dtype)
        if result is not None:
            outputs[0].store(result)
        return result is not None

    def _reduce_with_numpy(self, given: ArrayView, output: ArrayView) -> bool:
        """The kernel sees the reduced axes first."""
        if given.dtype.kind not in "biuf" or given.dtype == np.float16 or given.nbytes > SMALL_BYTES:
            return False
        if output.dtype.kind not in (
            "b" if self._operation in ("any", "all") else "f" if given.dtype.kind == "f" else "iu"
        ):
            return False
        terms = given.values().reshape(-1, output.size)
        options = {"dtype": np.float64} if self._operation == "sum" and given.dtype.kind == "f" else {}
        with np.errstate(all="ignore"):
            output.store(getattr(terms, self._operation)(0, **options).reshape(output.shape))
        return True

    def _with_numpy(self, values: list[Any], dtype: DType) -> Any:
        """Returns None unless NumPy does just what the kernel does. It makes integers of floats in its own way."""
        if not self._is_ufunc:
            return None
        if self._operation in _COPIES and values[0].dtype == dtype:
            return np.array(values[0])
        types = [self._types.get(name) for name in (*(f"in{number}" for number in range(len(values))), "out0")]
        if None in types or any(each.kind not in "biuf" for each in (dtype, *(value.dtype for value in values))):
            return None
        try:
            with np.errstate(all="ignore"):
                operands = [_cast(value, each) for value, each in zip(values, types, strict=False)]
                if self._operation in (*_EXACT, *_CLOSE):
                    return _cast(_cast(getattr(np, self._operation)(*operands), types[-1]), dtype)
                return _cast(_cast(operands[0], types[-1]), dtype) if self._operation in _COPIES else None
        except TypeError:
            return None

    def _run(
        self,
        is_huge: bool,
        may_overrun: bool,
        outputs: list[ArrayView],
        kernel: CompiledKernel,
        launch: Callable[..., Launched],
    ) -> Launched:
        """CuPy keeps within small arrays, so an overrun counts only if one is huge or lies outside its allocation."""
        gpu = the_gpu()
        for output in outputs:
            gpu.note_filled(output.allocation)
        # A ufunc's own code works on elements alone, and its indexing is in CuPy's headers.
        judges_wraps = is_huge and not self._is_ufunc and "random" not in self._name
        self._ignoring_wraps = self._ignoring_wraps or kernel.program.ignoring_wraps()
        launched = launch(self._placed() if judges_wraps else self._ignoring_wraps, is_librarys=True)

        def stands(finding: Finding) -> bool:
            return finding.is_wrong_integer or (may_overrun and finding.kind in _STAND_WITH_REAL_DATA)

        standing = tuple(filter(stands, launched.findings))
        is_unfinished = any(doubt.kind is DoubtKind.UNFINISHED for doubt in launched.doubts)
        if not standing and (launched.findings or is_unfinished):
            self._give_up(outputs)
        elif standing or gpu.launcher.effort is Effort.FULL:
            launched.findings, launched.kernel, launched.library = standing, self._name, LIBRARY
            launched.doubts = launched.doubts if standing else ()
            launched.excused = launched.gaps = launched.sites = ()
            gpu.record(launched)
        return launched

    def _give_up(self, outputs: list[ArrayView]) -> None:
        the_gpu().not_checked(LIBRARY, self._name)
        for output in outputs:
            output.describe(UNKNOWN)


def _arrays(operands: list[Operand]) -> list[ArrayView]:
    return [each for each in operands if isinstance(each, ArrayView)]


def _only_element(operand: Operand) -> Any:
    if not isinstance(operand, ArrayView):
        return operand
    contents, made_up = operand.summary()
    return np.frombuffer(contents.element, operand.dtype)[0] if isinstance(contents, Fill) and not made_up else None


def _cast(values: Any, dtype: Any) -> Any:
    if values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        raise TypeError
    return values.astype(dtype)
