// The least that clang needs to compile HIP for the host with no ROCm.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 {
  unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);

// Both translation units have a copy of this.
template <int N>
__global__ void common(int* p) {
  *p = N;
}
template __global__ void common<9>(int*);
