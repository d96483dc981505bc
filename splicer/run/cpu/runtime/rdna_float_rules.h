// RDNA's float instructions on the bits of one type. rdna.h includes this once for each, and NAMED adds the type's
// name. `mode` is the wave's MODE register.

#define SIGN ((WORD)1 << (FRACTION + EXPONENT))
#define INFINITE (SIGN - ((WORD)1 << FRACTION))
#define QUIET ((WORD)1 << (FRACTION - 1))
#define BIAS ((1 << (EXPONENT - 1)) - 1)
#define ONE ((WORD)BIAS << FRACTION)
#define SIZE(x) ((SIGNED)((x) & (SIGN - 1)))
#define IS_NAN(x) (SIZE(x) > (SIGNED)INFINITE)
#define IS_INFINITE(x) (SIZE(x) == (SIGNED)INFINITE)
#define FIELD(x) ((s32)(SIZE(x) >> FRACTION))
#define HOW rounding_of(mode >> MODE_SHIFT)
#define IN(x) NAMED(taken)(mode, x)

INLINE WORD NAMED(flush)(WORD x) { return x & INFINITE ? x : x & SIGN; }
INLINE WORD NAMED(taken)(u32 mode, WORD x) { return mode & KEEPS_SUBNORMAL_INPUTS << MODE_SHIFT ? x : NAMED(flush)(x); }
INLINE WORD NAMED(left)(u32 mode, WORD x) { return mode & KEEPS_SUBNORMAL_RESULTS << MODE_SHIFT ? x : NAMED(flush)(x); }
INLINE VALUE NAMED(value)(u32 mode, WORD x) { return WIDENED(IN(x)); }

// A rounded result, given the operands. The first NaN among them is passed on.
INLINE WORD NAMED(result)(u32 mode, WORD x, WORD a, WORD b, WORD c) {
    WORD nan = QUIET | (IS_NAN(a) ? a : IS_NAN(b) ? b : IS_NAN(c) ? c : SIGN | INFINITE);
    if (FRACTION == 10 && mode & HALVES_SATURATE) x -= IS_INFINITE(x) & !IS_INFINITE(a) & !IS_INFINITE(b) & !IS_INFINITE(c);
    return IS_NAN(x) ? nan : NAMED(left)(mode, x);
}

// No instruction does this. It shows whether a result differs from the PTX's in NaNs' bits alone.
INLINE WORD NAMED(one_nan)(WORD x) { return !IS_NAN(x) ? x : FRACTION == 52 ? (WORD)DOUBLE_NAN : SIGN - 1; }

INLINE WORD NAMED(add)(u32 mode, WORD a, WORD b) { return NAMED(result)(mode, SUM(HOW, IN(a), IN(b)), a, b, 0); }
INLINE WORD NAMED(sub)(u32 mode, WORD a, WORD b) { return NAMED(add)(mode, a, b ^ SIGN); }
INLINE WORD NAMED(mul)(u32 mode, WORD a, WORD b) { return NAMED(result)(mode, PRODUCT(HOW, IN(a), IN(b)), a, b, 0); }
INLINE WORD NAMED(fma)(u32 mode, WORD a, WORD b, WORD c) { return NAMED(result)(mode, FUSED(HOW, IN(a), IN(b), IN(c)), a, b, c); }

// From a double that is exact, or rounded to odd. `from` is the operand of this type that it stems from, if any.
INLINE WORD NAMED(rounded)(u32 mode, double x, WORD from) { return NAMED(result)(mode, ROUNDED(HOW, x), from, 0, 0); }

// The hardware's are within an ulp of these. In f32 they know no subnormals, and a pole is never an overflow.
INLINE VALUE NAMED(argument)(u32 mode, WORD a) { return NAMED(value)(FRACTION == 23 ? 0 : mode, a); }
INLINE WORD NAMED(estimate)(u32 mode, double x, WORD a) {
    return NAMED(result)(FRACTION == 23 ? 0 : mode, ROUNDED(RN, x), a, SIZE(IN(a)) ? 0 : INFINITE, 0);
}

INLINE WORD NAMED(clamp)(u32 mode, WORD x) { return IS_NAN(x) ? (mode & CLAMPS_NAN ? 0 : x) : x & SIGN ? 0 : MIN(x, ONE); }
INLINE WORD NAMED(scaled)(u32 mode, WORD x, int exponent) {
    WORD product = NAMED(mul)(mode, x, (WORD)(BIAS + exponent) << FRACTION);
    return product & INFINITE ? product : 0;
}

// -0 lies below +0.
INLINE WORD NAMED(choose)(u32 mode, int larger, WORD a, WORD b) {
    a = IN(a), b = IN(b);
    SIGNED rank_a = SIZE(a) ^ (a & SIGN ? -1 : 0), rank_b = SIZE(b) ^ (b & SIGN ? -1 : 0);
    return NAMED(left)(mode, (rank_a > rank_b) == larger ? a : b);
}

// A number beats a NaN, unless that is a signalling one and the wave follows IEEE 754-2008.
INLINE WORD NAMED(number)(u32 mode, int larger, WORD a, WORD b) {
    if (mode & SIGNALS_NAN && IS_NAN(a) && !(a & QUIET)) return a | QUIET;
    if (mode & SIGNALS_NAN && IS_NAN(b) && !(b & QUIET)) return b | QUIET;
    return IS_NAN(a) & IS_NAN(b) ? a | QUIET : NAMED(choose)(mode, larger, IS_NAN(a) ? b : a, IS_NAN(b) ? a : b);
}

INLINE WORD NAMED(min)(u32 mode, WORD a, WORD b) { return NAMED(number)(mode, 0, a, b); }
INLINE WORD NAMED(max)(u32 mode, WORD a, WORD b) { return NAMED(number)(mode, 1, a, b); }
INLINE WORD NAMED(minimum)(u32 mode, WORD a, WORD b) { return IS_NAN(a) ? a | QUIET : IS_NAN(b) ? b | QUIET : NAMED(choose)(mode, 0, a, b); }
INLINE WORD NAMED(maximum)(u32 mode, WORD a, WORD b) { return IS_NAN(a) ? a | QUIET : IS_NAN(b) ? b | QUIET : NAMED(choose)(mode, 1, a, b); }

// The largest is found by value, so either zero stands for it.
INLINE WORD NAMED(median)(u32 mode, WORD a, WORD b, WORD c) {
    if (IS_NAN(a) | IS_NAN(b) | IS_NAN(c)) return NAMED(min)(mode, NAMED(min)(mode, a, b), c);
    VALUE top = WIDENED(NAMED(max)(mode, NAMED(max)(mode, a, b), c));
    return top == NAMED(value)(mode, a) ? NAMED(max)(mode, b, c) : NAMED(max)(mode, a, top == NAMED(value)(mode, b) ? c : b);
}

// `classes` has a bit each for signalling and quiet NaNs, and then for the eight kinds of number from -inf up.
INLINE u32 NAMED(in_class)(WORD a, u32 classes) {
    u32 kind = IS_INFINITE(a) ? 3 : FIELD(a) ? 2 : SIZE(a) ? 1 : 0;
    return classes >> (IS_NAN(a) ? (a & QUIET) != 0 : a & SIGN ? 5 - kind : 6 + kind) & 1;
}

INLINE WORD NAMED(fract)(u32 mode, WORD a) {
    WORD part = NAMED(sub)(mode, a, ROUNDED(RN, __builtin_floor(NAMED(value)(mode, a))));
    return IS_NAN(part) ? (IS_NAN(a) ? a | QUIET : part) : MIN(part & ~SIGN, ONE - 1);
}

INLINE s32 NAMED(exponent)(u32 mode, WORD a) {
    return !SIZE(IN(a)) || SIZE(a) >= (SIGNED)INFINITE ? 0 : binade_of(NAMED(value)(mode, a));
}

INLINE WORD NAMED(ldexp)(u32 mode, WORD a, s32 exponent) { return NAMED(rounded)(mode, shifted(HOW, FRACTION, NAMED(value)(mode, a), exponent), a); }
INLINE WORD NAMED(mantissa)(u32 mode, WORD a) { return NAMED(ldexp)(mode, a, -NAMED(exponent)(mode, a)); }

// A division is refined from a reciprocal, on operands scaled so that no step leaves the normal range. Where only one
// of them is scaled, `div_fmas` is told to scale the quotient back.
#define DIVISION_SCALE (FRACTION == 23 ? 64 : 128)
#define DIVISION_GAP (FRACTION == 23 ? 96 : 768)

INLINE u32 NAMED(scales_quotient)(WORD below, WORD above) {
    s32 gap = FIELD(above) - FIELD(below);
    return SIZE(above) && SIZE(below) && (gap >= DIVISION_GAP || gap <= -DIVISION_GAP);
}

INLINE WORD NAMED(div_scale)(u32 mode, WORD a, WORD below, WORD above) {
    s32 gap = FIELD(above) - FIELD(below), is_huge = FIELD(below) >= 2 * BIAS - 1, direction;
    if (!SIZE(IN(above)) || !SIZE(IN(below))) return SIGN | INFINITE | QUIET;
    if (gap >= DIVISION_GAP) direction = a == below;
    else if (gap <= -DIVISION_GAP) direction = is_huge ? -(a == below) : a == above;
    else direction = is_huge ? -1 : !FIELD(below) || FIELD(above) <= FRACTION + 1;
    return NAMED(ldexp)(mode, a, direction * DIVISION_SCALE);
}

INLINE WORD NAMED(div_fmas)(u32 mode, WORD a, WORD b, WORD c, u32 scales) {
    if (!scales) return NAMED(fma)(mode, a, b, c);
    double scale = power_of_two(FIELD(c) > BIAS ? DIVISION_SCALE : -DIVISION_SCALE);
    return NAMED(result)(mode, ROUNDED(HOW, scaled_fma(FRACTION, WIDENED(a), WIDENED(b), WIDENED(c), scale)), a, b, c);
}

INLINE WORD NAMED(div_fixup)(u32 mode, WORD quotient, WORD below, WORD above) {
    WORD sign = (below ^ above) & SIGN;
    below = IN(below), above = IN(above);
    if (IS_NAN(above) | IS_NAN(below)) return QUIET | (IS_NAN(above) ? above : below);
    if (SIZE(above) == SIZE(below) && (!SIZE(above) || IS_INFINITE(above))) return SIGN | INFINITE | QUIET;
    if (!SIZE(below) || IS_INFINITE(above)) return sign | INFINITE;
    if (!SIZE(above) || IS_INFINITE(below) || FIELD(above) - FIELD(below) < -BIAS - FRACTION) return sign;
    return NAMED(left)(mode, sign | MIN(SIZE(quotient), (SIGNED)INFINITE));
}

#undef NAMED
#undef WORD
#undef SIGNED
#undef VALUE
#undef FRACTION
#undef EXPONENT
#undef MODE_SHIFT
#undef WIDENED
#undef ROUNDED
#undef SUM
#undef PRODUCT
#undef FUSED
