"""Has NVRTC count what a CUDA kernel takes, with edits that are in no file of the project."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lt_harness.check.patching.cpp.syntax import code_of
from lt_harness.check.patching.texts import SourceText, read_exactly, write_exactly
from lt_harness.model.cards import Card
from lt_harness.model.kernels import Kernel, KernelUse
from lt_harness.sim import CLANG_FLAGS
from lt_harness.toolchain.cache import with_headers
from lt_harness.toolchain.register_counts import cubin_of
from lt_harness.virtual.recipes import CudaRecipe, Recipe


def cuda_use(recipe: Recipe, cuda: CudaRecipe, card: Card, folder: Path, texts: Mapping[str, str]) -> KernelUse:
    """`texts` has the edited files, by their names in `folder`. Raises CompileError if NVRTC cannot compile it."""
    source, include_dirs = folder / cuda.source, tuple(folder / each for each in cuda.include_dirs)
    files = {path.resolve(): read_exactly(path) for path in with_headers(source, include_dirs)}
    files |= {path: text for name, text in texts.items() if (path := (folder / name).resolve()) in files}
    if (home := recipe.kernel.file).endswith(".py") and home in texts:  # as load_inline takes it
        files[source.resolve()] = "#include <torch/types.h>\n" + code_of(SourceText(home, texts[home]))
    with tempfile.TemporaryDirectory(prefix="lt-harness-") as scratch:

        def moved(path: Path) -> Path:
            return Path(scratch, *path.resolve().parts[1:])

        for path, text in files.items():
            moved(path).parent.mkdir(parents=True, exist_ok=True)
            write_exactly(moved(path), text)
        kernel = Kernel(moved(source), cuda.instance, tuple(map(moved, include_dirs)), cuda.defines, card.arch)
        use = cubin_of(kernel, "int64", CLANG_FLAGS).use
    shared_bytes = use.static_shared_bytes + cuda.shared_bytes
    return replace(use, occupancy=card.occupancy(cuda.threads, use.registers, shared_bytes))
