"""Lets one process stand for all the ranks of a job. It is one of them, and every other is taken to do the same.

Its process groups are PyTorch's `fake` ones, and the collectives behind them are served here.
"""

import functools
import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from lt_harness.units import MIB
from lt_harness.virtual import patches
from lt_harness.virtual.launchers import ONE_RANK_VARIABLE
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.pytorch import collectives

_C10D = "torch.distributed.distributed_c10d"
# NCCL's buffers and code come from the driver. How much depends on the links between the cards.
_NCCL_BYTES, _NCCL_MARGIN = 768 * MIB, 1024 * MIB


def install() -> None:
    if torch.distributed.is_available():
        patches.wrap(f"{_C10D}.init_process_group", _init_process_group)
        patches.replace({"torch.distributed.init_process_group": patches.find(f"{_C10D}.init_process_group")})
        patches.replace({"torch.distributed.device_mesh.init_process_group": torch.distributed.init_process_group})
        patches.replace({f"{owner}.is_nccl_available": lambda: True for owner in (_C10D, "torch.distributed")})
    if os.environ.get(ONE_RANK_VARIABLE):
        count = int(os.environ["LOCAL_WORLD_SIZE"])
        generators = torch.cuda.default_generators * count
        patches.replace({"torch.cuda._cached_device_count": count, "torch.cuda.default_generators": generators})


def _init_process_group(init: Callable[..., None], *args: Any, **options: Any) -> None:
    options |= dict(zip(("backend", "init_method", "timeout", "world_size", "rank", "store"), args, strict=False))
    world_size, rank = (_number(options.get(name), name.upper()) for name in ("world_size", "rank"))
    is_on_host = options.get("backend") == "gloo"
    profiler = the_profiler()
    stands_for_all = profiler is not None and (not is_on_host or bool(os.environ.get(ONE_RANK_VARIABLE)))
    if world_size > 1 and not stands_for_all and options.get("backend") != "fake":
        collectives.refuse_on_the_gpu(is_started=is_on_host)
    elif world_size > 0 and rank >= 0:
        _fake_every_group()
        options["timeout"] = (
            options.get("timeout") or torch.distributed.default_pg_timeout
        )  # a CPU build has none for NCCL
        options |= {"store": torch.distributed.HashStore(), "init_method": None, "world_size": world_size, "rank": rank}
        if profiler and world_size > 1:
            profiler.tracker.note(f"This is rank {rank} of {world_size}, and every rank is taken to do the same.")
            if not is_on_host:
                _count_nccl()
    init(**options)


def _number(given: int | None, variable: str) -> int:
    return given if given is not None and given >= 0 else int(os.environ.get(variable, -1))


@functools.cache
def _count_nccl() -> None:
    if profiler := the_profiler():
        profiler.enlarge_context(_NCCL_BYTES, _NCCL_MARGIN)


@functools.cache
def _fake_every_group() -> None:
    patches.require("torch.testing._internal.distributed.fake_pg")  # which registers the backend
    patches.wrap(f"{_C10D}._new_process_group_helper", _new_group)
    collectives.serve_for_all_ranks()


def _new_group(
    new: Callable[..., Any], size: int, rank: int, ranks: Any, backend: str, *rest: Any, **options: Any
) -> Any:
    options |= {"backend_options": None, "device_id": None}
    group, store = new(size, rank, ranks, "fake", *rest, **options)
    groups = patches.find(f"{_C10D}._world").pg_map
    if group in groups:  # programs ask which backend they have, to choose the device of their tensors
        groups[group] = ("nccl" if backend == "undefined" else backend), store
    return group, store


def draw_shards_plainly() -> None:
    """DTensor moves Philox's offset to give each shard its own numbers, but this generator is the CPU's."""
    tracker = "torch.distributed.tensor._random.OffsetBasedRNGTracker"

    def start(self: Any, *args: Any, **options: Any) -> None:
        self._use_distribute_region = False

    patches.replace(
        {f"{tracker}.__init__": start, f"{tracker}._distribute_region": lambda *args, **options: nullcontext()}
    )
