"""Many of the cases of tests/run/hardware/fragments.py as one kernel."""

import numpy as np

from splicer.launch import Buffer, Launch, Pointer, Scalar
from tests.run.hardware.fragments import PART, Case

TRIALS = 6  # the later ones make NaNs, whose bits are the vendor's affair
_FINITE = 0xBF  # in every byte, this leaves no float infinite


def one_kernel(cases):
    """One after another, each on its own part of the two buffers."""
    head = Case("", (), version="8.8").text.removesuffix("ret;\n}\n")
    lines = [".reg .pred is_second;", ".reg .b32 zero;", "setp.ge.u32 is_second, block, 3;", "mov.u32 zero, stride;"]
    for case in cases:
        lines += [f"add.u32 stride, zero, {case.stride};", *case.lines, "bar.sync 0;"]
        lines += [f"add.u64 {name}, {name}, {TRIALS * PART};" for name in ("from", "to", "own_from", "own_to")]
    return head + "\n".join([*lines, "ret;", "}", ""])


def launch_of(cases):
    operands = np.array([case.operands()[:TRIALS] & (0xFF if case.rows else _FINITE) for case in cases])
    buffers = {"in": Buffer.of(operands.tobytes()), "out": Buffer(operands.size)}
    params = ({0: Pointer("in")}, {0: Pointer("out")}, {0: Scalar("u32", 0)})
    return Launch("k", (TRIALS, 1, 1), (32, 1, 1), 0, buffers, params=params)
