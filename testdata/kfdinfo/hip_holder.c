// Holds 1 GiB and a stream on the second GPU, prints its PID, and meanwhile
// runs the shell command in its argument.
#include <unistd.h>

#include "hip.h"

int main(int argc, char **argv) {
  void *memory, *stream;
  HIP(hipSetDevice(1));
  HIP(hipMalloc(&memory, 1 << 30));
  HIP(hipStreamCreate(&stream));
  printf("%d\n", getpid());
  fflush(stdout);
  return argc != 2 || system(argv[1]) != 0;
}
