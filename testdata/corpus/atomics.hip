// Atomics. Every result is independent of the order in which threads arrive.

KERNEL histogram(u32 *bins, const u8 *in, u32 n) {
  __shared__ u32 local[256];
  for (u32 b = threadIdx.x; b < 256; b += blockDim.x) local[b] = 0;
  __syncthreads();
  for (u32 i = global_id(); i < n; i += global_size()) atomicAdd(&local[in[i]], 1u);
  __syncthreads();
  for (u32 b = threadIdx.x; b < 256; b += blockDim.x)
    if (local[b]) atomicAdd(&bins[b], local[b]);
}

#define AGENT __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT

// Applies each operation to its own cell, and returns a digest of the old values.
template <class U, class S> INLINE U apply_all(U *cell, U x) {
  U seen = __hip_atomic_fetch_add(cell, x, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_sub(cell + 1, x, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_and(cell + 2, ~((U)1 << x % 23), AGENT);
  seen = seen * 3 + __hip_atomic_fetch_or(cell + 3, (U)1 << x % 23, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_xor(cell + 4, x, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_min(cell + 5, x, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_max(cell + 6, x, AGENT);
  seen = seen * 3 + __hip_atomic_fetch_min((S *)cell + 7, (S)x, AGENT);
  return seen * 3 + __hip_atomic_fetch_max((S *)cell + 8, (S)x, AGENT);
}

// Nine cells of each width: all threads contend for one set in global memory,
// and each workgroup for one in LDS.
KERNEL atomics_contended(u32 *cells32, u64 *cells64, const u64 *in) {
  __shared__ u32 lds32[9];
  __shared__ u64 lds64[9];
  u32 t = threadIdx.x, own = 9 * (blockIdx.x + 1) + t;
  u64 x = in[global_id()];
  if (t < 9) lds32[t] = cells32[own], lds64[t] = cells64[own];
  __syncthreads();
  apply_all<u32, i32>(cells32, x), apply_all<u64, i64>(cells64, x);
  apply_all<u32, i32>(lds32, x), apply_all<u64, i64>(lds64, x);
  __syncthreads();
  if (t < 9) cells32[own] = lds32[t], cells64[own] = lds64[t];
}

template <class U, class S> INLINE U apply_alone(U *cell, U x) {
  U seen = apply_all<U, S>(cell, x);
  seen = seen * 3 + atomicExch(cell, x);
  seen = seen * 3 + atomicCAS(cell, x ^ (x >> 5 & 1), seen);
  return seen * 3 + atomicCAS(cell + 1, x, seen);
}

// Each thread has cells of its own, so the returned values can be checked too.
template <class U, class S> INLINE void apply_everywhere(U *out, U *cells, U x) {
  __shared__ U lds[64 * 9];
  U *global = cells + 9 * global_id(), *local = lds + 9 * threadIdx.x;
  for (int j = 0; j < 9; j++) local[j] = global[8 - j];
  out[0] = apply_alone<U, S>(global, x);
  out[1] = apply_alone<U, S>(local, x * 7);
  out[2] = apply_alone<U, S>(x & 1 ? global : local, x * 11); // a flat address
  for (int j = 0; j < 9; j++) global[j] += local[j];
}

KERNEL atomics_returning32(u32 *out, u32 *cells, const u32 *in) {
  u32 i = global_id();
  apply_everywhere<u32, i32>(out + 4 * i, cells, in[i]);
  u32 up = atomicInc(cells + 9 * i, in[i]);
  out[4 * i + 3] = up - atomicDec(cells + 9 * i + 1, in[i]);
}

KERNEL atomics_returning64(u64 *out, u64 *cells, const u64 *in) {
  apply_everywhere<u64, i64>(out + 3 * global_id(), cells, in[global_id()]);
}

// The weights are small multiples of 1/8, so the sums are exact in any order.
KERNEL scatter_add(float *sums, double *squares, float *peaks, const u32 *bin, const i8 *weight) {
  __shared__ float local[16];
  __shared__ double local_squares[16];
  u32 t = threadIdx.x, b = bin[global_id()];
  float w = weight[global_id()] * 0.125f;
  if (t < 16) local[t] = 0, local_squares[t] = 0;
  __syncthreads();
  atomicAdd(&local[b], w);
  atomicAdd(&local_squares[b], (double)w * w);
  __hip_atomic_fetch_max(&peaks[b], w, AGENT);
  __syncthreads();
  if (t < 16) atomicAdd(&sums[t], local[t]), atomicAdd(&squares[t], local_squares[t]);
}

// Open addressing. Which slot a key gets varies; the count of distinct keys does not.
KERNEL hash_set(u32 *distinct, u32 *slots, const u32 *keys, u32 capacity) {
  u32 key = keys[global_id()] + 1;
  for (u32 at = key * 2654435761u % capacity;; at = (at + 1) % capacity) {
    u32 old = atomicCAS(&slots[at], 0u, key);
    if (old == 0) atomicAdd(distinct, 1u);
    if (old == 0 || old == key) break;
  }
}

// A reduction in one pass: the workgroup that finishes last adds up the others' results.
KERNEL last_block_sum(u64 *total, volatile u64 *partial, u32 *finished, const u32 *in) {
  __shared__ u64 sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, (u64)in[global_id()]);
  __syncthreads();
  if (threadIdx.x != 0) return;
  partial[blockIdx.x] = sum;
  __threadfence();
  if (atomicAdd(finished, 1u) != gridDim.x - 1) return;
  __threadfence();
  u64 all = 0;
  for (u32 b = 0; b < gridDim.x; b++) all += partial[b];
  *total = all;
}
