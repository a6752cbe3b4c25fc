// The jobs whose cost to a GPU is compared, on HIP: jobs CODE-OBJECT GPUS
//
// Each line of standard input is "queue", "wait" or "run", which is both, then a
// job, and then its size in launches or bytes. The answer is the nanoseconds taken.

#include <string.h>
#include <time.h>

#include "hip.h"

int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphInstantiate(void **executable, void *graph, void *node, char *log, size_t size);
int hipGraphLaunch(void *executable, void *stream);

enum { ITEMS = 1000, BLOCK = 256, BLOCKS = 4, STEPS = 100, MAX_BYTES = 32 << 20, MAX_GPUS = 8 };

static void *stream, *kernel, *graph, *x, *a, *b, *pinned, *slice;
static int gpus, transfer_count;

// A transfer is one GPU's copy to another, on a stream of its own.
static struct transfer {
  int gpu;
  void *stream, *to, *from;
} transfers[MAX_GPUS * MAX_GPUS];

static void launch(void) {
  int n = ITEMS;
  void *args[] = {&x, &x, &x, &n};
  HIP(hipModuleLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK, 1, 1, 0, stream, args, NULL));
}

static void set_up(const char *path) {
  void *module, *captured;
  HIP(hipStreamCreate(&stream));
  HIP(hipModuleLoad(&module, path));
  HIP(hipModuleGetFunction(&kernel, module, "vec_add"));
  HIP(hipMalloc(&x, ITEMS * sizeof(float)));
  HIP(hipMalloc(&a, MAX_BYTES));
  HIP(hipMalloc(&b, MAX_BYTES));
  HIP(hipHostMalloc(&pinned, MAX_BYTES, 0));
  slice = memset(malloc(MAX_BYTES), 1, MAX_BYTES);
  HIP(hipStreamBeginCapture(stream, 0));
  for (int i = 0; i < STEPS; i++) launch();
  HIP(hipStreamEndCapture(stream, &captured));
  HIP(hipGraphInstantiate(&graph, captured, NULL, NULL, 0));
}

static void set_up_all_to_all(size_t bytes) {
  for (int i = 0; i < gpus; i++) {
    void *from;
    HIP(hipSetDevice(i));
    HIP(hipMalloc(&from, bytes));
    for (int j = 0; j < gpus; j++) {
      if (j == i) continue;
      struct transfer *t = &transfers[transfer_count++];
      t->gpu = i, t->from = from;
      HIP(hipSetDevice(j));
      HIP(hipMalloc(&t->to, bytes));
      HIP(hipSetDevice(i));
      HIP(hipStreamCreate(&t->stream));
      hipDeviceEnablePeerAccess(j, 0); // without it, both runtimes copy through the host
    }
  }
}

static void queue(const char *job, size_t size) {
  if (!strcmp(job, "chain")) {
    for (size_t i = 0; i < size; i++) launch();
  } else if (!strcmp(job, "replay")) {
    for (size_t i = 0; i < size / STEPS; i++) HIP(hipGraphLaunch(graph, stream));
  } else if (!strcmp(job, "copy")) {
    HIP(hipMemcpyAsync(a, b, size, DEVICE_TO_DEVICE, stream));
  } else if (!strcmp(job, "pinned")) {
    HIP(hipMemcpyAsync(a, pinned, size, HOST_TO_DEVICE, stream));
  } else if (!strcmp(job, "slice")) {
    HIP(hipMemcpyAsync(a, slice, size, HOST_TO_DEVICE, stream));
  } else if (!strcmp(job, "peers")) {
    if (transfer_count == 0) set_up_all_to_all(size);
    for (struct transfer *t = transfers; t < transfers + transfer_count; t++) {
      HIP(hipSetDevice(t->gpu));
      HIP(hipMemcpyAsync(t->to, t->from, size, DEVICE_TO_DEVICE, t->stream));
    }
    HIP(hipSetDevice(0));
  } else {
    fprintf(stderr, "no job %s\n", job);
    exit(1);
  }
}

static void finish(const char *job) {
  if (strcmp(job, "peers")) {
    HIP(hipStreamSynchronize(stream));
    return;
  }
  for (int i = 0; i < transfer_count; i++) HIP(hipStreamSynchronize(transfers[i].stream));
}

static long long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 3 || (gpus = atoi(argv[2])) > MAX_GPUS) return 2;
  set_up(argv[1]);
  char command[16], job[16];
  for (size_t size; scanf("%15s %15s %zu", command, job, &size) == 3; fflush(stdout)) {
    long long start = now();
    if (strcmp(command, "wait")) queue(job, size);
    if (strcmp(command, "queue")) finish(job);
    printf("%lld\n", now() - start);
  }
}
