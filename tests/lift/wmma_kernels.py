"""Launches for the kernels of tests/data/wmma, which all take two inputs, an output and the matrices' size."""

from splicer.launch import Buffer, Fill, Launch, Pointer, Scalar
from tests.helpers import DATA

PTX = DATA / "wmma" / "kernels.ptx"
SIZE = 128
# The inputs' type, and the grid.
KERNELS = {
    "direct_f16": ("f16", (4, 4)),
    "direct_bf16": ("bf16", (4, 4)),
    "direct_s8": ("u8", (4, 4)),
    "direct_s8_turned": ("u8", (4, 4)),
    "direct_wide": ("f16", (8, 2)),
    "staged_f16": ("f16", (2, 2)),
    "staged_bf16": ("bf16", (2, 2)),
    "staged_u8": ("u8", (2, 2)),
    "staged_halves": ("f16", (2, 2)),
    "staged_single": ("f16", (4, 4)),
    "layers": ("f16", (2, 2)),
    "chained": ("f16", (2, 2)),
    "strided_tf32": ("f32", (2, 2)),
}
GEMMS = [name for name in KERNELS if name.startswith(("direct", "staged"))]


def launch_of(entry):
    kind, grid = KERNELS[entry]
    spread = {} if kind == "u8" else {"std": 1}
    buffers = {name: Buffer(4 * SIZE**2, fills=(Fill(kind, seed, **spread),)) for seed, name in enumerate("ab")}
    buffers["d"] = Buffer(4 * SIZE**2)
    params = (*({0: Pointer(name)} for name in buffers), {0: Scalar("u32", SIZE)})
    return Launch(entry, (*grid, 1), (64, 2, 1), 32 * 72 * 2, buffers, params=params)
