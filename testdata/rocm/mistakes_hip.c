// Launches one kernel of testdata/mistakes/bugs.hip through HIP, on a buffer of 1024 floats.
//
//   mistakes_hip FILE KERNEL N [freed]
#include "hip.h"

int main(int argc, char **argv) {
  void *module, *kernel, *x, *neighbour;
  int n = 0;
  void *args[] = {&x, &n};
  HIP(hipModuleLoad(&module, argv[1]));
  HIP(hipModuleGetFunction(&kernel, module, argv[2]));
  HIP(hipMalloc(&x, 4096));
  HIP(hipMalloc(&neighbour, 4096));
  // A first launch allocates, and so would take the addresses of a freed buffer.
  HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, args, NULL));
  HIP(hipStreamSynchronize(NULL));
  if (argc > 4) HIP(hipFree(x));
  n = atoi(argv[3]);
  HIP(hipModuleLaunchKernel(kernel, n / 256 + 1, 1, 1, 256, 1, 1, 0, NULL, args, NULL));
  HIP(hipStreamSynchronize(NULL));
}
