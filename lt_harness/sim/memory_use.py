"""Tells how a kernel uses its parameters, its device variables and shared memory, which a launch must know first."""

from collections.abc import Iterable, Mapping

from lt_harness.model.places import Place
from lt_harness.sim.analysis.dataflow import ANYWHERE, Dataflow, accesses, closure, stores
from lt_harness.sim.analysis.loops import Loop
from lt_harness.sim.analysis.steering import Steering
from lt_harness.sim.ir import Instruction, KernelFunction, KernelInput, Operation
from lt_harness.sim.program import DeviceVariable, KernelParameter

_WIDEST_ACCESS = 16


class MemoryUse:
    def __init__(self, function: KernelFunction, flow: Dataflow, loops: Iterable[Loop]) -> None:
        self.steering = Steering(flow)
        self._function = function
        self._flow = flow
        self._stores = stores(function.instructions)
        self._accesses = [(each, access) for each in function.instructions for access in accesses(each)]
        self._left_behind = closure((phi for loop in loops for phi in loop.left_behind), flow.users)

    def of_parameter(self, parameter: KernelInput, slot: int) -> KernelParameter:
        writes = [
            (store, pointer)
            for store, pointer in self._stores
            if not parameter.field.type.const and {parameter.value, ANYWHERE} & self._flow.bases(pointer)
        ]
        uses = [
            (instruction, access)
            for instruction, access in self._accesses
            if {parameter.value, ANYWHERE} & self._flow.bases(access.pointer)
            and not (parameter.by_value and self._flow.is_own(access.pointer))
        ]
        stored_at = None
        if writes:
            first_store, _ = writes[0]
            stored_at = first_store.place or parameter.place or Place("", 0)
        return KernelParameter(
            field=parameter.field,
            place=parameter.place,
            in_memory=parameter.by_value,
            slot=slot,
            stored_at=stored_at,
            scatters=any(store.atomic or self._flow.is_from_data(pointer) for store, pointer in writes),
            lags=any(self._function.definition(pointer) in self._left_behind for _, pointer in writes),
            is_read=any(not access.writes for _, access in uses),
            access_bytes=min((_size_divisor(instruction) for instruction, _ in uses), default=0),
            use=self.steering.use_of(parameter.value),
        )

    def device_variables(self, array_numbers: Mapping[str, int]) -> dict[str, DeviceVariable]:
        written = {base for _, pointer in self._stores for base in self._flow.bases(pointer)}
        variables = {}
        for symbol, number in array_numbers.items():
            variable = self._function.globals[symbol]
            if variable.host_field:
                needs_setting = not variable.has_initialiser and symbol not in written
                variables[variable.name] = DeviceVariable(variable.host_field, number, needs_setting)
        return variables

    def shared_grain(self) -> int:
        """Returns log2 of the smallest access that may go to shared memory."""
        smallest = _WIDEST_ACCESS
        for instruction in self._function.instructions:
            for access, alignment in zip(accesses(instruction), instruction.alignments, strict=True):
                if ANYWHERE in self._flow.bases(access.pointer) or self._flow.is_shared(access.pointer):
                    smallest = min(smallest, alignment, _size_divisor(instruction))
        return smallest.bit_length() - 1


def _size_divisor(access: Instruction) -> int:
    """Returns the largest power of two that is known to divide the size of an access."""
    size = access.operands[2] if access.op in (Operation.COPY, Operation.FILL) else (access.bits + 7) // 8
    if not isinstance(size, int) or size == 0:
        return 1
    return size & -size
