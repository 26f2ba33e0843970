"""The judge's rules, each with records that it must act on and a near miss."""

import pytest

from lt_harness.model.places import Place
from lt_harness.verdicts import records
from lt_harness.verdicts.doubts import Doubt, DoubtKind
from lt_harness.verdicts.findings import ExcusedWrap, Finding
from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Doubted, Filled, Gap, HostFinding, Launched, Returned


def finding(kind, line=5):
    return Finding(FindingKind(kind), Place("op.py", line), "it fails")


def launch(*findings, kernel="scale", **more):
    return Launched(kernel, Place("op.py", 1), 1, findings=findings, **more)


def doubted(kind):
    return Doubted(Doubt(DoubtKind(kind), "something"))


def found(*stream):
    return [(each.finding.kind, each.finding.place.line) for each in Judge(stream).findings]


def test_wrong_integers_on_one_line_are_one_finding_of_all_their_kernels():
    judge = Judge([launch(finding("signed-overflow")), launch(finding("narrowing"), kernel="shift<float>")])
    assert [[kernel.name for kernel in each.kernels] for each in judge.findings] == [["scale", "shift"]]
    assert len(found(launch(finding("signed-overflow"), finding("race"), finding("narrowing", 6)))) == 3


@pytest.mark.parametrize(
    ("is_grids_fault", "later", "word"),
    [
        (False, [], "clean"),
        (True, [], "fault"),
        (False, [Returned((7,))], "fault"),
        (False, [Returned((8,))], "clean"),
        (True, [Filled(7), Returned((7,))], "clean"),
        (True, [Filled(8)], "fault"),
        (True, [launch(written=(7,))], "clean"),
        (True, [records.TestEnded(records.TestEnding.PASSED), Filled(7)], "fault"),
    ],
)
def test_a_gap_is_a_fault_in_an_output_or_of_a_short_grid_unless_it_is_filled(is_grids_fault, later, word):
    first = launch(written=(7,), gaps=(Gap(7, finding("unwritten"), is_grids_fault),))
    assert Judge([first, *later]).word == word


@pytest.mark.parametrize(
    ("doubt", "kind", "word"),
    [
        ("made-up-size", "out-of-bounds", "inconclusive"),
        ("plausible-size", "out-of-bounds", "inconclusive"),
        ("made-up-size", "signed-overflow", "fault"),
        ("made-up-read", "out-of-bounds", "fault"),
    ],
)
def test_made_up_sizes_leave_open_only_what_they_could_cause(doubt, kind, word):
    assert Judge([doubted(doubt), launch(finding(kind))]).word == word
    assert Judge([launch(finding(kind)), doubted(doubt)]).word == "fault"
    assert Judge([doubted(doubt)], [launch(finding(kind))]).word == "fault"


def test_what_follows_from_a_wrong_integer_is_no_second_finding():
    stray, overflow = finding("out-of-bounds", 9), finding("signed-overflow")
    first = launch(overflow, written=(1,))
    assert found(first, launch(stray, used=(1,))) == [("signed-overflow", 5)]
    assert len(found(first, launch(stray, used=(2,)))) == 2
    assert found(HostFinding(overflow), launch(stray, used=(1,)), launch(stray, used=(1,))) == [("signed-overflow", 5)]
    assert len(found(HostFinding(overflow), launch(used=(1,)), launch(stray, used=(2,)))) == 2


def test_only_strict_makes_a_finding_of_an_excused_wrap_and_never_of_an_ignored_one():
    wraps = ExcusedWrap("hash", finding("unsigned-wrap")), ExcusedWrap("ignore-comment", finding("narrowing", 6))
    assert Judge([launch(excused=wraps)]).word == "clean"
    assert [each.finding.place.line for each in Judge([launch(excused=wraps)], strict=True).findings] == [5]


@pytest.mark.parametrize("kind", DoubtKind)
def test_every_doubt_that_forbids_clean_shows_in_the_verdict_and_its_kernel(kind):
    doubt = Doubt(kind, "something", Place("op.py", 3))
    judge = Judge([launch(doubts=(doubt,)), launch(kernel="other")])
    word = "inconclusive" if doubt.forbids_clean else "clean"
    assert (judge.word, [kernel.state for kernel in judge.kernels]) == (word, [word, "clean"])
    assert "something" in doubt.sentence()
