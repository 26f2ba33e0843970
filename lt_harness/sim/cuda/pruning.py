"""Cuts a file's LLVM IR down to one kernel. A file may hold a thousand, and inlining them all takes minutes."""

import mmap
import re
from collections.abc import Iterable

import numpy as np

from lt_harness.sim.analysis.dataflow import closure
from lt_harness.sim.cuda.llvm_module import NAME

_FUNCTION_NAME = re.compile(rf"(@{NAME})\(")
_REFERENCE = re.compile(rf"@{NAME}|!\d+")
_CHUNK_BYTES = 1 << 24


class PrunableText:
    """The IR as clang's front end made it: its functions, its nodes of metadata, and the rest.

    It may be hundreds of megabytes, so only the places of its parts are kept.
    """

    def __init__(self, content: bytes | mmap.mmap) -> None:
        self._content = content
        self._functions: dict[str, tuple[int, int]] = {}
        self._kernels: set[str] = set()
        rest, end = [], 0
        while (start := content.find(b"\ndefine ", max(end - 1, 0)) + 1) > 0:
            rest.append(content[end:start])
            heading, end = self._text(start, content.find(b"\n", start)), content.find(b"\n}\n", start) + 3
            name = _FUNCTION_NAME.findall(heading)[0]
            self._functions[name] = start, end
            if " ptx_kernel " in heading:
                self._kernels.add(name)
        # The nodes come last, one to a line, and are numbered from 0.
        nodes = content.find(b"\n!0 = ", max(end - 1, 0)) + 1 or len(content)
        self._rest = b"".join([*rest, content[end:nodes]]).decode()
        chunks = ((at, content[at : at + _CHUNK_BYTES]) for at in range(nodes, len(content), _CHUNK_BYTES))
        line_ends = (at + 1 + np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n")) for at, chunk in chunks)
        self._node_starts = np.concatenate([[nodes], *line_ends])

    def only(self, kernels: Iterable[str]) -> str:
        """Return the IR with these kernels, every variable, and what those refer to."""

        def parts_named_in(text: str) -> list[str]:
            return [name for name in _REFERENCE.findall(text) if name not in self._kernels and self._span(name)]

        roots = [*self._kernels.intersection(kernels), *parts_named_in(self._rest)]
        kept = set(closure(roots, lambda name: parts_named_in(self._text(*self._span(name)))))
        # Tables of the compiler's may still name the other kernels.
        declarations = (f"declare void {name}()\n" for name in sorted(self._kernels - kept))
        return "".join([self._rest, *declarations, *(self._text(*span) for span in sorted(map(self._span, kept)))])

    def _span(self, name: str) -> tuple[int, ...]:
        """Returns where a function or a node starts and ends, or nothing for any other name."""
        if not name.startswith("!"):
            return self._functions.get(name, ())
        number = int(name[1:])
        return tuple(self._node_starts[number : number + 2].tolist()) if number + 1 < len(self._node_starts) else ()

    def _text(self, start: int, end: int) -> str:
        return self._content[start:end].decode()
