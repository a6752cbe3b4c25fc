// Kernels for the interpreter's own tests and its benchmark.

constexpr int tile = 16;

// c = a × b, for square matrices whose side is a multiple of the tile.
extern "C" __global__ void matmul(float* c, const float* a, const float* b, int n) {
  __shared__ float as[tile][tile], bs[tile][tile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (int at = 0; at < n; at += tile) {
    as[y][x] = a[row * n + at + x];
    bs[y][x] = b[(at + y) * n + column];
    __syncthreads();
    for (int k = 0; k < tile; k++) sum += as[y][k] * bs[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// Division and square root are long sequences round the hardware's helpers.
template <typename T> __device__ void divide(T* out, const T* a, const T* b) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[2 * i] = a[i] / b[i];
  out[2 * i + 1] = __builtin_elementwise_sqrt(a[i]);
}
extern "C" __global__ void divide32(float* out, const float* a, const float* b) { divide(out, a, b); }
extern "C" __global__ void divide64(double* out, const double* a, const double* b) { divide(out, a, b); }

// Each work-item of a grid that is 40 by 40 by 40 or less writes where it is.
extern "C" __global__ void positions(unsigned* out, unsigned sx, unsigned sy, unsigned sz) {
  unsigned x = blockIdx.x * sx + threadIdx.x, y = blockIdx.y * sy + threadIdx.y, z = blockIdx.z * sz + threadIdx.z;
  out[(z * 40 + y) * 40 + x] += 1 + x + (y << 8) + (z << 16);
}

// Workgroups write their numbers in the order in which they start.
extern "C" __global__ void arrivals(unsigned* count, unsigned* order) {
  unsigned n = __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
  if (order) order[n] = blockIdx.x;
}

// Every work-item waits until count reaches want.
extern "C" __global__ void rendezvous(unsigned* count, unsigned want, int sleep) {
  __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
  while (__atomic_load_n(count, __ATOMIC_ACQUIRE) < want)
    if (sleep) __builtin_amdgcn_s_sleep(1);
}

// These two return an element that is never written, or, if it is not 0, element n.
extern "C" __global__ void private_array(unsigned* out, int n) {
  volatile unsigned array[64];
  if (n) array[n] = threadIdx.x;
  out[threadIdx.x] = array[n];
}
extern "C" __global__ void shared_array(unsigned* out, int n) {
  extern __shared__ unsigned dynamic[];
  volatile unsigned* array = dynamic + threadIdx.x;
  if (n) array[n] = threadIdx.x;
  out[threadIdx.x] = array[n];
}
