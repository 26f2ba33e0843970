"""Notes where a definition's source finds code, or gives it away, without naming it."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from lt_harness.model.python_names import DottedName, dotted

ANY_MODULE = ""
# These take a module's dotted name first.
_IMPORTERS = ("import_module", "__import__", "importorskip")
# These may give any code of the project.
_FINDERS = re.compile(
    r"(iter_)?entry_points|load_entry_point|__subclasses__"
    r"|getfixturevalue|instantiate|run_module|resolve_name|locate|get_class|get_method|attach(_stub)?"
)
_FILE_LOADERS = ("spec_from_file_location", "SourceFileLoader", "run_path")
_UNPICKLERS = ("pickle", "cloudpickle", "dill", "torch")
_STARTS_A_PROGRAM = re.compile(r"subprocess\.(run|Popen|(check_)?call|check_output)|os\.(system|popen)")
_ADDING = ("append", "extend", "insert", "add", "update", "setdefault")
_ARRAY_PACKAGES = ("torch", "tl", "np", "numpy", "cp", "cupy")  # whose `add` and `append` store nothing
# In the name of another package's function that keeps what it is given.
_KEEPING = re.compile(r"(\w*_)?(register|impl(ements)?|custom_op|triton_op|\w*dispatch)(_\w*)?")


@dataclass
class Indirections:
    values: set[DottedName] = field(default_factory=set)  # that it passes on whole, so any name in them may be used
    modules: set[str] = field(default_factory=set)  # how the name starts of each module that it looks up as it runs
    local_names: dict[str, str] = field(default_factory=dict)  # what it imports as it runs, by the name that it gives
    receivers: list[DottedName] = field(
        default_factory=list
    )  # its decorators, its metaclass and what it calls on import
    bases: list[DottedName] = field(default_factory=list)
    stores: set[DottedName] = field(default_factory=set)  # objects in which it sets, adds or registers something
    sees_subclasses: bool = False  # it is a class with a metaclass or an __init_subclass__
    scripts: set[str] = field(default_factory=set)  # the ends of its strings that end in .py
    loads_files: bool = False
    starts_programs: bool = False
    sets_globals: bool = False  # under computed names
    _kept_in: dict[ast.AST, str] = field(default_factory=dict)  # the variable that each value is given to
    _imports: list[tuple[str | None, str]] = field(default_factory=list)  # such a variable, and a start for `modules`
    _unused: set[ast.AST] = field(default_factory=set)  # nodes whose value goes no further

    def searched_modules(self, own_names: Collection[str]) -> set[str]:
        """Adds the imports whose module is passed on. Of any other, the source spells out each name that it takes."""
        passed_on = {None, *own_names, *(path[0] for path in self.values if path[0] and not path[1:])}
        return self.modules | {start for variable, start in self._imports if variable in passed_on}

    @property
    def imports_by_string(self) -> bool:
        return bool(self._imports)

    def note(self, node: ast.AST) -> None:
        """Takes each node of the definition, after the one that holds it."""
        if isinstance(node, ast.Name | ast.Attribute):
            self._note_name(node)
        elif isinstance(node, ast.Call):
            self._note_call(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(".py"):
            self.scripts.add(node.value.rpartition("/")[2])
        elif isinstance(node, ast.Expr):
            self._unused.add(node.value)
        elif isinstance(node, ast.Assign) and [type(each) for each in node.targets] == [ast.Name]:
            self._kept_in[node.value] = dotted(node.targets[0])[0]
        elif isinstance(node, ast.Subscript):
            if dotted(node.value) == ("sys", "modules") and isinstance(node.ctx, ast.Load):
                self._unused.add(node.value)
                self._note_import(node, node.slice)
            elif isinstance(node.ctx, ast.Store):
                self._note_store(node.value)
        elif isinstance(node, ast.ClassDef):
            self.bases += [dotted(each.value if isinstance(each, ast.Subscript) else each) for each in node.bases]
            has_hook = any(getattr(each, "name", "") == "__init_subclass__" for each in node.body)
            self.sees_subclasses |= has_hook or any(each.arg == "metaclass" for each in node.keywords)
        elif isinstance(node, ast.Global):
            self.stores.update((name,) for name in node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self.local_names |= {each.asname or each.name.partition(".")[0]: each.name for each in node.names}

    def _note_name(self, node: ast.Name | ast.Attribute) -> None:
        if node in self._unused:
            self._unused.remove(node)
        elif isinstance(node.ctx, ast.Load):
            self.values.add(dotted(node))
        elif isinstance(node, ast.Attribute):
            self.stores.add(dotted(node))
        if isinstance(node, ast.Attribute) and node.attr != "__dict__":
            self._unused.add(node.value)

    def _note_call(self, call: ast.Call) -> None:
        path, first = dotted(call.func), next(iter(call.args), None)
        name = path[-1]
        self._unused.add(call.func)
        if name == "hasattr" or (name == "getattr" and any(isinstance(each, ast.Constant) for each in call.args[1:2])):
            self._unused.update(call.args[:1])
        is_unpickling = name in ("load", "loads") and path[0] in _UNPICKLERS
        if name in _IMPORTERS or path == ("sys", "modules", "get"):
            self._note_import(call, first)
        elif _FINDERS.fullmatch(name) or is_unpickling or path in (("eval",), ("exec",)):
            self.modules.add(ANY_MODULE)
        elif name == "setattr" and first:
            self._note_store(first)
        elif name in _ADDING and isinstance(call.func, ast.Attribute) and path[0] not in _ARRAY_PACKAGES:
            self._note_store(call.func.value)
        elif is_keeping(path):
            self.stores.add(path)
        self.loads_files |= name in _FILE_LOADERS
        self.starts_programs |= bool(_STARTS_A_PROGRAM.fullmatch(".".join(path)))

    def _note_store(self, table: ast.expr) -> None:
        is_module = isinstance(table, ast.Subscript) and dotted(table.value) == ("sys", "modules")
        if is_module or (isinstance(table, ast.Call) and dotted(table.func) in (("globals",), ("locals",), ("vars",))):
            self.sets_globals = True
        elif isinstance(table, ast.Subscript):
            self._note_store(table.value)
        elif dotted(table) != ("os", "environ"):
            self.stores.add(dotted(table))

    def _note_import(self, module: ast.expr, name: ast.expr | None) -> None:
        while isinstance(name, ast.JoinedStr | ast.BinOp):
            name = name.left if isinstance(name, ast.BinOp) else next(iter(name.values), None)
        start = str(name.value).partition("%")[0] if isinstance(name, ast.Constant) else ANY_MODULE
        variable = "" if module in self._unused else self._kept_in.get(module)
        self._imports.append((variable, ANY_MODULE if start.startswith(".") else start))


def is_keeping(function: DottedName) -> bool:
    return bool(_KEEPING.fullmatch(function[-1]))


def receivers_of(statement: ast.stmt) -> Iterator[DottedName]:
    """Yields what gets to see a statement's functions, classes or values as its module is imported."""
    waiting: list[ast.AST] = [statement]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from (dotted(getattr(each, "func", each)) for each in node.decorator_list)
            if isinstance(node, ast.ClassDef):
                yield from (dotted(getattr(each, "value", each)) for each in node.keywords)
                waiting += node.body
        elif not isinstance(node, ast.Lambda):
            yield from [dotted(node.func)] if isinstance(node, ast.Call) else ()
            waiting += ast.iter_child_nodes(node)
