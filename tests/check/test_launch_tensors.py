"""The tensors of launch files, and the values that they start with."""

import numpy as np
import pytest
from launches import int64_verdict_of

from lt_harness.check.arguments import make_buffer
from lt_harness.check.launch_file import LaunchFile
from lt_harness.errors import UsageError


def launch_file(folder, keys):
    (folder / "k.cu").touch()
    (folder / "k.toml").write_text(f'source = "k.cu"\nkernel = "k"\ngrid = [1]\nblock = [1]\nargs = [{{ {keys} }}]')
    return LaunchFile(folder / "k.toml")


def bfloat16_values(folder, keys=""):
    (launch,) = launch_file(folder, f'dtype = "bfloat16", shape = [9999]{keys}').launches("int64")
    values, _ = make_buffer(launch.arguments[0], 0, 0).gather(np.arange(9999))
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


def elements(folder, keys, positions):
    (launch,) = launch_file(folder, keys).launches("int64")
    return make_buffer(launch.arguments[0], 0, 0).gather(np.array(positions))[0].tolist()


def test_values_are_expressions_in_the_order_of_the_indices(tmp_path):
    keys = 'dtype = "int32", shape = [2, 2], strides = [1, 3], values = [5, "index_bytes", -1, 7]'
    assert elements(tmp_path, keys, range(5)) == [5, -1, 0, 8, 7]


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_8_bit_floats_hold_their_values(tmp_path, dtype):
    assert elements(tmp_path, f'dtype = "{dtype}", shape = [2], values = [0.5, -448]', [0, 1]) == [0.5, -448]
    drawn = elements(tmp_path, f'dtype = "{dtype}", shape = [999]', range(999))
    assert -1 <= min(drawn) < -0.8 < 0.8 < max(drawn) < 1


@pytest.mark.parametrize("count", [1000, 3_000_000_000])
def test_rising_offsets_go_from_end_to_end_in_uneven_steps(tmp_path, count):
    last = 7 + 100 * (count - 1)
    keys = f'dtype = "int64", shape = [{count}], rising = [7, {last}]'
    assert elements(tmp_path, keys, [0, count - 1]) == [7, last]
    steps = np.diff(elements(tmp_path, keys, range(count - 1000, count)))
    assert 50 <= steps.min() < 70 < 130 < steps.max() <= 150


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('dtype = "int32", shape = [3], values = [1, 2]', "there are 2 values, and the tensor has 3 elements"),
        ('dtype = "int8", shape = [1], values = [200]', "int8 cannot hold 200"),
        ('dtype = "int32", shape = [1], values = [1], fill = 1', "give either fill or values"),
        ('dtype = "int32", shape = [1], values = [1], role = "out"', "starts unwritten"),
        ('dtype = "float32", shape = [4], rising = [0, 9]', "need a tensor of integers"),
        ('dtype = "int32", shape = [4], rising = [9, 0]', "cannot rise from 9 to 0"),
        ('dtype = "int32", shape = [4], rising = [0, "2**31"]', "int32 cannot hold"),
        ('pointers = { dtype = "int32", shape = [4] }', "the key count is missing"),
        ('pointers = { dtype = "int32", shape = [4] }, count = 999', "may have 256 pointers"),
    ],
)
def test_contents_that_do_not_suit_a_tensor_are_refused(tmp_path, keys, problem):
    with pytest.raises(UsageError, match=problem):
        elements(tmp_path, keys, [0])


@pytest.mark.parametrize(
    ("second", "headline"),
    [("[8]", None), ("[7]", "of `rows[1]`, 4 bytes past its end"), ('[8], role = "in"', "which is an input")],
)
def test_a_kernel_reaches_tensors_through_a_table_of_pointers(tmp_path, second, headline):
    role = "" if "role" in second else ', role = "inout"'
    tensors = f'{{ dtype = "float32", shape = [8], role = "out" }}, {{ dtype = "float32", shape = {second}{role} }}'
    path = launch_file(tmp_path, f'pointers = [{tensors}, "nullptr"]').path
    loops = "for (int r = 0; rows[r]; ++r) for (int c = 0; c < 8; ++c) rows[r][c] = 1;"
    (tmp_path / "k.cu").write_text(f"__global__ void k(float** rows) {{ {loops} }}")
    verdict = int64_verdict_of(path)
    assert headline in verdict.text() if headline else verdict.word == "clean"
