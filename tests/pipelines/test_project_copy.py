"""The copy in which --prepare and --setup build."""

import subprocess

import pytest

from lt_harness.pipelines.preparing import Prepared, import_folders
from lt_harness.pipelines.project_copy import held_copy


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def files_in(top):
    return {str(file.relative_to(top)) for file in top.rglob("*") if file.is_file() and ".git" not in file.parts}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("LT_HARNESS_CACHE", str(tmp_path / "cache"))
    top = tmp_path / "project"
    write(top, {".gitignore": "build/\n*.so\nmade.h\n", "a.cu": "a", "made.h": "", "build/a.txt": "", "real.so": ""})
    write(top, {"gone.cu": "", "vendored.a": "", ".venv/pyvenv.cfg": ""})
    for words in ("init -q", "add vendored.a"):
        subprocess.run(["git", *words.split()], cwd=top, check=True)
    return top


def test_a_real_build_stays_behind_and_an_earlier_one_only_while_it_can_be_trusted(project):
    sources = {".gitignore", "a.cu", "made.h", "gone.cu", "vendored.a"}
    products = {"a.o": "", "out/CMakeCache.txt": ""}
    with held_copy(project, project) as copy:
        copy.update("make", "", {})
        assert files_in(copy.top) == sources and (copy.top / ".venv").resolve() == project / ".venv"
        write(copy.top, products)
        copy.update("make", "", {})
        assert files_in(copy.top) == {*sources, *products}

        (project / "gone.cu").unlink()
        copy.update("make", "", {project / "a.cu": "edited"})
        assert files_in(copy.top) == {*sources, "out/CMakeCache.txt"} - {"gone.cu"}
        assert ((copy.top / "a.cu").read_text(), (project / "a.cu").read_text()) == ("edited", "a")
        copy.update("make -DOTHER", "", {})
        assert files_in(copy.top) == sources - {"gone.cu"} and (copy.top / "a.cu").read_text() == "a"

        with held_copy(project, project) as another:
            assert another.top != copy.top


def test_paths_lead_into_the_copy_and_back(project):
    with held_copy(project, project) as copy:
        copy.update("", "", {})
        write(copy.top, {"generated.cu": "", "src/pack/__init__.py": "", "src/pack/lib/k.so": "", "build/k.so": ""})
        place, outside = Prepared(copy), f"{project}/.venv/bin/python {project}2/a /x{project}"
        assert place.moved(f"{outside} -S{project} {project}/a.cu") == f"{outside} -S{copy.top} {copy.top}/a.cu"
        found = [copy.top / "a.cu", f"at {copy.top}/a.cu:3", copy.top / "generated.cu"]
        assert place.restored(found) == [project / "a.cu", f"at {project}/a.cu:3", copy.top / "generated.cu"]
        assert import_folders(copy.top) == [copy.top / "src"]
