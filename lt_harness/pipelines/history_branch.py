"""Keeps nightly runs on a branch of origin, since runners are thrown away and their caches and artifacts expire.

Commits are made with an index of our own, so the user's checkout and branches are left as they are.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.pipelines.revisions import Repository
from lt_harness.results.store import RESULTS_FILE, RUN_FILE, load_run, writing_to
from lt_harness.units import counted

_AUTHOR = ("-c", "user.name=lt-harness", "-c", "user.email=")


def sync_history(folder: Path, branch: str, push: bool) -> None:
    """Give `folder` the branch's runs that it lacks and, with `push`, give the branch the folder's."""
    repository, reference = Repository(Path.cwd()), f"refs/heads/{branch}"
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        parents, files = [], []
        # An unreachable origin fails here, and is not taken for the first night.
        if repository.git("ls-remote", "origin", reference):
            repository.git("fetch", "--quiet", "origin", reference)
            parents = ["-p", repository.commit("FETCH_HEAD")]
            repository.git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", parents[1], **index)
            files = repository.git("ls-files", "-z", **index).split("\0")
        elif not push:
            raise UsageError(f"origin has no branch {branch}; check the name, or start it with --push")
        kept = {name for name, _, rest in (file.partition("/") for file in files) if rest == RUN_FILE}
        if parents and not kept:
            raise UsageError(f"the branch {branch} holds no runs, so it is not a history; name a new branch")
        missing = {name for name in kept if not (folder / name).exists()}
        wanted = "".join(f"{file}\0" for file in files if file.partition("/")[0] in missing)
        with writing_to(folder):
            repository.git("checkout-index", f"--prefix={folder.resolve()}/", "-z", "--stdin", stdin=wanted, **index)
        new = sorted(file.parent for file in folder.glob(f"*/{RUN_FILE}") if file.parent.name not in kept)
        if not push or not new:
            return
        for run in new:
            for name, text in _slim_files(run).items():
                blob = repository.git("hash-object", "-w", "--stdin", stdin=text)
                repository.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{run.name}/{name}", **index)
        tree = repository.git("write-tree", **index)
    commit = repository.git(*_AUTHOR, "commit-tree", *parents, "-m", f"Add the run {new[-1].name}", tree)
    repository.git("push", "--quiet", "origin", f"{commit}:{reference}")
    print(f"pushed {counted(len(new), 'run')} to the branch {branch}\n")


def _slim_files(run: Path) -> dict[str, str]:
    """The history reads only figures, which are a small part of a run's bytes."""
    results = load_run(run, figures_only=True).results
    records = [vars(replace(result, allocations=[], held=[])) for result in results]
    lines = [json.dumps(record, separators=(",", ":")) + "\n" for record in records]
    return {RUN_FILE: (run / RUN_FILE).read_text(encoding="utf-8"), RESULTS_FILE: "".join(lines)}
