"""How a cold build's time grows with the kernel: a perceptron of many narrow layers, and one of ten times as many.

python -m benchmarks.scaling [--mma 400] [--target gfx1201]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from splicer.support.gpus import DEFAULT_GPU

_START = """.version 8.7
.target sm_89
.address_size 64
.visible .entry k(.param .u64 weights, .param .u64 data) .reqntid 32
{
.reg .b16 l, h;
.reg .b32 t, a<4>, b<8>, d<8>;
.reg .b64 w, x, own;
ld.param.u64 w, [weights]; ld.param.u64 x, [data];
mov.u32 t, %laneid; mul.wide.u32 own, t, 16; add.u64 w, w, own; add.u64 x, x, own;
mov.u32 t, %ctaid.x; mad.wide.u32 x, t, 512, x;
ld.global.v4.u32 {a0, a1, a2, a3}, [x];
"""
_MMA = "mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16"
_MMA_IN_A_LAYER = 4


def layer(number: int) -> list[str]:
    """16 x 32 codes times 32 x 32 weights, rectified and quantised again."""
    lines = [
        f"ld.global.v4.u32 {{b0, b1, b2, b3}}, [w+{1024 * number}];",
        f"ld.global.v4.u32 {{b4, b5, b6, b7}}, [w+{1024 * number + 512}];",
    ]
    for word in range(0, 8, 2):
        lines.append(f"{_MMA} {{d{word}, d{word + 1}}}, {{a0, a1, a2, a3}}, {{b{word}, b{word + 1}}}, {{0, 0}};")
    for word, low in enumerate((0, 1, 4, 5)):
        convert = "cvt.rn.satfinite.relu.e4m3x2.f16x2"
        lines.append(f"{convert} l, d{low}; {convert} h, d{low + 2}; mov.b32 a{word}, {{l, h}};")
    return lines


def build_seconds(mma: int, target: str) -> float:
    """CPU time, child processes included."""
    lines = [_START]
    for number in range(mma // _MMA_IN_A_LAYER):
        lines += layer(number)
    lines.append("st.global.v4.u32 [x], {a0, a1, a2, a3};\nret;\n}\n")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text("\n".join(lines))
        Path(folder, "k.toml").write_text(
            "format = 1\n[kernel]\nentry = 'k'\nfile = 'k.ptx'\n[[cut]]\nname = 'all'\nwhole = true\n"
        )
        before = _children_seconds()
        command = [sys.executable, "-m", "splicer", "build", "k.toml", "--target", target]
        environment = os.environ | {"SPLICE_CACHE_DIR": str(Path(folder, "cache"))}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return _children_seconds() - before


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mma", type=int, default=400)
    parser.add_argument("--target", default=DEFAULT_GPU)
    chosen = parser.parse_args()
    small, large = (build_seconds(mma, chosen.target) for mma in (chosen.mma, 10 * chosen.mma))
    print(f"{chosen.mma:,} mma: {small:.1f} s; {10 * chosen.mma:,} mma: {large:.1f} s; {large / small:.1f} times")


if __name__ == "__main__":
    main()
