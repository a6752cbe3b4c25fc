// Kernels for the tests on AMD's runtimes. They need no header or library.

#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define DEVICE __attribute__((device))
#define ID(d) (__builtin_amdgcn_workgroup_id_##d() * __builtin_amdgcn_workgroup_size_##d() + __builtin_amdgcn_workitem_id_##d())

KERNEL vec_add(float *out, const float *a, const float *b, int n) {
  int i = ID(x);
  if (i < n) out[i] = a[i] + b[i];
}

// The pointers give the image relocations, and zeros a .bss.
DEVICE int odd[4] = {1, 3, 5, 7}, even[4] = {2, 4, 6, 8}, zeros[64];
DEVICE int *tables[3] = {odd, even, zeros};

struct Shape {
  char scale; // padding follows
  int width, height;
};

// A three-dimensional grid, a struct by value, variables, and both kinds of LDS.
KERNEL volume(int *out, Shape s) {
  SHARED int fixed[16];
  extern SHARED int dynamic[];
  int lane = __builtin_amdgcn_workitem_id_x() + 4 * __builtin_amdgcn_workitem_id_y() + 8 * __builtin_amdgcn_workitem_id_z();
  int i = (ID(z) * s.height + ID(y)) * s.width + ID(x);
  fixed[lane] = i * s.scale;
  dynamic[lane] = tables[i % 3][i % 4];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  out[i] = fixed[15 - lane] + dynamic[lane ^ 1];
}

template <int N> static DEVICE void spill(int *data) {
  volatile int table[N];
  int i = ID(x);
  for (int j = 0; j < N; j++) table[j] = i + j * j;
  data[i] = table[unsigned(data[i]) % N];
}

// Two private arrays: scratch is first made, and then has to grow.
KERNEL small_scratch(int *data) { spill<20>(data); }
KERNEL large_scratch(int *data) { spill<200>(data); }

static DEVICE __attribute__((noinline)) int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

// A dynamic stack.
KERNEL recurse(int *data) { data[ID(x)] = fibonacci(unsigned(data[ID(x)]) % 7); }

// Two ways to end badly.
KERNEL wild_store() { *(volatile int *)0x100000 = 1; }
KERNEL trap() { __builtin_trap(); }
