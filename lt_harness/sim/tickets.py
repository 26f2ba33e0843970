"""Samples the work of a persistent kernel, whose blocks draw tickets from a counter until they run out.

The first block would draw them all. Instead, the counter is moved on, and a block draws a few tickets from there.
"""

from collections.abc import Callable

from lt_harness.sim.engine.layout import Incident, Stop

_SPREAD = 24


def sample_tickets(
    stop: Incident, is_unsigned: bool, probe: Callable[[int], Incident], draw: Callable[[int], None]
) -> int:
    """Returns a ticket just before the last, or before the counter wraps. `stop` is where the first block stopped.

    Both callbacks run a block with the counter at a given value. A probe returns why it stopped. It may start past
    the last ticket, so a fault in it only counts as an end.
    """
    modulus = 2 ** (8 * stop.bytes)
    highest = (modulus if is_unsigned else modulus // 2) - 1
    most = (highest - stop.ticket) // abs(stop.ticket_step)

    def ticket(number: int) -> int:
        value: int = stop.ticket + number * stop.ticket_step
        return value

    def wants_more(number: int) -> bool:
        if number >= most:
            return False
        end = probe(ticket(number))
        reached = end.ticket % modulus if is_unsigned else end.ticket
        has_wrapped = (reached - ticket(number)) * stop.ticket_step < 0
        return end.stop == Stop.OUT_OF_TICKETS and not has_wrapped

    going, ended = 0, 1
    while wants_more(ended):
        going, ended = ended, 2 * ended
    while ended - going > 1:
        middle = (going + ended) // 2
        going, ended = (middle, ended) if wants_more(middle) else (going, middle)
    for number in sorted({going * part // _SPREAD for part in range(1, _SPREAD)}):
        draw(ticket(number))
    return ticket(going)
