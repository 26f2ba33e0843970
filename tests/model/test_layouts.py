"""Views of inputs against NumPy's own, and the inputs that are normal, distinct or rising."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import lt_harness as lt


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.data())
def test_a_view_has_the_elements_and_the_gaps_of_numpys(data):
    shape = data.draw(arrays.array_shapes(max_dims=3, max_side=6))
    whole = np.arange(np.prod(shape)).reshape(shape)
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    index = tuple(
        slice(part.start, part.stop, abs(part.step or 1)) if isinstance(part, slice) else part
        for part in (index if isinstance(index, tuple) else (index,))
    )
    axes = data.draw(st.permutations(range(np.ndim(whole[index]))))
    view, expected = lt.Given(whole)[index].transpose(*axes), np.transpose(whole[index], axes)
    np.testing.assert_array_equal(view.values(0, 0)[()], expected, strict=True)
    assert np.flatnonzero(view.layout.covers(whole.ravel())).tolist() == sorted(expected.ravel())
    assert view.layout.positions(expected.ravel()).tolist() == list(range(expected.size))


def test_a_view_with_gaps_is_reshaped_only_where_strides_can_say_it():
    view = lt.Random((4, 3, 12))[:, 0]
    assert view.reshape(2, 2, 3, 4).layout.strides == (72, 36, 4, 1)
    with pytest.raises(ValueError, match="cannot reshape"):
        view.reshape(48)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_normal_values_have_their_mean_and_spread_past_the_table(dtype):
    values = lt.Normal(2**33, dtype, mean=1, std=2).values(0, 0)[2**32 : 2**32 + 50_000].astype("f8")
    assert (values.mean(), values.std()) == pytest.approx((1, 2), abs=0.05)
    assert np.mean(abs(values - 1) > 4) == pytest.approx(0.045, abs=0.02)


@pytest.mark.parametrize(
    ("dtype", "bounds"), [("int64", (-(2**63), 2**63 - 1)), ("int8", (-100, 99)), ("bfloat16", (-1, 1)), ("f4", (0, 1))]
)
def test_distinct_values_are_shuffled_and_reach_both_ends(dtype, bounds):
    values = lt.Distinct(200, dtype, range=bounds).values(0, 0)[:].tolist()
    assert (len(set(values)), min(values), max(values)) == (200, *bounds)
    assert values != sorted(values)


def test_rising_values_go_from_end_to_end_in_uneven_steps():
    values = lt.Rising(50, "int64", range=(0, 2**33)).values(0, 0)[:]
    assert (values[0], values[-1]) == (0, 2**33)
    assert 0 <= np.diff(values).min() < np.diff(values).max() / 2


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lt.Distinct(200, "bfloat16", range=(1, 2)), "only 129 distinct"),
        (lambda: lt.Rising(2**25, "int64", range=(0, 9)), "makes up to"),
        (lambda: lt.Random(3, "float8_e4m3fn", range=(0, 500)), "cannot hold 500"),
        (lambda: lt.Random(10).as_strided((3, 3), (4, 1)), "reaches element 10 of only 10"),
        (lambda: lt.operator(reference=abs, split=[0, [1]]), "for each output"),
    ],
)
def test_what_cannot_be_made_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()
