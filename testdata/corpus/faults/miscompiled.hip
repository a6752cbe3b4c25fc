// Valid kernels that LLVM compiles wrongly for some targets, each reduced from
// a random kernel. docs/contributing/corpus.md gives the evidence.

// v_fma_mixlo_f16 a, b, 0 adds +0 to the product, so -0 becomes +0.
KERNEL narrow_product(f16 *out, const float *a, const float *b) {
  u32 i = threadIdx.x;
  out[i] = (f16)(a[i] * b[i]);
}

// The mask is dropped for a 24-bit multiplication, which then becomes the
// 32-bit v_mad_u64_u32.
KERNEL masked_product(u64 *out, const u64 *a, const u16 *b) {
  u32 i = threadIdx.x;
  out[i] = (a[i] & 0xffffff) * b[i] + a[i + 1];
}

// One truth is a mask of the active lanes and the other is -1. Their exclusive
// or has the inactive lanes set, and s_subb_u32 borrows because it is not 0.
KERNEL uniform_borrow(u32 *out, u32 x, double a, u32 b) { out[threadIdx.x] = x - ((a < 1) != (b < 7)); }

// x != a[i + 1] becomes v_cmp_ne_u16_sdwa of a sign-extended x and a
// zero-extended byte. The rest puts the comparison's block ahead of the block
// that extends x, so that the mask is folded first and the extension on top of it.
KERNEL byte_comparison(u64 *__restrict__ out, const i8 *a, const float *f, u32 m) {
  u32 i = threadIdx.x;
  i8 x = a[i] * 3;
  float y = f[i], z = f[i + 5];
  out[i] = x;
  if (m == 1 || a[70] != a[71]) {
    if (x != a[i + 1]) y += f[i + 1];
    else y *= f[i + 2];
  } else {
    z *= z;
  }
  out[i + 64] = bits<u32>(y), out[i + 128] = bits<u32>(z);
  if (a[i + 5]) out[i] = x < 5 ? a[i + 8] : 3;
}

// In both of these, x is uniform and comes from another block. Its register is
// reused before the branch's body reads it.
KERNEL lost_magnitude(f16 *__restrict__ out, const f16 *a, u32 n) {
  u32 i = threadIdx.x;
  f16 x = a[blockIdx.x];
  out[i] = x;
  if (i < n) out[i] = __builtin_elementwise_copysign(x, a[i]);
}

KERNEL lost_half(vec<u16, 2> *__restrict__ out, u16 *__restrict__ copy, const u16 *a, u32 n) {
  u32 i = threadIdx.x;
  u16 x = a[blockIdx.x];
  copy[i] = x;
  if (i < n) out[i] = vec<u16, 2>{x, (u16)(a[i] + a[i + 5])} * (u16)3;
}

// Only the low 16 bits of each word reach the swap.
KERNEL half_swap(u64 *out, const u64 *a) { out[threadIdx.x] = __builtin_bswap64(a[threadIdx.x]); }
