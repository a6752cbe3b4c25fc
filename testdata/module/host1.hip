#include "host.h"

extern "C" __global__ void first(int* p) { *p = 1; }
