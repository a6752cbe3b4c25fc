// Kernels for the tests of streams, memory and faults.

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// Steps do not commute, so a lost or reordered one changes the result.
extern "C" __global__ void step(unsigned* x, unsigned mul, unsigned add, int n) {
  if (int i = INDEX; i < n) x[i] = x[i] * mul + add;
}

struct Mixed {
  int a;
  float b;
  double c;
};

extern "C" __global__ void sum(double* out, short s, int i, float f, long l, Mixed m) {
  *out = (double)s + i + f + l + m.a + m.b + m.c;
}

struct Ref {
  unsigned* p;
};

// The pointer is hidden from the runtime.
extern "C" __global__ void follow(unsigned* out, Ref from) { out[INDEX] = from.p[INDEX]; }

extern "C" __global__ void store(unsigned* p, long index) { p[index] = 1; }

extern "C" __global__ void trap() { __builtin_trap(); }

// Runs until the host opens it.
extern "C" __global__ void gate(unsigned* open) {
  while (!__atomic_load_n(open, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(127);
}

extern "C" __global__ void __launch_bounds__(256) bounded() {}

template <int N>
__device__ void lookUp(unsigned* x) {
  volatile unsigned table[N];
  for (int i = 0; i < N; i++) table[i] = 3 * i;
  x[INDEX] = table[x[INDEX] % N];
}

extern "C" __global__ void small_table(unsigned* x) { lookUp<64>(x); }
extern "C" __global__ void large_table(unsigned* x) { lookUp<260>(x); }
