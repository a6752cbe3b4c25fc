// A half-precision product by matrix instructions, for a test and a benchmark.

template <typename T, int n> using vector = T __attribute__((ext_vector_type(n)));

// A wave multiplies 16 × 16 matrices. Each lane holds `inputs` neighbouring
// elements of a row of A and of a column of B, and `outputs` of a column of D.
#if defined(__GFX9__)
constexpr int lanes = 64, inputs = 4, outputs = 4;
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
__device__ int firstInput(int lane) { return lane / 16 * inputs; }
__device__ int outputRow(int lane, int n) { return lane / 16 * outputs + n; }
#elif defined(__GFX11__) && !defined(__gfx1170__)
constexpr int lanes = 32, inputs = 16, outputs = 8;
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
__device__ int firstInput(int) { return 0; }
__device__ int outputRow(int lane, int n) { return 2 * n + lane / 16; }
#else
constexpr int lanes = 32, inputs = 8, outputs = 8;
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
__device__ int firstInput(int lane) { return lane / 16 * inputs; }
__device__ int outputRow(int lane, int n) { return lane / 16 * outputs + n; }
#endif

using Input = vector<_Float16, inputs>;
using Run = vector<_Float16, 8>;  // what a work-item loads at once

constexpr int tile = 64, depth = 32, items = 4 * lanes;

// c = a × b, for square matrices whose side is a multiple of the tile. Each of a
// workgroup's four waves has a quarter of the tile.
extern "C" __global__ void matmul(float* c, const _Float16* a, const _Float16* b, int n) {
  __shared__ __attribute__((aligned(32))) _Float16 rows[tile][depth], columns[tile][depth];
  int lane = threadIdx.x % lanes, wave = threadIdx.x / lanes;
  int top = blockIdx.y * tile, left = blockIdx.x * tile;
  int y = wave / 2 * 32, x = wave % 2 * 32;
  vector<float, outputs> sums[2][2] = {};
  for (int at = 0; at < n; at += depth) {
    for (int e = 8 * threadIdx.x; e < tile * depth; e += 8 * items) {
      *(Run*)&rows[e / depth][e % depth] = *(const Run*)&a[(top + e / depth) * n + at + e % depth];
      Run run = *(const Run*)&b[(at + e / tile) * n + left + e % tile];
      for (int j = 0; j < 8; j++) columns[e % tile + j][e / tile] = run[j];
    }
    __syncthreads();
    for (int k = firstInput(lane), step = 0; step < depth / 16; step++, k += 16)
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
          sums[i][j] = MULTIPLY(*(Input*)&rows[y + 16 * i + lane % 16][k], *(Input*)&columns[x + 16 * j + lane % 16][k], sums[i][j]);
    __syncthreads();
  }
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      for (int r = 0; r < outputs; r++) c[(top + y + 16 * i + outputRow(lane, r)) * n + left + x + 16 * j + lane % 16] = sums[i][j][r];
}
