"""A library with one fault, in its backward pass."""

import torch
import triton
import triton.language as tl


@triton.jit
def _forward(x, out):
    offsets = tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
    tl.store(out + offsets, 2 * tl.load(x + offsets))


@triton.jit
def _backward(gradient, out):
    offsets = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + offsets, 2 * tl.load(gradient + offsets))


@triton.jit
def _guarded(out):
    tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), 1.0)


@triton.jit
def _pick(table: tl.const, labels, out):
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(labels + row)
    if label != -100:
        tl.store(out + row, tl.load(table + row * 64 + label))


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        out = torch.empty_like(x)
        _forward[(len(x),)](x, out)
        return out

    @staticmethod
    def backward(context, gradient):
        out = torch.empty_like(gradient)
        _backward[(len(out),)](gradient, out)
        return out


def pick(table, labels):
    _pick[(len(labels),)](table, labels, torch.empty(len(labels), device="cuda"))


def set_to_ones(out):
    assert out.numel() <= 2**31, "too many elements"
    _guarded[(len(out),)](out)
