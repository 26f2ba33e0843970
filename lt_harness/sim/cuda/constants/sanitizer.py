"""clang's overflow sanitizer stops it from folding sums and products. This takes the sanitizer's checks out again."""

import re
from collections.abc import Iterator

from lt_harness.sim.cuda.constants.integers import converted, folded, overflows
from lt_harness.sim.cuda.debug_info import DebugInfo

_CHECKS = "signed-integer-overflow,unsigned-integer-overflow"
FLAGS = ("-Xclang", f"-fsanitize={_CHECKS}", "-Xclang", f"-fsanitize-recover={_CHECKS}")
OPAQUE = "lt_opaque"  # stands for `llvm` in the name of a checked operation that no pass is to fold

LOCATION = re.compile(r"!dbg (!\d+)")
OPERATION = re.compile(
    rf"  (%\S+) = (?:tail )?call .*@(?:llvm|{OPAQUE})\.([su])(add|sub|mul)\.with\.overflow\.i(\d+)"
    r"\(i\d+ (\S+), i\d+ (\S+)\).*!nosanitize"
)
_RESULT = re.compile(r"  (%\S+) = extractvalue \{ i\d+, i1 \} (%\S+), 0,")
_TEST = re.compile(r"  %\S+ = (extractvalue|(xor|or|and) i1|icmp ne) ")
_BRANCH = re.compile(r"  br i1 \S+, label (%\S+), label (%\S+),")
_HANDLER = re.compile(r"@__ubsan_handle_(\w+)_overflow\(")
_WIDE_ARGUMENT = re.compile(r"  %tmp[\d.i]* = alloca i128,")  # a handler takes these by address
_LABEL = re.compile(r'("[^"]*"|[-\w.$]+):')
_INCOMING = re.compile(r'(%"[^"]*"|%[-\w.$]+) \]')
_BINARY = re.compile(r"  (%\S+) = (\w+)(?: [a-z]+)* i(\d+) ([^\s,]+), ([^\s,]+)")
_CAST = re.compile(r"  (%\S+) = (sext|zext|trunc)(?: [a-z]+)* i(\d+) (\S+) to i(\d+)")
_INTEGER = re.compile(r"-?\d+")


def without_checks(body: str, debug: DebugInfo) -> list[str]:
    """Returns the lines that a function would have without the sanitizer, except for constants that overflow."""
    arithmetic = _CheckRemover(debug)
    return [plain for line in _joined_blocks(body) for plain in arithmetic.plain(line)]


def folded_overflows(body: str) -> Iterator[str]:
    """Yields the location of each operation that the inliner has folded, leaving only the call of its handler."""
    for line in _joined_blocks(body):
        if _HANDLER.search(line) and (location := LOCATION.search(line)):
            yield location[1]


def _joined_blocks(body: str) -> Iterator[str]:
    """Each check splits a block in two, with a handler between them. This drops the handler and joins the halves."""
    blocks: dict[str, list[str]] = {}
    for line in body.split("\n"):
        if label := _LABEL.match(line):
            block = blocks[f"%{label[1]}"] = []
        elif line:
            block.append(line)
    checks = {
        name: check
        for name, lines in blocks.items()
        if "!nosanitize" in lines[-1] and (check := _BRANCH.match(lines[-1]))
    }
    split_off = {name for check in checks.values() for name in check.groups()}
    joined: dict[str, list[str]] = {}
    first_parts: dict[str, str] = {}
    for name in blocks:
        if name not in split_off:
            part, joined[name] = name, []
            while part in checks:
                joined[name] += blocks[part][:-1]
                part = checks[part][1]
            joined[name] += blocks[part]
            first_parts[part] = name
    for name, lines in joined.items():
        yield f"{name[1:]}:"
        for line in lines:
            is_phi = " = phi " in line
            yield _INCOMING.sub(lambda found: f"{first_parts.get(found[1], found[1])} ]", line) if is_phi else line


class _CheckRemover:
    """Turns checked operations into plain ones, and folds the constants that do not overflow."""

    def __init__(self, debug: DebugInfo) -> None:
        self._debug = debug
        self._operations: dict[str, re.Match[str]] = {}
        self._constants: dict[str, int] = {}

    def plain(self, line: str) -> list[str]:
        if _WIDE_ARGUMENT.match(line):
            return []
        if "!nosanitize" not in line:
            return [self._folded(line) if self._constants else line]
        if operation := OPERATION.match(line):
            self._operations[operation[1]] = operation
            return []
        if (result := _RESULT.match(line)) and result[2] in self._operations:
            return self._operation(result[1], self._operations[result[2]])
        return [] if _TEST.match(line) or _HANDLER.search(line) else [line]

    def _operation(self, name: str, checked: re.Match[str]) -> list[str]:
        _, sign, op, width, left, right = checked.groups()
        a, b, bits = self._value(left), self._value(right), int(width)
        location = LOCATION.search(checked.string)
        tail = f", {location[0]}" if location else ""
        is_hidden = OPAQUE in checked.string and (op, b) == ("add", 0)
        if a is not None and b is not None and not is_hidden:
            if not overflows(op, a, b, bits, sign == "s"):
                return [self._constant(name, folded(op, a, b, bits), bits)]
            if (sign, op, bits) == ("u", "add", 32):  # the engine would take a literal of 2^31 or more as negative
                terms = [f"  {name}.{n} = trunc i64 {term % 2**32} to i32{tail}" for n, term in enumerate((a, b))]
                return [*terms, f"  {name} = add i32 {name}.0, {name}.1{tail}"]
        place = self._debug.place(location[1]) if location else None
        if op == "sub" and b == 1 and place and place.text.encode()[place.column - 1 :].startswith(b"--"):
            op, right = "add", "-1"  # as clang writes a decrement that it does not check
        flag = " nsw" if sign == "s" else ""
        return [f"  {name} = {op}{flag} i{bits} {left}, {right}{tail}"]

    def _folded(self, line: str) -> str:
        if (cast := _CAST.match(line)) and cast[4] in self._constants:
            bits = int(cast[5])
            return self._constant(cast[1], converted(cast[2], self._constants[cast[4]], int(cast[3]), bits), bits)
        if binary := _BINARY.match(line):
            a, b, bits = self._value(binary[4]), self._value(binary[5]), int(binary[3])
            is_foldable = a is not None and b is not None and not self._constants.keys().isdisjoint(binary.group(4, 5))
            if is_foldable and (value := folded(binary[2], a or 0, b or 0, bits)) is not None:
                return self._constant(binary[1], value, bits)
        return line

    def _value(self, operand: str) -> int | None:
        return int(operand) if _INTEGER.fullmatch(operand) else self._constants.get(operand)

    def _constant(self, name: str, value: int | None, bits: int) -> str:
        assert value is not None
        self._constants[name] = value
        return f"  {name} = freeze i{bits} {value}"  # which the reader takes as another name for the value
