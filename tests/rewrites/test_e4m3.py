import numpy as np
import pytest

from tests.rewrites.support import Sides, kernel, planned

PTX = kernel(
    """ld.global.u32 %r1, [%rd1]; cvt.u16.u32 %h0, %r1;
    cvt.rn.satfinite.e4m3x2.f16x2 %h1, %r1;
    cvt.rn.relu.satfinite.e4m3x2.f16x2 %h2, %r1;
    cvt.rn.f16x2.e4m3x2 %r2, %h0;
    cvt.rn.relu.f16x2.e4m3x2 %r3, %h0;
    st.global.v2.u16 [%rd1+4], {%h1, %h2}; st.global.v2.u32 [%rd1+8], {%r2, %r3};""",
    stride=16,
)
EXPONENTS, FRACTIONS = np.divmod(np.arange(127), 8)
SIZES = np.where(EXPONENTS, (8 + FRACTIONS) * 2.0 ** (EXPONENTS - 10), FRACTIONS * 2.0**-9)


def encoded(halves, relu):
    """The nearest code, and of two the even one."""
    size = np.minimum(np.abs(np.nan_to_num(halves.astype(float))), 448)
    upper = np.searchsorted(SIZES, size).clip(1)
    excess = 2 * size - SIZES[upper] - SIZES[upper - 1]
    codes = upper - ((excess < 0) | ((excess == 0) & (upper % 2 == 1)))
    return np.where(np.isnan(halves), 0x7F, np.where(np.signbit(halves), 0 if relu else codes | 0x80, codes))


def decoded(codes, relu):
    sizes = np.append(SIZES, 0).astype(np.float16).view(np.uint16)[codes & 0x7F]
    return np.where(codes & 0x7F == 0x7F, 0x7FFF, np.where(codes & 0x80, 0 if relu else sizes | 0x8000, sizes))


@np.errstate(invalid="ignore")
@pytest.mark.parametrize(("target", "is_native"), [("gfx1201", True), ("gfx1100", False)])
def test_all_halves_and_all_codes_in_both_places(tmp_path, target, is_native):
    sides, rows = Sides(planned(tmp_path, PTX, "e4m3"), target), np.zeros((65536, 8), np.uint16)
    rows[:, 0], rows[:, 1] = np.arange(65536), np.random.default_rng(0).permutation(65536)
    assert len(sides.plan.rewrites[0].matches) == 4
    assert (b"llvm.amdgcn.cvt.pk.fp8.f32" in sides.build.bitcode) == is_native
    got, halves = sides.run_rows(rows), rows[:, :2].view(np.float16)
    for relu in (0, 1):
        np.testing.assert_array_equal(got.view(np.uint8)[:, 4 + 2 * relu : 6 + 2 * relu], encoded(halves, relu))
        np.testing.assert_array_equal(got[:, 4 + 2 * relu : 6 + 2 * relu], decoded(rows.view(np.uint8)[:, :2], relu))
