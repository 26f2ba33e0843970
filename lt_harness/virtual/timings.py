"""The times that the virtual GPU gives, which are all made up."""

from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import cache_guard
from lt_harness.virtual.gpu import the_gpu


def made_up_milliseconds(what: str) -> float:
    the_gpu().made_up(what, DoubtKind.MADE_UP_READ)
    cache_guard.start()
    return 1.0
