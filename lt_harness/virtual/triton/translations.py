"""Keeps translated kernels, in this process and in the compile cache, since Triton's front end is slow."""

import functools
import hashlib
import pickle
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import triton
from triton._C import libtriton
from triton.compiler.errors import CompileTimeAssertionFailure

from lt_harness.model.frames import HARNESS_FOLDER
from lt_harness.sim import Program
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.triton import unrolling
from lt_harness.virtual.triton.driver import TARGET
from lt_harness.virtual.triton.fingerprints import fingerprint
from lt_harness.virtual.triton.front_end import LIBRARY, SCHEDULING_OPTIONS, Translation, translate

_TRANSLATING_PACKAGES = ("model", "sim", "virtual/triton")
_FILE = "translation"

_known: dict[tuple[object, ...], Translation] = {}
_ruled_out: dict[tuple[object, ...], CompileTimeAssertionFailure] = {}
_programs: dict[str, Program | str] = {}  # by digest: the launcher knows a program by its identity


def translation_of(source: Any, options: Any) -> Translation:
    """Raises Triton's CompilationError. An argument's alignment makes no difference, since sim has no use for it."""
    every = vars(options)
    found = _look_up(source, options, {name: every[name] for name in every if name not in SCHEDULING_OPTIONS})
    found = _look_up(source, options, every) if found.reads_scheduling else found
    unrolling.admit(source.fn, found.unrolled_turns)  # so that the answer is the same with a warm cache
    return found


def _look_up(source: Any, options: Any, deciding: dict[str, Any]) -> Translation:
    """`deciding` has the options that go into the key."""
    constants = tuple((path, value if callable(value) else repr(value)) for path, value in source.constants.items())
    key = source.fn, repr(source.signature), constants, repr(deciding)
    if key not in _known:
        # An assertion may read any option. An autotuner meets the same one at every call.
        whole_key = *key, repr(options)
        if whole_key in _ruled_out:
            raise _ruled_out[whole_key].with_traceback(None)
        try:
            found = _from_disk(source, options, deciding)
        except CompileTimeAssertionFailure as failure:
            _ruled_out[whole_key] = failure
            raise
        _known[key] = found._replace(program=_programs.setdefault(found.digest, found.program))
    return _known[key]


def _from_disk(source: Any, options: Any, deciding: dict[str, Any]) -> Translation:
    described = fingerprint(source.fn, source.signature, source.constants)
    if described is None:
        return translate(source, options)
    made: list[Translation] = []

    def build(folder: Path) -> None:
        made.append(translate(source, options))
        (folder / _FILE).write_bytes(zlib.compress(pickle.dumps(made[0]), level=1))

    knobs = repr([triton.knobs.language.knobs, triton.knobs.compilation.allow_non_constexpr_globals])
    entry = cached([_translator(), knobs, described, repr(deciding)], build)
    if made:
        return made[0]
    found: Translation = pickle.loads(zlib.decompress((entry / _FILE).read_bytes()))
    # What is unsupported is worded with a path from the working folder.
    return translate(source, options) if isinstance(found.program, str) else found


@functools.cache
def _translator() -> str:
    """Names the code that translates: Triton's and ours."""
    files = [file for package in _TRANSLATING_PACKAGES for file in (HARNESS_FOLDER / package).rglob("*.py")]
    files += (HARNESS_FOLDER / "sim").rglob("*.h")  # they number the instructions
    ours = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
    installed = Path(libtriton.__file__).stat().st_mtime_ns
    return repr([ours, sys.version, np.__version__, triton.__version__, LIBRARY, installed, TARGET])
