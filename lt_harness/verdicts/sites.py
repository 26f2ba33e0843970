"""How near a launch took each of its narrow operations to the limit of its type."""

from typing import NamedTuple

from lt_harness.model.places import Place


class SiteReach(NamedTuple):
    """A site is an operation of 32 bits or fewer whose result can reach an address, a mask, a bound or an index."""

    place: Place | None  # with its callers
    operation: str  # "+", "-", "*", "<<", "&" (a 32-bit mask), "cast", "float" (from an integer) or "atomic"
    number: int  # among those of this place and operation: in `a * b * c`, the outer product is 0 and the inner 1
    limit: int  # the first magnitude that does not fit
    peak: int | None  # the largest magnitude of its true value, masked lanes included; None if no block ran it
    from_data: bool  # it depends on loaded values
