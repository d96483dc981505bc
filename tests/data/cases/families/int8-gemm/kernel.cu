// d[128, 128] = a[128, k] times the transpose of b[128, k], on signed bytes whose sums saturate.
// Four warps each make 64 x 64 of it, from two stages that cp.async fills 64 k at a time.
#include <cstdint>

constexpr int DEPTH = 64, PITCH = DEPTH + 16, FACTOR = 128 * PITCH, STAGE = 2 * FACTOR;

__device__ inline void load_matrices(uint32_t (&words)[4], uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address));
}

__device__ inline void multiply(int (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.satfinite.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline void fetch(uint32_t stage, const int8_t *a, const int8_t *b, int k) {
    uint32_t row = threadIdx.x / 4, byte = threadIdx.x % 4 * 16;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
        uint32_t to = stage + (row + 32 * part) * PITCH + byte, from = (row + 32 * part) * k + byte;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to), "l"(a + from));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to + FACTOR), "l"(b + from));
    }
}

extern "C" __global__ void int8_gemm(const int8_t *a, const int8_t *b, int *d, int k) {
    __shared__ alignas(16) int8_t stages[2 * STAGE];
    uint32_t shared = __cvta_generic_to_shared(stages), lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint32_t of_a = (warp / 2 * 64 + lane % 16) * PITCH + lane / 16 * 16;
    uint32_t of_b = FACTOR + (warp % 2 * 64 + lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 16;
    int sums[4][8][4] = {};
    fetch(shared, a, b, k);
#pragma unroll 1
    for (int done = 0, stage = 0; done < k; done += DEPTH, stage = STAGE - stage) {
        asm volatile("cp.async.wait_all;");
        __syncthreads();
        int next = min(done + DEPTH, k - DEPTH);
        fetch(shared + STAGE - stage, a + next, b + next, k);
#pragma unroll
        for (int step = 0; step < DEPTH; step += 32) {
            uint32_t rows[4][4], columns[4][4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                load_matrices(rows[i], shared + stage + of_a + 16 * i * PITCH + step);
                load_matrices(columns[i], shared + stage + of_b + 16 * i * PITCH + step);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i)
#pragma unroll
                for (int j = 0; j < 8; ++j) multiply(sums[i][j], rows[i], columns[j / 2][j % 2 * 2], columns[j / 2][j % 2 * 2 + 1]);
        }
    }
    asm volatile("cp.async.wait_all;");
    int2 *own = reinterpret_cast<int2 *>(d + (warp / 2 * 64 + lane / 4) * 128 + warp % 2 * 64 + lane % 4 * 2);
#pragma unroll
    for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) own[(8 * i * 128 + 8 * j) / 2] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
}
