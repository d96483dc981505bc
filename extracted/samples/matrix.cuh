// Matrices spread over a warp as mma fragments. Throughout, g = lane / 4 and t = lane % 4.
#pragma once
#include "ptx.cuh"

// 16M rows by 8N columns of f16: pair[m][n][h] is row 16m + 8h + g, columns 8n + 2t and 8n + 2t + 1.
template <int M, int N> struct Values { u32 pair[M][N][2]; };
// 16M rows by 32K columns of e4m3, as A operands: word[m][k][i] is row 16m + 8(i % 2) + g.
template <int M, int K> struct Codes { u32 word[M][K][4]; };
// 32K rows by 8N columns of e4m3, as B operands.
template <int K, int N> struct Factors { u32 word[K][N][2]; };

FN int row_of(int m, int h) { return 16 * m + 8 * h + (lane() >> 2); }

// Column tiles 0 and 2 of each four share a word, as do 1 and 3. That makes results into operands with no
// shuffle, and is why codes lie in memory in the channel order 0, 1, 16, 17, 2, 3, 18, 19...
template <int M, int N> FN Codes<M, N / 4> quantize(const Values<M, N>& x) {
    Codes<M, N / 4> q;
    EACH(m, M) EACH(k, N / 4) EACH(i, 4) {
        u16 low = encode(x.pair[m][4 * k + i / 2][i % 2]);
        q.word[m][k][i] = join(low, encode(x.pair[m][4 * k + i / 2 + 2][i % 2]));
    }
    return q;
}

template <int M, int K> FN Values<M, 4 * K> dequantize(const Codes<M, K>& q) {
    Values<M, 4 * K> x;
    EACH(m, M) EACH(k, K) EACH(i, 4) EACH(j, 2) {
        x.pair[m][4 * k + i / 2 + 2 * j][i % 2] = decode(half_of(q.word[m][k][i], j));
    }
    return x;
}

// address(row, k) is where a row's 32 codes of step k start.
template <int M, int K, class Address> FN Codes<M, K> load_codes(Address address) {
    Codes<M, K> q;
    EACH(m, M) EACH(k, K) EACH(i, 4) q.word[m][k][i] = load_word(address(row_of(m, i % 2), k) + 16 * (i / 2) + 4 * (lane() & 3));
    return q;
}

// Stores the steps for which wanted(row, k) holds.
template <int M, int K, class Address, class Wanted> FN void store_codes(const Codes<M, K>& q, Address address, Wanted wanted) {
    EACH(m, M) EACH(h, 2) EACH(k, K) {
        int row = row_of(m, h);
        if (wanted(row, k)) EACH(i, 2) *(u32*)(address(row, k) + 16 * i + 4 * (lane() & 3)) = q.word[m][k][2 * i + h];
    }
}

template <int M, int K, class Address> FN void store_codes(const Codes<M, K>& q, Address address) {
    store_codes(q, address, [](int, int) { return true; });
}

// A weight matrix is a list of 512-byte tiles, 32 rows by 16 columns, each one 16-byte load a lane.
template <int K, int N> FN Factors<K, N> load_factors(const u8* matrix) {
    Factors<K, N> b;
    EACH(n, N / 2) EACH(k, K) {
        uint4 v = load_four_words(matrix + 512 * (K * n + k) + 16 * lane());
        b.word[k][2 * n][0] = v.x, b.word[k][2 * n][1] = v.y;
        b.word[k][2 * n + 1][0] = v.z, b.word[k][2 * n + 1][1] = v.w;
    }
    return b;
}

// An f16 vector, as every row of a matrix.
template <int M, int N> FN Values<M, N> load_vector(const u8* vector) {
    Values<M, N> c;
    EACH(n, N) {
        u32 pair = load_word(vector + 16 * n + 4 * (lane() & 3));
        EACH(m, M) EACH(h, 2) c.pair[m][n][h] = pair;
    }
    return c;
}

// One phase: c + a * b, over the first M row tiles of a.
template <int M, int N, int Rows, int K> FN Values<M, N> multiply(const Codes<Rows, K>& a, const Factors<K, N>& b, Values<M, N> c) {
    EACH(m, M) EACH(k, K) EACH(n, N) mma(c.pair[m][n], a.word[m][k], b.word[k][n]);
    return c;
}

template <int M, int N, int K> FN Values<M, N> multiply(const Codes<M, K>& a, const u8* matrix, const Values<M, N>& c) {
    return multiply(a, load_factors<K, N>(matrix), c);
}

// a * matrix + bias, where the bias vector follows the matrix in memory.
template <int N, int M, int K> FN Values<M, N> linear(const Codes<M, K>& a, const u8* matrix) {
    return multiply(a, matrix, load_vector<M, N>(matrix + 256 * K * N));
}

template <int M, int N, class F> FN Values<M, N> map(Values<M, N> x, F f) {
    EACH(m, M) EACH(n, N) EACH(h, 2) x.pair[m][n][h] = f(x.pair[m][n][h]);
    return x;
}

// x + y, over the first M row tiles of x.
template <int M, int N, int Rows> FN Values<M, N> add(const Values<Rows, N>& x, Values<M, N> y) {
    EACH(m, M) EACH(n, N) EACH(h, 2) y.pair[m][n][h] = add2(x.pair[m][n][h], y.pair[m][n][h]);
    return y;
}

FN u32 clamp2(u32 x, float limit) {
    u32 above = max2(x, both(-limit));
    return min2(above, both(limit));
}

// A piecewise quadratic stand-in for GELU.
template <int M, int N> FN Values<M, N> activate(const Values<M, N>& x) {
    return map(x, [](u32 v) {
        u32 y = clamp2(v, 2), magnitude = abs2(y);
        u32 bend = mul2(both(0.0810546875f), magnitude);
        u32 slope = mul2(y, sub2(both(0.412109375f), bend));
        return mul2(v, add2(both(0.5f), slope));
    });
}
