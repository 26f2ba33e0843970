"""Allocation for each of the three passes over a case."""

from collections import defaultdict

import numpy as np

from lt_harness.devices.backend import AllocationRequest, Allocator
from lt_harness.devices.physical import PhysicalBackend
from lt_harness.errors import DeviceLost, DoesNotFit, Fault
from lt_harness.model.poison import poison_byte

_GUARD_BYTES = 4096
# Not an output's poison, or copying one element too many would not show; and finite, so that arithmetic changes it.
_INPUT_GUARD_BYTE = 0x3C
_BYTE = np.dtype(np.uint8)


class Poisoning(Allocator):
    """Fills each allocation, and a guard band at both ends, so that missing and stray writes show."""

    def __init__(self, backend: PhysicalBackend, *, for_inputs: bool = False) -> None:
        self._backend = backend
        self._for_inputs = for_inputs
        self._live: dict[int, AllocationRequest] = {}
        self._damage: list[str] = []

    def allocate(self, request: AllocationRequest) -> int:
        nbytes = request.nbytes + 2 * _GUARD_BYTES
        start = self._backend.allocate(AllocationRequest((nbytes,), _BYTE))
        self._backend.fill(start, nbytes, self._filler(request))
        self._live[start + _GUARD_BYTES] = request
        return start + _GUARD_BYTES

    def release(self, address: int) -> None:
        try:
            self._inspect(address, self._live.pop(address))
        except DeviceLost:  # the launch that lost it has raised, and this runs in a finaliser
            return
        self._backend.release(address - _GUARD_BYTES)

    def check_guards(self) -> None:
        for address, request in self._live.items():
            self._inspect(address, request)
        if self._damage:
            raise Fault(self._damage[0])

    def _filler(self, request: AllocationRequest) -> int:
        return _INPUT_GUARD_BYTE if self._for_inputs else poison_byte(request.dtype)

    def _inspect(self, address: int, request: AllocationRequest) -> None:
        for offset in (-_GUARD_BYTES, request.nbytes):
            band = self._backend.download(address + offset, _GUARD_BYTES, _BYTE)
            touched = band != self._filler(request)
            if touched.any():
                element = (offset + int(touched.argmax())) // request.dtype.itemsize
                kind = "input" if self._for_inputs else "tensor"
                self._damage.append(
                    f"a kernel wrote element {element:,} of a {request.dtype} {kind} of shape {request.shape}, "
                    "which is outside it; --device sim names the line"
                )


class Committing(Allocator):
    """Makes memory count from the moment it is allocated, as on a GPU. The host counts a page only once touched."""

    def __init__(self, backend: PhysicalBackend) -> None:
        self._backend = backend

    def allocate(self, request: AllocationRequest) -> int:
        address = self._backend.allocate(request)
        if not self._backend.gpu:
            self._backend.fill(address, request.nbytes, 0)
        return address

    def release(self, address: int) -> None:
        self._backend.release(address)


class Pool(Allocator):
    """Keeps freed blocks for requests of the same size, while all that it holds stays within `limit` bytes."""

    def __init__(self, backend: PhysicalBackend, limit: int) -> None:
        self._backend = backend
        self._limit = limit
        self._sizes: dict[int, int] = {}
        self._idle: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, request: AllocationRequest) -> int:
        nbytes = request.nbytes
        if self._idle[nbytes]:
            return self._idle[nbytes].pop()
        if sum(self._sizes.values()) + nbytes > self._limit:
            self.drain()
        try:
            address = self._backend.allocate(request)
        except DoesNotFit:
            self.drain()
            address = self._backend.allocate(request)
        self._sizes[address] = nbytes
        return address

    def release(self, address: int) -> None:
        self._idle[self._sizes[address]].append(address)

    def drain(self) -> None:
        for addresses in self._idle.values():
            while addresses:
                address = addresses.pop()
                del self._sizes[address]
                self._backend.release(address)
