// A whole HIP program, whose kernel writes past a buffer. It declares what it needs,
// since the runtime's package has no headers.
struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x) : x(x), y(1), z(1) {}
};
extern "C" {
int hipMalloc(int** p, unsigned long size);
int hipDeviceSynchronize();
int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = nullptr);
}

template <class T>
__attribute__((global)) void poke(T* p, long i) {
  p[i] = 1;
}

int main() {
  int* p;
  if (hipMalloc(&p, 4000) != 0) return 2;
  poke<<<1, 1>>>(p, 1026);
  return hipDeviceSynchronize();
}
