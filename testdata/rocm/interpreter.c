// Makes HIP calls on command, for the differential test, which is built with it.
//
// Each line of standard input is a command, and gets one line in answer. Bytes
// are written in hex. Buffers are numbered in the order of their allocation.
//
//   open DEVICE PATH            make the device's stream, and load a code object
//   find DEVICE KERNEL
//   peer DEVICE OTHER
//   alloc DEVICE SIZE PINNED    answers with the address
//   upload DEVICE BUFFER BYTES
//   download DEVICE BUFFER      answers with the bytes
//   copy DEVICE TO FROM
//   fill DEVICE BUFFER VALUE
//   launch DEVICE KERNEL GRID-X Y Z BLOCK-X Y Z LDS ARG...   an ARG is @BUFFER or bytes
//   sync DEVICE

#include <string.h>

#include "hip.h"

enum { MAX_DEVICES = 8, MAX_BUFFERS = 4096, MAX_ARGS = 64, DEFAULT_KIND = 4 };

static struct {
  void *stream, *module;
} devices[MAX_DEVICES];

static struct buffer {
  void *address;
  size_t size;
} buffers[MAX_BUFFERS], *next_buffer = buffers;

static char *rest; // of the line
static char *word(void) { return strtok_r(NULL, " \n", &rest); }
static size_t number(void) { return strtoul(word(), NULL, 10); }

// decode turns hex into bytes in place.
static void *decode(char *hex) {
  for (size_t i = 0; hex[2 * i]; i++) hex[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
  return hex;
}

static void launch(void *module, void *stream) {
  void *function, *args[MAX_ARGS];
  HIP(hipModuleGetFunction(&function, module, word()));
  unsigned n[7];
  for (int i = 0; i < 7; i++) n[i] = number();
  char *arg;
  for (int i = 0; i < MAX_ARGS && (arg = word()); i++) args[i] = *arg == '@' ? &buffers[atoi(arg + 1)].address : decode(arg);
  HIP(hipModuleLaunchKernel(function, n[0], n[1], n[2], n[3], n[4], n[5], n[6], stream, args, NULL));
}

static void download(const struct buffer *b, void *stream) {
  unsigned char *data = malloc(b->size);
  HIP(hipMemcpyAsync(data, b->address, b->size, DEFAULT_KIND, stream));
  HIP(hipStreamSynchronize(stream));
  for (size_t i = 0; i < b->size; i++) printf("%02x", data[i]);
  free(data);
}

static void execute(const char *command, int device) {
  void **stream = &devices[device].stream, **module = &devices[device].module;
  HIP(hipSetDevice(device));
  if (!strcmp(command, "open")) {
    HIP(hipStreamCreate(stream));
    HIP(hipModuleLoad(module, strtok_r(NULL, "\n", &rest)));
  } else if (!strcmp(command, "find")) {
    void *function;
    HIP(hipModuleGetFunction(&function, *module, word()));
  } else if (!strcmp(command, "peer")) {
    HIP(hipDeviceEnablePeerAccess(number(), 0));
  } else if (!strcmp(command, "alloc") && next_buffer < buffers + MAX_BUFFERS) {
    struct buffer *b = next_buffer++;
    b->size = number();
    HIP(number() ? hipHostMalloc(&b->address, b->size, 0) : hipMalloc(&b->address, b->size));
    printf("%016zx", (size_t)b->address);
  } else if (!strcmp(command, "upload")) {
    struct buffer *b = &buffers[number()];
    HIP(hipMemcpyAsync(b->address, decode(word()), b->size, DEFAULT_KIND, *stream));
  } else if (!strcmp(command, "download")) {
    download(&buffers[number()], *stream);
  } else if (!strcmp(command, "copy")) {
    struct buffer *to = &buffers[number()], *from = &buffers[number()];
    HIP(hipMemcpyAsync(to->address, from->address, from->size, DEFAULT_KIND, *stream));
  } else if (!strcmp(command, "fill")) {
    struct buffer *b = &buffers[number()];
    HIP(hipMemsetAsync(b->address, number(), b->size, *stream));
  } else if (!strcmp(command, "launch")) {
    launch(*module, *stream);
  } else if (!strcmp(command, "sync")) {
    HIP(hipStreamSynchronize(*stream));
  } else {
    fprintf(stderr, "cannot %s\n", command);
    exit(1);
  }
}

int main(void) {
  // Each line is kept, as an upload may still be reading it.
  size_t size;
  for (char *line = NULL; getline(&line, &size, stdin) > 0; line = NULL) {
    char *command = strtok_r(line, " ", &rest);
    execute(command, number() % MAX_DEVICES);
    putchar('\n');
    fflush(stdout);
  }
}
