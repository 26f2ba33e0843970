"""Each rule, on a wrap that it excuses and on near misses that nothing excuses."""

from dataclasses import replace

import pytest

from lt_harness.sim.engine.layout import Cause, Flag, Incident, Path, Stop
from lt_harness.sim.excuses import RULES, Wrap, excuse
from lt_harness.sim.program import Trait

# `y[0] = row * cols` in uint32, whose true value has 33 bits, among tensors of about 2^32 elements.
OFFSET = Wrap(
    incident=Incident(),
    cause=Cause.WRAP,
    path=Path(0),
    sink=Stop.AT_OUTPUT,
    sink_flags=Flag(0),
    stored_bits=32,
    origin_bits=32,
    origin_flags=Flag.FROM_POSITION,
    traits=Trait.NONE,
    peak_bits=33,
    position_bits=36,
    misses_buffer=False,
    has_small_size=False,
    happens_when_small=False,
)
AT_ADDRESS = {"sink": Stop.AT_ADDRESS}
# The rule, how its wrap differs from OFFSET, and the further changes that each make a fault of it again.
CASES = [
    ("ignore-comment", {"origin_flags": Flag.SILENCED}, [{"origin_flags": Flag(0)}]),
    ("ignore-comment", {"sink_flags": Flag.SILENCED, **AT_ADDRESS}, [{"sink_flags": Flag(0)}]),
    ("bit-idiom", {"traits": Trait.IDIOM_FOR_OUTPUT}, [AT_ADDRESS, {"sink": Stop.AT_BRANCH}]),
    ("hash", {"peak_bits": 39}, [{"peak_bits": 38}, AT_ADDRESS, {"sink": Stop.NOWHERE}, {"cause": Cause.COUNTER}]),
    (
        "hash",
        {"peak_bits": 37, "path": Path.BOUNDED, **AT_ADDRESS},
        [{"peak_bits": 36}, {"path": Path(0)}, {"traits": Trait.MULTIPLIES_POSITIONS}],
    ),
    (
        "table-index",
        {"cause": Cause.NARROWING, "misses_buffer": True, **AT_ADDRESS},
        [{"misses_buffer": False}, {"cause": Cause.WRAP}],
    ),
    ("checksum", {"traits": Trait.SUMS_DATA}, [{"stored_bits": 64}, {"cause": Cause.OVERFLOW}, AT_ADDRESS]),
    ("checksum", {"path": Path.MIXED}, [{"stored_bits": 64}, AT_ADDRESS]),
    ("checksum", {"cause": Cause.COUNTER, "origin_flags": Flag.ADDS_MIXED_BITS}, [{"origin_flags": Flag(0)}]),
    ("weight", {"cause": Cause.ROUNDING, "stored_bits": 16}, [{"stored_bits": 32}, {"cause": Cause.WRAP}]),
    (
        "corrected-estimate",
        {"cause": Cause.ROUNDING, "sink": Stop.AT_BRANCH, "sink_flags": Flag.CHECKS_ESTIMATE},
        [{"sink_flags": Flag(0)}, {"cause": Cause.WRAP}],
    ),
    ("element", {"origin_flags": Flag.FROM_DATA}, [{"has_small_size": True}, {"stored_bits": 64}, AT_ADDRESS]),
    (
        "small-size",
        {"cause": Cause.NARROWING, "has_small_size": True, "happens_when_small": True},
        [{"happens_when_small": False}, {"stored_bits": 64}, AT_ADDRESS],
    ),
]


@pytest.mark.parametrize(("rule", "changes", "near_misses"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_excuses_its_wrap_and_not_a_near_miss(rule, changes, near_misses):
    wrap = replace(OFFSET, **changes)
    assert excuse(wrap) == rule
    assert [miss for miss in near_misses if excuse(replace(wrap, **miss))] == []


def test_every_rule_has_a_case():
    assert {rule for rule, _, _ in CASES} == set(RULES)


@pytest.mark.parametrize("sink", [Stop.AT_ADDRESS, Stop.AT_BRANCH, Stop.AT_OUTPUT, Stop.AT_FLOAT])
@pytest.mark.parametrize("cause", [Cause.OVERFLOW, Cause.WRAP, Cause.NARROWING, Cause.SIGN_CHANGE, Cause.ROUNDING])
def test_a_plain_wrong_offset_is_never_excused(cause, sink):
    assert excuse(replace(OFFSET, cause=cause, sink=sink)) is None
