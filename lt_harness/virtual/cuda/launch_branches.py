"""Finds the branches of host code that decide whether a kernel is launched."""

import ctypes
import functools
import re

from lt_harness.sim import closure
from lt_harness.virtual.cuda.host_ir import SYMBOL, HostFunction, HostModule, blocks_of

_CALLED = re.compile(rf"^  (?:\S+ = )?(?:tail |notail )?(?:call|invoke) .*?([@%]{SYMBOL})\(", re.MULTILINE)
_SUCCESSOR = re.compile(rf"(?<!unwind )label (%{SYMBOL})")
_LAUNCHES = ("@cudaLaunchKernel", "@__cudaPushCallConfiguration", "@cudaGraphLaunch", "@lt_launch_algorithm")
_OF_A_LIBRARY = re.compile(
    r"@(_Z(NK?)?(S[a-z]|2at|3c10|5torch|6caffe2|8pybind11|9__gnu_cxx|[nd])|_[^Z]|llvm\.|lt_|Py|aoti_)"
)


class LaunchBranches:
    def __init__(self, module: HostModule, functions: set[str]) -> None:
        """`functions` has the names of the user's, and of all that they call."""
        callers: dict[str, list[str]] = {}
        for name in functions:
            function = module.functions[name]
            for callee in set(_CALLED.findall(function.body)):
                is_unknown = callee not in module.functions and not _is_of_a_library(callee)
                if not is_unknown or module.is_users(function):
                    callers.setdefault(callee if callee.startswith("@") else "%", []).append(name)
        # A function of another file may launch, and so may one that the user's code calls through a pointer.
        unknown = (name for name in callers if name not in module.functions and not _is_of_a_library(name))
        self._launching = closure([*_LAUNCHES, *unknown], lambda name: callers.get(name, ()))

    def skipping(self, function: HostFunction) -> dict[str, set[str]]:
        """For each block that branches, returns the successors that leave out a launch to which another leads."""
        if function.name not in self._launching:
            return {}
        blocks = blocks_of(function)
        graph = _Graph({label: _SUCCESSOR.findall(text) for label, text in blocks.items()})
        launches = sum(graph.bits[label] for label, text in blocks.items() if self._may_launch(text))
        skipping = {}
        for label, successors in graph.successors.items():
            if len(successors) > 1:
                reached = {each: graph.reached(each, avoiding=label) & launches for each in successors}
                skipping[label] = {
                    each for each in reached if any(other & ~reached[each] for other in reached.values())
                }
        return skipping

    def _may_launch(self, text: str) -> bool:
        return any(callee.startswith("%") or callee in self._launching for callee in _CALLED.findall(text))


class _Graph:
    """The blocks of a function. A set of them is an integer, with a bit for each."""

    def __init__(self, successors: dict[str, list[str]]) -> None:
        self.successors = successors
        self.bits = {label: 1 << number for number, label in enumerate(successors)}
        self._onward = dict(self.bits)
        before = None
        while before != self._onward:
            before = dict(self._onward)
            for label in reversed(successors):
                for successor in successors[label]:
                    self._onward[label] |= self._onward[successor]

    def reached(self, start: str, avoiding: str) -> int:
        """A loop comes back to its branch, and what lies beyond that is decided anew."""

        def leads_back(label: str) -> bool:
            return bool(self._onward[label] & self.bits[avoiding])

        found = 0
        visited = closure(
            [start], lambda label: self.successors[label] if label != avoiding and leads_back(label) else ()
        )
        for label in visited:
            found |= self.bits[label] if leads_back(label) else self._onward[label]
        return found


@functools.cache
def _is_of_a_library(symbol: str) -> bool:
    return bool(_OF_A_LIBRARY.match(symbol)) or hasattr(_c_library(), symbol[1:])


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")  # a symbol is also looked up in libc, which it needs
