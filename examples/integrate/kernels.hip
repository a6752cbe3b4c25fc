// One workgroup of 64 averages one ring of the image. The ring is a row of a
// sparse matrix: its pixels are pixel[starts[ring]] up to pixel[starts[ring + 1]],
// and `share` says how much of each lies within it.
extern "C" __global__ void integrate(float *mean, const unsigned short *image, const unsigned *starts,
                                     const unsigned *pixel, const float *share, unsigned short dead) {
  __shared__ float sums[64], areas[64];
  unsigned ring = blockIdx.x, t = threadIdx.x;
  float sum = 0, area = 0;
  for (unsigned j = starts[ring] + t; j < starts[ring + 1]; j += 64) {
    unsigned short counts = image[pixel[j]];
    if (counts != dead) sum += share[j] * counts, area += share[j];
  }
  sums[t] = sum, areas[t] = area;
  for (unsigned d = 32; d > 0; d /= 2) {
    __syncthreads();
    if (t < d) sums[t] += sums[t + d], areas[t] += areas[t + d];
  }
  if (t == 0) mean[ring] = areas[0] > 0 ? sums[0] / areas[0] : 0;
}
