// What the Swin layers share: the window, and the attention and perceptron of a block. See docs/internals/samples.md.
#pragma once
#include "matrix.cuh"

// Byte offsets in the weights of a block of C channels.
template <int C, int Heads> struct BlockLayout {
    static constexpr int VECTOR = 2 * C, MATRIX = 32 * C;
    static constexpr int WK = 0, WV = MATRIX, BIAS = 2 * MATRIX, WO = BIAS + 2 * 64 * 96, HEAD = WO + MATRIX;
    static constexpr int W1 = 0, W2 = MATRIX + 2 * 32, BRANCH = W2 + MATRIX, BRANCHES = C / 8;
    static constexpr int G0 = 0, T0 = VECTOR + Heads * HEAD, G1 = T0 + VECTOR, T1 = G1 + VECTOR + BRANCH;
    static constexpr int SIZE = T1 + VECTOR + (BRANCHES - 1) * BRANCH;
    static FN int head(int h) { return VECTOR + h * HEAD; }
    static FN int branch(int b) { return b == 0 ? G1 + VECTOR : T1 + VECTOR + (b - 1) * BRANCH; }
};

FN int mirror(int v, int n) { return min(abs(v), 2 * n - 2 - abs(v)); }

// The size of an image or token buffer. A token buffer is [plane][y][x][32] codes.
struct Extent {
    int width, height;
    FN Extent halved() const { return {(width + 1) >> 1, (height + 1) >> 1}; }
    FN bool holds(int2 at) const { return u32(at.x) < u32(width) && u32(at.y) < u32(height); }
    FN int2 mirrored(int2 at) const { return {mirror(at.x, width), mirror(at.y, height)}; }
    FN u64 offset(int plane, int2 at) const { return 32 * u64(u32((plane * height + at.y) * width + at.x)); }
};

// A block's 96 tokens: the 8x8 window by rows, then the row above, the row below, the left and the right column.
struct Window {
    int x0, y0;
    FN Window(u16 shift_x, u16 shift_y) : x0(8 * blockIdx.x - shift_x), y0(8 * blockIdx.y - shift_y) {}
    FN int2 token(int row) const {
        int along = row & 7, line = row >> 3, edge = line & 1 ? 8 : -1;
        return line < 8 ? int2{x0 + along, y0 + line} : line < 10 ? int2{x0 + along, y0 + edge} : int2{x0 + edge, y0 + along};
    }
    // The half-size token that covers the window's pixels from (2 mx, 2 my).
    FN int2 cell(int mx, int my) const { return {(x0 >> 1) + mx, (y0 >> 1) + my}; }
};

// The sum of a row, in both halves of a pair, where term(n) is this lane's part of column tile n.
template <int N, class Term> FN u32 row_sum(Term term) {
    u32 parity[2];
    EACH(k, N / 4) EACH(j, 2) {
        u32 first = term(4 * k + j), step = add2(first, term(4 * k + j + 2));
        parity[j] = k == 0 ? step : add2(parity[j], step);
    }
    u32 sum = add2(parity[0], parity[1]);
    sum = add2(sum, butterfly(sum, 1));
    sum = add2(sum, butterfly(sum, 2));
    return add2(sum, swap_halves(sum));
}

template <int M, int N> FN Values<M, N> normalize(Values<M, N> x, const u8* gains) {
    Values<1, N> g = load_vector<1, N>(gains);
    EACH(m, M) EACH(h, 2) {
        u32 squares = row_sum<N>([&](int n) { return mul2(x.pair[m][n][h], x.pair[m][n][h]); });
        u32 r = rsqrt2(add2(squares, both(0x1p-13f)));
        EACH(n, N) x.pair[m][n][h] = mul2(x.pair[m][n][h], mul2(r, g.pair[0][n][0]));
    }
    return x;
}

// Roughly exponential in s: the fraction bits of a cubic are shifted up into the exponent.
FN u32 exponential(u32 s) {
    u32 m = clamp2(mul2(s, both(0.017181396484375f)), 0.55615234375f), negated = neg2(m);
    u32 inner = fma2(m, negated, both(0.92724609375f));
    return fma2(m, inner, both(1.375f)) << 5 & 0x7fe07fe0;
}

template <int M, int N> FN Values<M, N> softmax(const Values<M, N>& scores) {
    Values<M, N> e = map(scores, exponential);
    EACH(m, M) EACH(h, 2) {
        u32 factor = rcp2(row_sum<N>([&](int n) { return e.pair[m][n][h]; }));
        EACH(n, N) e.pair[m][n][h] = mul2(e.pair[m][n][h], factor);
    }
    return e;
}

// One head up to its output projection, in 2 C / 32 + 2 phases. step(k) gives channels 32k to 32k + 31 of all 96 tokens.
template <int C, class Step> FN Codes<4, 1> attend(Step step, const u8* head) {
    using Layout = BlockLayout<C, 1>;
    Values<6, 4> z{}, v{};
    EACH(k, C / 32) {
        Codes<6, 1> x = step(k);
        z = multiply(x, head + Layout::WK + 1024 * k, z);
        v = multiply(x, head + Layout::WV + 1024 * k, v);
    }

    // Queries and keys are the same codes: a key's B operand is half of an A operand.
    Codes<6, 1> queries = quantize(z);
    Factors<1, 12> keys;
    EACH(n, 12) EACH(i, 2) keys.word[0][n][i] = queries.word[n / 2][0][2 * i + n % 2];
    Values<4, 12> bias;
    EACH(m, 4) EACH(n, 12) EACH(h, 2) {
        bias.pair[m][n][h] = load_word(head + Layout::BIAS + 2 * 96 * row_of(m, h) + 16 * n + 4 * (lane() & 3));
    }
    Codes<4, 3> shares = quantize(softmax(multiply(queries, keys, bias)));

    Factors<3, 4> values;
    EACH(k, 3) EACH(n, 4) EACH(i, 2) {
        u16 low = encode(transpose(v.pair[2 * k][n][i]));
        values.word[k][n][i] = join(low, encode(transpose(v.pair[2 * k + 1][n][i])));
    }
    return quantize(multiply(shares, values, Values<4, 4>{}));
}

// The second half of a block: two phases for each branch.
template <int Heads, int M, int N> FN Values<M, N> perceptron(const Values<M, N>& residual, const u8* weights) {
    using Layout = BlockLayout<8 * N, Heads>;
    Codes<M, N / 4> normal = quantize(normalize(residual, weights + Layout::G1));
    Values<M, N> y = add(residual, load_vector<M, N>(weights + Layout::T1));
    EACH(b, Layout::BRANCHES) {
        const u8* branch = weights + Layout::branch(b);
        y = multiply(quantize(activate(linear<4>(normal, branch + Layout::W1))), branch + Layout::W2, y);
    }
    return y;
}

// A whole block of two heads in one warp: 96 tokens in, the window's 64 out.
template <int N> FN Values<4, N> swin_block(const Values<6, N>& x, const u8* weights) {
    using Layout = BlockLayout<8 * N, 2>;
    Codes<6, N / 4> normal = quantize(normalize(x, weights + Layout::G0));
    auto step = [&](int k) {
        Codes<6, 1> part;
        EACH(m, 6) EACH(i, 4) part.word[m][0][i] = normal.word[m][k][i];
        return part;
    };
    Values<4, N> residual = add(x, load_vector<4, N>(weights + Layout::T0));
    EACH(h, 2) {
        const u8* head = weights + Layout::head(h);
        residual = multiply(attend<8 * N>(step, head), head + Layout::WO, residual);
    }
    return perceptron<2>(residual, weights);
}

// Transposes 2x2 between lanes and registers: of two lanes that differ in `bit`, the lower ends with both
// lanes' a and the upper with both lanes' b.
FN void exchange(u32& a, u32& b, int bit) {
    bool upper = lane() & bit;
    u32 received = butterfly(upper ? a : b, bit);
    a = upper ? received : a;
    b = upper ? b : received;
}
