// ---- The last step, one pixel a lane: a predicted 3x3 filter
#include "window.glsl"

const float LOG2_E = 1.4426950216293335;
const float ALPHA = 1.0;

// Eight positions of each token pass through here, from the lane that holds them to the pixel's own.
uint handover(ivec2 token, uint part) { return 16 * (64 * part + 8 * token.y + token.x); }

float16_t sigmoid(float16_t v) { return float16_t(1.0 / (exp2(float(v) * -LOG2_E) + 1.0)); }

// The softmax of the first nine channels.
float16_t[9] filter_weights(float16_t logits[PIXEL_CHANNELS]) {
    float16_t largest = logits[0];
    EACH(i, 8) largest = most(largest, logits[i + 1]);
    float e[9];
    EACH(i, 9) e[i] = exp2(float(logits[i] - largest) * LOG2_E);
    float16_t factor = float16_t(1.0 / ((e[0] + e[1]) + (e[2] + e[3]) + (e[4] + e[5]) + (e[6] + e[7]) + e[8]));
    float16_t shares[9];
    EACH(i, 9) shares[i] = float16_t(e[i]) * factor;
    return shares;
}

// A pixel's 3x3 neighbours by rows, turned back at the image's edge.
ivec2 tap(ivec2 pixel, int i) {
    ivec2 p = pixel + ivec2(i % 3 - 1, i / 3 - 1);
    return mix(mix(p, size - 2, greaterThanEqual(p, size)), ivec2(1), lessThan(p, ivec2(0)));
}
