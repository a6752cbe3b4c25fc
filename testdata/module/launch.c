// launch FILE KERNEL ITEMS VALUE runs a kernel of this directory with real HIP,
// as one workgroup. The kernel gets a zeroed buffer and a 32-bit value, or only
// the value if its name is "check". The buffer's first words are printed.
#include <string.h>

#include "hip.h"

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  int words[5] = {0}, value = atoi(argv[4]);
  void *module, *kernel, *buffer;
  HIP(hipModuleLoad(&module, argv[1]));
  HIP(hipModuleGetFunction(&kernel, module, argv[2]));
  HIP(hipMalloc(&buffer, sizeof words));
  HIP(hipMemcpy(buffer, words, sizeof words, HOST_TO_DEVICE));
  void *args[] = {&buffer, &value};
  HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, atoi(argv[3]), 1, 1, 0, NULL, args + !strcmp(argv[2], "check"), NULL));
  HIP(hipStreamSynchronize(NULL));
  HIP(hipMemcpy(words, buffer, sizeof words, DEVICE_TO_HOST));
  printf("[%d %d %d %d %d]\n", words[0], words[1], words[2], words[3], words[4]);
  return 0;
}
