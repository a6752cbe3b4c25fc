// A fully connected layer: y = max(floor, weights x + bias), one thread for each output.
// The weights of one input are side by side, so that a wave reads them together.
extern "C" __global__ void dense(float *y, const float *x, const float *weights, const float *bias,
                                 unsigned inputs, unsigned outputs, float floor) {
  unsigned o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o >= outputs) return;
  float sum = bias[o];
  for (unsigned i = 0; i < inputs; i++) sum = __builtin_fmaf(weights[i * outputs + o], x[i], sum);
  y[o] = sum > floor ? sum : floor;
}
