// Inference: normalisation, quantised dot products, f16 and bfloat16.

KERNEL layer_norm(float *out, const float *in, const float *gain, const float *bias, i32 columns, float epsilon) {
  i32 lane = threadIdx.x % 32, base = global_id() / 32 * columns;
  float sum = 0, squares = 0;
  for (i32 c = lane; c < columns; c += 32) sum += in[base + c];
  float mean = sum32(sum) / columns;
  for (i32 c = lane; c < columns; c += 32) squares = fmaf(in[base + c] - mean, in[base + c] - mean, squares);
  float scale = 1 / sqrtf(sum32(squares) / columns + epsilon);
  for (i32 c = lane; c < columns; c += 32) out[base + c] = fmaf((in[base + c] - mean) * scale, gain[c], bias[c]);
}

// Adds the products of four pairs of signed bytes to sum.
INLINE i32 dot4(u32 a, u32 b, i32 sum) {
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(HAS_DOTS)
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
  for (int j = 0; j < 32; j += 8) sum += (i8)(a >> j) * (i8)(b >> j);
  return sum;
#endif
}

// Quantises each run of 32 values to signed bytes and one f16 scale.
KERNEL quantize_q8(i8 *quants, f16 *scales, const float *in) {
  float x = in[global_id()], scale = max32(fabsf(x)) / 127;
  quants[global_id()] = roundf(x / scale);
  if (threadIdx.x % 32 == 0) scales[global_id() / 32] = scale;
}

// A matrix of 4-bit weights times a vector of 8-bit values; a thread takes one block of 32.
KERNEL matvec_q4_q8(float *out, const u32 *weights, const f16 *weight_scales, const u32 *x, const f16 *x_scales) {
  u32 block = global_id(), column = threadIdx.x % 32;
  i32 sum = 0, offset = 0;
  for (int j = 0; j < 4; j++) {
    u32 w = weights[4 * block + j], lo = x[8 * column + j], hi = x[8 * column + 4 + j];
    sum = dot4(w >> 4 & 0x0f0f0f0f, hi, dot4(w & 0x0f0f0f0f, lo, sum));
    offset = dot4(0x08080808, hi, dot4(0x08080808, lo, offset));
  }
  float total = sum32((sum - offset) * (float)weight_scales[block] * (float)x_scales[column]);
  if (column == 0) out[block / 32] = total;
}

// Written as plain loops, which the compiler may turn into dot instructions itself.
KERNEL dot_bytes(i32 *out, const vec<i8, 4> *a, const vec<i8, 4> *b, u32 n) {
  i32 sum = 0;
  u32 unsigned_sum = 0, distance = 0;
  for (u32 j = global_id() * n; j < (global_id() + 1) * n; j++)
    for (int c = 0; c < 4; c++) {
      u32 x = (u8)a[j][c], y = (u8)b[j][c];
      sum += a[j][c] * b[j][c], unsigned_sum += x * y, distance += greater(x, y) - lesser(x, y);
    }
  i32 *o = out + 3 * global_id();
  o[0] = sum, o[1] = unsigned_sum, o[2] = distance;
}

KERNEL half_packed(vec<f16, 2> *out, const vec<f16, 2> *a, const vec<f16, 2> *b, f16 alpha) {
  u32 i = global_id();
  vec<f16, 2> x = a[i], y = b[i], *o = out + 5 * i;
  o[0] = __builtin_elementwise_fma((vec<f16, 2>)alpha, x, y);
  o[1] = x.yx - y;
  o[2] = x * -y.xx;
  o[3] = __builtin_elementwise_max(x, y) + __builtin_elementwise_min(x, (vec<f16, 2>)(f16)0.5f);
  o[4] = __builtin_elementwise_abs(x) * (vec<f16, 2>){(f16)3, (f16)-0.25f};
}

KERNEL half_scalar(f16 *out, i16 *out_int, const f16 *a, const f16 *b) {
  u32 i = global_id();
  f16 x = a[i], y = b[i], *o = out + 8 * i;
  o[0] = x + y, o[1] = x * y, o[2] = x / y, o[3] = __builtin_elementwise_fma(x, y, a[i ^ 1]);
  o[4] = __builtin_elementwise_floor(x) - __builtin_elementwise_ceil(y);
  o[5] = __builtin_elementwise_trunc(x) + __builtin_elementwise_rint(y);
  o[6] = x < y ? (f16)bits<i16>(x) : (f16)bits<u16>(y);
  o[7] = (float)x * 1000.5f + 0.1f;
  out_int[2 * i] = x, out_int[2 * i + 1] = (u16)__builtin_elementwise_abs(y);
}

// f16 weights with f32 sums: the mixed-precision multiply-add.
KERNEL matvec_f16(float *out, const f16 *weights, const float *x, i32 columns) {
  i32 row = global_id() / 32;
  float sum = 0;
  for (i32 c = threadIdx.x % 32; c < columns; c += 32) sum = fmaf(weights[row * columns + c], x[c], sum);
  sum = sum32(sum);
  if (threadIdx.x % 32 == 0) out[row] = sum;
}

KERNEL bfloat_axpy(u16 *y, const u16 *x, float alpha) {
  u32 i = global_id();
  u32 sum = bits<u32>(fmaf(alpha, bits<float>((u32)x[i] << 16), bits<float>((u32)y[i] << 16)));
  y[i] = (sum + 0x7fff + (sum >> 16 & 1)) >> 16; // to nearest even
}

KERNEL embed_tokens(vec<float, 2> *out, const vec<f16, 2> *table, const i32 *__restrict__ tokens, i64 width) {
  for (i64 c = threadIdx.x; c < width; c += blockDim.x)
    out[blockIdx.x * width + c] = __builtin_convertvector(table[tokens[blockIdx.x] * width + c], vec<float, 2>);
}
