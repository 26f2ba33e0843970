"""A module of LLVM's textual IR: its kernels' text and its global variables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.cuda.structs import read_field
from lt_harness.sim.cuda.tokens import LlvmType, Tokens, TypeTable, Value
from lt_harness.sim.ir import Address, Global, Unsupported

NAME = r'(?:"[^"]*"|[-\w.$]+)'
LOCATION = re.compile(r"!dbg (!\d+)")
_SWITCH_CASES = re.compile(r"\[\n([^\]]*)\]")
_LARGEST_VARIABLE = 64 * 2**20


@dataclass(frozen=True)
class GlobalDeclaration:
    """What the module says about a global variable, apart from its contents."""

    name: str
    type: LlvmType
    shared: bool
    defined: bool  # dynamic shared memory, for one, is only declared


class Module:
    def __init__(self, text: str, debug: DebugInfo) -> None:
        self.text = text
        self.debug = debug
        self.types = TypeTable(dict(re.findall(rf"^(%{NAME}) = type (.*)$", text, re.MULTILINE)))
        self._globals: dict[str, str] = dict(re.findall(rf"^(@{NAME}) = (.*)$", text, re.MULTILINE))

    def is_kernel(self, symbol: str) -> bool:
        return bool(re.search(rf"^define.* ptx_kernel void {re.escape(symbol)}\(", self.text, re.MULTILINE))

    def kernel_text(self, symbol: str) -> tuple[str, str]:
        """Returns its heading from the first parameter on, and its body with each instruction on one line."""
        opening = f" ptx_kernel void {symbol}("
        start = self.text.index(opening) + len(opening)
        end = self.text.index("\n}\n", start)
        heading, _, body = self.text[start:end].partition("\n")
        return heading, _SWITCH_CASES.sub(lambda cases: cases[0].replace("\n", " "), body)

    def most_threads(self, heading: str) -> int | None:
        """Returns the bound that `__launch_bounds__` sets for the kernel with this heading, if there is one."""
        for group in re.findall(r" (#\d+)", heading):
            if bound := re.search(rf'^attributes {group} = .*"nvvm.maxntid"="(\d+)', self.text, re.MULTILINE):
                return int(bound[1])
        return None

    def kernel_name(self, symbol: str) -> str:
        """Returns its name as in the source, with its template arguments."""
        heading, _ = self.kernel_text(symbol)
        return self.debug.fields(LOCATION.findall(heading)[0]).get("name", symbol[1:])

    def is_settable(self, symbol: str) -> bool:
        """Says whether this is a variable of the module's own that host code can set."""
        line = self._globals.get(symbol, "")
        return " externally_initialized " in line and bool(LOCATION.search(line)) and self.variable(symbol).defined

    def variable(self, symbol: str) -> GlobalDeclaration:
        if symbol not in self._globals:
            raise Unsupported("pointers to functions")
        line = self._globals[symbol]
        tokens = Tokens(line, self.types)
        words = tokens.words()
        location = LOCATION.search(line)
        name = self.debug.global_name(location[1]) if location else ""
        return GlobalDeclaration(
            name or symbol[1:], tokens.type(), "addrspace(3) global" in line, "external" not in words
        )

    def initial_values(self, symbol: str) -> Iterator[tuple[int, LlvmType, Value | bytes]]:
        """Yields the offset, type and value of each part of a variable. The parts that it leaves out are zeros."""
        tokens = Tokens(self._globals[symbol], self.types)
        tokens.words()
        return tokens.initial_values(tokens.type())

    def read_global(self, symbol: str) -> Global:
        try:
            return self._read_global(symbol)
        except Unsupported as what:
            return Global(symbol[1:], 0, unsupported=str(what))

    def _read_global(self, symbol: str) -> Global:
        declared = self.variable(symbol)
        name, size = declared.name, declared.type.size
        if declared.shared:
            return Global(name, size if declared.defined else None, shared=True)
        if not declared.defined:
            raise Unsupported(f"the variable {name}, which is defined in another file")
        if size > _LARGEST_VARIABLE:
            raise Unsupported(f"variables of over {_LARGEST_VARIABLE >> 20} MiB, such as {name}")

        contents, pointers = self._contents(symbol, size)
        variable = Global(name, size, contents=contents, pointers=pointers)
        if not self.is_settable(symbol):
            return variable
        type_node, place = self.debug.global_declaration(LOCATION.findall(self._globals[symbol])[0])
        # An initialiser of zeros shows only in the source.
        has_initialiser = any(contents) or pointers or re.search(rf"\b{re.escape(name)}\b[^;,]*[={{]", place.text)
        field = read_field(self.debug, name, type_node)
        return replace(variable, host_field=field, has_initialiser=bool(has_initialiser))

    def _contents(self, symbol: str, size: int) -> tuple[bytes, tuple[tuple[int, Address], ...]]:
        contents = bytearray(size)
        pointers = []
        for offset, part, value in self.initial_values(symbol):
            if isinstance(value, Address):
                pointers.append((offset, value))
            elif isinstance(value, int):
                contents[offset : offset + part.size] = value.to_bytes(part.size, "little", signed=True)
            else:
                assert isinstance(value, bytes)
                contents[offset : offset + len(value)] = value
        return bytes(contents), tuple(pointers)
