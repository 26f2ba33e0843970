"""The simulator: it interprets a kernel at the GPU's geometry, on buffers of any size, and checks each step.

This module is the one way in. A front end makes a `Program`, and `simulate` takes a `PackedLaunch` of it and gives
an `Outcome`. docs/sim-internals.md explains the parts behind it.
"""

from lt_harness.sim.analysis.dataflow import closure
from lt_harness.sim.analysis.steering import ElementUse
from lt_harness.sim.budgets import SMALL_ELEMENTS, Goal, goal_for
from lt_harness.sim.cuda.compiler import FLAGS as CLANG_FLAGS
from lt_harness.sim.cuda.compiler import load_program, size_of
from lt_harness.sim.cuda.modules import MODULE_FLAGS, CompiledKernel, DeviceModule
from lt_harness.sim.cuda.tokens import unescaped
from lt_harness.sim.engine.buffers import LARGEST_BYTES, VirtualBuffer
from lt_harness.sim.engine.layout import LINE_BYTES, Knowledge
from lt_harness.sim.engine.layout import Cause as WrapCause
from lt_harness.sim.engine.layout import Path as WrapPath
from lt_harness.sim.engine.layout import Stop as WrapSink
from lt_harness.sim.engine.library import load_engine
from lt_harness.sim.engine.snapshots import BufferSnapshot
from lt_harness.sim.excuses import Calibration
from lt_harness.sim.fields import Field
from lt_harness.sim.host_wraps import HostWrap
from lt_harness.sim.ir import Unsupported
from lt_harness.sim.launches import PackedLaunch
from lt_harness.sim.program import DeviceVariable, KernelParameter, Program
from lt_harness.sim.recording import as_record, integer_arguments
from lt_harness.sim.simulation import Outcome, describe_reach, misfit, simulate, unwritten
from lt_harness.sim.triton.elementwise import UNSIGNED_MARK
from lt_harness.sim.triton.reader import read_kernel as read_triton_kernel

__all__ = [
    "CLANG_FLAGS",
    "LARGEST_BYTES",
    "LINE_BYTES",
    "MODULE_FLAGS",
    "SMALL_ELEMENTS",
    "UNSIGNED_MARK",
    "BufferSnapshot",
    "Calibration",
    "CompiledKernel",
    "DeviceModule",
    "DeviceVariable",
    "ElementUse",
    "Field",
    "Goal",
    "HostWrap",
    "KernelParameter",
    "Knowledge",
    "Outcome",
    "PackedLaunch",
    "Program",
    "Unsupported",
    "VirtualBuffer",
    "WrapCause",
    "WrapPath",
    "WrapSink",
    "as_record",
    "closure",
    "describe_reach",
    "goal_for",
    "integer_arguments",
    "load_engine",
    "load_program",
    "misfit",
    "read_triton_kernel",
    "simulate",
    "size_of",
    "unescaped",
    "unwritten",
]
