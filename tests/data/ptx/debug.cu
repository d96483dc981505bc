// nvcc -G -ptx -arch=sm_89 debug.cu, less the folder's name: calls, tables and debug sections.
#include <cstdio>
struct Pair { float x; double y; };
__device__ Pair twice(Pair p) { return {p.x * 2, p.y * 2}; }
__device__ Pair halve(Pair p) { return {p.x / 2, p.y / 2}; }
__device__ Pair (*steps[2])(Pair) = {twice, halve};
__constant__ int table[3] = {-1, 2, 3};
__device__ const int *first = table + 1;

extern "C" __global__ void k(Pair *data, int which) {
    __shared__ float tile[32];
    tile[threadIdx.x] = data->x;
    __syncthreads();
    switch (which) {
    case 0: *data = steps[threadIdx.x & 1](*data); break;
    case 1: data->x = tile[*first]; break;
    default: printf("{%d; // }\n", which);
    }
}
