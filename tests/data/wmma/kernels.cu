// wmma kernels in the styles that people write them. nvcc -ptx -arch=sm_89 kernels.cu
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;

template <class Layout, class T> __device__ const T *at(const T *matrix, int row, int column, int stride) {
    return __is_same(Layout, row_major) ? matrix + row * stride + column : matrix + column * stride + row;
}

// One tile a warp, straight from global memory, with a test of the bounds on every trip. All matrices are size x size.
template <class T, class Sum, class A, class B, int M = 16, int N = 16>
__device__ void direct(const T *a, const T *b, Sum *d, int size) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * M;
    const int column = (blockIdx.y * blockDim.y + threadIdx.y) * N;
    fragment<accumulator, M, N, 16, Sum> sum;
    fill_fragment(sum, 0);
    for (int k = 0; k < size; k += 16) {
        if (row < size && column < size) {
            fragment<matrix_a, M, N, 16, T, A> left;
            fragment<matrix_b, M, N, 16, T, B> right;
            load_matrix_sync(left, at<A>(a, row, k, size), size);
            load_matrix_sync(right, at<B>(b, k, column, size), size);
            mma_sync(sum, left, right, sum);
        }
    }
    if (row < size && column < size) store_matrix_sync(d + column * size + row, sum, size, mem_col_major);
}
#define DIRECT(name, T, Sum, ...) \
    extern "C" __global__ void name(const T *a, const T *b, Sum *d, int size) { direct<T, Sum, __VA_ARGS__>(a, b, d, size); }
DIRECT(direct_f16, half, float, row_major, col_major)
DIRECT(direct_bf16, __nv_bfloat16, float, row_major, row_major)
DIRECT(direct_s8, signed char, int, row_major, col_major)
DIRECT(direct_s8_turned, signed char, int, col_major, row_major)
DIRECT(direct_wide, half, float, row_major, col_major, 8, 32)

// Four warps make 64 x 64, 2 x 2 tiles each, from slices of k that are copied to padded shared memory.
template <class T, class Sum, class A, class B> __device__ void staged(const T *a, const T *b, Sum *d, int size) {
    constexpr int EACH = 16 / sizeof(T), STRIDE = 64 + EACH;
    __shared__ __align__(32) T left[64 * STRIDE], right[64 * STRIDE];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, warp = thread / 32;
    const int row = warp / 2 * 32, column = warp % 2 * 32;
    fragment<accumulator, 16, 16, 16, Sum> sums[2][2];
    for (int i = 0; i < 4; ++i) fill_fragment(sums[i / 2][i % 2], 0);
    for (int first = 0; first < size; first += 64) {
        const T *from_a = at<A>(a, blockIdx.x * 64, first, size), *from_b = at<B>(b, first, blockIdx.y * 64, size);
#pragma unroll
        for (int step = 0; step < 32 / EACH; ++step) {
            const int line = thread * EACH / 64 + step * 2 * EACH, place = thread * EACH % 64;
            *(int4 *)&left[line * STRIDE + place] = *(const int4 *)&from_a[line * size + place];
            *(int4 *)&right[line * STRIDE + place] = *(const int4 *)&from_b[line * size + place];
        }
        __syncthreads();
#pragma unroll 1
        for (int k = 0; k < 64; k += 16) {
            fragment<matrix_a, 16, 16, 16, T, A> x[2];
            fragment<matrix_b, 16, 16, 16, T, B> y[2];
            for (int i = 0; i < 2; ++i) {
                load_matrix_sync(x[i], at<A>(left, row + 16 * i, k, STRIDE), STRIDE);
                load_matrix_sync(y[i], at<B>(right, k, column + 16 * i, STRIDE), STRIDE);
            }
            for (int i = 0; i < 4; ++i) mma_sync(sums[i / 2][i % 2], x[i / 2], y[i % 2], sums[i / 2][i % 2]);
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        Sum *to = d + (blockIdx.x * 64 + row + i / 2 * 16) * size + blockIdx.y * 64 + column + i % 2 * 16;
        store_matrix_sync(to, sums[i / 2][i % 2], size, mem_row_major);
    }
}
#define STAGED(name, T, Sum, ...) \
    extern "C" __global__ void name(const T *a, const T *b, Sum *d, int size) { staged<T, Sum, __VA_ARGS__>(a, b, d, size); }
STAGED(staged_f16, half, float, row_major, col_major)
STAGED(staged_bf16, __nv_bfloat16, float, col_major, row_major)
STAGED(staged_u8, unsigned char, int, row_major, col_major)
STAGED(staged_halves, half, half, row_major, row_major)

// As above, but one tile a warp, so that no operand is used twice.
extern "C" __global__ void staged_single(const half *a, const half *b, float *d, int size) {
    __shared__ __align__(32) half left[32 * 136], right[32 * 136];
    const int thread = threadIdx.y * 64 + threadIdx.x, row = threadIdx.y * 16, column = threadIdx.x / 32 * 16;
    for (int i = thread * 8; i < 32 * size; i += 1024) {
        *(int4 *)&left[i / size * 136 + i % size] = *(const int4 *)&a[blockIdx.x * 32 * size + i];
        *(int4 *)&right[i / size * 136 + i % size] = *(const int4 *)&b[blockIdx.y * 32 * size + i];
    }
    __syncthreads();
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
#pragma unroll 1
    for (int k = 0; k < size; k += 16) {
        fragment<matrix_a, 16, 16, 16, half, row_major> x;
        fragment<matrix_b, 16, 16, 16, half, col_major> y;
        load_matrix_sync(x, left + row * 136 + k, 136);
        load_matrix_sync(y, right + column * 136 + k, 136);
        mma_sync(sum, x, y, sum);
    }
    store_matrix_sync(d + (blockIdx.x * 32 + row) * size + blockIdx.y * 32 + column, sum, size, mem_row_major);
}

// Three layers of 64 in halves. Each warp keeps its rows of the weights, and activations pass through shared memory.
extern "C" __global__ void layers(const half *inputs, const half *weights, half *outputs, int size) {
    extern __shared__ half activations[];
    const int warp = threadIdx.y * 2 + threadIdx.x / 32, thread = threadIdx.y * 64 + threadIdx.x;
    const int first = (blockIdx.y * gridDim.x + blockIdx.x) * 32 * 64;
    for (int i = thread * 8; i < 32 * 64; i += 1024) *(int4 *)&activations[i / 64 * 72 + i % 64] = *(const int4 *)&inputs[first + i];
#pragma unroll 1
    for (int layer = 0; layer < 3; ++layer) {
        fragment<matrix_b, 16, 16, 16, half, col_major> own[4];
        fragment<accumulator, 16, 16, 16, half> results[2];
        __syncthreads();
        for (int i = 0; i < 4; ++i) load_matrix_sync(own[i], weights + layer * 4096 + warp * 1024 + 16 * i, 64);
        for (int tile = 0; tile < 2; ++tile) {
            fill_fragment(results[tile], 0);
            for (int i = 0; i < 4; ++i) {
                fragment<matrix_a, 16, 16, 16, half, row_major> x;
                load_matrix_sync(x, activations + tile * 16 * 72 + 16 * i, 72);
                mma_sync(results[tile], x, own[i], results[tile]);
            }
            for (half &x : results[tile].x) x = x * half(x > half(0) ? 0.25f : 0.03125f);
        }
        __syncthreads();
        for (int tile = 0; tile < 2; ++tile) store_matrix_sync(activations + tile * 16 * 72 + 16 * warp, results[tile], 72, mem_row_major);
    }
    __syncthreads();
    for (int i = thread * 8; i < 32 * 64; i += 1024) *(int4 *)&outputs[first + i] = *(int4 *)&activations[i / 64 * 72 + i % 64];
}

// A result becomes the next A in registers, after a gate that is loaded as an operand and applied to its elements.
extern "C" __global__ void chained(const half *inputs, const half *weights, float *outputs, int size) {
    const int warp = (blockIdx.y * gridDim.x + blockIdx.x) * 4 + threadIdx.y * 2 + threadIdx.x / 32;
    fragment<matrix_a, 16, 16, 16, half, row_major> x, gate;
    fragment<accumulator, 16, 16, 16, float> sum;
    load_matrix_sync(x, inputs + 256 * warp, 16);
    load_matrix_sync(gate, weights + 4096, 16);
#pragma unroll 1
    for (int layer = 0; layer < size / 32; ++layer) {
        fragment<matrix_b, 16, 16, 16, half, row_major> w;
        load_matrix_sync(w, weights + 256 * layer, 16);
        load_matrix_sync(sum, outputs + 256 * warp, 0, mem_row_major);
        mma_sync(sum, x, w, sum);
        for (int i = 0; i < x.num_elements; ++i) x.x[i] = __float2half(fmaxf(sum.x[i % 8], 0)) * gate.x[i];
    }
    __syncwarp();
    store_matrix_sync(outputs + 256 * warp, sum, 16, mem_row_major);
}

// Warps stride over the tiles, and round their operands to tf32 element by element.
extern "C" __global__ void strided_tf32(const float *a, const float *b, float *d, int size) {
    const int warps = gridDim.x * gridDim.y * 4, across = size / 16;
    for (int tile = (blockIdx.y * gridDim.x + blockIdx.x) * 4 + threadIdx.y * 2 + threadIdx.x / 32; tile < across * across; tile += warps) {
        fragment<accumulator, 16, 16, 8, float> sum;
        fill_fragment(sum, 0);
#pragma unroll 1
        for (int k = 0; k < size; k += 8) {
            fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> x;
            fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> y;
            load_matrix_sync(x, a + tile / across * 16 * size + k, size);
            load_matrix_sync(y, b + k * size + tile % across * 16, size);
            for (float &each : x.x) each = __float_to_tf32(each);
            for (float &each : y.x) each = __float_to_tf32(each);
            mma_sync(sum, x, y, sum);
        }
        store_matrix_sync(d + tile / across * 16 * size + tile % across * 16, sum, size, mem_row_major);
    }
}
