// Precedes every file of the corpus, on the GPU and on the host.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef _Float16 f16;

template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

#define KERNEL extern "C" __global__ void
#define INLINE static __device__ inline __attribute__((always_inline))
#define CALLED static __device__ __attribute__((noinline))

// The host, gfx900 and gfx1010 have no dot products.
#if __has_builtin(__builtin_amdgcn_udot8)
#define HAS_DOTS
#endif

// Without contraction each operation rounds as IEEE 754 says, so the host and
// the GPU must agree bit for bit. Kernels ask for fusion by calling fma.
#pragma clang fp contract(off)

INLINE u32 global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u32 global_size() { return gridDim.x * blockDim.x; }

template <class To, class From> INLINE To bits(From x) { return __builtin_bit_cast(To, x); }
template <class T> INLINE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T clamp(T x, T lo, T hi) { return lesser(greater(x, lo), hi); }
INLINE u32 rotl32(u32 x, u32 r) { return x << (r & 31) | x >> (-r & 31); }
INLINE u64 rotl64(u64 x, u32 r) { return x << (r & 63) | x >> (-r & 63); }

// Butterfly reductions over groups of 32 lanes, which both wave sizes have.
template <class T> INLINE T sum32(T x) {
  for (int d = 16; d > 0; d /= 2) x += __shfl_xor(x, d, 32);
  return x;
}
INLINE float max32(float x) {
  for (int d = 16; d > 0; d /= 2) x = fmaxf(x, __shfl_xor(x, d, 32));
  return x;
}
