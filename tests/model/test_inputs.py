import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lt_harness as lt
from lt_harness.devices.cpu.backend import CpuBackend
from lt_harness.model.lazy import TABLE_SIZE

SHAPE = (7, 331, 1013)
SPEC = lt.Random(SHAPE, "int32", range=(0, 2**31 - 1), plant={0: -1, TABLE_SIZE + 5: -2, -1: -3})


@pytest.fixture(scope="module")
def lazy_and_loaded():
    lazy, backend = SPEC.values(3, 0), CpuBackend()
    tensor = backend.load(lazy)
    return lazy, backend.read(tensor, tuple(slice(0, extent) for extent in SHAPE)).copy()


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.tuples(*(st.lists(st.integers(0, extent), min_size=2, max_size=2).map(sorted) for extent in SHAPE)))
def test_any_window_equals_what_the_device_holds(lazy_and_loaded, bounds):
    lazy, loaded = lazy_and_loaded
    window = tuple(slice(*pair) for pair in bounds)
    np.testing.assert_array_equal(lazy[window], loaded[window])


def test_single_elements_and_planted_values(lazy_and_loaded):
    lazy, loaded = lazy_and_loaded
    positions = np.array([[0, TABLE_SIZE + 5], [lazy.size - 1, 2_000_000]])
    assert lazy.at(positions).tolist() == [[-1, -2], [-3, loaded.ravel()[2_000_000]]]
    with pytest.raises(IndexError):
        lazy.at(np.array([lazy.size]))


@pytest.mark.parametrize("wrap", [2**24, 2**30, 2**31, 2**32])
def test_a_wrapped_offset_lands_on_other_values(wrap):
    values = lt.Random(5_000_000_000, "int8").values(0, 0)
    assert (values[wrap : wrap + 10_000] == values[:10_000]).mean() < 0.05


def test_values_depend_on_seed_and_input_number_and_on_nothing_else():
    def first(seed, position, size=100):
        return lt.Random(size).values(seed, position)[:100].tolist()

    assert first(0, 0) == first(0, 0, 10**10)
    assert first(0, 0) not in (first(1, 0), first(0, 1))
    # A failure's seed must mean the same on every machine and with every NumPy.
    far = lt.Random(2**33).values(0, 0)[2**32 : 2**32 + 9000]
    assert hashlib.sha256(far).hexdigest()[:16] == "ad80c0a6ac7242d5"


@pytest.mark.parametrize("bounds", [(-5, 5), (0, 2**40), (-(2**63), 2**63 - 1)])
def test_whole_numbers_reach_both_ends(bounds):
    values = lt.Random(50, "int64", range=bounds).values(0, 0)[:]
    assert (values.min(), values.max()) == bounds


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lt.Random(4, "int8", range=(0, 200)), "int8 cannot hold 200"),
        (lambda: lt.Random(4, plant={4: 1}), "position 4 of 4"),
        (lambda: lt.Random((2, -1)), "negative"),
        (lambda: lt.Random(4, "complex64"), "not supported"),
    ],
)
def test_impossible_inputs_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize(
    ("option", "value"),
    [("timeout", 0), ("timeout", np.nan), ("tolerance", np.inf), ("devices", ["gpu"]), ("devices", "cuda")],
)
def test_a_case_that_could_never_run_or_never_fail_is_refused(option, value):
    with pytest.raises(ValueError, match=option):
        lt.Case("abs", [lt.Random(4)], **{option: value})
