// Reductions, scans and sorts: LDS, barriers, shuffles and ballots.

KERNEL reduce_tree(float *out, const float *in, u32 n) {
  __shared__ float part[256];
  float sum = 0;
  for (u32 i = global_id(); i < n; i += global_size()) sum += in[i];
  part[threadIdx.x] = sum;
  for (u32 d = blockDim.x / 2; d > 0; d /= 2) {
    __syncthreads();
    if (threadIdx.x < d) part[threadIdx.x] += part[threadIdx.x + d];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = part[0];
}

// The order of additions, and so the rounding, depends on the wave size.
KERNEL reduce_waves(double *out, const double *in) {
  __shared__ double part[32];
  double sum = in[global_id()];
  for (int d = warpSize / 2; d > 0; d /= 2) sum += __shfl_down(sum, d);
  if (threadIdx.x % warpSize == 0) part[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (u32 w = 1; w < blockDim.x / warpSize; w++) sum += part[w];
  out[blockIdx.x] = sum;
}

KERNEL argmax_rows(i32 *out, const float *in, i32 columns) {
  i32 row = global_id() / 32, best = threadIdx.x % 32;
  float top = in[row * columns + best];
  for (i32 c = best + 32; c < columns; c += 32)
    if (in[row * columns + c] > top) top = in[row * columns + c], best = c;
  for (int d = 16; d > 0; d /= 2) {
    float t = __shfl_xor(top, d, 32);
    i32 b = __shfl_xor(best, d, 32);
    if (t > top || (t == top && b < best)) top = t, best = b;
  }
  if (threadIdx.x % 32 == 0) out[row] = best;
}

KERNEL scan_shuffle(i64 *out, const i32 *in) {
  __shared__ i64 totals[32];
  u32 lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
  i64 sum = in[global_id()];
  for (u32 d = 1; d < warpSize; d *= 2) {
    i64 below = __shfl_up(sum, d);
    if (lane >= d) sum += below;
  }
  if (lane == warpSize - 1) totals[wave] = sum;
  __syncthreads();
  for (u32 w = 0; w < wave; w++) sum += totals[w];
  out[global_id()] = sum;
}

// A work-efficient exclusive scan of two items a thread, in dynamic LDS.
KERNEL scan_blelloch(u32 *out, const u16 *in) {
  HIP_DYNAMIC_SHARED(u32, tree)
  __shared__ u32 total; // static LDS comes first, and moves the dynamic part
  u32 t = threadIdx.x, n = 2 * blockDim.x, base = blockIdx.x * n;
  tree[2 * t] = in[base + 2 * t];
  tree[2 * t + 1] = in[base + 2 * t + 1];
  for (u32 step = 1; step < n; step *= 2) {
    __syncthreads();
    u32 right = (t + 1) * 2 * step - 1;
    if (right < n) tree[right] += tree[right - step];
  }
  if (t == 0) total = tree[n - 1], tree[n - 1] = 0;
  for (u32 step = n / 2; step > 0; step /= 2) {
    __syncthreads();
    u32 right = (t + 1) * 2 * step - 1;
    if (right < n) {
      u32 left = tree[right - step];
      tree[right - step] = tree[right];
      tree[right] += left;
    }
  }
  __syncthreads();
  out[base + t] = tree[t];
  out[base + n - 1 - t] = total - tree[n - 1 - t];
}

KERNEL bitonic_sort(i64 *keys) {
  HIP_DYNAMIC_SHARED(i64, sorted)
  u32 t = threadIdx.x;
  sorted[t] = keys[global_id()];
  for (u32 size = 2; size <= blockDim.x; size *= 2)
    for (u32 d = size / 2; d > 0; d /= 2) {
      __syncthreads();
      if (t & d) continue;
      i64 a = sorted[t], b = sorted[t ^ d];
      if ((a > b) == !(t & size)) sorted[t] = b, sorted[t ^ d] = a;
    }
  __syncthreads();
  keys[global_id()] = sorted[t];
}

// Returns how many threads of the workgroup set flag: below this one, and in all.
INLINE u32 rank_of(bool flag, u32 *total) {
  __shared__ u32 counts[32];
  u32 lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
  u64 votes = __ballot(flag);
  u32 rank = __popcll(votes & ((1ull << lane) - 1));
  __syncthreads();
  if (lane == 0) counts[wave] = __popcll(votes);
  __syncthreads();
  *total = 0;
  for (u32 w = 0; w * warpSize < blockDim.x; w++) {
    if (w < wave) rank += counts[w];
    *total += counts[w];
  }
  return rank;
}

KERNEL radix_sort(u8 *keys, u16 *origins) {
  __shared__ u8 key_at[128];
  __shared__ u16 origin_at[128];
  u8 key = keys[global_id()];
  u16 origin = threadIdx.x;
#pragma nounroll
  for (int bit = 0; bit < 8; bit++) {
    bool low = !(key >> bit & 1);
    u32 lows, rank = rank_of(low, &lows), to = low ? rank : lows + threadIdx.x - rank;
    key_at[to] = key, origin_at[to] = origin;
    __syncthreads();
    key = key_at[threadIdx.x], origin = origin_at[threadIdx.x];
  }
  keys[global_id()] = key, origins[global_id()] = origin;
}

// Launched with a workgroup that leaves its last wave partly empty.
KERNEL compact(float *out, u32 *counts, const float *in, float threshold) {
  float x = in[global_id()];
  u32 kept, rank = rank_of(x > threshold, &kept);
  if (x > threshold) out[blockIdx.x * blockDim.x + rank] = x;
  if (threadIdx.x == 0) counts[blockIdx.x] = kept;
}

KERNEL votes(u64 *out, const u32 *in) {
  u32 i = global_id(), x = in[i];
  out[3 * i] = __any(x % 61 == 0) | __all(x % 67 != 0) << 1 | __lane_id() << 2;
  out[3 * i + 1] = __shfl(x, x % warpSize);
  if (x & 4) out[3 * i + 2] = __ballot(x & 1); // only the active lanes vote
}

KERNEL transpose(i16 *out, const i16 *in, u32 width, u32 height) {
  __shared__ i16 tile[16][17];
  u32 x = blockIdx.x * 16, y = blockIdx.y * 16, tx = threadIdx.x, ty = threadIdx.y;
  if (x + tx < width && y + ty < height) tile[ty][tx] = in[(y + ty) * width + x + tx];
  __syncthreads();
  if (y + tx < height && x + ty < width) out[(x + ty) * height + y + tx] = tile[tx][ty];
}

// Neighbours trade values of each width through LDS.
KERNEL lds_widths(i32 *out, const vec<i32, 4> *in) {
  __shared__ vec<i32, 4> wide[64];
  __shared__ vec<i32, 3> triple[64];
  __shared__ i64 pairs[128];
  __shared__ i16 halves[64];
  __shared__ i8 bytes[64];
  u32 t = threadIdx.x, u = (t * 5 + 3) % 64;
  vec<i32, 4> v = in[global_id()];
  wide[t] = v, triple[t] = v.wzy, halves[t] = v.x >> 16, bytes[t] = v.y >> 16;
  pairs[t] = (i64)v.x * v.y, pairs[t + 64] = (i64)v.z * v.w;
  __syncthreads();
  v = wide[u];
  v.xyz ^= triple[63 - u];
  i32 *o = out + 6 * global_id();
  for (int j = 0; j < 4; j++) o[j] = v[j];
  o[4] = (pairs[u] ^ pairs[u + 64]) >> 17;
  o[5] = halves[u] * bytes[u];
}
