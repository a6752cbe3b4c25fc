// Hashes, random numbers, division and bit manipulation.

KERNEL murmur3(u32 *out, const u8 *text, const u32 *lengths, u32 stride) {
  u32 i = global_id(), n = lengths[i], h = 0x9747b28c, at = 0, k;
  const u8 *p = text + i * stride; // an odd stride makes the loads unaligned
  for (; at + 4 <= n; at += 4) {
    __builtin_memcpy(&k, p + at, 4);
    h = rotl32(h ^ rotl32(k * 0xcc9e2d51, 15) * 0x1b873593, 13) * 5 + 0xe6546b64;
  }
  k = 0;
  for (u32 j = n; j > at; j--) k = k << 8 | p[j - 1];
  h ^= rotl32(k * 0xcc9e2d51, 15) * 0x1b873593 ^ n;
  h = (h ^ h >> 16) * 0x85ebca6b;
  h = (h ^ h >> 13) * 0xc2b2ae35;
  out[i] = h ^ h >> 16;
}

KERNEL hash64(u64 *out, const u64 *in, u64 seed, i32 rounds) {
  u64 h = in[global_id()];
  for (i32 r = 0; r < rounds; r++) {
    seed += 0x9e3779b97f4a7c15; // uniform, so scalar 64-bit arithmetic
    u64 key = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
    h = rotl64(h + key, 31) * 0x94d049bb133111eb;
    h ^= (u64)((i64)h >> (key & 63)) + __umul64hi(h, key);
  }
  out[global_id()] = h;
}

// The compression function of SHA-256, with the round constants as an argument.
KERNEL sha_rounds(u32 *out, const u32 *blocks, const u32 *__restrict__ k) {
  u32 w[16], s[8];
  for (int j = 0; j < 16; j++) w[j] = blocks[global_id() * 16 + j];
  for (int j = 0; j < 8; j++) s[j] = k[63 - j];
#pragma unroll 2
  for (int t = 0; t < 64; t++) {
    if (t >= 16) {
      u32 a = w[(t + 1) % 16], b = w[(t + 14) % 16];
      w[t % 16] += (rotl32(a, 25) ^ rotl32(a, 14) ^ a >> 3) + w[(t + 9) % 16] +
                   (rotl32(b, 15) ^ rotl32(b, 13) ^ b >> 10);
    }
    u32 t1 = s[7] + (rotl32(s[4], 26) ^ rotl32(s[4], 21) ^ rotl32(s[4], 7)) +
             ((s[4] & s[5]) ^ (~s[4] & s[6])) + k[t] + w[t % 16];
    u32 t2 = (rotl32(s[0], 30) ^ rotl32(s[0], 19) ^ rotl32(s[0], 10)) +
             ((s[0] & s[1]) ^ (s[0] & s[2]) ^ (s[1] & s[2]));
    for (int j = 7; j > 0; j--) s[j] = s[j - 1];
    s[4] += t1;
    s[0] = t1 + t2;
  }
  for (int j = 0; j < 8; j++) out[global_id() * 8 + j] = s[j];
}

KERNEL crc32_rows(u32 *out, const u8 *text, u32 length) {
  __shared__ u32 table[256];
  for (u32 b = threadIdx.x; b < 256; b += blockDim.x) {
    u32 c = b;
    for (int k = 0; k < 8; k++) c = c & 1 ? 0xedb88320 ^ c >> 1 : c >> 1;
    table[b] = c;
  }
  __syncthreads();
  u32 c = ~0u;
  for (u32 j = 0; j < length; j++) c = table[(u8)c ^ text[global_id() * length + j]] ^ c >> 8;
  out[global_id()] = ~c;
}

KERNEL philox(vec<u32, 4> *out, u32 key0, u32 key1) {
  vec<u32, 4> c = {global_id(), 0, blockIdx.x, 7};
  for (int r = 0; r < 10; r++) {
    c = vec<u32, 4>{__umulhi(0xcd9e8d57, c.z) ^ c.y ^ key0, 0xcd9e8d57 * c.z,
                    __umulhi(0xd2511f53, c.x) ^ c.w ^ key1, 0xd2511f53 * c.x};
    key0 += 0x9e3779b9;
    key1 += 0xbb67ae85;
  }
  out[global_id()] = c;
}

template <class U, class S> INLINE void divide(U *out, U a, U b, U uniform) {
  if (b == 0 || b == (U)-1) b = 3;
  out[0] = a / b;
  out[1] = a % b;
  out[2] = (S)a / (S)b;
  out[3] = (S)a % (S)b;
  out[4] = a / 10 + (S)a % 7;
  out[5] = uniform / (blockIdx.x + 11) + (S)uniform % (S)(blockIdx.x + 5);
}

KERNEL divide64(u64 *out, const u64 *a, const u64 *b, u64 uniform) {
  u32 i = global_id();
  divide<u64, i64>(out + 6 * i, a[i], b[i], uniform);
}

KERNEL divide32(u32 *out, u16 *out16, const u32 *a, const u32 *b, u32 uniform) {
  u32 i = global_id();
  divide<u32, i32>(out + 6 * i, a[i], b[i], uniform);
  divide<u16, i16>(out16 + 6 * i, a[i], b[i], uniform);
}

// Schoolbook multiplication of two 256-bit numbers.
KERNEL bignum_multiply(u64 *out, const u64 *a, const u64 *b) {
  u32 i = global_id();
  u64 r[8] = {};
  for (int x = 0; x < 4; x++) {
    unsigned __int128 carry = 0;
    for (int y = 0; y < 4; y++) {
      carry += (unsigned __int128)a[4 * i + x] * b[4 * i + y] + r[x + y];
      r[x + y] = (u64)carry;
      carry >>= 64;
    }
    r[x + 4] = (u64)carry;
  }
  for (int x = 0; x < 8; x++) out[8 * i + x] = r[x];
}

INLINE void count_bits(u32 *out, u64 x) {
  u32 lo = x, hi = x >> 32;
  out[0] = __popc(lo) | __popcll(x) << 8 | __clz(lo) << 16 | __clzll(x) << 24;
  out[1] = __ffs(lo) | __ffsll(x) << 8;
  out[2] = __brev(lo) ^ __brevll(x) >> 13;
  out[3] = __builtin_bswap32(lo) + (u32)(__builtin_bswap64(x) >> 24);
  out[4] = (lo >> (hi & 15) & ((1u << (hi >> 4 & 15)) - 1)) + ((i32)(lo << 7) >> 19);
  out[5] = __mulhi(lo, hi) ^ ((i32)(lo << 8) >> 8) * (i64)((i32)(hi << 8) >> 8) >> 20;
  out[6] = (lo & 0xffffff) * (u64)(hi & 0xffffff) >> 20;
  out[7] = __builtin_elementwise_add_sat(lo, hi) ^ __builtin_elementwise_sub_sat((i32)lo, (i32)hi);
}

// Once for each lane's value, and once for a value that the whole wave shares.
KERNEL bit_tricks(u32 *out, const u64 *__restrict__ in) {
  count_bits(out + 16 * global_id(), in[global_id()]);
  count_bits(out + 16 * global_id() + 8, in[blockIdx.x]);
}

KERNEL blend_pixels(vec<u8, 4> *out, const vec<u8, 4> *a, const vec<u8, 4> *b) {
  u32 i = global_id();
  vec<u8, 4> p = a[i], q = b[i], r;
  for (int c = 0; c < 3; c++) r[c] = (u16)(p[c] * q.w + q[c] * (255 - q.w) + 127) / 255;
  r.w = clamp((298 * (p.x - 16) + 409 * (i8)p.y + 128) >> 8, 0, 255);
  out[i] = __builtin_elementwise_add_sat(r.zyxw, p >> 4);
}

KERNEL mix_audio(vec<i16, 2> *out, const vec<i16, 2> *a, const vec<i16, 2> *b) {
  typedef vec<u16, 2> pair;
  u32 i = global_id();
  vec<i16, 2> x = a[i], y = b[i], *o = out + 6 * i;
  pair ux = (pair)x, uy = (pair)y;
  o[0] = __builtin_elementwise_add_sat(x, y >> 1);
  o[1] = __builtin_elementwise_sub_sat(x.yx, y);
  o[2] = __builtin_elementwise_max(x, y) ^ __builtin_elementwise_min(x, y.yx);
  o[3] = (vec<i16, 2>)(__builtin_elementwise_max(ux, uy) - __builtin_elementwise_min(ux, uy));
  o[4] = (vec<i16, 2>)(ux * uy + (ux << (uy & 15)));
  o[5] = (vec<i16, 2>)(ux >> (uy & 15)) ^ x >> (y.yx & 15);
}

KERNEL edit_distance(u8 *out, const u8 *a, const u8 *b) {
  const u32 n = 12, i = global_id();
  u8 row[n + 1];
  for (u32 y = 0; y <= n; y++) row[y] = y;
#pragma nounroll
  for (u32 x = 0; x < n; x++) {
    u8 diagonal = row[0]++;
    for (u32 y = 0; y < n; y++) {
      u8 change = diagonal + (a[i * n + x] != b[i * n + y]);
      diagonal = row[y + 1];
      row[y + 1] = lesser<u8>(change, lesser(row[y], diagonal) + 1);
    }
  }
  out[i] = row[n];
}
