"""Arithmetic that no instruction probe reaches, against NumPy and Python's integers."""

import numpy as np
import pytest

from tests.run.rdna.assembly import GPUS, results, run

pytestmark = pytest.mark.slow

THREADS = 256
KEEPING_SUBNORMALS = ".amdhsa_float_denorm_mode_32 3"
RANDOM = np.random.default_rng(7)
A, B, C = RANDOM.integers(0, 1 << 32, (3, THREADS))
X, Y, Z = (RANDOM.normal(0, 9, (3, THREADS))).astype(np.float32)


def signed(words, bits=32):
    return ((words & (1 << bits) - 1) ^ 1 << bits - 1) - (1 << bits - 1)


def parts(words, bits):
    return np.array([words >> at & (1 << bits) - 1 for at in range(0, 32, bits)])


def packed(halves):
    return halves[0] & 0xFFFF | halves[1] << 16


def half(values):
    return values.astype(np.float16).view(np.uint16).astype(np.int64)


HX, HY = (values.astype(np.float16).astype(np.float64) for values in (X, Y))
# v0 to v2 hold A, B and C; v3 to v5 X, Y and Z; v6 X and Y as halves.
EXPECTED = {
    "v_add_nc_u32 D, v0, v1 clamp": np.minimum(A + B, 2**32 - 1),
    "v_sub_nc_i32 D, v0, v1 clamp": np.clip(signed(A) - signed(B), -(2**31), 2**31 - 1),
    "v_pk_sub_u16 D, v0, v1 clamp": packed(np.maximum(parts(A, 16) - parts(B, 16), 0)),
    "v_pk_mad_i16 D, v0, v1, v2": packed(parts(A, 16) * parts(B, 16) + parts(C, 16)),
    "v_mad_i32_i16 D, v0, v1, v2 op_sel:[1,0,0,0]": signed(A >> 16, 16) * signed(B, 16) + C,
    "v_dot4_i32_iu8 D, v0, v1, v2 neg_lo:[0,1,0]": (parts(A, 8) * signed(parts(B, 8), 8)).sum(0) + C,
    "v_dot8_u32_u4 D, v0, v1, v2": (parts(A, 4) * parts(B, 4)).sum(0) + C,
    "v_sad_u8 D, v0, v1, v2": abs(parts(A, 8) - parts(B, 8)).sum(0) + C,
    "v_xad_u32 D, v0, v1, v2": (A ^ B) + C,
    "v_alignbyte_b32 D, v0, v1, v2": (A << 32 | B) >> 8 * (C & 3),
    "v_bfm_b32 D, v0, v1": (1 << A % 32) - 1 << B % 32,
    "v_maxmin_i32 D, v0, v1, v2": np.minimum(np.maximum(signed(A), signed(B)), signed(C)),
    "v_med3_u32 D, v0, v1, v2": np.sort([A, B, C], axis=0)[1],
    "v_cvt_pk_i16_i32 D, v0, 5": packed([np.clip(signed(A), -32768, 32767), 5]),
    "v_med3_f32 D, v3, -v4, |v5|": np.sort([X, -Y, abs(Z)], axis=0)[1],
    "v_minmax_f32 D, v3, v4, v5": np.maximum(np.minimum(X, Y), Z),
    "v_mul_f32 D, v3, v4 clamp div:2": np.clip(X * Y / 2, 0, 1),
    "v_fract_f32 D, v3": X - np.floor(X),
    "v_frexp_mant_f32 D, v3": np.frexp(X)[0],
    "v_frexp_exp_i32_f32 D, v3": np.frexp(X)[1],
    "v_ldexp_f32 D, v3, -140": np.ldexp(X, -140),
    "v_cvt_floor_i32_f32 D, v3": np.floor(X).astype(int),
    "v_sin_f32 D, v3": np.sin(2 * np.pi * X.astype(float)).astype(np.float32),
    "v_cos_f32 D, v3": np.cos(2 * np.pi * X.astype(float)).astype(np.float32),
    "v_cvt_f32_ubyte2 D, v0": (A >> 16 & 255).astype(np.float32),
    "v_fma_mix_f32 D, -v6, |v6|, v5 op_sel:[0,1,0] op_sel_hi:[1,1,0]": (Z - HX * abs(HY)).astype(np.float32),
    "v_pk_add_f16 D, v6, v6 op_sel:[0,1] op_sel_hi:[1,0] neg_hi:[0,1]": packed([half(HX + HY), half(HY - HX)]),
    "v_pk_mul_f16 D, v6, 2.0": half(2 * HX) | half(0 * HY) << 16,
    "v_dot2_f32_f16 D, v6, v6, v5 clamp": (HX * HX + HY * HY + Z).astype(np.float32),
    "v_rcp_f16 D, v6": half(1 / HX),
}


@pytest.mark.parametrize("gpu", GPUS)
def test_results(gpu):
    inputs = [A, B, C, *(values.view(np.uint32) for values in (X, Y, Z)), packed([half(X), half(Y)])]
    lines = list(EXPECTED)
    for first in range(0, len(lines), 8):
        batch = lines[first : first + 8]
        code = "\n".join(line.replace(" D,", f" v{8 + index},") for index, line in enumerate(batch))
        outcome = run(gpu, code, inputs, THREADS, directives=KEEPING_SUBNORMALS)
        for line, got in zip(batch, results(outcome), strict=False):
            expected = EXPECTED[line]
            words = expected.view(np.uint32) if expected.dtype == np.float32 else expected.astype(np.uint32)
            assert got.tolist() == words.tolist(), line


# As LLVM expands a division of N by D into Q, with R, S and T to spare.
DIVISIONS = {
    "f32": """
        v_div_scale_f32 S, null, D, D, N; v_rcp_f32 R, S; v_fma_f32 T, -S, R, 1.0; v_fma_f32 R, T, R, R
        v_div_scale_f32 U, vcc_lo, N, D, N; v_mul_f32 Q, U, R; v_fma_f32 T, -S, Q, U; v_fma_f32 Q, T, R, Q
        v_fma_f32 T, -S, Q, U; v_div_fmas_f32 Q, T, R, Q; v_div_fixup_f32 Q, Q, D, N
    """,
    "f64": """
        v_div_scale_f64 S, null, D, D, N; v_rcp_f64 R, S; v_fma_f64 T, -S, R, 1.0; v_fma_f64 R, R, T, R
        v_fma_f64 T, -S, R, 1.0; v_fma_f64 R, R, T, R; v_div_scale_f64 U, vcc_lo, N, D, N; v_mul_f64 Q, U, R
        v_fma_f64 T, -S, Q, U; v_div_fmas_f64 Q, T, R, Q; v_div_fixup_f64 Q, Q, D, N
    """,
}


@pytest.mark.parametrize(("type_name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_the_steps_of_a_division_give_the_rounded_quotient_of_any_two_numbers(type_name, dtype):
    words = np.dtype(dtype).itemsize // 4
    code = DIVISIONS[type_name]
    for letter, first in zip("NDQRSTU", (0, words, 8, 20, 22, 24, 26), strict=True):
        code = code.replace(letter, f"v[{first}:{first + words - 1}]")
    random = np.random.default_rng(3)
    limits = np.finfo(dtype)
    edges = np.array([0, limits.smallest_subnormal, limits.tiny / 3, limits.tiny, 1, 3, limits.max, np.inf], dtype)
    for _ in range(60):
        pair = np.frombuffer(random.bytes(8 * words * THREADS), dtype).reshape(2, THREADS)
        pair = np.where(random.random(pair.shape) < 0.2, random.choice(edges, pair.shape), pair)
        inputs = [*pair[0].view(np.uint32).reshape(-1, words).T, *pair[1].view(np.uint32).reshape(-1, words).T]
        got = results(run(GPUS[1], code, inputs, THREADS, directives=KEEPING_SUBNORMALS))[:words].T.copy().view(dtype)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(got.ravel(), pair[0] / pair[1])
