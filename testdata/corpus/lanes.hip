// AMD's own intrinsics, as tuned kernels use them. The host's version of each
// is its definition written out in plain C++.

#ifdef __AMDGCN__
#define ON_GPU(gpu, host) (gpu)
#else
#define ON_GPU(gpu, host) (host)
#endif

// Returns x of lane `from`, or `otherwise` if `valid` is false.
INLINE u32 lane_or(u32 x, u32 from, bool valid, u32 otherwise) {
  u32 theirs = __shfl(x, from % warpSize);
  return valid ? theirs : otherwise;
}

#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(old, x, control, rows, banks, zero)

KERNEL dpp_moves(u32 *out, const u32 *in) {
  u32 x = in[global_id()], old = ~x, l = __lane_id(), *o = out + 8 * global_id();
  o[0] = ON_GPU(DPP(0x1b, 15, 15, false), lane_or(x, l ^ 3, true, 0));              // quad_perm:[3,2,1,0]
  o[1] = ON_GPU(DPP(0x103, 15, 15, false), lane_or(x, l + 3, l % 16 < 13, old));    // row_shl:3
  o[2] = ON_GPU(DPP(0x112, 15, 15, true), lane_or(x, l - 2, l % 16 >= 2, 0));       // row_shr:2
  o[3] = ON_GPU(DPP(0x125, 15, 15, false), lane_or(x, l / 16 * 16 + (l - 5) % 16, true, 0)); // row_ror:5
  o[4] = ON_GPU(DPP(0x140, 15, 15, false), lane_or(x, l ^ 15, true, 0));            // row_mirror
  o[5] = ON_GPU(DPP(0x141, 15, 15, false), lane_or(x, l ^ 7, true, 0));             // row_half_mirror
  o[6] = ON_GPU(DPP(0x140, 10, 15, false), lane_or(x, l ^ 15, l & 16, old));        // odd rows only
  o[7] = ON_GPU(DPP(0x140, 15, 3, false), lane_or(x, l ^ 15, l % 16 < 8, old));     // banks 0 and 1 only
}

template <int N> INLINE u32 row_shift(u32 x) {
  return ON_GPU(__builtin_amdgcn_update_dpp(0u, x, 0x110 + N, 15, 15, true),
                lane_or(x, __lane_id() - N, __lane_id() % 16 >= N, 0));
}

// A scan of each row of 16 lanes, where the compiler folds the move into the addition.
KERNEL dpp_scan(u32 *out, const u32 *in) {
  u32 x = in[global_id()];
  x += row_shift<1>(x);
  x += row_shift<2>(x);
  x += row_shift<4>(x);
  x += row_shift<8>(x);
  out[global_id()] = x;
}

KERNEL lane_reads(u32 *out, const u32 *in) {
  u32 x = in[global_id()], l = __lane_id(), *o = out + 6 * global_id();
  o[0] = ON_GPU(__builtin_amdgcn_readlane(x, blockIdx.x + 7), __shfl(x, blockIdx.x + 7));
  o[1] = ON_GPU(__builtin_amdgcn_ds_swizzle(x, 5 << 10 | 31), __shfl(x, l ^ 5));
  o[2] = ON_GPU(__builtin_amdgcn_ds_swizzle(x, 0x8000 | 0xb1), __shfl(x, l ^ 1));
  o[3] = ON_GPU(__builtin_amdgcn_ds_permute(4 * (l / 32 * 32 + (l + 3) % 32), x), __shfl(x, l / 32 * 32 + (l - 3) % 32));
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
  o[4] = __builtin_amdgcn_permlanex16(0, x, 0x67452301, 0xefcdab89, false, false);
#else
  o[4] = __shfl(x, l ^ 17);
#endif
  if (x & 8) o[5] = ON_GPU(__builtin_amdgcn_readfirstlane(x), __shfl(x, __ffsll(__ballot(1)) - 1));
}

INLINE u32 byte_distance(u32 a, u32 b, u32 sum) {
  for (int j = 0; j < 32; j += 8) sum += greater<u8>(a >> j, b >> j) - lesser<u8>(a >> j, b >> j);
  return sum;
}

INLINE u32 pick_bytes(u64 pool, u32 selectors) {
  u32 r = 0;
  for (int j = 0; j < 32; j += 8) r |= (u32)(u8)(pool >> 8 * (selectors >> j & 7)) << j;
  return r;
}

KERNEL byte_intrinsics(u32 *out, const u32 *in) {
  u32 i = global_id(), a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2], *o = out + 5 * i;
  u64 ab = (u64)a << 32 | b;
  o[0] = ON_GPU(__builtin_amdgcn_sad_u8(a, b, c), byte_distance(a, b, c));
  o[1] = ON_GPU(__builtin_amdgcn_perm(a, b, c & 0x07070707), pick_bytes(ab, c));
  o[2] = ON_GPU(__builtin_amdgcn_alignbyte(a, b, c % 4), (u32)(ab >> c % 4 * 8));
  o[3] = ON_GPU(__builtin_amdgcn_ubfe(a, b % 16, c % 16), a >> b % 16 & ((1u << c % 16) - 1));
  o[4] = ON_GPU(__builtin_amdgcn_sbfe(a, b % 16, c % 16 + 1), (i32)(a << (31 - b % 16 - c % 16)) >> (31 - c % 16));
}

// The inputs are small integers, so it does not matter where the instruction rounds.
KERNEL dot_halves(float *out, const vec<i8, 4> *in) {
  vec<f16, 4> v = __builtin_convertvector(in[global_id()], vec<f16, 4>);
  float sum = global_id();
#ifdef HAS_DOTS
  out[global_id()] = __builtin_amdgcn_fdot2(v.xy, v.zw, sum, false);
#else
  out[global_id()] = (float)v.x * (float)v.z + (float)v.y * (float)v.w + sum;
#endif
}
