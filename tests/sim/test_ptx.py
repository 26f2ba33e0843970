"""Inline PTX and 128-bit integers compute what their definitions say. Each expected value is worked out in Python."""

import struct

import ml_dtypes
import numpy as np
import pytest

from lt_harness import sim
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.model.kernels import Kernel

WORD, LANES = 2**32, 32


def signed(value, bits=32):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def permuted(a, b, c):
    chosen = [((b << 32 | a) >> 8 * (c >> 4 * n & 7) & 255, c >> 4 * n & 8) for n in range(4)]
    return sum(((byte >> 7) * 255 if copies_sign else byte) << 8 * n for n, (byte, copies_sign) in enumerate(chosen))


def by_table(table):
    return lambda a, b, c: sum(
        (table >> (4 * (a >> n & 1) + 2 * (b >> n & 1) + (c >> n & 1)) & 1) << n for n in range(32)
    )


def extracted(a, start, length, is_signed):
    sign = a >> min(start + length - 1, 31) & 1 if is_signed and length else 0
    return sum((a >> start + n & 1 if n < length and start + n < 32 else sign) << n for n in range(32))


def inserted(a, b, start, length):
    mask = (1 << length) - 1 << start
    return b & ~mask | a << start & mask


# %0 is the result, and %1 to %3 are a, b and c.
INTEGERS = {
    "mad.lo.s32 %0, %1, %2, %3;": lambda a, b, c: a * b + c,
    "mul.hi.s32 %0, %1, %2;": lambda a, b, c: signed(a) * signed(b) >> 32,
    "mad.hi.u32 %0, %1, %2, 0x10;": lambda a, b, c: (a * b >> 32) + 16,
    "add.sat.s32 %0, %1, %2;": lambda a, b, c: min(max(signed(a) + signed(b), -(2**31)), 2**31 - 1),
    "min.s32 %0, %1, -5;": lambda a, b, c: min(signed(a), -5),
    "rem.u32 %0, %1, 77;": lambda a, b, c: a % 77,
    "abs.s32 %0, %1;": lambda a, b, c: abs(signed(a)),
    "{ .reg .u32 t; add.cc.u32 t, %1, %2; addc.u32 %0, %3, 0; }": lambda a, b, c: c + (a + b >> 32),
    "{ .reg .u32 t; sub.cc.u32 t, %1, %2; subc.u32 %0, %3, 0; }": lambda a, b, c: c - (a < b),
    "{ .reg .s64 w; mul.wide.s32 w, %1, %2; mov.b64 {_, %0}, w; }": lambda a, b, c: signed(a) * signed(b) >> 32,
    "{ .reg .b16 h<2>; mov.b32 {h0, h1}, %1; mov.b32 %0, {h1, h0}; }": lambda a, b, c: a << 16 | a >> 16,
    "and.b32 %0, %2, 63; shr.s32 %0, %1, %0;": lambda a, b, c: signed(a) >> (b & 63),
    "and.b32 %0, %2, 63; shl.b32 %0, %1, %0;": lambda a, b, c: a << (b & 63),
    "shf.l.wrap.b32 %0, %1, %2, %3;": lambda a, b, c: (b << 32 | a) << (c & 31) >> 32,
    "shf.r.clamp.b32 %0, %1, %2, %3;": lambda a, b, c: (b << 32 | a) >> min(c, 32),
    "prmt.b32 %0, %1, %2, %3;": permuted,
    "prmt.b32 %0, %1, %2, 0xb250;": lambda a, b, c: permuted(a, b, 0xB250),
    "prmt.b32.f4e %0, %1, %2, %3;": lambda a, b, c: (b << 32 | a) >> 8 * (c & 3),
    **{
        f"lop3.b32 %0, %1, %2, %3, {table};": by_table(table) for table in (0, 0x1B, 0x6A, 0x96, 0xCA, 0xE8, 0xEA, 0xFE)
    },
    "and.b32 %0, %2, 63; bfe.u32 %0, %1, %0, 9;": lambda a, b, c: extracted(a, b & 63, 9, False),
    "and.b32 %0, %2, 63; bfe.s32 %0, %1, %0, %3;": lambda a, b, c: extracted(a, b & 63, c & 255, True),
    "and.b32 %0, %3, 63; bfi.b32 %0, %1, %2, %0, 7;": lambda a, b, c: inserted(a, b, c & 63, 7),
    "bfind.u32 %0, %1;": lambda a, b, c: a.bit_length() - 1,
    "popc.b32 %0, %1;": lambda a, b, c: a.bit_count(),
    "cvt.s32.s8 %0, %1;": lambda a, b, c: signed(a, 8),
    "cvt.sat.u8.s32 %0, %1;": lambda a, b, c: min(max(signed(a), 0), 255),
    "dp4a.u32.s32 %0, %1, %2, %3;": lambda a, b, c: c + sum((a >> n & 255) * signed(b >> n, 8) for n in (0, 8, 16, 24)),
    "{ .reg .pred p, q; setp.lt.s32 p|q, %1, %2; mov.u32 %0, 7; @q mov.u32 %0, %3; @!q add.u32 %0, %0, 1; }": (
        lambda a, b, c: 8 if signed(a) < signed(b) else c
    ),
    "{ .reg .pred p; setp.hi.u32 p, %1, %2; { .reg .pred p; setp.eq.u32 p, 0, 0; } selp.b32 %0, 1, %3, p; }": (
        lambda a, b, c: 1 if a > b else c
    ),
    "{ .reg .pred p; .reg .u32 n; and.b32 n, %1, 7; mov.u32 %0, 0; AGAIN%=: setp.eq.u32 p, n, 0; @p bra DONE%=; "
    "add.u32 %0, %0, n; sub.u32 n, n, 1; bra.uni AGAIN%=; DONE%=: }": lambda a, b, c: sum(range((a & 7) + 1)),
}
# Each of these gets every lane's a, and the number of its own lane.
WARPS = {
    "mov.u32 %0, %%lanemask_le;": lambda a, lane: (2 << lane) - 1,
    "mov.u32 %0, %%tid.x;": lambda a, lane: lane,
    "shfl.sync.bfly.b32 %0, %1, 5, 31, -1;": lambda a, lane: a[lane ^ 5],
    "shfl.sync.idx.b32 %0, %1, 3, 0x181f, -1;": lambda a, lane: a[lane & 24 | 3],
    "{ .reg .pred p; shfl.sync.up.b32 %0|p, %1, 2, 0, -1; @!p mov.u32 %0, 0; }": lambda a, lane: [0, 0, *a][lane],
    "shfl.sync.down.b32 %0, %1, 3, 0x101f, -1;": lambda a, lane: a[lane + 3 if lane % 16 < 13 else lane],
    "{ .reg .pred p; setp.lt.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }": (
        lambda a, lane: sum(word >> 31 << n for n, word in enumerate(a))
    ),
    "{ .reg .pred p; setp.lt.s32 p, %1, 0; bar.red.popc.u32 %0, 0, p; }": lambda a, lane: sum(word >> 31 for word in a),
    "redux.sync.max.s32 %0, %1, -1;": lambda a, lane: max(map(signed, a)),
    "and.b32 %0, %1, 3; match.any.sync.b32 %0, %0, -1;": (
        lambda a, lane: sum((word % 4 == a[lane] % 4) << n for n, word in enumerate(a))
    ),
}
F32, F16, BF16, E4M3, E5M2 = np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def pairs(upper, lower, dtype):
    return np.stack([lower, upper], axis=1).astype(dtype)


# The type of the inputs, and the result as an array with a row for each lane.
FLOATS = {
    "fma.rn.f32 %0, %1, 0f40000000, %3;": (F32, lambda a, b, c: a * 2 + c),
    "mul.sat.f32 %0, %1, 0.125;": (F32, lambda a, b, c: np.clip(a / 8, 0, 1)),
    "rcp.approx.ftz.f32 %0, %1;": (F32, lambda a, b, c: 1 / a),
    "cvt.rni.s32.f32 %0, %1;": (F32, lambda a, b, c: np.rint(a).astype(np.int32)),
    "cvt.rni.sat.s8.f32 %0, %1;": (F32, lambda a, b, c: np.clip(np.rint(a), -128, 127).astype(np.int32)),
    "cvt.rn.f16x2.f32 %0, %1, %2;": (F32, lambda a, b, c: pairs(a, b, F16)),
    "cvt.rn.relu.bf16x2.f32 %0, %1, %2;": (F32, lambda a, b, c: pairs(np.maximum(a, 0), np.maximum(b, 0), BF16)),
    "cvt.rz.bf16x2.f32 %0, %1, %2;": (F32, lambda a, b, c: pairs(a.view("u4") >> 16, b.view("u4") >> 16, "u2")),
    "{ .reg .b16 t; cvt.rn.satfinite.e4m3x2.f32 t, %1, %2; cvt.rn.f16x2.e4m3x2 %0, t; }": (
        F32,
        lambda a, b, c: pairs(np.clip(a, -448, 448), np.clip(b, -448, 448), E4M3).astype(F16),
    ),
    "{ .reg .b16 t; cvt.rn.satfinite.e5m2x2.f16x2 t, %1; cvt.rn.f16x2.e5m2x2 %0, t; }": (
        F16,
        lambda a, b, c: a.astype(E5M2).astype(F16),
    ),
    "sub.f16x2 %0, %1, %2;": (F16, lambda a, b, c: a - b),
    "max.bf16x2 %0, %1, %2;": (BF16, lambda a, b, c: np.maximum(a, b)),
    "fma.rn.bf16x2 %0, %1, %2, %3;": (
        BF16,
        lambda a, b, c: (a.astype(F32) * b.astype(F32) + c.astype(F32)).astype(BF16),
    ),
    "set.gt.u32.f16x2 %0, %1, %2;": (F16, lambda a, b, c: -(a > b).astype(np.int16)),
}
STATEMENTS = [*INTEGERS, *WARPS, *FLOATS]


def compiled(folder, source):
    (folder / "k.cu").write_text(source)
    return sim.load_program(Kernel(folder / "k.cu", "k"), "int64", whole_file=True)


def launched(program, arrays, *scalars):
    buffers = [sim.VirtualBuffer.over(array.ctypes.data, array.size, array.dtype) for array in arrays]
    arguments = [*(struct.pack("Q", buffer.address) for buffer in buffers), *scalars]
    outcome = sim.simulate(sim.PackedLaunch(program, (1, 1, 1), (LANES, 1, 1), arguments), sim.Goal.VALUES, seed=0)
    assert outcome.is_whole and not outcome.guessed, outcome


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    cases = "".join(
        f'case {number}: asm("{text}" : "=r"(y[lane]) : "r"(x[lane]), "r"(x[32 + lane]), "r"(x[64 + lane])); break;\n'
        for number, text in enumerate(STATEMENTS)
    )
    body = f"const int lane = threadIdx.x; switch (which) {{\n{cases}}}"
    program = compiled(tmp_path_factory.mktemp("ptx"), f"__global__ void k(uint* x, uint* y, int which) {{ {body} }}")

    def evaluate(text, inputs):
        results = np.zeros(LANES, np.uint32)
        launched(program, [inputs.view(np.uint32), results], struct.pack("i", STATEMENTS.index(text)))
        return results.tolist()

    return evaluate


@pytest.fixture
def words():
    words = np.random.default_rng(1).integers(0, WORD, (3, LANES), np.uint32)
    words[:, :6] = [[0, 1, WORD - 1, 2**31, 200, 2**31 - 1], [0, 32, 1, 31, 3, 2**31 - 1], [0, 32, 5, 0, 4, 33]]
    return words


@pytest.mark.parametrize("text", INTEGERS)
def test_integers(evaluate, words, text):
    assert evaluate(text, words) == [INTEGERS[text](*column) % WORD for column in words.T.tolist()]


@pytest.mark.parametrize("text", WARPS)
def test_warps(evaluate, words, text):
    assert evaluate(text, words) == [WARPS[text](words[0].tolist(), lane) % WORD for lane in range(LANES)]


@pytest.mark.parametrize("text", FLOATS)
def test_floats(evaluate, text):
    dtype, expected = FLOATS[text]
    generator, shape = np.random.default_rng(2), (3, LANES * 4 // np.dtype(dtype).itemsize)
    inputs = (generator.normal(size=shape) * 10.0 ** generator.integers(-1, 4, shape)).astype(dtype)
    assert evaluate(text, inputs) == expected(*inputs).view(np.uint32).ravel().tolist()


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


WIDE = {
    "a + b - given": lambda a, b: a + b - (3 << 70),
    "a * b": lambda a, b: a * b,
    "a / b": lambda a, b: a // b,
    "a % b": lambda a, b: a % b,
    "S(a) / S(b)": lambda a, b: toward_zero(signed(a, 128), signed(b, 128)),
    "a << (b & 127)": lambda a, b: a << (b & 127),
    "S(a) >> (b & 127)": lambda a, b: signed(a, 128) >> (b & 127),
    "a >> 64 ^ (b | 5)": lambda a, b: a >> 64 ^ (b | 5),
    "S(a) < S(b) ? a : ~b": lambda a, b: a if signed(a, 128) < signed(b, 128) else ~b,
    "S(int(a)) * 3": lambda a, b: signed(a) * 3,
    "U(double(a >> 1))": lambda a, b: int(float(a >> 1)),
    "S(double(S(a) / 4))": lambda a, b: int(float(toward_zero(signed(a, 128), 4))),
}


def test_128_bit_integers(tmp_path):
    stores = "".join(f"y[{LANES * number} + threadIdx.x] = {text};\n" for number, text in enumerate(WIDE))
    program = compiled(
        tmp_path,
        "using U = unsigned __int128; using S = __int128;\n"
        f"__global__ void k(U* x, U* y, U given) {{ const U a = x[threadIdx.x], b = x[32 + threadIdx.x];\n{stores}}}",
    )
    generator = np.random.default_rng(3)
    numbers = [
        int.from_bytes(generator.bytes(16)) >> shift | 1
        for shift in [0, 0, 9, 70] * 8 + [0, 30, 63, 64, 90, 1, 2, 120] * 4
    ]
    x = np.frombuffer(b"".join(number.to_bytes(16, "little") for number in numbers), np.uint64).copy()
    y = np.zeros((len(WIDE), LANES, 2), np.uint64)
    launched(program, [x, y], (3 << 70).to_bytes(16, "little"))
    for (text, expected), row in zip(WIDE.items(), y.tolist(), strict=True):
        wanted = [expected(a, b) % 2**128 for a, b in zip(numbers[:LANES], numbers[LANES:], strict=True)]
        assert [high << 64 | low for low, high in row] == wanted, text


MMA = r"""#include <cuda_fp16.h>
__global__ void k(const half* a, const half* b, half* c) {
  __shared__ __align__(16) half tile[16 * 16 + 16 * 8 + 16 * 8];
  const int lane = threadIdx.x;
  const uint base = __cvta_generic_to_shared(tile);
  asm("cp.async.cg.shared.global.L2::128B [%0], [%1], %2;" ::"r"(base + 16 * lane), "l"(a + 8 * lane), "n"(16));
  asm("cp.async.ca.shared.global [%0 + 512], [%1], 8, %2;" ::"r"(base + 8 * lane), "l"(b + 4 * lane),
      "r"(lane < 30 ? 8 : 0));
  asm("cp.async.wait_all; bar.sync 0;");
  uint x[4], y[2], z[2] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(base + lane % 16 * 32 + lane / 16 * 16));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
      : "=r"(y[0]), "=r"(y[1]) : "r"(lane < 16 ? base + 512 + lane * 16 : 1));
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(z[0]), "+r"(z[1]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (uint& word : z) for (int twice = 0; twice < 2; ++twice)
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  asm("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(base + 768 + lane * 16), "r"(z[0]), "r"(z[1]));
  asm volatile("ld.shared.v2.b32 {%0, %1}, [%2+768];" : "=r"(z[0]), "=r"(z[1]) : "r"(base + 8 * lane));
  asm("red.global.add.noftz.v2.f16x2 [%0], {%1, %2};" ::"l"(c + 4 * lane), "r"(z[0]), "r"(z[1]));
}"""


def small_numbers(dtype, *shapes):
    generator = np.random.default_rng(4)
    return [generator.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def test_a_product_goes_through_copies_matrix_loads_and_tensor_cores(tmp_path):
    a, b, c = small_numbers(F16, (16, 16), (16, 8), (16, 8))
    expected = c + a[:, :15] @ b[:15]  # the last row of b is not copied, and so is zeros
    launched(compiled(tmp_path, MMA), [a, b, c])
    np.testing.assert_array_equal(c, expected)


WMMA = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(const Stored* a, const Stored* b, Sum* c) {
  fragment<matrix_a, M, N, K, Factor, row_major> x;
  fragment<matrix_b, M, N, K, Factor, col_major> y;
  fragment<accumulator, M, N, K, Sum> z;
  load_matrix_sync(x, a, K), load_matrix_sync(y, b, K), load_matrix_sync(z, c, N, mem_row_major);
  mma_sync(z, x, y, z);
  store_matrix_sync(c, z, N, mem_row_major);
}"""


@pytest.mark.parametrize(
    ("shape", "types", "dtypes"),
    [
        ((16, 16, 16), ("half", "half", "float"), (F16, F32)),
        ((8, 32, 16), ("__nv_bfloat16", "__nv_bfloat16", "float"), (BF16, F32)),
        ((32, 8, 16), ("signed char", "signed char", "int"), (np.int8, np.int32)),
        ((16, 16, 8), ("precision::tf32", "float", "float"), (F32, F32)),
        ((8, 8, 4), ("double", "double", "double"), (np.float64, np.float64)),
    ],
)
def test_wmma_multiplies_on_sim_and_cpu(tmp_path, shape, types, dtypes):
    m, n, k = shape
    macros = zip(("M", "N", "K", "Factor", "Stored", "Sum"), (*shape, *types), strict=True)
    source = WMMA.replace("\n", "".join(f"\n#define {name} {value}" for name, value in macros) + "\n", 1)
    (a, b), (c,) = small_numbers(dtypes[0], (m, k), (n, k)), small_numbers(dtypes[1], (m, n))
    expected, on_cpu = c + a.astype(float) @ b.astype(float).T, c.copy()
    launched(compiled(tmp_path, source), [a, b, c])
    np.testing.assert_array_equal(c, expected)
    if m == n == k:
        pointers = [struct.pack("Q", array.ctypes.data) for array in (a, b, on_cpu)]
        load_cpu_kernel(Kernel(tmp_path / "k.cu", "k"), "int64", False).run((1, 1, 1), (LANES, 1, 1), 0, pointers, 1)
        np.testing.assert_array_equal(on_cpu, expected)
