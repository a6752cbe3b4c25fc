// Kernels that enter the trap handler. Each then writes 1, if it gets so far.

#define KERNEL(name, cause)                                \
  extern "C" __global__ void name(volatile int* out) {     \
    cause;                                                 \
    *out = 1;                                              \
  }

KERNEL(builtin_trap, if (*out == 0) __builtin_trap())
KERNEL(other_trap, asm volatile("s_trap 7"))
KERNEL(illegal, asm volatile(".long 0xffffffff"))
KERNEL(wild_store, *(volatile int*)((unsigned long)out | 5ul << 56) = 1)

// The handler must step over a debug trap, and leave SCC as it was.
extern "C" __global__ void debug_trap(int* out, int value) {
  int equal;
  asm volatile("s_cmp_eq_u32 %1, 5\ns_trap 3\ns_cselect_b32 %0, 10, 20" : "=s"(equal) : "s"(value) : "scc");
  out[threadIdx.x] = equal + threadIdx.x;
}

extern "C" __global__ void endless(volatile int* stop) {
  while (*stop == 0) __builtin_amdgcn_s_sleep(1);
}
