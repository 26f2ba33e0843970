"""The search, against libraries that are only arithmetic."""

from functools import partial

import pytest

from lt_harness.check.audit.outcome import join_results
from lt_harness.check.audit.search.limits import Limits
from lt_harness.check.audit.search.passes import audit_subject
from lt_harness.check.audit.search.rows import chosen_rows
from lt_harness.check.audit.trials import Ending, Row, Subject, Trial
from lt_harness.model.places import Place
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import HostFinding, HostSites, Launched, TensorSize
from lt_harness.verdicts.sites import SiteReach

CALL = Place("op.cu", 90)


def launch(elements, *peaks, kernel="scale", line=5, grid=(1, 1, 1), fault=None, **more):
    """Each peak is that of a site on a line of its own, which fails from 2^31. `fault` is the kind of another."""
    loaded = more.pop("from_data", False)
    sites = [SiteReach(Place("op.cu", line + number), "*", 0, 2**31, peak, loaded) for number, peak in enumerate(peaks)]
    findings = [Finding(FindingKind.SIGNED_OVERFLOW, site.place, "") for site in sites if (site.peak or 0) >= 2**31]
    findings += [Finding(FindingKind(fault), Place("op.cu", 80), "")] if fault else []
    more |= {"tensors": (TensorSize(elements, 4, more.pop("offset", None)),), "grid": grid, "call": CALL}
    if grid[0] >= 2**31 or grid[1] > 65_535:
        return Launched(kernel, Place("op.cu", 1), 1, findings=(Finding(FindingKind.LAUNCH_LIMIT, CALL, ""),), **more)
    more |= {"sites": tuple(sites), "findings": tuple(findings), "largest_offset": elements - 1}
    return Launched(kernel, Place("op.cu", 1), 1, 1, **more)


def ran(*launches):
    return Trial(Ending.FINISHED, records=launches)


def run_row(library, rows, attempt):
    row = rows[attempt.row]
    return library(**row.sizes | dict(attempt.sizes), **row.choices)


def audit(library, limits=None, choices=({},), **sizes):
    rows, limits = (
        {str(number): Row(str(number), sizes, each) for number, each in enumerate(choices)},
        limits or Limits(),
    )

    result = audit_subject(Subject("test", "test_op.py", tuple(rows.values())), partial(run_row, library, rows), limits)
    return join_results([result], {}, 0, limits.ceiling)


def thresholds(result):
    return [[call.sizes for call in finding.fails_from] for finding in result.findings]


def states(result):
    return {kernel.id.name: (kernel.state, *(doubt.kind for doubt in kernel.doubts[:1])) for kernel in result.kernels}


def test_the_threshold_is_exact_has_its_condition_and_takes_few_trials():
    result = audit(lambda rows, seed: ran(launch(rows * 192, (rows - 1) * 192)), rows=12, seed=7)
    assert thresholds(result) == [[{"rows": 11_184_812}]]
    call = result.findings[0].smallest
    assert (call.bytes, call.is_exact, call.condition) == (11_184_812 * 192 * 4, True, "rows * 192 > 2^31")
    assert result.tests[0].sizes == ["rows"] and result.tests[0].trials <= 14


@pytest.mark.parametrize(("rounding", "lines"), [(1, {5, 90}), (0, {90})])
def test_a_count_that_host_code_narrows_is_tried_at_its_largest(rounding, lines):
    def library(rows, width):
        count = rows * width
        narrowing = HostSites((SiteReach(CALL, "cast", 0, 2**31, count, False),), 4 * count)
        if count >= 2**31:
            return ran(narrowing, HostFinding(Finding(FindingKind.NARROWING, CALL, ""), 4 * count))
        return ran(narrowing, launch(count, count + rounding))

    assert {finding.smallest.finding.place.line for finding in audit(library, rows=64, width=64).findings} == lines


def test_each_size_that_fails_alone_has_its_threshold():
    result = audit(lambda rows, width: ran(launch(rows * width, rows * width)), rows=8, width=64)
    assert thresholds(result) == [[{"rows": 2**25}, {"width": 2**28}]]
    assert result.findings[0].smallest.condition == "rows * width > 2^31"


def test_sizes_grow_together_where_neither_gets_there_alone():
    def library(m, n, k):
        inputs = launch(m * k * 1024, kernel="pack_a"), launch(n * k * 1024, kernel="pack_b")
        return ran(*inputs, launch(m * n, m * n - 1))

    (finding,) = audit(library, m=32, n=48, k=128).findings
    assert finding.smallest.is_joint and finding.smallest.condition == "m * n > 2^31"


def test_a_size_that_only_pulls_another_along_is_left_out_of_the_condition():
    def library(batch, groups, heads):
        if heads % groups or heads < 4 * groups:
            return Trial(Ending.FAILED, "too few heads for the groups")
        return ran(launch(batch * heads, batch * heads))

    (finding,) = audit(library, batch=2, groups=2, heads=8).findings
    assert {call.condition for call in finding.fails_from} == {"batch * heads > 2^31"}


def test_a_size_shrinks_where_that_brings_a_site_within_the_ceiling_but_a_rows_width_does_not():
    def library(batch, tokens, dim):
        return ran(launch(batch * tokens * dim, tokens * dim, batch * tokens))

    result = audit(library, batch=256, tokens=16, dim=64)
    assert [(each.place.line, each.smallest.sizes["batch"]) for each in result.findings] == [(5, 1)]
    assert [site.name for site in result.kernels[0].beyond] == ["`*` at op.cu:6"]


@pytest.mark.parametrize("samples", [1, 2])
def test_a_site_that_is_hidden_at_the_tests_own_batch_and_widened_further_out_is_found(samples):
    def library(batch, n):
        return ran(launch(batch * n, *[(batch - 1) * n] * (n < 2**31), grid=(1, batch, 1), integers=(("n", n),)))

    assert {each.smallest.finding.kind for each in audit(library, batch=samples, n=512).findings} == {
        "launch-limit",
        "signed-overflow",
    }


def test_a_window_just_below_where_an_argument_widens_is_found():
    result = audit(lambda n: ran(launch(n, *[n + 1023] * (n < 2**31), integers=(("n", n),))), n=4096)
    assert thresholds(result) == [[{"n": 2**31 - 1023}]]


def test_a_site_that_only_larger_sizes_bring_is_aimed_at():
    def library(rows, width):
        is_blocked = rows >= 32_768 and width <= 256
        return ran(launch(rows * width, *[rows * width // 64] * is_blocked))

    assert audit(library, Limits(gpu_bytes=2**40), rows=8, width=16).verdict == "fault"


def test_a_size_that_the_launcher_pads_is_still_a_size():
    def library(width, seed):
        padded = -(-width // 64) * 64
        return ran(launch(15 * padded, 15 * padded))

    result = audit(library, width=1, seed=3)
    assert result.tests[0].sizes == ["width"] and result.verdict == "fault"


def test_the_size_just_below_a_refusal_is_checked():
    def library(width, bad):
        fault = "race" if width == bad else None
        return Trial(Ending.REFUSED, "Error: too wide") if width > 1001 else ran(launch(width, fault=fault))

    assert thresholds(audit(lambda width: library(width, 1001), width=96)) == [[{"width": 1001}]]
    (kernel,) = audit(lambda width: library(width, 0), width=96).kernels
    assert (kernel.state, kernel.limit) == ("clean", "width above 1,001 is refused: Error: too wide")


@pytest.mark.parametrize("misfit", [Ending.FAILED, Ending.REFUSED])
def test_a_library_that_refuses_what_would_overflow_is_clean_and_costs_few_trials(misfit):
    def library(rows, width):
        if width % 32:
            return Trial(misfit, "not whole groups")
        elements = rows * width
        return Trial(Ending.REFUSED, "too large") if elements >= 2**31 else ran(launch(elements, *[elements] * 9))

    result = audit(library, rows=24, width=128)
    assert result.verdict == "clean" and result.kernels[0].largest_tensor > 0.999 * 2**31
    assert result.tests[0].trials < 30


def test_sizes_that_are_each_refused_are_grown_together():
    def library(rows, width):
        is_refused = rows > 65_535 or width > 65_536
        return Trial(Ending.REFUSED, "too large") if is_refused else ran(launch(rows * width, rows * width))

    ((sizes,),) = thresholds(audit(library, rows=4, width=64))
    assert 2**31 <= sizes["rows"] * sizes["width"] < 1.001 * 2**31


def test_a_refused_launch_takes_no_site_anywhere():
    def library(batch, n):
        return ran(launch(batch * n, *[(batch - 1) * n] * (n < 2**31), grid=(1, batch, 1)))

    result = audit(library, batch=2, n=512)
    assert [each.smallest.condition for each in result.findings] == ["batch > 65,535", "batch * n > 2^31"]


@pytest.mark.parametrize("ending", [Ending.FAILED, Ending.TIMED_OUT, Ending.STOPPED, Ending.SKIPPED])
def test_what_is_no_refusal_is_a_doubt_and_never_a_limit(ending):
    def library(rows, width):
        if rows > 1000:
            return Trial(ending, "the true reason")
        return Trial(Ending.REFUSED) if width > 1024 else ran(launch(rows * width, rows * width))

    (kernel,) = audit(library, rows=4, width=64).kernels
    assert kernel.state == "only-small" and "the true reason" in kernel.detail


def test_one_site_that_stays_small_keeps_its_kernel_from_being_clean():
    def library(batch, steps):
        return Trial(Ending.TIMED_OUT, "slow") if steps > 10_000 else ran(launch(batch * steps * 64, steps * 64))

    assert states(audit(library, batch=1, steps=8)) == {"scale": ("inconclusive", "size-stuck")}


def test_a_hand_over_is_a_doubt_unless_another_size_gets_round_it():
    def library(width, rows):
        return ran(launch(rows * width, rows * width, kernel="short") if width <= 1024 else launch(rows * width))

    assert states(audit(lambda width: library(width, 4), width=256))["short"] == ("only-small", "handed-over")
    assert states(audit(library, width=256, rows=4))["short"] == ("fault",)


def test_a_branch_that_no_row_takes_is_a_doubt():
    def library(rows, weight):
        return ran(launch(rows * 256, None if weight == "0" else 7))

    assert states(audit(library, choices=[{"weight": "0"}], rows=8)) == {"scale": ("inconclusive", "branch-not-taken")}
    assert audit(library, choices=[{"weight": "0"}, {"weight": "1"}], rows=8).verdict == "clean"


def test_a_row_that_takes_another_branch_is_grown():
    def library(rows, weight):
        return ran(launch(rows * 256, None if weight == "0" else rows * 256))

    assert audit(library, choices=[{"weight": "0"}, {"weight": "1"}], rows=8).verdict == "fault"


def test_a_row_with_other_strides_is_grown():
    def library(rows, view):
        stride = rows if view == "transposed" else 1
        return ran(launch(rows * 64, 63 * stride, integers=(("stride", stride),)))

    assert audit(library, choices=[{"view": "plain"}, {"view": "transposed"}], rows=8).verdict == "fault"


def test_a_row_that_never_ran_is_a_doubt():
    choices = [{"mode": str(number)} for number in range(50)]
    assert states(audit(lambda rows, mode: ran(launch(rows)), choices=choices, rows=8)) == {
        "scale": ("inconclusive", "rows-left")
    }


def test_sizes_that_must_be_powers_of_two_or_equal_still_grow():
    def library(inner, same):
        is_valid = inner == same and inner.bit_count() == 1
        return ran(launch(inner * 3, inner * 3)) if is_valid else Trial(Ending.FAILED)

    result = audit(library, inner=8, same=8)
    assert thresholds(result) == [[{"inner": 2**30, "same": 2**30}]] and not result.findings[0].smallest.is_exact


@pytest.mark.parametrize("is_the_kernels_fault", [False, True])
def test_a_table_grows_with_what_indexes_it_and_is_no_finding(is_the_kernels_fault):
    def library(tokens, capacity):
        overruns = tokens > (100 if is_the_kernels_fault else capacity)
        return ran(launch(max(tokens, capacity) * 64, fault="out-of-bounds" if overruns else None))

    assert thresholds(audit(library, tokens=8, capacity=100)) == [[{"tokens": 101}]] * is_the_kernels_fault


def test_a_table_is_not_shrunk_into_a_finding():
    def library(capacity, tokens, dim):
        return ran(launch(capacity * tokens * dim, tokens * dim, fault="out-of-bounds" if capacity < 256 else None))

    assert not audit(library, capacity=256, tokens=16, dim=64).findings


def test_an_odd_size_is_tried():
    result = audit(lambda n: ran(launch(n, fault="unwritten" if n % 256 else None)), n=1024)
    assert thresholds(result) == [[{"n": 1025}]]


def test_what_users_meet_first_ranks_first():
    def library(tokens, experts):
        return ran(launch(experts, kernel="route", grid=(1, experts, 1)), launch(tokens * 64, tokens * 64))

    assert [each.smallest.parameter for each in audit(library, tokens=8, experts=4).findings] == ["tokens", "experts"]


def test_declared_limits_bound_the_search_and_what_lies_beyond_is_listed():
    def library(rows):
        return ran(launch(rows * 192, rows * 192))

    result = audit(library, Limits({"r*": 1000}), rows=12)
    assert result.verdict == "clean" and "at most 1,000" in result.kernels[0].limit
    for ceiling in (2**30, 2**32):
        result = audit(library, Limits(gpu_bytes=ceiling), rows=12)
        assert result.verdict == "clean" and result.kernels[0].beyond[0].beyond_bytes == pytest.approx(2**33, rel=0.1)


def test_only_rows_with_another_code_path_are_grown():
    def library(rows, dtype, tolerance):
        return ran(launch(rows, *[rows] * (dtype == "half"), code_path=dtype))

    choices = [{"dtype": dtype, "tolerance": str(each)} for dtype in ("float", "half") for each in range(4)]
    result = audit(library, choices=choices, rows=8)
    assert len(result.findings) == 1 and result.tests[0].rows_grown == 2


def test_no_clock_decides_the_answer():
    def answer(seconds):
        def library(rows, width):
            return Trial(Ending.FINISHED, records=(launch(rows * width, rows * width),), cpu_seconds=seconds)

        result = audit(library, rows=8, width=64)
        return thresholds(result), result.tests[0].trials

    assert answer(0.01) == answer(100)


def test_every_value_of_every_parameter_is_in_a_row_that_is_not_skipped():
    values = [(n, a, b) for n in (8, 4) for a in range(20) for b in range(20)]
    rows = [Row(f"{n}-{a}-{b}", {"n": n}, {"a": str(a), "b": str(b)}) for n, a, b in values]
    not_skipped = {row.name for row in rows if row.choices["a"] != row.choices["b"]}
    tried = list(chosen_rows(rows, not_skipped))
    chosen = [row for row in tried if row.name in not_skipped]
    assert tried[0].sizes == {"n": 4} and len(tried) <= 30
    assert len({row.choices["a"] for row in chosen}) == len({row.choices["b"] for row in chosen}) == 20


def test_a_known_fault_does_not_hide_one_that_another_row_has_at_smaller_sizes():
    def library(rows, scaled):
        is_reached = scaled == "yes" and rows * 256 < 2**31  # a launch stops at its first fault
        return ran(launch(rows * 256, rows * 256, rows * 2**16 if is_reached else None, code_path=scaled))

    result = audit(library, choices=({"scaled": "no"}, {"scaled": "yes"}), rows=8)
    assert [(finding.place.line, finding.smallest.value) for finding in result.findings] == [(6, 2**15), (5, 2**23)]


def test_a_position_grows_with_the_tensor_that_it_indexes():
    def library(batch, length, position):
        fault = "out-of-bounds" if position >= length else None
        offset = ((batch - 1) * length + position) * 128
        return ran(launch(batch * length * 128, position * 128, offset=offset, fault=fault))

    (finding,) = audit(library, batch=2, length=32, position=5).findings
    assert finding.place.line == 5 and finding.smallest.sizes["position"] == 2**24


@pytest.mark.parametrize(("from_data", "state"), [(True, ("inconclusive", "fixed-indices")), (False, ("clean",))])
def test_indices_that_do_not_grow_with_their_table_are_a_doubt(from_data, state):
    result = audit(lambda slots: ran(launch(slots * 128, 9 * 128, offset=9 * 128, from_data=from_data)), slots=16)
    assert states(result) == {"scale": state}


def test_a_row_with_another_order_of_strides_is_grown():
    def library(heads, length, layout):
        head, token = (64, heads * 64) if layout == "tokens first" else (length * 64, 64)
        if heads > 128:
            return Trial(Ending.REFUSED, "too many heads")
        return ran(launch(heads * length * 64, (heads - 1) * head, integers=(("head", head), ("token", token))))

    assert not audit(library, choices=[{"layout": "tokens first"}], heads=4, length=24).findings
    assert audit(library, choices=[{"layout": "tokens first"}, {"layout": "heads first"}], heads=4, length=24).findings


def test_a_site_that_its_launcher_guards_is_settled():
    def library(rows, width):
        return ran(launch(rows * width, *[rows * width] * (rows * width < 2**31)))

    assert states(audit(library, rows=12, width=3)) == {"scale": ("clean",)}


@pytest.mark.parametrize(("sizes", "counts"), [({"rows": 2, "width": 100}, (0, 1)), ({"n": 100}, (1, 0))])
def test_the_last_tile_below_2_to_the_31_fails_a_flat_tensor_and_is_listed_for_a_row(sizes, counts):
    def library(rows=1, width=0, n=0):
        length = width or n
        return ran(launch(rows * length, *[length + 1024] * (length < 2**31), integers=(("length", length),)))

    result = audit(library, **sizes)
    assert (len(result.findings), len(result.beyond)) == counts


def test_a_size_whose_launch_is_refused_from_2_to_the_31_has_not_passed_there():
    def library(classes, tokens):
        return ran(launch(tokens * classes, (tokens - 1) * classes, grid=(tokens, 1, 1)))

    result = audit(library, Limits({"classes": 2**20}), classes=8, tokens=8)
    assert not result.beyond and result.findings[0].smallest.finding.kind == "signed-overflow"


def test_a_size_that_fails_only_below_where_wider_code_takes_over_has_its_threshold():
    def library(frames, repeats):
        return ran(launch(frames * repeats * 48, *[frames * repeats * 48] * (frames * 48 < 2**31)))

    assert thresholds(audit(library, frames=10, repeats=4)) == [[{"frames": 11_184_811}, {"repeats": 4_473_925}]]


@pytest.mark.parametrize(("switch", "verdict"), [(2**30, "clean"), (10**9, "clean"), (2**32, "fault")])
def test_a_launcher_that_switches_to_wider_code_early_is_clean(switch, verdict):
    def library(rows, cols):
        return ran(launch(rows * cols, *[rows * cols] * (rows * cols < switch)))

    assert audit(library, rows=12, cols=300).verdict == verdict


def test_a_size_that_must_be_odd_still_grows():
    def library(window):
        return ran(launch(window * 64, window * 64)) if window % 2 else Trial(Ending.REFUSED, "it must be odd")

    (finding,) = audit(library, window=5).findings
    assert finding.smallest.sizes == {"window": 2**25 + 1} and finding.smallest.value == 2**25 + 1


def test_a_refusal_at_a_power_of_two_takes_few_trials():
    result = audit(lambda heads: ran(launch(heads)) if heads <= 2**15 else Trial(Ending.REFUSED), heads=41)
    assert "above 32,768" in result.kernels[0].limit and result.tests[0].trials < 18


def audit_in_series(*tests):
    """Each test is a library, its sizes, and the choices of each row if it has several."""
    results = []
    for number, (library, sizes, *choices) in enumerate(tests):
        rows = {row.name: row for row in (Row(f"test_{number}[{each}]", sizes, each) for each in choices or [{}])}
        subject = Subject(f"test_{number}", "test_op.py", tuple(rows.values()))
        results.append(audit_subject(subject, partial(run_row, library, rows), Limits(), tuple(results)))
    return join_results(results, {}, 0, Limits().ceiling)


def scale(rows, width=64):
    return ran(launch(rows * width, rows * width, integers=(("rows", rows), ("width", width))))


def test_a_test_that_repeats_an_earlier_one_takes_few_trials_and_still_gives_a_smaller_threshold():
    result = audit_in_series(*((scale, {"rows": 8, "width": width}) for width in (64, 64, 256)))
    first, same, wider = (test.trials for test in result.tests)
    assert same < wider < first
    assert {call.value for call in result.findings[0].fails_from if call.parameter == "rows"} == {2**25, 2**23}


def test_a_later_test_whose_code_switches_with_size_is_searched():
    def tidy(rows):
        return ran(launch(rows * 64))

    def switching(rows):
        return ran(launch(rows * 64, *[rows * 64] * (rows > 1000)))

    assert audit_in_series((tidy, {"rows": 8}), (tidy, {"rows": 8})).verdict == "clean"
    assert audit_in_series((tidy, {"rows": 8}), (switching, {"rows": 8})).verdict == "fault"


def product(m, n=48, depth=2**17):
    """Its inputs are so deep that its output overflows only if m and n grow together."""
    inputs = launch(m * depth, kernel="pack_a"), launch(n * depth, kernel="pack_b")
    return ran(*inputs, launch(m * n, m * n - 1))


def test_a_later_test_that_can_grow_another_size_is_searched():
    assert not audit_in_series((product, {"m": 32})).findings
    assert audit_in_series((product, {"m": 32}), (product, {"m": 32, "n": 48})).findings


def test_a_later_test_settles_what_an_error_in_an_earlier_one_left_in_doubt():
    def tidy(rows):
        return ran(launch(rows * 64))

    def failing(rows):
        return Trial(Ending.FAILED, "its reference is wrong") if rows > 1000 else tidy(rows)

    assert audit_in_series((failing, {"rows": 8}), (failing, {"rows": 8})).verdict == "inconclusive"
    assert audit_in_series((failing, {"rows": 8}), (tidy, {"rows": 8})).verdict == "clean"


def test_a_later_test_searches_below_a_refusal_if_a_site_could_overflow_there():
    def library(rows, width=1):
        return Trial(Ending.REFUSED) if rows > 3_000_000 else ran(launch(rows * width, rows * width))

    assert audit_in_series((library, {"rows": 8}), (library, {"rows": 8})).verdict == "clean"
    assert audit_in_series((library, {"rows": 8}), (partial(library, width=1000), {"rows": 8})).verdict == "fault"


def test_a_later_test_is_searched_where_its_fixed_sizes_take_less_memory():
    deep, shallow = ((partial(product, depth=depth), {"m": 32, "n": 48}) for depth in (2**24, 2**17))
    assert audit_in_series(deep, deep).verdict == "clean"
    assert audit_in_series(deep, shallow).verdict == "fault"


def test_a_later_test_that_gets_round_a_wrappers_refusal_is_searched():
    def wrapper(m, n):
        return product(m, n) if m * n < 2**31 else Trial(Ending.REFUSED)

    sizes = {"m": 32, "n": 48}
    guarded = audit_in_series((wrapper, sizes), (wrapper, sizes))
    assert guarded.verdict == "clean" and guarded.tests[1].trials < guarded.tests[0].trials
    assert audit_in_series((wrapper, sizes), (product, sizes)).verdict == "fault"


def test_a_later_tests_second_row_is_searched_for_a_site_that_only_it_has():
    def library(m, mode, factor):
        return Trial(Ending.REFUSED) if m > 2**20 else ran(launch(m * 8, *[m * factor] * (mode == "scaled")))

    small, large = (
        (partial(library, factor=each), {"m": 8}, {"mode": "plain"}, {"mode": "scaled"}) for each in (8, 2**12)
    )
    assert audit_in_series(small, small).verdict == "clean"
    assert audit_in_series(small, large).verdict == "fault"


def test_a_size_that_no_earlier_test_grew_goes_to_just_below_its_refusal():
    def library(rows=8, width=8):
        fault, integers = "out-of-bounds" if width > 1024 else None, (("rows", rows), ("width", width))
        return Trial(Ending.REFUSED) if width > 4000 else ran(launch(rows * width, fault=fault, integers=integers))

    assert audit_in_series((library, {"rows": 8}), (library, {"rows": 8})).verdict == "clean"
    assert thresholds(audit_in_series((library, {"rows": 8}), (library, {"width": 8}))) == [[{"width": 1025}]]


def test_a_later_test_searches_below_two_refusals_if_it_takes_both_to_overflow():
    def library(rows, width, depth):
        elements = rows * width * depth
        return Trial(Ending.REFUSED) if max(rows, width) > 30_000 else ran(launch(elements, elements))

    thin, thick = ((partial(library, depth=depth), {"rows": 512, "width": 512}) for depth in (1, 4))
    assert audit_in_series(thin, thin).verdict == "clean"
    assert audit_in_series(thin, thick).verdict == "fault"


def test_a_size_that_a_later_test_cannot_grow_is_a_doubt_of_a_site_that_was_constant():
    def library(rows, steps=8):
        failed = Trial(Ending.FAILED, "its reference is wrong")
        return failed if steps > 8 else ran(launch(rows * steps, steps * 64, integers=(("steps", steps),)))

    assert audit_in_series((library, {"rows": 4}), (library, {"rows": 4})).verdict == "clean"
    assert audit_in_series((library, {"rows": 4}), (library, {"rows": 4, "steps": 8})).verdict == "inconclusive"
