"""Puts into words why the engine stopped. Where a wrong integer was the cause, the finding is about that."""

from typing import NamedTuple

from lt_harness.model.places import SILENCER, Place, spot
from lt_harness.model.spans import with_span
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import UNDEFINED_CAUSES, Cause, Flag, Incident, Op, Promise, Space, Stop
from lt_harness.sim.ir import Variable
from lt_harness.sim.launches import index_of
from lt_harness.sim.program import Site
from lt_harness.units import counted, format_bytes
from lt_harness.verdicts.findings import Finding
from lt_harness.verdicts.kinds import FindingKind

_SYMBOLS = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.SHL: "<<", Op.SDIV: "/"}
_CONVERSIONS = (Cause.NARROWING, Cause.SIGN_CHANGE)
_SPACE_NAMES = {Space.SHARED: "shared", Space.LOCAL: "local", Space.STATIC: "global"}
_ARRIVALS = {
    Stop.AT_BRANCH: "makes a comparison at {} come out wrong",
    Stop.AT_OUTPUT: "is stored in global memory at {}",
    Stop.AT_FLOAT: "is converted to a float at {}",
    Stop.AT_REDUCTION: "is reduced to a range at {}",
}


def explain(interpreter: Interpreter, incident: Incident) -> list[Finding]:
    if incident.origin.cause in UNDEFINED_CAUSES:
        return [_UndefinedValue(interpreter, incident).finding()]
    fault = _FaultExplanation(interpreter, incident)
    if incident.origin.cause == Cause.NO_CAUSE:
        return [fault.finding()]
    wrong_integer = _WrongInteger(interpreter, incident)
    if incident.suspected:
        return [fault.finding(), wrong_integer.finding("this may be what led to the fault above")]
    if incident.stop == Stop.NOWHERE or incident.origin.cause == Cause.COUNTER:
        return [wrong_integer.finding()]
    return [wrong_integer.finding(fault.as_consequence())]


class _Description(NamedTuple):
    kind: FindingKind
    headline: str
    advice: str = ""


class _Explanation:
    """What the two halves of an explanation share."""

    def __init__(self, interpreter: Interpreter, incident: Incident) -> None:
        self._interpreter = interpreter
        self._incident = incident
        self._sites = interpreter.program.sites
        self._wording = interpreter.program.wording

    def _whereabouts(self, place: Place | None, block: int, thread: int) -> list[str]:
        """Returns the notes that say who was running, and by which calls it came to the place."""
        launch = self._interpreter.launch
        who = self._wording.position.format(block=index_of(block, launch.grid), thread=index_of(thread, launch.block))
        notes = [f"in {who}"]
        caller = place.caller if place else None
        while caller:
            notes.append(f"called from {spot(caller)}")
            caller = caller.caller
        return notes

    def _memory_name(self, address: int | None = None) -> str:
        """Returns the name of the array or buffer that the address lies in, or else the incident's."""
        region, _ = layout.split_address(address or self._incident.address)
        arrays = self._interpreter.program.arrays
        number = region - layout.FIRST_ARRAY_REGION
        if 0 <= number < len(arrays):
            return f"the {_SPACE_NAMES[arrays[number].space]} array `{arrays[number].name}`"
        for argument in self._interpreter.arguments:
            if argument.buffer.region == region:
                return f"`{argument.name}`"
        return "no buffer"


class _UndefinedValue(_Explanation):
    """Explains where a value that a GPU leaves undefined came from, and where it mattered."""

    def finding(self) -> Finding:
        origin, incident = self._incident.origin, self._incident
        site = self._sites[int(origin.site)]
        use = {Stop.AT_OUTPUT: "is stored in global memory", Stop.AT_BRANCH: "decides a branch"}
        notes = self._whereabouts(site.place, origin.block, origin.thread)
        sink = spot(self._sites[incident.site].place)
        if incident.site != origin.site or origin.cause != Cause.BROKEN_PROMISE:
            notes.append(f"the result {use.get(Stop(incident.stop), 'goes into an address')} at {sink}")
        kind, headline, advice = self._description(site)
        return Finding(kind, site.place, headline, tuple(notes), advice)

    def _description(self, site: Site) -> _Description:
        origin = self._incident.origin
        match origin.cause:
            case Cause.ZERO_DIVISOR:
                headline = f"the integer {origin.a:,} is divided by zero"
                return _Description(
                    FindingKind.DIVISION_BY_ZERO, headline, "test the divisor first, or keep it above zero"
                )
            case Cause.BROKEN_PROMISE:
                headline = f"{self._broken_promise()}, and Triton's compiler relies on that"
                return _Description(FindingKind.BROKEN_PROMISE, headline)
            case Cause.ABSENT_LANE:
                headline = f"this shuffle takes a value from lane {origin.a}, which has returned or takes no part"
                advice = "keep every lane until after the shuffle, and give the idle ones a neutral value"
                return _Description(FindingKind.ABSENT_LANE, headline, advice)
            case Cause.NEVER_ASSIGNED:
                name = f"`{site.variable.name}`" if site.variable else "a variable"
                return _Description(
                    FindingKind.UNINITIALISED, f"{name} is read before it has a value", "give it a first value"
                )
            case _:
                _, offset = layout.split_address(origin.a)
                headline = f"it reads offset {offset:,} of {self._memory_name(origin.a)}, which nothing has written"
                return _Description(FindingKind.UNINITIALISED, headline, "write or clear that memory before it is read")

    def _broken_promise(self) -> str:
        origin = self._incident.origin
        region, offset = layout.split_address(origin.a)
        is_pointer = any(argument.buffer.region == region for argument in self._interpreter.arguments)
        value = f"the address at offset {offset:,} of {self._memory_name(origin.a)}" if is_pointer else f"{origin.a:,}"
        return {
            Promise.ASSUMED: "this is false, though `tl.assume` says that it holds",
            Promise.MULTIPLE: f"{value} is not a multiple of {origin.b}, as `tl.multiple_of` says it is",
            Promise.CONTIGUOUS: f"{value} does not follow the lane before it, as `tl.max_contiguous` says it does",
            Promise.CONSTANT: f"{value} does not equal the lane before it, as `tl.max_constancy` says it does",
        }[Promise(self._interpreter.code["extra"][origin.site])]


class _WrongInteger(_Explanation):
    """Explains the operation at which an integer parted from its true value."""

    def __init__(self, interpreter: Interpreter, incident: Incident) -> None:
        super().__init__(interpreter, incident)
        self._origin = incident.origin
        self._cause = Cause(self._origin.cause)
        self._site = self._sites[int(self._origin.site)]
        self._instruction = interpreter.code[self._origin.site]
        self._bits = int(self._instruction["bits"])
        self._is_signed = bool(self._instruction["flags"] & Flag.SIGNED.value)
        self._type_name = f"int{self._bits}" if self._is_signed else f"uint{self._bits}"
        self._if_deliberate = f"; if it is deliberate, {self._wording.silence.format(silencer=SILENCER)}"

    def finding(self, *consequences: str) -> Finding:
        blamed = self._blamed_site()
        place = with_span(
            blamed.place, "cast" if self._cause in _CONVERSIONS and not blamed.symbol else blamed.symbol, blamed.depth
        )
        kind, headline, advice = self._description()
        notes = [] if self._is_projection() else self._whereabouts(place, self._origin.block, self._origin.thread)
        return Finding(kind, place, headline, (*notes, *consequences), advice)

    def _is_projection(self) -> bool:
        """Says whether a counter has not yet overflowed, but would over the whole grid."""
        return self._cause is Cause.COUNTER and self._incident.stop == Stop.NOWHERE

    def _blamed_site(self) -> Site:
        """A change of sign is no instruction. Unless a variable marks it, it goes with the expression converted."""
        if self._cause is not Cause.SIGN_CHANGE or self._site.assigned_to or self._site.is_short_mask:
            return self._site
        converted = self._origin.b  # the engine leaves the site of that expression there, or 0
        if converted and not self._sites[converted].variable:
            return self._sites[int(converted)]
        return self._site

    def _description(self) -> _Description:
        if self._cause is Cause.COUNTER:
            return self._counter()
        if self._cause is Cause.ROUNDING:
            origin = self._origin
            headline = f"the integer {origin.ideal:,} is rounded to {origin.result:,} in a float{self._bits}"
            return _Description(
                FindingKind.FLOAT_INDEX, headline, f"keep the index in an integer type{self._if_deliberate}"
            )
        if self._cause in _CONVERSIONS:
            return self._narrowing()
        return self._arithmetic()

    def _counter(self) -> _Description:
        origin, counter = self._origin, f"the counter in {self._memory_name()}"
        is_float = self._instruction["extra"]
        limit = "float32 exactly" if is_float else self._type_name
        if self._is_projection():
            tallied = f"{self._incident.blocks_tallied:,} {self._wording.block_noun}s"
            event = f"going by {tallied}, {counter} will reach about {origin.ideal:,}"
        else:
            event = f"{counter} overflows: {origin.a:,} + {origin.b:,} is {origin.ideal:,}"
        return _Description(
            FindingKind.COUNTER_OVERFLOW, f"{event}, which does not fit {limit}", self._wording.widen_counter
        )

    def _narrowing(self) -> _Description:
        origin, site = self._origin, self._site
        target = "the type that receives it"
        if self._cause is Cause.NARROWING:
            limit = f"{self._bits} bits"
            if site.variable:
                target = _with_declaration(site.variable)
        else:
            limit = f"int{(origin.ideal - origin.result).bit_length() - 1}"
            if site.assigned_to and site.assigned_to.name:
                target = f"`{site.assigned_to.name}`"
        if site.is_short_mask:
            target = "the 32-bit mask"
        headline = f"narrowing: {origin.ideal:,} does not fit {limit} and becomes {origin.result:,}"
        return _Description(
            FindingKind.NARROWING, headline, self._wording.widen_target.format(target=target) + self._if_deliberate
        )

    def _arithmetic(self) -> _Description:
        origin = self._origin
        a, b, result = (self._as_read(value) for value in (origin.a, origin.b, origin.result))
        op = Op(self._instruction["op"])
        symbol = _SYMBOLS.get(op, "and")
        # The engine's true value has only 64 bits.
        ideal = {Op.ADD: a + b, Op.SUB: a - b, Op.MUL: a * b}.get(op, origin.ideal)
        event = f"{a:,} {symbol} {b:,} is {ideal:,}, which does not fit {self._type_name} and becomes {result:,}"

        goes_below_zero = self._cause is Cause.WRAP and origin.ideal < 0 and op in (Op.ADD, Op.SUB)
        if goes_below_zero:
            event = f"it goes below zero, to {origin.ideal:,}, which does not fit {self._type_name}"
        if goes_below_zero or self._cause is Cause.UNDERFLOW:
            advice = "compare before subtracting, or use a signed type"
            return _Description(FindingKind.UNSIGNED_WRAP, f"unsigned wrap: {event}", advice)

        advice = self._wording.widen_operand.format(symbol=symbol)
        variable = self._site.variable
        if variable and variable.bits < 64:
            advice += f", and widen {_with_declaration(variable)}"
        if self._cause is Cause.OVERFLOW:
            return _Description(FindingKind.SIGNED_OVERFLOW, f"signed overflow: {event}", advice)
        title = "lost bits" if op is Op.SHL else "unsigned wrap"
        return _Description(FindingKind.UNSIGNED_WRAP, f"{title}: {event}", advice + self._if_deliberate)

    def _as_read(self, bits: int) -> int:
        """Returns the number that the operation took a register's bits for."""
        return bits if self._is_signed else bits % (1 << self._bits)


def _with_declaration(variable: Variable) -> str:
    return f"`{variable.name}` ({variable.type_name}, {spot(variable.place)})"


class _FaultExplanation(_Explanation):
    """Explains what happened where the engine stopped, or where a wrong integer arrived."""

    def __init__(self, interpreter: Interpreter, incident: Incident) -> None:
        super().__init__(interpreter, incident)
        self._stop = Stop(incident.stop)
        self._place = self._sites[incident.site].place

    def finding(self) -> Finding:
        if self._stop in (Stop.RACE, Stop.GLOBAL_RACE):
            return self._race()
        notes = self._whereabouts(self._place, self._incident.block, self._incident.thread)
        if self._stop is Stop.DIVERGENCE:
            notes.append(self._absent_thread())
        kind, headline, advice = self._description()
        return Finding(kind, self._place, headline, tuple(notes), advice)

    def as_consequence(self) -> str:
        """Returns a note for the finding about the wrong integer that led here."""
        where = spot(self._place)
        if self._stop in _ARRIVALS:
            return f"the result {_ARRIVALS[self._stop].format(where)}"
        if self._stop is not Stop.AT_ADDRESS:
            return f"as a result, at {where}: {self.finding().headline}"
        if not self._incident.bytes:
            return f"the result is the length of a copy at {where}"
        _, true_offset = layout.split_address(self._incident.true_address)
        distance = abs(true_offset - self._offset())
        return f"as a result, {where} {self._access()}, {counted(distance, 'byte')} from where it should"

    def _description(self) -> _Description:
        incident = self._incident
        match self._stop:
            case Stop.OUT_OF_BOUNDS:
                return self._out_of_bounds()
            case Stop.MISALIGNED:
                headline = f"misaligned access: it {self._access()}, which is not a multiple of {incident.alignment}"
                advice = f"round the offset to {incident.alignment} bytes, or use a narrower type"
                return _Description(FindingKind.MISALIGNED, headline, advice)
            case Stop.READ_ONLY:
                advice = 'write elsewhere, or give the tensor role = "inout" if the kernel works in place'
                return _Description(FindingKind.INPUT_WRITTEN, f"it {self._access()}, which is an input", advice)
            case Stop.OUTSIDE_VIEW:
                headline = f"out of bounds: it {self._access()}, between the elements of that view"
                return _Description(FindingKind.OUT_OF_BOUNDS, headline, "step by the view's strides, not by its shape")
            case Stop.DIVERGENCE:
                threads = self._interpreter.launch.threads_per_block
                headline = f"only {incident.threads_arrived} of the block's {threads} threads reach this barrier"
                return _Description(
                    FindingKind.BARRIER, headline, "let every thread reach it, and guard the work instead"
                )
            case Stop.DEADLOCK:
                headline = "this warp operation waits for lanes of its mask that never reach it"
                return _Description(FindingKind.BARRIER, headline, "pass the mask of the lanes that take part")
            case Stop.TRAPPED:
                return _Description(FindingKind.TRAP, f"the kernel stopped: {self._sites[incident.site].trap_message}")
            case Stop.ENDLESS:
                return _Description(
                    FindingKind.ENDLESS_LOOP, "this loop does not end: it has come back to an earlier state"
                )
            case _:
                headline = "this loop does not end: it outlasts the step budget on small tensors"
                return _Description(FindingKind.ENDLESS_LOOP, headline)

    def _thread(self, number: int) -> str:
        return self._wording.thread.format(thread=index_of(number, self._interpreter.launch.block))

    def _absent_thread(self) -> str:
        thread = self._thread(self._incident.other_thread)
        if self._incident.other_site < 0:
            return f"{thread} has returned"
        return f"{thread} waits at {spot(self._sites[self._incident.other_site].place)}"

    def _race(self) -> Finding:
        """Returns a finding at the line that writes, whichever of the two accesses came first."""
        incident = self._incident
        later = (incident.block, incident.thread, self._place)
        earlier = (incident.other_block, incident.other_thread, self._sites[incident.other_site].place)
        block, writer, written_at = later if incident.writes and not incident.is_in_flight else earlier
        other_block, user, used_at = earlier if incident.writes else later
        is_shared = self._stop is Stop.RACE
        space = "shared" if is_shared else "global"
        headline = f"{space}-memory race on the bytes at offset {self._offset():,} of {self._memory_name()}"
        notes = self._whereabouts(written_at, block, writer)
        if incident.is_in_flight:
            notes.append(f"{self._thread(incident.thread)} uses them at {spot(self._place)}, before the copy has ended")
            advice = "commit the copy and wait for its group, then pass a barrier, before using its bytes"
            return Finding(FindingKind.RACE, written_at, headline, tuple(notes), advice)
        if block == other_block:
            notes.append(f"{self._thread(user)} uses them at {spot(used_at)}, with no barrier between")
        else:
            notes.append(f"they are also used at {spot(used_at)}, {self._whereabouts(None, other_block, user)[0]}")
        advice = self._wording.add_barrier if is_shared else "use an atomic, or let only one of them use each element"
        return Finding(FindingKind.RACE, written_at, headline, tuple(notes), advice)

    def _out_of_bounds(self) -> _Description:
        incident, regions = self._incident, self._interpreter.regions
        region, offset = layout.split_address(incident.address)
        if region >= regions.size or regions["space"][region] == Space.UNMAPPED:
            is_null = incident.address >> 32 == 0
            where = "through a null pointer" if is_null else f"at {incident.address % 2**64:#x}, far from any buffer"
            return _Description(FindingKind.OUT_OF_BOUNDS, f"out of bounds: it {self._verb()} {where}")

        size = int(regions["size"][region])
        if offset < 0:
            outside = f"{counted(-offset, 'byte')} before its start"
        else:
            outside = f"{counted(offset + incident.bytes - size, 'byte')} past its end"
        headline = f"out of bounds: it {self._access()}, {outside}; it has {counted(size, 'byte')}"
        if size >= 2**20:
            headline += f" ({format_bytes(size)})"
        is_shared = regions["space"][region] == Space.SHARED
        is_dynamic = is_shared and self._interpreter.program.arrays[region - layout.FIRST_ARRAY_REGION].size is None
        return _Description(FindingKind.OUT_OF_BOUNDS, headline, self._wording.size_shared_memory if is_dynamic else "")

    def _offset(self) -> int:
        _, offset = layout.split_address(self._incident.address)
        return offset

    def _verb(self) -> str:
        return "writes" if self._incident.writes else "reads"

    def _access(self) -> str:
        at = f" at offset {self._offset():,}" if self._offset() >= 0 else ""
        return f"{self._verb()} {counted(self._incident.bytes, 'byte')}{at} of {self._memory_name()}"
