// As much of OpenCL C as the dwarfs use, in CUDA's terms.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;

#define HELPER static __device__ inline
#define RESTRICT __restrict__
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define barrier(fence) __syncthreads()
#define atomic_add atomicAdd
#define get_global_id(axis) ((axis) ? blockIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
#define get_group_id(axis) ((axis) ? blockIdx.y : blockIdx.x)
#define get_local_id(axis) threadIdx.x
