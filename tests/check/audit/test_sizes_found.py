"""Which integers of test code are sizes, what they are called, and what setting them does."""

import importlib
import itertools
import sys
import textwrap

import pytest

from lt_harness.check.audit.parameters import split_parameters, with_sizes
from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.rewriting import rewrite_behind
from lt_harness.errors import UsageError

PREAMBLE = """import functools, itertools
from unittest.mock import MagicMock
torch = x = library = MagicMock()
"""
_numbers = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    before = set(sys.modules)

    def load(body, top=""):
        name = f"test_sized_{next(_numbers)}"
        (tmp_path / f"{name}.py").write_text(f"{PREAMBLE}def test():\n{textwrap.indent(body, '    ')}\n{top}")
        importlib.invalidate_caches()
        rewrite_behind(module := importlib.import_module(name))
        return module

    yield load
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def run(module, **sizes):
    sized = SizedRun(sizes, {})
    with sized.on_any_gpu():
        result = module.test()
    return {size.name.replace(f"{module.__name__}.py", ""): size.value for size in sized.declared}, result


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("batch, n = 1, 4 * 2**10", {"batch": 1, "n": 4096}),
        ("shape = (2, 16, 64)", {"shape[0]": 2, "shape[1]": 16, "shape[2]": 64}),
        ("a = torch.randn(8, 64).cuda(); torch.ones(64)", {"a.shape[0]": 8, "a.shape[1]": 64, ":5:47": 64}),
        ("library.Norm(hidden=32, dim=64, eps=1); library.scan(x, dim=1)", {"hidden": 32, "dim": 64}),
        ("n = 8; n = 16; n = 8", {"n": 8, "n#2": 16}),
        ("options = {'width': 8, 'seed': 3}", {"width": 8}),
        ("for n, (a, b) in [(1, (5, 6)), (3, (4, 2))]: pass", {"n": 3, "a": 5, "b": 6}),
        ("widths = [8, 16]\nfor n, w in itertools.product([2], widths): pass", {"n": 2, "w": 16}),
        ("cu = torch.tensor([0, 15, 100]); seq_lens = [5, 9, 2]", {"cu": 100, "seq_lens": 9}),
        (
            "t = torch.zeros(50, 8); i = torch.randint(0, 50, (3,))",
            {"t.shape[0]": 50, "t.shape[1]": 8, "i.shape[0]": 3},
        ),
        ("i = torch.randint(0, 9, x.shape); lengths = torch.randint(1, 7, x.shape)", {"lengths.high": 7}),
        ("cu_seqlens = [0, 9]; q = torch.ones(1, 9, 1)", {"cu_seqlens": 9, "q.shape[1]": 9, "q.shape[2]": 1}),
        ("a = torch.ones(64); library.kernel[x.grid](a, WIDTH=64, BLOCK=64)", {"a.shape[0]": 64, "BLOCK": 64}),
        ("x[3]; x[:, :4]; x.sum(1); x.permute(2, 1, 0); torch.softmax(x, 2); order = (2, 0, 1)", {}),
        ("seed, rtol = 7, 2; torch.manual_seed(7); x.cuda(1); x * 2; torch.tensor([3, 1, 4])", {}),
        ("count = 1\nfor _ in range(5): count += 1", {}),
    ],
)
def test_literals(load, body, expected):
    assert run(load(body))[0] == expected


def test_constants_defaults_and_attributes_are_set_with_what_is_made_from_them(load):
    top = """ROWS = 4
TOTAL = ROWS * 3
BUILT = 5
TABLE = bytes(BUILT)
class Shapes:
    heads = 2
    def of(self, width=8, depth=6): return self.heads, width, depth
"""
    module = load("return ROWS, TOTAL, BUILT, Shapes().of(depth=7)", top)
    assert run(module) == ({"ROWS": 4, "depth": 7, "width": 8, "heads": 2}, (4, 12, 5, (2, 8, 7)))
    assert run(module, ROWS=10, BUILT=1, heads=3, width=9, depth=11)[1] == (10, 30, 5, (3, 9, 11))
    assert module.test() == (4, 12, 5, (2, 8, 7))


def test_helpers_have_sizes_and_the_library_has_none(load, tmp_path):
    (tmp_path / "helpers.py").write_text("DEPTH = 3\ndef make():\n    rows = 4\n    return rows, DEPTH")
    (tmp_path / "sized_library.py").write_text("PAGE = 16\ndef tile():\n    block = 128\n    return block")
    top = "from helpers import DEPTH, make\nfrom sized_library import PAGE, tile"
    module = load("return make(), DEPTH, PAGE, tile()", top)
    assert run(module, rows=5, DEPTH=6, PAGE=1, block=1) == ({"rows": 4, "DEPTH": 3}, ((5, 6), 6, 16, 128))


def test_a_default_may_be_filled_by_a_loop(load):
    module = load("return fill([])", "def fill(out=[2]):\n    for n in range(3): out.append(n)\n    return out")
    assert run(module)[1] == [0, 1, 2]


def test_a_coroutine_has_sizes(load):
    module = load("return asyncio.run(make())", "import asyncio\nasync def make():\n    rows = 4\n    return rows")
    assert run(module, rows=5) == ({"rows": 4}, 5)


def test_a_cached_helper_is_asked_again(load):
    module = load("return make()", "@functools.cache\ndef make():\n    rows = 4\n    return rows")
    assert [run(module, rows=rows)[1] for rows in (5, 6)] == [5, 6]


def test_the_values_of_a_loop_scale_with_the_largest(load):
    assert run(load("return [width for width in (8, 64, 11)]"), width=128)[1] == [16, 128, 22]


@pytest.mark.parametrize(
    ("name", "own", "value", "expected"),
    [
        ("cu_seqlens", [0, 15, 100, 256], 512, [0, 30, 200, 512]),
        ("anything", [0, 1, 1, 2, 256], 4, [0, 1, 1, 2, 4]),
        ("offs", (32, 96), 1001, (320, 1001)),
        ("seq_lens", [(1, 40), (5, 10)], 80, [(2, 80), (10, 20)]),
    ],
)
def test_a_list_of_offsets_or_lengths_is_one_size(name, own, value, expected):
    assert list(split_parameters({name: own})[0]) == [name]
    assert with_sizes({name: own}, {name: value}) == {name: expected}


def test_offsets_cannot_end_below_their_number():
    with pytest.raises(UsageError, match="3 stretches"):
        with_sizes({"bounds": [0, 5, 9, 20]}, {"bounds": 2})
