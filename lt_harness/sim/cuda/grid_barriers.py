"""Blocks run one after another, so past a barrier of the whole grid, a block sees values that are only a guess."""

from lt_harness.sim.analysis.dataflow import ANYWHERE, Dataflow, stores
from lt_harness.sim.analysis.steering import Steering
from lt_harness.sim.ir import KernelFunction, Operation


def refuse_steering_between_blocks(function: KernelFunction) -> None:
    """Makes each such barrier unsupported if what the kernel writes may decide its addresses or its loops."""
    barriers = [each for each in function.instructions if each.op is Operation.GRID_BARRIER]
    if not barriers:
        return
    flow = Dataflow(function)
    pointers = (pointer for _, pointer in stores(function.instructions) if not flow.is_own(pointer))
    written = {base for pointer in pointers for base in flow.bases(pointer)}
    read = Steering(flow).deciding_bases
    if read and written and (ANYWHERE in read | written or read & written):
        for barrier in barriers:
            barrier.op = Operation.UNSUPPORTED
            barrier.message = "a barrier across a grid whose blocks pass each other indices or counts"
