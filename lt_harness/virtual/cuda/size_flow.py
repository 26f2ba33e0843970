"""Tells which values of a host function may reach a size, a grid, a kernel's argument or the offset of a pointer."""

import re
from collections.abc import Collection

from lt_harness.sim import closure
from lt_harness.virtual.cuda.hooks import SIGNED_OPERATIONS
from lt_harness.virtual.cuda.host_ir import INSTRUCTION, SYMBOL, HostFunction

_LOCAL = re.compile(rf"%{SYMBOL}")
_PRINTS = re.compile(r"@(\w*printf\w*|f?put[sc]\w*|_ZNSolsE\w*|_ZNSt7__cxx119to_string\w*)\(")
_ENDS_NUMBER = ("icmp", "fcmp", "xor")  # the result is a truth, or a hash


class SizeFlow:
    """Whatever leaves the function may reach one: a result, an argument of a call, or a value that is stored."""

    def __init__(self, function: HostFunction, variables: Collection[str]) -> None:
        """`variables` are those that are only loaded and stored."""
        made_from: dict[str, list[str]] = {}
        copied_from: dict[str, list[str]] = {}
        leaving, signed = [], []
        for found in filter(None, map(INSTRUCTION.fullmatch, function.body.split("\n"))):
            result, opcode, text = found.groups()
            operands = _LOCAL.findall(text)
            if not SIGNED_OPERATIONS.isdisjoint((opcode, text.split()[0])) or "nsw " in text:
                signed += operands
            if opcode == "store" and operands and operands[-1] in variables:
                copied_from.setdefault(operands[-1], []).extend(operands[:-1])
            elif opcode == "load":
                copied_from[result] = [operand for operand in operands if operand in variables]
            elif opcode in ("store", "ret", "getelementptr", "call", "invoke"):
                leaving += [] if _PRINTS.search(text) else operands
            elif result and opcode not in _ENDS_NUMBER:
                made_from[result] = operands
        self.reaching = closure(leaving, lambda value: copied_from.get(value) or made_from.get(value, ()))
        # The IR gives a narrowed or shifted value no sign, but its uses may.
        self.read_as_signed = closure(signed, lambda value: copied_from.get(value, ()))
