"""The functions of tracing/hooks.cpp as LLVM IR sees them, and the constants that they are given."""

import os
from enum import IntFlag

from lt_harness.virtual.cuda.host_findings import Operation
from lt_harness.virtual.cuda.host_ir import DebugLocation

_HOOKS = {
    "arithmetic": "ptr (ptr, i32, i64, ptr, i64, ptr)",
    "cast": "ptr (ptr, i32, i64, ptr)",
    "float_to_integer": "ptr (ptr, i32, double, ptr)",
    "combine": "ptr (ptr, ptr)",
    "made_up": "ptr (ptr, ptr)",
    "member": "ptr (ptr, i64)",
    "compare": "ptr (ptr, i32, i64, ptr, i64, ptr)",
    "matches": "ptr (ptr, ptr, ptr)",
    "branch": "void (ptr, i32, ptr)",
    "offset": "void (ptr, ptr, i32, i64, ptr)",
    "reach": "void (ptr, i64, ptr, i32, i32, i64, ptr)",
    "reach_sizes": "void (ptr, ptr, ptr)",
    "load": "ptr (ptr, ptr, i64)",
    "store": "void (ptr, ptr, i64, ptr)",
    "copy": "void (ptr, ptr, ptr, i64)",
    "call": "void (ptr, ptr)",
    "pass": "void (i32, ptr)",
    "by_value": "ptr (ptr)",
    "enter": "i32 (ptr, ptr)",
    "parameter": "ptr (i32)",
    "return": "void (ptr, ptr)",
    "leave": "void (ptr, i32, i32, i64, ptr)",
    "stop": "void (i32)",
    "result": "ptr (ptr, ptr)",
    "item": "ptr (ptr, i64)",
    "constant_fault": "void (ptr, ptr, ptr)",
    "unsupported": "void (ptr)",
    "missing_call": "i32 (ptr)",
}
# These do nothing unless one of the traces in these positions is there, which a loop can test for itself.
_ONLY_WITH_TRACES = {
    "combine": (0, 1),
    "made_up": (0, 1),
    "compare": (3, 5),
    "matches": (1, 2),
    "branch": (2,),
    "offset": (4,),
    "reach": (6,),
    "pass": (1,),
    "leave": (4,),
}
_SIGNATURES = {name: (text.split()[0], text.partition("(")[2][:-1].split(", ")) for name, text in _HOOKS.items()}
SIGNED_OPERATIONS = {"sdiv", "srem", "ashr", "sext", "sitofp", "fptosi", "slt", "sle", "sgt", "sge"}


class InstructionFlag(IntFlag):
    """The flags of an `Instruction` of traces.h."""

    NONE = 0
    SIGNED = 1
    B_IS_CONSTANT = 2
    MEASURED = 4
    READ_AS_SIGNED = 8


def packed(name: str, bits: int, source_bits: int = 0, marks: InstructionFlag = InstructionFlag.NONE) -> int:
    """Returns an `Instruction` of traces.h."""
    marks |= InstructionFlag.SIGNED if name in SIGNED_OPERATIONS else InstructionFlag.NONE
    return Operation[name.upper()] | bits << 8 | source_bits << 16 | marks.value << 24


def hook_call(name: str, *values: str | int) -> str:
    result, types = _SIGNATURES[name]
    arguments = ", ".join(f"{of} {value}" for of, value in zip(types, values, strict=True))
    return f"call {result} @{'lt.guarded.' if name in _ONLY_WITH_TRACES else 'lt_'}{name}({arguments})"


def hook_declarations() -> list[str]:
    declared = [f"declare {result} @lt_{name}({', '.join(types)})" for name, (result, types) in _SIGNATURES.items()]
    return [*declared, *map(_guarded_hook, _ONLY_WITH_TRACES)]


def _guarded_hook(name: str) -> str:
    result, types = _SIGNATURES[name]
    first, last = _ONLY_WITH_TRACES[name][0], _ONLY_WITH_TRACES[name][-1]
    parameters = ", ".join(f"{of} %p{number}" for number, of in enumerate(types))
    named, answer, nothing = ("", "void", "void") if result == "void" else ("%answer = ", "ptr %answer", "ptr null")
    return f"""define private {result} @lt.guarded.{name}({parameters}) {{
  %first = icmp ne ptr %p{first}, null
  %last = icmp ne ptr %p{last}, null
  %either = or i1 %first, %last
  br i1 %either, label %traced, label %plain
traced:
  {named}call {result} @lt_{name}({parameters})
  ret {answer}
plain:
  ret {nothing}
}}"""


class HookConstants:
    """The strings and sites that the hooks are given."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[str, str] = {}

    def text(self, text: str) -> str:
        data = os.fsencode(text) + b"\0"
        return self._named(f'[{len(data)} x i8] c"' + "".join(f"\\{byte:02X}" for byte in data) + '"')

    def site(self, line: DebugLocation) -> str:
        return self._named(f"{{ptr, i64, i64}} {{ptr {self.text(line.file)}, i64 {line.line}, i64 {line.column}}}")

    def _named(self, value: str) -> str:
        if value not in self._names:
            self._names[value] = f"@lt.constant.{len(self._names)}"
            self.definitions.append(f"{self._names[value]} = private constant {value}")
        return self._names[value]
