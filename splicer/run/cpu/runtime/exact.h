// Sums of products of doubles, without any rounding. Slow, and only for the rare cases that faster code cannot decide.
#pragma once
#include "machine.h"

INLINE float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
INLINE double as_double(u64 bits) { return __builtin_bit_cast(double, bits); }
INLINE u32 float_bits(float x) { return __builtin_bit_cast(u32, x); }
INLINE u64 double_bits(double x) { return __builtin_bit_cast(u64, x); }
INLINE double power_of_two(int exponent) { return as_double((u64)(exponent + 1023) << 52); }
INLINE int is_finite(double x) { return __builtin_fabs(x) < __builtin_inf(); }

// A fixed-point number in digits of 32 bits, whose carries wait in the upper halves. Its unit is 2^-2148.
enum { DIGITS = 136, UNIT_EXPONENT = -2148 };
typedef struct { s64 digits[DIGITS]; } ExactSum;

INLINE u64 significand_of(double x, int *place) {
    u64 size = double_bits(x) << 1 >> 1;
    int exponent = MAX((int)(size >> 52), 1) - 1;
    *place += exponent;
    return size - ((u64)exponent << 52);
}

OUTLINE void add_product(ExactSum *sum, double a, double b) {
    int place = 0;
    unsigned __int128 product = significand_of(a, &place);
    product *= significand_of(b, &place);
    s64 sign = (s64)(double_bits(a) ^ double_bits(b)) < 0 ? -1 : 1;
    for (s64 *digit = sum->digits + place / 32; product; product >>= 32, digit++) {
        u64 part = (u64)(u32)product << place % 32;
        digit[0] += sign * (u32)part;
        digit[1] += sign * (s64)(part >> 32);
    }
}

// Leaves the sum's size in plain digits, and returns its sign.
OUTLINE int settle(ExactSum *sum) {
    for (int sign = 1;; sign = -1) {
        s64 carry = 0, any = 0;
        for (int i = 0; i < DIGITS; i++) {
            carry += sign * sum->digits[i];
            any |= sum->digits[i] = (u32)carry;
            carry >>= 32;
        }
        if (!carry || sign < 0) return any ? sign : 0;
    }
}

// The sign of a * b + c - d.
OUTLINE int residual_sign(double a, double b, double c, double d) {
    ExactSum sum = {0};
    add_product(&sum, a, b);
    add_product(&sum, c, 1);
    add_product(&sum, d, -1);
    return settle(&sum);
}
