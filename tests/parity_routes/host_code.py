"""Writes, from launch files, the host code of one program and one extension that make the same launches."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
from parity_routes.cases import LAUNCHER

from lt_harness.check.arguments import make_buffer
from lt_harness.check.launch_file import PointerTable, ScalarArgument, StructArgument
from lt_harness.model.cards import DEFAULT_ARCH
from lt_harness.model.dtypes import is_float
from lt_harness.model.inputs import default_range
from lt_harness.model.tensors import Role
from lt_harness.virtual.memory import SMALL_BYTES

HERE = Path(__file__).parent
_SAMPLE_ELEMENTS = 2**14
_LARGEST_KEPT = {"int32": 2**28, "int64": 2**40}  # a large cudaMemcpy keeps the range of such integers


def why_not_expressed(case, route):
    """Returns what the launch file says that the route has no way to, or None. It never looks at the route's answer."""
    arguments = [each for _, sized in case.launches for each in _leaves(sized.arguments)]
    if any(kind == "input-written" for *_, kind in case.answer.findings):
        return "a tensor that is only an input"
    has_gaps = any(tensor.span > tensor.size for _, sized in case.launches for tensor in sized.tensors)
    if has_gaps and any(kind == "out-of-bounds" for *_, kind in case.answer.findings):
        return "the gaps of a strided view"
    if any(sized.variables for _, sized in case.launches) or any(isinstance(each, PointerTable) for each in arguments):
        return "device variables or a table of pointers"
    if case.file.kernel.arch != DEFAULT_ARCH:
        return "another card than the other cases have"
    for argument in (each for each in arguments if not isinstance(each, ScalarArgument) and not _is_small(each)):
        if argument.values or argument.rising:
            return "the very values of a large tensor"
        is_kept = argument.range and max(map(abs, argument.range)) < _LARGEST_KEPT.get(argument.tensor.dtype.name, 0)
        if route == "program" and (argument.fill or (argument.range and not is_kept)):
            return "the range of a large tensor, which a program can give only to indices"
    return None


def write_program(cases, folder):
    calls = [
        f"  run(launch_{case.folder.name}_{number}, {{{', '.join(map(_initialiser, _tensors(case, number)))}}});"
        for case in cases
        for number in range(len(case.launches))
    ]
    main = "\n".join([f'#include "{HERE / "program.h"}"', "int main() {", *calls, "}"])
    (folder / "main.cu").write_text(_launchers(cases) + main)


def write_extension(cases, folder):
    """The tests hold no number, so an audit runs them at the launch file's sizes and no others."""
    (folder / "extension.cu").write_text(_launchers(cases))
    (folder / "pyproject.toml").write_text('[project]\nname = "parity"\n')
    launches = {case.folder.name: [_tensors(case, number) for number in range(len(case.launches))] for case in cases}
    (folder / "launches.json").write_text(json.dumps(launches))
    shutil.copy(HERE / "extension.py", folder)
    tests = "".join(f'\n\ndef test_{name}():\n    run("{name}")\n' for name in launches)
    (folder / "test_cases.py").write_text(f"from extension import run\n{tests}")


def _launchers(cases):
    """The cases share a file, each in a namespace, so the headers that they include come first."""
    sources = {case.name: case.file.kernel.source.read_text() for case in cases}
    includes = [line for text in sources.values() for line in re.findall(r"(?m)^#include <.*>", text)]
    lines = [*dict.fromkeys(includes), f'#include "{HERE / "arguments.h"}"']
    for case in cases:
        (case.folder / LAUNCHER).write_text(_launcher(case, sources[case.name]))
        lines.append(f'#include "{case.folder / LAUNCHER}"')
    return "\n".join([*lines, ""])


def _launcher(case, source):
    kernel, lines = case.file.kernel, []
    for build in dict.fromkeys(build for build, _ in case.launches):
        lines += [f"namespace {case.folder.name}_{build} {{", f"using index_t = {build.replace('any', 'int64')}_t;"]
        lines += ["namespace own {", *(f"#define {name} {value}" for name, value in kernel.defines)]
        lines.append(f'#include "{kernel.source}"')
        for number, (its_build, sized) in enumerate(case.launches):
            if its_build == build:
                lines += _launch(f"launch_{case.folder.name}_{number}", kernel.name, sized)
        lines += [f"#undef {name}" for name in (*dict(kernel.defines), *re.findall(r"#\s*define\s+(\w+)", source))]
        lines.append("}}")
        lines += [
            f"using {case.folder.name}_{build}::own::launch_{case.folder.name}_{number};"
            for number, (its_build, _) in enumerate(case.launches)
            if its_build == build
        ]
    return "\n".join([*lines, ""])


def _launch(function, kernel, sized):
    positions = iter(range(len(sized.tensors)))

    def spelled(argument):
        if isinstance(argument, StructArgument):
            return f"{{{', '.join(map(spelled, argument.fields))}}}"
        if not isinstance(argument, ScalarArgument):
            return f"AnyPointer{{tensors[{next(positions)}]}}"
        return "nullptr" if argument.value is None else _number(argument.value)

    grid, block = (f"dim3({', '.join(map(_number, extents))})" for extents in (sized.grid, sized.block))
    lines = [f'extern "C" void {function}(void** tensors) {{']
    if sized.max_shared_bytes is not None:
        attribute = "cudaFuncAttributeMaxDynamicSharedMemorySize"
        lines.append(f"  cudaFuncSetAttribute({kernel}, {attribute}, {sized.max_shared_bytes});")
    arguments = ", ".join(map(spelled, sized.arguments))
    return [*lines, f"  {kernel}<<<{grid}, {block}, {sized.shared_bytes}>>>({arguments});", "}"]


def _number(value):
    suffix = "" if isinstance(value, float) else "L" if value < 2**63 else "UL"
    return f"at_run_time({value!r}{suffix})"


def _leaves(arguments):
    for argument in arguments:
        yield from _leaves(argument.fields) if isinstance(argument, StructArgument) else [argument]


def _is_small(argument):
    return argument.tensor.span * argument.tensor.dtype.itemsize <= SMALL_BYTES


def _tensors(case, number):
    """Describes each tensor of a launch. A file has the values of a small one, and a sample of a large one's."""
    described = []
    for position, argument in enumerate(_leaves(case.launches[number][1].arguments)):
        if isinstance(argument, ScalarArgument):
            continue
        tensor, file = argument.tensor, case.folder / f"values-{number}-{position}"
        low, high = argument.range or default_range(tensor.dtype)
        if tensor.role is Role.OUT or not tensor.span:
            start = "blank"
        elif argument.fill == 0 or (tensor.role is Role.INOUT and not _states_contents(argument)):
            start = "zeros"
        else:
            start = "values" if _is_small(argument) else "random" if argument.fill is None else "full"
            if not file.exists():
                count = tensor.span if start == "values" else _SAMPLE_ELEMENTS
                offsets = np.concatenate([np.arange(count - 1), [tensor.span - 1]])
                file.write_bytes(make_buffer(argument, 0, position).gather(offsets)[0].tobytes())
        described.append(
            {
                "dtype": tensor.dtype.name,
                "count": tensor.span,
                "bytes": tensor.span * tensor.dtype.itemsize,
                "start": start,
                "file": str(file),
                "fill": argument.fill,
                "range": [low, high if is_float(tensor.dtype) else high + 1],
            }
        )
    return described


def _states_contents(argument):
    return any(each is not None for each in (argument.range, argument.fill, argument.values, argument.rising))


def _initialiser(tensor):
    file = "nullptr" if tensor["start"] in ("blank", "zeros") else f'"{tensor["file"]}"'
    return f"{{{tensor['bytes']}, {str(tensor['start'] == 'zeros').lower()}, {file}}}"
