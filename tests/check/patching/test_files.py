"""The copy in which edits are tried, the formatter, the diff, and the counts that choose among edits."""

import shutil
import sys
from pathlib import Path

import pytest

from lt_harness.check.patching.choosing import cost_of
from lt_harness.check.patching.copying import ProjectCopy
from lt_harness.check.patching.edits import Edit, applied, offset_before, unified_diff
from lt_harness.check.patching.formatting import Formatters
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.model.cards import CARDS
from lt_harness.model.kernels import KernelUse


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return ProjectTexts(folder, [folder / name for name in files])


def test_the_copys_package_comes_before_an_installed_one(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    texts = project(folder, {"src/lib/__init__.py": "", "src/lib/op.py": "old", "env/pyvenv.cfg": ""})
    (folder / "alias").symlink_to(folder / "src")
    monkeypatch.setenv("PYTHONPATH", f"{folder}/tools:{tmp_path}/overlay")
    (tmp_path / "scratch").mkdir()
    copy = ProjectCopy(texts, [folder], tmp_path / "scratch")
    copy.write({"src/lib/op.py": "new"})
    assert copy.import_path() == f"{copy.folder}/tools:{tmp_path}/overlay:{copy.folder}/src"
    assert [(each / "alias/lib/op.py").read_text() for each in (folder, copy.folder)] == ["old", "new"]
    assert (copy.folder / "env").is_symlink()
    copy.write({})
    assert (copy.folder / "src/lib/op.py").read_text() == "old"


def test_an_installed_file_stands_for_the_projects_only_if_it_is_the_same(tmp_path):
    texts = project(tmp_path / "project", {"lib/op.py": "same", "lib/other.py": "new"})
    project(tmp_path / "site-packages", {"lib/op.py": "same", "lib/other.py": "old"})
    names = [str(tmp_path / "site-packages/lib" / name) for name in ("op.py", "other.py")]
    assert list(map(texts.own_name, names)) == ["lib/op.py", names[1]]


def test_only_a_file_that_was_formatted_is_formatted_again(tmp_path):
    if not shutil.which("ruff", path=Path(sys.executable).parent):
        pytest.skip("ruff is not installed")
    texts = project(tmp_path, {"tidy.py": "f(a)\n", "untidy.py": "f( a )\n", "ruff.toml": "line-length = 20"})
    longer = "f(a.to(tl.int64), b)\nf(a.to(tl.int64), bb)\n"
    assert (
        Formatters(texts).formatted("tidy.py", longer) == "f(a.to(tl.int64), b)\nf(\n    a.to(tl.int64),\n    bb,\n)\n"
    )
    assert Formatters(texts).formatted("untidy.py", longer) == longer


def test_a_place_in_edited_text_leads_back():
    edits = [Edit("f", 0, 0, "cast("), Edit("f", 1, 1, ")"), Edit("f", 4, 7, "w")]
    text = applied("a * bcd + e", edits)
    assert text == "cast(a) * w + e"
    assert [offset_before(text.index(each), edits) for each in "s*w+"] == [0, 2, 4, 8]
    assert unified_diff("f", "a", "b").endswith("+b\n\\ No newline at end of file\n")


def test_a_division_costs_more_than_spills_and_a_few_instructions_are_a_tie():
    def cost(local_bytes=0, instructions=500, divisions=0):
        return cost_of(KernelUse("k", "sm_80", 32, 0, local_bytes, instructions, divisions, 1.0), 500)

    assert cost() == cost(instructions=510) < cost(instructions=600) < cost(local_bytes=8) < cost(divisions=1)


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "warps"),
    [(256, 32, 0, 64), (256, 33, 0, 48), (32, 16, 0, 32), (128, 32, 48 * 1024, 12)],
)
def test_occupancy(threads, registers, shared_bytes, warps):
    assert CARDS["a100-80gb"].occupancy(threads, registers, shared_bytes) == warps / 64
