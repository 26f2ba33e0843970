"""Grown runs share a translation among the values of a `constexpr` size. test_triton.py runs this file."""

import pytest
import torch
import triton
import triton.language as tl

from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.triton import translations


@pytest.fixture
def grow(monkeypatch):
    """Call it once the kernel has run at its own sizes. It returns the list of the translations from then on."""

    def begin():
        made, from_disk = [], translations._from_disk
        monkeypatch.setattr(translations, "_from_disk", lambda *each: made.append(each) or from_disk(*each))
        monkeypatch.setattr(the_gpu(), "is_grown", True)
        return made

    return begin


def offsets(kernel, **constants):
    kernel[(4,)](out := torch.zeros(4, dtype=torch.int64, device="cuda"), **constants)
    return out.tolist()


def test_sizes_share_a_translation_until_a_branch_on_them_changes(grow, judged):
    @triton.jit
    def starts(out, HEADS: tl.constexpr, WIDTH: tl.constexpr = 8):
        row = tl.program_id(0)
        start = row * (HEADS * WIDTH)
        if HEADS > 100:
            start += 1
        tl.store(out + row, start)

    assert offsets(starts, HEADS=2) == [0, 16, 32, 48]
    made = grow()
    assert [offsets(starts, HEADS=heads)[1] for heads in (3, 5, 100, 101, 200)] == [24, 40, 800, 809, 1601]
    assert len(made) == 2 and not judged().findings
    offsets(starts, HEADS=2**27)
    assert [each.finding.place.text.strip() for each in judged().findings] == ["start = row * (HEADS * WIDTH)"]


def test_a_product_of_constants_never_overflows(grow, judged):
    @triton.jit
    def starts(out, HEADS: tl.constexpr, WIDTH: tl.constexpr):
        row = tl.program_id(0).to(tl.int64)
        STRIDE: tl.constexpr = 4
        tl.store(out + row, HEADS * WIDTH * row + STRIDE * WIDTH)

    offsets(starts, HEADS=2, WIDTH=8)
    grow()
    assert offsets(starts, HEADS=2**20, WIDTH=2**20)[1] == 2**40 + 2**22
    assert offsets(starts, HEADS=1, WIDTH=2**30)[1] == 2**30 + 2**32
    assert not judged().findings


def test_a_short_integer_is_not_widened(grow, judged):
    @triton.jit
    def starts(out, WIDTH: tl.constexpr):
        tl.store(out + tl.program_id(0), tl.program_id(0).to(tl.int16) * WIDTH)

    offsets(starts, WIDTH=8)
    grow()
    assert offsets(starts, WIDTH=20_000)[2] == 40_000 - 2**16


def test_a_tests_own_sizes_are_compiled_as_they_are(grow, judged, monkeypatch):
    @triton.jit
    def starts(out, WIDTH: tl.constexpr):
        tl.store(out + tl.program_id(0), tl.program_id(0) * WIDTH)

    monkeypatch.setattr(the_gpu().launcher, "measures_sites", True)
    offsets(starts, WIDTH=8)
    grow()
    offsets(starts, WIDTH=16)
    the_gpu().is_grown = False
    offsets(starts, WIDTH=16)
    assert [len(launch.integers) for launch in judged().launches] == [0, 1, 0]


def test_a_hash_into_a_table_of_constant_size_is_still_excused(grow, judged):
    @triton.jit
    def scatter(table, out, SLOTS: tl.constexpr):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + at, tl.load(table + tl.abs(at * 40503 % SLOTS)))

    table = torch.ones(1000, device="cuda")
    scatter[(2,)](table, torch.empty(2048, device="cuda"), 1000)
    grow()
    scatter[(2**16,)](table, torch.empty(2**26, device="cuda"), 1000)
    assert not judged().findings
