"""Finds a Triton kernel's definition and its launches in the project's source."""

import ast
from dataclasses import dataclass

from lt_harness.check.patching.edits import Flaw, NoSafeEdit
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.check.patching.triton.syntax import PythonFile, argument, is_jitted, nodes_of, parsed
from lt_harness.check.patching.triton.variables import Variables
from lt_harness.model.python_names import last_name


@dataclass(frozen=True)
class LaunchSource:
    file: PythonFile
    call: ast.Call
    grid: ast.expr  # what stands in the square brackets

    @property
    def variables(self) -> Variables:
        return Variables(self.file, self.file.scope_of(self.call))


@dataclass(frozen=True)
class KernelSource:
    file: PythonFile
    function: ast.FunctionDef

    def argument_of(self, launch: LaunchSource, parameter: str) -> ast.expr | None:
        names = [each.arg for each in self.function.args.args]
        return argument(launch.call, names.index(parameter), parameter) if parameter in names else None


def kernel_of(texts: ProjectTexts, flaw: Flaw) -> KernelSource:
    if len(flaw.kernels) != 1:
        raise NoSafeEdit("the line belongs to several kernels, or to none")
    file, name = flaw.kernels[0]
    texts.require_editable(file)
    source = parsed(texts.read(file))
    definitions = [each for each in source.functions if each.name == name and is_jitted(each)]
    if len(definitions) != 1:
        raise NoSafeEdit(f"{file} does not define `{name}` exactly once")
    return KernelSource(source, definitions[0])


def launches_of(texts: ProjectTexts, kernel: KernelSource) -> list[LaunchSource]:
    """Raises NoSafeEdit if there may be launches that the source does not show."""
    name, found = kernel.function.name, []
    for source in texts.mentioning(name, (".py",)):
        file = parsed(source)
        if file.name != kernel.file.name and any(each.name == name for each in file.functions):
            continue  # a namesake, such as the kernel for another kind of device
        if any(each.name == name and each.asname for each in nodes_of(file.tree, ast.alias)):
            raise NoSafeEdit(f"{file.name} imports `{name}` under another name, so not all of its launches are known")
        for node in nodes_of(file.tree, ast.expr):
            if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == name:
                found.append(_launch_at(file, node))
    return found


def _launch_at(file: PythonFile, mention: ast.expr) -> LaunchSource:
    parent = file.parent(mention)
    if isinstance(parent, ast.Call) and parent.args == [mention]:  # as in wrap_triton(kernel)[grid]
        parent = file.parent(parent)
    call = parent and file.parent(parent)
    if isinstance(parent, ast.Subscript) and isinstance(call, ast.Call) and call.func is parent:
        return LaunchSource(file, call, parent.slice)
    raise NoSafeEdit(f"{file.place(mention)} passes the kernel on, so not all of its launches are known")
