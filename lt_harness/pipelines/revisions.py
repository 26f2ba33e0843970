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
            raise UsageError("this command needs git, which is not on PATH")
        self.top = folder
        try:
            self.top = Path(self.git("rev-parse", "--show-toplevel"))
        except UsageError as error:
            raise UsageError(f"{folder} is not in a git repository, which this command needs ({error})") from None

    def commit(self, revision: str) -> str:
        try:
            # Two steps, since a suffix would become part of a revision like ":/fix".
            name = self.git("rev-parse", "--verify", "--end-of-options", revision)
            return self.git("rev-parse", "--verify", f"{name}^{{commit}}")
        except UsageError:
            raise UsageError(
                f"git knows no commit {revision!r} in {self.top}; check the name, or fetch it if this clone is shallow"
            ) from None

    def is_branch(self, revision: str) -> bool:
        reference = self.git("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision)
        return revision not in ("HEAD", "@") and reference.startswith(("refs/heads/", "refs/remotes/"))

    def base_commit(self, revision: str, head: str) -> str:
        """For a branch, return where `head` left it: what the branch has gained since is not the change's doing."""
        commit = self.commit(revision)
        if not self.is_branch(revision):
            return commit
        try:
            return self.git("merge-base", commit, head)
        except UsageError:
            raise UsageError(
                f"the branch {revision} has no merge base with head; fetch more history, or name commit {commit[:10]}"
            ) from None

    def export(self, commit: str, folder: Path) -> None:
        """Use an index of our own: `git archive` drops export-ignore files, and `git worktree` leaves traces."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", commit, **index)
            self.git("checkout-index", "--all", f"--prefix={folder}/", **index)
            entries = self.git("ls-files", "--stage", "-z", **index).split("\0")
        for entry in entries:
            if entry.startswith(_SUBMODULE_MODE):
                fields, path = entry.split("\t", 1)
                if (self.top / path / ".git").exists():
                    Repository(self.top / path).export(fields.split()[1], folder / path)

    def working_files(self) -> list[Path]:
        """Return the files of the working tree and its submodules that git does not ignore, relative to its top."""
        files: list[Path] = []
        names = self.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
        for name in map(Path, dict.fromkeys(filter(None, names))):
            path = self.top / name
            if path.is_symlink() or path.is_file():
                files.append(name)
            elif (path / ".git").exists():
                files += [name / file for file in Repository(path).working_files()]
        return files

    def export_project(self, commit: str | None, root: Path, folder: Path) -> Path:
        """Returns the copy of `root`, which knows its commit. With no commit, the working tree is copied."""
        copy = folder / root.relative_to(self.top)
        if commit:
            self.export(commit, folder)
        else:
            for name in self.working_files():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.top / name, folder / name, follow_symlinks=False)
        copy.mkdir(parents=True, exist_ok=True)
        if commit:
            (copy / COMMIT_FILE).write_text(commit)
        return copy

    def redirect_imports(self, root: Path, folder: Path, links: Path) -> list[Path]:
        """Return folders that, first on the import path, serve the checkout's packages from the copy in `folder`.

        An editable install would otherwise hand the working tree's helpers to every revision.
        """
        folders = set()
        places = {root, root / "src", self.top, self.top / "src", *(Path(entry).resolve() for entry in sys.path)}
        ours = [place for place in places if self.holds(place) and place.is_dir()]
        for name in {entry.name.partition(".")[0] for place in ours for entry in place.iterdir()} - {
            "lt_harness",
            "__main__",
        }:
            if name.isidentifier() and (spec := importlib.util.find_spec(name)):
                location = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
                if location and self.holds(path := Path(location).resolve()):
                    copy = folder / path.relative_to(self.top)
                    if path.name.partition(".")[0] == name and not (copy.parent / "lt_harness").exists():
                        folders.add(copy.parent)
                    else:  # its folder would not serve it, or would replace the harness too
                        (links / f"{name}{''.join(path.suffixes)}").symlink_to(copy)
        return [links, *sorted(folders)]

    def holds(self, path: Path) -> bool:
        environment = Path(sys.prefix).resolve()
        installed = environment.is_relative_to(self.top) and path.is_relative_to(environment)
        return path.is_relative_to(self.top) and not installed

    def git(self, *arguments: str, stdin: str = "", **environment: str) -> str:
        command = ["git", "-C", str(self.top), *arguments]
        done = subprocess.run(command, env=os.environ | environment, input=os.fsencode(stdin), capture_output=True)
        if done.returncode:
            raise UsageError(f"git: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")
