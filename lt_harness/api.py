"""Every public name. docs/reference.md describes them."""

from lt_harness.devices.array_operators import array_operator
from lt_harness.devices.device import Device
from lt_harness.errors import UsageError
from lt_harness.model.cases import Case
from lt_harness.model.dtypes import is_float
from lt_harness.model.inputs import BOUNDARY_SIZES, Distinct, Given, Normal, Random, Rising, peaks
from lt_harness.model.kernels import Kernel, Source
from lt_harness.model.launches import SHARED_LIMIT
from lt_harness.model.lazy import LazyArray
from lt_harness.model.operators import Operator, chain, operator
from lt_harness.model.references import Expected, Mismatch, Reader, Summed, Tolerance
from lt_harness.model.sizes import size
from lt_harness.model.tensors import Array, DType, Shape, Tensor, Window

__all__ = [
    "BOUNDARY_SIZES",
    "SHARED_LIMIT",
    "Array",
    "Case",
    "DType",
    "Device",
    "Distinct",
    "Expected",
    "Given",
    "Kernel",
    "LazyArray",
    "Mismatch",
    "Normal",
    "Operator",
    "Random",
    "Reader",
    "Rising",
    "Shape",
    "Source",
    "Summed",
    "Tensor",
    "Tolerance",
    "UsageError",
    "Window",
    "array_operator",
    "chain",
    "is_float",
    "operator",
    "peaks",
    "size",
]
