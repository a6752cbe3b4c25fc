// The part of HIP's C interface that the tests call, since the runtime's
// package has no headers. Every handle is a pointer and every enum an int.
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3 };

const char *hipGetErrorString(int status);
int hipSetDevice(int device);
int hipDeviceEnablePeerAccess(int peer, unsigned flags);
int hipMalloc(void **p, size_t size);
int hipHostMalloc(void **p, size_t size, unsigned flags);
int hipFree(void *p);
int hipMemcpy(void *to, const void *from, size_t size, int kind);
int hipMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream);
int hipMemsetAsync(void *to, int value, size_t size, void *stream);
int hipStreamCreate(void **stream);
int hipStreamSynchronize(void *stream);
int hipModuleLoad(void **module, const char *path);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                          unsigned bz, unsigned lds, void *stream, void **args, void **extra);

// HIP makes a call, and ends the program if it fails.
#define HIP(call)                                                   \
  do {                                                              \
    int status = (call);                                            \
    if (status != 0) {                                              \
      fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(status)); \
      exit(1);                                                      \
    }                                                               \
  } while (0)
