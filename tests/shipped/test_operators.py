"""What the suites cannot say about the shipped operators: exact answers, bytes, errors and accuracy."""

import functools
import math

import numpy as np
import pytest
from running import DEVICE, REPO

import lt_harness as lt
from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.device import Device
from lt_harness.errors import Refused
from lt_harness.model.builds import BUILDS
from lt_harness.run.discovery.modules import load_module
from lt_harness.run.discovery.project import operators_in
from lt_harness.run.discovery.suites import collect
from lt_harness.run.workers.calls import call, plan_case

OPS = operators_in(REPO)
DOMAINS = load_module(REPO / "suites/_common.py", REPO).DOMAINS
FUNCTIONS = load_module(REPO / "ops/elementwise.py", REPO).TABLE
NAN, INF = math.nan, math.inf
backend = functools.cache(lambda: open_backend(DEVICE))


def compute(op, *arrays, build="int64", **params):
    inputs = [backend().load(lt.Given(array).values(0, 0)) for array in arrays]
    outputs = call(OPS[op], Device(backend(), BUILDS[build]), inputs, params)
    return [backend().elements(output)[()] for output in outputs]


def plan(op, *inputs, build="int64", **params):
    return plan_case(OPS[op], lt.Case(op, inputs, params), BUILDS[build])


def test_every_operator_has_unit_cases_and_nightly_ones_past_2p32():
    unit, nightly = (collect([str(REPO / "suites" / suite)]) for suite in ("unit", "nightly"))
    assert {entry.case.op for entry in unit} == set(OPS)
    sizes = [(entry.case.op, plan_case(OPS[entry.case.op], entry.case, BUILDS["int64"]).elements) for entry in nightly]
    assert {op for op, elements in sizes if elements > 2**32} == set(OPS)


def test_topk_ranks_nan_highest_and_gives_ties_to_the_lower_index():
    data = np.array([1, NAN, 3, 3, -0.0, 0.0, INF], np.float32)
    assert compute("topk", data, k=7)[0].tolist() == [1, 6, 2, 3, 0, 4, 5]
    assert compute("topk", data, k=7, is_ascend=True)[0].tolist() == [4, 5, 0, 2, 3, 6, 1]


@pytest.mark.parametrize(("build", "dtype"), [("int32", "int32"), ("int64", "int64"), ("auto", "int64")])
def test_indices_have_the_builds_width(build, dtype):
    for op in ("topk", "argsort", "argmax"):
        assert compute(op, np.ones((2, 3), np.float32), build=build)[0].dtype == dtype


@pytest.mark.parametrize(("build", "width"), [("int32", 4), ("int64", 8)])
@pytest.mark.parametrize("shape", [(1200, 500), (600, 300_096), (10**6, 20)])
def test_small_k_over_many_rows_needs_no_workspace(build, width, shape):
    planned = plan("topk", lt.Random(shape), k=5, ret_typ="both", build=build)
    assert planned.peak_bytes == shape[0] * 5 * (4 + width)
    assert planned.launches[0].shared_bytes % (5 * (4 + width)) == 0 < planned.launches[0].shared_bytes


def total_in_groups(terms, start, span):
    """Adds one run as the docs say. It begins at `start` among the sorted indices, and `span` is the largest group."""

    def addends(terms, start, span):
        if span == 1:
            return list(terms)
        first, last = -start % span, len(terms) - (start + len(terms)) % span
        if first >= last:
            return addends(terms, start, span // 256)
        groups = [total_in_groups(terms[at : at + span], 0, span // 256) for at in range(first, last, span)]
        return [*addends(terms[:first], start, span // 256), *groups, *addends(terms[last:], 0, span // 256)]

    return functools.reduce(np.add, addends(terms, start, span))


def test_takes_gradient_has_the_same_bits_every_time():
    random = np.random.default_rng(0)
    counts = [3, 253, 256, 255, 700, 140_000, 1, 604]  # runs that begin and end on, beside and far from a group's edge
    indices = random.permutation(np.repeat(np.arange(len(counts)), counts))
    grad = random.normal(size=(2, len(indices), 3)) * 10.0 ** random.integers(-9, 9, (2, len(indices), 1))
    runs = [grad[:, indices == slot].swapaxes(0, 1) for slot in range(len(counts))]
    expected = np.stack([total_in_groups(run, sum(counts[:slot]), 256**2) for slot, run in enumerate(runs)], axis=1)
    assert compute("take_backward", grad, indices, shape=expected.shape, axis=1)[0].tobytes() == expected.tobytes()


def test_auto_is_narrow_up_to_the_limit_and_wide_past_it():
    def planned(size, build):
        return plan("topk", lt.Random(size, "int8"), k=100, build=build)

    assert {launch.index_type for launch in planned(2**31 - 1, "auto").launches} == {"int32"}
    assert {launch.index_type for launch in planned(2**31, "auto").launches} == {"int64"}
    with pytest.raises(Refused):
        planned(2**31, "int32")


def test_auto_has_int32s_workspace_and_widens_for_an_output_alone():
    inputs = lt.Random((10**5, 4)), lt.Random(10**5, "int64")
    peaks = {build: plan("take_backward", *inputs, shape=(9, 4), build=build).peak_bytes for build in BUILDS}
    assert peaks["auto"] == peaks["int32"] < peaks["int64"]
    (launch,) = plan("add", lt.Random((2**16, 1)), lt.Random(2**15), build="auto").launches
    assert launch.index_type == "int64"


@pytest.mark.parametrize(
    ("op", "inputs", "params", "words"),
    [
        ("topk", [lt.Random(4)], {"k": 5}, "only 4 elements"),
        ("topk", [lt.Random(2**24 + 2)], {"dtype": "float32"}, "holds indices up to 16,777,216"),
        ("topk", [lt.Random(2**31 + 1)], {"dtype": "int32"}, "holds indices up to 2,147,483,647"),
        ("topk", [lt.Random(4)], {"axis": 1}, "axis 1 does not exist"),
        ("take", [lt.Random(0), lt.Random(1, "int32")], {}, "empty axis"),
        ("take", [lt.Random(3), lt.Random(1, "int32")], {"mode": "raise"}, "'clip' or 'wrap'"),
        ("transpose", [lt.Random((1,) * 9)], {}, "up to 8 axes"),
        ("transpose", [lt.Random((2, 3))], {"axes": (0, 0)}, "not a permutation"),
        ("add", [lt.Random(3), lt.Random(4)], {}, "do not broadcast"),
        ("max", [lt.Random(0)], {}, "no maximum"),
        ("reshape", [lt.Random(2**32 + 16)], {"shape": (16,)}, "cannot view 4,294,967,312 elements"),
    ],
)
def test_bad_parameters_are_refused(op, inputs, params, words):
    with pytest.raises(ValueError, match=words):
        plan(op, *inputs, **params)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_elementwise_accuracy_is_as_documented(function, dtype):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    edges = [0.0, -0.0, INF, -INF, NAN, 1, -1, 2, -2, 0.5, limits.max, limits.min, limits.smallest_subnormal]
    scattered = random.normal(size=4000) * 10 ** random.uniform(-20, 3, 4000)
    if function.name == "tgamma":  # below this, SciPy's results flush to zero
        scattered = scattered[scattered > -170]
    operands = [
        np.concatenate(
            [pairing(edges, len(edges)), random.permutation(scattered), random.uniform(*DOMAINS[function.name], 20_000)]
        ).astype(dtype)
        for pairing in (np.repeat, np.tile)[: function.operands]
    ]
    (actual,) = compute(function.name, *operands)
    with np.errstate(all="ignore"):
        expected = function.reference(*(operand.astype(np.float64) for operand in operands)).astype(dtype)
        is_special = ~np.isfinite(expected) | (expected == 0)
        # lgamma has zeros, and is far from exact beside them in every library.
        magnitude = np.maximum(np.abs(expected), 1 if function.name == "lgamma" else 0).astype(dtype)
        errors = np.abs(actual.astype(np.float64) - expected) / np.maximum(
            magnitude - np.nextafter(magnitude, 0), limits.smallest_subnormal
        )
    np.testing.assert_array_equal(actual[is_special], expected[is_special])
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    gamma = {("lgamma", "float64"): 64, ("tgamma", "float64"): 2048}.get((function.name, dtype), 16)
    assert errors[~is_special].max() <= (0 if function.exact else gamma if "gamma" in function.name else 5)
