// Kernels with everyday mistakes, all but scale. The manual quotes some by their lines,
// so add new ones at the end.
__global__ void scale(float* x, float f, int n) { int i = blockIdx.x*blockDim.x+threadIdx.x; if (i < n) x[i] *= f; }
__global__ void off_by_one(float* x, int n) {
  int i = blockIdx.x*blockDim.x+threadIdx.x;
  if (i <= n) x[i] = 7;  // one too many
}
__global__ void before(float* x, int n) { int i = blockIdx.x*blockDim.x+threadIdx.x; if (i < n) x[i-1] = 7; }
__global__ void nosync(const float* in, float* out) { // reduction with no __syncthreads
  __shared__ float s[256]; int t = threadIdx.x; s[t] = in[t];
  for (int k = 128; k; k >>= 1) { if (t < k) s[t] += s[t+k]; __builtin_amdgcn_wave_barrier(); }
  if (!t) *out = s[0];
}
__global__ void nosync_war(float* out) { // the second barrier of a tile loop is missing
  __shared__ float s[256]; int t = threadIdx.x; float a = 0;
  for (int k = 0; k < 8; k++) { s[t] = k; __syncthreads(); a += s[255-t]; }
  out[t] = a;
}
__global__ void dyn(float* out) { extern __shared__ float d[]; d[threadIdx.x] = 1; __syncthreads(); out[threadIdx.x] = d[63-threadIdx.x]; }
__global__ void spin(volatile int* f) { while (!*f) {} }

__device__ inline void put(char* p, long i) { p[i] = 1; }
__device__ inline void put_next(char* p, long i) { put(p, i + 1); }
__global__ void inlined(char* p, long i) { put_next(p, i - 1); }

__global__ void peek(const int* p, long i, int* out) { *out = p[i]; }  // a scalar load
__global__ void count(int* p, long i) { __hip_atomic_fetch_add(p + i + threadIdx.x, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
__global__ void wide(long* p) { p[threadIdx.x] = 1; }

__device__ char table[64];
__global__ void in_table(long i) { table[i] = 1; }

__device__ __attribute__((noinline)) void helper() { asm volatile("s_trap 7"); }
__global__ void stops(int how) {
  if (how == 2) helper();
  if (how == 1) asm volatile(".long 0xffffffff");
  if (how == 0) __builtin_trap();
}
