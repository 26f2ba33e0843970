"""Cuts a source file into its top-level definitions, each with the names that it gives and those that it uses."""

import ast
import functools
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from lt_harness.check.audit.changes.indirections import ANY_MODULE, Indirections, receivers_of
from lt_harness.model.cpp_text import COMMENT, STRING
from lt_harness.model.places import SILENCER
from lt_harness.model.python_names import dotted

_FRAMEWORKS = frozenset({"torch", "triton", "numpy", "cupy", "pytest", *sys.stdlib_module_names} - {"test"})
_WORD = re.compile(r"_*[A-Za-z]\w*")
_CPP_COMMENT_OR_STRING = re.compile(f"{COMMENT}|({STRING})")
_INCLUDE = re.compile(r'#\s*include\s*[<"]([^>"]+)')
_IMPORTS_PYTHON = re.compile(r"\bmodule_?::import\b|\bPyImport_|\bpy::(exec|eval)\b")
_NAMED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_STATEMENTS = (ast.Expr, ast.Assign, ast.Global, ast.Import, ast.ImportFrom, *_NAMED)
_NOTED = (ast.Attribute, ast.Constant, ast.Call, ast.arg, ast.Subscript, *_STATEMENTS)
_FILLS = frozenset({"update", "setdefault", "append", "extend", "insert", "add"})
_CODE_IN_STRING = re.compile(r"import |\.py\b|\.cu\b|::|\w\(")  # or else a string with spaces is prose


@dataclass(eq=False)
class SourceDefinition:
    """A function, class, variable, imported name or other statement at the top of a file, or a whole C++ file."""

    file: str
    lines: range
    names: set[str]  # none for a statement that runs only for its effect
    text: str = ""  # its code and the conditions that it stands under, without comments, docstrings or layout
    imported: tuple[str, str] | None = None  # the module, and the name in it if there is one
    variables: set[str] = field(default_factory=set)
    paths: set[tuple[str, ...]] = field(default_factory=set)  # such as a.b.c; the first is "" after a call or an index
    words: set[str] = field(default_factory=set)  # in its strings
    parameters: set[str] = field(default_factory=set)  # which may name fixtures
    searched: set[str] = field(default_factory=set)  # variables in which it looks up a computed name; "" for its file
    local_imports: set[str] = field(default_factory=set)  # the parts of the names that it imports as it runs
    filled: set[tuple[str, ...]] = field(default_factory=set)  # the tables that it puts something into
    decorators: list[tuple[str, ...]] = field(default_factory=list)
    indirections: Indirections = field(default_factory=Indirections)
    is_container: bool = False  # a function could be kept in it: a class, or a variable that is no plain constant
    has_call: bool = False  # it is a variable that is given the result of a call
    is_autouse: bool = False
    is_main: bool = False  # it runs only when the file is a script

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")

    def fingerprint(self) -> str:
        """Returns a text that comments, docstrings and layout do not change."""
        return f"{self.text}\n{self.imported}"


def is_framework(module: str) -> bool:
    return module.partition(".")[0] in _FRAMEWORKS


@functools.cache  # two revisions share most of their files
def definitions_in(file: str, text: str) -> list[SourceDefinition]:
    """Python that cannot be parsed is one statement, which may use any of its words."""
    lines = text.split("\n")
    whole = range(1, len(lines) + 1)
    if not file.endswith(".py"):
        return [_of_cpp(file, text, whole)]
    try:
        with warnings.catch_warnings(action="ignore"):
            found = list(_of_statements(file, ast.parse(text).body, ()))
    except (SyntaxError, ValueError, RecursionError):
        return [SourceDefinition(file, whole, set(), text=text, words=set(_WORD.findall(text)))]
    for each in found if SILENCER in text else ():
        each.text += "".join(lines[number - 1].strip() for number in each.lines if SILENCER in lines[number - 1])
    return found


def cpp_code(text: str) -> str:
    """Leaves out empty lines and comments, but for those that silence a finding."""
    code = _CPP_COMMENT_OR_STRING.sub(lambda match: match[0] if match[1] or SILENCER in match[0] else " ", text)
    return "\n".join(filter(None, map(str.strip, code.split("\n"))))


def _of_cpp(file: str, text: str, lines: range) -> SourceDefinition:
    """Python knows it by its file's name, or by a name that it binds in a string."""
    code = cpp_code(text)
    bound = re.findall(r'"(?:\w+::)?(\w+)["(]', code)
    included = {PurePath(name).stem for name in _INCLUDE.findall(code)}
    definition = SourceDefinition(file, lines, {PurePath(file).stem, *bound}, text=code, words=included)
    definition.indirections.modules.update([ANY_MODULE] if _IMPORTS_PYTHON.search(code) else [])
    return definition


def _of_statements(file: str, body: Sequence[ast.stmt], conditions: tuple[ast.AST, ...]) -> Iterator[SourceDefinition]:
    for node in body:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        lines = range(first, (node.end_lineno or first) + 1)
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse:
            yield _with_uses(SourceDefinition(file, lines, set(), is_main=True), (node,))
        elif isinstance(node, ast.If):
            yield from _of_statements(file, node.body, (*conditions, node.test))
            yield from _of_statements(file, node.orelse, (*conditions, ast.UnaryOp(ast.Not(), node.test)))
        elif isinstance(node, ast.Try):
            yield from _of_statements(file, [*node.body, *node.orelse, *node.finalbody], conditions)
            for handler in node.handlers:
                yield from _of_statements(file, handler.body, (*conditions, handler.type or ast.Pass()))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, imported in _imports(file, node):
                yield _with_uses(SourceDefinition(file, lines, {name}, imported=imported), conditions)
        elif not _does_nothing(node):
            yield _with_uses(_of_statement(file, lines, node), (*conditions, node))


def _of_statement(file: str, lines: range, node: ast.stmt) -> SourceDefinition:
    definition = SourceDefinition(file, lines, _names_given(node), is_container=isinstance(node, ast.ClassDef))
    definition.indirections.receivers = list(receivers_of(node))
    if isinstance(node, _NAMED):
        definition.decorators = [dotted(getattr(each, "func", each)) for each in node.decorator_list]
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        definition.is_container = not isinstance(node.value, ast.Constant) or node.value.value is None
        definition.has_call = isinstance(node.value, ast.Call)
    return definition


def _imports(file: str, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, tuple[str, str]]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.asname or alias.name.partition(".")[0], (alias.name, "")
        else:
            package = PurePath(file).parts[: -node.level] if node.level else ()
            yield alias.asname or alias.name, (".".join(filter(None, [*package, node.module])), alias.name)


def _does_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return dotted(node.value.func)[0] == "__all__"
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass) or _names_given(node) == {"__all__"}


def _names_given(node: ast.stmt) -> set[str]:
    if isinstance(node, _NAMED):
        return {node.name}
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return set()
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    parts = [part for target in targets for part in ast.walk(target)]
    if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
        return set()
    return {part.id for part in parts if isinstance(part, ast.Name)}


def _with_uses(definition: SourceDefinition, roots: Sequence[ast.AST]) -> SourceDefinition:
    """Fills in its text and what it uses, in one walk, since a large project has millions of nodes."""
    waiting: list[object] = list(roots)
    text = []
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name):
            definition.variables.add(node.id)
            definition.indirections.note(node)
            text.append(node.id)
        elif isinstance(node, list):
            waiting += node
            text.append(str(len(node)))
        elif isinstance(node, ast.AST):
            if isinstance(node, _NOTED):
                _note_uses(definition, node)
                definition.indirections.note(node)
            waiting += [getattr(node, name, None) for name in node._fields]
            text.append(type(node).__name__)
        else:
            text.append(repr(node))
    definition.text = " ".join(text)
    return definition


def _note_uses(definition: SourceDefinition, node: ast.AST) -> None:
    if isinstance(node, ast.Attribute):
        definition.paths.add(dotted(node))
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, str) and (" " not in node.value or _CODE_IN_STRING.search(node.value)):
            definition.words.update(_WORD.findall(node.value))
    elif isinstance(node, ast.Call):
        definition.searched.update(_searched_by(node))
        if isinstance(node.func, ast.Attribute) and node.func.attr in _FILLS:
            definition.filled.add(_table_of(node.func.value))
        definition.is_autouse |= any(each.arg == "autouse" for each in node.keywords)
    elif isinstance(node, ast.arg):
        definition.parameters.add(node.arg)
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        definition.searched.update(_owner_of_names(node.value))
    elif isinstance(node, ast.Subscript):
        definition.filled.add(_table_of(node))
    elif isinstance(node, ast.Import | ast.ImportFrom):
        for _, (module, name) in _imports(definition.file, node):
            definition.local_imports.update([*module.split("."), name])
            definition.paths.add(("", module.rpartition(".")[2], name))
    elif isinstance(node, _NAMED) and ast.get_docstring(node, clean=False) is not None:
        del node.body[0]


def _table_of(entry: ast.expr) -> tuple[str, ...]:
    return _table_of(entry.value) if isinstance(entry, ast.Subscript) else dotted(entry)


def _searched_by(call: ast.Call) -> Iterator[str]:
    function, arguments = dotted(call.func)[-1], call.args
    is_computed = function == "getattr" and len(arguments) > 1 and not isinstance(arguments[1], ast.Constant)
    if function in ("eval", "exec") and isinstance(call.func, ast.Name):
        yield ""
    elif isinstance(call.func, ast.Attribute):
        yield from _owner_of_names(call.func.value)
    if arguments and (is_computed or function in ("vars", "getmembers")) and (owner := dotted(arguments[0])[0]):
        yield owner


def _owner_of_names(table: ast.expr) -> Iterator[str]:
    if isinstance(table, ast.Call) and dotted(table.func) == ("globals",):
        yield ""
    elif isinstance(table, ast.Attribute) and table.attr == "__dict__":
        yield dotted(table)[0]
