"""CUB's device-wide algorithms and Thrust's, under `check --run`."""

from marked import CUDA_SOURCES, check, found, marked

SOURCE = CUDA_SOURCES / "algorithms.cu"


def run_part(*arguments):
    return check("--run", SOURCE, "--", *arguments)


def test_small_arrays_get_the_right_values():
    verdict = run_part("values")
    assert (verdict["verdict"], verdict["coverage"], verdict["notes"]) == ("clean", "full", []), verdict


def test_large_arrays_keep_their_sums_and_their_order():
    verdict = run_part("large", 2**19)
    assert (verdict["verdict"], verdict["notes"]) == ("clean", []), verdict


def test_counts_sums_and_functors_overflow_at_the_users_lines():
    verdict = run_part("large", 2**20)
    assert found(verdict) == marked(SOURCE)
    assert "ended with" not in str(verdict["notes"])  # so the program's own assertions held


def test_an_output_or_a_storage_that_is_too_short_is_a_finding():
    assert found(run_part("mistakes")) == marked(SOURCE, mark="refuses")


def test_offsets_from_a_sample_of_an_iterator_forbid_clean():
    verdict = run_part("sampled-sums")
    assert [doubt["kind"] for doubt in verdict["doubts"]] == ["unknown-indices"]


def test_lengths_counts_and_sums_that_the_data_decides_are_judged_whole():
    assert found(run_part("decided-by-data", 0)) == marked(SOURCE, mark="counts")
    verdict = run_part("decided-by-data", 1)
    assert verdict["verdict"] == "clean" and "ended with" not in str(verdict["notes"]), verdict


def test_a_sum_that_the_largest_values_would_overflow_forbids_clean():
    assert "uncounted" in [doubt["kind"] for doubt in run_part("uneven-sum", 215)["doubts"]]
    assert run_part("uneven-sum", 214)["verdict"] == "clean"


def test_an_output_that_unread_data_may_overrun_forbids_clean():
    verdict = run_part("unknown-length")
    assert verdict["verdict"] == "inconclusive"
    assert [doubt["kind"] for doubt in verdict["doubts"]].count("uncounted") == 1
