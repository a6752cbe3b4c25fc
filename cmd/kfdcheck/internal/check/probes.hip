// The kernels of the probes. All take the same arguments and run in workgroups
// of GROUP, so that they depend on nothing but the feature under test.
#define GROUP 128
#define KERNEL(name) \
  extern "C" __global__ __launch_bounds__(GROUP) void name(unsigned* out, const unsigned* in)

__device__ static unsigned item() { return blockIdx.x * GROUP + threadIdx.x; }

KERNEL(empty) {}

KERNEL(increment) { out[item()] = in[item()] + 1; }

// Each workgroup reverses its part, so every value crosses between waves.
KERNEL(reverse) {
  __shared__ unsigned lds[GROUP];
  lds[threadIdx.x] = in[item()];
  __syncthreads();
  out[item()] = lds[GROUP - 1 - threadIdx.x];
}

// A volatile array with an index that is known only at run time must live in
// scratch.
KERNEL(spill) {
  volatile unsigned table[32];
  unsigned v = in[item()];
  for (unsigned i = 0; i < 32; i++) table[i] = v + i;
  out[item()] = table[v % 32];
}

// The waves say that they run, in the word after the output, and stay until the
// word after the input is set. Meanwhile their values are in registers and in LDS.
KERNEL(linger) {
  __shared__ unsigned lds[GROUP];
  const unsigned flag = 4 * GROUP;
  unsigned mine = in[item()];
  lds[threadIdx.x] = mine;
  __syncthreads();
  __atomic_store_n(&out[flag], 1, __ATOMIC_RELAXED);
  while (!__atomic_load_n(&in[flag], __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(8);
  out[item()] = mine + lds[GROUP - 1 - threadIdx.x];
}
