"""The repository that a source belongs to."""

import os
from pathlib import Path


def repository_root(file: Path) -> Path | None:
    """For a file in a submodule, that is the submodule."""
    return next((folder for folder in file.parents if (folder / ".git").exists()), None)


def folder_with_header(name: str, source: Path) -> Path | None:
    """The nearest one that has it: beside or above the source, within its repository. None if that is not clear."""
    root = repository_root(source) or source.parent
    for above in (folder for folder in source.parents if folder.is_relative_to(root)):
        for depth in ("", "*/", "*/*/"):
            folders = [each for each in above.glob(depth) if _has(each, name)] if depth else [above] * _has(above, name)
            if folders:
                return folders[0] if len(folders) == 1 else None
    return None


def _has(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (a folder that cannot be read has nothing)
