// The Swin block that both stages share. Each wave carries 16 queries in registers; keys and values meet in LDS.
#pragma once
#include <swin/window.h>

namespace swin {

constexpr int TILES = WIDTH / 16, STEPS = WIDTH / 32;
constexpr u32 KEYS_AT = 0, VALUES_AT = KEY_TILES * STEP_BYTES, BLOCK_LDS_BYTES = 2 * KEY_TILES * STEP_BYTES;
using Tokens = Array<Step, STEPS>;

// Left visible, the array's address would be worked out again for every offset in it.
SPLICE_FN Bytes<GLOBAL> packed_weights() {
    u64 address = u64(packed::image);
    return Bytes<GLOBAL>(join(uniform(u32(address)), uniform(u32(address >> 32))));
}

template <class Halves> SPLICE_FN Halves clamped(Halves x, f16 limit) {
    return __builtin_elementwise_min(__builtin_elementwise_max(x, Halves(-limit)), Halves(limit));
}

SPLICE_FN Tokens normalised(const Row<WIDTH> &x, Bytes<GLOBAL> gains) {
    f16 squares = row_sum(array_of<TILES>([&](int t) { return x[t] * x[t]; })).x;
    f16 factor = narrowed(__builtin_amdgcn_rsqf(widened(squares + f16(0x1p-13))));
    return steps_of(array_of<TILES>([&](int t) { return x[t] * (factor * vector_tile(gains, t)); }));
}

// Minus E(s). The shift always sets the sign, which cancels in the softmax and so is not masked.
SPLICE_FN Tile negated_exponential(Tile s) {
    Tile m = clamped(s * f16(0.017181396484375), 0.55615234375);
    Tile cubic = __builtin_elementwise_fma(m, __builtin_elementwise_fma(m, -m, Tile(0.92724609375)), Tile(1.375));
    return SPLICE_AS(Tile, SPLICE_AS(Vector<u16, 8>, cubic) << 5);
}

SPLICE_FN Tile activated(Tile x) {
    return by_pairs(x, [](f16x2 pair) {
        f16x2 y = clamped(pair, 2);
        return pair * (f16(0.5) + y * (f16(0.412109375) - f16(0.0810546875) * __builtin_elementwise_abs(y)));
    });
}

// Puts one tile's keys and values in LDS. The keys are also its queries.
SPLICE_FN Share publish(const Tokens &x, u32 tile, Bytes<GLOBAL> weights, int head, Bytes<SHARED> lds) {
    Bytes<GLOBAL> wk = weights + packed::WK(head), wv = weights + packed::WV(head);
    Share keys = share_of(product(x, wk, 0), product(x, wk, 1));
    EACH(i, 2) store_half_step(lds + KEYS_AT + tile * STEP_BYTES, i, keys[i]);
    finish_here();
    EACH(t, 2) {
        // With the operands swapped, a lane ends with one channel of all the tokens: a column of V.
        Tile values = start(load_step(wv + t * STEPS * STEP_BYTES), x[0]);
        EACH(k, STEPS - 1) values = accumulate(load_step(wv + (t * STEPS + k + 1) * STEP_BYTES), x[k + 1], values);
        store_half_step(lds + VALUES_AT + (t * KEY_TILES / 2 + tile / 2) * STEP_BYTES, tile % 2, quantise<ANY>(values));
    }
    return keys;
}

SPLICE_FN Step attend(Step queries, Bytes<GLOBAL> bias, Bytes<SHARED> lds) {
    auto e = array_of<KEY_TILES>([&](int t) {
        if (t % (SPLICE_NATIVE_FP8 ? 2 : 1) == 0) finish_here();
        auto part = [&](int i) -> Vector<f32, 4> { return at<Vector<f32, 4>>(bias + 16 * lane() + 512 * (2 * t + i)); };
        Sums seed = __builtin_shufflevector(part(0), part(1), 0, 1, 2, 3, 4, 5, 6, 7);
        return negated_exponential(start(queries, load_step(lds + KEYS_AT + t * STEP_BYTES), seed));
    });
    finish_here();
    f16 factor = narrowed(__builtin_amdgcn_rcpf(widened(row_sum(e).x)));
    auto shares = steps_of<ZERO_TO_ONE>(array_of<KEY_TILES>([&](int t) { return e[t] * factor; }));
    finish_here();
    return steps_of(array_of<2>([&](int t) { return product(shares, lds + VALUES_AT, t); }))[0];
}

SPLICE_FN Row<WIDTH> plus(const Row<WIDTH> &x, Bytes<GLOBAL> vector) {
    return array_of<TILES>([&](int t) { return x[t] + vector_tile(vector, t); });
}

// input(p) is the token at p of the window, and may read LDS. LDS is free again on return.
template <bool ReadsLds, class Input>
SPLICE_FN Row<WIDTH> block(const Window &window, Input input, Bytes<GLOBAL> weights, Bytes<SHARED> lds) {
    Tokens border;
    if (window.has_border()) border = normalised(input(window.border_token()), weights + packed::G0);
    Row<WIDTH> x = input(window.own_token());
    Tokens own = normalised(x, weights + packed::G0);
    Row<WIDTH> r = plus(x, weights + packed::T0);
    if (ReadsLds) block_barrier();

    LOOP(head, HEADS) {
        if (window.has_border()) publish(border, QUERY_TILES + window.wave, weights, head, lds);
        Share queries = publish(own, window.wave, weights, head, lds);
        block_barrier();
        Step attended = attend(step_of(queries), weights + packed::BIAS(head) + window.wave * KEY_TILES * 32 * sizeof(Sums), lds);
        finish_here();
        EACH(t, TILES) r[t] = accumulate(attended, load_step(weights + packed::WO(head) + t * STEP_BYTES), r[t]);
        block_barrier();
    }

    Tokens normal = normalised(r, weights + packed::G1);
    Running<TILES> y(plus(r, weights + packed::T1));
    LOOP(b, BRANCHES) {
        auto hidden = array_of<2>([&](int t) {
            return activated(product(normal, weights + packed::W1(b), t, seed_tile(weights + packed::B1(b), t)));
        });
        finish_here();
        y.add(steps_of<SMALL_IF_NEGATIVE>(hidden)[0], [&](int t) { return load_step(weights + packed::W2(b) + t * STEP_BYTES); });
    }
    return array_of<TILES>([&](int t) { return y[t]; });
}

}  // namespace swin
