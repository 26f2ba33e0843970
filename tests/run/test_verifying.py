import tracemalloc

import numpy as np
import pytest

import lt_harness as lt
from lt_harness.devices.counting import placeholder
from lt_harness.errors import Fault
from lt_harness.measure.meter import Trace
from lt_harness.model.references import as_tolerance
from lt_harness.run.discovery.project import SHIPPED_ROOT, operators_in
from lt_harness.run.verification.elements import compare
from lt_harness.run.verification.outputs import pair_up, verify_whole

NAN, INF = np.nan, np.inf
POISON = np.array(-1, np.int32).view(np.float32)


def accepts(expected, actual, dtype="float32", tolerance=None):
    try:
        compare((slice(0, 1),), np.array([expected]), np.array([actual], dtype), as_tolerance(tolerance))
    except lt.Mismatch:
        return False
    return True


@pytest.mark.parametrize(
    ("expected", "actual", "options", "right"),
    [
        (100.0, 100.0019, {}, True),
        (100.0, 100.0021, {}, False),
        (0.0, 1.9e-5, {}, False),
        (1e-7, 0.0, {}, False),
        (1e-39, 0.0, {}, True),
        (1e-7, 0.0, {"tolerance": 0.1}, False),
        (1.0, 1.09, {"tolerance": 0.1}, True),
        (0.0, 1.9e-5, {"tolerance": lt.Tolerance(absolute=2e-5)}, True),
        (0.0, 2.1e-5, {"tolerance": lt.Tolerance(absolute=2e-5)}, False),
        (100.0, 100.4, {"tolerance": lt.Tolerance(relative=0, absolute=0.5)}, True),
        (100.0, 101.4, {"tolerance": lt.Tolerance(relative=0.01, absolute=0.5)}, True),
        (100.0, 101.6, {"tolerance": lt.Tolerance(relative=0.01, absolute=0.5)}, False),
        (1.0, 1 + 2e-9, {"dtype": "float64"}, False),
        (1.0, NAN, {}, False),
        (NAN, 1.0, {}, False),
        (NAN, NAN, {}, True),
        (NAN, POISON, {}, False),
        (INF, 3e38, {}, False),
        (INF, -INF, {}, False),
        (1e300, INF, {}, True),
        (0.0, -0.0, {"tolerance": 0}, False),
        (2**24 + 1, 2**24, {}, False),
        (2**32 + 5, 5, {"dtype": "int32"}, False),
        (5, 5, {"dtype": "int32"}, True),
    ],
)
def test_what_counts_as_right(expected, actual, options, right):
    assert accepts(expected, actual, **options) is right


def verify(op, data, actual, **params):
    expected = operators_in(SHIPPED_ROOT)[op].expected([data], params)
    tensor = placeholder(actual.shape, actual.dtype)
    verify_whole(
        pair_up([tensor], expected, lt.Tolerance(), lambda viewed, window: actual.reshape(*viewed.shape)[window])
    )


def test_the_first_wrong_element_is_found_in_bounded_memory():
    size = 2**29
    data = lt.Random(size, "int8").values(0, 0)
    wrong = lt.Random(size, "int8", plant={size - 3_000_000: -5, size - 1: -6}).values(0, 0)
    tracemalloc.start()
    with pytest.raises(Fault, match=f"element {size - 3_000_000:,}.*got -5"):
        verify("relu", data, wrong)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


def test_a_softmax_of_zeros_fails_although_every_right_value_is_tiny():
    with pytest.raises(Fault, match="wrong at"):
        verify("softmax", lt.Random(10**6).values(0, 0), np.zeros(10**6, np.float32))


@pytest.mark.parametrize("fault", [None, "swapped", "repeated"])
@pytest.mark.parametrize("op", ["sort", "argsort"])
def test_long_sorts_are_checked_without_sorting(op, fault):
    data = lt.Random(2**20 + 5000, "float64").values(0, 0)
    answer = getattr(np, op)(data[:], kind="stable")
    at = int(np.flatnonzero(np.diff(np.sort(data[:])))[-1])
    if not fault:
        verify(op, data, answer)
        return
    answer[at : at + 2] = answer[[at + 1, at if fault == "swapped" else at + 1]]
    with pytest.raises(Fault, match="wrong at"):
        verify(op, data, answer)


def test_the_mean_is_weighted_by_time():
    trace = Trace(baseline=10 * 2**20)
    for at, mib in [(0, 10), (9, 10), (9, 110), (9.5, 110), (9.6, 110), (9.7, 110), (10, 110)]:
        trace.add(mib * 2**20, at)
    assert (trace.avg_mib, trace.max_mib) == (pytest.approx(10), 100)


def compare_whole(expected, actual):
    compare(tuple(slice(0, extent) for extent in expected.shape), expected, actual.astype(np.float32), lt.Tolerance())


def test_a_value_near_zero_is_judged_by_its_neighbours_but_a_small_row_is_not():
    expected = np.linspace(-1, 1, 8 * 101).reshape(8, 101)
    expected[3, 50] = 1e-9
    compare_whole(expected, expected + 1e-7)
    expected[5] *= 1e-6
    with pytest.raises(lt.Mismatch) as raised:
        compare_whole(expected, expected * (np.arange(8) != 5)[:, None])
    assert raised.value.position == (5, 0)


def test_large_values_do_not_excuse_small_ones():
    with pytest.raises(lt.Mismatch):
        compare_whole(np.array([1e6] + [1e-6] * 99), np.array([1e6] + [0] * 99))
    with pytest.raises(lt.Mismatch):
        compare_whole(np.array([1e6] * 99 + [1]), np.array([1e6] * 99 + [1.001]))


def test_a_constant_fails_even_if_each_tile_holds_one_element():
    right = 1 + np.linspace(0, 1e-5, 5)
    expected = lt.Expected(right.shape, right.__getitem__, tile=(1,))
    ones = np.ones(5, np.float32)
    with pytest.raises(Fault, match="the output is constant"):
        verify_whole(pair_up([placeholder((5,), ones.dtype)], [expected], lt.Tolerance(), lambda _, part: ones[part]))
