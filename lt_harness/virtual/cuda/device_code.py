"""The device side of one source file, as clang compiled it for sim."""

import gzip
import mmap
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lt_harness.model.kernels import Kernel
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import with_headers
from lt_harness.virtual.cuda.flags import Flags

COMPILE_SECONDS = 1800  # a file of a large library may hold hundreds of kernels


@dataclass(frozen=True)
class DeviceCode:
    ir: str | Path  # LLVM IR, or the file that holds it compressed
    library_folders: tuple[Path, ...]
    source: Path
    flags: Flags
    arguments: tuple[str | Path, ...]  # with which clang read the source
    key: str  # of all that went into it

    @property
    def text(self) -> str:
        return self.ir if isinstance(self.ir, str) else self.content[:].decode()

    @property
    def content(self) -> bytes | mmap.mmap:
        if isinstance(self.ir, str):
            return self.ir.encode()
        with gzip.open(self.ir) as packed, tempfile.TemporaryFile(dir=self.ir.parents[1]) as file:
            shutil.copyfileobj(packed, file)
            file.flush()
            return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

    def users_text(self) -> str:
        """Returns the macros of the command line, the source and the user's headers."""
        files = [self.source, *self.flags.forced_includes()]
        headers = dict.fromkeys(header for file in files for header in with_headers(file, self.flags.include_dirs))
        macros = (f"#define {name} {value}" for name, value in self.flags.defines)
        return "\n".join([*macros, *(os.fsdecode(header.read_bytes()) for header in headers)])

    def compile_with(self, flags: tuple[str, ...]) -> str:
        done = clang.completed("clang", [*self.arguments, *flags, self.source], seconds=COMPILE_SECONDS)
        return done.stdout.decode(errors="replace")

    def kernel(self, name: str, arch: str) -> Kernel:
        return Kernel(self.source, name, self.flags.include_dirs, self.flags.defines, arch)
