"""Says which tests and kernels a change can affect. Whatever cannot be followed in the source selects every test."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import PurePath

from lt_harness.check.audit.changes.definitions import SourceDefinition
from lt_harness.check.audit.changes.graph import SourceGraph, has_tests, runs_unasked
from lt_harness.check.audit.changes.unnamed_routes import UnnamedRoutes
from lt_harness.model.frames import is_test_file
from lt_harness.verdicts.records import KernelId

_PROSE = re.compile(
    r".*\.(md|rst|adoc|png|jpe?g|gif|svg|pdf|ipynb|cff|pyi|patch)|(LICEN[CS]E|NOTICE|AUTHORS|CODEOWNERS|README|CHANGE)[^.]*(\.txt)?"
    r"|\.(gitignore|gitattributes|editorconfig|clang-format|pre-commit-config\.yaml)"
)
_BUILD_SCRIPTS = ("setup.py", "conftest.py")


@dataclass
class Impact:
    everything: str = ""  # why every test has to run
    files: set[str] = field(default_factory=set)  # that hold something which the change can affect
    tests: set[tuple[str, str]] = field(default_factory=set)  # by file and top-level name; "" for all of a file
    known: set[tuple[str, str]] = field(default_factory=set)  # all the top-level names of those files
    edited: set[KernelId] = field(default_factory=set)  # their own code has changed, or a helper that they call
    relaunched: set[KernelId] = field(default_factory=set)  # those, and the ones whose launchers may act otherwise

    def selects(self, test: str) -> bool:
        """A test whose name is made as it is collected goes with its file."""
        file, _, rest = test.partition("::")
        key = os.path.relpath(file), rest.partition("::")[0]
        return bool(self.everything) or key in self.tests or (key[0], "") in self.tests or key not in self.known


def is_prose(file: str) -> bool:
    """Whether no test can depend on it."""
    path = PurePath(file)
    is_code = path.suffix in (".py", ".cu", ".h")
    return not is_code and (".github" in path.parts or bool(_PROSE.fullmatch(path.name)))


def impact_of(changed_files: Collection[str], base: SourceGraph, head: SourceGraph) -> Impact:
    impact = Impact()
    changed: tuple[list[SourceDefinition], list[SourceDefinition]] = [], []
    for file in sorted(changed_files):
        if file not in base.files and file not in head.files:
            impact.everything = impact.everything or f"{file} has changed, and any test may depend on it"
        sides = base.files.get(file, []), head.files.get(file, [])
        prints = [[each.fingerprint() for each in side] for side in sides]
        for kind, *ends in SequenceMatcher(None, prints[0], prints[1], autojunk=False).get_opcodes():
            if kind != "equal":
                changed[0].extend(sides[0][ends[0] : ends[1]])
                changed[1].extend(sides[1][ends[2] : ends[3]])
    for graph, its_changes in zip((base, head), changed, strict=True):
        _follow(graph, its_changes, impact, is_head=graph is head)
    return impact


def _follow(graph: SourceGraph, changed: list[SourceDefinition], impact: Impact, is_head: bool) -> None:
    touched = graph.above(changed)
    launched = {used for each in touched for used in graph.uses[each]}
    launched |= {used for each in launched if each.imported for used in graph.uses[each]}
    impact.edited |= {kernel for kernel, each in graph.kernels.items() if each in touched and each.is_python}
    relaunched = {kernel: each for kernel, each in graph.kernels.items() if each in touched or each in launched}
    impact.relaunched |= relaunched.keys()
    # A kernel's state comes from all its tests, so those that the change leaves alone run too.
    in_tests = graph.above(each for each in changed if is_test_file(each.file))
    below = graph.below([*changed, *in_tests])
    selected = graph.above([*changed, *relaunched.values(), *filter(below.__contains__, graph.kernels.values())])
    impact.everything = impact.everything or next(_doubts(graph, changed, touched, selected, is_head), "")
    if impact.everything:
        return
    routes = UnnamedRoutes(graph)
    reached = routes.above(selected)
    impact.everything = next(_unnamed_doubts(graph, routes, reached), "")
    for each in reached:
        impact.files.add(each.file)
        is_whole_file = runs_unasked(each) or "*" in each.names
        impact.tests.update((each.file, name) for name in ([""] if is_whole_file else each.names))
    impact.known.update((file, name) for file in graph.files for each in graph.files[file] for name in each.names)


def _doubts(
    graph: SourceGraph,
    changed: list[SourceDefinition],
    touched: Collection[SourceDefinition],
    selected: Collection[SourceDefinition],
    is_head: bool,
) -> Iterator[str]:
    """Yields each way in which the change may reach a test that does not name it."""
    for each in changed:
        if not each.is_python:
            yield f"{each.file} has changed, and compiled code can reach any test through the build"
        if _is_shared(graph, each) and any(
            runs_unasked(its) or its.decorators for its in _imported_for_effect(graph, each)
        ):
            yield f"{_where(each)} imports a module that acts as it is imported"
    for each in sorted(selected, key=_where):
        is_dropped_result = each in touched and each.has_call and not graph.users[each]
        is_script = each.is_main and PurePath(each.file).name in _BUILD_SCRIPTS
        if _is_shared(graph, each) and (runs_unasked(each) or is_dropped_result or is_script):
            yield f"the change reaches {_where(each)}, which runs though no test names it"
    tested = graph.below(graph.tests())
    kernels = set(graph.kernels.values())
    for each in changed if is_head else ():
        if each not in tested and not each.imported and (_is_shared(graph, each) or each in kernels):
            near = graph.below(graph.above([each]))
            if any(other in kernels or not other.is_python for other in near):
                yield f"no test names {_where(each)}, which leads to a kernel, but one may reach it in another way"


def _unnamed_doubts(graph: SourceGraph, routes: UnnamedRoutes, reached: Collection[SourceDefinition]) -> Iterator[str]:
    """Yields each place at which the change may leave the project, or get to what pytest runs for every test."""
    shared = [
        each for each in sorted(reached, key=_where) if _is_shared(graph, each) and not has_tests(each.file, [each])
    ]
    in_settings = set(routes.named_in_settings())
    may_run_on_import = any(runs_unasked(each) for each in shared)
    for each in shared:
        if each in in_settings or (each.names and runs_unasked(each)):
            yield f"the change may reach {_where(each)}, which runs though no test names it"
        if routes.is_given_away(each) or (may_run_on_import and routes.alters_a_framework(each)):
            yield f"the change may reach {_where(each)}, which another package is given and may run for any test"


def _is_shared(graph: SourceGraph, definition: SourceDefinition) -> bool:
    return graph.is_imported(definition.file) or PurePath(definition.file).name in _BUILD_SCRIPTS


def _imported_for_effect(graph: SourceGraph, statement: SourceDefinition) -> list[SourceDefinition]:
    """Returns what a whole module holds. Of one from which a name is taken, only the bare statements."""
    module, name = statement.imported or ("", "")
    whole = graph.modules(f"{module}.{name}".strip("."))
    parts = [each for file in graph.modules(module) for each in graph.files[file] if not each.names]
    return [*parts, *(each for file in whole for each in graph.files[file])]


def _where(definition: SourceDefinition) -> str:
    return f"{definition.file}:{definition.lines[0]}"
