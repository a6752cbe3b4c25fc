// One small kernel for each thing that a loader or a runtime can get wrong.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;

#define KERNEL extern "C" __global__ void

// Geometry and hidden arguments.

// Each work-item writes 12 numbers: its ids and the sizes that it sees.
KERNEL geometry(u32* out) {
  u32 x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
  u32 y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
  u32 z = blockIdx.z * blockDim.z + threadIdx.z;
  u32* p = out + 12 * ((z * height + y) * width + x);
  p[0] = threadIdx.x, p[1] = threadIdx.y, p[2] = threadIdx.z;
  p[3] = blockIdx.x, p[4] = blockIdx.y, p[5] = blockIdx.z;
  p[6] = blockDim.x, p[7] = blockDim.y, p[8] = blockDim.z;
  p[9] = gridDim.x, p[10] = gridDim.y, p[11] = gridDim.z;
}

extern __shared__ u32 dynamic_lds[];

// The compiler cannot tell which hidden arguments this reads, so lists all.
KERNEL hidden(u32* out, u32 words) {
  auto block = (const u32*)__builtin_amdgcn_implicitarg_ptr();
  ((volatile u32*)dynamic_lds)[0] = 0;
  for (u32 i = 0; i < words; i++) out[i] = block[i];
}

KERNEL lanes(u32* out) {
  out[threadIdx.x] = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

KERNEL no_arguments() {}

extern "C" __global__ __launch_bounds__(256) void bounded(u32* out) { out[threadIdx.x] = 1; }

// Arguments.

struct Mixed {
  u8 a;
  double b;
  short c[3];
};
struct alignas(64) Wide {
  u32 v[16];
};

KERNEL scalars(double* out, signed char a, u64 b, short c, float d, u8 e, double f, int g) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

KERNEL structs(double* out, u8 before, Mixed m, Wide w, short after) {
  out[0] = before, out[1] = m.a, out[2] = m.b, out[3] = m.c[2];
  out[4] = w.v[0], out[5] = w.v[15], out[6] = after;
  out[7] = (u64)__builtin_amdgcn_kernarg_segment_ptr() % alignof(Wide);
}

// Variables and relocations.

__device__ int counter = 7;
__device__ int zeros[3000];
__constant__ int table[4] = {10, 20, 30, 40};
__attribute__((managed)) int managed[3] = {1, 2, 3};
__device__ int* pointer = &zeros[2999];
namespace ns {
__device__ int scoped = 5;
}

KERNEL variables(int* out, int i) {
  out[0] = counter++, out[1] = table[i], out[2] = managed[i]++, out[3] = ns::scoped;
  out[4] = *pointer, *pointer = 99;
}

// A symbol that can be preempted takes an ABS64 relocation, which C++ does not
// give.
KERNEL define_absolute() {
  asm(".pushsection .data\n"
      ".p2align 3\n"
      ".globl abs_target, abs_pointer\n"
      ".type abs_target, @object\n.size abs_target, 8\nabs_target: .quad 0\n"
      ".type abs_pointer, @object\n.size abs_pointer, 8\nabs_pointer: .quad abs_target + 4\n"
      ".popsection");
}

__device__ int constructed;
__device__ int* volatile farewell;

__attribute__((constructor)) __device__ void construct() { constructed += 42; }
__attribute__((destructor)) __device__ void destruct() {
  if (farewell) *farewell = 77;
}

// C++ names.

namespace ns {
template <typename T>
__global__ void scale(T* p, T by) {
  p[threadIdx.x] *= by;
}
template __global__ void scale(float*, float);
template __global__ void scale(int*, int);
}  // namespace ns

__global__ void overloaded(int* p) { *p = 1; }
__global__ void overloaded(int* p, int v) { *p = v; }
__global__ void unique(int* p) { *p = 3; }

// LDS, scratch and calls.

// A workgroup of 64 passes values through static LDS, and through the last 64
// words of dynamic LDS.
KERNEL lds(u32* out, u32 words) {
  __shared__ u32 fixed[65];
  u32 i = threadIdx.x;
  fixed[i] = i + 1000 * blockIdx.x;
  dynamic_lds[words - 1 - i] = 3 * i;
  __syncthreads();
  out[blockIdx.x * 64 + i] = fixed[63 - i] + dynamic_lds[words - 64 + i];
}

// Each work-item adds i*j over its private array's indices j = 0, step, ...
template <u32 N>
__device__ void private_sum(u32* out, u32 step) {
  volatile u32 a[N];
  u32 i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma nounroll
  for (u32 j = 0; j < N; j += step) a[j] = i * j;
#pragma nounroll
  for (u32 j = 0; j < N; j += step) sum += a[j];
  out[i] = sum;
}

KERNEL scratch_16(u32* out, u32 step) { private_sum<16>(out, step); }
KERNEL scratch_256(u32* out, u32 step) { private_sum<256>(out, step); }
KERNEL scratch_2048(u32* out, u32 step) { private_sum<2048>(out, step); }

__attribute__((noinline)) __device__ u32 sum_to(u32 n) {
  volatile u32 keep = n;
  return n == 0 ? 0 : sum_to(n - 1) + keep;
}

KERNEL recurse(u32* out, u32 depth) { out[threadIdx.x] = sum_to(depth + threadIdx.x % 2); }

__device__ u32 twice(u32 v) { return 2 * v; }
__device__ u32 square(u32 v) { return v * v; }
__device__ u32 (*functions[])(u32) = {twice, square};

KERNEL indirect(u32* out) { out[threadIdx.x] = functions[threadIdx.x % 2](threadIdx.x); }
