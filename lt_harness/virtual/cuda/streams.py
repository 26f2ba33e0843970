"""Streams do their work at once. One that is being captured keeps it as a graph, which does it when it is launched."""

import ctypes
import itertools
from collections.abc import Callable
from typing import NamedTuple

from lt_harness.errors import NotSupported
from lt_harness.model.places import Place
from lt_harness.virtual.cuda.calls import CudaStatus, current_call, write_word

Work = Callable[[], CudaStatus]
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_DEFAULT_STREAMS = (0, 1)  # the null stream, and cudaStreamLegacy


class _Node(NamedTuple):
    work: Work
    call: Place | None  # that was captured


class Streams:
    """Each public method but `enqueue` answers the call of its name."""

    def __init__(self, attempt: Callable[[Work], int]) -> None:
        """`attempt` does some work, reports what CUDA would refuse in it, and returns its status."""
        self._attempt = attempt
        self._handles = itertools.count(0x1000, 16)
        self._graphs: dict[int, list[_Node]] = {}
        self._capturing: dict[int, int] = {}  # the graph of each stream, and of each event recorded in one

    def enqueue(self, stream: int, work: Work) -> CudaStatus:
        if stream not in self._capturing:
            return work()
        self._graphs[self._capturing[stream]].append(_Node(work, current_call.get()))
        return CudaStatus.SUCCESS

    def new_handle(self) -> int:
        return next(self._handles)

    def graph_of(self, stream: int) -> int:
        """Returns 0 unless it is being captured."""
        return self._capturing.get(stream, 0)

    def cudaStreamBeginCapture(self, stream: int) -> CudaStatus:
        if stream in _DEFAULT_STREAMS:
            raise NotSupported("capturing the default stream")  # nvcc's --default-stream per-thread allows it
        self._capturing[stream] = graph = self.new_handle()
        self._graphs[graph] = []
        return CudaStatus.SUCCESS

    def cudaStreamEndCapture(self, stream: int, result: int) -> CudaStatus:
        graph = self.graph_of(stream)
        self._capturing = {handle: other for handle, other in self._capturing.items() if other != graph}
        write_word(result, graph)
        return CudaStatus.SUCCESS if graph else CudaStatus.ILLEGAL_STATE

    def cudaEventRecord(self, event: int, stream: int) -> CudaStatus:
        self._capturing.pop(event, None)
        return self.cudaStreamWaitEvent(event, stream)

    def cudaStreamWaitEvent(self, stream: int, event: int) -> CudaStatus:
        """A stream that waits for captured work is captured too."""
        if event in self._capturing:
            self._capturing[stream] = self._capturing[event]
        return CudaStatus.SUCCESS

    def capture_host_function(self, stream: int, function: int, data: int) -> CudaStatus:
        def work() -> CudaStatus:
            _HostFunction(function)(data)
            return CudaStatus.SUCCESS

        return self.enqueue(stream, work)

    def copy_graph(self, copy: int, graph: int) -> CudaStatus:
        self._graphs[copy] = list(self._nodes(graph))
        return CudaStatus.SUCCESS

    def count_nodes(self, graph: int, result: int) -> CudaStatus:
        write_word(result, len(self._nodes(graph)))
        return CudaStatus.SUCCESS

    def destroy_graph(self, graph: int) -> CudaStatus:
        return CudaStatus.INVALID_VALUE if self._graphs.pop(graph, None) is None else CudaStatus.SUCCESS

    def cudaGraphLaunch(self, graph: int, stream: int) -> CudaStatus:
        """A fault is placed at the call that was captured."""
        nodes = self._nodes(graph)

        def work() -> CudaStatus:
            statuses = []
            for node in nodes:
                current_call.set(node.call)
                statuses.append(self._attempt(node.work))
            return CudaStatus(next(filter(None, statuses), 0))

        return self.enqueue(stream, work)

    def _nodes(self, graph: int) -> list[_Node]:
        if graph not in self._graphs:
            raise NotSupported("a graph that was not made by capturing a stream, or that has been destroyed")
        return self._graphs[graph]
