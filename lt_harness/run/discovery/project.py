"""A project is a folder with `suites/` and, for operators of its own, `ops/`."""

import difflib
import functools
from dataclasses import dataclass
from pathlib import Path

from lt_harness.errors import UsageError
from lt_harness.model.frames import HARNESS_FOLDER
from lt_harness.model.operators import AnyOperator, Operator
from lt_harness.run.discovery.modules import is_helper, load_module, make_importable

_PACKAGE = HARNESS_FOLDER.resolve()
# A wheel carries the shipped project inside the package; a checkout is that project.
SHIPPED_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def find_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / "suites").is_dir()), None)


def current_root() -> Path:
    """Return the project that the working folder lies in, or else that folder."""
    return find_root(Path.cwd()) or Path.cwd()


@dataclass(frozen=True)
class OperatorHome:
    """This says where a case's operator comes from."""

    root: Path | None
    replacement: Path | None = None  # another revision of `root`

    def root_of(self, op: AnyOperator) -> Path:
        """Return the project that declares an operator which `find` gave."""
        projects = [root for root in (self.replacement, self.root) if root and op in operators_in(root).values()]
        return projects[0] if projects else SHIPPED_ROOT

    def serve_imports(self) -> None:
        """Let operators and suites import the project's packages, from the revision that gives the operators."""
        if root := self.replacement or self.root:
            make_importable(root)

    def find(self, name: str) -> AnyOperator | None:
        """Return None if only the replacement lacks it; the shipped one must not stand in for that."""
        self.serve_imports()
        if self.replacement and name in operators_in(self.replacement):
            return operators_in(self.replacement)[name]
        own = operators_in(self.root) if self.root else {}
        if name in own:
            return None if self.replacement else own[name]
        if name in operators_in(SHIPPED_ROOT):
            return operators_in(SHIPPED_ROOT)[name]
        close = difflib.get_close_matches(name, [*own, *operators_in(SHIPPED_ROOT)], n=1)
        hint = f"did you mean {close[0]!r}?" if close else "declare it with @lt.operator in the project's ops/"
        raise UsageError(f"there is no operator {name!r}; {hint}")


@functools.cache
def operators_in(root: Path) -> dict[str, AnyOperator]:
    """A module's operators are its globals that are one, or a list of them."""
    found: dict[str, AnyOperator] = {}
    for file in sorted((root / "ops").rglob("*.py")):
        if is_helper(file.relative_to(root)):
            continue
        for value in vars(load_module(file, root)).values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Operator) and found.setdefault(item.name, item) is not item:
                    places = f"{found[item.name].declared_at} and {item.declared_at}"
                    raise UsageError(f"{places} both declare the operator {item.name!r}; rename one")
    return found
