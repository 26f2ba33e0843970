"""Describes the chosen card in the two ways in which CuPy asks: as a struct of properties, and by attribute."""

import ctypes
import functools

from lt_harness.virtual.cuda.runtime import CARD_PROPERTIES
from lt_harness.virtual.gpu import CARD

PCI_BUS_ID = "0000:00:00.0"
_UUID = b"lt-harness-model"

_PROPERTIES = CARD_PROPERTIES | {
    "totalConstMem": 2**16,
    "textureAlignment": 512,
    "memoryBusWidth": CARD.memory_bus_bits,
    **dict.fromkeys(("unifiedAddressing", "managedMemory", "concurrentManagedAccess", "concurrentKernels"), 1),
    **dict.fromkeys(("canMapHostMemory", "cooperativeLaunch", "streamPrioritiesSupported"), 1),
}
# Each attribute whose name is not that of its property with a capital.
_PROPERTY_OF = {
    "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
    "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
    "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor",
    "ReservedSharedMemoryPerBlock": "reservedSharedMemPerBlock",
    "MaxRegistersPerBlock": "regsPerBlock",
    "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor",
    "MaxBlocksPerMultiprocessor": "maxBlocksPerMultiProcessor",
    "MaxPitch": "memPitch",
    "TotalConstantMemory": "totalConstMem",
    "GlobalMemoryBusWidth": "memoryBusWidth",
    **{f"MaxBlockDim{axis}": f"maxThreadsDim[{number}]" for number, axis in enumerate("XYZ")},
    **{f"MaxGridDim{axis}": f"maxGridSize[{number}]" for number, axis in enumerate("XYZ")},
}
_NOT_EXPORTED = {75: "major", 76: "minor"}  # by CuPy
_ONLY_ATTRIBUTES = {
    "ClockRate": 1000 * CARD.clock_mhz,
    "MemoryClockRate": 1000 * CARD.memory_clock_mhz,
    "MemoryPoolsSupported": 1,
    "GpuOverlap": 1,
}


def attribute(number: int) -> int:
    """The card has none of the features that are not listed here."""
    name = _attribute_names().get(number, "")
    as_property = _PROPERTY_OF.get(name, name[:1].lower() + name[1:])
    return _ONLY_ATTRIBUTES.get(name, _PROPERTIES.get(as_property, 0))


@functools.cache
def _attribute_names() -> dict[int, str]:
    from cupy_backends.cuda.api import runtime

    prefix = "cudaDevAttr"
    names = {number: name.removeprefix(prefix) for name, number in vars(runtime).items() if name.startswith(prefix)}
    return names | _NOT_EXPORTED


def write_properties(address: int) -> None:
    """The layout of `cudaDeviceProp` changes with CUDA's version, so the bindings of that version fill it."""
    from cuda.bindings.runtime import cudaDeviceProp

    blank, filled = cudaDeviceProp(), cudaDeviceProp(_ptr=address)
    for name in dir(blank):
        value = getattr(blank, name)
        if name.startswith("_") or not isinstance(value, int | list):
            continue
        if isinstance(value, list):
            setattr(filled, name, [_PROPERTIES.get(f"{name}[{axis}]", 0) for axis in range(len(value))])
        else:
            setattr(filled, name, _PROPERTIES.get(name, 0))
    ctypes.memmove(address, CARD.name.encode(), len(CARD.name) + 1)  # the name comes first
    ctypes.memmove(filled.uuid.getPtr(), _UUID, len(_UUID))
