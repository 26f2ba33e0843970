"""Estimates when each operation would run on a card, from its bytes and arithmetic. It reads no real clock."""

from collections import deque

from lt_harness.model.cards import Card

LAUNCH_SECONDS = 8e-6  # what the host takes for each operation
_QUEUE_LENGTH = 1024  # the host waits once it is this many operations ahead
_HOST_LINK_BYTES_PER_SECOND = 16e9
_CARD_LINK_BYTES_PER_SECOND = 100e9


class RooflineClock:
    """Its times only weight an average and order events, and are never reported as a program's time."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self.host = 0.0  # seconds until the host has launched all operations so far
        self.device = 0.0  # and until the card has finished them
        self._queue: deque[float] = deque()

    def run(self, nbytes: int, arithmetic_seconds: float = 0.0) -> None:
        self._take(max(nbytes / self._card.bytes_per_second, arithmetic_seconds))

    def transfer(self, nbytes: int, between_cards: bool = False) -> None:
        """Copy between the card and the host, or another card."""
        self._take(nbytes / (_CARD_LINK_BYTES_PER_SECOND if between_cards else _HOST_LINK_BYTES_PER_SECOND))

    def synchronise(self) -> None:
        self.host = self.device

    def _take(self, seconds: float) -> None:
        self.host += LAUNCH_SECONDS
        self.device = max(self.device + seconds, self.host)
        self._queue.append(self.device)
        if len(self._queue) > _QUEUE_LENGTH:
            self.host = max(self.host, self._queue.popleft())
