"""Runs under `profile --virtual --card h100 --raise-oom`. test_profiling.py starts it and reads its results."""

import os
import pickle

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

MIB, GIB = 2**20, 2**30
KEPT = []


def floats(*shape, **options):
    return torch.empty(shape, device="cuda", **options)


def extra_mib(function, *inputs):
    """Returns the most that is allocated on top of the inputs."""
    floats(8, 8) @ floats(8, 8)  # cuBLAS's workspace is no part of it
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function(*inputs)
    return (torch.cuda.max_memory_allocated() - before) / MIB


def indices(*shape):
    return torch.zeros(shape, dtype=torch.int64, device="cuda")


def backward_of_softmax(x):
    torch.ops.aten._softmax_backward_data(x, x, 1, x.dtype)


# Each has a tensor of 256 MiB, and is given with a near miss.
@pytest.mark.parametrize(
    ("function", "mib"),
    [
        (lambda x: x.view(torch.bool).sum(), 2048),
        (lambda x: x.view(torch.half).sum(dtype=torch.float32), 0),
        (lambda x: x.view(torch.int32).cumsum(1), 1024),
        (lambda x: x.cumsum(1), 256),
        (lambda x: x.view(2048, -1).sort(), 768 + 1280),
        (lambda x: x.view(-1, 4096).sort(), 768),
        (lambda x: functional.mse_loss(x, x), 512),
        (lambda x: functional.mse_loss(x, x, reduction="none"), 256),
        (backward_of_softmax, 512),
        (lambda x: x.T.softmax(1), 512),
        (lambda x: x[:, ::2] @ x[:4096, :8], 128),
        (lambda x: x.T[:, :4096] @ x[:4096, :8], 0),
        (lambda x: x.view(4096, -1)[:2048, :4096].sum(0), 64),  # Liger-Kernel measured this on an A100
        (lambda x: x.sum(1), 0),
        (lambda x: x.multinomial(1), 256),
        (lambda x: torch.ops.aten.embedding_dense_backward(x, indices(8192), 8192, -1, False), 256 + 282),
        (lambda x: torch.ops.aten.embedding_dense_backward(x[:3072], indices(3072), 8192, -1, False), 256),
        (lambda x: functional.conv2d(x.view(16, 64, 256, 256), floats(64, 64, 3, 3), padding=1), 256 + 512),
        (lambda x: functional.conv2d(x.view(16, 256, 256, 64).movedim(3, 1), floats(64, 64, 3, 3), padding=1), 256),
    ],
)
def test_what_an_operator_takes(function, mib):
    assert extra_mib(function, floats(8192, 8192)) == pytest.approx(mib, abs=3)


@pytest.mark.parametrize("batch", [1, 4096])
def test_a_convolution_keeps_channels_last_and_its_values(batch):
    torch.manual_seed(0)
    image, weight = torch.randn(1, 32, 32, 8).movedim(3, 1), torch.randn(8, 8, 1, 1)
    output = functional.conv2d(
        image.cuda().expand(batch, -1, -1, -1).contiguous(memory_format=torch.channels_last), weight.cuda()
    )
    assert output.stride(1) == 1
    if batch == 1:
        torch.testing.assert_close(output.cpu(), functional.conv2d(image, weight))


def test_cublas_has_a_workspace_for_forward_and_one_for_backward():
    x = floats(512, 512, requires_grad=True)
    for _ in range(2):
        (x @ x).backward(x.detach())


def test_the_program_sees_the_card():
    import pynvml

    torch.cuda.empty_cache()
    reserved, (free, total) = torch.cuda.memory_reserved(), torch.cuda.mem_get_info()
    floats(GIB // 4)
    pynvml.nvmlInit()
    used = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used
    assert torch.cuda.memory_reserved() - reserved == free - torch.cuda.mem_get_info()[0] == GIB
    assert used == total - free + GIB == torch.cuda.device_memory_used() > torch.cuda.memory_reserved()
    assert str(os.getpid()) in torch.cuda.list_gpu_processes() and "Non-releasable" in torch.cuda.memory_summary()
    with pytest.raises(pynvml.NVMLError_NotSupported):
        torch.cuda.temperature()


def test_a_search_for_the_batch_size():
    for too_large in (lambda: floats(30 * GIB), lambda: floats(10 * GIB, dtype=torch.bool).sum()):
        with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\. Tried to allocate"):
            too_large()
    floats(15 * GIB)


def test_too_large():
    floats(30 * GIB)


def test_pytorchs_viewer_reads_the_snapshot(tmp_path):
    from torch.cuda import _memory_viz

    torch.cuda.memory._record_memory_history()
    kept = floats(MIB) + 1
    torch.cuda.memory._dump_snapshot(tmp_path / "it")
    torch.cuda.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "it").read_bytes())
    event = [each for each in snapshot["device_traces"][0] if each["action"] == "alloc"][-1]
    assert (event["size"], event["frames"][0]["name"], event["frames"][1]["filename"]) == (kept.nbytes, "add", __file__)
    assert "total_allocated" in _memory_viz.segsum(snapshot) and "4.0MiB" in _memory_viz.trace(snapshot)


def test_categories_and_modules():
    model = nn.Sequential(*(nn.Sequential(nn.Linear(4096, 4096, bias=False), nn.ReLU()) for _ in range(2))).cuda()
    optimiser = torch.optim.SGD(model.parameters(), momentum=0.9)
    for _ in range(2):
        model(floats(8192, 4096)).sum().backward()
        optimiser.step()


def test_a_loss_that_keeps_its_graph():
    KEPT.append({"loss": floats(16 * MIB, requires_grad=True).exp().sum()})


@torch.compile
def fused(x):
    return x.sin().cos().exp()


@pytest.mark.parametrize("columns", [4096, 4097])
def test_compiled_product(columns):
    torch.compile(torch.mm, dynamic=False)(floats(4096, 64), floats(64, columns))


def test_compiled():
    fused(floats(64 * MIB))


@pytest.fixture(scope="module")
def eight_ranks():
    dist.init_process_group("nccl", rank=0, world_size=8)
    yield
    dist.destroy_process_group()


def test_every_rank_gives_what_this_one_does(eight_ranks):
    count, names, parts = torch.tensor([3], device="cuda"), [None] * 8, torch.empty(2, device="cuda")
    dist.all_reduce(count)
    dist.all_gather_object(names, "first")
    dist.reduce_scatter_tensor(parts, torch.arange(16.0, device="cuda"), dist.ReduceOp.AVG)
    dist.barrier()
    assert (count.item(), names, parts.tolist(), dist.get_backend()) == (24, ["first"] * 8, [0, 1], "nccl")


def test_a_pipeline_is_unsupported(eight_ranks):
    dist.send(floats(8), 1)


@pytest.mark.parametrize("copies", [True, False])
def test_one_rank_of_many(eight_ranks, copies):
    import sharded

    sharded.train(copies, layers=1)
