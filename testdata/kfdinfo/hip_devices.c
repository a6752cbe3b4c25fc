// Prints the PCI address of each GPU that HIP shows, in HIP's order.
#include "hip.h"

int hipGetDeviceCount(int *count);
int hipDeviceGetPCIBusId(char *id, int size, int device);

enum { NO_DEVICE = 100 };

int main(void) {
  int count = 0;
  if (hipGetDeviceCount(&count) == NO_DEVICE) return 0;
  HIP(hipGetDeviceCount(&count));
  for (int i = 0; i < count; i++) {
    char id[32];
    HIP(hipDeviceGetPCIBusId(id, sizeof id, i));
    puts(id);
  }
  return 0;
}
