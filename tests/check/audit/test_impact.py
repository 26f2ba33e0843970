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


# `fill` changes, and test_named names it. Each route is a second test's only way to it, or only looks like one.
FILL = "import triton\n@triton.jit\ndef _kernel(x):\n    pass\nPREFIX\ndef fill(x):\n    _kernel[(1,)](x + 1)\nSUFFIX"
AROUND = {
    "lib/__init__.py": "",
    "lib/ops/__init__.py": "from . import filling as writing",
    "lib/quiet.py": "def rest():\n    pass",
    "lib/table.py": "OPS = {}\ndef keep(name, f):\n    OPS[name] = f\n    return f\n"
    "class Op:\n    def __init_subclass__(cls):\n        OPS[cls.__name__] = cls\nclass Plain:\n    pass\n"
    "def as_method(f):\n    setattr(torch.Tensor, 'f', f)\nimport torch",
    "tests/test_named.py": "from lib.ops import filling\ndef test_named():\n    filling.fill(filling.more)",
    "tests/test_quiet.py": "from lib.quiet import rest\ndef test_quiet():\n    rest()",
}
IMPORTS = "import importlib, pickle, runpy, subprocess, sys, plugins, lib.ops\nfrom lib import quiet, table\n"
TABLE = "from ..table import keep, Op, Plain, as_method\n"
SUBCLASS = TABLE + "class more({}):\n    def run(self):\n        fill(1)"
LOAD_ALL = "import importlib, os\nfor name in os.listdir():\n    module = importlib.import_module(name)\n    {}"
FIXTURE = "import pytest\nfrom lib.ops.filling import fill\n@pytest.fixture\ndef filled():\n    fill(1)"
ROUTES = {
    "a computed import": ("getattr(importlib.import_module(a), b)(1)", {}, True),
    "a computed import under the project": ("m = importlib.import_module(f'lib.ops.{a}'); vars(m)[b](1)", {}, True),
    "a computed import of another package": ("getattr(importlib.import_module(f'scipy.{a}'), b)(1)", {}, False),
    "a computed import for its version": ("m = importlib.import_module(a); print(m.__version__)", {}, False),
    "a loaded module": ("getattr(sys.modules[a], b)(1)", {}, True),
    "a package as a value": ("call(lib.ops, a)", {}, True),
    "a module under another name": ("call(lib.ops.writing, a)", {}, True),
    "a module that is imported late": ("import lib.ops.filling as m; getattr(m, a)(1)", {}, True),
    "another module as a value": ("call(quiet, a)", {}, False),
    "entry points": ("[each.load()(1) for each in importlib.metadata.entry_points()]", {}, True),
    "a pickle": ("pickle.loads(a)(1)", {}, True),
    "a file by its path": ("runpy.run_path(a)[b](1)", {}, True),
    "another file by its path": ("runpy.run_path('lib/quiet.py')[b](1)", {}, False),
    "another process": ("subprocess.run([sys.executable, a])", {}, True),
    "a table that a call fills": ("table.OPS[a](1)", {"SUFFIX": TABLE + "more = keep('x', fill)"}, True),
    "a table that a base class fills": ("table.OPS[a]().run()", {"SUFFIX": SUBCLASS.format("Op")}, True),
    "a base class that fills none": ("table.Plain()", {"SUFFIX": SUBCLASS.format("Plain")}, False),
    "all subclasses": ("table.Plain.__subclasses__()[0]().run()", {"SUFFIX": SUBCLASS.format("Plain")}, True),
    "a table that a search fills": (
        "table.OPS[a](1)",
        {"lib/found.py": LOAD_ALL.format("OPS.update(vars(module))") + "\nfrom .table import OPS"},
        True,
    ),
    "names that a search sets": (
        "from lib.found import fast; fast(1)",
        {"lib/found.py": LOAD_ALL.format("globals()[name] = module.best(module)")},
        True,
    ),
    "another package's table": ("plugins.run(a)", {"PREFIX": "import plugins\n@plugins.hook"}, True),
    "a table of a package that it does not use": ("pass", {"PREFIX": "import plugins\n@plugins.hook"}, False),
    "a computed fixture": ("a.getfixturevalue(b)", {"tests/conftest.py": FIXTURE}, True),
    "C++ that imports Python": ("ext.go()", {"ext.cpp": 'void go() { py::module::import(n); } auto x = "go";'}, True),
    "a fixture in the settings": ("pass", {"conftest.py": FIXTURE, "pytest.ini": "usefixtures = filled"}, ALL),
    "a hook in a plugin": ("pass", {"SUFFIX": "def pytest_runtest_setup():\n    fill(1)"}, ALL),
    "an entry point": ("pass", {"pyproject.toml": '[project.entry-points.a]\nb = "lib.ops.filling:fill"'}, ALL),
    "a console script": ("pass", {"pyproject.toml": '[project.scripts]\nb = "lib.ops.filling:fill"'}, False),
    "a method of PyTorch's": ("pass", {"PREFIX": TABLE + "@as_method"}, ALL),
    "an operator of PyTorch's": ("pass", {"SUFFIX": "import torch\nmore = torch.library.impl('a', 'b', fill)"}, ALL),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_test_is_selected_if_it_may_reach_the_change_without_naming_it(tmp_path, route):
    body, extras, expected = ROUTES[route]
    fill = FILL.replace("PREFIX", extras.get("PREFIX", "")).replace("SUFFIX", extras.get("SUFFIX", ""))
    files = AROUND | extras | {"tests/test_route.py": f"{IMPORTS}def test_route(a, b):\n    {body}"}
    base = graph_of(tmp_path / "a", files | {"lib/ops/filling.py": fill})
    head = graph_of(tmp_path / "b", files | {"lib/ops/filling.py": fill.replace("x + 1", "x + 2")})
    impact = impact_of(["lib/ops/filling.py"], base, head)
    assert (ALL if impact.everything else impact.selects("tests/test_route.py::test_route")) == expected
    assert expected == ALL or not impact.selects("tests/test_quiet.py::test_quiet")


def test_documents_are_told_from_what_a_test_may_read():
    assert all(map(is_prose, ["README.md", "LICENSE", "docs/a.png", ".github/workflows/a.yml"]))
    assert not any(
        map(is_prose, ["CMakeLists.txt", "requirements.txt", "pyproject.toml", "CHANGES.py", "CHANGES.json", "a.json"])
    )


def test_a_table_leads_to_all_that_it_keeps_but_not_plainly(tmp_path):
    graph = graph_of(tmp_path, PROJECT)
    with contextlib.chdir(tmp_path):
        of_table, of_norm = map(graph.of_test, ("tests/test_table.py::test_scale", "tests/test_norm.py::test_norm"))
    assert "lib/scale.py" in {each.file for each in graph.below(of_table).keys() - graph.plainly_below(of_table)}
    assert [id_.file for id_, each in graph.kernels.items() if each in graph.plainly_below(of_norm)] == ["lib/norm.py"]


@pytest.mark.parametrize(
    ("api", "is_reached"),
    [
        ("from . import large\ndef call(x):\n  backend = large if x else None\n  backend.run(x)", True),
        ("from . import large\ndef call(x): getattr(large, 'run')(x)", True),
        ("def call(x):\n  import lib.large as backend\n  backend.run(x)", True),
        ("from .large import run\ndef call(x): pass\ncall.register_autograd(run)", True),
        ("from .large import run\ndef call(x): pass\ndef other(x): pass\nother.register_autograd(run)", False),
        ("from . import large\ndef call(x): x.run()", False),
        ("from . import large\ndef call(x): large.describe()", False),
    ],
)
def test_a_kernel_behind_a_renamed_module_or_a_registered_backward_is_plainly_reached(api, is_reached, tmp_path):
    large = "import triton\n@triton.jit\ndef kernel(x): pass\ndef run(x): kernel[1](x)\ndef describe(): pass"
    test = "from lib.api import call\ndef test_call(): call(1)"
    graph = graph_of(tmp_path, {"lib/__init__.py": "", "lib/large.py": large, "lib/api.py": api, "test_api.py": test})
    with contextlib.chdir(tmp_path):
        reached = graph.plainly_below(graph.of_test("test_api.py::test_call"))
    assert [each in reached for each in graph.kernels.values()] == [is_reached]


@pytest.mark.parametrize(
    ("api", "entry", "is_reached"),
    [
        ("from .large import run\nTABLE['a'] = run", "", True),
        ("from .large import run\nOTHER['a'] = run", "", False),
        ("", "from .api import TABLE\nTABLE['a']['b'] = run", True),
        ("", "from . import api\napi.TABLE.update(a=run)", True),
        ("", "from . import api\napi.OTHER['a'] = run", False),
    ],
)
def test_a_kernel_that_a_statement_puts_into_a_table_is_plainly_reached(api, entry, is_reached, tmp_path):
    files = {
        "lib/__init__.py": "",
        "lib/large.py": f"import triton\n@triton.jit\ndef kernel(x): pass\ndef run(x): kernel[1](x)\n{entry}",
        "lib/api.py": f"TABLE = {{}}\nOTHER = {{}}\ndef call(x): TABLE[x](x)\n{api}",
        "test_api.py": "from lib.api import call\ndef test_call(): call(1)",
    }
    graph = graph_of(tmp_path, files)
    with contextlib.chdir(tmp_path):
        reached = graph.plainly_below(graph.of_test("test_api.py::test_call"))
    assert [each in reached for each in graph.kernels.values()] == [is_reached]
