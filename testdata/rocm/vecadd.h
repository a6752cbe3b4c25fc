// The data of a vector add, and the check of its result on the host.
#pragma once

#include <stdio.h>

enum { N = 10007, BLOCK = 256, BLOCKS = (N + BLOCK - 1) / BLOCK, BYTES = N * sizeof(float) };

static void fill(float *a, float *b) {
  for (int i = 0; i < N; i++) a[i] = i * 0.37f, b[i] = 1000.0f / (i + 1);
}

// verify returns the program's exit status.
static int verify(const float *out, const float *a, const float *b) {
  for (int i = 0; i < N; i++) {
    if (out[i] != a[i] + b[i]) {
      fprintf(stderr, "element %d is %g, want %g\n", i, out[i], a[i] + b[i]);
      return 1;
    }
  }
  printf("ok (%d elements)\n", N);
  return 0;
}
