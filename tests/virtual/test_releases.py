"""Releases of PyTorch and Triton outside the range that was tried."""

import importlib.util
import sys
import types
from pathlib import Path

import pytest
from running import lt_harness

from lt_harness.errors import UsageError
from lt_harness.virtual import releases


@pytest.fixture
def admit(monkeypatch):
    """Admits the installed package, as if it had this version."""

    def admit(package, version):
        module = types.SimpleNamespace(__version__=version, __file__=importlib.util.find_spec(package).origin)
        with monkeypatch.context() as patch:
            for name in (package, f"{package}.version"):
                patch.setitem(sys.modules, name, module)
            releases.admit(package)

    return admit


@pytest.mark.parametrize(("package", "old", "oldest"), [("torch", "2.10.1", "2.11.0+cu130"), ("triton", "3.5", "3.6")])
def test_an_old_release_is_refused(admit, package, old, oldest):
    admit(package, oldest)
    with pytest.raises(UsageError, match=rf"too old\n.*pip install '{package}=="):
        admit(package, old)


@pytest.mark.parametrize("package", ["torch", "triton"])
def test_a_newer_release_that_passes_is_tested_once(admit, package, capsys, tmp_path):
    for _ in range(2):
        admit(package, f"99.0.0a0+{hash(tmp_path)}")
    assert capsys.readouterr().err.count("passed the virtual GPU's self-test") == 1


def test_a_newer_release_that_fails_is_refused_with_the_reason(tmp_path):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/__init__.py").write_text("__version__ = '99.0.0'")
    done = lt_harness("check", "--", sys.executable, "-c", "import triton", cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    for part in ("Triton 99.0.0", "fails the self-test", "No module named 'triton.", "pip install 'triton==3."):
        assert part in done.stderr


def test_the_audits_workflow_installs_releases_that_were_tried():
    workflow = (Path(releases.__file__).parents[1] / "commands/audit_workflow.yml").read_text()
    for package in ("torch", "triton"):
        tried = releases.TRIED[package]
        assert f"'{package}<{tried.newest[0]}.{tried.newest[1] + 1}'" in workflow
