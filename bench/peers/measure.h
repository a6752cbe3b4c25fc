// How the peers measure. The Go side, in ../client, does the same.
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 1000, ITEMS = 1000, BLOCK = 256, BLOCKS = 4, WARM_UP = 5 };

// Requests that only kfdsim's null device answers.
static const unsigned long HOLD = 0x40044bf0, COUNT_IOCTLS = 0x80084bf1;

static int kfd;

static void hold(uint32_t still) { ioctl(kfd, HOLD, &still); }

static uint64_t ioctls(void) {
  uint64_t count = 0;
  ioctl(kfd, COUNT_IOCTLS, &count);
  return count;
}

static double now(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// measure prints the nanoseconds and the ioctls of one operation, of which run
// does so many, in the median batch. If there is a drain, run only queues work: it is
// timed on the thread's clock, with the packet processor held still.
static void measure(int batches, int warm_up, int operations, void (*run)(void), void (*drain)(void)) {
  clockid_t clock = drain ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  double *times = calloc(batches, sizeof *times), *calls = calloc(batches, sizeof *calls);
  kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
  for (int i = -warm_up; i < batches; i++) {
    if (drain) hold(1);
    uint64_t before = ioctls();
    double start = now(clock);
    run();
    double end = now(clock);
    if (i >= 0) times[i] = end - start, calls[i] = ioctls() - before;
    if (drain) hold(0), drain();
  }
  qsort(times, batches, sizeof *times, compare);
  qsort(calls, batches, sizeof *calls, compare);
  printf("%g %g\n", times[batches / 2] / operations, calls[batches / 2] / operations);
}

// measure_each prints the median nanoseconds and the mean ioctls of an operation
// that is timed singly. A mean time would be that of the few in which the
// simulator or one of the runtime's threads lost its CPU.
static void measure_each(int count, void (*run)(void)) {
  double *times = calloc(count, sizeof *times);
  kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
  for (int i = 0; i < BATCH; i++) run();
  uint64_t before = ioctls();
  for (int i = 0; i < count; i++) {
    double start = now(CLOCK_MONOTONIC);
    run();
    times[i] = now(CLOCK_MONOTONIC) - start;
  }
  double calls = ioctls() - before;
  qsort(times, count, sizeof *times, compare);
  printf("%g %g\n", times[count / 2], calls / count);
}

// announce says that the first kernel has finished, and waits to be examined.
static void announce(void) {
  char c;
  if (write(1, "done\n", 5) != 5 || read(0, &c, 1) < 0) exit(1);
}
