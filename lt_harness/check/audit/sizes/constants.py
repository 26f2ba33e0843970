"""The constants of a module that has been imported already. They are sizes where a function reads them."""

import ast
from collections import Counter
from collections.abc import Iterator

from lt_harness.check.audit.sizes import syntax
from lt_harness.model.python_names import last_name


def module_constants(module: ast.Module) -> dict[str, ast.expr]:
    """Leaves out a constant from which the import built something else, since that would keep its old size."""
    statements = list(_run_at_import(module.body))
    simple = [each for each in statements if not hasattr(each, "body")]
    times_bound = Counter(name for statement in simple for name in syntax.bound_names(statement))
    changed = {name for each in ast.walk(module) if isinstance(each, ast.Global) for name in each.names}
    constants: dict[str, ast.expr] = {}
    for name, value in syntax.assignments(module.body):
        if times_bound[name] == 1 and name not in changed and syntax.is_plain_data(value, constants):
            constants[name] = value
    calls = [each for statement in simple for each in ast.walk(statement) if _may_build(each)]
    kernels = [each for each in ast.walk(module) if isinstance(each, syntax.Function) and syntax.is_compiled(each)]
    fixed = {name for call in calls for name in _names_in(call)}
    fixed |= {name for kernel in kernels for name in _names_in(kernel) - set(syntax.bound_names(kernel))}
    fixed |= _names_changed_in_place(module)
    for name, value in reversed(constants.items()):
        if name in fixed:
            fixed |= _names_in(value)
    return {name: value for name, value in constants.items() if name not in fixed}


def class_constants(module: ast.Module) -> set[str]:
    """Returns the names of the class attributes that hold integers, and that nothing assigns anew."""
    classes = [each for each in ast.walk(module) if isinstance(each, ast.ClassDef)]
    pairs = [pair for each in classes for pair in syntax.assignments(each.body)]
    literal = {name for name, value in pairs if syntax.is_integer(value) or syntax.are_integers(value)}
    attributes = [each for each in ast.walk(module) if isinstance(each, ast.Attribute)]
    assigned = {each.attr for each in attributes if not isinstance(each.ctx, ast.Load)}
    fields = {name for each in classes if _has_fields(each) for name, _ in syntax.assignments(each.body)}
    built_from = {name for _, value in pairs for name in _names_in(value)}
    return literal - assigned - fields - built_from


def _has_fields(definition: ast.ClassDef) -> bool:
    names = {last_name(each) for each in (*definition.decorator_list, *definition.bases)}
    return bool(names & {"dataclass", "NamedTuple", "Enum", "IntEnum"})


def _run_at_import(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        is_main = isinstance(statement, ast.If) and "__name__" in _names_in(statement.test)
        if not isinstance(statement, syntax.Function | ast.ClassDef) and not is_main:
            yield statement
            yield from _run_at_import([each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.stmt)])


def _may_build(node: ast.AST) -> bool:
    harmless = ("dict", "list", "tuple", "product", "param", "parametrize", "print")
    return isinstance(node, ast.Call) and last_name(node) not in harmless


def _names_changed_in_place(module: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(module):
        is_stored = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if is_stored or (isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "update", "pop")):
            names.add(syntax.first_name(node))
    return names


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
