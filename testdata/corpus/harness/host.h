// Enough of HIP to run the corpus on the CPU. Workgroups run one after another,
// and each thread of one is a coroutine that yields at barriers and cross-lane
// operations. Follows job.h; the kernels and a call of serve come after it.

#include <csignal>
#include <cstring>
#include <functional>
#include <map>
#include <math.h>
#include <ucontext.h>
#include <utility>

#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define __launch_bounds__(...)
#define HIP_DYNAMIC_SHARED(type, name) type *name = (type *)host::lds;

static struct {
  uint32_t x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;
static int warpSize;

namespace host {

enum State { ready, at_barrier, in_wave_operation, finished };

struct Thread {
  ucontext_t context;
  State state;
  decltype(threadIdx) id;
  int site;               // the source line of the cross-lane operation
  uint64_t offer, shared; // the value it is about to share, and the last one it did
  alignas(16) char stack[64 << 10];
};

alignas(16) static char lds[64 << 10];
static Thread threads[1024];
static uint32_t current;
static uint64_t active[32]; // for each wave, the lanes that took part in its last operation
static ucontext_t scheduler;
static std::function<void()> body;
static Job job;

static void yield(State s) {
  threads[current].state = s;
  swapcontext(&threads[current].context, &scheduler);
}

// Offers x to the wave, and returns the wave's first thread once all active lanes have.
static Thread *exchange(uint64_t x, int site) {
  threads[current].offer = x, threads[current].site = site;
  yield(in_wave_operation);
  return &threads[current / warpSize * warpSize];
}

// Completes the operation that lanes of a wave wait in, and says whether there was one.
// If they wait in several, the earliest in the source goes first.
static bool release_wave(uint32_t first, uint32_t end) {
  int site = INT32_MAX;
  for (uint32_t t = first; t < end; t++)
    if (threads[t].state == in_wave_operation && threads[t].site < site) site = threads[t].site;
  uint64_t &lanes = active[first / warpSize] = 0;
  for (uint32_t t = first; t < end; t++)
    if (threads[t].state == in_wave_operation && threads[t].site == site)
      threads[t].state = ready, threads[t].shared = threads[t].offer, lanes |= 1ull << (t - first);
  return lanes != 0;
}

static void run_workgroup() {
  uint32_t n = blockDim.x * blockDim.y * blockDim.z;
  for (uint32_t t = 0; t < n; t++) {
    Thread &th = threads[t];
    th.state = ready;
    th.id = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
    getcontext(&th.context);
    th.context.uc_stack = {th.stack, 0, sizeof th.stack};
    makecontext(&th.context, [] { body(), yield(finished); }, 0);
  }
  for (bool live = true; live;) {
    for (uint32_t first = 0; first < n; first += warpSize) {
      uint32_t end = std::min(first + warpSize, n);
      do
        for (current = first; current < end; current++)
          if (threads[current].state == ready) {
            threadIdx = threads[current].id;
            swapcontext(&scheduler, &threads[current].context);
          }
      while (release_wave(first, end));
    }
    live = false; // every thread has now finished or reached a barrier
    for (uint32_t t = 0; t < n; t++)
      if (threads[t].state == at_barrier) threads[t].state = ready, live = true;
  }
}

template <class T> T argument(Job::Arg &a) {
  if (a.buffer != std::is_pointer_v<T>) job.fail("an argument is of the wrong kind");
  if constexpr (std::is_pointer_v<T>) {
    return (T)a.bytes.data();
  } else {
    T value;
    if (a.bytes.size() != sizeof value) job.fail("an argument is of the wrong size");
    memcpy(&value, a.bytes.data(), sizeof value);
    return value;
  }
}

template <class... A, size_t... I> void call(void (*kernel)(A...), std::index_sequence<I...>) {
  if (job.args.size() != sizeof...(A)) job.fail("wrong number of arguments");
  kernel(argument<A>(job.args[I])...);
}

template <class... A> std::function<void()> bind(void (*kernel)(A...)) {
  return [=] { call(kernel, std::index_sequence_for<A...>()); };
}

static int serve(std::map<std::string, std::function<void()>> kernels) {
  for (int trap : {SIGILL, SIGTRAP}) signal(trap, [](int) { job.fail("undefined behaviour"); });
  while (job.read()) {
    if (!(body = kernels[job.kernel])) job.fail("no such kernel");
    warpSize = job.wave;
    gridDim = {job.grid[0], job.grid[1], job.grid[2]};
    blockDim = {job.block[0], job.block[1], job.block[2]};
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
      for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_workgroup();
    job.write();
  }
  return 0;
}

static bool is_active(uint32_t lane) { return active[current / warpSize] >> lane & 1; }

template <class T> T read_lane(T x, uint32_t lane, int site) {
  uint64_t raw = 0;
  memcpy(&raw, &x, sizeof x);
  Thread *wave = exchange(raw, site);
  if (!is_active(lane)) job.fail("a shuffle reads an inactive lane");
  memcpy(&x, &wave[lane].shared, sizeof x);
  return x;
}

} // namespace host

#define SITE int site = __builtin_LINE()

static void __syncthreads() { host::yield(host::at_barrier); }
static void __threadfence() {}
static uint32_t __lane_id() { return host::current % warpSize; }

static uint64_t __ballot(int vote, SITE) {
  host::Thread *wave = host::exchange(vote != 0, site);
  uint64_t votes = 0;
  for (int lane = 0; lane < warpSize; lane++)
    if (host::is_active(lane)) votes |= wave[lane].shared << lane;
  return votes;
}
static int __any(int vote, SITE) { return __ballot(vote, site) != 0; }
static int __all(int vote, SITE) { return __ballot(!vote, site) == 0; }

template <class T> T __shfl(T x, uint32_t lane, int width = warpSize, SITE) {
  return host::read_lane(x, __lane_id() / width * width + lane % width, site);
}
template <class T> T __shfl_xor(T x, uint32_t mask, int width = warpSize, SITE) {
  return __shfl(x, __lane_id() ^ mask, width, site);
}
template <class T> T __shfl_up(T x, uint32_t d, int width = warpSize, SITE) {
  return __shfl(x, __lane_id() - (__lane_id() % width >= d ? d : 0), width, site);
}
template <class T> T __shfl_down(T x, uint32_t d, int width = warpSize, SITE) {
  return __shfl(x, __lane_id() + (__lane_id() % width + d < width ? d : 0), width, site);
}

// Only one thread runs at a time, so plain updates are atomic.
#define ATOMIC(name, value) \
  template <class T> T name(T *p, T x, ...) { T old = *p; return *p = (value), old; }
#define __HIP_MEMORY_SCOPE_AGENT 0
ATOMIC(atomicAdd, old + x)
ATOMIC(atomicSub, old - x)
ATOMIC(atomicAnd, old & x)
ATOMIC(atomicOr, old | x)
ATOMIC(atomicXor, old ^ x)
ATOMIC(atomicMin, x < old ? x : old)
ATOMIC(atomicMax, x > old ? x : old)
ATOMIC(atomicExch, x)
ATOMIC(atomicInc, old >= x ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > x ? x : old - 1)
#define __hip_atomic_fetch_add atomicAdd
#define __hip_atomic_fetch_sub atomicSub
#define __hip_atomic_fetch_and atomicAnd
#define __hip_atomic_fetch_or atomicOr
#define __hip_atomic_fetch_xor atomicXor
#define __hip_atomic_fetch_min atomicMin
#define __hip_atomic_fetch_max atomicMax
template <class T> T atomicCAS(T *p, T expected, T x) { return std::exchange(*p, *p == expected ? x : *p); }

static uint32_t __popc(uint32_t x) { return __builtin_popcount(x); }
static uint32_t __popcll(uint64_t x) { return __builtin_popcountll(x); }
static int __clz(uint32_t x) { return __builtin_clzg(x, 32); }
static int __clzll(uint64_t x) { return __builtin_clzg(x, 64); }
static uint32_t __ffs(uint32_t x) { return __builtin_ffs(x); }
static uint32_t __ffsll(uint64_t x) { return __builtin_ffsll(x); }
static uint32_t __brev(uint32_t x) { return __builtin_bitreverse32(x); }
static uint64_t __brevll(uint64_t x) { return __builtin_bitreverse64(x); }
static int __mulhi(int a, int b) { return (int64_t)a * b >> 32; }
static uint32_t __umulhi(uint32_t a, uint32_t b) { return (uint64_t)a * b >> 32; }
static uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }

// The C library may be several ulps off for these. Rounded from a wider type, they are within one.
#define WIDER(name)                                                         \
  template <class... A> double wide_##name(A... x) { return name##l(x...); } \
  template <class... A> float wide_##name##f(A... x) { return name((double)x...); }
WIDER(asinh) WIDER(cbrt) WIDER(log10) WIDER(sinh) WIDER(tanh) WIDER(erfc) WIDER(j1)
#define asinh wide_asinh
#define asinhf wide_asinhf
#define cbrt wide_cbrt
#define cbrtf wide_cbrtf
#define log10 wide_log10
#define log10f wide_log10f
#define sinh wide_sinh
#define sinhf wide_sinhf
#define tanh wide_tanh
#define tanhf wide_tanhf
#define erfc wide_erfc
#define j1 wide_j1

// Clang calls this to round a float to bfloat16, and GCC 12's library lacks it.
extern "C" __bf16 __truncsfbf2(float x) {
  uint32_t u = __builtin_bit_cast(uint32_t, x);
  return __builtin_bit_cast(__bf16, (uint16_t)(x != x ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16));
}

static float rsqrtf(float x) { return 1 / sqrt((double)x); }
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
