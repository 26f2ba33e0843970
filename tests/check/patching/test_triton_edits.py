"""The edits that are proposed for Triton source. Nothing is compiled here."""

import textwrap

import pytest
from proposing import propose

HEAD = "import triton\nimport triton.language as tl\n\n@triton.jit\ndef kernel(x, ids, n, stride, B: tl.constexpr):\n"


def source(body, host=""):
    return HEAD + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n" + textwrap.dedent(host)


@pytest.fixture
def edit(tmp_path):
    return lambda body, host="", **facts: propose(tmp_path, {"op.py": source(body, host)}, **facts)


WIDENINGS = {
    "one birth serves many lines": (
        "row = tl.program_id(0)\ntl.load(x + «row * stride)\ntl.store(ids + «row * n, 0)",
        ["row = tl.program_id(0).to(tl.int64)"],
    ),
    "a factor, never the product": (
        "rows = tl.program_id(0) * B + tl.arange(0, B)\ntl.load(x + («rows[:, None] * stride * n).to(tl.int64))",
        ["rows = tl.program_id(0).to(tl.int64) * B + tl.arange(0, B)"],
    ),
    "a loaded index": (
        "page = tl.load(ids)\ntl.load(x + tl.multiple_of(«B * page, B))",
        ["page = tl.load(ids).to(tl.int64)"],
    ),
    "an argument may be the constant 1": ("count = «n * stride", ["count = tl.cast(n, tl.int64) * stride"]),
    "a loop's counter in a product": (
        "for i in tl.static_range(B):\n    tl.load(x + «i * stride)",
        ["tl.load(x + i * tl.cast(stride, tl.int64))"],
    ),
    "a loop's own count": ("«for i in range(0, n, B):\n    pass", ["for i in range(0, tl.cast(n, tl.int64), B):"]),
    "a constant bound": ("«for i in range(0, B, 8):\n    pass", ["for i in range(0, tl.cast(B, tl.int64), 8):"]),
    "a carried sum starts wide": (
        "at = 0\nfor i in range(n):\n    tl.load(x + at)\n    «at += stride",
        ["at = tl.cast(0, tl.int64)", "at += tl.cast(stride, tl.int64)"],
    ),
    "a carried pointer is left alone": (
        "p = x\nfor i in range(n):\n    tl.load(p)\n    p += «B * stride",
        ["p += B * tl.cast(stride, tl.int64)"],
    ),
    "a carried float is left alone": (
        "a, i = tl.load(x), tl.program_id(0)\nfor k in range(n):\n    a = a * i + tl.load(x + «i * stride)",
        ["a, i = tl.load(x), tl.program_id(0).to(tl.int64)"],
    ),
    "both branches get one type": (
        "if n:\n    a = tl.load(ids)\nelse:\n    a = tl.program_id(0)\ntl.load(x + «a * stride)",
        ["a = tl.load(ids).to(tl.int64)", "a = tl.program_id(0).to(tl.int64)"],
    ),
    "below a division": (
        "pid = tl.program_id(0)\nb, h = pid // n, pid % n\ntl.load(x + «b * stride + h)",
        ["b, h = (pid // n).to(tl.int64), pid % n"],
    ),
    "not into a block pointer's offsets": (
        "t = tl.program_id(0)\ntl.make_block_ptr(x + «t * stride, (n,), (1,), (t * B,), (B,), (0,))",
        ["tl.make_block_ptr(x + t.to(tl.int64) * stride, (n,), (1,), (t * B,), (B,), (0,))"],
    ),
    "the file's own spelling": (
        "a = tl.cast(tl.program_id(1), tl.int64)\nb = tl.program_id(0)\ntl.load(x + «b * n + a)",
        ["b = tl.cast(tl.program_id(0), tl.int64)"],
    ),
    "columns count bytes": (
        "größe = 1; a = tl.program_id(0); b = «a * n",
        ["größe = 1; a = tl.program_id(0).to(tl.int64); b = a * n"],
    ),
}


@pytest.mark.parametrize(("body", "expected"), WIDENINGS.values(), ids=WIDENINGS)
def test_widening(edit, body, expected):
    assert edit(body).new_lines() == expected


def test_the_birth_and_the_operand_are_tried_too(edit):
    assert edit("pid = tl.program_id(0)\nb = pid // n\ntl.load(x + «b * stride)").alternatives == [
        ["b = (pid // n).to(tl.int64)"],
        ["pid = tl.program_id(0).to(tl.int64)"],
        ["tl.load(x + b.to(tl.int64) * stride)"],
    ]


def test_a_narrowing_cast_goes_and_an_unsigned_index_stays_unsigned(edit):
    narrowed = edit("row = tl.program_id(0).to(tl.int64)\nat = «(row * n + 1).to(tl.int32)", kind="narrowing")
    assert narrowed.new_lines() == ["at = row * n + 1"]
    wrapped = edit("row = tl.program_id(0).to(tl.uint32)\nat = «row * 1000003 % n.to(tl.uint32)", kind="unsigned-wrap")
    assert ["row = tl.program_id(0).to(tl.uint64)"] in wrapped.alternatives


def test_a_kernel_that_stops_compiling_starts_its_sum_wide(edit):
    body = "at, total = 0, tl.load(x)\n«for i in range(B):\n    total += tl.load(x + at)\n    at += stride"
    assert edit(body, kind="does-not-compile").new_lines() == ["at, total = tl.cast(0, tl.int64), tl.load(x)"]


def test_a_carried_mask_is_left_alone(edit):
    body = "at = tl.arange(0, B)\nok = at < n\n«for i in range(0, n, B):\n    at = i + tl.arange(0, B)\n    ok = at < n"
    assert not any(line.startswith("ok") for line in edit(body, kind="does-not-compile").new_lines())


def test_an_offset_of_a_block_pointer_has_no_edit(edit):
    assert "only 32 bits" in edit("tl.make_block_ptr(x, (n,), (1,), («tl.program_id(0) * B,), (B,), (0,))").reason


def test_a_packed_word_has_no_edit(edit):
    assert "packed" in edit("key = («tl.load(ids) << 16) | tl.arange(0, B)").reason
    assert edit("at = («tl.load(ids) << 16) + 1").new_lines() == ["at = (tl.load(ids).to(tl.int64) << 16) + 1"]


def test_a_test_is_never_edited(tmp_path):
    assert "never changes a test" in propose(tmp_path, {"test_op.py": source("a = «n * stride")}).reason


def test_only_the_parameter_that_was_too_narrow_is_widened(tmp_path):
    text = HEAD.replace("n, stride", "n: int, stride: tl.int32").replace("def", "«def") + "    pass\n"
    assert propose(tmp_path, {"op.py": text}, "argument", parameter="n").new_lines() == [
        "def kernel(x, ids, n: tl.int64, stride: tl.int32, B: tl.constexpr):"
    ]


STORE = "«tl.store(ids + 1, tl.program_id(0).to(tl.int64) * n)"
LAUNCHER = "def run(x, {}):\n    {}\n    kernel[(1,)](x, where, 1, 1, B=1)\n    return {}\n"
ALLOCATION = "where = torch.empty(9, dtype=torch.int32)"


def test_only_the_librarys_own_tensor_is_widened(edit):
    own = edit(STORE, LAUNCHER.format("", ALLOCATION, "x[where]"), kind="narrowing")
    assert own.new_lines() == ["where = torch.empty(9, dtype=torch.int64)"]
    assert "interface" in edit(STORE, LAUNCHER.format("", ALLOCATION, "x, where"), kind="narrowing").reason
    assert "interface" in edit(STORE, LAUNCHER.format("where", "pass", "x"), kind="narrowing").reason


AXES = "tile = tl.program_id(0)\nrow = tl.program_id(axis=1).to(tl.int64)"


def long_grid(edit, grid, after=""):
    host = f"def run(x, n, rows):\n    grid = {grid}\n    «kernel[grid](x, x, n, 1, B=8)\n    {after}\n"
    return edit(AXES, host, kind="launch-limit", axis=1)


def test_axes_are_swapped_before_they_are_folded(edit):
    assert long_grid(edit, "(triton.cdiv(n, 8), rows + 1)").alternatives == [
        ["tile = tl.program_id(1)", "row = tl.program_id(axis=0).to(tl.int64)", "grid = (rows + 1, triton.cdiv(n, 8))"],
        [
            "def kernel(x, ids, n, stride, B: tl.constexpr, grid_x):",
            "tile = tl.program_id(0) % grid_x",
            "row = (tl.program_id(0) // grid_x).to(tl.int64)",
            "grid = (triton.cdiv(n, 8) * (rows + 1),)",
            "kernel[grid](x, x, n, 1, B=8, grid_x=triton.cdiv(n, 8))",
        ],
    ]


def test_a_plain_size_is_never_moved_to_a_short_axis(edit):
    assert [each.approach for each in long_grid(edit, "(n, rows)").candidates] == ["fold axes"]


def test_a_tuned_extent_is_not_passed_to_the_kernel(edit):
    folded = long_grid(edit, "lambda meta: (triton.cdiv(n, meta['B']), rows)").new_lines(1)
    assert "tile = tl.program_id(0) // grid_y" in folded
    assert "kernel[grid](x, x, n, 1, B=8, grid_y=rows)" in folded


def test_a_grid_that_another_kernel_uses_stays(edit):
    swapped = long_grid(edit, "(triton.cdiv(n, 8), rows)", "other[grid](x)").new_lines()
    assert swapped[2:] == ["kernel[(grid[1], grid[0])](x, x, n, 1, B=8)"]


def test_a_kernel_with_unknown_launches_keeps_its_axes(edit):
    assert "not all of its launches" in long_grid(edit, "(n, rows)", "register(1, kernel)").reason


@pytest.mark.parametrize(
    ("extent", "expected"),
    [("min(n, 65535)", "n"), ("x.numel() // 8", "triton.cdiv(x.numel(), 8)"), ("min(n, m)", None)],
)
def test_a_short_grid(edit, extent, expected):
    proposal = edit("pass", f"def run(x, n, m):\n    «kernel[({extent},)](x)\n", kind="unwritten")
    assert proposal.new_lines() == ([f"kernel[({expected},)](x)"] if expected else [])


def test_a_mask_is_made_only_from_the_kernels_own_bounds(edit):
    cols = "cols = tl.arange(0, B)\n"
    bounded = edit(f"{cols}mask = cols[None, :] < n\na = «tl.load(x + cols)", kind="out-of-bounds")
    assert bounded.new_lines() == ["a = tl.load(x + cols, mask=cols < n, other=0)"]
    shared = edit(f"{cols}m = n > cols\ntl.load(x + cols, m)\n«tl.store(ids + cols, 1)", kind="out-of-bounds")
    assert shared.new_lines() == ["tl.store(ids + cols, 1, mask=m)"]
    assert "no bound" in edit(f"{cols}«tl.load(x + cols)", kind="out-of-bounds").reason
