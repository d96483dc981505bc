// PTX's float instructions, on bit patterns, each with exactly one rounding. T is f16, f16x2, bf16, f32 or f64.
#pragma once
#include "doubles.h"
#include "integer.h"
#include "rounding.h"

namespace splice {

// The number that some bits stand for, in the narrowest type that has arithmetic.
template <class T> SPLICE_FN auto number(Bits<T> bits) {
    if constexpr (__is_same(T, bf16)) return SPLICE_AS(f32, u32(bits) << 16);
    else return SPLICE_AS(T, bits);
}
template <class T> SPLICE_FN f64 exact(Bits<T> bits) { return number<T>(bits); }

// What the hardware does not round for us is worked out in f64, where a product of two operands is exact.
template <class T, Rounding R> constexpr bool IS_NATIVE = R == RN && !__is_same(T, bf16);

template <class T, Rounding R = RN> SPLICE_FN Bits<T> add(Bits<T> a, Bits<T> b) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, T(SPLICE_AS(T, a) + SPLICE_AS(T, b)));
    else if constexpr (__is_same(T, f64)) return directed_add<R>(a, b);
    else return round_to<T, R>(sticky_sum<R>(exact<T>(a), exact<T>(b)));
}
template <class T, Rounding R = RN> SPLICE_FN Bits<T> sub(Bits<T> a, Bits<T> b) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, T(SPLICE_AS(T, a) - SPLICE_AS(T, b)));
    else if constexpr (__is_same(T, f64)) return directed_add<R>(a, b ^ Format<T>::SIGN);
    else return round_to<T, R>(sticky_sum<R>(exact<T>(a), -exact<T>(b)));
}
template <class T, Rounding R = RN> SPLICE_FN Bits<T> mul(Bits<T> a, Bits<T> b) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, T(SPLICE_AS(T, a) * SPLICE_AS(T, b)));
    else if constexpr (__is_same(T, f64)) return directed_mul<R>(a, b);
    else return round_to<T, R>(exact<T>(a) * exact<T>(b));
}
template <class T, Rounding R = RN> SPLICE_FN Bits<T> fma(Bits<T> a, Bits<T> b, Bits<T> c) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, __builtin_elementwise_fma(SPLICE_AS(T, a), SPLICE_AS(T, b), SPLICE_AS(T, c)));
    else if constexpr (__is_same(T, f64)) return directed_fma<R>(a, b, c);
    else if constexpr (__is_same(T, f64)) return directed_fma<R>(exact<T>(a), exact<T>(b), exact<T>(c));
    else return round_to<T, R>(sticky_sum<R>(exact<T>(a) * exact<T>(b), exact<T>(c)));
}
template <class T, Rounding R = RN> SPLICE_FN Bits<T> div(Bits<T> a, Bits<T> b) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, T(SPLICE_AS(T, a) / SPLICE_AS(T, b)));
    else if constexpr (__is_same(T, f64)) return directed_div<R>(a, b);
    else return round_to<T, R>(exact<T>(a) / exact<T>(b));
}
template <class T, Rounding R = RN> SPLICE_FN Bits<T> sqrt(Bits<T> a) {
    if constexpr (IS_NATIVE<T, R>) return SPLICE_AS(Bits<T>, __builtin_elementwise_sqrt(SPLICE_AS(T, a)));
    else if constexpr (__is_same(T, f64)) return directed_sqrt<R>(a);
    else return round_to<T, R>(__builtin_sqrt(exact<T>(a)));
}

template <class T> constexpr Bits<T> SIGN_BIT = Format<T>::SIGN;
template <class T> SPLICE_FN bool is_nan(Bits<T> a) { return Bits<T>(a & ~SIGN_BIT<T>) > Format<T>::LARGEST + 1; }

// These two leave their operand a float, so that LLVM can make them modifiers of the next instruction.
template <class T> SPLICE_FN Bits<T> neg(Bits<T> a) {
    if constexpr (__is_same(T, bf16)) return a ^ 0x8000;
    else return SPLICE_AS(Bits<T>, T(-SPLICE_AS(T, a)));
}
template <class T> SPLICE_FN Bits<T> abs(Bits<T> a) {
    if constexpr (__is_same(T, bf16)) return a & 0x7fff;
    else return SPLICE_AS(Bits<T>, __builtin_elementwise_abs(SPLICE_AS(T, a)));
}
template <class T> SPLICE_FN Bits<T> copy_sign(Bits<T> from, Bits<T> to) { return (from & SIGN_BIT<T>) | (to & ~SIGN_BIT<T>); }

template <class T> SPLICE_FN Bits<T> min(Bits<T> a, Bits<T> b) {
    auto least = __builtin_elementwise_min(number<T>(a), number<T>(b));
    if constexpr (__is_same(T, bf16)) return SPLICE_AS(u32, least) >> 16;
    else return SPLICE_AS(Bits<T>, least);
}
template <class T> SPLICE_FN Bits<T> max(Bits<T> a, Bits<T> b) {
    auto most = __builtin_elementwise_max(number<T>(a), number<T>(b));
    if constexpr (__is_same(T, bf16)) return SPLICE_AS(u32, most) >> 16;
    else return SPLICE_AS(Bits<T>, most);
}
// The .NaN of min and max.
template <class T> SPLICE_FN Bits<T> unless_nan(Bits<T> result, Bits<T> a, Bits<T> b) {
    return __builtin_isunordered(number<T>(a), number<T>(b)) ? Format<T>::NOT_A_NUMBER : result;
}

// .ftz, .sat, .relu and .satfinite.
template <class T> SPLICE_FN Bits<T> flushed(Bits<T> a) {
    return a & (Format<T>::LARGEST + 1) ? a : a & SIGN_BIT<T>;
}
template <class T> SPLICE_FN Bits<T> saturated(Bits<T> a) {
    constexpr Bits<T> one = Bits<T>(Format<T>::BIAS) << Format<T>::FRACTION;
    return a > Format<T>::LARGEST + 1 ? 0 : a > one ? one : a;
}
template <class T> SPLICE_FN Bits<T> rectified(Bits<T> a) {
    return is_nan<T>(a) ? Format<T>::NOT_A_NUMBER : a & SIGN_BIT<T> ? 0 : a;
}
template <class T> SPLICE_FN Bits<T> finite(Bits<T> a) { return a - (Bits<T>(a & ~SIGN_BIT<T>) == Format<T>::LARGEST + 1); }

// ---- .approx. AMD's f32 instructions flush subnormals, so they are the .ftz forms.

#define SPLICE_APPROXIMATION(name, builtin) \
    SPLICE_FN u32 name(u32 a) { return SPLICE_AS(u32, builtin(SPLICE_AS(f32, a))); }
SPLICE_APPROXIMATION(rcp_ftz, __builtin_amdgcn_rcpf)
SPLICE_APPROXIMATION(rsqrt_ftz, __builtin_amdgcn_rsqf)
SPLICE_APPROXIMATION(sqrt_ftz, __builtin_amdgcn_sqrtf)
SPLICE_APPROXIMATION(ex2_ftz, __builtin_amdgcn_exp2f)
SPLICE_APPROXIMATION(lg2_ftz, __builtin_amdgcn_logf)
SPLICE_APPROXIMATION(sin_of_turns, __builtin_amdgcn_sinf)
SPLICE_APPROXIMATION(cos_of_turns, __builtin_amdgcn_cosf)
SPLICE_APPROXIMATION(lg2, __builtin_log2f)
SPLICE_APPROXIMATION(ex2, __builtin_exp2f)
#undef SPLICE_APPROXIMATION

SPLICE_FN u16 ex2(u16 a) { return SPLICE_AS(u16, __builtin_exp2f16(SPLICE_AS(f16, a))); }

SPLICE_FN u32 rsqrt(u32 a) {
    f32 x = SPLICE_AS(f32, a);
    bool is_tiny = !(a & 0x7f800000);
    return SPLICE_AS(u32, __builtin_amdgcn_rsqf(x * (is_tiny ? 0x1p24f : 1)) * (is_tiny ? 0x1p12f : 1));
}

// PTX defines it as a * (1 / b), with a reciprocal of zero where b is above 2^126.
SPLICE_FN u32 div_approx(u32 a, u32 b) {
    f32 scale = b & 0x7f800000 ? 1 : 0x1p24f;
    return SPLICE_AS(u32, SPLICE_AS(f32, a) * scale * __builtin_amdgcn_rcpf(SPLICE_AS(f32, b) * scale));
}

// AMD has no instruction for it, so it is worked out in f64 and rounded once.
template <class T> SPLICE_FN Bits<T> tanh(Bits<T> a) {
    f64 x = exact<T>(a), doubled = __builtin_fmin(2 * __builtin_fabs(x), 40.0);
    f64 whole = __builtin_rint(doubled * 0x1.71547652b82fep0);
    f64 rest = __builtin_fma(whole, -0x1.abc9e3b39803fp-56, __builtin_fma(whole, -0x1.62e42fefa39efp-1, doubled)), series = 1;
#pragma unroll
    for (int term = 14; term > 1; --term) series = __builtin_fma(series * (1.0 / term), rest, 1.0);
    f64 power = SPLICE_AS(f64, u64(1023 + int(whole)) << 52), grown = __builtin_fma(series * rest, power, power - 1);
    return is_nan<T>(a) ? Format<T>::NOT_A_NUMBER : round_to<T, RN>(__builtin_copysign(grown / (grown + 2), x));
}

// ---- cvt

template <class To, class From, Rounding R = RN> SPLICE_FN Bits<To> convert(Bits<From> a) {
    if constexpr (__is_same(To, f32) && __is_same(From, f16)) return SPLICE_AS(u32, widened(SPLICE_AS(f16, a)));
    else if constexpr (__is_same(To, f32) && __is_same(From, bf16)) return u32(a) << 16;
    else if constexpr (__is_same(To, f64)) return SPLICE_AS(u64, exact<From>(a));
    else if constexpr (__is_same(To, f16) && __is_same(From, f32) && R == RN) return SPLICE_AS(u16, narrowed(SPLICE_AS(f32, a)));
    else if constexpr (__is_same(To, f32) && __is_same(From, f64) && R == RN) return SPLICE_AS(u32, f32(SPLICE_AS(f64, a)));
    else if constexpr (__is_same(To, bf16) && __is_same(From, f32) && R == RN) return is_nan<f32>(a) ? 0x7fff : (a + 0x7fff + (a >> 16 & 1)) >> 16;
    else return round_to<To, R>(exact<From>(a)) << (__is_same(To, tf32) ? 13 : 0);
}

template <class To, class From, Rounding R = RN> SPLICE_FN Bits<To> from_integer(Bits<From> a) {
    if constexpr (R == RN && sizeof(To) >= 4 && sizeof(From) <= 4) return SPLICE_AS(Bits<To>, To(From(a)));
    else return round_parts<To, R>(From(a) < 0, From(a) < 0 ? -u64(From(a)) : u64(a), 0);
}

template <Rounding R, class F> SPLICE_FN F whole_number(F x) {
    if constexpr (R == RN) return __builtin_elementwise_roundeven(x);
    else if constexpr (R == RZ) return __builtin_elementwise_trunc(x);
    else if constexpr (R == RM) return __builtin_elementwise_floor(x);
    else return __builtin_elementwise_ceil(x);
}
template <class T, Rounding R> SPLICE_FN Bits<T> to_whole(Bits<T> a) {
    if constexpr (__is_same(T, bf16)) return SPLICE_AS(u32, whole_number<R>(number<T>(a))) >> 16;
    else return SPLICE_AS(Bits<T>, whole_number<R>(number<T>(a)));
}

// Out of range saturates, and NaN gives 0, as in ZLUDA.
template <class To, class From, Rounding R> SPLICE_FN Bits<To> to_integer(Bits<From> a) {
    auto x = whole_number<R>(number<From>(a) * 1.0f);
    constexpr decltype(x) past_highest = 2.0f * (HIGHEST<To> / 2 + 1);
    if (x != x) return 0;
    return x >= past_highest ? HIGHEST<To> : x <= LOWEST<To> ? LOWEST<To> : To(x);
}

}  // namespace splice
