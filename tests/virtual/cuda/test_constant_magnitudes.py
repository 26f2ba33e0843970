"""A program's syntax tree is read only if the text of a named constant says that it could overflow."""

import pytest

from lt_harness.sim.cuda.constants.magnitudes import Magnitudes

KNOWN = """
#define SIDE 70000  // not 3
constexpr int kRows = 70'000, kTile = 128;
constexpr unsigned plane(unsigned rows) { return rows * SIDE; }
constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
"""


@pytest.mark.parametrize(
    ("initialiser", "is_suspect"),
    [
        ("unsigned(kRows) * unsigned(kRows)", True),
        ("static_cast<uint32_t>(SIDE) * SIDE", True),
        ("(kRows + 1) * (kRows + 1) / 8", True),
        ("kTile + kRows * kRows % 7", True),
        ("1u << 33", True),
        ("plane(kRows)", True),
        ("kLarge * kLarge", True),
        ("5000000000", True),
        ("UINT_MAX + 1", True),
        ("kTile * kTile * sizeof(float) + kRows * 4", False),
        ("ceil_div(kTile, 32) * kSmall", False),
        ("kRows + kRows, other = kRows * kRows", False),
        ("1 << 20", False),
        ("std::min(kRows, kRows + 1)", False),
        ("std::min(kRows * kRows, 1)", True),
        ("0xffffffffu", False),
        ("0x9e3779b97f4a7c15ull", False),
        ("1.5e30f * kTile", False),
    ],
)
def test_only_a_constant_that_could_be_large_is_suspect(initialiser, is_suspect):
    magnitudes = Magnitudes(f"{KNOWN}constexpr auto k = {initialiser};", {"kLarge": 70000, "kSmall": 4})
    assert magnitudes.may_overflow("k") == is_suspect
