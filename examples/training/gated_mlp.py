"""Two steps of a gated MLP whose activation is a pair of Triton kernels."""

import torch
import triton
import triton.language as tl
from torch import nn

BATCH, WIDTH, HIDDEN, BLOCK = 65536, 4096, 16384, 1024


@triton.jit
def gate_forward(gate, value, out, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.sigmoid(tl.load(gate + offsets)) * tl.load(value + offsets))


@triton.jit
def gate_backward(d_out, gate, value, d_gate, d_value, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    opening, gradient = tl.sigmoid(tl.load(gate + offsets)), tl.load(d_out + offsets)
    tl.store(d_gate + offsets, gradient * tl.load(value + offsets) * opening * (1 - opening))
    tl.store(d_value + offsets, gradient * opening)


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, gate, value):
        context.save_for_backward(gate, value)
        out = torch.empty_like(gate)
        gate_forward[(gate.numel() // BLOCK,)](gate, value, out, BLOCK)
        return out

    @staticmethod
    def backward(context, d_out):
        gate, value = context.saved_tensors
        d_gate, d_value = torch.empty_like(gate), torch.empty_like(value)
        gate_backward[(gate.numel() // BLOCK,)](d_out.contiguous(), gate, value, d_gate, d_value, BLOCK)
        return d_gate, d_value


def train():
    with torch.device("cuda"):
        gate, value, down = (nn.Linear(*sizes, bias=False) for sizes in [(WIDTH, HIDDEN)] * 2 + [(HIDDEN, WIDTH)])
        inputs = torch.randn(BATCH, WIDTH)
    optimiser = torch.optim.SGD([gate.weight, value.weight, down.weight], lr=0.01)
    for _ in range(2):
        down(Gate.apply(gate(inputs), value(inputs))).mean().backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    train()
