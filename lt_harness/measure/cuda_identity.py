"""This script prints the PCI bus id and the UUID of CUDA's first visible GPU. It makes no context."""

import ctypes
import sys
import uuid


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    device, bus_id, raw_uuid = ctypes.c_int(), ctypes.create_string_buffer(32), ctypes.create_string_buffer(16)
    if (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)
        or cuda.cuDeviceGetUuid_v2(raw_uuid, device)
    ):
        sys.exit("CUDA finds no such GPU")
    print(bus_id.value.decode(), uuid.UUID(bytes=raw_uuid.raw))


if __name__ == "__main__":
    main()
