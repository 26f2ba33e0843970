"""Calls the extension at small sizes, or with `large` at sizes that show each marked line."""

import contextlib
import sys

import torch
from scaling import _C

for dtype in (torch.float32, torch.float16, torch.bfloat16):
    x = torch.linspace(-4, 4, 300, device="cuda").to(dtype)
    torch.testing.assert_close(torch.ops.scaling.scale(x, 2.0), torch.where(x < 2, x * 2, x))
x = torch.arange(-3.0, 9.0, device="cuda").view(4, 3)
assert _C.first_of_rows(x).tolist() == [-3, 0, 3, 6]
assert (_C.count_positive(x), _C.workspace_bytes(x), _C.make_scratch(x).shape) == (8, 48, (2, 12))
with contextlib.suppress(RuntimeError):  # any other error would end the program
    _C.refuse_late(x)
_C.reseed(torch.empty(4, dtype=torch.int32, device="cuda"), 123_456_789_012)

torch.manual_seed(0)
first = _C.noise(1, None)
assert abs(first[0, 0] - 0x6627E8D5 / 2**32) < 1e-7  # Philox's first word
torch.rand(2, device="cuda")
with torch.random.fork_rng():
    second = _C.noise(1, None)
assert second.equal(_C.noise(1, None)) and not second.equal(first)
own = torch.Generator("cuda").manual_seed(0)
assert _C.noise(1, own).equal(first) and own.get_offset() == 4
assert _C.noise(1, own.manual_seed(0)).equal(first)

if sys.argv[1:] == ["large"]:
    large = torch.randn(2, 2**32 + 8, device="cuda")
    _C.first_of_rows(large)
    _C.workspace_bytes(large)
    _C.make_scratch(torch.empty(100_000, 50_000, device="cuda"))
    _C.noise(20_000_000, None)
    _C.peek(x)
    with contextlib.suppress(RuntimeError):
        torch.ops.scaling.scale(x[:0], 2.0)
        sys.exit("an empty grid was accepted")
    _C.count_positive(torch.randn(10**8, device="cuda"))
    _C.repeat(large.sum(1).view(torch.int32), torch.zeros(1, dtype=torch.int32, device="cuda"))
