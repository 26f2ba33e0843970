"""The collectives of `torch.distributed`, as they come out when every rank gives what this one gives."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.virtual import patches
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.pytorch.operators import refuse
from lt_harness.virtual.pytorch.ranges import Arguments, tensors_in
from lt_harness.virtual.pytorch.shim import shim
from lt_harness.virtual.pytorch.values import UNKNOWN, describe

_library = torch.library.Library("c10d", "IMPL")  # its kernels last as long as it does
_MOST_REAL_FLOATS = 1024  # such as losses and flags; more would be shards, which differ from rank to rank
_SUM = 0


def serve_for_all_ranks() -> None:
    _register(_serve, ("CPU", "CUDA"))


@functools.cache
def refuse_on_the_gpu(is_started: bool) -> None:
    """Real processes can exchange the host's tensors, but not those of their virtual GPUs."""
    what = "collectives among several processes; `profile --virtual -- torchrun ...` runs one rank for all"
    if not is_started:
        refuse(what)
    _register(lambda *args, **options: refuse(what), ("CUDA",))


def _register(kernel: Callable[..., Any], keys: tuple[str, ...]) -> None:

    shim().lt_silence_warnings(True)
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::") and "ProcessGroup" in str(_schema(name)):
            for key in keys:
                _library.m.impl(name, key, functools.partial(kernel, name), False)
    shim().lt_silence_warnings(False)


@functools.cache
def _schema(name: str) -> Any:
    return getattr(torch.ops.c10d, name.removeprefix("c10d::")).default._schema


def _serve(name: str, /, *args: Any) -> Any:
    schema = _schema(name)
    call = dict(zip((each.name for each in schema.arguments), args, strict=False))
    group = torch.distributed.ProcessGroup.unbox(call["process_group"])
    with torch.no_grad():
        _exchange(name.removeprefix("c10d::").strip("_"), args, call, group.rank(), group.size())
    if profiler := the_profiler():
        profiler.clock.transfer(sum(tensor.nbytes for tensor in _flat(args[0]) if tensor.is_cuda), between_cards=True)
    done: Any = torch.futures.Future()
    done.set_result(_flat(args[0]))
    work = patches.find("torch._C._distributed_c10d._create_work_from_future")(done).boxed()
    return {0: None, 1: work, 2: (args[0], work)}[len(schema.returns)]


def _exchange(kind: str, args: tuple[Any, ...], call: Arguments, rank: int, size: int) -> None:
    """The first argument of a collective has its results, and the second, if it has tensors, its inputs."""
    is_one_way = kind in ("broadcast", "scatter")
    if kind.startswith(("send", "recv")) or (is_one_way and call["root_rank"] != rank):
        refuse(f"a {kind.partition('_')[0]} between ranks that do different work")
    outputs, inputs = _flat(args[0]), _flat(args[1])
    if kind.startswith(("allgather", "gather")):
        each = len(outputs) // len(inputs)
        for position, output in enumerate(outputs):
            _repeat_into(output, inputs[position // each])
    elif kind == "alltoall":
        for output in outputs:
            _repeat_into(output, inputs[rank])
    elif kind == "alltoall_base":
        rows = call["input_split_sizes"]
        _repeat_into(outputs[0], inputs[0].split(rows)[rank] if rows else inputs[0].tensor_split(size)[rank])
    elif "scatter" in kind:
        is_listed = len(inputs) > len(outputs)
        for position, output in enumerate(outputs):
            own = inputs[position * size + rank] if is_listed else inputs[position].flatten().tensor_split(size)[rank]
            _repeat_into(output, own)
    if "reduce_op" in call and call["reduce_op"].op() == _SUM and size > 1:
        for output in outputs:
            if output.dtype != torch.bool:
                output.mul_(size)


def _repeat_into(output: torch.Tensor, piece: torch.Tensor) -> None:
    times, rest = divmod(output.numel(), max(1, piece.numel()))
    is_shard = output.is_floating_point() and output.numel() > _MOST_REAL_FLOATS and times > 1
    if output.is_cuda and (is_shard or rest or not piece.numel()):
        describe(output, UNKNOWN)
    elif output.is_contiguous() and output.untyped_storage().data_ptr() == piece.untyped_storage().data_ptr():
        for part in output.view(times, -1):  # the piece is one of them
            if part.data_ptr() != piece.data_ptr():
                part.copy_(piece.view(-1))
    elif times == 1:
        output.copy_(piece.reshape(output.shape))
    else:
        output.view(times, -1).copy_(piece.reshape(1, -1))


def _flat(value: Any) -> list[torch.Tensor]:
    return tensors_in(value if isinstance(value, list) else [value])
