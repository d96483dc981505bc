"""Compiling and running the kernels of probes.hip, on inputs that are the same everywhere."""

import random
from functools import cache
from pathlib import Path

import numpy as np

from splicer.launch import Buffer, Launch, Pointer
from splicer.numerics.formats import FORMATS, encode
from splicer.ptx import parse_module
from splicer.retarget import Flavor, retarget
from splicer.run import execute
from splicer.run.interface import Options
from splicer.support.cache import cached, digest
from splicer.toolchain.zig import run_zig

FLAGS = "-x hip -std=c++20 --offload-device-only -fgpu-rdc -nogpuinc -nogpulib -nostdinc -O2 -ffp-contract=off"
WMMA_KINDS = {
    "gfx1100": ("f16", "bf16"),
    "gfx1201": ("f16", "bf16", "fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"),
}


def compile_hip(source, gpu="gfx1201", *more):
    arguments = [*FLAGS.split(), f"--offload-arch={gpu}", *more, "-emit-llvm", "-c", "a.hip", "-o", "a.bc"]
    return cached(
        "tests", digest(source, *arguments), lambda: run_zig("clang", arguments, {"a.hip": source}, ["a.bc"])[0]
    )


@cache
def module(gpu="gfx1201", flavor=Flavor.CPU):
    return parse_module(retarget(compile_hip(Path(__file__).with_name("probes.hip").read_text(), gpu), flavor).ptx)


def launch(name, x):
    buffers = {"in": Buffer.of(x.astype("<u4").tobytes()), "out": Buffer(len(x) * 32)}
    return Launch(name, (len(x) // 64, 1, 1), (64, 1, 1), 0, buffers, params=({0: Pointer("in")}, {0: Pointer("out")}))


def run(name, x, gpu="gfx1201", flavor=Flavor.CPU):
    """`x` has 24 words for each thread; the result has 8."""
    return execute(module(gpu, flavor), launch(name, x), Options()).memory["out"].view("<u4").reshape(-1, 8)


def words(threads=256, seed=1):
    x = np.frombuffer(random.Random(seed).randbytes(threads * 96), "<u4").reshape(threads, 24).copy()
    x[:, 23] |= 1
    return x


def partly_active():
    """Two full warps, then six in which about a third of the lanes sit out."""
    x = words()
    x[64:, 23] *= x[64:, 22] % 3 != 0
    return x


def every_half():
    x = np.ones((1 << 16, 24), "<u4")
    x[:, 0] = np.arange(1 << 16)
    return x


def edge_floats():
    """Every f32 whose low half is 0, and its neighbours: all of FP8's ties and both sides of each."""
    x = every_half() << 16
    x[:, 1:4] = words(1 << 16)[:, :3]
    x[:, 1] = x[:, 0] + (x[:, 1] & 2) - 1
    return x


def special_floats():
    x = words(4096)
    specials = np.array([0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFF800001, 0x3F800000, 0x477FF000], "<u4")
    halves = np.array([0, 0x8000, 1, 0x7C00, 0xFC00, 0x7E00, 0xFC01], "<u4")
    x[:2048, :3] = specials[x[:2048, 8:11] % 9]
    x[:2048, 4:6] = halves[x[:2048, 11:13] % 7] << 16 | halves[x[:2048, 13:15] % 7]
    x[3072:, :3] = x[3072:, :3] & 0x87FFFFFF | 0x38000000  # within the range of f16
    return x


def wmma_types(kind):
    names = [{"fp8": "e4m3", "bf8": "e5m2"}.get(name, name) for name in kind.split("_")]
    return names[0], names[-1]


def wmma_operands(gpu, kind):
    """Eight warps: moderate values, then finite ones of every size, then any bits at all."""
    x = words()
    for first, name in zip((0, 8), wmma_types(kind) if kind != "iu8" else (), strict=False):
        form = FORMATS[name]
        codes = x[:, first : first + 8].copy().view(form.dtype)
        codes[:64] = encode((codes[:64] % 201 - 100.0) / 32, name)
        codes[64:192][codes[64:192] & form.nan > form.largest] = 0
        if name == "bf16":
            codes[64:192] = codes[64:192] & 0x9FFF | 0x2000
        x[:, first : first + 8] = codes.view("<u4")
    x[:128, 16:] = x[:128, 16:] & 0x87FFFFFF | 0x38000000
    if gpu == "gfx1100":  # both halves of the wave hold the whole of A and B
        x.reshape(-1, 2, 16, 24)[:, 1, :, :16] = x.reshape(-1, 2, 16, 24)[:, 0, :, :16]
    return x


def full_warp_cases():
    """(gpu, probe, inputs) for everything that an NVIDIA GPU can run too."""
    lanes = ("dpp_keep", "dpp_zero", "dpp_masked_keep", "dpp_masked_zero", "permutes", "swizzles", "scalars")
    yield from (("gfx1201", name, words()) for name in (*lanes, "bytes", "memory"))
    yield "gfx1201", "functions_f32", edge_floats()
    yield "gfx1201", "functions_f16", every_half()
    yield "gfx1201", "fp8", edge_floats()
    yield "gfx1201", "floats", special_floats()
    for gpu, kinds in WMMA_KINDS.items():
        yield from ((gpu, f"wmma_{kind}", wmma_operands(gpu, kind)) for kind in (*kinds, "iu8"))
        yield from ((gpu, f"narrow_wmma_{kind}", wmma_operands(gpu, kind)) for kind in ("f16", "bf16"))
