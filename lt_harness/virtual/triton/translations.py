"""Keeps translated kernels, in this process and in the compile cache, since Triton's front end is slow."""

import functools
import hashlib
import pickle
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import triton
from triton._C import libtriton
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from lt_harness.model.frames import HARNESS_FOLDER
from lt_harness.sim import Program
from lt_harness.toolchain.cache import cached
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.triton import lifting, unrolling
from lt_harness.virtual.triton.driver import TARGET
from lt_harness.virtual.triton.fingerprints import fingerprint
from lt_harness.virtual.triton.front_end import LIBRARY, SCHEDULING_OPTIONS, Translation, translate

_TRANSLATING_PACKAGES = ("model", "sim", "virtual/triton")
_FILE = "translation"

_known: dict[tuple[object, ...], Translation] = {}
_ruled_out: dict[tuple[object, ...], CompileTimeAssertionFailure] = {}
_programs: dict[str, Program | str] = {}  # by digest: the launcher knows a program by its identity


class _Specialization(NamedTuple):
    """A kernel with one choice of types and constants."""

    function: Any  # the user's own
    source: Any  # to compile
    constants: dict[Any, Any]  # those that decide the translation


def translation_of(source: Any, options: Any, may_lift: bool = False) -> Translation:
    """Raises Triton's CompilationError. An argument's alignment makes no difference, since sim has no use for it.

    With `may_lift`, the launch must pass the translation's `lifted_arguments` after the kernel's own.
    """
    variant, found = _Specialization(source.fn, source, source.constants), None
    if not the_gpu().is_grown:
        lifting.note_own_sizes(source)
    elif may_lift and _key(variant, _fixed_options(options)) not in _known and (lifted := lifting.lift(source)):
        with suppress(CompilationError):  # the kernel as it was written then says whether it has an error
            found = _with_options(_Specialization(source.fn, lifted.source, lifted.constants), options)
            found = found._replace(lifted_arguments=lifted.arguments) if isinstance(found.program, Program) else None
    found = found or _with_options(variant, options)
    unrolling.admit(source.fn, found.unrolled_turns)  # so that the answer is the same with a warm cache
    return found


def _with_options(variant: _Specialization, options: Any) -> Translation:
    found = _look_up(variant, options, _fixed_options(options))
    return _look_up(variant, options, vars(options)) if found.reads_scheduling else found


def _fixed_options(options: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name not in SCHEDULING_OPTIONS}


def _key(variant: _Specialization, deciding: dict[str, Any]) -> tuple[object, ...]:
    constants = tuple((path, value if callable(value) else repr(value)) for path, value in variant.constants.items())
    return variant.function, repr(variant.source.signature), constants, repr(deciding)


def _look_up(variant: _Specialization, options: Any, deciding: dict[str, Any]) -> Translation:
    """`deciding` has the options that go into the key."""
    key = _key(variant, deciding)
    if key not in _known:
        # An assertion may read any option. An autotuner meets the same one at every call.
        whole_key = *key, repr(options)
        if whole_key in _ruled_out:
            raise _ruled_out[whole_key].with_traceback(None)
        try:
            found = _from_disk(variant, options, deciding)
        except CompileTimeAssertionFailure as failure:
            _ruled_out[whole_key] = failure
            raise
        _known[key] = found._replace(program=_programs.setdefault(found.digest, found.program))
    return _known[key]


def _from_disk(variant: _Specialization, options: Any, deciding: dict[str, Any]) -> Translation:
    def translated() -> Translation:
        with unrolling.counted(variant.function) as unrolled:
            return translate(variant.source, options)._replace(unrolled_turns=unrolled.turns)

    described = fingerprint(variant.function, variant.source.signature, variant.constants)
    if described is None:
        return translated()
    made: list[Translation] = []

    def build(folder: Path) -> None:
        made.append(translated())
        (folder / _FILE).write_bytes(zlib.compress(pickle.dumps(made[0]), level=1))

    knobs = repr([triton.knobs.language.knobs, triton.knobs.compilation.allow_non_constexpr_globals])
    entry = cached([_translator(), knobs, described, repr(deciding)], build)
    if made:
        return made[0]
    found: Translation = pickle.loads(zlib.decompress((entry / _FILE).read_bytes()))
    # What is unsupported is worded with a path from the working folder.
    return translated() if isinstance(found.program, str) else found


@functools.cache
def _translator() -> str:
    """Names the code that translates: Triton's and ours."""
    files = [file for package in _TRANSLATING_PACKAGES for file in (HARNESS_FOLDER / package).rglob("*.py")]
    files += (HARNESS_FOLDER / "sim").rglob("*.h")  # they number the instructions
    ours = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
    installed = Path(libtriton.__file__).stat().st_mtime_ns
    return repr([ours, sys.version, np.__version__, triton.__version__, LIBRARY, installed, TARGET])
