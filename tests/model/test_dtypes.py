"""The table of element types."""

import subprocess
import sys

import numpy as np
import pytest

from lt_harness.model.dtypes import ELEMENT_TYPES, element_type, is_float, supported_dtype
from lt_harness.model.signatures import Kind, Parameter, pack


@pytest.mark.parametrize("name", ELEMENT_TYPES)
def test_each_dtype_leads_back_to_its_row_and_holds_its_limits(name):
    element = ELEMENT_TYPES[name]
    assert element_type(element.dtype) is element
    assert is_float(element.dtype) == ("float" in name)
    assert tuple(np.array(element.limits, element.dtype).tolist()) == element.limits


@pytest.mark.parametrize(
    ("name", "highest"),
    [("uint64", 2**64 - 1), ("float16", 65504), ("bfloat16", 255 * 2.0**120), ("float8_e4m3fn", 448)],
)
def test_known_limits(name, highest):
    assert ELEMENT_TYPES[name].limits[1] == highest


@pytest.mark.parametrize(("value", "bits"), [(1 + 2**-8, 0x3F80), (1 + 3 * 2**-8, 0x3F82), (0.999, 0x3F80)])
def test_a_bfloat16_scalar_is_rounded_to_nearest_even(value, bits):
    assert pack(value, Parameter(Kind.BFLOAT, 2)) == bits.to_bytes(2, "little")


@pytest.mark.parametrize("name", ["complex64", "bf16"])
def test_an_unknown_dtype_is_refused_with_the_known_ones(name):
    with pytest.raises(ValueError, match=r"is not supported; use one of .* bfloat16"):
        supported_dtype(name)


def test_numpy_dtypes_do_not_load_ml_dtypes():
    script = "import sys, lt_harness as lt; lt.Random(3, 'int8').values(0, 0); sys.exit('ml_dtypes' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
