// ---- The product: sums + rows x columns, 16 deep, with operands as AMD's WMMA holds them
#include "lanes.glsl"

#if NATIVE_FP8
#define Operand uvec2
#elif GENERATION == 11
struct Operand { uvec4 low, high; };  // all 16 k, and the same in both half-waves
#else
#define Operand uvec4
#endif

struct Sums { vec4 low, high; };
const Sums NO_SUMS = Sums(vec4(0), vec4(0));

#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>

#if BY_ELEMENTS

// In RADV a matrix's elements are the WMMA's registers, in order. No other driver is known to agree.
// There is no loop here: inlined a thousand times, one costs the driver gigabytes.
#if NATIVE_FP8
#define Factor floate4m3_t
#define PUT4(m, i, v) m[i] = v.x; m[i + 1] = v.y; m[i + 2] = v.z; m[i + 3] = v.w;
#define PUT(m, i, word) { fe4m3vec4 codes = uintBitsToFloate4m3EXT(unpack8(word)); PUT4(m, i, codes) }
#define FILL(m, operand) PUT(m, 0, operand.x) PUT(m, 4, operand.y)
#else
#define Factor float16_t
#define PUT(m, i, word) { f16vec2 pair = unpackFloat2x16(word); m[i] = pair.x; m[i + 1] = pair.y; }
#define PUT8(m, i, words) PUT(m, i, words.x) PUT(m, i + 2, words.y) PUT(m, i + 4, words.z) PUT(m, i + 6, words.w)
#if GENERATION == 11
#define FILL(m, operand) PUT8(m, 0, operand.low) PUT8(m, 8, operand.high)
#else
#define FILL(m, operand) PUT8(m, 0, operand)
#endif
#endif

Sums wmma(Operand rows, Operand columns, Sums sums) {
    MATRIX(Factor, gl_MatrixUseA) a = MATRIX(Factor, gl_MatrixUseA)(Factor(0.0));
    MATRIX(Factor, gl_MatrixUseB) b = MATRIX(Factor, gl_MatrixUseB)(Factor(0.0));
    MATRIX(float, gl_MatrixUseAccumulator) c = MATRIX(float, gl_MatrixUseAccumulator)(0.0);
    FILL(a, columns)  // computed transposed, so that a lane ends with part of one row
    FILL(b, rows)
    c[0] = sums.low.x, c[1] = sums.low.y, c[2] = sums.low.z, c[3] = sums.low.w;
    c[4] = sums.high.x, c[5] = sums.high.y, c[6] = sums.high.z, c[7] = sums.high.w;
    c = coopMatMulAdd(a, b, c);
    return Sums(vec4(c[0], c[1], c[2], c[3]), vec4(c[4], c[5], c[6], c[7]));
}

#else

// Every matrix passes through shared memory, whose layout Vulkan defines. Each wave has 64 places in both arrays.
shared uvec4 staged_factors[64 * WAVES];
shared vec4 staged_sums[64 * WAVES];

uvec4 own_eight_k(Operand operand) {
#if GENERATION == 11
    return half_wave() == 0 ? operand.low : operand.high;
#else
    return operand;
#endif
}

Sums wmma(Operand rows, Operand columns, Sums sums) {
    uint base = 64 * gl_SubgroupID;
    uint own = 2 * lane_row() + half_wave();
    staged_factors[base + 2 * lane_position() + half_wave()] = own_eight_k(columns);
    staged_factors[base + 32 + own] = own_eight_k(rows);
    staged_sums[base + 2 * own] = sums.low;
    staged_sums[base + 2 * own + 1] = sums.high;
    subgroupBarrier();

    MATRIX(float16_t, gl_MatrixUseA) a;
    MATRIX(float16_t, gl_MatrixUseB) b;
    MATRIX(float, gl_MatrixUseAccumulator) c;
    coopMatLoad(a, staged_factors, base, 2, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, staged_factors, base + 32, 2, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatLoad(c, staged_sums, base, 4, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatStore(coopMatMulAdd(a, b, c), staged_sums, base, 4, gl_CooperativeMatrixLayoutColumnMajor);
    subgroupBarrier();
    return Sums(staged_sums[base + 2 * own], staged_sums[base + 2 * own + 1]);
}

#endif
