// The benchmarks on HIP: hip MEASURE CODE-OBJECT [BATCHES [LARGE-CODE-OBJECT]]

#include "hip.h"

#include "measure.h"

int hipSetDeviceFlags(unsigned flags);
int hipModuleLoadData(void **module, const void *code);
int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphInstantiate(void **executable, void *graph, void *node, char *log, size_t size);
int hipGraphLaunch(void *executable, void *stream);

enum { STEPS = 100, SCHEDULE_SPIN = 1 };

static void *stream, *kernel, *graph;
static const void *large_module;
static size_t allocation = 4 << 10;
static int allocation_count = 10 * BATCH;
static struct {
  void *out, *a, *b;
  int n;
} args = {.n = ITEMS};
static size_t args_size = 28;

// One packed buffer is HIP's fastest way to pass arguments.
static void launch(void) {
  void *extra[] = {(void *)1, &args, (void *)2, &args_size, (void *)3};
  HIP(hipModuleLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK, 1, 1, 0, stream, NULL, extra));
}

static void drain(void) { HIP(hipStreamSynchronize(stream)); }

static void *read_file(const char *path) {
  int fd = open(path, O_RDONLY);
  off_t size = lseek(fd, 0, SEEK_END);
  void *bytes = size > 0 ? malloc(size) : NULL;
  if (!bytes || pread(fd, bytes, size, 0) != size) perror(path), exit(1);
  close(fd);
  return bytes;
}

static void load(const void *code) {
  void *module;
  HIP(hipModuleLoadData(&module, code));
  HIP(hipModuleGetFunction(&kernel, module, "vec_add"));
  launch();
  drain();
}

static void launches(void) {
  for (int i = 0; i < BATCH; i++) launch();
}

static void replays(void) {
  for (int i = 0; i < BATCH / STEPS; i++) HIP(hipGraphLaunch(graph, stream));
}

static void round_trip(void) { launch(), drain(); }

static void allocations(void) {
  for (int i = 0; i < allocation_count; i++) {
    void *p;
    HIP(hipMalloc(&p, allocation));
    HIP(hipFree(p));
  }
}

static void load_large(void) { load(large_module); }

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  const char *name = argv[1];
  int batches = argc > 3 ? atoi(argv[3]) : 1;
  HIP(hipSetDeviceFlags(SCHEDULE_SPIN));
  HIP(hipStreamCreate(&stream));
  HIP(hipMalloc(&args.out, ITEMS * sizeof(float)));
  args.a = args.b = args.out;
  load(read_file(argv[2]));

  if (!strcmp(name, "first")) {
    announce();
  } else if (!strcmp(name, "launch") || !strcmp(name, "bindings")) {
    measure(batches, WARM_UP, BATCH, launches, drain);
  } else if (!strcmp(name, "replay")) {
    void *captured;
    HIP(hipStreamBeginCapture(stream, 0));
    for (int i = 0; i < STEPS; i++) launch();
    HIP(hipStreamEndCapture(stream, &captured));
    HIP(hipGraphInstantiate(&graph, captured, NULL, NULL, 0));
    measure(batches, WARM_UP, BATCH, replays, drain);
  } else if (!strcmp(name, "wait")) {
    measure_each(batches * STEPS, round_trip);
  } else if (!strcmp(name, "small") || !strcmp(name, "large")) {
    if (!strcmp(name, "large")) allocation = 64 << 20, allocation_count = STEPS;
    measure(batches, WARM_UP, allocation_count, allocations, NULL);
  } else if (!strcmp(name, "load") && argc > 4) {
    large_module = read_file(argv[4]);
    measure(1, 0, 1, load_large, NULL);
  } else {
    return 2;
  }
  return 0;
}
