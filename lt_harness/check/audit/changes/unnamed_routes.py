"""Follows a change along the routes that no name shows: computed imports, modules as values, and registries.

The source cannot say where these lead, so each is taken to lead everywhere that it could. They only choose more tests.
They are no links of the graph, which would then put every kernel within the reach of every test.
"""

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePath

from lt_harness.check.audit.changes.definitions import SourceDefinition, is_framework
from lt_harness.check.audit.changes.graph import SourceGraph, is_pytest_file
from lt_harness.check.audit.changes.indirections import ANY_MODULE, is_keeping
from lt_harness.model.frames import is_test_file
from lt_harness.model.python_names import DottedName

_SETTINGS_SECTION = re.compile(r"^\[([^\n=]*)\]\s*$", re.MULTILINE)
_ENTRY_POINT = re.compile(r"=\s*[\"']?([\w.]+):(\w+)")
_USED_FIXTURES = re.compile(r"^usefixtures\s*=((?:.|\n[ \t\]])*)", re.MULTILINE)


class UnnamedRoutes:
    def __init__(self, graph: SourceGraph) -> None:
        self._graph = graph
        self._code_of = functools.cache(self._code_behind)
        self._tables_of = functools.cache(self._tables_behind)
        self._aliases: dict[str, set[str]] = defaultdict(set)  # the files of what is imported under each name
        self._importers: dict[str, list[SourceDefinition]] = defaultdict(list)  # of each other package
        self._packages: dict[str, set[str]] = defaultdict(set)  # the files under each folder
        for file in graph.files:
            for folder in PurePath(file).parents:
                self._packages[str(folder / "__init__.py")].add(file)
        for each in graph.definitions:
            if each.imported:
                for name in each.names:
                    self._aliases[name].update(graph.modules(".".join(each.imported).strip(".")))
            for package in [each.imported[0].partition(".")[0]] if each.imported else each.local_imports:
                self._importers[package].append(each)
        self._seekers = {each: files for each in graph.definitions if (files := self._searched_files(each))}
        self._takers = {  # of names from a module that may be a plain file, which the graph does not search
            each: {*each.words, *(path[-1] for path in each.paths)}
            for each in graph.definitions
            if each.indirections.imports_by_string
        }

    def above(self, affected: Iterable[SourceDefinition]) -> set[SourceDefinition]:
        """Returns these and all that may get to them, by name or otherwise."""
        reached: set[SourceDefinition] = set()
        found = set(affected)
        while new := found - reached:
            reached |= new
            files = {each.file for each in new}
            found = {each for each, searched in self._seekers.items() if not files.isdisjoint(searched)}
            names = {name for each in new if not each.imported for name in each.names}
            found.update(each for each, taken in self._takers.items() if not names.isdisjoint(taken))
            found.update(keeper for each in new for keeper in self._keepers(each))
            found.update(self._replaced_names(new))
            # What a bare statement does on import, it does to the tables that keep it.
            named = (each for each in new if each.names or each.indirections.sets_globals)
            found.update(user for each in named for user in self._graph.users[each])
        return reached

    def is_given_away(self, definition: SourceDefinition) -> bool:
        """Whether, on import, it goes to another package, which may then call it for any test."""
        for path in definition.indirections.receivers:
            if is_keeping(path) and self._is_outside(definition.file, path):
                return True
            if any(map(self.alters_a_framework, self._code_of(definition.file, path))):
                return True
        return False

    def alters_a_framework(self, definition: SourceDefinition) -> bool:
        stores = (store for store in definition.indirections.stores if self._is_outside(definition.file, store))
        code = (each for store in stores for each in self._code_of(definition.file, store[:1]))
        return any(each.imported and is_framework(each.imported[0]) for each in code)

    def named_in_settings(self) -> Iterator[SourceDefinition]:
        """Yields the entry points that any package may load, and the fixtures that pytest gives to every test."""
        for text in self._graph.settings:
            parts = ["", *_SETTINGS_SECTION.split(text)]
            for section, body in zip(parts[::2], parts[1::2], strict=True):
                for module, name in () if section.endswith("scripts") else _ENTRY_POINT.findall(body):
                    yield from (each for file in self._graph.modules(module) for each in self._graph.named(file, name))
            fixtures = set(re.findall(r"\w+", " ".join(_USED_FIXTURES.findall(text))))
            yield from (each for each in self._graph.definitions if not fixtures.isdisjoint(each.names))

    def _searched_files(self, seeker: SourceDefinition) -> Collection[str]:
        """Returns the files in which it may use any definition."""
        graph, its = self._graph, seeker.indirections
        starts_python = is_test_file(seeker.file) or "python" in seeker.words or ("sys", "executable") in seeker.paths
        modules = its.searched_modules(seeker.names)
        if ANY_MODULE in modules:
            return self._loadable_files
        files = {file for start in modules for file in graph.modules_starting(start)}
        if its.loads_files or (its.starts_programs and starts_python):
            files |= self._files_run_by(seeker)
        for path in its.values:
            if path[0] in its.local_names:
                files.update(graph.modules(path[-1] if path[1:] else its.local_names[path[0]]))
                files.update(self._aliases.get(path[-1], ()))
            elif imports := [each.imported for each in graph.named(seeker.file, path[0]) if each.imported]:
                last = {path[-1]} if path[1:] else {path[0], *(name for _, name in imports)}
                if not graph.is_frameworks(seeker.file, path[0]):
                    files.update(file for name in last for file in self._aliases.get(name, ()))
                    files.update(graph.modules(".".join(path[-2:])))
        return files.union(*(self._packages.get(file, ()) for file in files))

    def _files_run_by(self, seeker: SourceDefinition) -> set[str]:
        """Returns those whose names it or its file's variables spell out, or else all."""
        near = [seeker, *(each for each in self._graph.uses[seeker] if each.file == seeker.file and each.is_container)]
        names = {name for each in near for name in each.indirections.scripts}
        files = {file for file in self._graph.files if PurePath(file).name in names}
        return files if files and names == {PurePath(file).name for file in files} else self._loadable_files

    @functools.cached_property
    def _loadable_files(self) -> set[str]:
        return {file for file in self._graph.files if not is_pytest_file(file)}

    def _keepers(self, definition: SourceDefinition) -> Iterator[SourceDefinition]:
        """Yields the tables in which it may be put, or put something, and so what may get it from there."""
        graph, file, its = self._graph, definition.file, definition.indirections
        code = [] if is_pytest_file(file) else [definition]  # each test has a process of its own
        code += (each for path in its.receivers for each in self._code_of(file, path))
        for base in its.bases:
            above = self._code_of(file, base)
            code += above if any(each.indirections.sees_subclasses for each in above) else ()
        for each in code:
            if each.indirections.sets_globals or (each.is_container and each.indirections.stores):
                yield each
            yield from (table for store in each.indirections.stores for table in self._tables_of(each.file, store))
        for path in definition.decorators:  # another package's table is open to all that use that package
            for package in self._packages_behind(file, path):
                yield from () if is_framework(package) or graph.modules(package) else self._importers[package]

    def _code_behind(self, file: str, path: DottedName) -> list[SourceDefinition]:
        """Returns what a call may run."""
        starts = [*self._graph.named(file, path[0]), *(self._graph.of_path(file, path) if path[1:] and path[0] else ())]
        return list(self._graph.below(starts))

    def _tables_behind(self, file: str, store: DottedName) -> list[SourceDefinition]:
        """Returns the project's global that is stored in, through any imports."""
        waiting, seen = list(self._graph.named(file, store[0])), set()
        if any(self._aliases.get(name) for each in waiting if each.imported for name in each.names):
            waiting += (each for end in range(2, len(store) + 1) for each in self._graph.of_path(file, store[:end]))
        while waiting:
            seen.add(each := waiting.pop())
            waiting += self._graph.uses[each] - seen if each.imported else ()
        return [each for each in seen if not each.imported]

    def _packages_behind(self, file: str, path: DottedName) -> set[str]:
        code = self._code_of(file, path[:1])
        is_foreign = all(each.imported for each in code)
        return {each.imported[0].partition(".")[0] for each in code if each.imported and is_foreign}

    def _replaced_names(self, reached: Collection[SourceDefinition]) -> Iterator[SourceDefinition]:
        """Yields what may stand for these in a module that sets its own names as it runs."""
        names = {name for each in reached for name in each.names}
        for file in self._open_files:
            yield from (each for each in self._graph.files[file] if not names.isdisjoint(each.names))

    @functools.cached_property
    def _open_files(self) -> set[str]:
        return {each.file for each in self._graph.definitions if each.indirections.sets_globals}

    def _is_outside(self, file: str, path: DottedName) -> bool:
        """Whether its first name is, or is made from, nothing but other packages' things."""
        code = self._code_of(file, path[:1])
        is_made_here = any(not each.imported and not each.has_call for each in code)
        packages = [each.imported[0] for each in code if each.imported]
        return not is_made_here and any(not self._graph.modules(name) and not _is_standard(name) for name in packages)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
