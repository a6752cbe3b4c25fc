// Linear algebra, stencils and simulation, in operations that IEEE 754 defines exactly.

INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double fused(double a, double b, double c) { return fma(a, b, c); }

template <class T, int Tile> INLINE void gemm(T *c, const T *a, const T *b, i32 m, i32 n, i32 k, T beta) {
  __shared__ T as[Tile][Tile], bs[Tile][Tile];
  i32 tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * Tile + ty, col = blockIdx.x * Tile + tx;
  T sum = 0;
  for (i32 at = 0; at < k; at += Tile) {
    as[ty][tx] = row < m && at + tx < k ? a[row * k + at + tx] : 0;
    bs[ty][tx] = col < n && at + ty < k ? b[(at + ty) * n + col] : 0;
    __syncthreads();
    for (i32 j = 0; j < Tile; j++) sum = fused(as[ty][j], bs[j][tx], sum);
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = sum + beta * c[row * n + col];
}

KERNEL sgemm_tiled(float *c, const float *a, const float *b, i32 m, i32 n, i32 k, float beta) {
  gemm<float, 16>(c, a, b, m, n, k, beta);
}

KERNEL dgemm_tiled(double *c, const double *a, const double *b, i32 m, i32 n, i32 k, double beta) {
  gemm<double, 8>(c, a, b, m, n, k, beta);
}

// Each thread keeps a 4x4 block in registers: packed f32 on CDNA, dual issue on RDNA3 and 4.
KERNEL sgemm_blocked(vec<float, 4> *c, const vec<float, 4> *at, const vec<float, 4> *b, i32 k) {
  vec<float, 4> sum[4] = {};
  for (i32 j = 0; j < k; j++) {
    vec<float, 4> x = at[j * blockDim.y + threadIdx.y], y = b[j * blockDim.x + threadIdx.x];
    for (int r = 0; r < 4; r++) sum[r] = __builtin_elementwise_fma((vec<float, 4>)x[r], y, sum[r]);
  }
  for (int r = 0; r < 4; r++) c[(4 * threadIdx.y + r) * blockDim.x + threadIdx.x] = sum[r] * 0.3f + sum[3 - r];
}

KERNEL heat3d(double *out, const double *in, i32 nx, i32 ny, i32 nz, double rate) {
  i32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y,
      z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= nx || y >= ny || z >= nz) return;
  auto at = [=](i32 dx, i32 dy, i32 dz) {
    return in[((z + dz + nz) % nz * ny + clamp(y + dy, 0, ny - 1)) * nx + clamp(x + dx, 0, nx - 1)];
  };
  double around = at(-1, 0, 0) + at(1, 0, 0) + at(0, -1, 0) + at(0, 1, 0) + at(0, 0, -1) + at(0, 0, 1);
  out[(z * ny + y) * nx + x] = at(0, 0, 0) + rate * (around - 6 * at(0, 0, 0));
}

// Records every built-in coordinate of a three-dimensional launch.
KERNEL coordinates(u32 *out) {
  u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
      threadIdx.x | threadIdx.y << 4 | threadIdx.z << 8 | blockIdx.x << 12 | blockIdx.y << 16 |
      blockIdx.z << 20 | gridDim.z << 24 | __lane_id() % 16 << 28;
}

__constant__ float blur_weights[5] = {0.06136f, 0.24477f, 0.38774f, 0.24477f, 0.06136f};

KERNEL blur(u8 *out, const u8 *in, i32 width, i32 height) {
  __shared__ float tile[12][20];
  i32 x0 = blockIdx.x * 16, y0 = blockIdx.y * 8, tx = threadIdx.x, ty = threadIdx.y;
  for (i32 y = ty; y < 12; y += 8)
    for (i32 x = tx; x < 20; x += 16)
      tile[y][x] = in[clamp(y0 + y - 2, 0, height - 1) * width + clamp(x0 + x - 2, 0, width - 1)];
  __syncthreads();
  float sum = 0;
  for (i32 y = 0; y < 5; y++)
    for (i32 x = 0; x < 5; x++) sum = fmaf(blur_weights[y] * blur_weights[x], tile[ty + y][tx + x], sum);
  if (x0 + tx < width && y0 + ty < height) out[(y0 + ty) * width + x0 + tx] = fminf(rintf(sum), 255);
}

KERNEL median_filter(float *out, i32 *out_int, const float *in, const i32 *in_int) {
  u32 i = global_id();
  float a = in[i], b = in[i + 1], c = in[i + 2];
  i32 p = in_int[i], q = in_int[i + 1], r = in_int[i + 2];
  out[2 * i] = fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
  out[2 * i + 1] = fmaxf(fmaxf(a, b), c) - fminf(fminf(a, b), c) + fminf(fmaxf(a, 0), 1);
  out_int[2 * i] = greater(lesser(p, q), lesser(greater(p, q), r));
  out_int[2 * i + 1] = greater(greater(p, q), r) ^ lesser<u32>(lesser<u32>(p, q), r);
}

// Azimuthal integration: a sparse row for each ring, with compensated sums.
KERNEL integrate_csr(float *mean, const u16 *image, const u32 *starts, const u32 *pixel, const float *share, u16 masked) {
  u32 ring = global_id() / 32;
  float sum = 0, lost = 0, area = 0;
  for (u32 j = starts[ring] + threadIdx.x % 32; j < starts[ring + 1]; j += 32) {
    u16 counts = image[pixel[j]];
    if (counts >= masked) continue;
    float term = share[j] * counts - lost, next = sum + term;
    lost = next - sum - term, sum = next, area += share[j];
  }
  sum = sum32(sum), area = sum32(area);
  if (threadIdx.x % 32 == 0) mean[ring] = area > 0 ? sum / area : -1;
}

KERNEL spmv_csr(double *y, const double *x, const u32 *starts, const u32 *column, const double *value, u32 rows) {
  u32 row = global_id();
  if (row >= rows) return;
  double sum = 0;
  for (u32 j = starts[row]; j < starts[row + 1]; j++) sum = fma(value[j], x[column[j]], sum);
  y[row] = sum;
}

KERNEL nbody(vec<float, 4> *force, const vec<float, 4> *__restrict__ body, u32 n, float softening) {
  vec<float, 4> self = body[global_id()], sum = 0;
  for (u32 j = 0; j < n; j++) {
    vec<float, 4> d = body[j] - self;
    float r2 = d.x * d.x + d.y * d.y + d.z * d.z + softening;
    sum += d * (body[j].w / (r2 * sqrtf(r2)));
  }
  force[global_id()] = sum;
}

KERNEL mandelbrot(u16 *out, double left, double top, double step, i32 limit) {
  u32 px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
  double cx = left + px * step, cy = top - py * step, x = 0, y = 0;
  i32 n = 0;
  for (; n < limit && x * x + y * y <= 4; n++) {
    double next = x * x - y * y + cx;
    y = 2 * x * y + cy, x = next;
  }
  out[py * gridDim.x * blockDim.x + px] = n;
}

// A 128-point radix-2 transform for each workgroup of 64.
KERNEL fft128(vec<float, 2> *data, const vec<float, 2> *twiddle) {
  __shared__ vec<float, 2> z[128];
  u32 t = threadIdx.x;
  data += 128 * blockIdx.x;
  z[__brev(t) >> 25] = data[t], z[__brev(t + 64) >> 25] = data[t + 64];
  for (u32 half = 1; half < 128; half *= 2) {
    __syncthreads();
    u32 k = t % half, at = 2 * (t - k) + k;
    vec<float, 2> w = twiddle[k * (64 / half)], a = z[at], b = z[at + half];
    b = b.xx * w + b.yy * vec<float, 2>{-w.y, w.x};
    z[at] = a + b, z[at + half] = a - b;
  }
  __syncthreads();
  data[t] = z[t], data[t + 64] = z[t + 64];
}

template <class T> INLINE void exact_operations(T *o, T a, T b, T c) {
  o[0] = a + b, o[1] = a * b, o[2] = a / b, o[3] = fused(a, b, c);
  o[4] = __builtin_elementwise_floor(a), o[5] = __builtin_elementwise_ceil(a);
  o[6] = __builtin_elementwise_trunc(a), o[7] = __builtin_elementwise_copysign(a, b);
  o[8] = (a < b) | (a <= b) << 1 | (a == b) << 2 | !(a >= c) << 3 | __builtin_isunordered(a, c) << 4 |
         __builtin_isinf(a) << 5 | __builtin_isnormal(b) << 6 | __builtin_islessgreater(b, c) << 7;
}

// Zeros, denormals, infinities, NaNs and extreme exponents, in every pairing.
KERNEL ieee_f32(float *out, const float *in, u32 n) {
  float a = in[blockIdx.x], b = in[threadIdx.x], c = in[(blockIdx.x + 3 * threadIdx.x) % n];
  float *o = out + 12 * global_id();
  exact_operations(o, a, b, c);
  o[9] = sqrtf(a * b), o[10] = rintf(a) + roundf(b), o[11] = ldexpf(a, (i32)threadIdx.x * 9 - 150);
}

KERNEL ieee_f64(double *out, const double *in, u32 n) {
  double a = in[blockIdx.x], b = in[threadIdx.x], c = in[(blockIdx.x + 3 * threadIdx.x) % n];
  double *o = out + 12 * global_id();
  exact_operations(o, a, b, c);
  o[9] = (float)(a * b), o[10] = rint(a) + round(b), o[11] = ldexp(a, (i32)threadIdx.x * 70 - 1100);
}

KERNEL conversions(float *to32, double *to64, i64 *to_int, const i64 *in, const double *real) {
  u32 i = global_id();
  i64 x = in[i];
  float *f = to32 + 6 * i;
  f[0] = x, f[1] = (u64)x, f[2] = (i32)x, f[3] = (u32)x, f[4] = (i16)x, f[5] = (u8)(x >> 16);
  double *d = to64 + 4 * i;
  d[0] = x, d[1] = (u64)x, d[2] = (i32)x, d[3] = (u32)x;
  double r = real[i]; // below 2^31 in magnitude
  float s = r;
  i64 *n = to_int + 6 * i;
  n[0] = (i32)r, n[1] = (u32)fabs(r), n[2] = (i64)(r * 0x1p30), n[3] = (i32)s, n[4] = (u32)fabsf(s);
  n[5] = (i64)(s * 0x1p30f);
}
