"""PTX's loads, stores, atomics and asynchronous copies. A hint about caches changes nothing that sim checks."""

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.bits import LOGIC
from lt_harness.sim.cuda.ptx.floats import narrowed, widened
from lt_harness.sim.cuda.ptx.parsing import TYPES
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step, shared_pointer
from lt_harness.sim.cuda.splicing import TypedValue
from lt_harness.sim.ir import Instruction, Operation, Predicate

_SHARED = ("shared", "shared::cta")
_SPACES = "global|local|const|shared|shared::cta"
_HINTS = r"ca|cg|cs|lu|cv|wb|wt|nc|L[12]::\w+"
_ORDERED = ("relaxed", "acquire", "release", "acq_rel")
_ACCESS = "|".join([_SPACES, _HINTS, *_ORDERED, "weak|volatile|mmio|cta|cluster|gpu|sys|v[248]"])
_UPDATES = ("add", "min", "max", "inc", "dec", "exch", "cas", *LOGIC)
_STAGING = "cp.async"


def _elements(step: Step, address: int, count: int) -> list[tuple[TypedValue, int]]:
    """Returns each element's pointer and alignment. The first must be aligned to the whole vector."""
    pointer = step.address(address, is_shared=step.has(*_SHARED))
    size = step.type.whole.bits // 8
    if count != int(step.choice(("v2", "v4", "v8"))[1:] or 1):
        raise step.unsupported()
    return [(step.code.offset(pointer, n * size), size if n else count * size) for n in range(count)]


def _load(step: Step) -> None:
    atomic, volatile = step.has(*_ORDERED), step.has("volatile", "cv")
    elements = _elements(step, 1, len(step.members(0)))
    of = step.type.whole
    step.write_all([step.code.load(of, *element, atomic=atomic, volatile=volatile) for element in elements])


def _store(step: Step) -> None:
    words = [step.value(member, step.type) for member in step.members(1)]
    for word, (pointer, alignment) in zip(words, _elements(step, 0, len(words)), strict=True):
        step.code.store(pointer, word, alignment, atomic=step.has(*_ORDERED), volatile=step.has("volatile"))


def _atomic(step: Step) -> None:
    """Like the prelude's atomics, it is a load and a store that sim never parts."""
    code = step.code
    address = int(step.name == "atom")  # `red` has no result
    words = [step.value(member, step.type) for member in step.members(address + 1)]
    elements = _elements(step, address, len(words))
    olds = []
    was_in_library, code.in_library = code.in_library, True
    for word, (pointer, alignment) in zip(words, elements, strict=True):
        olds.append(code.load(word.type, pointer, alignment, atomic=True))
        code.store(pointer, _updated(step, pointer, olds[-1], word), alignment, atomic=True)
    code.in_library = was_in_library
    if step.name == "atom":
        step.write_all(olds)


def _updated(step: Step, pointer: TypedValue, old: TypedValue, word: TypedValue) -> TypedValue:
    code, of, update = step.code, step.type, step.choice(_UPDATES)
    if of.is_float and update in ("add", "min", "max"):
        pairs = zip(widened(old, of), widened(word, of), strict=True)
        if update == "add":
            return narrowed([code.compute(Operation.FLOAT_ADD, *pair) for pair in pairs], of)
        return narrowed([code.math(f"f{update}", *pair) for pair in pairs], of)
    match update:
        case "add" if old.bits == 32:
            operands = [pointer.value, old.value, word.value]
            return code.add(Instruction(Operation.COUNT, "", ir.INT32, operands, ir.POINTER, signed=of.signed))
        case "add":
            return code.compute(Operation.ADD, old, word, is_users=True)
        case "min" | "max":
            predicate = Predicate.LESS if update == "min" else Predicate.GREATER
            return word.test(predicate, old, signed=of.signed).choose(word, old)
        case "inc":
            return old.test(Predicate.LESS, word).choose(old + 1, 0)
        case "dec":
            return (old.test(Predicate.EQUAL, 0) | old.test(Predicate.GREATER, word)).choose(word, old - 1)
        case "cas":
            return old.test(Predicate.EQUAL, word).choose(step.read(3), old)
        case "exch":
            return word
        case _ if update in LOGIC:
            return code.compute(LOGIC[update], old, word)
    raise step.unsupported()


def _convert_address(step: Step) -> None:
    address = step.read(1)
    if not step.has(*_SHARED):
        step.write(address)
    elif step.has("to"):
        step.write(address.converted(Operation.TO_SHARED, ir.INT64, is_users=True))
    else:
        step.write(shared_pointer(address))


def _is_shared(step: Step) -> None:
    address = step.read(1, TYPES["u64"]).converted(Operation.TO_SHARED, ir.INT64)
    step.write(address.test(Predicate.NOT_EQUAL, 0))


def _copy(to: TypedValue, source: TypedValue, length: TypedValue, alignment: int) -> None:
    operands = [to.value, source.value, length.value]
    to.code.add(Instruction(Operation.COPY, "", ir.VOID, operands, ir.POINTER, alignments=(alignment, alignment)))


def _start_copy(step: Step) -> None:
    """The bytes arrive at once, and are then marked as in flight until the thread waits for them."""
    code, size = step.code, step.constant(2)
    to, source = step.address(0, is_shared=True), step.address(1, is_shared=False)
    if size not in (4, 8, 16):
        raise step.unsupported()
    whole = length = code.constant(size)
    if len(step.operands) - step.has("L2::cache_hint") > 3:
        given = step.registers.get(step.operand(3).removeprefix("!"))
        is_predicate = given is not None and given.type == ir.BOOL and step.operand(3)[0] != "$"
        length = step.read(3, TYPES["pred"]).choose(whole.like(0), whole) if is_predicate else step.word(3)
    if length.constant != size:  # the rest is filled with zeros, and only `length` bytes are read
        staged = code.scratch(_STAGING)
        code.add(Instruction(Operation.FILL, "", ir.VOID, [staged.value, 0, size], ir.POINTER, alignments=(size,)))
        _copy(staged, source, length.at_most(size), size)
        source = staged
    _copy(to, source, whole, size)
    code.call(Operation.MARK_IN_FLIGHT, ir.VOID, to, whole)


def _commit(step: Step) -> None:
    step.code.call(Operation.COMMIT_COPIES, ir.VOID)


def _wait(step: Step) -> None:
    if step.name.endswith("wait_all"):
        _commit(step)
    step.code.call(Operation.AWAIT_COPIES, ir.VOID, step.word(0) if step.operands else step.code.constant(0))


def _fence(step: Step) -> None:
    """sim runs one thread at a time, so its memory is always in order."""


def _hint(step: Step) -> None:
    """A hint has no effect, and a prefetch may be given any address."""


RULES = {
    **dict.fromkeys(("ld", "ldu"), LoweringRule(_load, _ACCESS)),
    "st": LoweringRule(_store, _ACCESS),
    **dict.fromkeys(("atom", "red"), LoweringRule(_atomic, "|".join([_ACCESS, *_UPDATES, "noftz"]))),
    "cvta": LoweringRule(_convert_address, f"to|{_SPACES}"),
    "isspacep": LoweringRule(_is_shared, "|".join(_SHARED)),
    "cp.async": LoweringRule(_start_copy, f"{_SPACES}|{_HINTS}"),
    "cp.async.commit_group": LoweringRule(_commit),
    **dict.fromkeys(("cp.async.wait_group", "cp.async.wait_all"), LoweringRule(_wait)),
    "createpolicy": LoweringRule(lambda step: step.write(step.code.constant(0, ir.INT64)), ".*"),
    **dict.fromkeys(("fence", "membar"), LoweringRule(_fence, ".*")),
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority", "nanosleep", "pmevent"), LoweringRule(_hint, ".*")),
    **dict.fromkeys(("griddepcontrol", "setmaxnreg", "cp.async.bulk.prefetch"), LoweringRule(_hint, ".*")),
}
