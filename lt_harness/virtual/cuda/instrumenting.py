"""Adds calls of tracing/hooks.cpp to host code, so that each number carries a trace of what went wrong with it.

clang's own sanitizers would miss an explicit cast, and could not say whether a wrong value ever reaches a size. The
user's functions are instrumented, and the library code that they call, such as std::min and PyTorch's accessors.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lt_harness.virtual.cuda.constant_faults import ConstantFault
from lt_harness.virtual.cuda.hooks import HookConstants, InstructionFlag, hook_call, hook_declarations, packed
from lt_harness.virtual.cuda.host_findings import Operation, Sink
from lt_harness.virtual.cuda.host_ir import (
    INSTRUCTION,
    LABEL,
    SYMBOL,
    Call,
    DebugLocation,
    HostFunction,
    HostModule,
    read_call,
    split_list,
)
from lt_harness.virtual.cuda.launch_branches import LaunchBranches
from lt_harness.virtual.cuda.missing_calls import with_missing_calls
from lt_harness.virtual.cuda.size_flow import SizeFlow

_Faults = dict[DebugLocation | None, list[ConstantFault]]
_NO_TRACE = "null"
_INTEGERS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}
_SCALAR_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "half": 2, "float": 4, "double": 8}
_SCALAR_CLASS_BYTES = 32
_EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}

# Library code that carries no sizes, and is most of what a binding compiles to.
_LEFT_ALONE = re.compile(
    r"/((pybind11|boxing|op_registration)/(\w+/)?|torch/library|ivalue|StringUtil|random|[a-z]*stream)[\w.]*$"
)
# Functions whose integer arguments are sizes, with what a finding calls them.
_SIZE_SINKS = (
    (
        re.compile(r"@(malloc|calloc|realloc|aligned_alloc|_Zn[wa]m\w*|llvm\.umul\.with\.overflow.*)$"),
        Sink.COUNT,
        "malloc",
    ),
    (
        re.compile(r"@_ZNK?3c10(9Allocator\d+(raw_)?allocate|4cuda20CUDACachingAllocator9raw_alloc)"),
        Sink.SIZE,
        "allocate",
    ),
    (re.compile(r"@_ZN(2at4_ops|3c106SymIntC|3c106ScalarC[12]E[il]$)"), Sink.SIZE, "PyTorch"),
)
_READS_ITEM = re.compile(r"@_ZN(K2at6Tensor4itemI|2at4_ops(4item|10is_nonzero|5equal|8allclose)4call)")
_NEVER_RETURNS = re.compile(r"@(_?exit|abort|__assert_fail|__cxa_throw|_ZN3c106detail\d+torch\w+Fail\w+)$")
_MAKES_SIZES = re.compile(r"@_ZN3c108ArrayRefIlEC")

_BINARY = re.compile(r"((?:\w+ )*?)(i\d+|half|float|double) ([^ ,]+), ([^ ,]+)")
_EQUALITY = re.compile(r"(eq|ne|oeq|une) ")
_CAST = re.compile(r"(?:nuw |nsw |nneg )*(\w+) (\S+) to (\w+)")
_BRANCH = re.compile(rf"i1 (%{SYMBOL}), label (%{SYMBOL}), label (%{SYMBOL})")
_ACCESSED = re.compile(rf"^  (?:%{SYMBOL} = load (\w+)|store (\w+) [^ ,]+), ptr (%{SYMBOL}),", re.MULTILINE)


def instrument(
    text: str, library_folders: Sequence[Path], constant_faults: Sequence[ConstantFault], device_text: str
) -> str:
    module = HostModule(text, library_folders)
    constants = HookConstants()
    chosen = _reached_from_users_code(module)
    faults = (
        _where_to_report(module, HostModule(device_text, library_folders), constant_faults) if constant_faults else {}
    )
    branches = LaunchBranches(module, chosen)
    parts = [module.rest[0]]
    for function, after in zip(module.functions.values(), module.rest[1:], strict=True):
        is_chosen = function.name in chosen
        body = _Instrumenter(module, function, constants, faults, branches).body() if is_chosen else function.body
        parts += [function.heading, body, "}", after]

    code = with_missing_calls("\n".join(parts), constants)
    # With another version LLVM drops the debug information, which has done its job.
    code = code.replace('!"Debug Info Version", i32 3', '!"Debug Info Version", i32 0')
    return "\n".join([code, *constants.definitions, *hook_declarations(), ""])


def _where_to_report(host: HostModule, device: HostModule, faults: Sequence[ConstantFault]) -> _Faults:
    """A fault is reported when the nearest code before it on its line runs, or else when any of the file's does.

    One in device code is left to sim, which finds it in the kernel that has it.
    """
    with_code, of_device = host.users_lines(), {line[:2] for line in device.users_lines()}
    by_line: _Faults = {}
    for fault in faults:
        before = [line for line in with_code if line[:2] == fault.line[:2] and line <= fault.line]
        if before or fault.line[:2] not in of_device:
            by_line.setdefault(max(before, default=None), []).append(fault)
    return by_line


def _reached_from_users_code(module: HostModule) -> set[str]:
    """A function is reached if it is called or its address is taken. A kernel's stub may be called from any file."""
    pending = [function for function in module.functions.values() if module.is_users(function) or function.is_stub]
    seen = {function.name for function in pending}
    chosen = set()
    while pending:
        function = pending.pop()
        if "musttail" in function.body:
            continue
        chosen.add(function.name)
        for name in set(re.findall(rf"@{SYMBOL}", function.body)) - seen:
            seen.add(name)
            callee = module.functions.get(name)
            if callee and not _LEFT_ALONE.search(module.file_of(callee)):
                pending.append(callee)
    return chosen


def _size_of(type_name: str) -> int | str:
    return _SCALAR_BYTES.get(type_name) or f"ptrtoint (ptr getelementptr ({type_name}, ptr null, i32 1) to i64)"


class _Instrumenter:
    """Rewrites one unoptimised function. It adds no block, and names what it adds, so LLVM's numbering stays."""

    def __init__(
        self,
        module: HostModule,
        function: HostFunction,
        constants: HookConstants,
        faults: _Faults,
        branches: LaunchBranches,
    ) -> None:
        self._module, self._function, self._constants = module, function, constants
        self._faults = dict(faults) if module.is_users(function) else {}
        self._is_users = module.is_users(function)
        self._out: list[str] = []
        self._traces: dict[str, str] = {}  # by value
        self._after_invoke: dict[str, tuple[str, Call]] = {}  # by the label at which the result arrives
        self._instruction = ""
        # A variable whose address is never taken keeps its trace beside it, which is far quicker than shadow memory.
        accesses = Counter(found[3] for found in _ACCESSED.finditer(function.body) if found[1] or found[2])
        mentions = Counter(re.findall(rf"%{SYMBOL}", function.body))
        variables = re.findall(rf"^  (%{SYMBOL}) = alloca (\w+), align", function.body, re.MULTILINE)
        plain = (name for name, of in variables if of in _SCALAR_BYTES and mentions[name] == accesses[name] + 1)
        self._slots = {name: f"%lt.slot.{number}" for number, name in enumerate(plain)}
        self._flow = SizeFlow(function, self._slots) if self._is_users else None
        self._skipping = branches.skipping(function) if self._is_users else {}
        self._block = ""
        self._condition_traces: dict[str, str] = {}  # of the branch that ends each block

    def body(self) -> str:
        lines = re.sub(r"\n +(to label|cleanup|catch|filter)\b", r" \1", self._function.body).split("\n")
        if LABEL.fullmatch(lines[0]):
            self._out.append(lines.pop(0))
        self._block = self._function.entry
        self._enter()
        self._report_constant_faults(None)
        for line in lines:
            self._instruction = line
            if found := INSTRUCTION.fullmatch(line):
                if self._faults and found[2] not in ("phi", "landingpad") and (at := self._module.line_of(line)):
                    self._report_constant_faults(at)
                self._rewrite(found[1], found[2], found[3])
                continue
            self._out.append(line)
            if label := LABEL.fullmatch(line):
                self._block = f"%{label[1]}"
                if self._block in self._after_invoke and "," not in (label[2] or ""):
                    self._take_result(*self._after_invoke[self._block])
        return "\n".join(self._out)

    def _enter(self) -> None:
        for slot in self._slots.values():
            self._out += [f"  {slot} = alloca ptr", f"  store ptr null, ptr {slot}"]
        heading = read_call(self._function.heading)
        assert heading
        self._instruction = self._function.heading
        self._has_instrumented_caller = self._hook("enter", self._site(), self._function.name)
        for number, parameter in enumerate(heading.arguments):
            if parameter.by_value:
                trace = self._hook("parameter", number)
                self._hook("store", self._site(), parameter.value, _size_of(parameter.by_value), trace)
            elif parameter.type not in ("ptr", "..."):
                self._traces[parameter.value] = self._hook("parameter", number)

    def _report_constant_faults(self, line: DebugLocation | None) -> None:
        for fault in self._faults.pop(line, ()):
            texts = map(self._constants.text, (fault.kind, fault.headline))
            self._hook("constant_fault", self._constants.site(fault.line), *texts)

    def _rewrite(self, result: str, opcode: str, operands: str) -> None:
        """A hook that may report comes before its instruction, which may crash. One that reads memory comes after."""
        if opcode in ("call", "invoke"):
            self._call(result, opcode, operands)
            return
        if self._is_users and (opcode == "fsub" or (opcode in ("icmp", "fcmp") and _EQUALITY.match(operands))):
            self._match_reference(result, opcode, operands)
        if opcode == "icmp":
            self._traces[result] = self._compare(operands)
        elif opcode == "fcmp":
            self._traces[result] = self._made_up(*re.findall(rf"%{SYMBOL}", operands))
        elif opcode in ("br", "switch"):
            self._branch(operands)
        elif opcode == "ret":
            self._return(operands)
        elif opcode == "getelementptr":
            self._offsets(operands)
        elif opcode.upper() in Operation.__members__ or opcode in ("fpext", "fptrunc", "bitcast"):
            follow = self._cast if " to " in operands else self._binary
            self._traces[result] = follow(result, opcode, operands)
        elif opcode in ("fadd", "fsub", "fmul", "fdiv", "fneg"):
            self._traces[result] = self._combined(re.findall(rf"%{SYMBOL}", operands))
        self._out.append(self._instruction)
        if opcode in ("load", "store") and not operands.startswith("atomic"):
            self._access(result, split_list(operands.removeprefix("volatile ")))
        elif opcode == "phi":
            self._phi(result, operands)
        elif opcode == "select":
            condition, chosen, other = split_list(operands)[:3]
            self._traces[result] = self._select(condition, chosen.split()[-1], other.split()[-1])
        elif opcode == "extractvalue":
            whole, index = split_list(operands)[:2]
            if (trace := self._trace(whole.split()[-1])) != _NO_TRACE:  # each register of a struct holds 8 bytes
                self._traces[result] = self._hook("member", trace, 8 * int(index))

    def _match_reference(self, result: str, opcode: str, operands: str) -> None:
        """Gives the instruction two zeros where `lt_matches` says so. A test against a literal integer is no check."""
        found = _BINARY.match(operands)
        if found is None:
            return
        flags, of, *values = found.groups()
        traces = [self._trace(value) for value in values]
        if set(traces) == {_NO_TRACE} or (opcode == "icmp" and not all(value.startswith("%") for value in values)):
            return
        matches = self._emit(f"icmp ne ptr {self._hook('matches', self._site(), *traces)}, null")
        a, b = (self._emit(f"select i1 {matches}, {of} zeroinitializer, {of} {value}") for value in values)
        self._instruction = f"  {result} = {opcode} {flags}{of} {a}, {b}{operands[found.end() :]}"

    def _binary(self, result: str, opcode: str, operands: str) -> str:
        found = _BINARY.match(operands)
        if found is None:
            return _NO_TRACE
        flags, of, a, b = found.groups()
        if of not in _INTEGERS:
            return self._made_up(a, b)
        marks = InstructionFlag.SIGNED * ("nsw" in flags) | InstructionFlag.B_IS_CONSTANT * (not b.startswith("%"))
        if of == "i32" and opcode in ("add", "sub", "mul", "shl"):
            marks |= self._site_marks(result, is_typical=(opcode, flags) == ("mul", "nsw "))
        instruction = packed(opcode, _INTEGERS[of], marks=InstructionFlag(marks))
        return self._hook("arithmetic", self._site(), instruction, *self._operand(of, a), *self._operand(of, b))

    def _site_marks(self, result: str, is_typical: bool) -> InstructionFlag:
        """In library code, only narrowings and signed products are sites, as in `getTensorInfo` and `accumulate`."""
        if self._flow is None:
            is_runtime = Path(self._module.file_of(self._function)).name.startswith("lt_")
            return InstructionFlag.MEASURED if is_typical and not is_runtime else InstructionFlag.NONE
        if result not in self._flow.reaching:
            return InstructionFlag.NONE
        return InstructionFlag.MEASURED | (
            InstructionFlag.READ_AS_SIGNED if result in self._flow.read_as_signed else InstructionFlag.NONE
        )

    def _cast(self, result: str, opcode: str, operands: str) -> str:
        found = _CAST.match(operands)
        if found is None:
            return _NO_TRACE
        source, value, target = found.groups()
        trace = self._trace(value)
        if target == "i1":
            return self._made_up(value)
        if opcode in ("fptosi", "fptoui") and source in ("float", "double") and target in _INTEGERS:
            wide = value if source == "double" else self._emit(f"fpext float {value} to double")
            return self._hook("float_to_integer", self._site(), packed(opcode, _INTEGERS[target]), wide, trace)
        if source not in _INTEGERS or opcode == "bitcast":
            return self._combined([value])
        if trace == _NO_TRACE and opcode != "trunc":
            return _NO_TRACE
        marks = (
            self._site_marks(result, is_typical=True) if (opcode, target) == ("trunc", "i32") else InstructionFlag.NONE
        )
        instruction = packed(opcode, _INTEGERS.get(target, 64), _INTEGERS[source], marks)
        return self._hook("cast", self._site(), instruction, *self._operand(source, value))

    def _compare(self, operands: str) -> str:
        found = _BINARY.match(operands)
        if found is None or found[2] not in _INTEGERS:
            return _NO_TRACE
        return self._compare_values(found[1].split()[-1], found[2], found[3], found[4])

    def _compare_values(self, predicate: str, of: str, a: str, b: str) -> str:
        if {self._trace(a), self._trace(b)} == {_NO_TRACE}:
            return _NO_TRACE
        instruction = packed(predicate, _INTEGERS[of])
        return self._hook("compare", self._site(), instruction, *self._operand(of, a), *self._operand(of, b))

    def _branch(self, operands: str) -> None:
        trace = self._trace(operands.partition(",")[0].split()[-1])
        branch, skipping = _BRANCH.match(operands), self._skipping.get(self._block)
        if branch:
            self._condition_traces[self._block] = trace
        if skipping and trace != _NO_TRACE:
            ways = [f"i32 {int(label in skipping)}" for label in branch.group(2, 3)] if branch else []
            skips_launch = self._emit(f"select i1 {branch[1]}, {', '.join(ways)}") if branch else 1
            self._hook("branch", self._site(), skips_launch, trace)

    def _reach(self, sink: Sink, what: str, of: str, value: str, is_signed: bool) -> None:
        if of in _INTEGERS and self._trace(value) != _NO_TRACE:
            text = self._constants.text(what)
            self._hook(
                "reach", self._site(), sink.value, text, _INTEGERS[of], int(is_signed), *self._operand(of, value)
            )

    def _offsets(self, operands: str) -> None:
        base = re.search(rf", ptr (%{SYMBOL}),", operands)
        for of, index in re.findall(rf", (i\d+) (%{SYMBOL})", operands):
            if of in _INTEGERS and self._trace(index) != _NO_TRACE:
                self._hook(
                    "offset", self._site(), base[1] if base else "null", _INTEGERS[of], *self._operand(of, index)
                )

    def _access(self, result: str, operands: list[str]) -> None:
        of, _, value = (operands[0], "", "") if result else operands[0].rpartition(" ")
        address = operands[1].removeprefix("ptr ")
        is_struct = (result or value.startswith("%")) and of.startswith(("{", "[", "%", "<"))
        if not operands[1].startswith("ptr ") or "addrspace" in address or not (of in _SCALAR_BYTES or is_struct):
            return
        slot = self._slots.get(address)
        if result and slot:
            self._traces[result] = self._emit(f"load ptr, ptr {slot}")
        elif result:
            self._traces[result] = self._hook("load", self._site(), address, _size_of(of))
        elif slot:
            self._out.append(f"  store ptr {self._trace(value)}, ptr {slot}")
        else:
            self._hook("store", self._site(), address, _size_of(of), self._trace(value))

    def _phi(self, result: str, operands: str) -> None:
        """Unoptimised code has these only for `?:` and its like, whose values come earlier in the text."""
        incoming = [
            # The `false` of an `a && b` stands for `a`.
            (self._condition_traces.get(label, _NO_TRACE) if value in ("true", "false") else self._trace(value), label)
            for value, label in re.findall(r"\[ ([^ ,]+), (\S+) \]", operands)
        ]
        is_scalar = operands.split()[0] in (*_SCALAR_BYTES, "i1") and len(incoming) == operands.count("[")
        if is_scalar and any(trace != _NO_TRACE for trace, _ in incoming):
            self._traces[result] = self._emit("phi ptr " + ", ".join(f"[{t}, {label}]" for t, label in incoming))

    def _select(self, condition: str, chosen: str, other: str) -> str:
        if not condition.startswith("i1 "):
            return _NO_TRACE
        if {self._trace(chosen), self._trace(other)} == {_NO_TRACE}:
            return self._made_up(condition.split()[-1])
        return self._emit(f"select {condition}, ptr {self._trace(chosen)}, ptr {self._trace(other)}")

    def _return(self, operands: str) -> None:
        of, _, value = split_list(operands)[0].rpartition(" ")
        trace = self._trace(value)
        if self._is_users:
            self._hook("stop", self._has_instrumented_caller)
        if of in ("", "ptr") or (of == "i1" and trace == _NO_TRACE):
            return
        if of in _INTEGERS and self._is_users and trace != _NO_TRACE and self._function.name != "@main":
            self._hook("leave", self._site(), self._has_instrumented_caller, _INTEGERS[of], *self._operand(of, value))
        self._hook("return", self._function.name, trace)

    def _call(self, result: str, opcode: str, operands: str) -> None:
        call = read_call(operands)
        if call is None:
            self._out.append(self._instruction)
            return
        for pattern, sink, what in _SIZE_SINKS:
            for argument in call.arguments if pattern.match(call.callee) else ():
                self._reach(sink, what, argument.type, argument.value, is_signed=what == "PyTorch")
        if _NEVER_RETURNS.match(call.callee):
            self._hook("stop", 0)
        if call.callee.startswith("@llvm."):
            self._intrinsic(result, call, split_list(operands, operands.index(call.callee) + len(call.callee) + 1))
            return
        self._hook("call", self._site(), call.callee)
        for number, argument in enumerate(call.arguments):
            is_copied = argument.by_value and argument.value.startswith("%")
            trace = self._hook("by_value", argument.value) if is_copied else self._trace(argument.value)
            if trace != _NO_TRACE:
                self._hook("pass", number, trace)
        self._out.append(self._instruction)
        if opcode == "call":
            self._take_result(result, call)
        elif label := re.search(rf"to label (%{SYMBOL})", operands):
            self._after_invoke[label[1]] = (result, call)

    def _take_result(self, result: str, call: Call) -> None:
        if _READS_ITEM.match(call.callee):
            scalar = call.arguments[0].value if call.result_type == "void" else "null"  # a Scalar is returned in memory
            self._traces[result] = self._hook("item", scalar, 0 if result else _SCALAR_CLASS_BYTES)
        elif result and call.result_type != "ptr":
            is_float = call.result_type in ("float", "double")
            otherwise = self._combined([argument.value for argument in call.arguments if is_float])
            self._traces[result] = self._hook("result", call.callee, otherwise)
        elif _MAKES_SIZES.match(call.callee) and self._is_users and call.arguments[0].value.startswith("%"):
            self._hook("reach_sizes", _NO_TRACE, self._constants.text("PyTorch"), call.arguments[0].value)

    def _intrinsic(self, result: str, call: Call, arguments: list[str]) -> None:
        name = call.callee.removeprefix("@llvm.").partition(".")[0]
        values = [argument.value for argument in call.arguments]
        pointers = [re.sub(r"^ptr (\w+ (\d+ )?)*?(?=[%@]|null|getelementptr|inttoptr)", "", text) for text in arguments]
        if name in ("memcpy", "memmove", "memset"):
            self._reach(Sink.COUNT, name, call.arguments[2].type, values[2], is_signed=False)
        elif name in _EXTREMES and call.result_type in _INTEGERS:
            self._compare_values(_EXTREMES[name], call.result_type, *values)
            is_first = self._emit(f"icmp {_EXTREMES[name]} {call.result_type} {values[0]}, {values[1]}")
            self._traces[result] = self._select(f"i1 {is_first}", *values)
        elif result and call.result_type in _SCALAR_BYTES:
            self._traces[result] = self._combined(values)
        self._out.append(self._instruction)
        if name == "memset" and call.arguments[2].type == "i64":
            self._hook("store", self._site(), pointers[0], values[2], _NO_TRACE)
        elif name in ("memcpy", "memmove") and call.arguments[2].type == "i64":
            self._hook("copy", self._site(), pointers[0], pointers[1], values[2])

    def _combined(self, values: Sequence[str]) -> str:
        combined = _NO_TRACE
        for trace in map(self._trace, values):
            combined = combined if trace == _NO_TRACE else self._hook("combine", combined, trace)
        return combined

    def _made_up(self, *values: str) -> str:
        """Returns the trace of a truth that comes from these two values at most."""
        a, b = [*map(self._trace, values), _NO_TRACE, _NO_TRACE][:2]
        return _NO_TRACE if a == b == _NO_TRACE else self._hook("made_up", a, b)

    def _trace(self, value: str) -> str:
        return self._traces.get(value, _NO_TRACE)

    def _operand(self, of: str, value: str) -> tuple[str, str]:
        """An integer as the hooks take it: in 64 bits, and then its trace."""
        return value if of == "i64" else self._emit(f"sext {of} {value} to i64"), self._trace(value)

    def _site(self) -> str:
        line = self._module.line_of(self._instruction) if self._is_users else None
        return self._constants.site(line) if line else "null"

    def _hook(self, name: str, *values: str | int) -> str:
        call = hook_call(name, *values)
        if not call.startswith("call void"):
            return self._emit(call)
        self._out.append(f"  {call}")
        return ""

    def _emit(self, instruction: str) -> str:
        name = f"%lt.{len(self._out)}"
        self._out.append(f"  {name} = {instruction}")
        return name
