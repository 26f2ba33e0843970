"""The kernels of a whole file that was compiled for the device, found by their mangled names."""

import functools
import mmap
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from lt_harness.errors import NotSupported
from lt_harness.model.signatures import Kind, Parameter
from lt_harness.sim.analysis.dataflow import ARITHMETIC, INTEGER_CASTS, closure
from lt_harness.sim.cuda.compiler import FLAGS, NO_PASSES, as_limits_of_sim, front_end_key, run_passes
from lt_harness.sim.cuda.constants import syntax_tree
from lt_harness.sim.cuda.constants.unfolding import has_large_constants, unfolded
from lt_harness.sim.cuda.debug_info import DebugInfo
from lt_harness.sim.cuda.llvm_module import Module
from lt_harness.sim.cuda.pruning import PrunableText
from lt_harness.sim.cuda.reader import read_function
from lt_harness.sim.fields import Field
from lt_harness.sim.ir import POINTER, Address, Instruction, KernelFunction, KernelInput, Operation, Unsupported
from lt_harness.sim.program import Program
from lt_harness.sim.translate import translate
from lt_harness.toolchain.cache import cached

# How to compile a file that has the C library. Its functions must stay calls, and the passes run when they are needed.
MODULE_FLAGS = (
    *(flag for flag in FLAGS if not flag.startswith("-D") and flag not in ("-S", "-emit-llvm", "-o-")),
    *("-fno-builtin", "-fmath-errno", *NO_PASSES),
)
_PLAIN_SYMBOL = re.compile(r"[-\w.]+")
_SCRAMBLING_FACTOR = 2**19
_MIXING = (*ARITHMETIC, *INTEGER_CASTS, Operation.OR, Operation.XOR, Operation.PHI)


class CompiledKernel(NamedTuple):
    name: str  # as in the source, with its template arguments
    program: Program
    variables: tuple[str, ...]  # the device variables whose addresses the program takes after the kernel's arguments
    seeds: frozenset[int]  # the numbers of the parameters that are only hashed, or are not used at all


class ModuleSource(Protocol):
    """The file that a module was compiled from. Only its syntax tree shows how a named constant came about."""

    @property
    def key(self) -> str:
        """Changes with the file, its headers and its flags."""

    @property
    def content(self) -> bytes | mmap.mmap:
        """Its LLVM IR."""

    def users_text(self) -> str: ...

    def compile_with(self, flags: tuple[str, ...]) -> str: ...


class DeviceModule:
    """The LLVM IR of one file, as MODULE_FLAGS give it. It is read only if a kernel is not in the compile cache."""

    def __init__(self, library_paths: Sequence[Path], source: ModuleSource) -> None:
        self._library_paths, self._source = library_paths, source

    def kernel(self, mangled_name: str) -> CompiledKernel:
        """Raises NotSupported if it uses something that sim lacks."""

        def build(folder: Path) -> None:
            with as_limits_of_sim():
                (folder / "kernel.pickle").write_bytes(pickle.dumps(self._translate(_symbol(mangled_name))))

        folder = cached([front_end_key(), self._source.key, mangled_name], build)
        kernel: CompiledKernel = pickle.loads((folder / "kernel.pickle").read_bytes())
        return kernel

    def variable(self, mangled_name: str) -> tuple[int, bytes | None]:
        """Return a device variable's size, and the bytes that it starts with unless they are all zero."""
        symbol = _symbol(mangled_name)
        try:
            variable, parts = self._variables.variable(symbol), list(self._variables.initial_values(symbol))
        except Unsupported:
            raise NotSupported(f"sim does not support the device variable {mangled_name}") from None
        data = bytearray(variable.type.size if parts else 0)
        for start, part, value in parts:
            if not isinstance(value, int | bytes):
                raise NotSupported(f"sim does not support the variable {variable.name}, which starts as an address")
            value = value.to_bytes(part.size, "little", signed=True) if isinstance(value, int) else value
            data[start : start + len(value)] = value
        return variable.type.size, bytes(data) or None

    @functools.cached_property
    def _prunable(self) -> PrunableText:
        return PrunableText(self._source.content)

    @functools.cached_property
    def _variables(self) -> Module:
        # The passes would drop an inline variable, since no kernel is there to use it.
        return self._parse(run_passes(self._prunable.only([]).replace(" = linkonce_odr ", " = weak_odr ")))

    @functools.cached_property
    def _overflowed_uses(self) -> list[syntax_tree.ConstantUse]:
        tree = self._source.compile_with(syntax_tree.FLAGS)
        return list(syntax_tree.overflowed_uses(tree, DebugInfo("", self._library_paths, {})))

    def _parse(self, text: str) -> Module:
        return Module(text, DebugInfo(text, self._library_paths, {}))

    def _translate(self, symbol: str) -> CompiledKernel:
        text = self._prunable.only([symbol])

        module = self._parse(run_passes(text))
        if not module.is_kernel(symbol):
            raise NotSupported(f"the kernel {symbol[1:]} has no device code, as when `__CUDA_ARCH__` hides its launch")
        body = module.kernel_text(symbol)[1]
        uses = self._overflowed_uses if has_large_constants(module, body, self._source.users_text) else []
        module = unfolded(module, body, uses, lambda: text, self._parse, run_passes)
        function = read_function(module, symbol)
        seeds = frozenset(number for number, given in enumerate(function.inputs) if _is_seed(function, given.value))
        operands = (operand for instruction in function.instructions for operand in instruction.operands)
        used = dict.fromkeys(operand.symbol for operand in operands if isinstance(operand, Address))
        variables = {symbol: module.variable(symbol).name for symbol in used if module.is_settable(symbol)}
        program = translate(_with_variables_as_inputs(function, variables))
        mangled_names = tuple(symbol[1:].strip('"') for symbol in variables)
        return CompiledKernel(module.kernel_name(symbol), program, mangled_names, seeds)


def _with_variables_as_inputs(function: KernelFunction, names: dict[str, str]) -> KernelFunction:
    """Turns globals, given by symbol, into pointer parameters after the others, so that they can outlive a launch."""
    pointers = {
        symbol: KernelInput(f"%{symbol}", Field(name, Parameter(Kind.VOID, 1, pointer=True)))
        for symbol, name in names.items()
    }
    offsets: dict[Address, Instruction] = {}
    for instruction in function.instructions:
        for number, operand in enumerate(instruction.operands):
            if isinstance(operand, Address) and operand.symbol in pointers:
                base = pointers[operand.symbol].value
                result = f"{base}+{operand.offset}"
                offsets[operand] = Instruction(Operation.OFFSET, result, POINTER, [base, operand.offset], stride=1)
                instruction.operands[number] = result
    entry = next(iter(function.blocks))
    blocks = function.blocks | {entry: [*offsets.values(), *function.blocks[entry]]}
    inputs = [*function.inputs, *pointers.values()]
    with_inputs = KernelFunction(inputs, blocks, function.wording, function.variables, function.globals)
    with_inputs.most_threads = function.most_threads
    return with_inputs


def _symbol(name: str) -> str:
    return f"@{name}" if _PLAIN_SYMBOL.fullmatch(name) else f'@"{name}"'


def _is_seed(function: KernelFunction, parameter: str) -> bool:
    """Whether every use of the parameter is scrambled before it does anything but arithmetic."""

    def onward(instruction: Instruction) -> list[Instruction]:
        return [] if _scrambles(instruction) else function.users.get(instruction.result, [])

    uses = closure(function.users.get(parameter, []), onward)
    return all(use.op in _MIXING or (use.op is Operation.SHIFT_RIGHT and not use.signed) for use in uses)


def _scrambles(instruction: Instruction) -> bool:
    """An exclusive or does, and so does a product that takes any value which has wrapped beyond every position."""
    if instruction.op is Operation.MULTIPLY and not instruction.signed:
        return any(isinstance(factor, int) and abs(factor) >= _SCRAMBLING_FACTOR for factor in instruction.operands)
    return instruction.op is Operation.XOR
