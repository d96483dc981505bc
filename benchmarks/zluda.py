"""A kernel that stock ZLUDA takes unchanged, beside its spliced forms, all run on the RDNA executor.

    python -m benchmarks.zluda path/to/zoc

The kernel is a two-layer f16 network on 32 rows of 64 features: 128 mma in one wave. Cycles are modelled, not timed.
"""

import argparse
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from splicer.analysis.kernel import Kernel
from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.launch import Buffer, Launch, Pointer
from splicer.ptx import read_module
from splicer.run import Options, execute
from splicer.run.rdna.code_object import parse_code_object
from splicer.support.gpus import Gpu

ROW_TILES, DEPTH_TILES, COLUMN_TILES = range(2), range(4), range(8)
HEAD = """.version 8.7
.target sm_89
.address_size 64
.visible .entry network(.param .u64 input, .param .u64 weights, .param .u64 output) .maxntid 32, 1, 1
{
.reg .b32 lane; .reg .b64 x, w, y; .reg .b32 a<64>; .reg .b32 b<128>; .reg .f32 c<128>;
mov.u32 lane, %tid.x;
ld.param.u64 x, [input]; mad.wide.u32 x, lane, 16, x;
ld.param.u64 w, [weights]; mad.wide.u32 w, lane, 8, w;
ld.param.u64 y, [output]; mad.wide.u32 y, lane, 16, y;
"""
FORMS = {
    "ZLUDA's own output": None,
    "the phases cut, gathering fragments": "phases = [1, {last}]\nbody = 'gather'",
    "the phases cut": "phases = [1, {last}]",
    "the whole entry cut, without ZLUDA": "whole = true",
}


def registers(letter, first, count):
    return "{" + ", ".join(f"{letter}{first + i}" for i in range(count)) + "}"


def layer(number):
    """Its operands lie in memory in the order of their fragments."""
    for depth, row, column in product(DEPTH_TILES, ROW_TILES, COLUMN_TILES):
        tile = 32 * number + 8 * depth + column
        right = registers("b", 2 * tile, 2)
        if row == 0:
            yield f"ld.global.v2.b32 {right}, [w+{256 * tile}];"
        sums = registers("c", 64 * number + 32 * row + 4 * column, 4)
        left = registers("a", 32 * number + 16 * row + 4 * depth, 4)
        start = sums if depth else "{0f00000000, 0f00000000, 0f00000000, 0f00000000}"
        yield f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {sums}, {left}, {right}, {start};"


def network():
    lines = [f"ld.global.v4.b32 {registers('a', 4 * tile, 4)}, [x+{512 * tile}];" for tile in range(8)]
    lines += layer(0)
    lines += [f"cvt.rn.relu.f16x2.f32 a{32 + word}, c{2 * word + 1}, c{2 * word};" for word in range(32)]
    lines += layer(1)
    lines += [f"st.global.v4.f32 [y+{512 * tile}], {registers('c', 64 + 4 * tile, 4)};" for tile in range(16)]
    return HEAD + "\n".join([*lines, "ret;", "}", ""])


def exact_launch():
    """Small whole numbers, so that every order of adding gives the same sums."""
    random = np.random.default_rng(0)
    rows, weights = (random.integers(-2, 3, count).astype(np.float16).tobytes() for count in (2048, 8192))
    buffers = {"input": Buffer.of(rows), "weights": Buffer.of(weights), "output": Buffer(8192)}
    return Launch("network", (1, 1, 1), (32, 1, 1), 0, buffers, params=tuple({0: Pointer(name)} for name in buffers))


def code_object(folder, zoc, target, cut):
    if cut is None:
        subprocess.run([zoc, "--arch", target, folder / "network.ptx"], check=True, capture_output=True)
        return (folder / "network.elf").read_bytes()
    cut = cut.format(last=len(Kernel(read_module(folder / "network.ptx").entry("network")).phases))
    recipe = folder / "network.toml"
    recipe.write_text(f"format = 1\n[kernel]\nentry = 'network'\nfile = 'network.ptx'\n[[cut]]\nname = 'layers'\n{cut}")
    options = BuildOptions(target, zluda=None if "whole" in cut else zoc)
    return prepare(load_plan(recipe, launch=exact_launch()), options).code_object


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoc")
    zoc = parser.parse_args().zoc
    print("| Target | Form | Instructions | Cycles | WMMAs | LDS permutes | Scratch bytes |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "network.ptx").write_text(network())
        for target, (form, cut) in product(("gfx1201", "gfx1100"), FORMS.items()):
            code = parse_code_object(code_object(folder, zoc, target, cut), form)
            sides = read_module(folder / "network.ptx"), code
            original, outcome = (execute(side, exact_launch(), Options(gpu=Gpu.named(target))) for side in sides)
            values = [each.memory["output"].view(np.float32) for each in (original, outcome)]
            error = np.abs(values[0] - values[1]).max() / np.abs(values[0]).max()
            assert error < 1e-5, f"{form} gives other results on {target}"
            runs = outcome.cost.runs_by_opcode
            wmma, permutes = (sum(runs[op] for op in runs if part in op) for part in ("wmma", "ds_bpermute"))
            figures = (
                outcome.cost.instructions,
                outcome.cost.cycles,
                wmma,
                permutes,
                code.entry("network").scratch_bytes,
            )
            print(f"| {target} | {form} | {' | '.join(f'{figure:,}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
