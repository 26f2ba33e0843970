"""Triton's language gives the values that PyTorch does. test_triton.py runs this file on the virtual GPU."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice  # noqa: F401 (the expressions use it)
from triton.tools.tensor_descriptor import TensorDescriptor

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@triton.jit
def _tile(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _apply(a, b, out, FUNCTION: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    result = FUNCTION(tl.load(a + _tile(ROWS, COLUMNS)), tl.load(b + _tile(ROWS, COLUMNS)))
    tl.store(out + tl.arange(0, result.numel), tl.reshape(result, [result.numel]))


@triton.jit
def _linear(decay, value, next_decay, next_value):
    return decay * next_decay, value * next_decay + next_value


@triton.jit
def _larger_magnitude(a, b):
    larger = b
    if tl.abs(a) > tl.abs(b):
        larger = a
    return larger


def jitted(expression, folder):
    """Triton reads a function from its file."""
    file = folder / "function.py"
    file.write_text(f"@triton.jit\ndef function(a, b):\n    return {expression}\n")
    names = dict(globals())
    exec(compile(file.read_text(), file, "exec"), names)
    return names["function"]


def agrees(expression, expected, a, b, folder, **tolerances):
    out = torch.empty(expected.shape, dtype=expected.dtype, device="cuda")
    _apply[(1,)](a, b, out, jitted(expression, folder), *a.shape)
    assert_close(out, expected, equal_nan=True, **tolerances)


def recurrence(decays, values):
    states = [values[:, 0]]
    for column in range(1, values.shape[1]):
        states.append(states[-1] * decays[:, column] + values[:, column])
    return torch.stack(states, 1)


ON_FLOATS = {
    "tl.exp(a) - tl.log2(b * b) / tl.rsqrt(tl.abs(b))": lambda a, b: a.exp() - (b * b).log2() / b.abs().rsqrt(),
    "tl.erf(a) + tl.sin(b) * tl.floor(a) - tl.sigmoid(-b)": lambda a, b: a.erf() + b.sin() * a.floor() - (-b).sigmoid(),
    "tl.fma(a, b, a) + a % b + tl.clamp(a, -0.5, 1)": lambda a, b: a * b + a + a.fmod(b) + a.clamp(-0.5, 1),
    "tl.maximum(tl.sqrt(a), b)": lambda a, b: a.sqrt().fmax(b),
    "tl.minimum(tl.sqrt(a), b, tl.PropagateNan.ALL)": lambda a, b: a.sqrt().minimum(b),
    "tl.where((a > b) & (a != 0) | (b <= -1), a, float('-inf'))": lambda a, b: a.where((a > b) | (b <= -1), -torch.inf),
    "libdevice.tanh(a) + libdevice.pow(tl.abs(a), b)": lambda a, b: a.tanh() + a.abs().pow(b),
    "libdevice.erfinv(libdevice.tanh(a / 2)) + libdevice.normcdf(b)": lambda a, b: (
        (a / 2).tanh().erfinv() + torch.special.ndtr(b)
    ),
    "libdevice.llrint(9 * a) + libdevice.isnan(tl.log(b))": lambda a, b: (9 * a).round().long() + (b < 0),
    "tl.inline_asm_elementwise('ex2.approx.f32 $0, $1;', '=r,r', [a], tl.float32, True, 1)": lambda a, b: a.exp2(),
    "(100 * a).to(tl.int32)": lambda a, b: (100 * a).int(),
    "a.to(tl.int32, bitcast=True) >> 23": lambda a, b: a.view(torch.int32) >> 23,
    "tl.sum(a, 0) + tl.max(b, 0) + tl.min(a)": lambda a, b: a.sum(0) + b.amax(0) + a.min(),
    "tl.argmax(a, 1) - tl.argmin(b, 1)": lambda a, b: a.argmax(1) - b.argmin(1),
    "tl.reduce(a, 1, _larger_magnitude)": lambda a, b: a.gather(1, a.abs().argmax(1, keepdim=True)),
    "tl.sum(tl.full((4, 8), 2.0, tl.float32), 1)": lambda a, b: a.new_full((4,), 16),
    "tl.cumsum(a, 0) + tl.cumprod(b, 1, reverse=True)": lambda a, b: a.cumsum(0) + b.flip(1).cumprod(1).flip(1),
    "tl.associative_scan((a / 2, b), 1, _linear)[1]": lambda a, b: recurrence(a / 2, b),
    "tl.sort(a, descending=True) + tl.flip(b, 1)": lambda a, b: a.sort(descending=True).values + b.flip(1),
    "tl.topk(a, 4)": lambda a, b: a.topk(4).values,
    "tl.gather(a, (b > 0).to(tl.int32) * 5, 1)": lambda a, b: a.gather(1, (b > 0) * 5),
    "tl.gather(a, (b > 0).to(tl.int64) * 3, 0)": lambda a, b: a.gather(0, (b > 0) * 3),
    "tl.permute(tl.reshape(a, (4, 8, 16)), (2, 0, 1))": lambda a, b: a.view(4, 8, 16).permute(2, 0, 1),
    "tl.interleave(a, b)": lambda a, b: torch.stack([a, b], -1),
    "tl.split(tl.reshape(a, (256, 2)))[1]": lambda a, b: a.view(-1, 2)[:, 1],
    "tl.dot(a, tl.trans(b), tl.full((16, 16), 1, tl.float32))": lambda a, b: a @ b.T + 1,
    "tl.dot(tl.reshape(a, (2, 16, 16)), tl.reshape(b, (2, 16, 16)))": lambda a, b: (
        a.view(2, 16, 16) @ b.view(2, 16, 16)
    ),
    "tl.dot(tl.trans(a).to(tl.float16), b.to(tl.float16))": lambda a, b: a.T.half().float() @ b.half().float(),
}
ON_INTEGERS = {
    "a // (b | 1) + a % (b | 1)": lambda a, b: a.div(b | 1, rounding_mode="trunc") + a.fmod(b | 1),
    "(a << 3 ^ b >> 2) & ~a": lambda a, b: (a << 3 ^ b >> 2) & ~a,
    "tl.maximum(a, b) - tl.abs(a) + (a < b)": lambda a, b: a.maximum(b) - a.abs() + (a < b),
    "(a.to(tl.uint32) >> 4).to(tl.int64)": lambda a, b: (a.long() & 0xFFFFFFFF) >> 4,
    "a.to(tl.float16) * (b > 0)": lambda a, b: a.half() * (b > 0),
    "libdevice.popc(a & 3) + libdevice.clz(b | 256)": lambda a, b: (a & 1) + (a >> 1 & 1) + 23 * (b >= 0).int(),
    "tl.histogram(tl.reshape(a & 7, (512,)), 8)": lambda a, b: (a & 7).flatten().bincount(),
    "tl.dot(a.to(tl.int8), tl.trans(b).to(tl.int8))": lambda a, b: (a.double() @ b.T.double()).int(),
}


@pytest.mark.parametrize("expression", ON_FLOATS)
def test_floats(expression, tmp_path):
    a, b = torch.randn(2, 16, 32, device="cuda")
    agrees(expression, ON_FLOATS[expression](a, b), a, b, tmp_path, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("expression", ON_INTEGERS)
def test_integers(expression, tmp_path):
    a, b = torch.randint(-100, 100, (2, 16, 32), device="cuda", dtype=torch.int32)
    agrees(expression, ON_INTEGERS[expression](a, b), a, b, tmp_path)


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_operation_rounds_to_its_type(dtype, tmp_path):
    a, b = torch.randn(2, 16, 32, device="cuda", dtype=dtype)
    agrees("a * b + a", a * b + a, a, b, tmp_path, rtol=0, atol=0)


@pytest.mark.parametrize(("name", "dtype"), [("float8e4nv", torch.float8_e4m3fn), ("float8e5", torch.float8_e5m2)])
def test_eight_bit_floats_round_and_saturate(name, dtype, tmp_path):
    a = torch.randn(16, 32, device="cuda") * torch.logspace(-6, 6, 32, device="cuda")
    largest = torch.finfo(dtype).max
    expected = a.clamp(-largest, largest).to(dtype).float()
    agrees(f"a.to(tl.{name}).to(tl.float32)", expected, a, a, tmp_path, rtol=0, atol=0)


def test_rounding_toward_zero(tmp_path):
    a = torch.randn(16, 32, device="cuda")
    expected = (a.view(torch.int32) & -(2**16)).view(torch.float32).bfloat16()
    agrees("a.to(tl.bfloat16, fp_downcast_rounding='rtz')", expected, a, a, tmp_path, rtol=0, atol=0)


@triton.jit
def _draw(words, uniform):
    tl.store(words, tl.randint(0, tl.program_id(0)))
    tl.store(words + 1 + tl.arange(0, 2), tl.randint(0, tl.arange(0, 2)))
    tl.store(uniform + tl.arange(0, 4096), tl.rand(123, tl.arange(0, 4096)))


def test_random_numbers_are_those_of_philox():
    words, uniform = torch.empty(3, dtype=torch.int64, device="cuda"), torch.empty(4096, device="cuda")
    _draw[(1,)](words, uniform)
    assert words[:2].tolist() == [0x6627E8D5] * 2  # Random123's known answer for a counter and key of 0
    assert abs(uniform.mean().item() - 0.5) < 0.02


@triton.jit
def _collatz_steps(n):
    if n == 1:
        return 0
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@triton.jit
def _control_flow(out, sizes):
    if tl.program_id(0) >= sizes[0]:
        return
    a, b = tl.arange(0, 2), tl.zeros((2,), tl.int32)
    for step in range(sizes[1], 0, -2):
        a, b = b, a
        b += step
    for _ in range(3):
        a, b = b, a
    tl.store(out + tl.program_id(0), _collatz_steps(tl.program_id(0) + 1) + 100 * tl.sum(a))


def test_loops_helpers_early_returns_and_tuples():
    out = torch.zeros(4, dtype=torch.int32, device="cuda")
    _control_flow[(4,)](out, (3, 5))
    assert out.tolist() == [1300, 1301, 1307, 0]


@triton.jit
def _atomics(x, sums, largest, counts, lock, total):
    lanes = tl.arange(0, 8)
    values = tl.load(x + tl.program_id(0) * 8 + lanes)
    tl.atomic_add(sums + lanes % 2, values.to(sums.dtype.element_ty))
    tl.atomic_max(largest + lanes, values)
    tl.atomic_add(counts + tl.zeros((8,), tl.int32), 1, mask=values > 0)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + tl.sum(values))
    tl.atomic_xchg(lock, 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_atomics(dtype):
    x = torch.randint(-8, 8, (5, 8), device="cuda").float()
    sums, largest, total = x.new_zeros(2, dtype=dtype), x.new_full((8,), -99), x.new_zeros(())
    counts, lock = (torch.zeros((), dtype=torch.int32, device="cuda") for _ in range(2))
    _atomics[(5,)](x, sums, largest, counts, lock, total)
    assert_close(
        [sums, largest, counts, total], [x.view(-1, 2).sum(0).to(dtype), x.amax(0), (x > 0).sum().int(), x.sum()]
    )


@triton.jit
def _shifted_rows(source, row):
    return source.load([row, 4])


@triton.jit
def _copy_by_descriptors(source, out, rows, columns):
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [8, 16])
    for row in range(0, rows, 8):
        target.store([row, 0], _shifted_rows(source, row) + 1)


def test_descriptors_pad_and_clip():
    x, out = torch.randn(13, 12, device="cuda"), torch.empty(13, 12, device="cuda")
    _copy_by_descriptors[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), out, *out.shape)
    assert_close(out, torch.nn.functional.pad(x[:, 4:], (0, 4)) + 1)


@triton.jit
def _sum_by_block_pointer(x, out, rows, columns):
    block = tl.make_block_ptr(x, (rows, columns), (columns, 1), (0, 0), (4, 8), (1, 0))
    total = tl.zeros((8,), tl.float32)
    for _ in range(0, rows, 4):
        total += tl.sum(tl.load(block, boundary_check=(0, 1), padding_option="zero"), 0)
        block = tl.advance(block, (4, 0))
    tl.store(out + tl.arange(0, 8), total, mask=tl.arange(0, 8) < columns)


@pytest.mark.skipif(triton.__version__.startswith("3.9"), reason="Triton 3.9 has no block pointers")
def test_block_pointers():
    x, out = torch.randn(13, 6, device="cuda"), torch.empty(6, device="cuda")
    _sum_by_block_pointer[(1,)](x, out, *x.shape)
    assert_close(out, x.sum(0))


@triton.jit
def _gather_firsts(table, out):
    pointer = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.load(pointer))


def test_a_table_of_pointers():
    tensors, out = [torch.randn(3, device="cuda") for _ in range(4)], torch.empty(4, device="cuda")
    _gather_firsts[(4,)](torch.tensor([each.data_ptr() for each in tensors], device="cuda"), out)
    assert_close(out, torch.stack(tensors)[:, 0])


@triton.autotune([triton.Config({"BLOCK": block}) for block in (2, 8, 16, 32)], key=["n"])
@triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
@triton.jit
def _increment(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK > 2)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else offsets < n
    tl.store(x + offsets, tl.load(x + offsets, mask=mask) + 1, mask=mask)


def test_only_one_autotune_configuration_leaves_its_results():
    x = torch.zeros(40, device="cuda")
    for _ in range(2):
        _increment[lambda meta: (triton.cdiv(40, meta["BLOCK"]),)](x, 40)
    assert x.tolist() == [3] * 40  # the benchmarks of the first call add one, as they add some on a GPU


def test_a_tensor_on_the_host_is_refused():
    with pytest.raises(ValueError, match="`out` cannot be accessed"):
        _control_flow[(1,)](torch.zeros(4, dtype=torch.int32), (3, 5))
