"""Writes a launch file from a kernel's signature and launch. Whatever the source does not say is marked as a guess."""

import ast
import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lt_harness.check.drafting.arithmetic import Sizes
from lt_harness.check.drafting.instance import Instance
from lt_harness.check.drafting.survey import FoundKernel, LaunchSite, Survey, Tokens
from lt_harness.check.launch_file import KERNEL_NAME, NULL
from lt_harness.errors import UsageError
from lt_harness.model.places import shown, spot
from lt_harness.model.signatures import Kind
from lt_harness.sim import Field, load_program
from lt_harness.toolchain.extraction.tokens import Unbalanced, between_commas, spelled, tokenize

# The source does not say what shapes its tensors have, so these only hold a place for the user's own.
_ELEMENTS = {"small": 2**20, "large": 2_200_000_000}
_OTHER_SIZE = 32
_LONGEST_ARRAY = 8


def listing(survey: Survey) -> str:
    count = len(survey.kernels)
    lines = [f"{shown(survey.kernel.source)} has {count} kernel{'s' * (count != 1)}:"]
    for each in survey.kernels:
        launches = ", ".join(dict.fromkeys(spot(site.place) for site in each.launches))
        lines += textwrap.wrap(each.signature, 116, initial_indent="  ", subsequent_indent="      ")
        lines.append(f"    at {spot(each.place)}" + (f", launched at {launches}" if launches else ""))
    return "\n".join([*lines, *_replaced(survey)])


def choose(survey: Survey, wanted: str | None) -> tuple[FoundKernel, list[Tokens]]:
    """With the template arguments that the user gave. By default, the first kernel that the file launches."""
    if not survey.kernels:
        raise UsageError(" ".join([f"{shown(survey.kernel.source)} has no __global__ function.", *_replaced(survey)]))
    if wanted is None:
        return next((each for each in survey.kernels if each.launches), survey.kernels[0]), []
    name, _, arguments = wanted.strip().removesuffix(">").partition("<")
    found = [each for each in survey.kernels if f"::{each.name}".endswith(f"::{name.strip()}")]
    try:
        if found and KERNEL_NAME.fullmatch(wanted.strip()):
            return min(found, key=lambda each: len(each.name)), between_commas(tokenize(arguments))
    except Unbalanced:
        pass
    raise UsageError(f"there is no kernel {wanted}; there are {', '.join(each.name for each in survey.kernels)}")


class Draft:
    def __init__(self, survey: Survey, kernel: FoundKernel, given: list[Tokens]) -> None:
        """Raises CompileError, since only the compiler knows the parameters' types."""

        def agreement(site: LaunchSite) -> int:
            return sum(spelled(a) == spelled(b) for a, b in zip(given, site.template_arguments, strict=False))

        self._survey, self._site = survey, max(kernel.launches, key=agreement, default=None)
        self._others = len(kernel.launches) - 1
        self._instance = Instance(survey, kernel, self._site, given)
        self.name = self._instance.name
        chosen = replace(survey.kernel, name=self.name)
        wide = load_program(chosen, "int64")
        narrow = load_program(chosen, "int32") if "index_t" in survey.source.code + self.name else wide
        self._fields = [(a.field, b.field) for a, b in zip(wide.parameters, narrow.parameters, strict=True)]
        self._sizes = Sizes()
        self._arithmetic = self._instance.arithmetic(self._sizes)
        passed = self._site.arguments if self._site else []
        self._passed = [passed[n] if n < len(passed) else () for n in range(len(self._fields))]
        self._integers = {
            field.name: self._integer(field, tokens)
            for (field, _), tokens in zip(self._fields, self._passed, strict=True)
            if field.type.kind in (Kind.SIGNED, Kind.UNSIGNED) and not field.type.pointer
        }
        self._geometry = self._read_geometry()
        self._elements = self._sizes.named("elements", "elements").id
        if not self._site:
            threads = ast.parse(f"cdiv({self._elements}, 256)", mode="eval").body
            self._geometry = {"grid": [threads], "block": [ast.Constant(256)]}

    def text(self, folder: Path) -> str:
        """For a launch file in that folder."""
        kernel, guesses = self._survey.kernel, self._instance.guesses
        source, *folders = (_toml(os.path.relpath(path, folder)) for path in (kernel.source, *kernel.include_dirs))
        lines = [
            "# A draft. Correct each guess: a wrong shape, range or size makes faults, and hides others.",
            "# `check` gives no verdict until you have taken every entry out of this list.",
            f"guesses = {_toml(self._guesses())}",
            f"source = {source}",
            f"kernel = {_toml(self.name)}" + (comment(f"guess: {', '.join(guesses)}", "  ") if guesses else ""),
            *([f"include_dirs = [{', '.join(folders)}]"] if folders else []),
            *([f"defines = {_toml([f'{name}={value}' for name, value in kernel.defines])}"] if kernel.defines else []),
            self._origin(),
        ]
        for key, values in self._geometry.items():
            # A dim3 that could not be followed is left at its default of 1.
            is_guess = not self._site or [ast.unparse(each) for each in values] == ["1"]
            mark = "  # guess" if is_guess else ""
            spelling = ", ".join(map(_expression, values))
            lines.append(f"{key} = {spelling if key == 'shared_bytes' else f'[{spelling}]'}" + mark)
        lines += [
            '# The shapes are guesses. Give role = "out" to what must be written in full, and a range to indices.'
        ]
        lines.append("args = [")
        for (field, narrow), tokens in zip(self._fields, self._passed, strict=True):
            lines += self._argument(field, narrow, tokens, "  ")
        return "\n".join([*lines, "]", *self._size_tables()]) + "\n"

    def _guesses(self) -> list[str]:
        return [
            *(["template arguments"] if self._instance.guesses else []),
            *([] if self._site else ["grid and block"]),
            "shapes, roles and ranges",
            "sizes",
        ]

    def _integer(self, field: Field, tokens: Tokens) -> ast.expr:
        return self._arithmetic.value(tokens, field.name) if tokens else self._sizes.named(field.name, field.name)

    def _read_geometry(self) -> dict[str, list[ast.expr]]:
        geometry = {}
        for key, tokens in zip(
            ("grid", "block", "shared_bytes"), self._site.configuration if self._site else (), strict=False
        ):
            is_dim3 = key != "shared_bytes"
            geometry[key] = self._arithmetic.extents(tokens, key) if is_dim3 else [self._arithmetic.value(tokens, key)]
        return geometry

    def _origin(self) -> str:
        if not self._site:
            return "# guess: the source has no <<< >>> for this kernel, so copy the grid, block and shared_bytes here"
        others = f" (the first of {self._others + 1} that fits)" if self._others else ""
        configuration = ", ".join(map(spelled, self._site.configuration))
        return comment(f"From {spot(self._site.place)}{others}: <<<{configuration}>>>")

    def _argument(self, field: Field, narrow: Field, tokens: Tokens, indent: str) -> Iterator[str]:
        """`narrow` is the same in the int32 build."""
        of, passed, start = field.type, spelled(tokens), f"{indent}{{ name = {_toml(field.name)}, "
        if of.pointer and passed in (NULL, "__null", "0"):
            yield f'{start}value = "{NULL}" }},'
        elif of.pointer:
            is_opaque = of.kind in (Kind.STRUCT, Kind.VOID)
            dtype = "uint8" if is_opaque else of.type_name if of == narrow.type else "index"
            shape = [self._elements, *([of.size] if of.kind is Kind.STRUCT else [])]
            role = "" if of.const else ', role = "inout"'
            yield f'{start}dtype = "{dtype}", shape = {_toml(shape)}{role} }},'
        elif of.kind is Kind.STRUCT and field.length is None and all(map(_is_number, field.parts)):
            names = ", ".join(part.name for part in field.parts)
            yield f"{start}fields = {[1] * len(field.parts)} }}," + (comment(f"guess: {names}", "  ") if names else "")
        elif of.kind is Kind.STRUCT:
            count = len(field.parts) if field.length is None else field.length if field.length <= _LONGEST_ARRAY else 1
            yield f"{start}fields = ["
            for number in range(count):
                yield from self._argument(field.part(number), narrow.part(number), (), indent + "  ")
            yield f"{indent}] }},"
        elif field.name in self._integers:
            yield f"{start}value = {_expression(self._integers[field.name])} }},"
        elif literal := re.fullmatch(r"(true|false)|(-?\d+\.?\d*(?:e-?\d+)?)f?", passed):
            yield f"{start}value = {literal[1] or float(literal[2])} }},"
        else:
            guess = {Kind.BOOL: "false", Kind.FLOAT: "1.0", Kind.BFLOAT: "1.0"}.get(of.kind, "1")
            yield f"{start}value = {guess} }},  # guess"

    def _used(self, expressions: Sequence[ast.expr]) -> list[str]:
        names = (node.id for each in expressions for node in ast.walk(each) if isinstance(node, ast.Name))
        return [name for name in dict.fromkeys(names) if name in self._sizes.origins]

    def _size_tables(self) -> Iterator[str]:
        geometry = [value for values in self._geometry.values() for value in values]
        names = dict.fromkeys([self._elements, *self._used([*geometry, *self._integers.values()])])
        for size, elements in _ELEMENTS.items():
            yield f"\n[sizes.{size}]  # guess"
            for name in names:
                origin = self._sizes.origins[name]
                note = comment(origin, "  ") if size == "small" and origin != name else ""
                yield f"{name} = {elements if name == self._elements else _OTHER_SIZE:_}{note}"


def comment(text: str, gap: str = "") -> str:
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.split("\n"))
    return "\n".join(f"{gap}# {line}" for line in lines)


def _is_number(field: Field) -> bool:
    return field.type.kind is not Kind.STRUCT and not field.type.pointer


def _replaced(survey: Survey) -> list[str]:
    headers = survey.source.replaced_headers
    return [f"These headers were replaced: {', '.join(headers)}."] if headers else []


def _expression(value: ast.expr) -> str:
    text = ast.unparse(value)
    return text if text.isdecimal() else _toml(text)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
