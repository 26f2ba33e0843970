"""What is a finding in Triton, and what is not. test_triton.py runs this file on the virtual GPU."""

import runpy
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from lt_harness.verdicts.judge import Judge
from lt_harness.verdicts.records import Launched
from lt_harness.virtual.gpu import the_gpu

CASES = Path(__file__).parents[2] / "data/triton-cases"
ROWS, WIDTH = 3_000_000, 1024  # offsets pass 2^31
SIGNATURE = "x, out, numbers, rows, width, size, WIDTH: tl.constexpr"
OPENING = ["row = tl.program_id(0)", "wide = row.to(tl.int64)", "lanes = tl.arange(0, WIDTH)"]


def findings(records):
    return [judged.finding for judged in Judge(records).findings]


def assert_clean(records):
    judge = Judge(records)
    assert judge.launches and judge.word == "clean"


def launch(body, folder, grid=ROWS):
    """Runs these lines as a kernel over rows."""
    lines = textwrap.indent("\n".join([*OPENING, textwrap.dedent(body)]), "    ")
    file = folder / "kernel.py"
    file.write_text(f"@triton.jit\ndef kernel({SIGNATURE}):\n{lines}\n")
    kernel = runpy.run_path(str(file), {"triton": triton, "tl": tl})["kernel"]
    x = torch.randn(ROWS, WIDTH, device="cuda")
    numbers = torch.zeros(ROWS, WIDTH, dtype=torch.int32, device="cuda")
    kernel[(grid,)](x, torch.empty_like(x), numbers, ROWS, WIDTH, x.numel(), WIDTH)


# Each has the kind of finding, the body with the line marked, and the edit that makes it harmless.
FAULTS = {
    "a product of constants": (
        "signed-overflow",
        "tl.store(out + (row // 2000000) * 2000000 * 1400, 0)  # here",
        ("(row //", "(wide //"),
    ),
    "an unsigned product": (
        "unsigned-wrap",
        "tl.store(out + (row.to(tl.uint32) * 2048).to(tl.int64) // 2, 0)  # here",
        ("2048).to(tl.int64) // 2", "1024).to(tl.int64)"),
    ),
    "a wrap that only masks": (
        "signed-overflow",
        """
        inside = row * width + lanes >= 0  # here
        tl.store(out + wide * width + lanes, 0, mask=inside & (row > 5))
        """,
        ("row > 5", "row < 5"),
    ),
    "a wrap that only chooses": (
        "signed-overflow",
        """
        chosen = tl.where(row * width + lanes > 7, tl.load(x + lanes), 0)  # here
        tl.store(out + wide * width + lanes, chosen)
        """,
        ("where(row", "where(wide"),
    ),
    "a wrap that is stored": (
        "signed-overflow",
        "tl.store(numbers + wide * width + lanes, (row * width + lanes) // 4)  # here",
        ("(row * width", "(wide * width"),
    ),
    "a store that narrows": (
        "narrowing",
        "tl.store(numbers + wide * width + lanes, wide * width + lanes)  # here",
        ("# here", "# lt-harness: ignore (only the low bits matter)"),
    ),
    "a silencer within a string": (
        "narrowing",
        "tl.store(numbers + wide, wide * width); tl.static_assert(True, '# lt-harness: ignore.')  # here",
        ("wide * width", "wide"),
    ),
    "an index through a float": (
        "float-index",
        "tl.store(out + ((wide * 512 + lanes).to(tl.float32) * 1.0).to(tl.int64), 0)  # here",
        ("float32", "float64"),
    ),
    "a position under a remainder": (
        "unsigned-wrap",
        "tl.store(out + wide * width + lanes, tl.load(x + (row.to(tl.uint32) * 2048 + lanes) % 1000))  # here",
        ("2048", "1540483477"),
    ),
    "a hash that is mixed": (
        "signed-overflow",
        """
        mixed = (row * 1000 + lanes) * 1  # here
        tl.store(out + wide * width + lanes, tl.where(mixed > 0, tl.load(x + lanes), 0))
        """,
        ("1000 + lanes) * 1", "73856093 ^ lanes) * 668265263"),
    ),
    "a remainder that is made positive": (
        "signed-overflow",
        """
        slot = (row * 1024 + lanes) % 1000  # here
        tl.store(out + wide * width + lanes, tl.load(x + tl.where(slot < 0, slot + 1000, slot)))
        """,
        ("1024", "1540483477"),
    ),
    "a hash whose remainder is negative": (
        "signed-overflow",
        "tl.store(out + wide * width + lanes, tl.load(x + (row * 1540483477 + lanes) % 1000))  # here",
        ("+ (row * 1540483477 + lanes)", "+ tl.abs(row * 1540483477 + lanes)"),
    ),
    "an offset from elements that is stored": (
        "signed-overflow",
        """
        page = tl.load(numbers + wide * width) + 3000000
        tl.store(numbers + wide * width + 1, page * width)  # here
        """,
        ("page * width", "page * 1540483477"),
    ),
    "an assert": ("trap", "tl.device_assert(row + lanes < rows, 'past the end')  # here", ("row + lanes", "row")),
    "an atomic": (
        "out-of-bounds",
        "tl.atomic_add(x + wide * width + lanes + 1, 1.0)  # here",
        (" + 1,", ","),
    ),
    "an update that programs share": (
        "race",
        "tl.store(numbers + lanes, tl.load(numbers + lanes) + 1)  # here",
        ("+ lanes", "+ wide * width + lanes"),
    ),
    "a divisor of zero in a lane that is used": (
        "division-by-zero",
        "tl.store(numbers + wide * width + lanes, width // lanes, mask=lanes >= 0)  # here",
        (">= 0", "> 0"),
    ),
    "a generator that gets only the low word": (
        "repeated-draws",
        """
        position = (wide * 2048 + lanes).to(tl.int32)  # here
        tl.store(out + wide * width + lanes, tl.rand(7, position))
        """,
        (".to(tl.int32)", ""),
    ),
    "a step through a permutation": (
        "unsigned-wrap",
        "tl.store(out + wide, tl.load(x + row.to(tl.uint32) * 1000003 % rows.to(tl.uint32)))  # here",
        ("1000003", "1540483477"),
    ),
    "a false multiple": (
        "broken-promise",
        """
        start = tl.multiple_of(wide * (width - 4), 16)  # here
        tl.store(out + start + lanes, 0, mask=lanes < 512)
        """,
        ("- 4", "- 16"),
    ),
    "a false multiple that the mask leaves room to act on": (
        "broken-promise",
        """
        at = tl.max_contiguous(tl.multiple_of(x + wide * 62 + lanes, WIDTH), WIDTH)  # here
        tl.store(out + wide * width + lanes, tl.load(at, mask=lanes < 60))
        """,
        ("< 60", "< 62"),
    ),
    "a false multiple in lanes that are used": (
        "broken-promise",
        """
        at = tl.multiple_of(tl.where(lanes < 512, wide * width + lanes, lanes * 3), 16)  # here
        tl.store(out + wide * width + lanes, tl.load(x + at, mask=(at >= 0) & (lanes < 520)))
        """,
        ("520", "512"),
    ),
    "rows of pointers that are not aligned": (
        "broken-promise",
        """
        at = tl.multiple_of(x + tl.arange(0, 4)[:, None] * 1026 + tl.arange(0, 32)[None, :], [16, 16])  # here
        tl.store(out + wide, tl.sum(tl.load(at)))
        """,
        ("1026", "1028"),
    ),
    "rows that are shorter than their promise": (
        "broken-promise",
        """
        at = tl.multiple_of(x + wide * 2 + tl.arange(0, 4), 16)  # here
        tl.store(out + wide, tl.sum(tl.load(at)))
        """,
        ("(0, 4)", "(0, 2)"),
    ),
    "offsets that are not contiguous": (
        "broken-promise",
        """
        at = tl.max_contiguous(tl.multiple_of(lanes * 2, WIDTH), WIDTH)  # here
        clamped = tl.max_contiguous(tl.multiple_of(tl.where(lanes < 101, lanes, 0), WIDTH), WIDTH)
        least = tl.max_contiguous(tl.multiple_of(tl.minimum(lanes, 101), WIDTH), WIDTH)
        tl.store(out + wide * width + lanes, tl.load(x + at) + tl.load(x + clamped) + tl.load(x + least))
        """,
        ("lanes * 2", "lanes % 101"),
    ),
    "a mask that is not constant": (
        "broken-promise",
        "tl.store(out + wide * width + lanes, 0, mask=tl.max_constancy(lanes < 100, 8))  # here",
        ("100", "104"),
    ),
    "a false assumption": ("broken-promise", "tl.assume(row > 0)  # here", ("> 0", ">= 0")),
    "a counter": (
        "counter-overflow",
        "tl.atomic_add(numbers, tl.sum((lanes >= 0).to(tl.int32)))  # here",
        ("lanes >= 0", "lanes < 100"),
    ),
}
# These run in a single program.
LOOP_FAULTS = {
    "a long sum in half precision": (
        "long-sum",
        """
        total = tl.zeros((WIDTH,), tl.float16)
        for step in range(rows):
            total += (tl.load(numbers + lanes) + 1).to(total.dtype)  # here
        tl.store(out + lanes, total)
        """,
        ("tl.float16", "tl.float32"),
    ),
    "rows from a work counter": (
        "signed-overflow",
        """
        ticket = tl.atomic_add(numbers, 1)
        while ticket < rows:
            tl.store(x + ticket * width + lanes, 0)  # here
            ticket = tl.atomic_add(numbers, 1)
        """,
        ("ticket * width", "ticket.to(tl.int64) * width"),
    ),
    "offsets that a loop carries": (
        "signed-overflow",
        """
        offsets = lanes
        for _ in range(rows):
            tl.store(out + offsets, 0)
            offsets += width  # here
        """,
        ("range(rows)", "range(2**21)"),  # the last increment wraps, but nothing uses it
    ),
    "pointers that a loop carries": (
        "out-of-bounds",
        """
        pointers = out + lanes
        for _ in range(rows + 1):
            tl.store(pointers, 0)  # here
            pointers += width
        """,
        ("rows + 1", "rows"),
    ),
    "a loop's own counter": (
        "signed-overflow",
        """
        for start in range(0, rows + 2144483600, width):  # here
            tl.store(x + start, 0)
        """,
        ("rows +", "wide + rows +"),
    ),
    "a count in a scalar": (
        "signed-overflow",
        """
        count = 0
        for step in range(rows):
            count += tl.sum((tl.load(numbers + step * wide + lanes) == 0).to(tl.int32))  # here
        tl.store(out, count)
        """,
        ("count = 0", "count = wide"),
    ),
    "a count in a tile": (
        "signed-overflow",
        """
        counts = tl.zeros_like(lanes)
        for step in range(rows):
            counts += (tl.load(numbers + step * wide + lanes) == 0).to(tl.int32)
        tl.store(out, tl.sum(counts))  # here
        """,
        ("sum(counts)", "sum(counts.to(tl.int64))"),
    ),
    "loops that are flattened": (
        "signed-overflow",
        """
        for outer in tl.range(0, rows, flatten=True):  # here
            for inner in range(width):
                tl.store(out + outer + inner, 0)
        """,
        ("range(width)", "range(0, width, 2)"),
    ),
    "an endless loop": (
        "endless-loop",
        """
        left = lanes
        while tl.max(left) > 0:  # here
            left = tl.maximum(left - 1, 1)
            tl.store(out, 0)
        """,
        ("- 1, 1)", "- 1, 0)"),
    ),
}


def test_one_launch_names_each_line_and_measures_each_site(records, tmp_path, monkeypatch):
    monkeypatch.setattr(the_gpu().launcher, "measures_sites", True)
    body = """
        start = row * width
        loaded = tl.load(x + (start + lanes), mask=lanes < 5)
        tl.store(out + row * 2 * 512 + lanes, loaded + tl.rand(7, row))
    """
    launch(body, tmp_path)
    (launched,) = (each for each in records if isinstance(each, Launched))
    assert [each.place.text.split()[0] for each in findings(records)] == ["start", "tl.store(out"]
    last = ROWS - 1
    assert launched.largest_offset == ROWS * WIDTH - 1
    assert [(each.operation, each.number, each.limit, each.peak) for each in launched.sites] == [
        ("*", 0, 2**31, last * WIDTH),
        ("+", 0, 2**31, last * WIDTH + WIDTH - 1),
        ("*", 1, 2**31, last * 2),
        ("*", 0, 2**31, last * WIDTH),
    ]


def test_made_up_integers_break_no_promise(records, tmp_path):
    body = """
        start = tl.multiple_of(tl.load(x + wide * width).to(tl.int32) * 0 + 1 + row * 0, 16)
        tl.assume(start > 5)
        tl.store(out + wide * width + lanes, tl.load(x + start + lanes))
    """
    launch(body, tmp_path)
    assert not findings(records)


def test_a_finding_spans_its_own_product(records, tmp_path):
    launch("tl.store(out + row * width * 1 + lanes, 0)", tmp_path)
    assert "\n       |                    ^~~~~~~~~~~\n" in findings(records)[0].render("")


@pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="needs a newer Triton")
def test_programs_signal_by_atomic_loads_stores_and_polls(records, tmp_path):
    body = """
        tl.extra.cuda.gdc_wait()
        tl.device_assert(tl.atomic_poll(numbers, row) & ~tl.atomic_poll(numbers, 8, timeout_ns=5))
        tl.atomic_store(numbers, tl.atomic_load(numbers) + 1)
        tl.extra.cuda.gdc_launch_dependents()
    """
    launch(body, tmp_path, 3)
    assert_clean(records)


@pytest.mark.parametrize("name", FAULTS | LOOP_FAULTS)
def test_a_fault_and_its_near_miss(name, records, tmp_path_factory):
    kind, body, edit = (FAULTS | LOOP_FAULTS)[name]
    grid = ROWS if name in FAULTS else 1
    launch(body, tmp_path_factory.mktemp("bad"), grid)
    assert [(each.kind, each.place.text.endswith("# here")) for each in findings(records)] == [(kind, True)]
    records.clear()
    launch(body.replace(*edit), tmp_path_factory.mktemp("good"), grid)
    assert_clean(records)


@triton.jit
def _add_onto(out, FIRST_KEPT: tl.constexpr):
    lanes = tl.arange(0, 8)
    tl.store(out + lanes, tl.where(lanes >= FIRST_KEPT, tl.load(out + lanes), 0) + 1)


@pytest.mark.parametrize(("first_kept", "kinds"), [(0, ["uninitialised"]), (8, [])])
def test_a_sum_onto_a_small_empty_tensor(records, first_kept, kinds):
    _add_onto[(1,)](torch.empty(8, device="cuda"), first_kept)
    assert [finding.kind for finding in findings(records)] == kinds


def test_a_kernel_that_stops_compiling(records, tmp_path):
    body = "total = 0\nfor _ in range(4):  # here\n    total += size\ntl.store(out, total)"
    with pytest.raises(triton.CompilationError):
        launch(body, tmp_path)
    (finding,) = findings(records)
    assert finding.kind == "does-not-compile" and "`size`" in finding.headline and "# here" in finding.place.text


def test_a_kernel_that_never_compiled_is_no_finding(records, tmp_path):
    with pytest.raises(triton.CompilationError):
        launch("tl.store(out, size + undefined)", tmp_path)
    assert not records


@triton.jit
def copy(x, out, IS_SUPPORTED: tl.constexpr):
    at = tl.arange(0, 8)
    if not IS_SUPPORTED:
        at += tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, True, 1)
    tl.store(out + at, tl.load(x + at))


@pytest.mark.parametrize("written", [0, 1])
@pytest.mark.parametrize(("grid", "is_supported", "kinds"), [((1, 65_536), True, ["launch-limit"]), ((1,), False, [])])
def test_the_next_kernel_is_not_blamed_for_one_that_did_not_run(records, written, grid, is_supported, kinds):
    x, between = torch.ones(8, device="cuda"), torch.empty(8, device="cuda")
    between[:written].copy_(x[:written])
    copy[grid](x, between, is_supported)
    copy[(1,)](between, x, True)
    assert [finding.kind for finding in findings(records)] == kinds


def test_what_is_unsupported_is_named_with_its_line(records, tmp_path):
    launch("tl.store(out, tl.inline_asm_elementwise('mov.u32 $0, %smid;', '=r', [], tl.int32, True, 1))", tmp_path)
    (record,) = records
    (doubt,) = record.doubts
    assert doubt.kind == "unsupported" and "%smid" in doubt.what and "kernel.py:6" in doubt.what


@triton.jit
def _annotated(out, size: tl.int32):
    tl.store(out, size)


def test_an_argument_that_does_not_fit_its_annotation(records):
    out = torch.empty(1, device="cuda")
    _annotated[(1,)](out, 2**31 - 1)
    assert_clean(records)
    _annotated[(1,)](out, 2**31)
    assert [finding.kind for finding in findings(records)] == ["argument"]


def run_case(folder, file, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.modules.pop("op", None)
    return runpy.run_path(str(folder / file))


@pytest.mark.parametrize("name", sorted(folder.parent.name for folder in CASES.glob("*/bad")))
def test_a_faulty_program(name, records, monkeypatch):
    run_case(CASES / name / "bad", "program.py", monkeypatch)
    lines = tomllib.loads((CASES / name / "case.toml").read_text())["lines"]
    found = {finding.place.line for finding in findings(records)}
    assert found and (not lines or found & set(lines))


@pytest.mark.parametrize("name", sorted(folder.parent.name for folder in CASES.glob("*/good")))
def test_a_correct_program_and_its_own_test(name, records, monkeypatch):
    run_case(CASES / name / "good", "program.py", monkeypatch)
    assert_clean(records)
    records.clear()
    tests = [
        test
        for key, test in run_case(CASES / name / "good", "test_op.py", monkeypatch).items()
        if key.startswith("test_")
    ]
    for test in tests:
        (parameters,) = test.pytestmark
        for row in parameters.args[1]:
            test(*row if isinstance(row, tuple) else [row])
    assert_clean(records)
    assert all(record.is_whole for record in records if isinstance(record, Launched))


def test_a_finding_names_its_autotune_configuration(records, monkeypatch):
    run_case(CASES / "tiled-matmul/bad", "program.py", monkeypatch)
    (finding,) = findings(records)
    assert "BLOCK_K=128" in finding.notes[-1]


@pytest.mark.parametrize(("count", "word"), [(37 * 2**20 + 16, "fault"), (37 * 2**20, "clean")])
def test_the_last_program_with_work_runs_in_a_grid_that_has_idle_ones(judged, count, word):
    @triton.jit
    def reverse(x, out, count, BLOCK: tl.constexpr):
        if tl.program_id(0) * BLOCK < count:
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + (count - 1 - at), tl.load(x + at))

    x, out = (torch.ones(2**27, device="cuda") for _ in range(2))
    reverse[(2**17,)](x, out, count, 1024)
    assert judged().word == word
