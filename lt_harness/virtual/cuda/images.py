"""What stands for PTX, a cubin or a fat binary: one line of text, which says what to compile."""

import re

from lt_harness.errors import NotSupported
from lt_harness.virtual.cuda.compiling import DeviceSide

_OPENING = b"// device code for lt-harness's virtual GPU: "


def image_of(side: DeviceSide) -> bytes:
    return _OPENING + side.to_bytes().hex().encode() + b"\n"


def read_image(image: bytes) -> bytes:
    """Returns the bytes of its `DeviceSide`."""
    found = re.match(re.escape(_OPENING) + rb"((?:[0-9a-f]{2})+)\n", image)
    if found is None:
        raise NotSupported("PTX or machine code that was not compiled from its source under lt-harness")
    return bytes.fromhex(found[1].decode())
