"""Single trials of tests that use PyTorch, all in one server."""

import shutil

import pytest
from running import REPO

from lt_harness.check.audit.client import TrialServer
from lt_harness.check.audit.trials import Attempt, Ending, ServerSetup
from lt_harness.model.gpu_options import GpuOptions

HUGE = 2**28  # rows, which make 16 GiB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pytest.importorskip("triton")
    folder = tmp_path_factory.mktemp("sized")
    shutil.copytree(REPO / "tests/data/sized-tests", folder, dirs_exist_ok=True)
    (folder / "cases.py").rename(folder / "test_op.py")
    server = TrialServer(ServerSetup(("test_op.py",), (), "", 120, 2**30, GpuOptions()), folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()


def trial(server, test, to_the_end=False, **sizes):
    """Runs the test at its own sizes first, as the search does."""
    subject = server.subjects[f"test_op.py::{test}"]
    own = server.run(Attempt(subject.name, subject.rows[0].name))
    assert own.ending is Ending.FINISHED, own.reason
    return server.run(Attempt(subject.name, subject.rows[0].name, sizes, to_the_end=to_the_end)) if sizes else own


def elements(trial):
    return [launch.tensors[0].elements for launch in trial.launches]


@pytest.mark.parametrize(
    ("test", "rows", "launched"),
    [
        ("test_host_tensors", HUGE, [16 * HUGE] * 2),
        ("test_host_product", HUGE, [16 * (HUGE + 2048)]),
        ("test_numpy", HUGE, [16 * HUGE] * 2),
        ("test_reference_first", HUGE, [16 * HUGE]),
        ("test_library_reference_first", 2**23, [2**27]),
        ("test_loop_builds_floats", HUGE, [16 * HUGE]),
        ("test_loop_builds_indices", 100, [100]),
        ("test_hash_wraps", 100, [100]),
        ("test_offsets_wrap", HUGE, [8]),
        ("test_wrap_in_reference", 2 * HUGE, [32 * HUGE]),
        ("test_benchmark", 8, [128] * 3),
        ("test_short_table", 100, [1600]),
        ("test_fixture_launches_last", 8, [128, 16]),
        ("TestClass::test_subtests", 8, [64, 128]),
    ],
)
def test_a_grown_run_makes_its_launches(server, test, rows, launched):
    grown = trial(server, test, to_the_end=True, rows=rows)
    assert (grown.ending, grown.reason, elements(grown), grown.findings) == (Ending.FINISHED, "", launched, {})


@pytest.mark.parametrize(
    ("test", "rows", "ending", "words"),
    [
        ("test_refused", 10**6, Ending.REFUSED, "too many elements"),
        ("TestClass::test_subtests", 10**6, Ending.REFUSED, "too many elements"),
        ("test_library_reference_first", HUGE, Ending.FAILED, "too slow"),
        ("test_numpy_objects", 8, Ending.FAILED, "cannot reshape"),
        ("test_shapes_disagree", 8, Ending.FAILED, "(8, 16) and (4, 16)"),
        ("test_short_table", 101, Ending.FAILED, "IndexError"),
        ("test_offsets_wrap", 2 * HUGE, Ending.FAILED, "own int32 values wrap"),
        ("test_offsets_are_narrowed", HUGE, Ending.FAILED, "own int32 values wrap"),
        ("test_loop_builds_indices", HUGE, Ending.STOPPED, "calls of PyTorch"),
        ("test_launch_for_each_row", HUGE, Ending.STOPPED, "launches"),
    ],
)
def test_only_the_library_refuses(server, test, rows, ending, words):
    grown = trial(server, test, to_the_end=True, rows=rows)
    assert grown.ending is ending and words in grown.reason


def test_a_grown_run_stops_after_its_last_launch_unless_asked(server):
    endings = [trial(server, "test_tail", to_the_end, rows=8).ending for to_the_end in (False, True)]
    assert endings == [Ending.FINISHED, Ending.FAILED]


def test_a_failed_run_leaves_no_tensors_to_the_next(server):
    assert trial(server, "test_shapes_disagree", to_the_end=True, rows=HUGE).ending is Ending.FAILED
    assert trial(server, "test_shapes_disagree").gpu_bytes == 2 * 4 * 16 * 4


def test_hypothesis_gives_one_example_whose_integers_are_sizes(server):
    own = trial(server, "test_hypothesis")
    sizes = {size.name: size.value for size in own.declared}
    assert list(sizes) == ["rows", "width", "depth"] and min(sizes.values()) > 1
    assert elements(own) == [sizes["rows"] * sizes["width"] * sizes["depth"]]
    assert elements(trial(server, "test_hypothesis", rows=1000, width=5, depth=7)) == [35_000]


def test_generated_methods_are_the_rows_of_one_test(server):
    assert len(server.subjects["test_op.py::TestClass::test_generated"].rows) == 2
    own = trial(server, "TestClass::test_generated")
    assert {size.name: size.value for size in own.declared} == {"depth": 2, "rows": 4, "width": 16}
    assert elements(trial(server, "TestClass::test_generated", rows=3, width=5, depth=7)) == [105]
