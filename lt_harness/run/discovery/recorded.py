"""A recorded case is an .npz file with `in0`, `in1`, ..., `out0`, ... and a JSON `meta`."""

import json
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lt_harness.errors import UsageError
from lt_harness.model.cases import Case
from lt_harness.model.inputs import Given, Input
from lt_harness.model.lazy import LazyArray
from lt_harness.model.places import shown
from lt_harness.model.tensors import DType, Shape
from lt_harness.units import MIB, format_bytes

SIZE_LIMIT = 256 * MIB  # unpacked; the arrays are read whole
_META_FORM = 'a JSON string such as {"op": "NAME", "params": {}}'


@dataclass(frozen=True)
class Stored(Input):
    """This array stays in its file until its case runs."""

    file: Path
    key: str
    shape: Shape
    dtype: DType

    def values(self, seed: int, position: int) -> LazyArray:
        with np.load(self.file) as archive:
            return Given(archive[self.key]).values(seed, position)


def load_recorded(file: Path) -> Case:
    try:
        return _read(file)
    except (OSError, EOFError, ValueError, MemoryError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{shown(file)} is not a usable recorded case: {error}") from None


def _read(file: Path) -> Case:
    with zipfile.ZipFile(file) as packed:
        nbytes = sum(member.file_size for member in packed.infolist())
    if nbytes > SIZE_LIMIT:
        limit = format_bytes(SIZE_LIMIT)
        raise ValueError(f"it unpacks to {format_bytes(nbytes)}, over the limit of {limit}; use lt.Random in a suite")
    with np.load(file, allow_pickle=False) as archive:
        if "meta" not in archive:
            raise ValueError(f"it has no `meta`; add {_META_FORM}")
        try:
            meta = json.loads(np.asarray(archive["meta"]).item())
        except (TypeError, ValueError) as error:
            raise ValueError(f"`meta` must be {_META_FORM} ({error})") from None
        if (
            not isinstance(meta, dict)
            or not isinstance(meta.get("op"), str)
            or not isinstance(meta.get("params", {}), dict)
        ):
            raise ValueError(f"`meta` must be {_META_FORM}")
        inputs, outputs = (_numbered(file, archive, stem) for stem in ("in", "out"))
    if not outputs:
        raise ValueError("it has no `out0`, so there is nothing to check")
    return Case(meta["op"], inputs, meta.get("params", {}), name=file.stem, outputs=outputs)


def _numbered(file: Path, archive: np.lib.npyio.NpzFile, stem: str) -> list[Stored]:
    count = sum(bool(re.fullmatch(rf"{stem}\d+", key)) for key in archive.files)
    stored = []
    for key in (f"{stem}{number}" for number in range(count)):
        if key not in archive:
            raise ValueError(f"`{key}` is missing; number the arrays from 0, without gaps")
        array = Given(archive[key])
        stored.append(Stored(file, key, array.shape, array.dtype))
    return stored
