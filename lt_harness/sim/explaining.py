"""Puts into words why the engine stopped. Where a wrong integer was the cause, the finding is about that."""

from lt_harness.model.places import SILENCER, Place, spot
from lt_harness.sim.engine import layout
from lt_harness.sim.engine.interpreter import Interpreter
from lt_harness.sim.engine.layout import Cause, Flag, Incident, Op, Space, Stop
from lt_harness.sim.findings import Finding
from lt_harness.sim.launches import index_of
from lt_harness.sim.program import SHORT_MASK, Site
from lt_harness.units import counted, format_bytes

_SYMBOLS = {Op.ADD: "+", Op.SUB: "-", Op.MUL: "*", Op.SHL: "<<", Op.SDIV: "/"}
_IF_DELIBERATE = f"; if it is deliberate, put `// {SILENCER}` on the line"
_ARRIVALS = {
    Stop.AT_BRANCH: "makes a comparison at {} come out wrong",
    Stop.AT_OUTPUT: "is stored in global memory at {}",
    Stop.AT_FLOAT: "is converted to a float at {}",
    Stop.AT_REDUCTION: "is reduced to a range at {}",
}


def explain(interpreter: Interpreter, incident: Incident) -> list[Finding]:
    return _Explanation(interpreter, incident).findings()


class _Explanation:
    def __init__(self, interpreter: Interpreter, incident: Incident) -> None:
        self._interpreter, self._incident, self._sites = interpreter, incident, interpreter.program.sites
        self._stop, self._place = Stop(incident.stop), self._sites[incident.site].place

    def findings(self) -> list[Finding]:
        cause = Cause(self._incident.origin.cause)
        if cause is Cause.NO_CAUSE:
            return [self._fault()]
        if self._incident.suspected:
            return [self._fault(), self._root_cause(cause, "this may be what led to the fault above")]
        return [self._root_cause(cause, self._consequence())]

    def _where(self, block: int, thread: int) -> str:
        launch = self._interpreter.launch
        return f"block {index_of(block, launch.grid)}, thread {index_of(thread, launch.block)}"

    def _notes(self, place: Place | None, block: int, thread: int) -> list[str]:
        notes = [f"in {self._where(block, thread)}"]
        while place and (place := place.caller):
            notes.append(f"called from {spot(place)}")
        return notes

    def _origin_site(self) -> Site:
        """A change of sign is no instruction. Unless a variable marks it, it goes with the expression converted."""
        parting = self._incident.origin
        site = self._sites[int(parting.site)]
        if (
            parting.cause == Cause.SIGN_CHANGE
            and parting.b
            and not site.message
            and not self._sites[parting.b].variable
        ):
            return self._sites[int(parting.b)]
        return site

    def _root_cause(self, cause: Cause, consequence: str) -> Finding:
        parting, site = self._incident.origin, self._origin_site()
        kind, headline, advice = self._describe(cause)
        is_projection = cause is Cause.COUNTER and self._stop is Stop.NOWHERE
        notes = [] if is_projection else self._notes(site.place, parting.block, parting.thread)
        return Finding(kind, site.place, headline, (*notes, *filter(None, [consequence])), advice)

    def _describe(self, cause: Cause) -> tuple[str, str, str]:
        parting, site = self._incident.origin, self._sites[self._incident.origin.site]
        step = self._interpreter.code[parting.site]
        bits, is_signed = int(step["bits"]), bool(step["flags"] & Flag.SIGNED.value)
        variable, of = site.variable, f"{'' if is_signed else 'u'}int{bits}"
        held_in = f"`{variable.name}` ({variable.type_name}, {spot(variable.place)})" if variable else ""
        if cause is Cause.COUNTER:
            counter = self._name(self._incident.address)
            of, advice = "float32 exactly" if step["extra"] else of, "count in unsigned long long"
            if self._stop is Stop.NOWHERE:
                going_by = f"going by {self._incident.blocks_tallied:,} blocks, the counter in {counter}"
                return (
                    "counter-overflow",
                    f"{going_by} will reach about {parting.ideal:,}, which does not fit {of}",
                    advice,
                )
            sum_ = f"{parting.a:,} + {parting.b:,} is {parting.ideal:,}"
            return "counter-overflow", f"the counter in {counter} overflows: {sum_}, which does not fit {of}", advice
        if cause is Cause.ROUNDING:
            headline = f"the integer {parting.ideal:,} is rounded to {parting.result:,} in a float{bits}"
            return "float-index", headline, f"keep the index in an integer type{_IF_DELIBERATE}"
        if cause in (Cause.NARROWING, Cause.SIGN_CHANGE):
            of = (
                f"{bits} bits"
                if cause is Cause.NARROWING
                else f"int{(parting.ideal - parting.result).bit_length() - 1}"
            )
            target = held_in if cause is Cause.NARROWING else site.message and f"`{site.message}`"
            headline = f"narrowing: {parting.ideal:,} does not fit {of} and becomes {parting.result:,}"
            target = site.message if site.message == SHORT_MASK else target
            return "narrowing", headline, f"widen {target or 'the type that receives it'} to int64_t{_IF_DELIBERATE}"
        a, b, result = (value if is_signed else value % 2**bits for value in (parting.a, parting.b, parting.result))
        symbol = _SYMBOLS.get(Op(step["op"]), "and")
        ideal = {"+": a + b, "-": a - b, "*": a * b}.get(symbol, parting.ideal)
        told = f"{a:,} {symbol} {b:,} is {ideal:,}, which does not fit {of} and becomes {result:,}"
        if cause is Cause.WRAP and parting.ideal < 0 and symbol in "+-":
            cause, told = Cause.UNDERFLOW, f"it goes below zero, to {parting.ideal:,}, which does not fit {of}"
        if cause is Cause.UNDERFLOW:
            return "unsigned-wrap", f"unsigned wrap: {told}", "compare before subtracting, or use a signed type"
        is_narrow = variable is not None and variable.bits < 64
        advice = f"cast an operand to int64_t before the `{symbol}`" + (f", and widen {held_in}" if is_narrow else "")
        if cause is Cause.OVERFLOW:
            return "signed-overflow", f"signed overflow: {told}", advice
        return "unsigned-wrap", f"{'lost bits' if symbol == '<<' else 'unsigned wrap'}: {told}", advice + _IF_DELIBERATE

    def _consequence(self) -> str:
        if self._stop is Stop.NOWHERE or self._incident.origin.cause == Cause.COUNTER:
            return ""
        if self._stop in _ARRIVALS:
            return "the result " + _ARRIVALS[self._stop].format(spot(self._place))
        if self._stop is Stop.AT_ADDRESS:
            if not self._incident.bytes:
                return f"the result is the length of a copy at {spot(self._place)}"
            meant = (
                layout.split_address(self._incident.true_address)[1] - layout.split_address(self._incident.address)[1]
            )
            return (
                f"as a result, {spot(self._place)} {self._access()}, {counted(abs(meant), 'byte')} from where it should"
            )
        return f"as a result, at {spot(self._place)}: {self._fault().headline}"

    def _fault(self) -> Finding:
        incident, stop = self._incident, self._stop
        notes = tuple(self._notes(self._place, incident.block, incident.thread))
        threads = self._interpreter.launch.threads_per_block
        other = f"thread {index_of(incident.other_thread, self._interpreter.launch.block)}"
        if stop is Stop.OUT_OF_BOUNDS:
            return Finding("out-of-bounds", self._place, *self._out_of_bounds(notes))
        if stop is Stop.MISALIGNED:
            headline = f"misaligned access: it {self._access()}, which is not a multiple of {incident.alignment}"
            return Finding(
                "misaligned",
                self._place,
                headline,
                notes,
                f"round the offset to {incident.alignment} bytes, or use a narrower type",
            )
        if stop is Stop.READ_ONLY:
            advice = 'write elsewhere, or give the tensor role = "inout" if the kernel works in place'
            return Finding("input-written", self._place, f"it {self._access()}, which is an input", notes, advice)
        if stop is Stop.OUTSIDE_VIEW:
            headline = f"out of bounds: it {self._access()}, between the elements of that view"
            return Finding(
                "out-of-bounds", self._place, headline, notes, "step by the view's strides, not by its shape"
            )
        if stop is Stop.RACE:
            return self._race()
        if stop is Stop.DIVERGENCE:
            fate = (
                "has returned"
                if incident.other_site < 0
                else f"waits at {spot(self._sites[incident.other_site].place)}"
            )
            headline = f"only {incident.threads_arrived} of the block's {threads} threads reach this barrier"
            return Finding(
                "barrier",
                self._place,
                headline,
                (*notes, f"{other} {fate}"),
                "let every thread reach it, and guard the work instead",
            )
        if stop is Stop.DEADLOCK:
            headline = "this warp operation waits for lanes of its mask that never reach it"
            return Finding("barrier", self._place, headline, notes, "pass the mask of the lanes that take part")
        if stop is Stop.TRAPPED:
            return Finding("trap", self._place, f"the kernel stopped: {self._sites[incident.site].message}", notes)
        reason = (
            "it has come back to an earlier state"
            if stop is Stop.ENDLESS
            else "it outlasts the step budget on small tensors"
        )
        return Finding("endless-loop", self._place, f"this loop does not end: {reason}", notes)

    def _race(self) -> Finding:
        """At the line that writes."""
        incident, other_place = self._incident, self._sites[self._incident.other_site].place
        accesses = [(incident.thread, self._place), (incident.other_thread, other_place)]
        (writer, written_at), (user, used_at) = accesses if incident.writes else accesses[::-1]
        offset = layout.split_address(incident.address)[1]
        headline = f"shared-memory race on the bytes at offset {offset:,} of {self._name(incident.address)}"
        thread = index_of(user, self._interpreter.launch.block)
        note = f"thread {thread} uses them at {spot(used_at)}, with no barrier between"
        advice = "put __syncthreads() between the two, or __syncwarp() if they are in one warp"
        return Finding("race", written_at, headline, (*self._notes(written_at, incident.block, writer), note), advice)

    def _out_of_bounds(self, notes: tuple[str, ...]) -> tuple[str, tuple[str, ...], str]:
        incident = self._incident
        region, offset = layout.split_address(incident.address)
        space, size = (
            self._interpreter.regions[["space", "size"]][region] if region < self._interpreter.regions.size else (0, 0)
        )
        if space == Space.UNMAPPED:
            where = (
                "through a null pointer"
                if not incident.address >> 32
                else f"at {incident.address % 2**64:#x}, far from any buffer"
            )
            return f"out of bounds: it {'writes' if incident.writes else 'reads'} {where}", notes, ""
        outside = (
            f"{counted(-offset, 'byte')} before its start"
            if offset < 0
            else f"{counted(offset + incident.bytes - size, 'byte')} past its end"
        )
        headline = f"out of bounds: it {self._access()}, {outside}; it has {counted(size, 'byte')}"
        is_dynamic = space == Space.SHARED and self._interpreter.program.arrays[region - 1].size is None
        advice = "size the launch's dynamic shared memory by the types that the kernel keeps there, index_t included"
        return headline + (f" ({format_bytes(size)})" if size >= 2**20 else ""), notes, advice if is_dynamic else ""

    def _access(self) -> str:
        incident = self._incident
        offset = layout.split_address(incident.address)[1]
        verb = "writes" if incident.writes else "reads"
        place = f" at offset {offset:,}" if offset >= 0 else ""
        return f"{verb} {counted(incident.bytes, 'byte')}{place} of {self._name(incident.address)}"

    def _name(self, address: int) -> str:
        region, arrays = layout.split_address(address)[0], self._interpreter.program.arrays
        if 0 < region <= len(arrays):
            space = {Space.SHARED: "shared", Space.LOCAL: "local"}.get(arrays[region - 1].space, "global")
            return f"the {space} array `{arrays[region - 1].name}`"
        return next(
            (f"`{each.name}`" for each in self._interpreter.arguments if each.buffer.region == region), "no buffer"
        )
