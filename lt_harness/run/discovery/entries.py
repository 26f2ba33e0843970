"""A suite holds two kinds of entry: cases, which call an operator, and launch files, which describe one launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lt_harness.check.launch_check import load_programs
from lt_harness.check.launch_file import LaunchFile
from lt_harness.model.builds import BUILDS
from lt_harness.model.cases import Case
from lt_harness.model.kernels import Kernel
from lt_harness.model.operators import AnyOperator
from lt_harness.model.places import shown
from lt_harness.run.discovery.project import OperatorHome


@dataclass(frozen=True)
class CaseEntry:
    case: Case
    suite: str
    file: Path
    home: OperatorHome
    target: tuple[str, ...]  # the arguments of `run` that find it again

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def op(self) -> str:
        return self.case.op

    @property
    def declared_at(self) -> str:
        return str(self.case.declared_at if self.file.suffix == ".py" else shown(self.file))

    def operator(self) -> AnyOperator | None:
        """Return None if the operators come from another revision, which lacks this one."""
        return self.home.find(self.case.op)


@dataclass(frozen=True)
class LaunchFileEntry:
    """It runs only on sim. It holds the file's path and not its contents, so that a worker can be sent it."""

    name: str
    op: str  # the kernel's name, which results show in the operator's column
    suite: str
    file: Path
    home: OperatorHome
    target: tuple[str, ...]

    @classmethod
    def read(cls, file: Path, home: OperatorHome, suite: str, target: tuple[str, ...]) -> Self:
        """Name it by its path from the project, or else from the working folder."""
        folders = [folder for folder in (home.root, Path.cwd()) if folder and file.is_relative_to(folder)]
        name = file.relative_to(folders[0] if folders else file.anchor).with_suffix("").as_posix()
        return cls(name, LaunchFile(file).kernel.name, suite, file, home, target)

    @property
    def declared_at(self) -> str:
        return str(shown(self.file))

    def kernel(self) -> Kernel:
        return LaunchFile(self.file).kernel

    def largest_elements(self) -> int:
        return max(launch.elements for launch in LaunchFile(self.file).launches("int64"))

    def builds(self, requested: Sequence[str]) -> list[str]:
        """It has no `auto`, and runs once if the build makes no difference. Its mistakes show here, before the run."""
        index_types: list[str] = sorted({BUILDS[build].widest for build in requested})
        build_matters = len(load_programs(LaunchFile(self.file))) > 1
        return index_types if build_matters else index_types[-1:]


Entry = CaseEntry | LaunchFileEntry
