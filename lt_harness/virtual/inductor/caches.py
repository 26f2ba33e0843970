"""Gives Inductor a cache of its own, so that nothing which was made for the virtual GPU reaches a real one."""

import functools
import hashlib
from pathlib import Path

from lt_harness.model.generated import GENERATED_FOLDER
from lt_harness.toolchain.cache import cache_folder
from lt_harness.version import __version__
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD
from lt_harness.virtual.profiling import the_profiler


def use_own_folder() -> None:
    """The function is replaced, since a program may set TORCHINDUCTOR_CACHE_DIR at any time."""
    patches.replace({"torch._inductor.runtime.cache_dir_utils.cache_dir": _own_folder})


def use_no_remote_cache() -> None:
    patches.replace({"torch._inductor.remote_cache.create_cache": lambda *arguments, **options: None})


def _own_folder() -> str:
    folder = cache_folder() / GENERATED_FOLDER / _what_shapes_the_code()
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return str(folder)


@functools.cache
def _what_shapes_the_code() -> str:
    """Inductor's own keys have little of the card, and nothing of this package."""
    ours = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr([__version__, CARD, bool(the_profiler()), ours]).encode()).hexdigest()[:16]
