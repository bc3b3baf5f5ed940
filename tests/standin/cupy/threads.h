// What a kernel needs of `threads.cc`.

struct Dimension { unsigned x; };
extern __thread Dimension gridDim, blockIdx, blockDim, threadIdx;

int __syncthreads_or(int vote);
unsigned __shfl_xor_sync(unsigned everyone, unsigned value, int lanes);
inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() {}
