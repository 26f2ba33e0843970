"""Which tests a change selects. Nothing runs here."""

import contextlib
import os

import pytest

from lt_harness.check.audit.changes.graph import SourceGraph
from lt_harness.check.audit.changes.impact import impact_of, is_prose
from lt_harness.check.audit.inventory import kernels_in, source_files

OP = '''import triton
import triton.language as tl
from .common import offset, blocks

@triton.jit
def _kernel(x, n):
    """Fills."""
    tl.store(x + offset(n), 1)  # all of it

def NAME(x):
    _kernel[blocks(x)](x, 3)
'''
PROJECT = {
    "lib/__init__.py": "from .norm import norm\nfrom .gate import gate as gated\n__all__ = ['norm']",
    "lib/common.py": "import triton\nBLOCK = 64\n@triton.jit\ndef offset(n):\n    return n\n"
    "def blocks(x):\n    return (x // BLOCK,)\ndef greet():\n    return 'hello'",
    "lib/norm.py": OP.replace("NAME", "norm"),
    "lib/gate.py": OP.replace("NAME", "gate").replace("offset(n)", "n + 0").replace("offset, ", ""),
    "lib/table.py": "OPS = {}\ndef keep(f):\n    OPS[f.__name__[1:]] = f\n    return f",
    "lib/scale.py": "from .table import keep\n@keep\n" + "def _scale(x):\n    return x * 7",
    "lib/ops.h": "// sizes\n#define WIDTH 8",
    "bench.py": "from lib import norm\nnorm(5)",
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef rows():\n    return 12\n"
    "@pytest.fixture(autouse=True)\ndef seed():\n    return 42",
    "tests/test_norm.py": "import lib\ndef test_norm(rows):\n    lib.norm(rows)\ndef test_wide():\n    lib.norm(99)",
    "tests/test_gate.py": "from lib import gated\nclass TestGate:\n    def test_it(self):\n        gated(1)",
    "tests/test_table.py": "from lib.table import OPS\ndef test_scale():\n    OPS['scale'](1)",
    "tests/test_named.py": "from lib import gate\ndef test_named(kind='ga'):\n    getattr(gate, kind + 'te')(1)",
}
NORM, GATE, ALL = {"test_norm", "test_wide"}, {"TestGate", "test_named"}, "all"
TESTS = {"test_norm": "norm", "test_wide": "norm", "TestGate": "gate", "test_scale": "table", "test_named": "named"}


def graph_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with contextlib.chdir(folder):
        found = list(source_files(folder))
        return SourceGraph(found, kernels_in(found).lines)


@pytest.mark.parametrize(
    ("file", "old", "new", "selected"),
    [
        ("lib/norm.py", ", 1)", ", 2)", NORM),  # a kernel, which has a namesake
        ("lib/gate.py", "x, 3", "x, 4", GATE),  # a launcher, under an alias and a computed name
        ("lib/common.py", "return n", "return n * 2", NORM),  # a helper
        ("lib/common.py", "64", "32", NORM | GATE),  # a constant
        ("lib/scale.py", "7", "8", {"test_scale"}),  # kept in a table by its decorator
        ("lib/__init__.py", "from .gate import gate as", "from .norm import norm as", NORM | GATE),
        ("tests/test_norm.py", "99", "98", NORM),  # the other test of that kernel comes too
        ("tests/test_norm.py", "def test_wide():\n    lib.norm(99)", "", NORM),
        ("tests/conftest.py", "12", "13", NORM),
        ("lib/norm.py", "# all of it", "# lt-harness: ignore", NORM),
        ("lib/norm.py", "# all of it", "# the whole\n", set()),
        ("lib/norm.py", "Fills.", "Fills it.", set()),
        ("lib/common.py", "hello", "goodbye", set()),
        ("lib/ops.h", "// sizes", "/* widths */", set()),
        ("lib/ops.h", "8", "9", ALL),
        ("tests/conftest.py", "42", "43", ALL),
        ("lib/common.py", "BLOCK = 64", "BLOCK = 64\ntriton.cdiv = None", ALL),
        ("lib/common.py", "BLOCK = 64", "BLOCK = = 64", ALL),
        ("lib/__init__.py", "__all__", "from . import scale\n__all__", ALL),
        ("lib/norm.py", "def norm", "import torch\n@torch.library.impl('aten::add', 'cuda')\ndef norm", ALL),
        ("lib/norm.py", "def norm", "def plugin(x):\n    _kernel[(1,)](x, 5)\ndef norm", ALL),  # which no test names
        ("lib/tuning.yaml", "", "warps: 4", ALL),
    ],
)
def test_a_change_selects_the_tests_that_it_can_affect(tmp_path, file, old, new, selected):
    text = PROJECT.get(file, "")
    assert old in text
    base, head = graph_of(tmp_path / "a", PROJECT), graph_of(tmp_path / "b", PROJECT | {file: text.replace(old, new)})
    impact = impact_of([os.path.normpath(file)], base, head)
    chosen = {name for name, stem in TESTS.items() if impact.selects(f"tests/test_{stem}.py::{name}")}
    assert (ALL if impact.everything else chosen) == selected, impact.everything


def test_documents_are_told_from_what_a_test_may_read():
    assert all(map(is_prose, ["README.md", "LICENSE", "docs/a.png", ".github/workflows/a.yml"]))
    assert not any(map(is_prose, ["CMakeLists.txt", "requirements.txt", "pyproject.toml", "CHANGES.py", "a.json"]))
