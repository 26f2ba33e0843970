"""The layout of a kernel's parameters and of the variables that host code can set."""

from dataclasses import dataclass, replace

from lt_harness.model.signatures import Parameter


@dataclass(frozen=True)
class Field:
    """A parameter, or a part of one."""

    name: str
    type: Parameter
    offset: int = 0  # within the parameter
    parts: tuple["Field", ...] = ()  # of a struct; an array has its first element
    length: int | None = None  # of an array
    has_bit_fields: bool = False

    def part(self, number: int) -> "Field":
        """Returns a member or an element, with its whole name and offset."""
        if self.length is None:
            inner = self.parts[number]
            return replace(inner, name=f"{self.name}.{inner.name}", offset=self.offset + inner.offset)
        return replace(self.parts[0], name=f"{self.name}[{number}]", offset=self.offset + number * self._stride)

    def name_at(self, offset: int) -> str:
        return self.field_at(offset).name

    def field_at(self, offset: int) -> "Field":
        """Returns the innermost part that this byte lies in."""
        if not self.parts:
            return self
        if self.length is not None:
            return self.part((offset - self.offset) // self._stride).field_at(offset)
        number = max(n for n, part in enumerate(self.parts) if n == 0 or self.offset + part.offset <= offset)
        return self.part(number).field_at(offset)

    @property
    def size(self) -> int:
        return 8 if self.type.pointer else self.type.size

    @property
    def _stride(self) -> int:
        return self.parts[0].size
