"""The layout of a kernel's struct parameters, read from the IR's debug metadata."""

from collections.abc import Iterator
from dataclasses import replace

from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.fields import Field

_ALIASES = {f"DW_TAG_{name}_type" for name in ("const", "volatile", "restrict")} | {"DW_TAG_typedef"}
_KINDS = {"boolean": Kind.BOOL, "float": Kind.FLOAT, "signed": Kind.SIGNED, "signed_char": Kind.SIGNED}
_SMALL_FLOATS = {"__half": Kind.FLOAT, "Half": Kind.FLOAT, "__nv_bfloat16": Kind.BFLOAT, "BFloat16": Kind.BFLOAT}


def read_field(debug: DebugInfo, name: str, node: str) -> Field:
    of, _ = _unaliased(debug, node)
    tag = of.get("tag")
    if tag == "DW_TAG_pointer_type":
        pointee, const = _unaliased(debug, of["baseType"])
        return Field(name, replace(_scalar(pointee), pointer=True, const=const))
    if tag == "DW_TAG_array_type":
        field = read_field(debug, name, of["baseType"])
        for axis in reversed(debug.listed(of["elements"])):
            length = max(int(debug.fields(axis).get("count", 0)), 0)
            field = Field(name, Parameter(Kind.STRUCT, length * field.size), 0, (field,), length)
        return field
    if (scalar := _scalar(of)).kind is not Kind.STRUCT:
        return Field(name, scalar)
    parts = tuple(_members(debug, of))[: 1 if tag == "DW_TAG_union_type" else None]
    return Field(name, scalar, 0, parts, has_bit_fields=any(part.has_bit_fields for part in parts))


def _members(debug: DebugInfo, of: dict[str, str]) -> Iterator[Field]:
    """Yields a struct's members. Those of its bases come first."""
    for member in map(debug.fields, debug.listed(of.get("elements", ""))):
        flags, start = member.get("flags", ""), int(member.get("offset", 0)) // 8
        if member.get("tag") == "DW_TAG_inheritance":
            inherited = _members(debug, _unaliased(debug, member["baseType"])[0])
            yield from (replace(each, offset=start + each.offset) for each in inherited)
        elif member.get("tag") == "DW_TAG_member" and "DIFlagStaticMember" not in flags:
            field = read_field(debug, member.get("name", "(unnamed)"), member["baseType"])
            yield replace(field, offset=start, has_bit_fields=field.has_bit_fields or "DIFlagBitField" in flags)


def _unaliased(debug: DebugInfo, node: str) -> tuple[dict[str, str], bool]:
    """Returns the type behind typedefs and qualifiers, and whether it is const."""
    of, const = debug.fields(node), False
    while of.get("tag") in _ALIASES:
        of, const = debug.fields(of["baseType"]), const or of["tag"] == "DW_TAG_const_type"
    return of, const


def _scalar(of: dict[str, str]) -> Parameter:
    size, name = int(of.get("size", 0)) // 8, of.get("name", "").removeprefix("SmallFloat<").removesuffix(">")
    if "encoding" in of:
        return Parameter(_KINDS.get(of["encoding"].removeprefix("DW_ATE_"), Kind.UNSIGNED), size)
    if of.get("tag") in ("DW_TAG_enumeration_type", "DW_TAG_pointer_type"):
        return Parameter(Kind.SIGNED, size)
    return Parameter(_SMALL_FLOATS.get(name, Kind.STRUCT), size) if size else Parameter(Kind.VOID, 1)
