"""Runs under `profile --virtual`, from examples/training. test_profiling.py starts it and reads its results."""

import json
from pathlib import Path

import convnet
import gated_mlp
import mlp
import pytest
import torch
import transformer
import triton
import triton.language as tl
from torch import nn
from torch.distributed._tools.mem_tracker import MemTracker
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from lt_harness.virtual.launching import Launcher

FIGURES = json.loads(Path("virtual_peaks.json").read_text())
PROGRAMS = {
    "mlp.py": mlp.train,
    "convnet.py": convnet.train,
    "transformer.py": transformer.train,
    "transformer.py --checkpoint": lambda: transformer.train(checkpointed=True),
    "gated_mlp.py": gated_mlp.train,
}


class TotalTracker(MemTracker):
    """PyTorch's tracker without its figures for each module, which allow only one step."""

    def _ignore(self, *arguments):
        pass

    _pre_fw_hook = _post_fw_hook = _pre_bw_hook = _post_bw_hook = _ignore


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    PROGRAMS[name]()


@pytest.mark.parametrize("name", ["convnet.py", "transformer.py", "transformer.py --checkpoint"])
def test_pytorchs_tracker_agrees(name):
    with TotalTracker() as tracker:
        PROGRAMS[name]()
    tracked = tracker.get_tracker_snapshot("peak")[torch.device("cuda", 0)]["Total"]
    assert 0 <= tracked - FIGURES[name] < 100 * 512  # it rounds each of the small tensors up to 512 bytes


def saved_by(function, *inputs):
    """Returns the shape and dtype of each tensor that is saved for backward and is not one of the inputs."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda same: same):
        function(*inputs).sum().backward()
    own = {tensor.data_ptr() for tensor in inputs}
    return {(tuple(each.shape), each.dtype) for each in saved if each.is_cuda and each.data_ptr() not in own}


def leaf(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("rows", [4, 2**20])
def test_norms_and_dropout_save_what_they_do_on_a_gpu(rows):
    x, weight = leaf(rows, 64), leaf(64)
    assert saved_by(lambda x, w: functional.layer_norm(x, [64], w), x, weight) == {((rows, 1), torch.float32)}
    assert saved_by(lambda x, w: functional.rms_norm(x, [64], w), x, weight) == {((rows, 1), torch.float32)}
    batch_norm = saved_by(lambda x, w: functional.batch_norm(x, None, None, w, training=True), x, weight)
    assert batch_norm == {((64,), torch.float32)}
    assert saved_by(functional.dropout, x) == {((rows, 64), torch.bool)}


@pytest.mark.parametrize(
    ("dtype", "options", "kernel"),
    [
        (torch.bfloat16, {"is_causal": True}, "ScaledDotProductFlashAttentionBackward0"),
        (torch.bfloat16, {"attn_mask": True}, "ScaledDotProductEfficientAttentionBackward0"),
        (torch.float32, {}, "ScaledDotProductEfficientAttentionBackward0"),
        (torch.float64, {}, "UnsafeViewBackward0"),
    ],
)
def test_attention_takes_a_gpus_kernel(dtype, options, kernel):
    if "attn_mask" in options:
        options = {"attn_mask": torch.ones(8192, 8192, dtype=torch.bool, device="cuda")}
    query = leaf(4, 32, 8192, 64, dtype=dtype)
    output = functional.scaled_dot_product_attention(query, query, query, **options)
    assert output.grad_fn.name() == kernel
    output.sum().backward()


def test_attention_obeys_the_programs_choice():
    with sdpa_kernel(SDPBackend.MATH):
        assert ((1, 2, 16, 16), torch.float32) in saved_by(
            lambda x: functional.scaled_dot_product_attention(x, x, x), leaf(1, 2, 16, 8)
        )


def test_attention_takes_the_first_kernel_that_can_serve_it():
    def kernel(**options):
        return functional.scaled_dot_product_attention(query, query, query, **options).grad_fn.name()

    query, bias = leaf(1, 2, 4096, 8), torch.empty(4096, 4096, device="cuda", dtype=torch.bfloat16)
    assert "Efficient" in kernel(attn_mask=bias) and "ScaledDot" not in kernel(attn_mask=bias.T)
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION]):
        assert "Flash" in kernel() and "Cudnn" in kernel(attn_mask=bias)
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True):
        assert "Cudnn" in kernel()
        functional.scaled_dot_product_attention(query, query, query).sum().backward()
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION), pytest.raises(RuntimeError, match="No available kernel"):
        kernel(attn_mask=bias)


def attend(x, w, dtype, **options):
    query, key = x.to(dtype), (x[:, :2] if options.get("enable_gqa") else x).mul(w).to(dtype)
    return functional.scaled_dot_product_attention(query, key, key.flip(2), **options).float()


@pytest.mark.parametrize(
    ("function", "tolerance"),
    [
        (lambda x, w: attend(x, w, torch.float16, is_causal=True, enable_gqa=True), 2e-2),
        (lambda x, w: attend(x, w, torch.float32, is_causal=True), 1e-4),
        (lambda x, w: attend(x, w, torch.float32, attn_mask=x[0, 0, :, :6] * w[0]), 1e-4),
        (lambda x, w: attend(x, w, torch.float32, attn_mask=x[0, 0, :, :6] > -1, scale=0.5), 1e-4),
        (lambda x, w: functional.layer_norm(x, [12], w, w), 1e-4),
        (lambda x, w: functional.rms_norm(x, [12], w), 1e-4),
        (
            lambda x, w: functional.batch_norm(x, mean := x.new_zeros(4), x.new_ones(4), w[:4], w[4:8], True) + mean[0],
            1e-4,
        ),
        (lambda x, w: functional.batch_norm(x, x.new_zeros(4), x.new_ones(4), w[:4]), 1e-4),
        (lambda x, w: (x * w).half().log_softmax(1, torch.float32) + x.softmax(2), 1e-2),
    ],
)
def test_fused_kernels_give_the_cpus_values(function, tolerance):
    torch.manual_seed(0)
    x, w, gradient = torch.randn(2, 4, 6, 12), torch.randn(12), torch.randn(2, 4, 6, 12)
    results = []
    for device in ("cpu", "cuda"):
        inputs = [each.to(device, copy=True).requires_grad_() for each in (x, w)]
        output = function(*inputs)
        results.append([each.cpu() for each in (output, *torch.autograd.grad(output, inputs, gradient.to(device)))])
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


def test_a_model_built_on_the_cpu_takes_no_host_memory():
    def resident_mib():
        return int(Path("/proc/self/statm").read_text().split()[1]) // 256

    before = resident_mib()
    model = nn.Sequential(*(nn.Linear(8192, 8192) for _ in range(8))).half()
    assert resident_mib() - before < 200
    model.cuda()


@triton.jit
def count_positive(x, count, SIZE: tl.constexpr):
    tl.store(count, tl.sum((tl.load(x + tl.arange(0, SIZE)) > 0).to(tl.int32)))


def test_a_kernel_runs_only_if_its_result_is_read(monkeypatch):
    runs, launch = [], Launcher.launch
    monkeypatch.setattr(Launcher, "launch", lambda *arguments: runs.append(1) or launch(*arguments))
    unread, count = (torch.empty(1, dtype=torch.int32, device="cuda") for _ in range(2))
    count_positive[(1,)](torch.ones(64, device="cuda"), unread, 64)
    del unread
    count_positive[(1,)](torch.arange(-20, 44, device="cuda"), count, 64)
    count_positive[(1,)](torch.ones(2**30, device="cuda"), torch.empty_like(count), 64)
    assert runs == []
    torch.empty(count.item(), 2**20, dtype=torch.uint8, device="cuda")
    assert (runs, count.item()) == ([1], 43)


def test_unknown_mask():
    x = torch.randn(2**28, device="cuda")
    x[x > 0]


def test_unknown_count():
    torch.empty(int((torch.randn(2**28, device="cuda") > 0).sum()), device="cuda")


def test_printed_loss():
    print(torch.randn(2**28, device="cuda").mean().item())


def test_stopped_by_a_made_up_value():
    assert torch.randn(2**28, device="cuda").std().item() > 0.5


def test_block(lt_measure):
    before = torch.empty(1000, device="cuda")
    with lt_measure("step"):
        after = torch.cat([before, before])[:10].clone()
    del after
