// The benchmarks on ROCr, with packets written by hand: rocr MEASURE CODE-OBJECT [BATCHES]

#include "rocr.h"

#include "measure.h"

enum { PACKETS = 4096, STEPS = 100 };

static hsa_queue_t *queue;
static uint64_t descriptor;
static struct arguments *kernargs;
static float *buffer;

static void launch(hsa_signal_t signal) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_relaxed(queue) >= PACKETS) {
  }
  struct arguments *args = &kernargs[index % PACKETS];
  *args = (struct arguments){buffer, buffer, buffer, ITEMS, {BLOCKS, 1, 1}, {BLOCK, 1, 1}};
  hsa_kernel_dispatch_packet_t packet = {
      .workgroup_size_x = BLOCK, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = BLOCKS * BLOCK, .grid_size_y = 1, .grid_size_z = 1,
      .kernel_object = descriptor, .kernarg_address = args, .completion_signal = signal,
  };
  publish(queue, index, &packet);
}

static void round_trip(void) {
  launch(done);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_ACTIVE) != 0) {
  }
  hsa_signal_store_relaxed(done, 1);
}

static void launches(void) {
  for (int i = 0; i < BATCH; i++) launch((hsa_signal_t){0});
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  int batches = argc > 3 ? atoi(argv[3]) : 1, first = !strcmp(argv[1], "first");
  start();
  descriptor = load(argv[2]);
  buffer = allocate(&gpu, ITEMS * sizeof(float));
  kernargs = allocate(&cpu, (first ? 1 : PACKETS) * sizeof *kernargs);
  HSA(hsa_queue_create(gpu.agent, first ? 64 : PACKETS, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  round_trip();

  if (first) {
    announce();
  } else if (!strcmp(argv[1], "launch") || !strcmp(argv[1], "bindings")) {
    measure(batches, WARM_UP, BATCH, launches, round_trip);
  } else if (!strcmp(argv[1], "wait")) {
    measure_each(batches * STEPS, round_trip);
  } else {
    return 2;
  }
  return 0;
}
