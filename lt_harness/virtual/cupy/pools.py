"""Gives each array memory of its own, so that a pool hides no overrun. The pool still runs, and keeps its figures."""

import ctypes
import gc
from collections.abc import Callable
from typing import Any

import cupy
from cupy.cuda import memory, pinned_memory

from lt_harness.virtual import patches
from lt_harness.virtual.cuda.memory_calls import MemoryType
from lt_harness.virtual.cupy.runtime import the_runtime
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.profiling import pool_segment, the_profiler

Allocator = Callable[[int], Any]


class _Apart:
    """An array's own memory. It holds the block that the pool gave, and answers for it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "block").mem, name)


class _DeviceMemory(_Apart, memory.Memory):  # type: ignore[misc]
    pass


class _ManagedMemory(_Apart, memory.ManagedMemory):  # type: ignore[misc]
    pass


def _apart(block: Any, size: int) -> Any:
    """Returns the block if it is a whole allocation, and otherwise one that stands for it."""
    allocation = the_gpu().memory.find(block.ptr)
    # A profile checks no bounds, and has counted the allocation that the block lies in.
    if not size or (allocation and (the_profiler() or allocation.nbytes == size)):
        return block
    is_managed = getattr(block.mem, "identity", "") == "ManagedMemory"
    is_managed |= the_runtime().memory.memory_type(block.ptr) is MemoryType.MANAGED
    token = pool_segment.set(the_runtime().memory.segment_at(block.ptr))
    try:
        own = (_ManagedMemory if is_managed else _DeviceMemory)(size)
    finally:
        pool_segment.reset(token)
    own.block = block
    return memory.MemoryPointer(own, 0)


def _keep_apart(pool: type) -> None:
    original = patches.find(f"{pool.__module__}.{pool.__name__}.malloc")

    def malloc(self: Any, size: int) -> Any:
        with the_runtime().memory.serving_a_pool():
            block = original(self, size)
        return _apart(block, size)

    # A compiled class refuses assignment, and a subclass cannot take its name, by which other modules link to it.
    (attributes,) = gc.get_referents(vars(pool))
    attributes["malloc"] = malloc
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(pool))


class _ApartAllocator:
    """For an allocator that is the program's own, and may cut up an arena."""

    def __init__(self, chosen: Allocator) -> None:
        self.chosen = chosen

    def __call__(self, size: int) -> Any:
        return _apart(self.chosen(size), size)


def _set(original: Callable[[Allocator | None], None], allocator: Allocator | None = None) -> None:
    original(allocator and _ApartAllocator(allocator))


def _get(original: Callable[[], Allocator | None]) -> Allocator | None:
    allocator = original()
    return allocator.chosen if isinstance(allocator, _ApartAllocator) else allocator


class _PinnedAllocator:
    """CuPy copies an array to the card through pinned memory if it gets some. That would write out every zero."""

    def __init__(self) -> None:
        self._chosen: Allocator = pinned_memory._malloc
        pinned_memory.set_pinned_memory_allocator(lambda size: None)

    def choose(self, allocator: Allocator | None = None) -> None:
        self._chosen = allocator or pinned_memory._malloc

    def allocate(self, size: int) -> Any:
        return self._chosen(size)


def _empty_pools() -> None:
    """Empties the default pool and the one in use, which are those that outlive a test."""
    for pool in (cupy.get_default_memory_pool(), getattr(memory.get_allocator(), "__self__", None)):
        if isinstance(pool, memory.MemoryPool):
            pool.free_all_blocks()


def install() -> None:
    """This must come before CuPy makes its default pool."""
    pinned = _PinnedAllocator()
    if profiler := the_profiler():
        profiler.tracker.empty_pools = _empty_pools
    for name in ("set_allocator", "_set_thread_local_allocator"):
        patches.wrap(f"cupy.cuda.memory.{name}", _set)
    for name in ("get_allocator", "_get_thread_local_allocator"):
        patches.wrap(f"cupy.cuda.memory.{name}", _get)
    _keep_apart(memory.MemoryPool)
    _keep_apart(memory.MemoryAsyncPool)
    allocators = {name: getattr(memory, name) for name in ("set_allocator", "get_allocator")}
    of_pinned = {"alloc_pinned_memory": pinned.allocate, "set_pinned_memory_allocator": pinned.choose}
    for module, table in (("memory", allocators), ("pinned_memory", of_pinned)):
        for owner in ("cupy.cuda", f"cupy.cuda.{module}"):
            patches.replace({f"{owner}.{name}": value for name, value in table.items()})
