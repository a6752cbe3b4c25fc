// Kernels that need the host while they run.

#ifndef __HIPCC_RTC__
// With clang alone, reach the device library directly.
typedef unsigned long u64;
extern "C" __device__ u64 __ockl_dm_alloc(u64);
extern "C" __device__ void __ockl_dm_dealloc(u64);
extern "C" __device__ u64 __ockl_fprintf_stderr_begin();
extern "C" __device__ u64 __ockl_fprintf_append_string_n(u64, const char*, u64, unsigned);
#define malloc(n) ((void*)__ockl_dm_alloc(n))
#define free(p) __ockl_dm_dealloc((u64)(p))
#define __assert_fail(what, file, line, function)                              \
  do {                                                                         \
    const char* text = file ": Device-side assertion `" what "' failed.\n";    \
    u64 size = 1;                                                              \
    while (text[size - 1]) size++;                                             \
    __ockl_fprintf_append_string_n(__ockl_fprintf_stderr_begin(), text, size, 1); \
    __builtin_trap();                                                          \
  } while (0)
#endif

#if defined(PRINT)
extern "C" __global__ void hello(int* result, const char* text) {
  *result = printf("%d|%5u|%#llx|%c|%-6.2f|%e|%*d|%s|%8s|%.2s|%d%%\n", -7, 8u, 0xfedcba9876543210ull, 'x', 2.5f, 1e100, 4, 5,
                   "a string that needs more than one packet to get from the GPU to the host", text, text, 100);
}

extern "C" __global__ void each() { printf("item %u\n", blockIdx.x * blockDim.x + threadIdx.x); }

extern "C" __global__ void check(int value) {
  if (value != 1) __assert_fail("value == 1", "print.hip", 12, "check");
}
#else
// Each work-item leaves i+1, having kept it in a block of its own.
extern "C" __global__ void allocate(unsigned* out, unsigned long size) {
  unsigned i = threadIdx.x;
  auto p = (volatile unsigned*)malloc(size);
  if (p) p[0] = i, p[size / 4 - 1] = 1;
  __syncthreads();
  out[i] = p ? p[0] + p[size / 4 - 1] : 0;
  free((void*)p);
}
#endif
