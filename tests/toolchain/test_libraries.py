"""CUB, cuRAND, 8-bit floats and complex numbers give NumPy's values on cpu and sim, and NVRTC takes the same source."""

import struct

import ml_dtypes
import numpy as np
import pytest
from launches import HEADER, verdict_of, write_launch
from running import REPO

from lt_harness import sim
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.errors import CompileError
from lt_harness.model.kernels import Kernel
from lt_harness.toolchain.nvrtc import compile_cubin, curand_folders

CUB, NUMBERS = REPO / "tests/data/cub_algorithms.cu", REPO / "tests/data/number_types.cu"
X = np.random.default_rng(0).integers(-90, 90, 256, dtype=np.int32)
DESCENDING_ORDER = np.argsort(-X, kind="stable")
CUB_ROWS = {
    "scans": [
        *[1000 + X.sum() + X.cumsum()] * 3,
        np.maximum.accumulate(X),
        X.reshape(4, 16, 4).cumsum(axis=1),
        X.reshape(2, 32, 4).cumsum(axis=1) - X.reshape(2, 32, 4),
        2_000_000_000 + np.arange(64).repeat(4),
    ],
    "exchanges": [
        X.reshape(4, 64).T,
        X[::-1],
        X.reshape(2, 32, 4).transpose(0, 2, 1),
        np.where(np.arange(256) < 200, X, -1),
        np.where(np.arange(256) < 99, X, 0),
        [1, *(X[:-1] > X[1:])],
    ],
    "sorts": [np.sort(X), *[DESCENDING_ORDER] * 3, -np.sort(-X), -np.sort(-X.reshape(2, 128))],
}
FLOAT8 = {
    f"float8<__nv_fp8_{name}, __nv_fp8x2_{name}, __nv_fp8x4_{name}, __NV_{name.upper()}>": dtype
    for name, dtype in (("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2))
}
COMPLEX = [f"complex_functions<{library}::complex<double>>" for library in ("thrust", "cuda::std")]
ON_BOTH = pytest.mark.parametrize("device", ["cpu", "sim"])


def output(device, kernel, x, shape, threads, blocks=1):
    y = np.zeros(shape, x.dtype)
    geometry = (blocks, 1, 1), (threads, 1, 1)
    if device == "sim":
        buffers = [sim.VirtualBuffer.over(each.ctypes.data, each.nbytes // 4, np.dtype("int32")) for each in (x, y)]
        arguments = [struct.pack("Q", buffer.address) for buffer in buffers]
        launch = sim.PackedLaunch(sim.load_program(kernel, "int64"), *geometry, arguments)
        assert not sim.simulate(launch, sim.Goal.VALUES, seed=0).findings
    else:
        native = load_cpu_kernel(kernel, "int64", serial=device == "serial")
        native.run(*geometry, 0, [struct.pack("Q", each.ctypes.data) for each in (x, y)], 1)
    return y


@ON_BOTH
@pytest.mark.parametrize("name", CUB_ROWS)
def test_cub(name, device):
    expected = np.array([np.ravel(row) for row in CUB_ROWS[name]])
    np.testing.assert_array_equal(output(device, Kernel(CUB, name), X, expected.shape, 64), expected)


def test_one_thread_is_a_whole_collective_where_cpu_runs_a_kernel_serially():
    assert output("serial", Kernel(CUB, "total"), X, 2, 1).tolist() == [X.sum(), X[0]]


@ON_BOTH
@pytest.mark.parametrize("name", FLOAT8)
@np.errstate(all="ignore")
def test_float8_rounds_each_value_and_each_tie(name, device):
    dtype = FLOAT8[name]
    values = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    largest = np.float32(ml_dtypes.finfo(dtype).max)
    ties = (values + np.roll(values, 1)) / 2
    beyond = np.geomspace(largest, 1.2 * largest, 252, dtype=np.float32)
    beside = [np.nextafter(ties, np.float32(way)) for way in (np.inf, -np.inf)]
    x = np.concatenate([values, ties, *beside, beyond, np.float32([np.inf, -np.inf, 1e-40, -3e38])])

    def saturated(numbers):
        return np.clip(numbers.astype(np.float32), -largest, largest).astype(dtype)

    columns = [saturated(x), x.astype(dtype), saturated(x), saturated(x), saturated(x.astype(np.float16))]
    columns += [saturated(x.astype(ml_dtypes.bfloat16)), np.tile(values, 5), saturated(np.arange(x.size) % 256 - 128)]
    expected = np.array([column.astype(np.float32) for column in columns]).T
    np.testing.assert_array_equal(output(device, Kernel(NUMBERS, name), x, expected.shape, 256, blocks=5), expected)


def complex_pairs():
    z = np.random.default_rng(0).normal(scale=2, size=64).view(np.complex128)
    return z, z[np.arange(32) ^ 1]


@ON_BOTH
@pytest.mark.parametrize("name", COMPLEX)
def test_complex_functions(name, device):
    z, w = complex_pairs()
    columns = [2 * (z + w), z - w, z * w, z / w, 1 / z, z.conj(), abs(z), np.angle(z), abs(z) ** 2]
    columns += [np.exp(z), np.log(z), np.log10(z), np.sqrt(z), z**w]
    names = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    expected = np.array([*columns, *(getattr(np, name)(z) for name in names.split())]).T
    np.testing.assert_allclose(output(device, Kernel(NUMBERS, name), z, expected.shape, 32), expected, rtol=1e-12)


@ON_BOTH
def test_cu_complex(device):
    z, w = complex_pairs()
    expected = np.array([(z - w) / (z + w), z * w.conj() + w, abs(z) + 1j * w.imag, z * 1j]).T
    np.testing.assert_allclose(output(device, Kernel(NUMBERS, "complex_in_c"), z, (32, 4), 32), expected, rtol=1e-6)


@pytest.mark.parametrize("kernel", [Kernel(CUB, "sorts"), *(Kernel(NUMBERS, name) for name in (*FLOAT8, *COMPLEX))])
def test_nvrtc_takes_them(kernel):
    assert len(compile_cubin(kernel, "int64").parameters) == 2


PYTORCH_TYPES = """#include <c10/util/complex.h>
template <class T> __global__ void narrow(const float* x, float* y) { y[threadIdx.x] = T(x[threadIdx.x]); }
__global__ void turn(const c10::complex<double>* x, c10::complex<double>* y) {
  y[threadIdx.x] = std::exp(x[threadIdx.x]) * std::conj(x[threadIdx.x]) + std::abs(x[threadIdx.x]);
}
"""


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_pytorchs_float8_in_a_launch_file(tmp_path, name):
    (tmp_path / "k.cu").write_text(PYTORCH_TYPES)
    sizes = np.geomspace(2**-20, 2**17, 125)
    x = np.float32([*sizes, *-sizes, 0, -0.0, np.nan, np.inf, -np.inf, 240])
    saturated = np.clip(x, -448, 448) if name == "e4m3fn" else x
    expected = saturated.astype(getattr(ml_dtypes, f"float8_{name}")).astype(np.float32)
    kernel = Kernel(tmp_path / "k.cu", f"narrow<c10::Float8_{name}>")
    np.testing.assert_array_equal(output("sim", kernel, x, 256, 256), expected)


def test_pytorchs_complex_in_a_launch_file(tmp_path):
    (tmp_path / "k.cu").write_text(PYTORCH_TYPES)
    z, _ = complex_pairs()
    actual = output("sim", Kernel(tmp_path / "k.cu", "turn"), z, 32, 32)
    np.testing.assert_allclose(actual, np.exp(z) * z.conj() + abs(z), rtol=1e-12)


DRAWS = REPO / "tests/data/random_draws.cu"
WORD = 2**32
SEED, SUBSEQUENCE, OFFSET = 0xFEDC_BA98_7654_3210, 3 * WORD - 2, 4 * WORD - 5  # both counters carry on the way


def philox(counter, key):
    a, b, c, d = (counter >> shift & WORD - 1 for shift in (0, 32, 64, 96))
    for step in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        keys = (key + step * 0x9E3779B9) % WORD, (key // WORD + step * 0xBB67AE85) % WORD
        a, b, c, d = second // WORD ^ b ^ keys[0], second % WORD, first // WORD ^ d ^ keys[1], first % WORD
    return a, b, c, d


def draws(seed, subsequence, offset, count):
    return [philox(subsequence << 64 | at // 4, seed)[at % 4] for at in range(offset, offset + count)]


def words(device, state):
    return output(device, Kernel(DRAWS, f"words<{state}>"), np.uint64([SEED, SUBSEQUENCE, OFFSET]), (4, 8), 4)


@ON_BOTH
def test_curands_philox_and_its_skipping(device):
    assert philox(0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)  # Random123's known answer
    rows = [draws(SEED, SUBSEQUENCE + thread, OFFSET + thread, 6) for thread in range(4)]
    assert words(device, "curandStatePhilox4_32_10_t").tolist() == [[*row, *row[4:]] for row in rows]


def test_xorwows_draws_differ_and_skipping_is_the_same_as_drawing():
    drawn = words("sim", "curandState")
    assert np.unique(drawn).size == 24 and (drawn[:, 4:6] == drawn[:, 6:]).all()


def fractions(bits, is_double=False):
    if is_double:
        return ((bits[::2] ^ bits[1::2] << 21) + 0.5) / 2**53
    return (bits + 0.5) / WORD


def normals(uniform):
    radius, angle = np.sqrt(-2 * np.log(uniform[::2])), 2 * np.pi * uniform[1::2]
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]).ravel()


@ON_BOTH
def test_curands_distributions(device):
    for thread, row in enumerate(output(device, Kernel(DRAWS, "distributions"), np.zeros(1), (4, 30), 4)):
        bits = np.array(draws(7, 0, thread, 38))
        uniform = [*fractions(bits[4:9]), (bits[9] + 1) / WORD, *fractions(bits[10:14], True)]
        normal = [*normals(fractions(bits[14:22])), *normals(fractions(bits[22:34], True))]
        assert row[:4].tolist() == bits[:4].tolist()
        expected = [*uniform, *normal, *np.exp(1 + 2 * normals(fractions(bits[34:])))]
        np.testing.assert_allclose(row[4:], expected, rtol=1e-5, atol=1e-5)


SAMPLER = """#include <curand_kernel.h>
__global__ void k(const float* x, float* y, uint32_t n) {{
  {state} state;
  curand_init(0xfedcba9876543210, {subsequence}, 6, &state);
  y[TID] = x[curand(&state) % n] + x[int((n - 1) * curand_uniform(&state))] + curand_normal(&state);
}}"""


@pytest.mark.parametrize(
    ("state", "subsequence", "blocks", "kinds"),
    [
        ("curandStatePhilox4_32_10_t", "blockIdx.x * blockDim.x + threadIdx.x", 20_000_000, ["repeated-draws"]),
        ("curandStatePhilox4_32_10_t", "blockIdx.x * blockDim.x + threadIdx.x", 16_000_000, []),
        ("curandState", "uint32_t(TID)", 20_000_000, ["repeated-draws"]),
        ("curandState", "TID", 20_000_000, []),
    ],
)
def test_only_a_subsequence_that_passes_its_32_bits_is_found(tmp_path, state, subsequence, blocks, kinds):
    source = SAMPLER.format(state=state, subsequence=subsequence)
    sizes = {"blocks": [blocks], "n": [1_000_000]}
    verdict = verdict_of(write_launch(tmp_path, source, "blocks", 256, "f32[n]; f32[blocks, 256] out; n", sizes))
    found = [(each["kind"], each["line"]) for each in verdict.json()["findings"]]
    assert found == [(kind, HEADER.count("\n") + 4) for kind in kinds], verdict.text()
    assert kinds or (verdict.word, verdict.json()["excused"]) == ("clean", []), verdict.text()


def test_nvrtc_takes_nvidias_curand_or_says_where_to_get_it():
    kernel = Kernel(DRAWS, "distributions")
    if curand_folders():
        assert len(compile_cubin(kernel, "int64").parameters) == 2
    else:
        with pytest.raises(CompileError, match="pip install nvidia-curand"):
            compile_cubin(kernel, "int64")


def test_pytorchs_philox_state_in_a_launch_file(tmp_path):
    (tmp_path / "k.cu").write_text(
        "#include <ATen/cuda/CUDAGraphsUtils.cuh>\n"
        "__global__ void k(const at::PhiloxCudaState* x, long* y) {\n"
        "  *y = std::get<1>(at::cuda::philox::unpack(*x));\n}"
    )
    assert output("sim", Kernel(tmp_path / "k.cu", "k"), np.int64([5, 8]), 1, 1) == 8
