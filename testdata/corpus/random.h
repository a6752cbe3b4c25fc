// The operations of which random kernels are made. Each is defined for all
// operands, and none reveals what IEEE 754 leaves open: the sign and payload of
// a NaN, and which zero is the lesser.

#define OP template <class T> INLINE T

// Arithmetic wraps, so it is done unsigned and at least 32 bits wide.
template <int Size> struct wrap { typedef u32 type; };
template <> struct wrap<8> { typedef u64 type; };
#define WRAP(x) ((typename wrap<sizeof(T)>::type)(x))
#define WIDTH (8 * sizeof(T))

OP add(T a, T b) { return WRAP(a) + WRAP(b); }
OP sub(T a, T b) { return WRAP(a) - WRAP(b); }
OP mul(T a, T b) { return WRAP(a) * WRAP(b); }
OP divisor(T b) { return b == 0 || b == (T)-1 ? 5 : b; }
OP quotient(T a, T b) { return a / divisor(b); }
OP modulo(T a, T b) { return a % divisor(b); }
OP shl(T a, T b) { return WRAP(a) << (b & (WIDTH - 1)); }
OP shr(T a, T b) { return a >> (b & (WIDTH - 1)); }
template <class T> INLINE u64 zext(T a) { return (u64)a & ~0ull >> (64 - WIDTH); }
OP rotate(T a, T b) { return shl(a, b) | (T)(zext(a) >> (-WRAP(b) & (WIDTH - 1))); }
OP add_sat(T a, T b) { return __builtin_elementwise_add_sat((vec<T, 1>)a, (vec<T, 1>)b).x; }
OP sub_sat(T a, T b) { return __builtin_elementwise_sub_sat((vec<T, 1>)a, (vec<T, 1>)b).x; }
OP distance(T a, T b) { return sub(greater(a, b), lesser(a, b)); }
OP magnitude(T a) { return a < 0 ? sub<T>(0, a) : a; }
OP popcount(T a) { return __builtin_popcountll(zext(a)); }
OP leading(T a) { return a == 0 ? WIDTH : __builtin_clzll(zext(a)) - (64 - WIDTH); }
OP trailing(T a) { return a == 0 ? WIDTH : __builtin_ctzll(zext(a)); }
OP reverse(T a) { return __builtin_bitreverse64(a) >> (64 - WIDTH); }
OP swap_bytes(T a) { return __builtin_bswap64(a) >> (64 - WIDTH); }
OP overflows(T a, T b) {
  T r;
  return __builtin_add_overflow(a, b, &r) + 2 * __builtin_sub_overflow(a, b, &r) + 4 * __builtin_mul_overflow(a, b, &r);
}
OP mul_high(T a, T b) {
  if constexpr (sizeof(T) == 8) return (unsigned __int128)a * (unsigned __int128)b >> 64;
  else return (u64)a * (u64)b >> WIDTH;
}

OP fuse(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }
OP least(T a, T b) { return __builtin_elementwise_min(a, b) + (T)0; }
OP most(T a, T b) { return __builtin_elementwise_max(a, b) + (T)0; }
OP with_sign(T a, T b) { return __builtin_elementwise_copysign(a, b != b ? (T)1 : b); }
OP root(T a) { return __builtin_elementwise_sqrt(a); }
INLINE float scale(float a, i32 n) { return __builtin_ldexpf(a, n); }
INLINE double scale(double a, i32 n) { return __builtin_ldexp(a, n); }

// LLVM compiles (f16)(a * b) to v_fma_mixlo_f16 a, b, 0, which turns a product
// of -0 into +0. Adding 0 does the same on the host.
template <class T, class F> INLINE T convert(F x) { return sizeof(T) == 2 && sizeof(F) > 2 ? (T)x + (T)0 : (T)x; }
INLINE f16 scale(f16 a, i32 n) { return convert<f16>(scale((float)a, n % 32)); }

// For RDNA3, clang 22 can lose the low half of a pair of 16-bit loads. The empty
// assembly keeps the loads apart from the pairing.
template <class T> INLINE vec<T, 2> pair(T low, T high) {
#ifdef __AMDGCN__
  if constexpr (sizeof(T) == 2) {
    u32 l = bits<u16>(low), h = bits<u16>(high);
    asm("" : "+v"(l), "+v"(h));
    low = bits<T>((u16)l), high = bits<T>((u16)h);
  }
#endif
  return {low, high};
}

// A float outside the integer's range gives 0.
template <class T, class F> INLINE T to_integer(F x) {
  constexpr bool is_signed = (T)-1 < 0;
  constexpr F limit = 2.0 * (1ull << (WIDTH - 1 - is_signed)); // infinity, for f16 and a wide integer
  return x < limit && x > (is_signed ? -limit : (F)-1) ? (T)x : 0;
}

template <class T, class U> INLINE T from_bits(U x) {
  T f = bits<T>(x);
  return f != f ? (T)2 : f;
}

// A value as a kernel stores it.
template <class T> INLINE u64 encode(T x) { return x; }
INLINE u64 encode(f16 x) { return x != x ? 0x7e00 : bits<u16>(x); }
INLINE u64 encode(float x) { return x != x ? 0x7fc00000 : bits<u32>(x); }
INLINE u64 encode(double x) { return x != x ? 0x7ff8ull << 48 : bits<u64>(x); }
