// Built with another program and -Dmain=work, this starts the runtime on the first
// thread and runs that program on a second. With -DON_HIP, HIP's waits sleep.
#undef main

#include <pthread.h>

#ifdef ON_HIP
#include "hip.h"
int hipSetDeviceFlags(unsigned flags);
enum { BLOCKING_SYNC = 4 };
#else
#include <hsa/hsa.h>
#endif

int work(int argc, char **argv);

static int count, result;
static char **arguments;

static void *run(void *unused) {
  result = work(count, arguments);
  return NULL;
}

int main(int argc, char **argv) {
#ifdef ON_HIP
  HIP(hipSetDeviceFlags(BLOCKING_SYNC));
#else
  if (hsa_init() != HSA_STATUS_SUCCESS) return 1;
#endif
  count = argc;
  arguments = argv;
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, NULL) != 0 || pthread_join(thread, NULL) != 0) return 1;
  return result;
}
