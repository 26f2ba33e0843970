"""Reads clang's errors, and tells a mistake in the user's code from a part of CUDA that the virtual GPU lacks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lt_harness.model.places import Place

_DIAGNOSTIC = re.compile(r"^(.*?):(\d+):(\d+): (?:fatal )?(error|note|warning): (.*)$", re.MULTILINE)
_NOT_FOUND = re.compile(r"'(.*)' file not found")
_TOOLKIT_HEADER = re.compile(
    r"(thrust|cub|cuda|cooperative_groups|nvtx3|crt|nv|THC)/|(ATen|c10)/.*cud|cuda[_A-Z]|mma\.h|nccl|npp|cupti|cufile"
    r"|nv(ml|rtc|jpeg|JitLink|Tools|shmem|functional)|cu(dnn|fft|rand|sparse|solver|blas|tensor)"
    r"|(device|texture|surface|driver|channel|builtin|host|math|sm_\d+)_\w*(functions|types|intrinsics|descriptor)\.h"
)
_CUDAS_NAME = re.compile(
    r"\b(cuda|cub|thrust|nvcuda|wmma|nvtx3|cooperative_groups|half2?|nv_bfloat162?|dim3|texture|surface"
    r"|(cuda|cu(blas|dnn|fft|rand|sparse|solver|tensor|pti)?|nccl|nv(ml|rtc|tx|jpeg)|npp[is]?|atomic)[A-Z_]\w*"
    r"|CU[a-z]\w*|(CU|CUDA|CUDART|CUB|CCCL|THRUST|CU(BLAS|BLASLT|DNN|FFT|RAND|SPARSE|SOLVER)|NCCL|NV[A-Z]*)_\w+"
    r"|(tex|surf)([123]D|Cubemap)\w*|__\w+|(make_)?u?(char|short|int|long|longlong|float|double)[1-4]"
    r"|h2?(exp|log|sqrt|rsqrt|rcp|sin|cos|tanh|ceil|floor|trunc|rint)\d*)\b"
)
_CALLS_THAT_LED_HERE = ("in instantiation of", "called by", "in call to", "while ", "expanded from")
# nvcc takes these, and clang does not.
_STRICTER_THAN_NVCC = re.compile(
    r"in asm|invalid instruction|'(template|typename)' (keyword|prior)|neither visible in the template definition"
    r"|explicit qualification required|requires target feature|dynamic initialization is not supported"
)


class ClangError(NamedTuple):
    message: str
    places: tuple[Place, ...]  # its own, and then those of the calls and instantiations that led there

    @property
    def missing_header(self) -> str:
        """The header of the toolkit that was not found, if that is the error."""
        found = _NOT_FOUND.match(self.message)
        return found[1] if found and _TOOLKIT_HEADER.match(found[1]) else ""

    def users_places(self, library_folders: Sequence[Path]) -> list[Place]:
        library = tuple(f"{folder}{os.sep}" for folder in library_folders)
        return [place for place in self.places if not place.file.startswith(library)]

    def is_lack(self, toolkit_folders: Sequence[Path]) -> bool:
        """Says whether nvcc may well take the code, so that the error is no mistake of the user's."""
        if _NOT_FOUND.match(self.message):
            return bool(self.missing_header)
        is_in_toolkit = self.places[0] not in self.users_places(toolkit_folders)
        return is_in_toolkit or has_cudas_name(self.message) or bool(_STRICTER_THAN_NVCC.search(self.message))

    def what_is_lacking(self, library_folders: Sequence[Path]) -> str:
        """Returns words that can follow "does not support"."""
        nearest = next(iter(self.users_places(library_folders)), self.places[0])
        place = f"{Path(nearest.file).name}:{nearest.line}"  # these words are kept, for any working folder
        if self.missing_header:
            return f"the header {self.missing_header}, which {place} includes"
        if named := re.match(r"(?:use of undeclared identifier|unknown type name) '([^']+)'", self.message):
            return f"{named[1]}, which {place} uses"
        if named := re.match(r"no \w+ named '([^']+)' in (?:namespace )?'([^']+)'", self.message):
            return f"{named[2]}::{named[1]}, which {place} uses"
        return f"the code at {place}, of which clang says: {self.message[:200]}"


def has_cudas_name(text: str) -> bool:
    return bool(_CUDAS_NAME.search(text.partition("; did you mean")[0]))


def read_errors(diagnostics: str) -> list[ClangError]:
    errors: list[ClangError] = []
    is_in_error = False
    for file, line, column, level, message in _DIAGNOSTIC.findall(diagnostics):
        place = Place(os.path.normpath(file), int(line), int(column))
        if level == "error":
            errors.append(ClangError(message, (place,)))
        elif level == "note" and is_in_error and message.startswith(_CALLS_THAT_LED_HERE):
            errors[-1] = ClangError(errors[-1].message, (*errors[-1].places, place))
        is_in_error = is_in_error if level == "note" else level == "error"
    return errors
