// Adds a neighbour's chunk to this GPU's.
extern "C" __global__ void accumulate(float *sum, const float *received, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] += received[i];
}
