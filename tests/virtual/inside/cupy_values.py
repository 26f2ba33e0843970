"""Small CuPy arrays have real values, and large ones keep their range. test_cupy.py runs this on the virtual GPU."""

import cupy as cp
import numpy as np
import pytest
from cupyx import jit

from lt_harness.virtual.contents import Fill, FloatRange, Range, Sequence, Unknown
from lt_harness.virtual.cupy.views import ArrayView

LARGE = 2**28
MATRIX = np.random.default_rng(0).standard_normal((6, 40)).astype(np.float32)
WORDS = np.array([2**31 - 1, 300, -5, 7], np.int32)


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, x: (x.T * 2 + 1)[::2] > x[0, :6],
        lambda xp, x: xp.exp(x).sum(1),  # CUB's would fail unseen
        lambda xp, x: xp.cumsum(x),
        lambda xp, x: xp.concatenate((x[:, :1].copy(), x[:, 1:2].copy()) * 10, 1),  # through a table of addresses
        lambda xp, x: xp.tanh(xp.broadcast_to(x, (300, 6, 40))).transpose(1, 2, 0).max(1),  # NumPy stands in
        lambda xp, x: (xp.broadcast_to(x, (300, 6, 40)) > 0).sum((0, 2)),
        lambda xp, x: x[x > 0],
        lambda xp, x: x.astype(xp.float16) * xp.arange(40, dtype=xp.float16),
        lambda xp, x: xp.sort(x, axis=1),
        lambda xp, x: xp.argsort(x[0]),
        lambda xp, x: x @ x.T,
        lambda xp, x: x.reshape(2, 3, 40) @ x.reshape(2, 40, 3),
        lambda xp, x: xp.asfortranarray(x),
        lambda xp, x: xp.fft.rfft2(x),
        lambda xp, x: xp.fft.ifft(x + 1j),
        lambda xp, x: xp.linalg.solve(x[:, :6], x[:, 6]),
        lambda xp, x: xp.square(xp.asarray(WORDS)),  # wraps, as NumPy's does
        lambda xp, x: (xp.asarray(WORDS) + 1).astype(xp.uint8),
    ],
)
def test_the_values_are_numpys(compute):
    actual, expected = compute(cp, cp.asarray(MATRIX)).get(), compute(np, MATRIX)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def test_the_accelerators_cannot_be_turned_on_again():
    cp._core.set_routine_accelerators(["cub"])
    assert float(cp.asarray(MATRIX).sum()) == pytest.approx(MATRIX.sum(), abs=1e-3)


def test_random_numbers_have_their_distribution_and_follow_the_seed():
    generator = cp.random.default_rng(1)
    assert generator.random(4000).get().mean() == pytest.approx(0.5, abs=0.03)
    assert generator.poisson(3.0, 4000).get().mean() == pytest.approx(3, abs=0.15)
    assert set(generator.integers(2, 5, 200).tolist()) == {2, 3, 4}
    first, again = (cp.random.RandomState(7).randn(4000).get() for _ in range(2))
    assert (first == again).all() and first.std() == pytest.approx(1, abs=0.05)
    assert set(cp.random.randint(-1, 2, 200).tolist()) == {-1, 0, 1}


def test_a_module_has_templates_variables_and_its_own_typedefs():
    module = cp.RawModule(
        code="""
        typedef long int64_t;
        __constant__ int step;
        template <class T> __global__ void count(T* out) { out[threadIdx.x] = int64_t(threadIdx.x) * step + START; }
        """,
        options=("-D START=10",),
        name_expressions=["count<double>"],
    )
    cp.ndarray(1, cp.int32, module.get_global("step")).set(np.array([3], np.int32))
    out = cp.empty(4)
    module.get_function("count<double>")((1,), (4,), (out,))
    assert out.tolist() == [10, 13, 16, 19]
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="NOT_FOUND"):
        module.get_function("absent")


def test_a_mistake_in_the_source_raises_what_cupy_raises():
    with pytest.raises(cp.cuda.compiler.CompileException, match="undefined"):
        cp.RawKernel('extern "C" __global__ void wrong() { nothing(); }', "wrong").compile()


@jit.rawkernel()
def doubled(x, out):
    out[jit.threadIdx.x] = 2 * x[jit.threadIdx.x]


@cp.fuse()
def low_byte_of_square(x):
    return (x * x).astype(cp.uint8)


def test_kernels_that_are_written_in_python():
    out = cp.empty(40, cp.float32)
    doubled[1, 40](cp.asarray(MATRIX[0]), out)
    np.testing.assert_array_equal(out.get(), 2 * MATRIX[0])
    np.testing.assert_array_equal(low_byte_of_square(cp.asarray(WORDS)).get(), (WORDS * WORDS).astype(np.uint8))


def contents(array):
    return ArrayView.of(array).summary().contents


def test_large_arrays_take_no_memory_and_keep_their_range():
    int32, int64 = np.dtype("i4"), np.dtype("i8")
    assert contents(cp.full(LARGE, 7, cp.int32) * 3) == Fill(np.int32(21).tobytes())
    assert contents(2 * cp.arange(LARGE) + 1) == Sequence(int64, 1, 2)
    assert contents(cp.random.randint(5, 100, LARGE, dtype=cp.int32)) == Range(int32, 5, 99)
    assert contents(cp.arange(LARGE) % 1000) == Range(int64, 0, 999)
    assert isinstance(contents(cp.random.rand(LARGE)), FloatRange)
    assert contents((cp.random.rand(LARGE) * 50).astype(cp.int32)) == Range(int32, 0, 49)
    assert contents(cp.cumsum(cp.full(LARGE, 3))) == Sequence(int64, 3, 3)
    assert contents(cp.random.randn(LARGE).astype(cp.int32)) == Unknown()
    assert contents(cp.arange(LARGE, dtype=cp.int32) * 100) != Sequence(int32, 0, 100)  # it wraps
    assert cp.arange(LARGE)[-3::2].tolist() == [LARGE - 3, LARGE - 1]
    assert cp.arange(LARGE)[:: LARGE // 2].tolist() == [0, LARGE // 2]


def test_the_pool_keeps_its_own_figures():
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        assert cp.cuda.get_allocator() == pool.malloc
        cp.empty(5000, cp.uint8)
        kept = cp.empty(1, cp.uint8)
    assert (pool.used_bytes(), pool.total_bytes(), kept.data.mem.size) == (512, 5120, 1)
    pool.set_limit(6000)
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        pool.malloc(5000)


def test_the_card_is_the_chosen_one():
    properties = cp.cuda.runtime.getDeviceProperties(0)
    assert (properties["name"], properties["maxGridSize"][1]) == (b"NVIDIA A100-SXM4-80GB", 65535)
    assert (cp.cuda.Device().compute_capability, cp.cuda.Device().attributes["MultiProcessorCount"]) == ("80", 108)


def test_any_byte_but_zero_is_true():
    truths = cp.array([0, 1, 4, -2], cp.int8).view(bool)
    assert (truths + cp.zeros(4, cp.complex64)).real.tolist() == [0, 1, 1, 1]
