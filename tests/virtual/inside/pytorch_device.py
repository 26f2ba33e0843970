"""Tests of the `cuda` device. They run inside one process that has the virtual GPU; see test_pytorch.py."""

import copy
import io
import resource
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from lt_harness.verdicts.doubts import MADE_UP_ON_HOST
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import NotChecked
from lt_harness.virtual.contents import Range, Unknown
from lt_harness.virtual.pytorch.values import bounds, is_made_up, summarise

LARGE = 3_000_000_000


def made_up(records):
    return [doubt.what for doubt in Judge(records).doubts if doubt.kind in MADE_UP_ON_HOST]


def reach(tensor):
    found = bounds(summarise(tensor).contents, tensor)
    return found and (found.low, found.high)


def in_place_on_views(x):
    y = x.clone()
    y[1:, ::2].mul_(3)
    y.t()[0] = 7
    y.view(torch.int32)[0, 1] = 0
    return y


def into_out(x):
    out = x.new_empty(0)
    torch.add(x, 1, out=out)
    return out


def resized(x):
    y = x.flatten().clone().resize_(40)
    y[24:] = 1
    return y


def saved_and_loaded(x):
    torch.save(x, file := io.BytesIO())
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize(
    "function",
    [
        in_place_on_views,
        into_out,
        resized,
        saved_and_loaded,
        copy.deepcopy,
        lambda x: x.unfold(1, 2, 2).sum(-1),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.sort(1).indices.unique(),
        lambda x: x[[0, 2], torch.tensor([1, 3])],
        lambda x: torch.view_as_real(torch.view_as_complex(x.view(4, 3, 2)).conj() * 2j),
        lambda x: (x.half() @ x.half().t()).round(decimals=1),
        lambda x: x.half().softmax(1, dtype=torch.float32),
        lambda x: x.repeat_interleave(torch.tensor([1, 0, 2, 1], device=x.device), 0),
        lambda x: functional.conv1d(x[None], x[:2, :4, None]),
        lambda x: functional.rms_norm(x, [6]),
        lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3, attn_mask=x[:, :4] > -1),
        lambda x: torch.cat([x, x.new_zeros(0, 6)]).cumsum(0),
        lambda x: x.new_tensor(x.tolist()) + x.sum().item(),
    ],
)
def test_small_tensors_have_the_values_that_the_cpu_gives(function, records):
    x = torch.randn(4, 6, generator=torch.Generator().manual_seed(1))
    result = function(x.cuda())
    assert result.device == torch.device("cuda", 0)
    torch.testing.assert_close(result.cpu(), function(x))
    assert not made_up(records)


def train(model, x):
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        checkpoint(model, x, use_reentrant=False).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
    return model


def test_layer_norm_sums_its_gradients_in_float32():
    x, gradient = torch.randn(2, 2000, 64, device="cuda", dtype=torch.float16)
    norm = nn.LayerNorm(64, device="cuda", dtype=torch.float16)
    norm(x).backward(gradient)
    torch.testing.assert_close(norm.bias.grad, gradient.float().sum(0).half(), rtol=1e-3, atol=1e-3)


def test_training_gives_the_weights_that_the_cpu_gives():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.BatchNorm1d(16), nn.LayerNorm(16)), torch.randn(5, 8)
    on_gpu = train(copy.deepcopy(model).cuda(), x.cuda())
    torch.testing.assert_close(on_gpu.state_dict(), train(model, x).state_dict(), check_device=False, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_give_the_gradients_that_the_cpu_gives(kind):
    on_cpu, x = kind(4, 4), torch.randn(3, 2, 4)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    on_cpu(x)[0].sum().backward()
    on_gpu(x.cuda())[0].sum().backward()
    torch.testing.assert_close(on_gpu.weight_hh_l0.grad.cpu(), on_cpu.weight_hh_l0.grad)


def test_a_large_model_trains_in_no_memory(records):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    torch.cuda.reset_peak_memory_stats()
    with torch.device("cuda"):
        model = nn.Sequential(nn.Embedding(50_000, 4096), nn.TransformerEncoderLayer(4096, 32, batch_first=True))
        train(model, torch.randint(50_000, (64, 8192)))
    assert torch.cuda.max_memory_allocated() > 100 * 2**30
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 300 * 1024
    assert not made_up(records)


def test_autocast_and_scaling_take_cudas_paths():
    layer, scaler = nn.Linear(4, 4).cuda(), torch.amp.GradScaler(init_scale=4.0)
    with torch.autocast("cuda"):
        y = layer(torch.ones(2, 4, device="cuda"))
        assert (y.dtype, y.softmax(1).dtype) == (torch.float16, torch.float32)
    scaler.scale(y.sum()).backward()
    scaler.step(torch.optim.SGD(layer.parameters()))
    scaler.update()
    assert layer.bias.grad.tolist() == [2.0] * 4


def test_generators_are_seeded_and_apart_from_the_cpus():
    torch.manual_seed(3)
    on_cpu, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = torch.rand(5, device="cuda"), torch.rand(5, device="cuda")
    assert not first.equal(second) and torch.get_rng_state().equal(on_cpu)
    torch.cuda.set_rng_state(state)
    assert torch.rand(5, device="cuda").equal(first)
    assert torch.rand(5, device="cuda", generator=torch.Generator("cuda").manual_seed(3)).equal(first)


def test_what_libraries_ask_of_torch_cuda():
    assert torch.cuda.is_available() and torch.cuda.is_bf16_supported() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (8, 0) and "A100" in torch.cuda.get_device_name()
    assert torch.accelerator.current_accelerator().type == "cuda"
    stream, event = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(0), torch.cuda.stream(stream), torch.cuda.nvtx.range("step"):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        torch.ones(3).pin_memory().to("cuda", non_blocking=True).record_stream(stream)
        event.record()
    event.synchronize()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    assert torch.cuda.current_stream().cuda_stream == 0 and not torch.cuda.is_current_stream_capturing()
    assert torch.cuda.ExternalStream(stream.cuda_stream).cuda_stream == stream.cuda_stream
    assert isinstance(torch.cuda.LongTensor([1, 2]).type(torch.cuda.HalfTensor), torch.cuda.HalfTensor)
    assert "Allocated memory" in torch.cuda.memory_summary() and torch.cuda.memory_stats()["num_ooms"] == 0
    torch.cuda.memory._record_memory_history()
    assert torch.cuda.memory_snapshot() == [] and torch.cuda.get_per_process_memory_fraction() == 1
    assert torch.cuda.mem_get_info()[1] == torch.cuda.get_device_properties("cuda").total_memory


def test_memory_is_counted_and_given_back():
    before = torch.cuda.memory_allocated()
    x = torch.empty(LARGE, dtype=torch.int8, device="cuda")
    assert torch.cuda.memory_allocated() == before + LARGE and x.data_ptr() % 512 == 0
    del x
    assert torch.cuda.memory_allocated() == before


def test_other_threads_have_the_device():
    results = []
    thread = threading.Thread(target=lambda: results.append(torch.arange(4, device="cuda").sum().item()))
    thread.start()
    thread.join()
    assert results == [6]


@pytest.mark.parametrize("use", [lambda: torch.ones(3).to("cuda:1"), lambda: torch.cuda.set_device(1)])
def test_a_second_gpu_is_not_supported_and_so_no_failure_of_the_program(judged, use):
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        use()
    assert judged().obstacle.kind == "unsupported"


def test_wrong_calls_are_refused_as_on_a_gpu():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(3, device="cuda") + torch.ones(3)
    with pytest.raises(RuntimeError, match=r"must match|broadcast"):
        torch.ones(LARGE, device="cuda") + torch.ones(3, device="cuda")


def arange():
    return torch.arange(LARGE, device="cuda")


def randint():
    return torch.randint(10, 1000, (LARGE,), device="cuda")


@pytest.mark.parametrize(
    ("make", "last"),
    [
        (arange, LARGE - 1),
        (lambda: (arange() * 3 + 5).view(-1, 1000)[:, 1], (LARGE - 999) * 3 + 5),
        (lambda: arange()[7::2].clone() - 1, LARGE - 2),
        (lambda: arange()[:100_000_000].int(), 99_999_999),
        (lambda: torch.full((LARGE,), 7, dtype=torch.int32, device="cuda").cumsum(0), 7 * LARGE),
        (lambda: (torch.ones(LARGE, device="cuda") * 2.5).half().exp2().long(), 5),
        (lambda: functional.pad(arange() * 2 + 2, (1, 0)), 2 * LARGE),
        (lambda: torch.cat([torch.zeros(1, dtype=torch.int64, device="cuda"), arange() + 1]), LARGE),
        (lambda: torch.arange(5_000_000).cuda(), 4_999_999),
        (lambda: arange().max()[None], LARGE - 1),
    ],
)
def test_large_index_data_stays_exact(make, last, records):
    assert make()[-1].item() == last
    assert not made_up(records)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (randint, (10, 999)),
        (lambda: randint().int().view(-1, 100).t().contiguous(), (10, 999)),
        (lambda: 5 - randint() * 2, (-1993, -15)),
        (lambda: arange() // 1000, (0, LARGE // 1000 - 1)),
        (lambda: arange() % 77, (0, 76)),
        (lambda: randint().clamp(max=500).sort().values, (10, 500)),
        (lambda: torch.cat([randint(), torch.tensor([-1], device="cuda")]), (-1, 999)),
        (lambda: functional.pad(randint(), (1, 0)), (0, 999)),
        (lambda: functional.pad(arange() + 2, (1, 0)), (0, LARGE + 1)),
        (lambda: torch.randperm(LARGE, device="cuda"), (0, LARGE - 1)),
        (lambda: torch.randint(50, (100,)).cuda().clamp(3, 9).repeat(10**7), (3, 9)),
        (lambda: torch.randn(10**7, 300, device="cuda").argmax(1), (0, 299)),
        (lambda: torch.randn(10**7, 64, device="cuda").topk(2).indices, (0, 63)),
    ],
)
def test_large_index_data_keeps_its_range(make, expected):
    tensor = make()
    assert reach(tensor) == expected and is_made_up(tensor)


def test_ranges_never_claim_more_than_is_known():
    assert summarise(arange().int()).contents == Unknown()  # it wraps
    assert summarise(randint() - randint()).contents == Range(np.dtype("int64"), -989, 989, False)
    zeros = torch.zeros(LARGE, dtype=torch.int64, device="cuda")
    zeros[5] = 9
    assert reach(zeros) == (0, 9) and is_made_up(zeros)


def test_offsets_from_made_up_lengths_rise():
    offsets = randint().cumsum(0)[1000:1005]
    assert is_made_up(offsets) and 10 <= reach(offsets.diff())[0] <= reach(offsets.diff())[1] <= 999


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x[0] > 0),
        lambda x: x[:4].tolist(),
        lambda x: (x[:4] * 2).cpu(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x[:9].long().unique(),
        lambda x: torch.testing.assert_close(x, x + 1),
        lambda x: torch.testing.assert_close(x[:4], x[:4] + 1),
        lambda x: torch.allclose(x, x),
        lambda x: x.equal(x),
        lambda x: torch.zeros(9, device="cuda").index_fill_(0, x.argmax(), 1).cpu(),
        lambda x: torch.zeros(9, device="cuda")[:4].copy_(x[:4]).cpu(),
        lambda x: torch.ones(4, device="cuda") * x[0].cpu(),
        repr,
    ],
)
def test_made_up_values_never_reach_the_host_in_silence(read, records):
    read(torch.randn(LARGE, device="cuda"))
    assert made_up(records)
    assert records[-1].call.file == __file__


def test_overwritten_values_are_real_again(records):
    x = torch.randn(LARGE, device="cuda")[:4].clone()
    assert x.copy_(torch.arange(4)).tolist() == [0, 1, 2, 3]
    assert not made_up(records)


def test_closed_libraries_are_named(records):
    torch.dot(torch.ones(2, device="cuda"), torch.ones(2, device="cuda"))
    assert [(each.library, each.function) for each in records if isinstance(each, NotChecked)] == [("cuBLAS", "dot")]


def test_what_is_lacking_is_recorded_even_if_the_error_is_caught(records):
    with pytest.raises(NotImplementedError, match="CUDA graphs"):
        torch.cuda.CUDAGraph()
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**60, dtype=torch.int8, device="cuda")
    with pytest.raises(NotImplementedError, match="sparse"):
        torch.ones(2, device="cuda").to_sparse()
    assert [record.doubt.kind for record in records] == ["unsupported"] * 3


@pytest.mark.parametrize("dropout", [0.0, 0.5])
@pytest.mark.parametrize(("dtype", "is_fused"), [(torch.float16, True), (torch.float32, True), (torch.float64, False)])
def test_attention_has_a_cards_strides_and_real_values(dtype, is_fused, dropout):
    query = torch.randn(2, 16, 4, 32, device="cuda", dtype=dtype, requires_grad=True)
    output = functional.scaled_dot_product_attention(*[query.transpose(1, 2)] * 3, dropout_p=dropout)
    assert output.transpose(1, 2).is_contiguous() == is_fused
    output.sum().backward()
    assert not is_made_up(output) and not is_made_up(query.grad) and query.grad.any()


def test_the_cards_properties_are_those_of_the_table():
    card = torch.cuda.get_device_properties(0)
    assert (card.clock_rate, card.memory_clock_rate, card.memory_bus_width) == (1_410_000, 1_593_000, 5120)
    assert "NVIDIA" in card.name and torch.backends.cuda.is_flash_attention_available()
