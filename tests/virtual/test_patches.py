"""A patch whose target is gone stops the run, and names the target and a release to install."""

import sys
import types

import pytest

from lt_harness.errors import UsageError
from lt_harness.virtual import patches


@pytest.fixture
def triton(monkeypatch):
    package = types.ModuleType("triton")
    package.__version__, package.__path__, package.tools = "4.0.0", [], types.SimpleNamespace(double=lambda x: 2 * x)
    monkeypatch.setitem(sys.modules, "triton", package)
    return package


@pytest.mark.parametrize(
    "patch",
    [patches.require, lambda target: patches.replace({target: 1}), lambda target: patches.wrap(target, print)],
)
@pytest.mark.parametrize("target", ["triton.tools.gone", "triton.gone.double"])
def test_a_target_that_is_gone(triton, patch, target):
    with pytest.raises(UsageError, match=rf"Triton 4\.0\.0 .* no `{target}`\n.*pip install 'triton==3"):
        patch(target)


def test_a_target_that_is_there_or_may_be_absent(triton):
    patches.wrap("triton.tools.double", lambda double, x: double(x) + 1)
    patches.replace({"triton.tools.extra": 5}, may_be_absent=True)
    assert (triton.tools.double(3), triton.tools.extra) == (7, 5)
