// A vector add on ROCr, with a packet written by hand: vecadd_rocr CODE-OBJECT

#include "rocr.h"
#include "vecadd.h"

// What the code object's vec_add needs, for one that is not that of kernels.hip.
#ifndef LDS_BYTES
#define LDS_BYTES 0
#define SCRATCH_BYTES 0
#endif

// finish sleeps until the work that holds the signal is done, and rearms it.
static void finish(void) {
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {
  }
  hsa_signal_store_relaxed(done, 1);
}

static void copy(void *to, const struct side *to_side, const void *from, const struct side *from_side) {
  HSA(hsa_amd_memory_async_copy(to, to_side->agent, from, from_side->agent, BYTES, 0, NULL, done));
  finish();
}

static void dispatch(uint64_t descriptor, struct arguments *args) {
  hsa_queue_t *queue;
  HSA(hsa_queue_create(gpu.agent, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_kernel_dispatch_packet_t packet = {
      .workgroup_size_x = BLOCK, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = BLOCKS * BLOCK, .grid_size_y = 1, .grid_size_z = 1,
      .group_segment_size = LDS_BYTES, .private_segment_size = SCRATCH_BYTES,
      .kernel_object = descriptor, .kernarg_address = args, .completion_signal = done,
  };
  publish(queue, index, &packet);
  finish();
  HSA(hsa_queue_destroy(queue));
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  start();
  uint64_t descriptor = load(argv[1]);

  float *a = allocate(&cpu, BYTES), *b = allocate(&cpu, BYTES), *out = allocate(&cpu, BYTES);
  struct arguments *args = allocate(&cpu, sizeof *args);
  *args = (struct arguments){allocate(&gpu, BYTES), allocate(&gpu, BYTES), allocate(&gpu, BYTES), N, {BLOCKS, 1, 1}, {BLOCK, 1, 1}};
  fill(a, b);
  copy(args->a, &gpu, a, &cpu);
  copy(args->b, &gpu, b, &cpu);
  dispatch(descriptor, args);
  copy(out, &cpu, args->out, &gpu);

  int result = verify(out, a, b);
  HSA(hsa_shut_down());
  return result;
}
