"""What would make the shipped operators wrong or slow on a card, as far as it shows without one."""

import functools
import math
import shutil

import numpy as np
import pytest
from running import REPO

import lt_harness as lt
from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.device import Device
from lt_harness.model.builds import BUILDS
from lt_harness.run.discovery.project import operators_in
from lt_harness.run.discovery.suites import collect
from lt_harness.run.workers.calls import call, plan_case
from lt_harness.toolchain.nvrtc import compile_cubin

OPS = operators_in(REPO)
SECTOR_BYTES = 32  # the least that a GPU moves to or from its memory
sim = functools.cache(lambda: open_backend("sim"))


def on_sim(op, *arrays, **params):
    inputs = [sim().load(lt.Given(array).values(0, 0)) for array in arrays]
    (output,) = call(op, Device(sim(), BUILDS["int64"]), inputs, params)
    return sim().elements(output)[()]


def plan(op, *inputs, **params):
    return plan_case(OPS[op], lt.Case(op, inputs, params), BUILDS["int64"])


def edited_operators(folder, file, old, new):
    shutil.copytree(REPO / "ops", folder / "ops")
    text = (folder / "ops" / file).read_text()
    assert text.count(old) == 1, "the kernel has changed, so make the edit anew"
    (folder / "ops" / file).write_text(text.replace(old, new))
    return operators_in(folder)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["hypot", "pow"])
def test_the_largest_answer_stays_finite_when_the_maths_library_errs_as_cudas_may(tmp_path, name, dtype):
    include = '#include "vector_maths.cuh"\n'
    erring = f"#define {name}(x, y) ({name}(x, y) * M(sizeof(M) == 8 ? 1 + 0x1p-52 : 1 + 0x1p-23))\n"
    ops = edited_operators(tmp_path, "elementwise.cu", include, include + erring)
    largest = np.array([np.finfo(dtype).max, np.finfo(dtype).min], dtype)
    ones = np.ones(2, dtype)
    assert on_sim(ops[name], largest, ones).tolist() == (np.abs(largest) if name == "hypot" else largest).tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gpus_hypot_is_accurate_over_the_whole_range(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0.0, -0.0, math.inf, -math.inf, math.nan, 1, limits.max, limits.smallest_normal, limits.smallest_subnormal]
    sizes = 2.0 ** np.arange(limits.minexp - limits.nmant, limits.maxexp - 1)
    x, y = (
        np.concatenate([pairing(edges, len(edges)), sizes * random.uniform(-2, 2, len(sizes))]).astype(dtype)
        for pairing in (np.repeat, np.tile)
    )
    with np.errstate(all="ignore"):
        expected = np.hypot(x, y)
    actual, is_finite = on_sim(OPS["hypot"], x, y), np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    np.testing.assert_array_max_ulp(actual[is_finite], expected[is_finite], 1)


def test_topk_launches_many_blocks_for_any_number_of_long_rows():
    plans = [plan("topk", lt.Random((rows, 2**25)), k=5, ret_typ="value") for rows in range(1, 1100)]
    assert min(planned.launches[0].grid[0] for planned in plans) > 512
    assert max(planned.peak_bytes - rows * 5 * 4 for rows, planned in enumerate(plans, 1)) <= 1024 * 5 * 4


def test_no_kernel_spills_registers_in_one_build_alone():
    """A spill in one build would be read as the cost of its index type.

    Compiling every kernel takes a minute, so this takes those that use the most registers.
    """
    plans = (plan_case(OPS[entry.case.op], entry.case, BUILDS["int64"]) for entry in collect([str(REPO / "suites")]))
    kernels = {launch.kernel for planned in plans for launch in planned.launches}
    kernels = {kernel for kernel in kernels if kernel.source.stem in ("small_k", "normalise", "convolution")}
    assert kernels
    narrow, wide = (
        {kernel for kernel in kernels if compile_cubin(kernel, index_type).use.local_bytes}
        for index_type in ("int32", "int64")
    )
    assert narrow == wide
    # 16 doubles and exp's own needs pass a thread's 64 registers.
    assert [kernel.name for kernel in wide if not kernel.name.startswith("softmax<double")] == []


@pytest.fixture(scope="module")
def softmax_that_numbers_its_stores(tmp_path_factory):
    """Its output says which store of which warp wrote each element. Loads use the same offsets."""
    number = "(blockIdx.x * 32 + (threadIdx.y * blockDim.x + threadIdx.x) / 32) * 16 + j"
    return edited_operators(tmp_path_factory.mktemp("ops"), "normalise.cu", "row.x[j + l] * scale", number)["softmax"]


@pytest.mark.parametrize("shape", [(1, 256, 64), (1, 700, 40), (3, 90, 37), (2, 1000, 3), (1, 9000, 2), (4, 5, 100)])
def test_softmax_off_the_last_axis_is_coalesced(softmax_that_numbers_its_stores, shape):
    stores = on_sim(softmax_that_numbers_its_stores, np.zeros(shape, np.float32), axis=1).ravel()
    sectors = np.arange(stores.size) * stores.itemsize // SECTOR_BYTES
    moved_bytes = len(set(zip(stores, sectors, strict=True))) * SECTOR_BYTES
    assert moved_bytes <= 1.5 * stores.nbytes


def test_a_long_run_of_equal_indices_is_not_added_by_one_thread():
    # A 1 that is added straight to 2^53 is lost, so the loss counts the terms that the first thread added singly.
    grad = np.ones(5000)
    grad[0] = 2**53
    (total,) = on_sim(OPS["take_backward"], grad, np.zeros(5000, np.int64), shape=(1,))
    assert 0 < 2**53 + 4999 - int(total) < 2 * 256


def test_takes_gradient_has_subtotals_for_runs_of_any_length():
    planned = plan("take_backward", lt.Random(2**33), lt.Random(2**33, "int32"), shape=(1,))
    blocks = [launch.grid[0] for launch in planned.launches if launch.kernel.name.startswith("sum_groups")]
    assert blocks == [2**17, 2**9, 2, 1]
