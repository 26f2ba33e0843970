"""Follows what is computed from `isnan` and its like, which answer that made-up floats are finite.

That answer is right for a guard, which takes the way of a sound run. It must not set a size: data may well hold NaNs.
"""

from typing import Any

import torch

from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.host_reads import report_assumed_read
from lt_harness.virtual.pytorch.operators import operator_named
from lt_harness.virtual.pytorch.ranges import tensors_in
from lt_harness.virtual.pytorch.values import allocation_of

_is_in_use = False  # most programs never ask, and so pay nothing


def assume(result: Any) -> Any:
    """Marks the tensors of an operator's result, and returns it."""
    global _is_in_use
    _is_in_use = True
    for allocation in filter(None, map(allocation_of, tensors_in([result]))):
        allocation.assumes_finite = not allocation.made_up
    return result


def weigh_inputs(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Says whether the result of this call rests on the assumption."""
    if not _is_in_use:
        return False
    tensors = [each for each in tensors_in([*args, *kwargs.values()]) if type(each) is torch.Tensor and each.is_cuda]
    found = ((tensor, the_gpu().memory.find(tensor.data_ptr())) for tensor in tensors)
    assumed = [(tensor, allocation) for tensor, allocation in found if allocation and allocation.assumes_finite]
    if not assumed:
        return False
    if torch.Tag.dynamic_output_shape in operator_named(name).op.tags:
        for _, allocation in assumed:
            allocation.drop_assumption()
    elif name == "aten::_local_scalar_dense" or (name == "aten::copy_" and not args[0].is_cuda):
        report_assumed_read(is_one_truth=all(each.dtype == torch.bool and each.numel() == 1 for each, _ in assumed))
    return True
