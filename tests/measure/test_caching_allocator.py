"""The model of PyTorch's allocator. The expected sizes follow from the rules in CUDACachingAllocator.cpp."""

import itertools
import random

import pytest

from lt_harness.measure.caching.allocator import CachingAllocator
from lt_harness.measure.caching.pools import ChunkState
from lt_harness.measure.caching.settings import AllocatorSettings
from lt_harness.measure.caching.snapshot import AllocatorRecorder

MIB = 2**20
EXPANDABLE = "expandable_segments:True"


def allocator(text="", room_mib=float("inf")):
    return CachingAllocator(AllocatorSettings().changed_by(text), room_mib * MIB, 1000 * MIB)


def play(model, steps):
    """A number allocates that many MiB, and a string frees the allocation of that position."""
    chunks = []
    for step in steps:
        if isinstance(step, str):
            model.free(chunks[int(step)])
        else:
            chunks.append(model.allocate(int(step * MIB)))
    return chunks


@pytest.mark.parametrize(
    ("text", "steps", "allocated", "reserved"),
    [
        ("", [1 / MIB], 512 / MIB, 2),
        ("", [1, 1, 1], 3, 4),
        ("", [1.5, 9, 9], 20, 20),  # the last half MiB is not worth splitting off
        ("", [10], 10, 10),
        ("", [11], 12, 12),
        ("", [100, "0", 30, 60], 90, 100),
        ("", [40, 40, "0", "1", 60], 60, 140),  # segments never join
        ("", [100, "0", 30, 30, "1", "2", 100], 100, 100),  # but their pieces do
        ("", [100, 50, "0", "1", 40, 100], 140, 150),  # the best fit, not the first
        ("max_split_size_mb:64", [100, "0", 30], 30, 130),
        ("max_split_size_mb:64", [100, "0", 90], 100, 100),
        ("max_split_size_mb:64", [100, "0", 70], 70, 170),
        ("max_split_size_mb:64,max_non_split_rounding_mb:40", [100, "0", 70], 100, 100),
        ("roundup_power2_divisions:4", [130], 160, 160),
        ("roundup_power2_divisions:[64:1,>:2]", [70, 130], 262, 262),
        ("large_segment_size_mb:64", [2], 2, 64),
        (EXPANDABLE, [40, 40, "0", "1", 60], 60, 80),
        (EXPANDABLE, [11, 11], 22, 40),
        (EXPANDABLE, [50, 10, 10, "0", 5], 25, 80),
        ("per_process_memory_fraction:0.9,garbage_collection_threshold:0.1", [100, "0", 200], 200, 200),
        ("per_process_memory_fraction:0.9", [100, "0", 200], 200, 300),
    ],
)
def test_what_is_allocated_and_reserved(text, steps, allocated, reserved):
    play(model := allocator(text), steps)
    assert (model.allocated.current / MIB, model.reserved.current / MIB) == (allocated, reserved)


def test_the_cache_is_emptied_before_giving_up_but_a_split_segment_stays():
    model = allocator(room_mib=100)
    assert play(model, [60, "0", 80])[-1] and model.statistics.events["num_alloc_retries"] == 1
    fragmenting = [60, "0", 20, 70]
    assert play(allocator(room_mib=100), fragmenting)[-1] is None
    assert play(allocator(EXPANDABLE, room_mib=100), fragmenting)[-1]
    assert play(allocator("per_process_memory_fraction:0.05"), [60]) == [None]


def test_oversize_blocks_are_released_without_a_retry():
    model = allocator("max_split_size_mb:32", room_mib=100)
    assert play(model, [80, "0", 30])[-1] and model.statistics.events["num_alloc_retries"] == 0


def test_streams_share_nothing_and_a_block_waits_for_its_other_stream():
    model = allocator()
    model.free(model.allocate(20 * MIB, stream=1))
    model.free(model.allocate(20 * MIB, stream=2), busy_until=5.0)
    assert model.reserved.current == 40 * MIB
    model.allocate(20 * MIB, stream=2, now=4.0)
    model.allocate(20 * MIB, stream=2, now=5.0)
    assert model.reserved.current == 60 * MIB


@pytest.mark.parametrize("text", ["expandable_segments:yes", "backend:cudaMallocAsync", "max_split_size_mb", "no:1"])
def test_a_setting_that_is_not_modelled_is_named(text):
    with pytest.raises(ValueError, match=text):
        AllocatorSettings.from_environment({"PYTORCH_CUDA_ALLOC_CONF": f"pinned_num_register_threads:8, {text}"})


@pytest.mark.parametrize("text", ["", EXPANDABLE, "max_split_size_mb:24", f"{EXPANDABLE},large_segment_size_mb:48"])
def test_random_use_keeps_the_counters_and_the_snapshot_in_step(text):
    model, live, chance = allocator(text, room_mib=900), [], random.Random(0)
    recorder = AllocatorRecorder(model, tuple, float)
    for step in range(2000):
        if live and chance.random() < 0.48:
            model.free(live.pop(chance.randrange(len(live))), chance.choice([None, step + 3]))
        elif chunk := model.allocate(int(2 ** chance.uniform(0, 27)), chance.randrange(2), step):
            live.append(chunk)
        if step % 97 == 0:
            segments = recorder.snapshot()["segments"]
            blocks = [block for segment in segments for block in segment["blocks"]]
            assert all(a["address"] + a["size"] <= b["address"] for a, b in itertools.pairwise(blocks))
            assert sum(segment["total_size"] for segment in segments) == model.reserved.current <= 900 * MIB
            in_use = [block["size"] for block in blocks if block["state"] == ChunkState.ALLOCATED]
            assert sum(in_use) == sum(chunk.size for chunk in live) == model.allocated.current
    assert model.statistics.events["num_alloc_retries"]
    for chunk in live:
        model.free(chunk)
    model.empty_cache()
    assert {level.current for level in model.statistics.all.values()} == {0}
