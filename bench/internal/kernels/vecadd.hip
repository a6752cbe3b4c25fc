extern "C" __global__ void vec_add(float* out, const float* a, const float* b, int n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (n > 0 && i < (unsigned)n) out[i] = a[i] + b[i];
}
