import random
from collections import Counter
from pathlib import Path

import pytest

from lt_harness.measure.ledger import Ledger
from lt_harness.model.allocations import AllocationSite

MIB = 2**20


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_and_the_timeline_agree_with_a_copy_taken_at_every_step(seed):
    rng, ledger = random.Random(seed), Ledger(timeline_points=16)
    live, states = [], [Counter()]
    for _ in range(rng.randrange(1, 300)):
        while live and rng.random() < 0.45:
            ledger.remove(*live.pop(rng.randrange(len(live))))
        live.append((AllocationSite("a.py", rng.randrange(12), "f", "op"), rng.randrange(1, 9) * MIB))
        ledger.add(*live[-1])
        states.append(sum((Counter({site: nbytes}) for site, nbytes in live), Counter()))
    highest = max(states, key=Counter.total)
    assert (ledger.peak.nbytes, ledger.peak.holders(ledger)) == (highest.total(), highest)
    timeline = ledger.timeline(Path())
    assert timeline.peak == states.index(highest) and timeline.peak in timeline.allocations
    assert len(timeline.allocations) <= 18 and len(timeline.bands) <= 8
    totals = [sum(column) * MIB for column in zip(*(band.mib for band in timeline.bands), strict=True)]
    assert totals == [states[number].total() for number in timeline.allocations]
