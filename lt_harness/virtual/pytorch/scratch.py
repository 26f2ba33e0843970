"""What one of PyTorch's operators takes on a card while it runs, besides its results."""

import itertools
import os
import re
import threading
from collections.abc import Hashable

import torch

from lt_harness.measure.modelled_card import Request
from lt_harness.measure.tracker import Block
from lt_harness.model.allocations import Category
from lt_harness.virtual.gpu import CARD
from lt_harness.virtual.profiling import Profiler
from lt_harness.virtual.pytorch.shim import shim

_keys = itertools.count(-1, -1)  # no tensor has such an address
_STREAMS = 32  # PyTorch hands out the streams of a pool in turn


def current_stream() -> int:
    stream = int(shim().lt_current_stream())
    return stream and (stream - 1) % _STREAMS + 1


class Scratch:
    """A temporary follows from shapes alone, and counts as a tensor. A workspace depends on the card or a library."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler, self._tracker = profiler, profiler.tracker
        self._temporaries: list[int] = []
        self._workspaces: list[int] = []
        self.arithmetic_seconds = 0.0  # that the operator would take on the card

    def temporary(self, *sizes: int) -> None:
        for nbytes in filter(None, sizes):
            self._tracker.catch_up()
            block = Block(self._profiler.site(), nbytes)
            self._profiler.label(block)
            block.stream, block.category = current_stream(), Category.TEMPORARIES
            self._tracker.allocate(key := next(_keys), block)
            self._temporaries.append(key)

    def contiguous(self, *tensors: torch.Tensor | None, layout: torch.memory_format = torch.contiguous_format) -> None:
        """Count a copy of each that is not in this layout."""
        for tensor in tensors:
            if tensor is not None and tensor.is_cuda and not tensor.is_contiguous(memory_format=layout):
                self.temporary(tensor.nbytes)

    def workspace(self, nbytes: int, most_bytes: int | None = None, library: str = "") -> None:
        """With `most_bytes`, the size is a guess at what `library` takes."""
        if nbytes or most_bytes:
            self._take(key := next(_keys), Request(nbytes, current_stream(), most_bytes, library))
            self._workspaces.append(key)

    def use_cublas(self) -> None:
        """cuBLAS keeps a workspace for each thread and stream, and on a card backward has a thread of its own."""
        thread = None if shim().lt_is_in_backward() else threading.get_ident()
        key, stream = ("cuBLAS", thread, current_stream()), current_stream()
        cublas_keys.add(key)
        if not all(card.chunk(key) for card in self._tracker.cards):
            self._take(key, Request(_cublas_workspace_bytes(), stream))

    def enlarge(self, result: torch.Tensor, nbytes: int) -> None:
        """The result was made with this size, and keeps it though it was shrunk."""
        block = self._tracker.live.get(address := result.data_ptr())
        if block and nbytes > block.nbytes:
            self._tracker.free(address)
            self._tracker.allocate(address, Block(block.site, nbytes, block.stream, block.category, block.module))

    def release(self, keep: int = 0) -> None:
        """Free it all, but for the first `keep` temporaries."""
        while self._workspaces:
            self._tracker.free_workspace(self._workspaces.pop())
        while len(self._temporaries) > keep:
            self._tracker.free(self._temporaries.pop())

    @property
    def count(self) -> int:
        return len(self._temporaries)

    def _take(self, key: Hashable, request: Request) -> None:
        self._tracker.catch_up()
        self._tracker.take_workspace(key, request, self._profiler.site)


cublas_keys: set[Hashable] = set()


def _cublas_workspace_bytes() -> int:
    pieces = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    return sum(1024 * int(kib) * int(count) for kib, count in pieces) if pieces else CARD.cublas_workspace_bytes
