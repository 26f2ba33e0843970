"""Tells the virtual GPU the source of each cubin that the harness's own cuda device loads."""

import ctypes
import functools
from typing import Any

from lt_harness.errors import NotSupported
from lt_harness.model.builds import IndexType
from lt_harness.model.kernels import Kernel
from lt_harness.sim import CompiledKernel, load_program
from lt_harness.toolchain.nvrtc import Cubin, compile_cubin
from lt_harness.virtual.cuda.device_code import DeviceCode
from lt_harness.virtual.cuda.kernel_calls import LoadedFile, LoadedKernel
from lt_harness.virtual.cuda.registers import RegisterCheck
from lt_harness.virtual.cupy.runtime import the_runtime
from lt_harness.virtual.gpu import CARD


def _no_device_code() -> DeviceCode:
    raise NotSupported("the variables of an operator's kernel, which host code cannot reach")


class _CubinKernel(LoadedKernel):
    """A cubin has one kernel, so this is its module too."""

    def __init__(self, source: Kernel, index_type: IndexType, cubin: Cubin) -> None:
        super().__init__(LoadedFile(_no_device_code), cubin.symbol)
        self._source, self._index_type = source, index_type
        self._image = cubin.path.read_bytes()

    def at(self, address: int) -> "_CubinKernel | None":
        return self if ctypes.string_at(address, len(self._image)) == self._image else None

    def kernel(self, mangled_name: str) -> LoadedKernel | None:
        return self if mangled_name == self.mangled_name else None

    @functools.cached_property
    def compiled(self) -> CompiledKernel:
        program = load_program(self._source, self._index_type, whole_file=True)
        return CompiledKernel(self._source.name, program, (), frozenset())

    @functools.cached_property
    def registers(self) -> RegisterCheck:
        return RegisterCheck(self._source, self.compiled.program, self._index_type)


def follow(backend: Any) -> None:
    """NVRTC's cubin goes to the driver as it would on a card. sim then runs the source that it was made from."""
    load, driver = backend.load_kernel, the_runtime().driver

    def load_known(kernel: Kernel, index_type: IndexType) -> Any:
        def find(address: int) -> _CubinKernel | None:
            return _CubinKernel(kernel, index_type, compile_cubin(kernel, index_type, arch=CARD.arch)).at(address)

        other, driver.find_cubin = driver.find_cubin, find
        try:
            return load(kernel, index_type)
        finally:
            driver.find_cubin = other

    backend.load_kernel = load_known
