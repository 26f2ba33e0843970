"""Copies a project at other git revisions. The user's checkout, index and refs are only ever read."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.results.provenance import COMMIT_FILE

_SUBMODULE_MODE = "160000"


class Repository:
    def __init__(self, folder: Path) -> None:
        if shutil.which("git") is None:
            raise UsageError("ab needs git, which is not on PATH")
        self.top = folder
        try:
            self.top = Path(self._git("rev-parse", "--show-toplevel"))
        except UsageError as error:
            raise UsageError(f"{folder} is not in a git repository, and ab compares revisions ({error})") from None

    def commit(self, revision: str) -> str:
        try:
            # Two steps, since a suffix would become part of a revision like ":/fix".
            name = self._git("rev-parse", "--verify", "--end-of-options", revision)
            return self._git("rev-parse", "--verify", f"{name}^{{commit}}")
        except UsageError:
            raise UsageError(
                f"git knows no commit {revision!r} in {self.top}; check the name, or fetch it if this clone is shallow"
            ) from None

    def base_commit(self, revision: str, head: str) -> str:
        """For a branch, return where `head` left it: what the branch has gained since is not the change's doing."""
        commit = self.commit(revision)
        reference = self._git("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision)
        if revision in ("HEAD", "@") or not reference.startswith(("refs/heads/", "refs/remotes/")):
            return commit
        try:
            return self._git("merge-base", commit, head)
        except UsageError:
            raise UsageError(
                f"the branch {revision} has no merge base with head; fetch more history, or name commit {commit[:10]}"
            ) from None

    def export(self, commit: str, folder: Path) -> None:
        """Use an index of our own: `git archive` drops export-ignore files, and `git worktree` leaves traces."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, **index)
            self._git("checkout-index", "--all", f"--prefix={folder}/", **index)
            entries = self._git("ls-files", "--stage", "-z", **index).split("\0")
        for entry in entries:
            if entry.startswith(_SUBMODULE_MODE):
                fields, path = entry.split("\t", 1)
                if (self.top / path / ".git").exists():
                    Repository(self.top / path).export(fields.split()[1], folder / path)

    def export_project(self, commit: str, root: Path, folder: Path) -> Path:
        """Returns the copy of `root`, which knows its commit."""
        self.export(commit, folder)
        copy = folder / root.relative_to(self.top)
        copy.mkdir(parents=True, exist_ok=True)
        (copy / COMMIT_FILE).write_text(commit)
        return copy

    def redirect_imports(self, root: Path, folder: Path, links: Path) -> None:
        """Fill `links` so that, first on the import path, it serves the checkout's packages from the copy in `folder`.

        An editable install would otherwise hand the working tree's helpers to every revision.
        """
        places = {root, root / "src", self.top, self.top / "src", *(Path(entry).resolve() for entry in sys.path)}
        ours = [place for place in places if self._holds(place) and place.is_dir()]
        for name in {entry.stem for place in ours for entry in place.iterdir()} - {"lt_harness", "__main__"}:
            if name.isidentifier() and (spec := importlib.util.find_spec(name)):
                location = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
                if location and self._holds(path := Path(location).resolve()):
                    (links / path.name).symlink_to(folder / path.relative_to(self.top))

    def _holds(self, path: Path) -> bool:
        environment = Path(sys.prefix).resolve()
        installed = environment.is_relative_to(self.top) and path.is_relative_to(environment)
        return path.is_relative_to(self.top) and not installed

    def _git(self, *arguments: str, **environment: str) -> str:
        done = subprocess.run(["git", "-C", self.top, *arguments], env=os.environ | environment, capture_output=True)
        if done.returncode:
            raise UsageError(f"git: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")
