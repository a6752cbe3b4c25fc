// The device's mathematical library, and models built on it. The host evaluates
// the same calls with its C library, so these are compared within a tolerance.

// x is in [-1, 1]. Each function gets a range that takes it through its branches.
#define ELEMENTARY(T, F)                                                                          \
  u32 i = global_id();                                                                            \
  T x = in[i], y = in[i ^ 1], big = x * x * x * 80, positive = F(fabs)(big) + (T)0.001, *o = out + 18 * i; \
  o[0] = F(exp)(big), o[1] = F(exp2)(big), o[2] = F(expm1)(x), o[3] = F(log)(positive);           \
  o[4] = F(log2)(positive), o[5] = F(log10)(positive), o[6] = F(log1p)(positive);                 \
  o[7] = F(pow)(positive, y * 8), o[8] = F(cbrt)(big), o[9] = F(hypot)(big, y);                   \
  o[10] = F(asin)(x), o[11] = F(acos)(x), o[12] = F(atan)(big), o[13] = F(atan2)(x, y);           \
  o[14] = F(sinh)(big), o[15] = F(tanh)(x * 4), o[16] = F(asinh)(big), o[17] = F(erf)(x * 4);

#define SINGLE(name) name##f
#define DOUBLE(name) name

KERNEL elementary_f32(float *out, const float *in) { ELEMENTARY(float, SINGLE) }
KERNEL elementary_f64(double *out, const double *in) { ELEMENTARY(double, DOUBLE) }

// Arguments of every magnitude, for the slow path of the range reduction.
KERNEL trigonometry_f32(float *out, const float *in, const u8 *exponent) {
  u32 i = global_id();
  float x = ldexpf(in[i], exponent[i] % 128 >> i % 4);
  out[3 * i] = sinf(x), out[3 * i + 1] = cosf(x), out[3 * i + 2] = tanf(x);
}

KERNEL trigonometry_f64(double *out, const double *in, const u8 *exponent) {
  u32 i = global_id();
  double x = ldexp(in[i], exponent[i] * 4 >> i % 8);
  out[3 * i] = sin(x), out[3 * i + 1] = cos(x), out[3 * i + 2] = tan(x);
}

// Library functions whose results are exact.
KERNEL exact_libm(float *out32, double *out64, const double *a, const double *b) {
  u32 i = global_id();
  double x = a[i], y = b[i], *d = out64 + 5 * i;
  float s = x, t = y, *f = out32 + 5 * i;
  int e;
  f[0] = fmodf(s, t), f[1] = remainderf(s, t), f[2] = frexpf(s, &e), f[3] = e, f[4] = nextafterf(s, t);
  d[0] = fmod(x, y), d[1] = remainder(x, y), d[2] = frexp(x, &e), d[3] = e, d[4] = sqrt(fabs(x));
}

// The hardware's own approximations, which fast kernels call directly.
KERNEL fast_math(float *relative, float *absolute, const float *in) {
  u32 i = global_id();
  float x = in[i];
  relative[2 * i] = __expf(x), relative[2 * i + 1] = rsqrtf(x + 1.5f);
  absolute[3 * i] = __sinf(3 * x), absolute[3 * i + 1] = __cosf(3 * x), absolute[3 * i + 2] = __logf(x + 1.5f);
}

// From here on the compiler fuses what it likes, as it does by default.
#pragma clang fp contract(fast)

KERNEL softmax(float *out, const float *in, i32 columns) {
  i32 lane = threadIdx.x % 32, base = global_id() / 32 * columns;
  float top = -__builtin_inff(), sum = 0;
  for (i32 c = lane; c < columns; c += 32) top = fmaxf(top, in[base + c]);
  top = max32(top);
  for (i32 c = lane; c < columns; c += 32) sum += out[base + c] = expf(in[base + c] - top);
  sum = sum32(sum);
  for (i32 c = lane; c < columns; c += 32) out[base + c] /= sum;
}

KERNEL activations(float *out, const float *in) {
  float x = in[global_id()];
  out[2 * global_id()] = 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
  out[2 * global_id() + 1] = x / (1 + expf(-x));
}

// Rotary position embedding: the position is the workgroup.
KERNEL rope(vec<float, 2> *data, float base) {
  float angle = blockIdx.x * powf(base, -(float)threadIdx.x / blockDim.x), s, c;
  sincosf(angle, &s, &c);
  vec<float, 2> v = data[global_id()];
  data[global_id()] = vec<float, 2>{v.x * c - v.y * s, v.x * s + v.y * c};
}

// Small-angle scattering by spheres with a log-normal spread of radii.
KERNEL scatter_spheres(double *intensity, const double *q, double radius, double spread) {
  double sum = 0, norm = 0;
#pragma nounroll
  for (int j = -8; j <= 8; j++) {
    double r = radius * exp(spread * j / 4), weight = exp(-j * j / 32.0) * pow(r, 3), x = q[global_id()] * r;
    double amplitude = 3 * (sin(x) - x * cos(x)) / (x * x * x);
    sum += weight * amplitude * amplitude, norm += weight;
  }
  intensity[global_id()] = sum / norm;
}

// Scattering by cylinders, averaged over their orientations.
KERNEL scatter_cylinders(double *intensity, const double *q, double radius, double length) {
  double sum = 0;
#pragma nounroll
  for (int j = 0; j < 12; j++) {
    double s, c;
    sincos((j + 0.5) * 1.5707963267948966 / 12, &s, &c);
    double across = q[global_id()] * radius * s, along = q[global_id()] * length * c / 2;
    double amplitude = 2 * j1(across) / across * sin(along) / along;
    sum += amplitude * amplitude * s;
  }
  intensity[global_id()] = sum / 12;
}

KERNEL black_scholes(double *call, const double *spot, const double *years, double strike, double rate, double sigma) {
  u32 i = global_id();
  double width = sigma * sqrt(years[i]), d = (log(spot[i] / strike) + rate * years[i]) / width + width / 2;
  call[i] = (spot[i] * erfc(-d * 0.7071067811865476) -
             strike * exp(-rate * years[i]) * erfc((width - d) * 0.7071067811865476)) / 2;
}
