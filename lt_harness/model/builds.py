"""A build fixes `index_t`, the type of offsets and workspace indices."""

from dataclasses import dataclass
from typing import Literal

from lt_harness.model.cards import DEFAULT_ARCH

IndexType = Literal["int32", "int64"]
INT32_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Build:
    name: str
    index_types: tuple[IndexType, ...]  # each call uses the first that reaches all its tensors
    arch: str = DEFAULT_ARCH  # what sim and cpu stand for

    @property
    def widest(self) -> IndexType:
        return self.index_types[-1]

    @property
    def index_dtype(self) -> str:
        """Returns the name of the widest index dtype, for tests that take `lt_build`."""
        return self.widest

    @property
    def index_c_type(self) -> str:
        return INDEX_C_TYPES[self.widest]


BUILDS = {
    build.name: build
    for build in (Build("int32", ("int32",)), Build("int64", ("int64",)), Build("auto", ("int32", "int64")))
}
DEFAULT_BUILDS = ("int32", "int64")
DEVICES = ("cuda", "cpu", "sim")
DEFAULT_SEED = 0
LONGEST_TIMEOUT = 10**6  # seconds
INDEX_C_TYPES: dict[IndexType, str] = {"int32": "int", "int64": "long long"}
