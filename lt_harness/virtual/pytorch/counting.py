"""Joins PyTorch to the profiler: each operator's temporaries and time, its stream, and what its tensors are for."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.measure.modelled_card import CardIsFull
from lt_harness.measure.tracker import Block
from lt_harness.virtual import patches
from lt_harness.virtual.profiling import Profiler
from lt_harness.virtual.pytorch import attention, holders, host_models, memory_api, norms, special
from lt_harness.virtual.pytorch.operators import operator_named
from lt_harness.virtual.pytorch.ranges import tensors_in
from lt_harness.virtual.pytorch.roles import Roles
from lt_harness.virtual.pytorch.scratch import Scratch, cublas_keys, current_stream
from lt_harness.virtual.pytorch.shim import shim
from lt_harness.virtual.pytorch.temporaries import RULES

Serve = Callable[..., Any]  # takes an operator's qualified name, and then its arguments
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}  # they run cell by cell here, and in cuDNN on a card
_WAITING_FOR_THE_CARD = {"_local_scalar_dense", "nonzero", "equal", "masked_select"}


def install(profiler: Profiler) -> None:
    """A check has no use for the fused norms, which keep fewer of their values real."""
    special.KERNELS.update(norms.KERNELS)
    special.KERNELS["aten::record_stream"] = functools.partial(_record_stream, profiler)
    special.COMPOSITES["aten::scaled_dot_product_attention"] = attention.attention
    host_models.install(profiler.tracker)
    roles = Roles(profiler.tracker)

    def label(block: Block) -> None:
        block.stream = current_stream() if shim().lt_is_allocating() else None
        roles.label(block)
        block.is_rough = block.site.op in _RECURRENT

    def find_holders(blocks: dict[int, Block]) -> Any:
        roles.survey_all()
        return holders.find_holders(blocks, roles.survey)

    shim().lt_follow_operators()
    profiler.current_op = lambda: shim().lt_current_operator().decode().removeprefix("aten::")
    profiler.label, profiler.tracker.find_holders = label, find_holders
    profiler.tracker.catch_up = memory_api.free_dead_tensors


def follow_cuda_functions(profiler: Profiler) -> None:
    """This comes after the functions that it wraps have been put in place."""

    def clear_cublas_workspaces() -> None:
        while cublas_keys:
            profiler.tracker.free_workspace(cublas_keys.pop())

    patches.replace({"torch._C._cuda_synchronize": profiler.clock.synchronise})
    patches.replace({"torch._C._cuda_clearCublasWorkspaces": clear_cublas_workspaces})


def counted(profiler: Profiler, serve: Serve, name: str, /, *args: Any, **kwargs: Any) -> Any:
    operator, scratch = operator_named(name), Scratch(profiler)
    if rule := RULES.get(operator.name):
        steps = rule(scratch, operator.defaults | dict(zip(operator.parameter_names, args, strict=False)) | kwargs)
        try:
            next(steps)
            result = serve(name, *args, **kwargs)
            with contextlib.suppress(StopIteration):
                steps.send(result)
        except CardIsFull as error:
            raise torch.OutOfMemoryError(memory_api.out_of_memory_message(error.nbytes)) from None
        finally:
            steps.close()
            scratch.release()
    else:
        result = serve(name, *args, **kwargs)
    tensors = tensors_in((*args, result))
    if operator.name == "copy" and not all(tensor.is_cuda for tensor in tensors):
        profiler.clock.transfer(result.nbytes)
        has_waited = not (len(args) > 2 and args[2])
    else:
        profiler.clock.run(sum(map(_bytes_touched, tensors)), scratch.arithmetic_seconds)
        has_waited = operator.name in _WAITING_FOR_THE_CARD
    if has_waited:
        profiler.clock.synchronise()
    return result


def _bytes_touched(tensor: torch.Tensor) -> int:
    return 0 if 0 in tensor.stride() else int(tensor.nbytes)


def _record_stream(profiler: Profiler, tensor: torch.Tensor, stream: torch.Stream) -> None:
    if (block := profiler.tracker.live.get(tensor.untyped_storage().data_ptr())) and stream.stream_id != block.stream:
        block.is_used_elsewhere = True
