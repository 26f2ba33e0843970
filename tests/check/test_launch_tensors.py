"""The tensors of launch files, and the values that they start with."""

import numpy as np
import pytest

from lt_harness.check.arguments import _make_buffer
from lt_harness.check.launch_file import LaunchFile
from lt_harness.errors import UsageError


def launch_file(folder, keys):
    (folder / "k.cu").touch()
    (folder / "k.toml").write_text(f'source = "k.cu"\nkernel = "k"\ngrid = [1]\nblock = [1]\nargs = [{{ {keys} }}]')
    return LaunchFile(folder / "k.toml")


def bfloat16_values(folder, keys=""):
    (launch,) = launch_file(folder, f'dtype = "bfloat16", shape = [9999]{keys}').launches("int64")
    values, _ = _make_buffer(launch.arguments[0], 0, 0).gather(np.arange(9999))
    return values.astype(np.float64)


@pytest.mark.parametrize(("fill", "stored"), [(0.999, 1.0), (-3.4e38, -255 * 2.0**120), ("-inf", -np.inf)])
def test_a_bfloat16_fill_is_the_nearest_value(tmp_path, fill, stored):
    assert set(bfloat16_values(tmp_path, f", fill = {fill}")) == {stored}


def test_a_fill_far_past_bfloat16_is_refused(tmp_path):
    with pytest.raises(UsageError, match="bfloat16 cannot hold"):
        bfloat16_values(tmp_path, ", fill = 1e39")


def test_random_bfloat16_values_leave_out_one_but_reach_the_ends_of_a_range(tmp_path):
    default, ranged = bfloat16_values(tmp_path), bfloat16_values(tmp_path, ", range = [2, 3]")
    assert (default.min(), default.max()) == (-1, 1 - 2**-8)
    assert (ranged.min(), ranged.max()) == (2, 3)


@pytest.mark.parametrize(
    ("keys", "alike"),
    [
        ('dtype = "int32", shape = [4]', True),
        ('dtype = "index", shape = [4]', False),
        ('dtype = "int32", shape = ["index_bytes"]', False),
        ('dtype = "int32", shape = [4], strides = ["index_bytes"]', False),
        ('dtype = "int32", shape = [4], fill = "index_bytes"', False),
    ],
)
def test_builds_have_equal_launches_unless_a_tensor_depends_on_the_build(tmp_path, keys, alike):
    file = launch_file(tmp_path, keys)
    assert (file.launches("int32") == file.launches("int64")) == alike
