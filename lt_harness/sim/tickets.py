"""Samples the work of a persistent kernel, whose blocks draw tickets from a counter until they run out.

The first block would draw them all. Instead, the counter is moved on, and a block draws a few tickets from there.
"""

from collections.abc import Callable

from lt_harness.sim.engine.layout import Incident

_SPREAD = 24


def sample_tickets(stop: Incident, probe: Callable[[int], bool], draw: Callable[[int], None]) -> int | None:
    """Returns a ticket just before the last, or None if they do not run out. `stop` is where the first block stopped.

    Both callbacks run a block with the counter at a given value. A probe says whether the block wanted more tickets
    than it got. It may start past the last one, so a fault in it only counts as an end.
    """
    most = (2 ** (8 * stop.bytes - 1) - 1 - stop.ticket) // abs(stop.ticket_step)

    def ticket(number: int) -> int:
        value: int = stop.ticket + number * stop.ticket_step
        return value

    going, ended = 0, 1
    while probe(ticket(ended)):
        if ended >= most:
            return None
        going, ended = ended, min(2 * ended, most)
    while ended - going > 1:
        middle = (going + ended) // 2
        going, ended = (middle, ended) if probe(ticket(middle)) else (going, middle)
    for number in sorted({going * part // _SPREAD for part in range(1, _SPREAD)}):
        draw(ticket(number))
    return ticket(going)
