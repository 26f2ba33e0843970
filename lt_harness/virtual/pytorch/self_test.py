"""What a new release of PyTorch must get right on the virtual GPU. Each check returns whether it did."""

import torch

from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.pytorch.values import is_made_up


def the_device_answers() -> bool:
    stream = torch.cuda.Stream()
    with torch.cuda.device(0), torch.cuda.stream(stream):
        is_current = torch.cuda.current_stream().cuda_stream == stream.cuda_stream
    torch.cuda.synchronize()
    return bool(is_current and torch.cuda.is_available() and torch.cuda.get_device_capability() == CARD.capability)


def small_tensors_have_real_values() -> bool:
    host = torch.randn(5, 8)
    results = [(x.softmax(1) @ x.T).sort().values[1:, ::2].cumsum(0).cpu() for x in (host, host.cuda())]
    return bool(torch.allclose(*results))


def a_training_step_is_the_cpus() -> bool:
    results = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Embedding(9, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 9)).to(device)
        tokens = torch.arange(9, device=device)
        torch.nn.functional.cross_entropy(model(tokens), tokens).backward()
        results.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]).cpu())
    return bool(torch.allclose(*results, atol=1e-5))


def a_seed_repeats() -> bool:
    torch.manual_seed(1)
    first = torch.rand(4, device="cuda")
    torch.manual_seed(1)
    return bool(first.equal(torch.rand(4, device="cuda")))


def large_tensors_have_shapes_and_addresses() -> bool:
    x = torch.randn(2**21, 2**11, device="cuda", requires_grad=True)
    with torch.autocast("cuda"):
        y = x.cos() @ torch.ones(2**11, 64, device="cuda")
    y.sum().backward()
    allocation = the_gpu().memory.find(x[-1].data_ptr())
    is_there = allocation is not None and allocation.nbytes == x.nbytes
    return bool(is_there and is_made_up(y) and y.dtype == torch.float16 and x.grad.shape == x.shape)


def memory_is_counted() -> bool:
    before = torch.cuda.memory_allocated()
    x = torch.empty(2**33, dtype=torch.uint8, device="cuda")
    grown = torch.cuda.memory_allocated() - before
    del x
    return bool(grown == 2**33 and torch.cuda.memory_allocated() == before)


CHECKS = [
    the_device_answers,
    small_tensors_have_real_values,
    a_training_step_is_the_cpus,
    a_seed_repeats,
    large_tensors_have_shapes_and_addresses,
    memory_is_counted,
]
