"""A launch for the int8 `wmma` GEMM of CUTLASS in cuBLASLt: d[M, N] = a[M, K] times the transpose of b[N, K]."""

import numpy as np

from tests.wheels import CUBLASLT

M, N, K = 60, 104, 96  # one block, with partial tiles on both edges
_NAME = "cutlass_80_wmma_tensorop_i161616gemm_s8_forwardCompat_128x128_32x2_tn_align4"
ENTRY = f"_ZN7cutlass7Kernel2I{len(_NAME)}{_NAME}EEvNT_6ParamsE"
_DEPTH = 32  # of a trip
_PASS_ROWS = 16  # by which each pass of the epilogue moves on


def ptx():
    return CUBLASLT.module(90)


def factors():
    random = np.random.default_rng(1)
    return [random.integers(-128, 128, (rows, K)).astype("i1") for rows in (M, N)]


def product():
    a, b = factors()
    return a.astype("<i4") @ b.astype("<i4").T


def write_launch(folder):
    for name, factor in zip("ab", factors(), strict=True):
        factor.tofile(folder / f"{name}.bin")
    head = f"entry = '{ENTRY}'\ngrid = [1, 1, 1]\nblock = [256, 1, 1]\nshared = 34816\n"
    buffers = f"[buffers]\na.file = 'a.bin'\nb.file = 'b.bin'\nd.size = {4 * M * N}\n"
    fields = "".join(f"{offset} = {{ {value} }}\n" for offset, value in _fields().items())
    (folder / "launch.toml").write_text(f"{head}{buffers}[[params]]\n{fields}")
    return folder / "launch.toml"


def _fields():
    """By their offsets in the one parameter."""
    fields = {4 * index: f"u32 = {number}" for index, number in enumerate([M, N, K, 1, 1, 1])}
    fields[36] = f"u32 = {K}"
    for start in (56, 88):  # a's steps in bytes, then b's
        for offset, step in ((0, K), (16, _DEPTH), (24, _DEPTH)):
            fields[start + offset] = f"s64 = {step}"
    for start in (120, 184):  # c's, then d's
        for offset, rows in ((0, 1), (8, 1), (32, _PASS_ROWS)):
            fields[start + offset] = f"s64 = {rows * 4 * N}"
    fields[280] = "s32 = 1"  # alpha
    for index, buffer in enumerate("abdd"):
        fields[304 + 8 * index] = f"buffer = '{buffer}'"
    return fields
