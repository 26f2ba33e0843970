"""A launch file, and the launches that it describes: one for each size and build."""

import bisect
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lt_harness.check.expressions import BadExpression, BuildNames
from lt_harness.check.toml_items import Item
from lt_harness.errors import CompileError
from lt_harness.model.builds import INT32_LIMIT, IndexType
from lt_harness.model.dtypes import LAUNCH_FILE_DTYPES
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Dim3, as_dim3
from lt_harness.model.tensors import DType, Shape
from lt_harness.sim import LARGEST_BYTES, size_of
from lt_harness.units import format_bytes

_MOST_SIZES, _MOST_ARGUMENTS, MOST_AXES, _MOST_FIELDS, _DEEPEST = 32, 256, 16, 1024, 16
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
KERNEL_NAME = re.compile(r"[\w:]+\s*(<[^;{}#\n\\]*>)?")
_MOST_SHRUNK = 16  # size names, in the search for the largest int32 size
_ONLY_SIZE = "only"
NULL = "nullptr"


@dataclass(frozen=True)
class Scalar:
    item: Item
    value: int | float | None  # None for a null pointer


@dataclass(frozen=True)
class View:
    item: Item
    dtype: DType  # float16 holds the bits of a bfloat16
    is_bfloat: bool
    shape: Shape
    strides: Shape
    role: str
    range: tuple[float, float] | None
    fill: float | None

    @property
    def extent(self) -> int:
        """The elements of its buffer, which ends at the largest offset."""
        return (
            0 if 0 in self.shape else 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        )


@dataclass(frozen=True)
class Struct:
    """Or an array within one."""

    item: Item
    fields: tuple["Given", ...]


Given = Scalar | View | Struct


def _views(arguments: Sequence[Given]) -> Iterator[View]:
    for each in arguments:
        if isinstance(each, View):
            yield each
        elif isinstance(each, Struct):
            yield from _views(each.fields)


@dataclass(frozen=True)
class SizedLaunch:
    size: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: tuple[Given, ...]
    variables: Mapping[str, Given]

    @property
    def elements(self) -> int:
        """Of the largest tensor."""
        views = _views([*self.arguments, *self.variables.values()])
        return max((max(each.extent, math.prod(each.shape)) for each in views), default=0)


class LaunchFile:
    """Every mistake in the file raises UsageError, with its line."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.keys = Item.read(self.path).table(
            ("source", "kernel", "grid", "block", "args"),
            ("shared_bytes", "sizes", "include_dirs", "defines", "variables", "guesses"),
        )
        self.kernel = self._kernel()
        self.guesses = [each.as_type(str) for each in self.keys["guesses"].items()] if "guesses" in self.keys else []
        self._variables = self.keys["variables"].table() if "variables" in self.keys else {}
        self._sizes = self._read_sizes()
        self._arguments = _limited(self.keys["args"], 0, _MOST_ARGUMENTS)

    def launches(self, index_type: IndexType) -> list[SizedLaunch]:
        """From the smallest to the largest."""
        launches = [self._launch(size, names, index_type) for size, names in self._sizes.items()]
        return sorted(
            launches,
            key=lambda launch: (launch.elements, math.prod(launch.grid), sum(self._sizes[launch.size].values())),
        )

    def largest_for_int32(self, admitted: SizedLaunch | None, refused: SizedLaunch) -> SizedLaunch | None:
        """Shrinks a refused size until the int32 build just admits it. Returns None if no such size is found.

        Each name moves towards its admitted value in steps that divide both values, so a multiple stays a multiple.
        """
        items = self.keys["sizes"].table()[refused.size].table() if "sizes" in self.keys else {}
        high = self._sizes[refused.size]
        low = self._sizes[admitted.size] if admitted else {name: value & -value for name, value in high.items()}
        chosen: dict[str, int] = {}

        def launch() -> SizedLaunch:
            names: dict[str, int] = {}
            for name, item in items.items():
                names[name] = chosen[name] if name in chosen else item.integer(names)
            label = ", ".join(f"{name} = {value:,}" for name, value in chosen.items())
            return self._launch(f"{refused.size} with {label}", names, "int32")

        def is_refused(name: str, value: int) -> bool:
            chosen[name] = value
            return launch().elements > INT32_LIMIT

        grown = [name for name in items if 0 < low[name] < high[name] and not _refers_to_names(items[name])]
        for name in sorted(grown, key=lambda name: low[name] / high[name])[:_MOST_SHRUNK]:
            if not is_refused(name, low[name]):
                step = math.gcd(low[name], high[name])
                values = range(low[name], min(high[name], 2**62), step)
                chosen[name] = values[bisect.bisect_left(values, True, key=functools.partial(is_refused, name)) - 1]
                return launch()
        return None

    def _kernel(self) -> Kernel:
        keys = self.keys
        source = self._existing(keys["source"], "file")
        if not KERNEL_NAME.fullmatch(name := keys["kernel"].as_type(str).strip()):
            raise keys["kernel"].error(f'{name!r} is not a kernel\'s name, such as "scale" or "scale<float, 4>"')
        folders = (
            [self._existing(item, "folder") for item in keys["include_dirs"].items()] if "include_dirs" in keys else []
        )
        return Kernel(source, name, tuple(folders), tuple(_defines(keys["defines"])) if "defines" in keys else ())

    def _existing(self, item: Item, what: str) -> Path:
        if re.search('["\0\n]', name := item.as_type(str)):
            raise item.error("a path cannot hold quotes or line breaks")
        path = (self.path.parent / name).resolve()
        if not (path.is_file() if what == "file" else path.is_dir()):
            raise item.error(f"there is no {what} {path}; the path is relative to the launch file")
        return path

    def _read_sizes(self) -> dict[str, dict[str, int]]:
        tables = self.keys["sizes"].table() if "sizes" in self.keys else {}
        if len(tables) > _MOST_SIZES:
            raise self.keys["sizes"].error(f"there are {len(tables):,} sizes, and a file may have {_MOST_SIZES}")
        sizes: dict[str, dict[str, int]] = {}
        for size, table in tables.items():
            if not isinstance(table.value, dict):
                raise table.error("each size is a table of its own, such as [sizes.small] and [sizes.large]")
            names = sizes[size] = {}
            for name, item in table.table().items():
                if not IDENTIFIER.fullmatch(name) or name == "index_bytes":
                    raise item.error("a size needs a name that an expression can use, other than index_bytes")
                names[name] = item.integer(names)
        for size, names in sizes.items():
            if missing := sorted({name for others in sizes.values() for name in others} - set(names)):
                raise tables[size].error(f"{missing[0]} is missing here, though another size has it")
        return sizes or {_ONLY_SIZE: {}}

    def _launch(self, size: str, sizes: Mapping[str, int], index_type: IndexType) -> SizedLaunch:
        index = np.dtype(index_type)
        names = BuildNames({**sizes, "index_bytes": index.itemsize}, functools.partial(self._size_of, index_type))
        grid, block = (
            as_dim3([item.integer(names) for item in _limited(self.keys[key], 1, 3)]) for key in ("grid", "block")
        )
        shared_bytes = self.keys["shared_bytes"].integer(names, 0) if "shared_bytes" in self.keys else 0
        arguments = tuple(_argument(item, names, index) for item in self._arguments)
        variables = {name: _argument(item, names, index, depth=1) for name, item in self._variables.items()}
        return SizedLaunch(size, grid, block, shared_bytes, arguments, variables)

    def _size_of(self, index_type: IndexType, type_name: str) -> int:
        try:
            return size_of(type_name, self.kernel, index_type)
        except CompileError as error:
            diagnostics = str(error).partition("\n")[2].replace("the kernel's name", "sizeof")
            raise BadExpression(f"the source does not know the size of {type_name}:\n{diagnostics}") from None


def _refers_to_names(item: Item) -> bool:
    return isinstance(item.value, str) and bool(re.search(r"\b[A-Za-z]", item.value))


def _limited(item: Item, least: int, most: int) -> list[Item]:
    if not least <= len(item.as_type(list)) <= most:
        raise item.error(f"expected {least} to {most} entries, not {len(item.value):,}")
    return item.items()


def _defines(item: Item) -> list[tuple[str, str]]:
    """A table, or a list of NAME and NAME=VALUE as on a compiler's command line."""
    if isinstance(item.value, list):
        spelled = [(each, *each.as_type(str).partition("=")) for each in item.items()]
        pairs = [(each, name, value if equals else "1") for each, name, equals, value in spelled]
    else:
        pairs = [
            (each, name, str(int(each.value) if isinstance(each.value, bool) else each.value))
            for name, each in item.table().items()
        ]
    for each, name, value in pairs:
        if not IDENTIFIER.fullmatch(name) or isinstance(each.value, list | dict) or re.search("[\0\n]", value):
            raise each.error("a define is a macro's name with a number or one line of text")
    return [(name, value) for _, name, value in pairs]


def _argument(item: Item, names: Mapping[str, int], index: DType, depth: int = 0) -> Given:
    """A struct's fields are arguments themselves, or bare values."""
    if depth > _DEEPEST:
        raise item.error(f"structs may be nested {_DEEPEST} deep")
    value = item
    if not depth or isinstance(item.value, dict):
        if not (given := [key for key in ("value", "fields") if key in item.as_type(dict)]):
            optional = ("name", "role", "range", "fill", "strides")
            if not item.table((), ("dtype", "shape", "value", "fields", *optional)).keys() & {"dtype", "shape"}:
                raise item.error("give a scalar its value, a tensor its dtype and shape, or a struct its fields")
            return _view(item, item.table(("dtype", "shape"), optional), names, index)
        value = item.table(given[:1], ("name",))[given[0]]
        if given[0] == "fields":
            value.as_type(list)
    if isinstance(value.value, list):
        return Struct(
            item, tuple(_argument(each, names, index, depth + 1) for each in _limited(value, 0, _MOST_FIELDS))
        )
    return Scalar(item, None if value.value == NULL else value.number(names))


def _view(item: Item, keys: Mapping[str, Item], names: Mapping[str, int], index: DType) -> View:
    spelled = keys["dtype"].choice([*LAUNCH_FILE_DTYPES, "index"])
    dtype = index if spelled == "index" else np.dtype(spelled.replace("bfloat", "float"))
    shape = tuple(each.integer(names, 0) for each in _limited(keys["shape"], 0, MOST_AXES))
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    if "strides" in keys:
        strides = tuple(each.integer(names, 0) for each in _limited(keys["strides"], len(shape), len(shape)))
    role = keys["role"].choice(("in", "out", "inout")) if "role" in keys else "in"
    if "range" in keys and "fill" in keys:
        raise item.error("give either range or fill")
    if role == "out" and (given := {"range", "fill"} & set(keys)):
        raise keys[given.pop()].error('an "out" starts unwritten; use role = "inout" for one that starts with values')

    def element(each: Item) -> float:
        return each.number(names) if dtype.kind in "fb" else each.integer(names)

    reach = None
    if "range" in keys:
        low, high = map(element, _limited(keys["range"], 2, 2))
        if not (math.isfinite(high - low) and (low <= high or 0 in shape)):
            raise keys["range"].error(f"[{low:,}, {high:,}] is not a range from a lower number to a higher one")
        reach = low, max(low, high)
    fill = element(keys["fill"]) if "fill" in keys else None
    view = View(item, dtype, spelled == "bfloat16", shape, strides, role, reach, fill)
    if (nbytes := max(view.extent, math.prod(shape)) * dtype.itemsize) > LARGEST_BYTES:
        raise keys["shape"].error(
            f"the tensor takes {float(min(nbytes, 2**999)):.3g} bytes, and sim allows {format_bytes(LARGEST_BYTES)}"
        )
    return view
