"""Links each definition of a project to those that it may use. Where a name could mean several, it means them all."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from lt_harness.check.audit.changes.definitions import SourceDefinition, definitions_in, is_framework
from lt_harness.check.audit.inventory import text_of
from lt_harness.model.frames import is_test_file
from lt_harness.verdicts.records import KernelId

Links = Mapping[SourceDefinition, set[SourceDefinition]]
_SETTINGS = ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini")
_RUN_BY_PYTEST = ("pytest", "setup_", "teardown_", "setUpModule", "tearDownModule")


class SourceGraph:
    """Files are named as from the working folder."""

    def __init__(self, files: Iterable[Path], kernels: Mapping[KernelId, int]) -> None:
        self.files = {name: definitions_in(name, text_of(Path(name))) for name in map(os.path.relpath, files)}
        self.definitions = [each for its in self.files.values() for each in its]
        folders = {folder for file in self.files for folder in PurePath(file).parents}
        settings = (Path(folder, name) for folder in sorted(folders) for name in _SETTINGS)
        self.settings = [text_of(file) for file in settings if file.is_file()]
        self.kernels: dict[KernelId, SourceDefinition] = {}
        for kernel, line in kernels.items():
            for each in self.files.get(os.path.relpath(kernel.file), ()):
                if line in each.lines:
                    self.kernels[kernel] = each
                    each.names.update([] if each.is_python else [kernel.name])
        self._index()
        self.uses = {each: set(self._used_by(each)) - {each} for each in self.definitions}
        for each in self.definitions:
            self._link_to_keepers(each)
        self.users: dict[SourceDefinition, set[SourceDefinition]] = {each: set() for each in self.definitions}
        for user, used in self.uses.items():
            for each in used:
                self.users[each].add(user)

    def below(self, starts: Iterable[SourceDefinition]) -> dict[SourceDefinition, SourceDefinition]:
        """Returns these and all that they may use, each with the nearest of them."""
        return _spread(starts, self.uses)

    def plainly_below(self, starts: Iterable[SourceDefinition]) -> set[SourceDefinition]:
        """Like `below`, but follows only imports and names, and never a decorator's table or a mere namesake."""
        links = {each: set(self._named_by(each)) for each in self.definitions}
        for statement in (each for each in self.definitions if not (each.names or each.is_main)):
            for path in statement.paths:  # as in `operator.register_autograd(backward)`
                for owner in self._in_file[statement.file].get(path[0], ()):
                    links[owner].update([] if owner.imported else [statement])
            for path in statement.filled:  # as in `TABLE["name"] = run`
                for table in self._origins(statement.file, path):
                    links[table].add(statement)
        reached = set(_spread(starts, links))
        while more := self._in_modules_held_by(reached) - reached:
            reached.update(_spread(more, links))
        return reached

    def above(self, starts: Iterable[SourceDefinition]) -> dict[SourceDefinition, SourceDefinition]:
        """Returns these and all that may use them, each with the nearest of them."""
        return _spread(starts, self.users)

    def is_imported(self, file: str) -> bool:
        """A script, a benchmark or a file of tests is not, unless another file names it."""
        path = PurePath(file)
        is_in_package = os.path.normpath(path.with_name("__init__.py")) in self.files and not is_pytest_file(file)
        return is_in_package or path.stem in self._named_modules or not file.endswith(".py")

    def modules(self, name: str) -> list[str]:
        """Returns the files that an import of this module may mean."""
        return self._modules.get(name, [])

    def modules_starting(self, start: str) -> list[str]:
        return [file for name, files in self._modules.items() if name.startswith(start) for file in files]

    def named(self, file: str, name: str) -> list[SourceDefinition]:
        """Returns what gives a file that name, or could do so by `import *`."""
        own = self._in_file[file]
        return own.get(name) or (self._anywhere.get(name, []) if "*" in own else [])

    def tests(self) -> list[SourceDefinition]:
        return [each for file, its in self.files.items() if has_tests(file, its) for each in its]

    def of_test(self, name: str) -> list[SourceDefinition]:
        """Returns what a test's id stands for, and what pytest runs with it. That is its whole file, if in doubt."""
        file, _, rest = name.partition("::")
        file, top = os.path.relpath(file), rest.partition("::")[0]
        own = self._in_file[file].get(top)
        folders = {os.path.normpath(folder / "conftest.py") for folder in PurePath(file).parents}
        around = [each for other in (file, *sorted(folders)) for each in self.files.get(other, ())]
        return [*(own or self.files.get(file, [])), *filter(runs_unasked, around)]

    def _index(self) -> None:
        self._modules: dict[str, list[str]] = defaultdict(list)
        self._in_file: dict[str, dict[str, list[SourceDefinition]]] = defaultdict(dict)
        self._anywhere: dict[str, list[SourceDefinition]] = defaultdict(list)
        self._fixtures: dict[str, list[SourceDefinition]] = defaultdict(list)
        self._named_modules = {"conftest", "sitecustomize"}
        for file in filter(lambda file: file.endswith(".py"), self.files):
            parts = [part for part in PurePath(file).with_suffix("").parts if part != "__init__"]
            for start in range(len(parts)):
                is_inner = start and str(PurePath(*parts[:start], "__init__.py")) in self.files
                if not (is_inner and is_framework(parts[start])):  # `import triton` is not mylib.triton
                    self._modules[".".join(parts[start:])].append(file)
        for each in self.definitions:
            self._named_modules.update(".".join(each.imported or ()).split("."), each.words, each.local_imports)
        self._test_files = {file for file, its in self.files.items() if is_test_file(file) or has_tests(file, its)}
        imported = set(filter(self.is_imported, self.files))
        for each in self.definitions:
            is_fixture = any("fixture" in path[-1] for path in each.indirections.receivers)
            is_foreign = each.imported and is_framework(each.imported[0])
            for name in each.names:
                self._in_file[each.file].setdefault(name, []).append(each)
                if (is_fixture or each.file in imported) and not is_foreign:
                    self._anywhere[name].append(each)
            for name in (*each.names, *each.words) if is_fixture else ():
                self._fixtures[name].append(each)

    def _named_by(self, user: SourceDefinition) -> Iterator[SourceDefinition]:
        own = self._in_file[user.file]
        if user.imported:
            yield from self._imported(*user.imported)
        for name in user.variables:
            yield from own.get(name, ())
            if "*" in own:
                yield from self._anywhere.get(name, ())
        for path in user.paths:
            modules = [*self._modules_called(user.file, path[0]), *self.modules(".".join(filter(None, path[:-1])))]
            yield from (each for file in modules for each in self._in_file[file].get(path[-1], ()))
        for name in user.parameters:
            fixtures = self._fixtures.get(name, ())
            yield from (each for each in fixtures if each.file == user.file or not is_pytest_file(each.file))

    def _origins(self, file: str, path: tuple[str, ...]) -> set[SourceDefinition]:
        """Returns what defines a variable, such as `TABLE` or `registry.TABLE`, through any number of imports."""
        waiting = [*self._in_file[file].get(path[0], ()), *(self.of_path(file, path) if len(path) > 1 else ())]
        found = set()
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += self._imported(*each.imported) if each.imported else []
        return {each for each in found if not each.imported}

    def _in_modules_held_by(self, users: set[SourceDefinition]) -> set[SourceDefinition]:
        """A module may go by another name, as in `backend = large if is_long else small`."""
        files = {file for each in users for name in each.variables for file in self._modules_called(each.file, name)}
        files |= {file for each in users for name in each.local_imports for file in self.modules(name)}
        names = {name for each in users for name in (*each.words, *(path[-1] for path in each.paths))}
        return {
            each for file in files for name in names & self._in_file[file].keys() for each in self._in_file[file][name]
        }

    def _used_by(self, user: SourceDefinition) -> Iterator[SourceDefinition]:
        own = self._in_file[user.file]
        yield from self._named_by(user)
        for path in user.paths:
            yield from self.of_path(user.file, path)
        for word in user.words:
            yield from (each for each in self._namesakes(user.file, word) if user.is_python or not each.is_python)
            yield from own.get(word, ())
            for file in self.modules(word) if user.is_python else ():  # it may be run as a script
                yield from (each for each in self.files[file] if not each.names)
        for name in user.parameters:  # a file of tests may also be a plugin
            yield from self._fixtures.get(name, ())
        for name in user.searched:
            for file in self._modules_called(user.file, name) if name else [user.file]:
                yield from (each for each in self.files[file] if each.names)

    def _imported(self, module: str, name: str) -> list[SourceDefinition]:
        files = self.modules(module)
        if name == "*":
            return [each for file in files for each in self.files[file]]
        found = [each for file in files for each in self._in_file[file].get(name, ())]
        if found or not name or self.modules(f"{module}.{name}") or (is_framework(module) and not files):
            return found
        return [*self._anywhere.get(name, ()), *self._makers_of_names(files)]

    def _makers_of_names(self, files: Iterable[str]) -> list[SourceDefinition]:
        """Returns what can give these modules a name that their source does not show."""
        own = (each for file in files for each in self.files[file])
        return [each for each in own if "__getattr__" in each.names or each.indirections.sets_globals]

    def of_path(self, file: str, path: tuple[str, ...]) -> list[SourceDefinition]:
        if self.is_frameworks(file, path[0]) and "ops" not in path:
            return []
        owners = self._modules_called(file, path[0]) if len(path) == 2 else []
        if exact := [each for owner in owners for each in self._in_file[owner].get(path[-1], ())]:
            return exact
        in_namesakes = [each for owner in self.modules(path[-2]) for each in self._in_file[owner].get(path[-1], ())]
        if path[-1] and not (path[0] or in_namesakes or self.modules(".".join(path[1:]))):  # an import in a function
            owners = self.modules(path[-2])
        makers = [] if path[-1].startswith("__") else self._makers_of_names(owners)
        return [*self._namesakes(file, path[-1]), *in_namesakes, *makers]

    def _namesakes(self, file: str, name: str) -> list[SourceDefinition]:
        """A library gets a test's code only from that test, which then names it."""
        found = self._anywhere.get(name, [])
        return found if file in self._test_files else [each for each in found if each.file not in self._test_files]

    def is_frameworks(self, file: str, name: str) -> bool:
        given = self._in_file[file].get(name, ())
        return bool(given) and all(
            each.imported and is_framework(each.imported[0]) and not self.modules(each.imported[0]) for each in given
        )

    def _modules_called(self, file: str, name: str) -> list[str]:
        imports = (each.imported for each in self._in_file[file].get(name, ()) if each.imported)
        modules = (each for module, part in imports for each in (f"{module}.{part}".strip("."), part or name))
        return [found for module in modules for found in self.modules(module)]

    def _link_to_keepers(self, function: SourceDefinition) -> None:
        """A decorator may keep its function in a table."""
        for path in () if has_tests("", [function]) else function.decorators:
            own = self._in_file[function.file].get(path[0], [])
            code = self.below([*own, *(self.of_path(function.file, path) if own and len(path) > 1 else ())])
            if "*" in self._in_file[function.file]:
                code |= self.below(self._anywhere.get(path[0], ()))
            keepers = [each for each in code if each.is_container or (len(path) > 1 and not each.imported)]
            for keeper in keepers:
                self.uses[keeper].add(function)


def is_pytest_file(file: str) -> bool:
    return PurePath(file).match("test_*.py") or PurePath(file).match("*_test.py")


def has_tests(file: str, definitions: Iterable[SourceDefinition]) -> bool:
    """A project may tell pytest of other names for its files."""
    named = (name for each in definitions if each.is_python and not each.imported for name in each.names)
    return is_pytest_file(file) or any(name.startswith(("test_", "Test")) for name in named)


def runs_unasked(definition: SourceDefinition) -> bool:
    """Whether it acts though nothing names it: a bare statement, a hook of pytest, or a fixture for every test."""
    if definition.imported or not definition.is_python:
        return False
    is_for_pytest = is_pytest_file(definition.file) or PurePath(definition.file).name == "conftest.py"
    is_hook = any(name.startswith(_RUN_BY_PYTEST if is_for_pytest else "pytest_") for name in definition.names)
    return (not definition.names and not definition.is_main) or is_hook or definition.is_autouse


def _spread(starts: Iterable[SourceDefinition], links: Links) -> dict[SourceDefinition, SourceDefinition]:
    nearest = {each: each for each in starts}
    waiting = deque(nearest)
    while waiting:
        current = waiting.popleft()
        for each in links[current]:
            if each not in nearest:
                nearest[each] = nearest[current]
                waiting.append(each)
    return nearest
