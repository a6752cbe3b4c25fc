// Short idioms for which some family has an instruction of its own, and that
// neither the other kernels nor a few random ones happen to contain. Most run
// twice: on each lane's values, and on values that the workgroup shares, which
// takes them through the scalar unit.

#define TWICE(count, f, in)                                    \
  f(out + 2 * (count) * global_id(), in + 3 * global_id());    \
  f(out + 2 * (count) * global_id() + (count), in + 3 * blockIdx.x)

// Selecting between two values stops the compiler from merging comparisons.
template <class T> INLINE void compare(u32 *o, const T *in) {
  T a = in[0], b = in[1];
  u32 x = blockIdx.x + 1, n = 0;
#define TEST(c) o[n] = (c) ? x : 77 + n, n++
  TEST(a < b), TEST(a <= b), TEST(a == b), TEST(a > b), TEST(a >= b), TEST(a < b || a > b);
  TEST(!(a < in[2])), TEST(!(a <= in[2])), TEST(a != in[2]), TEST(!(a > in[2])), TEST(!(a >= in[2]));
  TEST(!(a < in[2] || a > in[2])), TEST(a != a || b != b), TEST(a > 1000), TEST(a == 1024), TEST(a != 4096);
#undef TEST
}

KERNEL compare_floats(u32 *__restrict__ out, const f16 *__restrict__ h, const float *__restrict__ f, const double *__restrict__ d) {
  TWICE(16, compare, h), out += 32 * global_size();
  TWICE(16, compare, f), out += 32 * global_size();
  TWICE(16, compare, d);
}

KERNEL compare_integers(u32 *__restrict__ out, const i16 *__restrict__ h, const i32 *__restrict__ w, const i64 *__restrict__ d) {
  TWICE(16, compare, h), out += 32 * global_size();
  TWICE(16, compare, (const u16 *)h), out += 32 * global_size();
  TWICE(16, compare, w), out += 32 * global_size();
  TWICE(16, compare, (const u32 *)w), out += 32 * global_size();
  TWICE(16, compare, d), out += 32 * global_size();
  TWICE(16, compare, (const u64 *)d);
}

#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

// Vectors of one element are not promoted to int.
template <class T> INLINE void three_way(T *o, const T *in) {
  typedef vec<T, 1> V;
  V a = in[0], b = in[1], c = in[2], d = a / (V)2, e = b / (V)4;
  o[0] = MAX(MAX(a, b), c).x, o[1] = MIN(MIN(a, c), e).x, o[2] = MIN(MAX(b, c), d).x, o[3] = MAX(MIN(d, e), c).x;
  o[4] = MIN(MAX(d, (V)2), (V)4).x;
}

KERNEL three_way_integers(u16 *__restrict__ out16, u32 *__restrict__ out32, const u16 *h, const u32 *w) {
  u32 i = global_id();
  three_way(out16 + 10 * i, h + 3 * i), three_way((i16 *)out16 + 10 * i + 5, (const i16 *)h + 3 * i);
  three_way(out32 + 10 * i, w + 3 * i), three_way((i32 *)out32 + 10 * i + 5, (const i32 *)w + 3 * i);
}

template <class T> INLINE void float_idioms(T *o, const T *in) {
  three_way(o, in);
  T a = in[0], b = in[1], c = in[2];
#if __has_builtin(__builtin_elementwise_maximum)
  o[5] = __builtin_elementwise_maximum(__builtin_elementwise_maximum(a, c), -b);
  o[6] = __builtin_elementwise_minimum(a, -c);
#else
  o[5] = MAX(MAX(a, c), -b), o[6] = MIN(a, -c); // the same, since no input is a NaN or 0
#endif
  o[7] = a * b, o[8] = a - c, o[9] = __builtin_elementwise_trunc(b), o[10] = __builtin_elementwise_rint(c);
  o[11] = (T)3.3f - b;
}

KERNEL idioms_f16(f16 *__restrict__ out, const f16 *__restrict__ in) { TWICE(12, float_idioms, in); }
KERNEL idioms_f32(float *__restrict__ out, const float *__restrict__ in) { TWICE(12, float_idioms, in); }
KERNEL idioms_f64(double *__restrict__ out, const double *__restrict__ in) { TWICE(12, float_idioms, in); }

INLINE void bit_idioms(u64 *o, const u64 *in) {
  u64 x = in[0], y = in[1], z = in[2];
  u32 a = x, b = y, c = z, d = z >> 32;
  o[0] = ((1u << (a & 31)) - 1) << (b & 31), o[1] = ~(a & b), o[2] = ~(a | c), o[3] = ~(x & y), o[4] = ~(x | z);
  o[5] = a & 0x4000 ? b : c, o[6] = b & 0x200 ? c + 1 : d, o[7] = x >> 40 & 1 ? y : z, o[8] = d | 0x400000;
  o[9] = a * 2 + b, o[10] = c * 8 + d, o[11] = d * 16 + a, o[12] = (u32)(b * 1234), o[13] = x >> 27 & 0xfff;
  o[14] = __builtin_clrsb(a), o[15] = __builtin_popcount(~b), o[16] = __builtin_popcountll(~y);
  vec<u16, 2> p = bits<vec<u16, 2>>(a), q = bits<vec<u16, 2>>(b), r = bits<vec<u16, 2>>(c);
  o[17] = bits<u32>(vec<u16, 2>{p.x, q.x} - r), o[18] = bits<u32>(vec<u16, 2>{p.y, q.y} + r);
  o[19] = bits<u32>(vec<u16, 2>{p.x, r.y} * q), o[20] = (u32)p.x * q.x + d, o[21] = (u32)((i16)c * (i16)d) + a;
  o[22] = bits<u32>((float)(u8)(a >> 8)), o[23] = bits<u32>((float)(b >> 24));
}

KERNEL idioms_bits(u64 *__restrict__ out, const u64 *__restrict__ in) { TWICE(24, bit_idioms, in); }

// Loads into and stores from one half of a register.
INLINE void halves(vec<i16, 2> *o, i8 *bytes, vec<i16, 2> v) {
  i16 *words = (i16 *)bytes;
  o[0] = {v.x, bytes[1]}, o[1] = {v.x, (u8)bytes[2]}, o[2] = {v.x, words[2]};
  o[3] = {bytes[3], v.y}, o[4] = {(u8)bytes[6], v.y}, o[5] = {words[4], v.y};
  bytes[11] = v.y, words[6] = v.y;
}

CALLED void flat_halves(vec<i16, 2> *o, i8 *bytes, vec<i16, 2> v) { halves(o, bytes, v); }

KERNEL half_registers(vec<i16, 2> *__restrict__ out, i8 *__restrict__ bytes, const vec<i16, 2> *__restrict__ in) {
  alignas(4) __shared__ i8 shared[64 * 16];
  alignas(4) i8 own[160];
  u32 i = global_id(), t = threadIdx.x, at = 16 * ((u16)in[i].x % 10);
  for (int j = 0; j < 16; j++) shared[16 * t + j] = bytes[16 * i + j] ^ 0x55;
#pragma nounroll
  for (int j = 0; j < 160; j++) own[j] = bytes[16 * i + j % 16] + j;
  __syncthreads();
  i8 *neighbour = shared + 16 * (t ^ 1);
  halves(out + 24 * i, bytes + 16 * i, in[i]);
  halves(out + 24 * i + 6, neighbour, in[i]);
  halves(out + 24 * i + 12, own + at, in[i]);
  flat_halves(out + 24 * i + 18, i % 2 ? neighbour : own + at, in[i ^ 1]);
  __syncthreads();
  for (int j = 8; j < 16; j++) bytes[16 * i + j] += shared[16 * t + j] + 3 * own[at + j];
}

// LDS words that are a multiple of 64 apart go in one instruction.
KERNEL lds_strided(u32 *out, const u32 *in) {
  __shared__ u32 words[640];
  u32 t = threadIdx.x;
  words[t] = in[global_id()], words[t + 576] = in[global_id() ^ 5] * 3;
  __syncthreads();
  out[global_id()] = words[63 - t] - words[63 - t + 576];
}

#ifdef __AMDGCN__
INLINE u32 count_up(u32 *p, u32 x) { return __builtin_amdgcn_atomic_inc32(p, x, __ATOMIC_RELAXED, "agent"); }
INLINE u32 count_down(u32 *p, u32 x) { return __builtin_amdgcn_atomic_dec32(p, x, __ATOMIC_RELAXED, "agent"); }
INLINE unsigned long count_up(unsigned long *p, unsigned long x) { return __builtin_amdgcn_atomic_inc64(p, x, __ATOMIC_RELAXED, "agent"); }
INLINE unsigned long count_down(unsigned long *p, unsigned long x) { return __builtin_amdgcn_atomic_dec64(p, x, __ATOMIC_RELAXED, "agent"); }
#else
#define count_up atomicInc
#define count_down atomicDec
#define unsafeAtomicAdd atomicAdd
#endif

// Each operation once with its result used, and once not.
template <class U> INLINE U wrap_around(U *cell, U x) {
  count_up(cell, x), count_down(cell + 1, x), atomicCAS((u32 *)(cell + 2), (u32)x, 9u);
  U up = count_up(cell + 3, x);
  return up * 3 + count_down(cell + 4, x);
}

template <class F> INLINE F float_atomics(F *cell, F x) {
  __hip_atomic_fetch_min(cell, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __hip_atomic_fetch_max(cell + 1, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  F low = __hip_atomic_fetch_min(cell + 2, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  F high = __hip_atomic_fetch_max(cell + 3, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return (low - high) * unsafeAtomicAdd(cell + 4, x);
}

// Five cells for each thread, in global memory and in LDS.
template <class T, T (*Apply)(T *, T)> INLINE void in_each_space(T *out, T *cells, T x) {
  __shared__ T lds[64 * 5];
  T *global = cells + 5 * global_id(), *local = lds + 5 * threadIdx.x;
  for (int j = 0; j < 5; j++) local[j] = global[4 - j];
  out[2 * global_id()] = Apply(global, x);
  out[2 * global_id() + 1] = Apply(local, x);
  for (int j = 0; j < 5; j++) global[j] += 3 * local[j];
}

KERNEL atomics_wrapping(u32 *out32, u32 *cells32, unsigned long *out64, unsigned long *cells64, const u8 *in) {
  in_each_space<u32, wrap_around>(out32, cells32, in[global_id()]);
  in_each_space<unsigned long, wrap_around>(out64, cells64, in[global_id()]);
}

KERNEL atomics_float(float *out32, float *cells32, double *out64, double *cells64, const double *in) {
  in_each_space<float, float_atomics>(out32, cells32, in[global_id()]);
  in_each_space<double, float_atomics>(out64, cells64, in[global_id()]);
}

// The compiler's own bfloat16 type, and conversions of pairs.
KERNEL narrow_floats(float *out, vec<f16, 2> *pairs, const float *in) {
  u32 i = global_id();
  float a = in[i], b = in[i ^ 1];
  __bf16 x = a, y = b;
  out[2 * i] = x, out[2 * i + 1] = (__bf16)((float)x * (float)y);
  pairs[2 * i] = __builtin_convertvector(vec<float, 2>{a, b}, vec<f16, 2>);
  pairs[2 * i + 1] = {(f16)(a + 1), (f16)fmaf((f16)b, 0.5f, 2)};
}

// Sums the products of the Width-bit fields of a and b.
template <int Width, class Int> INLINE u32 dot(u32 a, u32 b, u32 sum) {
  for (int j = 0; j < 32; j += Width) sum += (u32)((Int)(a << j) >> (32 - Width)) * ((Int)(b << j) >> (32 - Width));
  return sum;
}

INLINE u32 mean_bytes(u32 a, u32 b, u32 round_up) {
  u32 r = 0;
  for (int j = 0; j < 32; j += 8) r |= (u32)((u8)(a >> j) + (u8)(b >> j) + (round_up >> j & 1)) / 2 << j;
  return r;
}

INLINE u32 gap16(u32 a, u32 b) { return greater<u16>(a, b) - lesser<u16>(a, b); }
INLINE u32 pack16(u16 low, u16 high) { return (u32)high << 16 | low; }

// As in lanes.hip, the host runs each intrinsic's definition.
KERNEL packing_intrinsics(u32 *out, const u32 *in, const float *real) {
  u32 i = global_id(), a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2], *o = out + 10 * i;
  float x = real[i], y = real[i ^ 1]; // within the range of normal f16
#ifdef HAS_DOTS
  o[0] = __builtin_amdgcn_udot8(a, b, c, false);
#else
  o[0] = dot<4, u32>(a, b, c);
#endif
#ifdef __AMDGCN__
  o[1] = __builtin_amdgcn_lerp(a, b, c);
  o[2] = __builtin_amdgcn_sad_u16(a, b, c);
  o[3] = bits<u32>(__builtin_amdgcn_cvt_pk_i16(a, b));
  o[4] = bits<u32>(__builtin_amdgcn_cvt_pk_u16(a, b));
  o[5] = bits<u32>(__builtin_amdgcn_cvt_pkrtz(x, y));
  o[6] = bits<u32>(__builtin_amdgcn_fractf(x));
  o[7] = bits<u32>(__builtin_amdgcn_fmed3f(x, y, 100));
#else
  auto truncated = [](float f) { return bits<u16>((f16)bits<float>(bits<u32>(f) & ~0x1fffu)); };
  o[1] = mean_bytes(a, b, c);
  o[2] = gap16(a, b) + gap16(a >> 16, b >> 16) + c;
  o[3] = pack16(clamp<i32>(a, -32768, 32767), clamp<i32>(b, -32768, 32767));
  o[4] = pack16(lesser(a, 65535u), lesser(b, 65535u));
  o[5] = pack16(truncated(x), truncated(y));
  o[6] = bits<u32>(x - floorf(x));
  o[7] = bits<u32>(clamp(100.f, lesser(x, y), greater(x, y)));
#endif
#if defined(__GFX11__) || defined(__GFX12__)
  o[8] = __builtin_amdgcn_sudot8(true, a, true, b, c, false), o[9] = dot<16, i32>(a, b, c);
#elif defined(HAS_DOTS)
  o[8] = __builtin_amdgcn_sdot8(a, b, c, false);
  o[9] = __builtin_amdgcn_sdot2(bits<vec<i16, 2>>(a), bits<vec<i16, 2>>(b), c, false);
#else
  o[8] = dot<4, i32>(a, b, c), o[9] = dot<16, i32>(a, b, c);
#endif
}

INLINE void half_functions(f16 *o, const f16 *in) {
  f16 x = in[0]; // positive
#ifdef __AMDGCN__
  o[0] = __builtin_elementwise_exp2(x), o[1] = __builtin_elementwise_log2(x);
  o[2] = __builtin_amdgcn_rcph(x), o[3] = __builtin_amdgcn_rsqh(x), o[4] = __builtin_amdgcn_ldexph(x, 3);
  o[5] = __builtin_amdgcn_sinh(x / 64), o[6] = __builtin_amdgcn_cosh(x / 64); // f16 sine and cosine, of turns
  o[7] = __builtin_amdgcn_fracth(x), o[8] = __builtin_amdgcn_frexp_manth(x);
  o[9] = 16 * __builtin_amdgcn_frexp_exph(x);
#else
  double d = x, angle = 2 * M_PI * (x / 64);
  int exponent;
  o[0] = exp2(d), o[1] = log2(d), o[2] = 1 / d, o[3] = 1 / sqrt(d), o[4] = 8 * d, o[5] = sin(angle), o[6] = cos(angle);
  o[7] = d - floor(d), o[8] = frexp(d, &exponent), o[9] = 16 * exponent;
#endif
}

KERNEL functions_f16(f16 *__restrict__ out, const f16 *__restrict__ in) { TWICE(10, half_functions, in); }
