"""Nothing that was tuned on made-up times outlives the run, and nothing else is lost."""

import sqlite3
import sys
from contextlib import closing

from running import lt_harness

PROGRAM = """
import os, sqlite3
from pathlib import Path
from lt_harness.virtual.timings import made_up_milliseconds

home = Path.home()
database = sqlite3.connect(home / ".library/tuned.db")
(home / ".library/before.txt").write_text("no time was made up yet")
time = made_up_milliseconds("a benchmark")
database.execute("insert into times values (?)", (time,))
database.commit()
(home / ".library/draft").write_text("made up")
os.replace(home / ".library/draft", home / ".library/old.json")
(home / ".library/new.json").write_text("made up")
assert (home / ".library/old.json").read_text() == "made up"
(home / "results.txt").write_text("the user's")
Path("in-the-project.txt").write_text("the user's")
os._exit(0)
"""


def test_caches_are_put_back_and_output_stays(tmp_path):
    home, cache = tmp_path / "home", tmp_path / "home/.cache/lt-harness"
    library, project = home / ".library", home / ".projects/one"
    for folder in (library, project):
        folder.mkdir(parents=True)
    (library / "old.json").write_text("measured")
    with closing(sqlite3.connect(library / "tuned.db")) as database:
        database.executescript("create table times (time); insert into times values (0.25)")

    environment = {"HOME": str(home), "LT_HARNESS_CACHE": str(cache)}
    done = lt_harness("check", "--", sys.executable, "-c", PROGRAM, cwd=project, env=environment)

    assert sorted(file.name for file in library.iterdir()) == ["before.txt", "old.json", "tuned.db"], done.stderr
    assert (library / "old.json").read_text() == "measured"
    with closing(sqlite3.connect(library / "tuned.db")) as database:
        assert database.execute("select * from times").fetchall() == [(0.25,)]
    assert (home / "results.txt").exists() and (project / "in-the-project.txt").exists()
    assert (cache / "set-aside" / library.relative_to("/") / "new.json").read_text() == "made up"
    assert "made-up times" in done.stderr
