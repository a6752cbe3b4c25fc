// The set-up that every program on ROCr needs.
#pragma once

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// HSA makes a call, and ends the program if it fails.
#define HSA(call)                               \
  do {                                          \
    hsa_status_t status = (call);               \
    if (status != HSA_STATUS_SUCCESS) {         \
      const char *text = "unknown error";       \
      hsa_status_string(status, &text);         \
      fprintf(stderr, "%s: %s\n", #call, text); \
      exit(1);                                  \
    }                                           \
  } while (0)

// A side is an agent and the pool that its buffers come from.
static struct side {
  hsa_agent_t agent;
  hsa_amd_memory_pool_t pool;
  uint32_t pool_flag;
} cpu = {.pool_flag = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT},
  gpu = {.pool_flag = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED};

static hsa_signal_t done;

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *data) {
  struct side *side = data;
  uint32_t flags = 0;
  hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
  if (!side->pool.handle && flags & side->pool_flag) side->pool = pool;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t find_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  HSA(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  struct side *side = type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu;
  if (side->agent.handle) return HSA_STATUS_SUCCESS;
  side->agent = agent;
  return hsa_amd_agent_iterate_memory_pools(agent, find_pool, side);
}

static void *allocate(const struct side *side, size_t size) {
  void *p;
  HSA(hsa_amd_memory_pool_allocate(side->pool, size, 0, &p));
  HSA(hsa_amd_agents_allow_access(1, &gpu.agent, NULL, p));
  return p;
}

static void start(void) {
  HSA(hsa_init());
  HSA(hsa_iterate_agents(find_agent, NULL));
  if (!gpu.agent.handle) fprintf(stderr, "no GPU\n"), exit(1);
  HSA(hsa_signal_create(1, 0, NULL, &done));
}

// load returns the address of vec_add's descriptor.
static uint64_t load(const char *path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t descriptor;
  HSA(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  HSA(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  HSA(hsa_executable_load_agent_code_object(executable, gpu.agent, reader, NULL, NULL));
  HSA(hsa_executable_freeze(executable, NULL));
  HSA(hsa_executable_get_symbol_by_name(executable, "vec_add.kd", &gpu.agent, &symbol));
  HSA(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &descriptor));
  return descriptor;
}

struct arguments {
  float *out, *a, *b;
  int n;
  _Alignas(8) uint32_t block_count[3]; // the hidden arguments start here
  uint16_t group_size[3];
  char other_hidden[256 - 18];
};

// publish writes a dispatch to its slot, and rings the doorbell.
static inline void publish(hsa_queue_t *queue, uint64_t index, const hsa_kernel_dispatch_packet_t *packet) {
  hsa_kernel_dispatch_packet_t *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + (index & (queue->size - 1));
  memcpy((char *)slot + 4, (const char *)packet + 4, sizeof *packet - 4);
  uint32_t dimensions = 1;
  uint32_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  __atomic_store_n((uint32_t *)slot, header | dimensions << 16, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}
