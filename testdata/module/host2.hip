#include "host.h"

__device__ int second_value = 2;
extern "C" __global__ void second(int* p) { *p = second_value; }
