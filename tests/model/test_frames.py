import dataclasses
import json
import sys
from types import ModuleType

import pytest

from lt_harness.model import frames
from lt_harness.model.places import Place


@pytest.mark.parametrize(
    ("file", "is_users", "is_projects"),
    [
        ("/project/model.py", True, True),
        ("/project/code.py", True, True),  # named like a module of Python's
        ("/env/site-packages/kernels/norm.py", True, False),
        ("/env/site-packages/torch/nn/linear.py", False, False),
        ("/env/site-packages/torchvision/ops.py", True, False),
        ("/env/bin/pytest", False, False),
        ("<frozen runpy>", False, False),
        (json.__file__, False, False),
        (frames.__file__, False, False),
    ],
)
def test_whose_file_it_is(file, is_users, is_projects):
    assert (frames.is_users_file(file), frames.is_project_file(file)) == (is_users, is_projects)


def test_a_framework_in_its_own_checkout_is_not_the_users(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupyx", module := ModuleType("cupyx"))
    module.__path__ = ["/checkout/cupyx"]
    assert not frames.is_users_file("/checkout/cupyx/ops.py") and frames.is_users_file("/checkout/examples/ops.py")


def test_generated_code_belongs_to_its_module():
    declared = {"place": dataclasses.field(default_factory=frames.caller), "__annotations__": {"place": Place}}
    harnesses = dataclasses.dataclass(type("Declared", (), declared | {"__module__": frames.__name__}))
    assert harnesses().place == Place(__file__, sys._getframe().f_lineno)
    assert eval("caller()", {"caller": frames.caller}).file == "<string>"  # as under `python -c`


@pytest.mark.parametrize(
    ("file", "function", "is_test"),
    [
        ("/lib/test_norm.py", "reference", True),
        ("/lib/tests/helpers.py", "reference", True),
        ("/lib/utils.py", "assert_close", True),
        ("/lib/checks.py", "run", True),
        ("/lib/latest_norm.py", "forward", False),
    ],
)
def test_tests_are_told_from_the_library(file, function, is_test):
    code = compile("", file, "exec").replace(co_name=function)
    assert frames.is_test_code(code, "/lib/checks.py") == is_test
