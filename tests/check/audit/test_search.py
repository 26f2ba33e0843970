"""The search, against libraries that are only arithmetic."""

import pytest

from lt_harness.check.audit.outcome import join_results
from lt_harness.check.audit.search import Limits, audit_subject, chosen_rows
from lt_harness.check.audit.trials import Ending, Row, Subject, Trial
from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import Launched, TensorSize


def launch(elements, fails=False, kernel="scale", kind="signed-overflow", line=5, **more):
    findings = (Finding(FindingKind(kind), Place("op.py", line), "it fails"),) if fails else ()
    size = {"tensors": (TensorSize(elements, 4),), "largest_offset": elements - 1, "allocated_bytes": 4 * elements}
    return Launched(kernel, Place("op.py", 1), 1, findings=findings, **size, **more)


def ran(*launches):
    return Trial(Ending.FINISHED, records=launches)


def audit(library, limits=None, choices=({},), **sizes):
    rows = {str(number): Row(str(number), sizes, each) for number, each in enumerate(choices)}

    def run(attempt):
        return library(**sizes | dict(attempt.sizes), **rows[attempt.row].choices)

    result = audit_subject(Subject("test", "test_op.py", tuple(rows.values())), run, limits or Limits())
    return join_results([result], {}, 0)


def thresholds(result):
    return [[call.sizes for call in finding.fails_from] for finding in result.findings]


def test_the_threshold_is_exact_and_takes_few_trials():
    result = audit(lambda rows, seed: ran(launch(rows * 192, (rows - 1) * 192 >= 2**31)), rows=12, seed=7)
    assert thresholds(result) == [[{"rows": 11_184_812}]]
    assert result.findings[0].smallest.bytes == 11_184_812 * 192 * 4
    assert result.tests[0].sizes == ["rows"] and result.tests[0].trials <= 16


@pytest.mark.parametrize(
    ("low", "high"),
    [(2**29, 2**30), (2**30, 2**31), (2**31, 2**32), (2**32, 2**62), (2**31 - 100, 2**31), (10**6, 2**62)],
)
def test_a_fault_in_a_window_is_found_and_bisected(low, high):
    result = audit(lambda rows: ran(launch(rows * 10, low <= rows * 10 < high)), rows=3)
    assert low <= 10 * result.findings[0].smallest.value <= low * 1.005


def test_a_size_that_the_launcher_pads_is_still_a_size():
    def library(width, seed):
        padded = -(-width // 64) * 64
        return ran(launch(15 * padded, 15 * padded > 2**31))

    result = audit(library, width=1, seed=3)
    assert result.tests[0].sizes == ["width"] and result.verdict == "fault"


def test_a_size_that_is_squared_is_not_grown_far_past_the_need():
    result = audit(lambda length: ran(launch(length * length)), length=16)
    assert result.verdict == "clean" and 2**32 < result.kernels[0].largest_offset < 2**33


def test_the_size_just_below_a_refusal_is_checked():
    def library(width, bad):
        return Trial(Ending.REFUSED, "too wide") if width > 70_001 else ran(launch(width, width == bad))

    assert thresholds(audit(lambda width: library(width, 70_001), width=96)) == [[{"width": 70_001}]]
    (kernel,) = audit(lambda width: library(width, 0), width=96).kernels
    assert (kernel.state, kernel.limit) == ("clean", "width above 70,001 is refused: too wide")


@pytest.mark.parametrize("misfit", [Ending.FAILED, Ending.REFUSED])
@pytest.mark.parametrize("limit", [2**31, 3 * 2**30])
def test_a_size_that_must_be_a_multiple_still_gets_to_its_refusal(misfit, limit):
    def library(width):
        if width % 32:
            return Trial(misfit, "not whole groups")
        return Trial(Ending.REFUSED, "too large") if 24 * width >= limit else ran(launch(24 * width))

    (kernel,) = audit(library, width=128).kernels
    assert kernel.state == "clean" and limit - 24 * 128 <= kernel.largest_tensor < limit


def test_a_refusal_after_a_kernel_with_a_finding_still_counts():
    def library(width):
        first = launch(width * 2**16, width > 2**15)
        if width > 1024:
            return Trial(Ending.REFUSED, "too wide", (first,))
        return ran(first, launch(width, kernel="second"))

    assert [kernel.limit for kernel in audit(library, width=3).kernels][1] == "width above 1,024 is refused: too wide"


def test_sizes_that_are_each_refused_are_grown_together():
    def library(rows, width):
        if rows > 65_535 or width > 65_536:
            return Trial(Ending.REFUSED, "too large")
        return ran(launch(rows * width, rows * width > 2**31))

    assert thresholds(audit(library, rows=4, width=64)) == [[{"rows": 65_535, "width": 32_769}]]


def test_a_size_that_only_the_test_rejects_leaves_the_kernel_small():
    result = audit(lambda rows: Trial(Ending.FAILED, "IndexError") if rows > 100 else ran(launch(rows)), rows=4)
    assert (result.verdict, result.kernels[0].state) == ("inconclusive", "only-small")
    assert "IndexError" in result.kernels[0].detail


def test_a_refused_size_does_not_excuse_one_that_hangs():
    def library(rows, width):
        if rows > 1000:
            return Trial(Ending.TIMED_OUT, "slow")
        return Trial(Ending.REFUSED) if width > 1024 else ran(launch(rows * width))

    assert audit(library, rows=4, width=64).kernels[0].state == "only-small"


def test_a_size_that_costs_time_times_out_once_and_still_grows_in_a_pair():
    timeouts = []

    def library(length, rows):
        if length > 50_000:
            timeouts.append(length)
            return Trial(Ending.TIMED_OUT, "slow", cpu_seconds=5)
        if rows > 2**20:
            return Trial(Ending.REFUSED, "too many rows")
        launches = (launch(length * rows, length * rows > 2**31),)
        return Trial(Ending.FINISHED, records=launches, cpu_seconds=length / 10_000)

    (finding,) = audit(library, length=16, rows=2).findings
    assert len(timeouts) == 1 and finding.smallest.sizes["length"] == 16_384


def test_findings_before_a_slow_reference_are_kept_without_waiting_for_it_again_and_again():
    timeouts = []

    def library(length):
        launches = tuple(launch(length**2, length**2 > 2**31, kernel=f"k{line}", line=line) for line in range(5))
        if length > 10_000:
            timeouts.append(length)
            return Trial(Ending.TIMED_OUT, "slow", launches, cpu_seconds=5)
        return ran(*launches)

    assert thresholds(audit(library, length=16)) == 5 * [[{"length": 46_342}]] and len(timeouts) <= 3


def test_a_fault_in_a_window_is_found_before_a_slow_reference():
    def library(rows):
        launches = (launch(rows * 10, 2**31 <= rows * 10 < 2**32),)
        return Trial(Ending.TIMED_OUT, "slow", launches, cpu_seconds=5) if rows > 10_000 else ran(*launches)

    assert audit(library, rows=3).verdict == "fault"


@pytest.mark.parametrize(("seconds", "bisected"), [(0.1, ["rows", "length"]), (7, ["rows"])])
def test_a_known_fault_is_not_bisected_again_on_a_slow_size(seconds, bisected):
    def library(rows, length):
        launches = (launch(rows * length, rows * length > 2**31),)
        return Trial(Ending.FINISHED, records=launches, cpu_seconds=seconds if length > 16 else 0)

    (finding,) = audit(library, rows=2, length=16).findings
    assert {call.parameter for call in finding.fails_from} == set(bisected)


def test_sizes_that_must_be_powers_of_two_or_equal_still_grow():
    def library(inner, same):
        is_valid = inner == same and inner.bit_count() == 1
        return ran(launch(inner * 3, inner * 3 > 2**31)) if is_valid else Trial(Ending.FAILED)

    assert thresholds(audit(library, inner=8, same=8)) == [[{"inner": 2**30, "same": 2**30}]]


def test_a_kernel_with_smaller_tensors_catches_up():
    def library(rows):
        return ran(launch(rows * 4096), launch(rows * 16, rows * 16 > 2**31, kernel="sums", line=9))

    assert thresholds(audit(library, rows=8)) == [[{"rows": 2**27 + 1}]]


def test_the_grid_is_taken_past_its_limit():
    def library(rows):
        tiles = -(-rows // 128)
        return ran(launch(rows * 1024, tiles > 65_535, kind="launch-limit", grid=(1, tiles, 1)))

    assert audit(library, rows=256).findings[0].smallest.value == pytest.approx(65_535 * 128, rel=0.005)


@pytest.mark.parametrize("limits", [Limits({"r*": 1000}), Limits(gpu_bytes=2**30)])
def test_declared_limits_bound_the_search(limits):
    result = audit(lambda rows: ran(launch(rows * 192, rows * 192 > 2**31)), limits, rows=12)
    assert result.verdict == "clean" and result.kernels[0].limit


def test_only_rows_with_another_code_path_are_grown():
    def library(rows, dtype, tolerance):
        return ran(launch(rows, dtype == "half" and rows > 2**31, code_path=dtype))

    choices = [{"dtype": dtype, "tolerance": str(each)} for dtype in ("float", "half") for each in range(4)]
    result = audit(library, choices=choices, rows=8)
    assert len(result.findings) == 1 and result.tests[0].rows_grown == 2


def test_every_value_of_every_parameter_is_in_a_row_that_is_not_skipped():
    values = [(n, a, b) for n in (8, 4) for a in range(20) for b in range(20)]
    rows = [Row(f"{n}-{a}-{b}", {"n": n}, {"a": str(a), "b": str(b)}) for n, a, b in values]
    not_skipped = {row.name for row in rows if row.choices["a"] != row.choices["b"]}
    tried = list(chosen_rows(rows, not_skipped))
    chosen = [row for row in tried if row.name in not_skipped]
    assert tried[0].sizes == {"n": 4} and len(tried) <= 30
    assert len({row.choices["a"] for row in chosen}) == len({row.choices["b"] for row in chosen}) == 20


def test_a_stray_access_after_an_overflow_is_not_a_second_finding():
    def library(rows):
        first = launch(rows, rows > 2**31, written=(1,))
        return ran(first, launch(rows, rows > 2**31, "gather", "out-of-bounds", 9, used=(1,)))

    assert [finding.place.line for finding in audit(library, rows=8).findings] == [5]


def test_a_known_fault_does_not_hide_one_that_another_row_has_at_smaller_sizes():
    def library(rows, scaled):
        path = {"code_path": scaled}
        if rows * 256 > 2**31 or scaled == "no":
            return ran(launch(rows * 256, rows * 256 > 2**31, **path))
        return ran(launch(rows * 256, rows > 2**15, line=8, **path))

    result = audit(library, choices=({"scaled": "no"}, {"scaled": "yes"}), rows=8)
    assert [finding.place.line for finding in result.findings] == [8, 5]
