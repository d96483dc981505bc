"""Special registers. Clocks and counters are left out: no run could repeat them."""

from collections.abc import Callable
from typing import Any

from splicer.launch import Launch

BLOCK_INDICES = ("%ctaid.x", "%ctaid.y", "%ctaid.z")

# Those that are the same in every block, from the launch and an array of threads' numbers.
PER_THREAD: dict[str, Callable[[Launch, Any], Any]] = {
    "%tid.x": lambda launch, thread: thread % launch.block[0],
    "%tid.y": lambda launch, thread: thread // launch.block[0] % launch.block[1],
    "%tid.z": lambda launch, thread: thread // (launch.block[0] * launch.block[1]),
    "%ntid.x": lambda launch, _: launch.block[0],
    "%ntid.y": lambda launch, _: launch.block[1],
    "%ntid.z": lambda launch, _: launch.block[2],
    "%nctaid.x": lambda launch, _: launch.grid[0],
    "%nctaid.y": lambda launch, _: launch.grid[1],
    "%nctaid.z": lambda launch, _: launch.grid[2],
    "%laneid": lambda _, thread: thread % 32,
    "%warpid": lambda _, thread: thread // 32,
    "%lanemask_eq": lambda _, thread: 1 << thread % 32,
    "%lanemask_lt": lambda _, thread: (1 << thread % 32) - 1,
    "%lanemask_le": lambda _, thread: (2 << thread % 32) - 1,
    "%lanemask_ge": lambda _, thread: (1 << 32) - (1 << thread % 32),
    "%lanemask_gt": lambda _, thread: (1 << 32) - (2 << thread % 32),
    "%dynamic_smem_size": lambda launch, _: launch.shared,
}
