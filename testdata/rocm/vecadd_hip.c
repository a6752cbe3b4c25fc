// A vector add on HIP: vecadd_hip CODE-OBJECT

#include "hip.h"
#include "vecadd.h"

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  static float a[N], b[N], out[N];
  fill(a, b);

  void *module, *add, *stream, *dev_a, *dev_b, *dev_out;
  HIP(hipModuleLoad(&module, argv[1]));
  HIP(hipModuleGetFunction(&add, module, "vec_add"));
  HIP(hipStreamCreate(&stream));
  HIP(hipMalloc(&dev_a, BYTES));
  HIP(hipMalloc(&dev_b, BYTES));
  HIP(hipMalloc(&dev_out, BYTES));
  HIP(hipMemcpy(dev_a, a, BYTES, HOST_TO_DEVICE));
  HIP(hipMemcpy(dev_b, b, BYTES, HOST_TO_DEVICE));

  int n = N;
  void *args[] = {&dev_out, &dev_a, &dev_b, &n};
  HIP(hipModuleLaunchKernel(add, BLOCKS, 1, 1, BLOCK, 1, 1, 0, stream, args, NULL));
  HIP(hipStreamSynchronize(stream));

  HIP(hipMemcpy(out, dev_out, BYTES, DEVICE_TO_HOST));
  HIP(hipFree(dev_a));
  HIP(hipFree(dev_b));
  HIP(hipFree(dev_out));
  return verify(out, a, b);
}
