"""Loads the engine, which is compiled on first use."""

import ctypes
import functools
from pathlib import Path

from lt_harness.sim.engine.layout import static_assertions
from lt_harness.toolchain.clang import load_host_library

_ARGUMENT_COUNTS = {
    "lt_open": 1,
    "lt_close": 1,
    "lt_run": 6,
    "lt_project_counters": 2,
    "lt_arrivals": 2,
    "lt_slot_counters": 2,
    "lt_set": 4,
    "lt_tallied_blocks": 1,
    "lt_end_launch": 2,
    "lt_release": 1,
    "lt_restore": 3,
    "lt_plant": 3,
    "lt_gather": 5,
    "lt_known_lines": 2,
    "lt_written_values": 2,
}


@functools.cache
def load_engine() -> ctypes.CDLL:
    """Every argument and result is a 64-bit word."""
    library = load_host_library(Path(__file__).with_name("engine.cpp"), ending=static_assertions())
    for name, count in _ARGUMENT_COUNTS.items():
        function = getattr(library, name)
        function.argtypes, function.restype = [ctypes.c_int64] * count, ctypes.c_int64
    return library
