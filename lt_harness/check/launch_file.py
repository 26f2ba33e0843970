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
from lt_harness.check.toml_items import TomlItem
from lt_harness.errors import CompileError
from lt_harness.model.builds import INT32_LIMIT, IndexType
from lt_harness.model.cards import ARCHITECTURES, DEFAULT_ARCH
from lt_harness.model.dtypes import ELEMENT_TYPES, Kind, element_type
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Dim3, as_dim3
from lt_harness.model.tensors import DType, Role, Storage, Tensor, contiguous_strides
from lt_harness.sim import LARGEST_BYTES, size_of
from lt_harness.units import format_bytes

_MOST_SIZES = 32
_MOST_ARGUMENTS = 256
MOST_AXES = 16
_MOST_FIELDS = 1024
_DEEPEST_STRUCT = 16
_MOST_POINTERS = 256
_CONTENT_KEYS = ("range", "fill", "values", "rising")
_OPTIONAL_TENSOR_KEYS = ("name", "role", *_CONTENT_KEYS, "strides")
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
KERNEL_NAME = re.compile(r"[\w:]+\s*(<[^;{}#\n\\]*>)?")
_MOST_SHRUNK = 16  # size names, in the search for the largest int32 size
_ONLY_SIZE = "only"
NULL = "nullptr"


@dataclass(frozen=True)
class ScalarArgument:
    item: TomlItem
    value: int | float | None  # None for a null pointer


@dataclass(frozen=True, eq=False)
class TensorArgument:
    """A tensor, with the values that it starts with. It gets memory only when a launch is checked."""

    item: TomlItem
    tensor: Tensor
    range: tuple[float, float] | None = None
    fill: float | None = None
    values: tuple[float, ...] | None = None  # in the order of its indices
    rising: tuple[int, int] | None = None  # the first and the last of its offsets

    def __eq__(self, other: object) -> bool:
        """Tells whether two builds read the file alike. Tensors themselves compare by identity."""
        return isinstance(other, TensorArgument) and self._description() == other._description()

    def _description(self) -> tuple[object, ...]:
        tensor = self.tensor
        contents = self.range, self.fill, self.values, self.rising
        return self.item, tensor.dtype, tensor.shape, tensor.strides, tensor.offset, tensor.role, contents


@dataclass(frozen=True)
class StructArgument:
    """A struct, or an array within one."""

    item: TomlItem
    fields: tuple["FileArgument", ...]


@dataclass(frozen=True)
class PointerTable:
    """An array in global memory that holds the address of each of these tensors, or a null pointer."""

    item: TomlItem
    targets: tuple[TensorArgument | None, ...]


FileArgument = ScalarArgument | TensorArgument | StructArgument | PointerTable


@dataclass(frozen=True)
class SizedLaunch:
    """The launch that a file describes for one size and one build."""

    size: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    max_shared_bytes: int | None
    arguments: tuple[FileArgument, ...]
    variables: Mapping[str, FileArgument]

    @property
    def tensors(self) -> list[Tensor]:
        return list(_tensors_in([*self.arguments, *self.variables.values()]))

    @property
    def elements(self) -> int:
        """Returns how many elements the largest tensor has or spans."""
        return max((max(tensor.span, tensor.size) for tensor in self.tensors), default=0)


def _tensors_in(arguments: Sequence[FileArgument]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, TensorArgument):
            yield argument.tensor
        elif isinstance(argument, StructArgument):
            yield from _tensors_in(argument.fields)
        elif isinstance(argument, PointerTable):
            yield from (target.tensor for target in argument.targets if target)


class LaunchFile:
    """Every mistake in the file raises UsageError, with its line. `arch` overrides the file's own."""

    def __init__(self, path: Path, arch: str | None = None) -> None:
        self.path = path.resolve()
        self.keys = TomlItem.read(self.path).table(
            ("source", "kernel", "grid", "block", "args"),
            ("shared_bytes", "max_shared_bytes", "arch", "sizes", "include_dirs", "defines", "variables", "guesses"),
        )
        self.kernel = self._kernel(arch)
        self.guesses = [guess.as_type(str) for guess in self._optional_list("guesses")]
        self._variables = self._optional_table("variables")
        self._sizes = self._read_sizes()
        self._copied_from: dict[str, str] = {}
        self._arguments = self.keys["args"].limited_items(0, _MOST_ARGUMENTS)

    def launches(self, index_type: IndexType) -> list[SizedLaunch]:
        """Returns a launch for each size, from the smallest to the largest."""
        launches = [self._launch(size, names, index_type) for size, names in self._sizes.items()]
        return sorted(
            launches,
            key=lambda launch: (launch.elements, math.prod(launch.grid), sum(self._sizes[launch.size].values())),
        )

    def free_sizes(self, size: str) -> dict[str, int]:
        """Returns the names of this size that are above 0, and do not follow from other names."""
        free = [name for name, item in self._items_of(size).items() if not _refers_to_names(item)]
        return {name: self._sizes[size][name] for name in free if self._sizes[size][name] > 0}

    def launch_with(self, size: str, values: Mapping[str, int], index_type: IndexType) -> SizedLaunch:
        """Returns the launch at this size, with other values for some names and for those that follow from them."""
        return self._launch(size, self._names_with(size, values), index_type)

    def keep_only(self, size: str, values: Mapping[str, int]) -> None:
        """Leaves this size alone of the file's, and adds a copy of it with other values for some names."""
        if size not in self._sizes or not values.keys() <= self._sizes[size].keys():
            raise self.keys["kernel"].error(f"the file has no size `{size}` with {', '.join(values)}")
        label = f"{size} with " + ", ".join(f"{name} = {value:,}" for name, value in values.items())
        self._sizes = {size: self._sizes[size], label: self._names_with(size, values)}
        self._copied_from[label] = size

    def _items_of(self, size: str) -> dict[str, TomlItem]:
        return self.keys["sizes"].table()[self._copied_from.get(size, size)].table() if self._sizes[size] else {}

    def _names_with(self, size: str, values: Mapping[str, int]) -> dict[str, int]:
        names: dict[str, int] = {}
        for name, item in self._items_of(size).items():
            own = item.integer(names) if _refers_to_names(item) else self._sizes[size][name]
            names[name] = values.get(name, own)
        return names

    def largest_for_int32(self, admitted: SizedLaunch | None, refused: SizedLaunch) -> SizedLaunch | None:
        """Shrinks a refused size until the int32 build just admits it. Returns None if no such size is found.

        Each name moves towards its admitted value in steps that divide both values, so a multiple stays a multiple.
        """
        items = self._items_of(refused.size)
        high = self._sizes[refused.size]
        # With no admitted size, a name may shrink to the largest power of two that divides it.
        low = self._sizes[admitted.size] if admitted else {name: value & -value for name, value in high.items()}
        chosen: dict[str, int] = {}

        def launch() -> SizedLaunch:
            label = ", ".join(f"{name} = {value:,}" for name, value in chosen.items())
            return self._launch(f"{refused.size} with {label}", self._names_with(refused.size, chosen), "int32")

        def is_refused(name: str, value: int) -> bool:
            chosen[name] = value
            return launch().elements > INT32_LIMIT

        grown = [name for name in items if 0 < low[name] < high[name] and not _refers_to_names(items[name])]
        for name in sorted(grown, key=lambda name: low[name] / high[name])[:_MOST_SHRUNK]:
            if not is_refused(name, low[name]):
                step = math.gcd(low[name], high[name])
                values = range(low[name], min(high[name], 2**62), step)
                first_refused = bisect.bisect_left(values, True, key=functools.partial(is_refused, name))
                chosen[name] = values[first_refused - 1]
                return launch()
        return None

    def _optional_list(self, key: str) -> list[TomlItem]:
        return self.keys[key].items() if key in self.keys else []

    def _optional_table(self, key: str) -> dict[str, TomlItem]:
        return self.keys[key].table() if key in self.keys else {}

    def _kernel(self, arch: str | None) -> Kernel:
        keys = self.keys
        source = self._existing(keys["source"], "file")
        name = keys["kernel"].as_type(str).strip()
        if not KERNEL_NAME.fullmatch(name):
            raise keys["kernel"].error(f'{name!r} is not a kernel\'s name, such as "scale" or "scale<float, 4>"')
        folders = [self._existing(item, "folder") for item in self._optional_list("include_dirs")]
        defines = _read_defines(keys["defines"]) if "defines" in keys else []
        own_arch = keys["arch"].choice(ARCHITECTURES) if "arch" in keys else DEFAULT_ARCH
        return Kernel(source, name, tuple(folders), tuple(defines), arch or own_arch)

    def _existing(self, item: TomlItem, what: str) -> Path:
        name = item.as_type(str)
        if re.search('["\0\n]', name):
            raise item.error("a path cannot hold quotes or line breaks")
        path = (self.path.parent / name).resolve()
        if not (path.is_file() if what == "file" else path.is_dir()):
            raise item.error(f"there is no {what} {path}; the path is relative to the launch file")
        return path

    def _read_sizes(self) -> dict[str, dict[str, int]]:
        tables = self._optional_table("sizes")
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
        grid = as_dim3([item.integer(names) for item in self.keys["grid"].limited_items(1, 3)])
        block = as_dim3([item.integer(names) for item in self.keys["block"].limited_items(1, 3)])
        shared_bytes = self.keys["shared_bytes"].integer(names, 0) if "shared_bytes" in self.keys else 0
        opt_in = self.keys["max_shared_bytes"].integer(names, 0) if "max_shared_bytes" in self.keys else None
        arguments = tuple(_read_argument(item, names, index) for item in self._arguments)
        variables = {name: _read_argument(item, names, index, depth=1) for name, item in self._variables.items()}
        return SizedLaunch(size, grid, block, shared_bytes, opt_in, arguments, variables)

    def _size_of(self, index_type: IndexType, type_name: str) -> int:
        try:
            return size_of(type_name, self.kernel, index_type)
        except CompileError as error:
            diagnostics = str(error).partition("\n")[2].replace("the kernel's name", "sizeof")
            raise BadExpression(f"the source does not know the size of {type_name}:\n{diagnostics}") from None


def _refers_to_names(item: TomlItem) -> bool:
    return isinstance(item.value, str) and bool(re.search(r"\b[A-Za-z]", item.value))


def _read_defines(item: TomlItem) -> list[tuple[str, str]]:
    """Reads a table, or a list of NAME and NAME=VALUE as on a compiler's command line."""
    defines = []
    if isinstance(item.value, list):
        for entry in item.items():
            name, equals, value = entry.as_type(str).partition("=")
            defines.append(_checked_define(entry, name, value if equals else "1"))
    else:
        for name, entry in item.table().items():
            value = str(int(entry.value) if isinstance(entry.value, bool) else entry.value)
            defines.append(_checked_define(entry, name, value))
    return defines


def _checked_define(entry: TomlItem, name: str, value: str) -> tuple[str, str]:
    if not IDENTIFIER.fullmatch(name) or isinstance(entry.value, list | dict) or re.search("[\0\n]", value):
        raise entry.error("a define is a macro's name with a number or one line of text")
    return name, value


def _read_argument(item: TomlItem, names: Mapping[str, int], index: DType, depth: int = 0) -> FileArgument:
    """Reads a kernel's argument, which is a table, or a struct's field, which may also be a bare value or list."""
    if depth > _DEEPEST_STRUCT:
        raise item.error(f"structs may be nested {_DEEPEST_STRUCT} deep")
    if depth > 0 and not isinstance(item.value, dict):
        contents = item
    elif "value" in item.as_type(dict):
        contents = item.table(("value",), ("name",))["value"]
    elif "fields" in item.value:
        contents = item.table(("fields",), ("name",))["fields"]
        contents.as_type(list)
    elif "pointers" in item.value:
        return _read_pointer_table(item, names, index)
    else:
        return _read_tensor_argument(item, names, index)

    if isinstance(contents.value, list):
        fields = contents.limited_items(0, _MOST_FIELDS)
        return StructArgument(item, tuple(_read_argument(field, names, index, depth + 1) for field in fields))
    return ScalarArgument(item, None if contents.value == NULL else contents.number(names))


def _read_pointer_table(item: TomlItem, names: Mapping[str, int], index: DType) -> PointerTable:
    """Reads a list of tensors, or one tensor that stands for `count` of its kind."""
    keys = item.table(("pointers",), ("name", "count"))
    if isinstance(keys["pointers"].value, dict):
        count = item.table(("pointers", "count"))["count"].integer(names, 0)
        if count > _MOST_POINTERS:
            raise keys["count"].error(f"it comes to {count:,}, and a table may have {_MOST_POINTERS} pointers")
        entries = [keys["pointers"]] * count
    elif "count" in keys:
        raise keys["count"].error("a list of pointers has its own length; leave out count, or give one tensor")
    else:
        entries = keys["pointers"].limited_items(0, _MOST_POINTERS)
    targets = (None if entry.value == NULL else _read_tensor_argument(entry, names, index) for entry in entries)
    return PointerTable(item, tuple(targets))


def _read_tensor_argument(item: TomlItem, names: Mapping[str, int], index: DType) -> TensorArgument:
    # The key may be a misspelling of another kind of argument's, so those are among the suggestions.
    keys = item.table((), ("dtype", "shape", "value", "fields", "pointers", *_OPTIONAL_TENSOR_KEYS))
    if "dtype" not in keys and "shape" not in keys:
        raise item.error("give a scalar its value, a tensor its dtype and shape, or a struct its fields")
    keys = item.table(("dtype", "shape"), _OPTIONAL_TENSOR_KEYS)
    tensor = _read_tensor(keys, names, index)
    given = [key for key in _CONTENT_KEYS if key in keys]
    if len(given) > 1:
        raise item.error(f"give either {given[0]} or {given[1]}")
    if given and tensor.role is Role.OUT:
        raise keys[given[0]].error('an "out" starts unwritten; use role = "inout" for one that starts with values')

    def read_element(entry: TomlItem) -> float:
        takes_integers = element_type(tensor.dtype).kind in (Kind.SIGNED, Kind.UNSIGNED)
        return entry.integer(names) if takes_integers else entry.number(names)

    bounds = None
    if "range" in keys:
        low, high = map(read_element, keys["range"].limited_items(2, 2))
        if not math.isfinite(high - low) or (low > high and tensor.size > 0):
            raise keys["range"].error(f"[{low:,}, {high:,}] is not a range from a lower number to a higher one")
        bounds = low, max(low, high)
    fill = read_element(keys["fill"]) if "fill" in keys else None
    values = tuple(map(read_element, keys["values"].items())) if "values" in keys else None
    if values is not None and len(values) != tensor.size:
        raise keys["values"].error(f"there are {len(values):,} values, and the tensor has {tensor.size:,} elements")
    rising = _read_rising(keys["rising"], tensor, names) if "rising" in keys else None

    nbytes = max(tensor.span, tensor.size) * tensor.dtype.itemsize
    if nbytes > LARGEST_BYTES:
        shown_bytes = float(min(nbytes, 2**999))  # a float cannot hold much more
        raise keys["shape"].error(
            f"the tensor takes {shown_bytes:.3g} bytes, and sim allows {format_bytes(LARGEST_BYTES)}"
        )
    return TensorArgument(item, tensor, bounds, fill, values, rising)


def _read_rising(item: TomlItem, tensor: Tensor, names: Mapping[str, int]) -> tuple[int, int]:
    if tensor.dtype.kind not in "iu" or tensor.strides != (1,):
        raise item.error("rising offsets need a tensor of integers, with one axis and no strides")
    first, last = (end.integer(names) for end in item.limited_items(2, 2))
    if first > last:
        raise item.error(f"offsets cannot rise from {first:,} to {last:,}")
    if first < last and tensor.size < 2:
        raise item.error(f"it takes at least 2 elements to rise from {first:,} to {last:,}")
    return first, last


def _read_tensor(keys: Mapping[str, TomlItem], names: Mapping[str, int], index: DType) -> Tensor:
    dtype_name = keys["dtype"].choice([*ELEMENT_TYPES, "index"])
    dtype = index if dtype_name == "index" else ELEMENT_TYPES[dtype_name].dtype
    shape = tuple(extent.integer(names, 0) for extent in keys["shape"].limited_items(0, MOST_AXES))
    if "strides" in keys:
        strides = tuple(stride.integer(names, 0) for stride in keys["strides"].limited_items(len(shape), len(shape)))
    else:
        strides = contiguous_strides(shape)
    role = Role(keys["role"].choice(list(Role))) if "role" in keys else Role.IN
    return Tensor(Storage.without_memory(), shape, dtype, strides, role=role)
