"""The device side of one source file, which lies in the built library where a fat binary would."""

import ctypes
import os
import pickle
import zlib
from dataclasses import dataclass
from pathlib import Path

from lt_harness.model.kernels import Kernel
from lt_harness.toolchain import clang
from lt_harness.toolchain.cache import with_headers
from lt_harness.virtual.cuda.flags import Flags

COMPILE_SECONDS = 1800  # a file of a large library may hold hundreds of kernels
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class DeviceCode:
    text: str  # LLVM IR
    library_folders: tuple[Path, ...]
    source: Path
    flags: Flags
    arguments: tuple[str | Path, ...]  # with which clang read the source
    key: str  # of all that went into it

    def to_bytes(self) -> bytes:
        packed = zlib.compress(pickle.dumps(self), 1)
        return len(packed).to_bytes(_LENGTH_BYTES, "little") + packed

    @staticmethod
    def at(address: int) -> "DeviceCode":
        length = int.from_bytes(ctypes.string_at(address, _LENGTH_BYTES), "little")
        code: DeviceCode = pickle.loads(zlib.decompress(ctypes.string_at(address + _LENGTH_BYTES, length)))
        return code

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
