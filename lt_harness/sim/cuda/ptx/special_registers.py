"""PTX's special registers, such as %laneid."""

from collections.abc import Callable

from lt_harness.sim import ir
from lt_harness.sim.cuda.splicing import Splicer, TypedValue
from lt_harness.sim.ir import Coordinate, Unsupported

_FIRST_AXES = {
    "%tid": Coordinate.THREAD_X,
    "%ctaid": Coordinate.BLOCK_X,
    "%ntid": Coordinate.BLOCK_SIZE_X,
    "%nctaid": Coordinate.GRID_SIZE_X,
}
_COORDINATES = {
    "%laneid": Coordinate.LANE,
    **{f"{name}.{axis}": Coordinate(x + n) for name, x in _FIRST_AXES.items() for n, axis in enumerate("xyz")},
}
_LANE_MASKS: dict[str, Callable[[TypedValue], TypedValue]] = {
    "%lanemask_eq": lambda own: own,
    "%lanemask_lt": lambda own: own - 1,
    "%lanemask_le": lambda own: own - 1 | own,
    "%lanemask_ge": lambda own: ~(own - 1),
    "%lanemask_gt": lambda own: ~(own - 1 | own),
}
# These depend on the time, or on where the card happens to run the block.
_UNKNOWN = "%smid %nsmid %nwarpid %gridid %clock %clock_hi %clock64 %globaltimer %globaltimer_lo %globaltimer_hi"


def special_register(code: Splicer, name: str) -> TypedValue:
    if name in _COORDINATES:
        return code.coordinate(_COORDINATES[name])
    if name in _LANE_MASKS:
        return _LANE_MASKS[name](code.constant(1) << code.coordinate(Coordinate.LANE))
    if name == "%warpid":
        x, y, z = (code.coordinate(Coordinate(Coordinate.THREAD_X + axis)) for axis in range(3))
        width, height = code.coordinate(Coordinate.BLOCK_SIZE_X), code.coordinate(Coordinate.BLOCK_SIZE_Y)
        return (z * height + y) * width + x >> 5
    if name == "WARP_SZ":
        return code.constant(32)
    if name in _UNKNOWN.split():
        return code.unknown(code.constant(0, ir.INT64), f"the PTX register {name}")
    raise Unsupported(f"the PTX operand {name}")
