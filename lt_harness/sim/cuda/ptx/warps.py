"""PTX's barriers, shuffles and votes."""

from lt_harness.sim import ir
from lt_harness.sim.cuda.ptx.bits import LOGIC
from lt_harness.sim.cuda.ptx.parsing import TYPES
from lt_harness.sim.cuda.ptx.steps import LoweringRule, Step
from lt_harness.sim.cuda.splicing import TypedValue
from lt_harness.sim.ir import Coordinate, Operation, Predicate

LANES = 32
_REDUCTIONS = {"add": Operation.ADD, "min": Operation.MINIMUM, "max": Operation.MAXIMUM, **LOGIC}


def shuffled(word: TypedValue, source_lane: TypedValue, mask: TypedValue | None = None) -> TypedValue:
    return word.code.call(Operation.SHUFFLE, word.type, mask or word.code.constant(-1), word, source_lane)


def _ballot(mask: TypedValue, vote: TypedValue) -> TypedValue:
    return mask.code.call(Operation.BALLOT, ir.INT32, mask, vote.resized(32))


def _barrier(step: Step) -> None:
    code = step.code
    if step.has("warp"):
        code.call(Operation.SYNC_WARP, ir.VOID, step.word(0))
    elif step.has("red"):
        _reducing_barrier(step)
    elif len(step.operands) == 1 and step.has("sync"):
        code.call(Operation.BARRIER, ir.INT32, code.constant(0))
    else:
        op = Operation.ARRIVE if step.has("arrive") else Operation.NAMED_BARRIER
        code.call(op, ir.VOID, step.word(0), step.word(1))


def _reducing_barrier(step: Step) -> None:
    if len(step.operands) != 3:
        raise step.unsupported()
    vote = step.read(2, TYPES["pred"])
    count = step.code.call(Operation.BARRIER, ir.INT32, (~vote if step.has("and") else vote).resized(32))
    predicate = Predicate.EQUAL if step.has("and") else Predicate.NOT_EQUAL
    step.write(count if step.has("popc") else count.test(predicate, 0))


def _shuffle(step: Step) -> None:
    word, given, bounds, mask = step.sources(4)
    lane, given = step.code.coordinate(Coordinate.LANE), given & 31
    segment = bounds >> 8 & 31
    first = lane & segment
    last = first | bounds & 31 & ~segment
    if step.has("up"):
        source = lane - given
    elif step.has("down"):
        source = lane + given
    else:
        source = lane ^ given if step.has("bfly") else first | given & ~segment
    in_range = source.test(Predicate.AT_LEAST if step.has("up") else Predicate.AT_MOST, last, signed=True)
    step.write_all([shuffled(word, in_range.choose(source, lane), mask), in_range])


def _vote(step: Step) -> None:
    vote, mask = step.read(1, TYPES["pred"]), step.word(2)
    if step.has("ballot"):
        step.write(_ballot(mask, vote))
    elif step.has("any"):
        step.write(_ballot(mask, vote).test(Predicate.NOT_EQUAL, 0))
    else:
        all_agree = _ballot(mask, ~vote).test(Predicate.EQUAL, 0)
        step.write(all_agree | _ballot(mask, vote).test(Predicate.EQUAL, 0) if step.has("uni") else all_agree)


def _require_whole_warp(step: Step, mask: TypedValue) -> None:
    present = _ballot(mask, mask.like(1))
    step.code.unsupported_if(present.test(Predicate.NOT_EQUAL, -1), f"{step.opcode} among a part of a warp")


def _reduce(step: Step) -> None:
    reduction = step.choice(_REDUCTIONS)
    if not reduction or step.type.is_float:
        raise step.unsupported()
    code, total = step.code, step.read(1)
    _require_whole_warp(step, step.word(2))
    lane = code.coordinate(Coordinate.LANE)
    for distance in (16, 8, 4, 2, 1):
        other = shuffled(total, lane ^ distance)
        total = code.compute(_REDUCTIONS[reduction], total, other, signed=step.type.signed, is_users=True)
    step.write(total)


def _match(step: Step) -> None:
    word, mask = step.read(1), step.word(2)
    _require_whole_warp(step, mask)
    equal = mask.like(0)
    for lane in range(LANES):
        equal = shuffled(word, mask.like(lane)).test(Predicate.EQUAL, word).resized(32) << lane | equal
    all_equal = equal.test(Predicate.EQUAL, -1)
    step.write_all([equal] if step.has("any") else [all_equal.choose(equal, 0), all_equal])


def _elect(step: Step) -> None:
    code, mask = step.code, step.word(1)
    leader = code.compute(Operation.TRAILING_ZEROS, _ballot(mask, mask.like(1)))
    step.write_all([leader, leader.test(Predicate.EQUAL, code.coordinate(Coordinate.LANE))])


RULES = {
    **dict.fromkeys(("bar", "barrier"), LoweringRule(_barrier, "cta|sync|arrive|aligned|warp|red|popc|and|or")),
    "shfl": LoweringRule(_shuffle, "sync|up|down|bfly|idx"),
    "vote": LoweringRule(_vote, "sync|all|any|uni|ballot"),
    "activemask": LoweringRule(lambda step: step.write(step.code.call(Operation.ACTIVE_LANES, ir.INT32))),
    "redux": LoweringRule(_reduce, "|".join(["sync", *_REDUCTIONS])),
    "match": LoweringRule(_match, "sync|any|all"),
    "elect": LoweringRule(_elect, "sync"),
}
