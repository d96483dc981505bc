// ---- The Swin block. Each wave carries 16 queries in registers; keys and values meet in shared memory.
#include "tiles.glsl"
#include "window.glsl"

const int TILES = WIDTH / 16, STEPS = WIDTH / 32;
const uint KEYS_AT = 0, VALUES_AT = KEY_TILES * STEP_BYTES;

// The token at a place of the window. Each stage defines it, and the decoder's reads shared memory.
Tile[TILES] input_token(ivec2 token);

Step[STEPS] normalised(Tile x[TILES], uint gains) {
    Tile squares[TILES];
    EACH(t, TILES) squares[t] = times(x[t], x[t]);
    float16_t sum;
    ROW_SUM(sum, squares)
    float16_t factor = float16_t(inversesqrt(float(sum + 0.0001220703125hf)));
    EACH(t, TILES) x[t] = times(x[t], times(vector_tile(gains, t), factor));
    Step steps[STEPS];
    EACH(k, STEPS) steps[k] = step_of(x[2 * k], x[2 * k + 1]);
    return steps;
}

// Minus E(s). The shift always sets the sign, which cancels in the softmax and so is not masked.
f16vec4 negated_exponential(f16vec4 s) {
    f16vec4 m = clamped(s * 0.017181396484375hf, 0.55615234375hf);
    f16vec4 cubic = fma(m, fma(m, -m, f16vec4(0.92724609375)), f16vec4(1.375));
    return uint16BitsToFloat16(float16BitsToUint16(cubic) << 5us);
}

f16vec4 activated(f16vec4 x) {
    f16vec4 y = clamped(x, 2.0hf);
    return x * (0.5hf + y * (0.412109375hf - 0.0810546875hf * abs(y)));
}

// Shares one tile's keys and values. The keys are also its queries.
Quantised[2] publish(Step x[STEPS], uint tile, int head) {
    Quantised keys[2];
    EACH(t, 2) {
        Tile sum;
        PRODUCT(sum, x, weight_step, WK(head), t, NO_SUMS)
        keys[t] = quantise(sum);
    }
    EACH(t, 2) share_half_step(KEYS_AT + tile * STEP_BYTES, t, keys[t], lane_row());
    EACH(t, 2) {
        // With the operands swapped, a lane ends with one channel of all the tokens: a column of V.
        uint first = WV(head) + t * STEPS * STEP_BYTES;
        Tile values = start(weight_step(first), x[0], NO_SUMS);
        EACH(k, STEPS - 1) values = accumulate(weight_step(first + (k + 1) * STEP_BYTES), x[k + 1], values);
        share_half_step(VALUES_AT + (t * KEY_TILES / 2 + tile / 2) * STEP_BYTES, tile % 2, quantise(values), lane_row());
    }
    return keys;
}

Step attend(Step queries, uint bias) {
    Tile e[KEY_TILES];
    EACH(t, KEY_TILES) {
        uint at = bias + 16 * lane() + 1024 * t;
        Tile scores = start(queries, shared_step(KEYS_AT + t * STEP_BYTES), sums_at(at, at + 512));
        e[t] = Tile(negated_exponential(scores.low), negated_exponential(scores.high));
    }
    float16_t sum;
    ROW_SUM(sum, e)
    float16_t factor = float16_t(1.0 / float(sum));
    Step shares[KEY_TILES / 2];
    EACH(k, KEY_TILES / 2) {
        shares[k] = step_of(quantise_shares(times(e[2 * k], factor)), quantise_shares(times(e[2 * k + 1], factor)));
    }
    Tile attended[2];
    EACH(t, 2) PRODUCT(attended[t], shares, shared_step, VALUES_AT, t, NO_SUMS)
    return step_of(attended[0], attended[1]);
}

// Shared memory is free again on return.
Tile[TILES] block(const bool input_is_shared) {
    Step border[STEPS];
    if (has_border()) border = normalised(input_token(border_token()), G0);
    Tile r[TILES] = input_token(own_token());
    Step own[STEPS] = normalised(r, G0);
    EACH(t, TILES) r[t] = plus(r[t], vector_tile(T0, t));
    if (input_is_shared) barrier();

    LOOP(head, HEADS) {
        if (has_border()) publish(border, QUERY_TILES + wave(), head);
        Quantised queries[2] = publish(own, wave(), head);
        barrier();  // all keys and values are there
        Step attended = attend(step_of(queries[0], queries[1]), BIAS(head) + wave() * KEY_TILES * 1024);
        EACH(t, TILES) r[t] = accumulate(attended, weight_step(WO(head) + t * STEP_BYTES), r[t]);
        barrier();  // and all have been read
    }

    Step normal[STEPS] = normalised(r, G1);
    Running y[TILES];
    EACH(t, TILES) y[t] = running(plus(r[t], vector_tile(T1, t)));
    LOOP(branch, BRANCHES) {
        Tile hidden[2];
        EACH(t, 2) {
            PRODUCT(hidden[t], normal, weight_step, W1(branch), t, seed_tile(B1(branch), t))
            hidden[t] = Tile(activated(hidden[t].low), activated(hidden[t].high));
        }
        Step rows = step_of(hidden[0], hidden[1]);
        EACH(t, TILES) y[t] = running(accumulate(rows, weight_step(W2(branch) + t * STEP_BYTES), finished(y[t])));
    }
    EACH(t, TILES) r[t] = finished(y[t]);
    return r;
}
