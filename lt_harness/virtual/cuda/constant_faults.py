"""Overflow among constants. clang folds it before there is anything to instrument, but it warns as it does so."""

import os
import re
from typing import NamedTuple

from lt_harness.virtual.cuda.host_ir import DebugLocation

_LARGEST_SIZE = 2**50  # as in tracing/arithmetic.h
_WARNING = re.compile(
    r"^(/.*):(\d+):(\d+): warning: (?:overflow in expression; result is (?P<result>[-\d']+) with type '(?P<type>[^']+)'"
    r"|implicit conversion .* changes value from (?P<before>\d+) to (?P<after>-?\d+))",
    re.MULTILINE,
)


class ConstantFault(NamedTuple):
    line: DebugLocation
    kind: str
    headline: str


def read_warnings(diagnostics: str) -> list[ConstantFault]:
    faults = []
    for warning in _WARNING.finditer(diagnostics):
        line = DebugLocation(os.path.normpath(warning[1]), int(warning[2]), int(warning[3]))
        if warning["result"]:
            result = int(warning["result"].replace("'", ""))
            headline = f"signed overflow: this constant does not fit {warning['type']} and becomes {result:,}"
            faults.append(ConstantFault(line, "signed-overflow", headline))
        elif 2**31 <= (before := int(warning["before"])) < _LARGEST_SIZE:
            headline = f"narrowing: the constant {before:,} does not fit its type and becomes {int(warning['after']):,}"
            faults.append(ConstantFault(line, "narrowing", headline))
    return list(dict.fromkeys(faults))
