"""Special registers, as the thread that a lane plays would read them."""

from math import prod

from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import Value
from splicer.ir.ops import Type
from splicer.ir.ops.boundary import DynamicSharedSize, GridId, ThreadId, WarpId
from splicer.ptx.specials import GPU_NUMBERS


def special_value(build: GraphBuilder, name: str, shape: BlockShape | None) -> Value | None:
    """`shape` is the block's, if the body may rely on it."""
    register, _, letter = name.removeprefix("%").partition(".")
    if register == "laneid":
        return build.lane()
    if register == "warpid":
        return build.source(WarpId())
    if register == "dynamic_smem_size":
        return build.source(DynamicSharedSize())
    if name in GPU_NUMBERS:
        return build.constant(GPU_NUMBERS[name])
    if register.startswith("lanemask_"):
        return _lane_mask(build, register.removeprefix("lanemask_"))
    if letter not in ("x", "y", "z"):
        return None
    axis = "xyz".index(letter)
    if register == "tid":
        return _thread_id(build, axis, shape)
    return build.source(GridId(register, axis)) if register in ("ctaid", "nctaid", "ntid") else None


def _lane_mask(build: GraphBuilder, relation: str) -> Value:
    one = build.constant(1)
    own = build.library("shift_left", ["u32"], [one, build.lane()], Type.U32)
    if relation == "eq":
        return own
    first_above = own if relation in ("lt", "ge") else build.shift_left(own, 1)
    below = build.binary("sub", first_above, one)
    return below if relation in ("lt", "le") else build.invert(below)


def _thread_id(build: GraphBuilder, axis: int, shape: BlockShape | None) -> Value:
    if shape and axis == 0 and shape[0] == WARP_LANES:
        return build.lane()
    if shape and axis == 0 and shape[0] % WARP_LANES == 0:
        warp = build.source(ThreadId(axis, is_per_lane=False, is_warp=True))
        return build.binary("add", build.shift_left(warp, 5), build.lane())
    is_same_in_warp = shape is not None and prod(shape[:axis]) % WARP_LANES == 0
    return build.source(ThreadId(axis, is_per_lane=not is_same_in_warp))
