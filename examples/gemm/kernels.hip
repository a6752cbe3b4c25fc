// c = a × bᵀ, where a is m × k, b is n × k and c is m × n, all stored by rows.
//
// A matrix instruction multiplies 16 × 16 blocks that are spread over the lanes
// of a wave, and each family of GPUs spreads them in its own way. This much is
// common: the lanes form groups of 16, and member j of a group reads from row j
// of both a and b, and holds sums of column j of c. The families differ in which
// terms of the sum a group reads, and which rows of c it holds.

template <class T, int n> using vector = T __attribute__((ext_vector_type(n)));

// A Row is the 16 terms that a row of a or b gives to one step of the sum.
using Row = _Float16[16];

// load returns n neighbouring halves.
template <int n> __device__ vector<_Float16, n> load(const _Float16 *from) {
  vector<_Float16, n> halves;
  for (int i = 0; i < n; i++) halves[i] = from[i];
  return halves;
}

// Each family defines:
//   method    its name, for the host to print
//   lanes     the work-items that share a block
//   Sums      a lane's part of a block of c
//   multiply  adds a product to it, given 16 rows of a and 16 of b
//   rowOf     the row of the block that a lane's sums[i] belongs to

#if defined(__gfx1170__) || defined(__gfx1171__) || defined(__gfx11_7_generic__)
#define GFX117X 1
#else
#define GFX117X 0
#endif

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__) || defined(__gfx9_4_generic__)

// CDNA has four groups. Group g reads terms 4g to 4g+3, and holds rows 4g to 4g+3.
__constant__ unsigned char method[32] = "MFMA (CDNA)";
constexpr int lanes = 64;
using Sums = vector<float, 4>;
__device__ Sums multiply(const Row *a, const Row *b, int group, int member, Sums sums) {
  return __builtin_amdgcn_mfma_f32_16x16x16f16(load<4>(&a[member][4 * group]), load<4>(&b[member][4 * group]), sums, 0, 0, 0);
}
__device__ int rowOf(int group, int i) { return 4 * group + i; }

#elif defined(__GFX11__) && !GFX117X

// RDNA3 has two groups, and both must read all 16 terms. Group 0 holds the even
// rows, and group 1 the odd ones.
__constant__ unsigned char method[32] = "WMMA (RDNA3)";
constexpr int lanes = 32;
using Sums = vector<float, 8>;
__device__ Sums multiply(const Row *a, const Row *b, int group, int member, Sums sums) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(load<16>(a[member]), load<16>(b[member]), sums);
}
__device__ int rowOf(int group, int i) { return 2 * i + group; }

#elif defined(__GFX12__) || GFX117X

// RDNA4 and gfx117x have two groups, which share the terms. Group g reads terms 8g to
// 8g+7, and holds rows 8g to 8g+7.
__constant__ unsigned char method[32] = "WMMA (RDNA4)";
constexpr int lanes = 32;
using Sums = vector<float, 8>;
__device__ Sums multiply(const Row *a, const Row *b, int group, int member, Sums sums) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(load<8>(&a[member][8 * group]), load<8>(&b[member][8 * group]), sums);
}
__device__ int rowOf(int group, int i) { return 8 * group + i; }

#else

// With no matrix instruction the lanes exchange nothing, so any layout will do,
// whatever the size of a wave. Group g of four holds rows 4g to 4g+3, and each
// lane reads those rows of a for itself.
__constant__ unsigned char method[32] = "plain multiply-adds";
constexpr int lanes = 64;
using Sums = vector<float, 4>;
__device__ int rowOf(int group, int i) { return 4 * group + i; }
__device__ Sums multiply(const Row *a, const Row *b, int group, int member, Sums sums) {
  for (int i = 0; i < 4; i++)
    for (int term = 0; term < 16; term++) sums[i] += float(a[rowOf(group, i)][term]) * float(b[member][term]);
  return sums;
}

#endif

// A workgroup computes a tile of c, and each of its waves a few blocks of the tile.
// own.go has the first two numbers too.
constexpr int tile = 64, workItems = 256;
constexpr int blocksAcross = tile / 16, blocksPerWave = blocksAcross * blocksAcross / (workItems / lanes);

// stage copies 16 terms of a tile's rows to shared memory. It puts zeros for
// what lies outside the matrix, so that the edges need no other care.
__device__ void stage(Row *to, const _Float16 *matrix, int rows, int k, int firstRow, int firstTerm) {
  for (int i = threadIdx.x; i < tile * 16; i += workItems) {
    int row = firstRow + i / 16, term = firstTerm + i % 16;
    to[i / 16][i % 16] = row < rows && term < k ? matrix[size_t(row) * k + term] : _Float16(0);
  }
}

extern "C" __global__ __launch_bounds__(workItems) void gemm(float *c, const _Float16 *a, const _Float16 *b, int m, int n, int k) {
  __shared__ Row aRows[tile], bRows[tile];
  int top = blockIdx.y * tile, left = blockIdx.x * tile;
  int wave = threadIdx.x / lanes, group = threadIdx.x % lanes / 16, member = threadIdx.x % 16;
  // The wave's blocks lie side by side, from row y and column x of the tile.
  int y = wave * blocksPerWave / blocksAcross * 16;
  int x = wave * blocksPerWave % blocksAcross * 16;

  // No lane leaves early, even outside c: a matrix instruction needs them all.
  Sums sums[blocksPerWave] = {};
  for (int term = 0; term < k; term += 16) {
    stage(aRows, a, m, k, top, term);
    stage(bRows, b, n, k, left, term);
    __syncthreads();
    for (int block = 0; block < blocksPerWave; block++)
      sums[block] = multiply(&aRows[y], &bRows[x + 16 * block], group, member, sums[block]);
    __syncthreads();
  }

  for (int block = 0; block < blocksPerWave; block++)
    for (int i = 0; i < 16 * 16 / lanes; i++) {
      int row = top + y + rowOf(group, i), column = left + x + 16 * block + member;
      if (row < m && column < n) c[size_t(row) * n + column] = sums[block][i];
    }
}
