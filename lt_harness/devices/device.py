"""The device as an operator's host code sees it. It keeps the exact account of bytes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from lt_harness.devices.backend import AllocationRequest, Allocator, Backend
from lt_harness.devices.frameworks import ArrayCall
from lt_harness.devices.gemm import Gemm
from lt_harness.devices.triton_launches import TritonLaunch
from lt_harness.errors import Fault, Refused
from lt_harness.measure.ledger import Ledger
from lt_harness.model.allocations import UNKNOWN_SITE, AllocationSite, calling_site
from lt_harness.model.builds import INT32_LIMIT, Build, IndexType
from lt_harness.model.cards import MOST_SHARED_BYTES
from lt_harness.model.dtypes import supported_dtype
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Argument, Launch, as_dim3, check_geometry
from lt_harness.model.layouts import Layout
from lt_harness.model.tensors import DType, Storage, Tensor, as_shape


class Account:
    """What an operator has asked of a device."""

    def __init__(self, at_high_water: Callable[[], object] | None = None, by_line: bool = False) -> None:
        """Finding each allocation's line takes time, so a pass that is timed does without `by_line`."""
        self.ledger = Ledger() if by_line else None
        self.op = UNKNOWN_SITE  # the operator that is running, and where it is declared
        self.live_bytes = 0
        self.peak_bytes = 0
        self.shared_bytes: int | None = None
        self.elements = 0
        self.is_exact = True  # False once a library has taken memory that nothing counts
        self._at_high_water = at_high_water
        self._announced_bytes = 0

    @property
    def exact_peak(self) -> int | None:
        return self.peak_bytes if self.is_exact else None

    def add(self, nbytes: int) -> AllocationSite:
        """Returns the site that asked, to be given to `remove`."""
        self.live_bytes += nbytes
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        if self.ledger is None:
            return UNKNOWN_SITE
        site = calling_site(self.op.op)
        self.ledger.add(site, nbytes)
        return site

    def add_library_peak(self, nbytes: int) -> None:
        """Count what a library held for a while. Only the operator that called it can be named."""
        self.peak_bytes = max(self.peak_bytes, self.live_bytes + nbytes)
        if self.ledger:
            self.ledger.add(self.op, nbytes)
            self.ledger.remove(self.op, nbytes)

    def remove(self, site: AllocationSite, nbytes: int) -> None:
        if self.ledger:
            self.ledger.remove(site, nbytes)
        # Announced on the way down, so that a rising staircase costs one pause.
        if self._at_high_water and self.live_bytes > self._announced_bytes:
            self._announced_bytes = self.live_bytes
            self._at_high_water()
        self.live_bytes -= nbytes


class Device:
    """Allocates and launches. Memory is freed when the last tensor that uses it is dropped."""

    def __init__(
        self, backend: Backend, build: Build, allocator: Allocator | None = None, account: Account | None = None
    ) -> None:
        self.build = build
        self.index_type: IndexType = build.widest
        self.account = account or Account()
        self.run_step: Callable[..., object] | None = None  # set while a chain's own code runs
        self._backend = backend
        self._allocator = allocator or backend

    @property
    def index_dtype(self) -> DType:
        """Returns the dtype of `index_t`, for offsets and workspace."""
        return np.dtype(self.index_type)

    @property
    def index_output_dtype(self) -> DType:
        """Returns the dtype of the indices in an operator's outputs. It never depends on the tensors' sizes."""
        return np.dtype(self.build.widest)

    def empty(
        self, shape: int | Sequence[int], dtype: npt.DTypeLike, *, range: tuple[int, int] | None = None
    ) -> Tensor:
        """Allocate an output or workspace. For indices, `range` tells a sampled check what values to make up."""
        self._refuse_in_chain("allocate")
        request = AllocationRequest(as_shape(shape), supported_dtype(dtype), range)
        self.admit(Layout.contiguous(request.shape))
        account, allocator, nbytes = self.account, self._allocator, request.nbytes

        def release(address: int) -> None:
            account.remove(site, nbytes)
            allocator.release(address)

        storage = Storage(allocator.allocate(request), release)
        site = account.add(nbytes)
        return Tensor.contiguous(storage, request.shape, request.dtype)

    def zeros(self, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Tensor:
        """Allocate a tensor and clear it, as cudaMemset does."""
        tensor = self.empty(shape, dtype)
        self._backend.clear(tensor)
        return tensor

    def launch(
        self,
        kernel: Kernel,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *arguments: Argument,
        shared_bytes: int = 0,
        max_shared_bytes: int | None = None,
        any_block_size: bool = False,
        host_kernel: Kernel | None = None,
    ) -> None:
        """Run a kernel, unless the grid is empty.

        `max_shared_bytes` opts in to more than 48 KiB of shared memory, as cudaFuncSetAttribute does.
        `any_block_size` promises that it is right with one thread per block, which is far faster on cpu.
        `host_kernel` runs on cpu in its place, with the same grid and arguments and one thread per block.
        """
        self._refuse_in_chain("launch")
        self._admit_views(arguments)
        if kernel.arch != self.build.arch:
            kernel = replace(kernel, arch=self.build.arch)
            host_kernel = host_kernel and replace(host_kernel, arch=self.build.arch)
        launch = Launch(
            kernel,
            self.index_type,
            as_dim3(grid),
            as_dim3(block),
            arguments,
            shared_bytes,
            any_block_size,
            host_kernel,
            max_shared_bytes,
        )
        if 0 not in launch.grid:
            check_geometry(launch, 0, MOST_SHARED_BYTES)  # the backend knows the kernel and the card
            used_bytes = self._backend.launch(launch)
            self.account.shared_bytes = max(self.account.shared_bytes or 0, used_bytes)

    def launch_triton(self, kernel: Any, grid: Any, /, *arguments: object, **keywords: object) -> None:
        """Run a Triton kernel, as `kernel[grid](*arguments, **keywords)` would. cpu skips the case."""
        self._refuse_in_chain("launch")
        self._admit_views([*arguments, *keywords.values()])
        launch = TritonLaunch(kernel, (grid,) if isinstance(grid, SupportsIndex) else grid, arguments, keywords)
        if (used_bytes := self._backend.launch_triton(launch)) is not None:
            self.account.shared_bytes = max(self.account.shared_bytes or 0, used_bytes)

    def gemm(self, out: Tensor, a: Tensor, b: Tensor) -> None:
        """Compute out = a @ b for matrices of any size, by the platform's BLAS. Its own scratch is not counted."""
        self._refuse_in_chain("multiply")
        product = Gemm(out, a, b)
        if out.size:
            self._backend.gemm(product)

    def call_on_host(self, function: Callable[..., object], *tensors: Tensor) -> None:
        """Give a CPU library these tensors as NumPy arrays. Dry runs pass over it, and other devices skip the case."""
        self._refuse_in_chain("call a library")
        self._backend.call_on_host(function, tensors)

    def call_arrays(self, call: ArrayCall) -> list[Tensor]:
        """Run the function of an `array_operator`, and account for what its library allocates."""
        answer = self._backend.call_arrays(call)
        if answer.peak_bytes is None:
            self.account.is_exact = False
        self.account.add_library_peak(answer.peak_bytes or 0)
        self.account.elements = max([self.account.elements, *(tensor.size for tensor in answer.outputs)])
        return answer.outputs

    def admit(self, layout: Layout) -> None:
        """Refuse a tensor whose offsets, counted from its first element, `index_t` cannot hold."""
        shape, reach = layout.shape, max(layout.size, layout.span)
        self.account.elements = max(self.account.elements, reach)
        needed = max((reach, *shape))  # an empty tensor may still have a long axis
        if self.index_type == "int32" and needed > INT32_LIMIT:
            what = f"shape {shape}" if layout.is_contiguous else f"shape {shape} with strides {layout.strides}"
            raise Refused(f"{what} needs indices up to {needed:,}, and int32 stops at {INT32_LIMIT:,}", shape)

    def _admit_views(self, arguments: Iterable[object]) -> None:
        for argument in arguments:
            if isinstance(argument, Tensor) and argument.base:
                self.admit(argument.layout)

    def _refuse_in_chain(self, action: str) -> None:
        if self.run_step:
            raise Fault(f"a chain only calls operators, so that all it does is verified; {action} in one of those")
