"""Cuts a file's LLVM IR down to one kernel. A file may hold a thousand, and inlining them all takes minutes."""

import re
from collections.abc import Iterable

from lt_harness.sim.analysis.dataflow import closure
from lt_harness.sim.cuda.llvm_module import NAME

_FUNCTION_OR_NODE = re.compile(rf"^(?:define [^@\n]*(@{NAME})\(.*\n(?:(?!\}}).*\n)*+\}}|(!\d+) = .*)\n", re.MULTILINE)
_REFERENCE = re.compile(rf"@{NAME}|!\d+")


class PrunableText:
    """The IR as clang's front end made it, split into its functions, its nodes of metadata, and the rest."""

    def __init__(self, text: str) -> None:
        self._parts = {found[1] or found[2]: found[0] for found in _FUNCTION_OR_NODE.finditer(text)}
        self._rest = _FUNCTION_OR_NODE.sub("", text)
        self._kernels = {name for name, part in self._parts.items() if " ptx_kernel " in part.partition("\n")[0]}

    def only(self, kernels: Iterable[str]) -> str:
        """Return the IR with these kernels, every variable, and what those refer to."""

        def parts_named_in(text: str) -> list[str]:
            return [name for name in _REFERENCE.findall(text) if name in self._parts and name not in self._kernels]

        roots = [*self._kernels.intersection(kernels), *parts_named_in(self._rest)]
        kept = set(closure(roots, lambda name: parts_named_in(self._parts[name])))
        # Tables of the compiler's may still name the other kernels.
        declarations = (f"declare void {name}()\n" for name in sorted(self._kernels - kept))
        return "".join([self._rest, *declarations, *(part for name, part in self._parts.items() if name in kept)])
