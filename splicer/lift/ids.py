"""Special registers, as the thread that a lane plays would read them."""

from math import prod

from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.lift.graph import Value
from splicer.lift.operations import Operations
from splicer.support import limits

_LANE_MASKS = {
    "eq": "1u << {0}",
    "lt": "(1u << {0}) - 1",
    "le": "(2u << {0}) - 1",
    "gt": "-(2u << {0})",
    "ge": "-(1u << {0})",
}


def special_value(ops: Operations, name: str, shape: BlockShape | None) -> Value | None:
    """`shape` is the block's, if the body may rely on it."""
    register, _, letter = name.partition(".")
    if name == "%laneid":
        return ops.lane()
    if name.startswith("%lanemask_"):
        return ops.pure(_LANE_MASKS[name.removeprefix("%lanemask_")], [ops.lane()], "u32")
    if letter not in ("x", "y", "z"):
        return None
    axis = "xyz".index(letter)
    if register == "%tid":
        return _thread_id(ops, axis, shape)
    texts = {
        "%ctaid": f"__builtin_amdgcn_workgroup_id_{letter}()",
        "%nctaid": f"grid_blocks({axis})",
        "%ntid": f"block_threads({axis})",
    }
    return ops.source(texts[register]) if register in texts else None


def _thread_id(ops: Operations, axis: int, shape: BlockShape | None) -> Value:
    own = f"__builtin_amdgcn_workitem_id_{'xyz'[axis]}()"
    most = limits.BLOCK_THREADS.most - 1
    if shape and axis == 0 and shape[0] % WARP_LANES == 0:
        warp = ops.constant(0) if shape[0] == WARP_LANES else ops.source(f"uniform({own} >> 5)", most=most >> 5)
        return ops.binary("+", ops.shift_left(warp, 5), ops.lane())
    if shape and prod(shape[:axis]) % WARP_LANES == 0:
        return ops.source(f"uniform({own})", most=most)
    return ops.source(f"L::enter({own})", varies=True, most=most)
