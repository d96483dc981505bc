// The smallest sample: a perceptron of three e4m3 layers, 64 to 32 to 32 to 64 channels. A warp takes 32 rows.
#include "matrix.cuh"

struct Params {
    int rows;
    const u8* input;    // [rows][64] codes
    const u8* weights;  // three matrices, each followed by its bias
    u8* output;         // [rows][64] codes
};

constexpr int FIRST = 0, SECOND = FIRST + 64 * 32 + 2 * 32, THIRD = SECOND + 32 * 32 + 2 * 32;

extern "C" __global__ void __launch_bounds__(32) sample_mlp(Params p) {
    int top = 32 * blockIdx.x;
    auto x = load_codes<2, 2>([&](int row, int k) { return p.input + 64 * min(top + row, p.rows - 1) + 32 * k; });
    auto first = quantize(activate(linear<4>(x, p.weights + FIRST)));
    auto second = quantize(activate(linear<4>(first, p.weights + SECOND)));
    store_codes(
        quantize(linear<8>(second, p.weights + THIRD)),
        [&](int row, int k) { return p.output + 64 * (top + row) + 32 * k; },
        [&](int row, int) { return top + row < p.rows; });
}
