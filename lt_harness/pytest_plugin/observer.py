"""This process samples the one that started it. A thread there would starve whenever the test held the GIL."""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from lt_harness.measure.gpus import all_cards
from lt_harness.measure.host import ResidentSetMeter
from lt_harness.measure.meter import Meter
from lt_harness.measure.nvml import CardMeter, GpuProcessMeter, NvmlUnavailable
from lt_harness.results.record import Result
from lt_harness.run.workers.memory_recorder import MemoryRecorder
from lt_harness.run.workers.protocol import Mark


class _Total(Meter):
    """This meter adds up several cards."""

    def __init__(self, meters: list[Meter]) -> None:
        self._meters, self.source = meters, meters[0].source

    def read(self) -> int | None:
        readings = [meter.read() for meter in self._meters]
        self.interval = max(meter.interval for meter in self._meters)
        return None if None in readings else sum(filter(None, readings))


def _meter(device: str, pid: int) -> Meter | None:
    if device == "cpu":
        return ResidentSetMeter(pid)
    try:
        cards = all_cards()
    except NvmlUnavailable:
        return None
    # A process is listed only once it has a context, and in some containers never.
    own: list[Meter] = [GpuProcessMeter(card, pid, mps=False) for card in cards if pid in card.bytes_by_pid()]
    return _Total(own or [CardMeter(card) for card in cards])


def _observe(test: Connection, result: Result, pid: int) -> None:
    """Sample from a block's start to its end, then send its result back with the figures in it.

    After that, each mark asks how much is still held, until None comes.
    """
    meter = _meter(result.device, pid)
    recorder = MemoryRecorder(meter)
    before = meter.read() if meter else None
    recorder.answer(Mark.BASELINE)
    test.send(recorder.answer(Mark.START))
    while not test.poll(recorder.interval):
        recorder.sample()
    recorder.answer(test.recv())
    recorder.record(result)
    test.send(result)
    while test.recv():
        now = meter.read() if meter else None
        test.send(None if now is None or before is None else max(0, now - before))


if __name__ == "__main__":
    with Connection(int(sys.argv[1])) as link, suppress(EOFError, ConnectionError):
        while True:
            _observe(link, link.recv(), os.getppid())
