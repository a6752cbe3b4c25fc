// Calls, stacks, private arrays and irregular control flow. HIP gives a kernel
// whose stack it cannot bound 1,024 bytes a thread, and these stay within that.

CALLED u32 tree_sum(const u32 *tree, u32 node, u32 n) {
  if (node >= n) return 1;
  if (tree[node] % 5 == 0) return node;
  u32 left = tree_sum(tree, 2 * node + 1, n);
  return rotl32(left, 3) ^ (tree[node] + tree_sum(tree, 2 * node + 2, n));
}

KERNEL recursion(u32 *out, const u32 *trees, u32 n) { out[global_id()] = tree_sum(trees + global_id() * n, 0, n); }

CALLED float op_add(float a, float b) { return a + b; }
CALLED float op_multiply(float a, float b) { return a * b; }
CALLED float op_mean(float a, float b) { return (a + b) / 2; }
CALLED float op_distance(float a, float b) { return fabsf(a - b); }
__device__ float (*operations[4])(float, float) = {op_add, op_multiply, op_mean, op_distance};

// The first call has one target for the wave, the second one for each lane.
KERNEL indirect_calls(float *out, const float *in, const u8 *which) {
  u32 i = global_id();
  out[i] = operations[which[i] % 4](operations[blockIdx.x % 4](in[i], 1.5f), in[i ^ 1]);
}

struct Shape {
  __device__ virtual float area() const = 0;
};
struct Disc : Shape {
  float r;
  __device__ Disc(float r) : r(r) {}
  __device__ float area() const override { return 3.14159f * r * r; }
};
struct Box : Shape {
  float w, h;
  __device__ Box(float w, float h) : w(w), h(h) {}
  __device__ float area() const override { return w * h; }
};

KERNEL virtual_calls(float *out, const float *in) {
  u32 i = global_id();
  Disc disc(in[i]);
  Box box(in[i], in[i ^ 1]);
  const Shape *shape = in[i] > 0 ? (Shape *)&disc : &box;
  out[i] = shape->area();
}

KERNEL private_sort(i32 *data, u32 n) {
  i32 own[48];
  data += global_id() * n;
  for (u32 j = 0; j < n; j++) {
    u32 at = j;
    for (; at > 0 && own[at - 1] > data[j]; at--) own[at] = own[at - 1];
    own[at] = data[j];
  }
  for (u32 j = 0; j < n; j++) data[j] = own[j];
}

// Private arrays of each element size, too large for registers and indexed by data.
KERNEL private_widths(i64 *out, const u8 *index) {
  i8 bytes[150];
  i16 halves[100];
  i64 longs[40];
  vec<u32, 4> quads[20];
  u32 i = global_id();
#pragma nounroll
  for (u32 j = 0; j < 150; j++) {
    u32 x = (i + 1) * (j + 3) * 2654435761u;
    bytes[j] = x >> 24, halves[j % 100] = x >> 16, longs[j % 40] = (i64)(i32)x * 77;
    quads[j % 20] = vec<u32, 4>{x, j, ~x, i};
  }
  u32 a = index[2 * i], b = index[2 * i + 1];
  vec<u32, 4> q = quads[b % 20];
  out[i] = bytes[a % 150] * halves[b % 100] + (u8)bytes[b % 150] + (u16)halves[a % 100] + longs[a % 40] +
           (q.x * q.y ^ q.z * q.w);
}

// A small array stays in registers, and is indexed by a uniform and a varying value.
KERNEL register_array(float *out, const float *in, const u8 *index, u32 uniform) {
  u32 i = global_id();
  vec<float, 16> v;
  __builtin_memcpy(&v, in + 16 * i, sizeof v);
  v[(uniform + blockIdx.x) % 16] = 0.5f;
  v[index[i] % 16] += v[uniform * 3 % 16];
  out[i] = v[index[i] / 16] + v[0] * v[5] + v[(uniform + 1) % 16];
}

// A stack machine: each thread runs a program of its own.
KERNEL bytecode(u32 *out, const u8 *programs, u32 length) {
  u32 stack[8] = {1, 2, 3, 4, 5, 6, 7, 8}, top = 0;
  const u8 *code = programs + global_id() * length;
  for (u32 pc = 0; pc < length; pc++) {
    u32 operand = code[pc] >> 3, &x = stack[top % 8];
    switch (code[pc] % 8) {
    case 0: stack[++top % 8] = operand; break;
    case 1: stack[--top % 8] += x; break;
    case 2: x *= 2 * operand + 1; [[fallthrough]];
    case 3: x = rotl32(x, operand); break;
    case 4: if (x & 1) pc += operand % 4; continue;
    case 5: while (x % 4 != 0) x /= 2; break;
    case 6: if (operand == 0) goto done; break;
    default: x = ~x;
    }
    stack[7] ^= pc;
  }
done:
  for (u32 x : stack) top = top * 31 + x;
  out[global_id()] = top;
}

KERNEL binary_search(i32 *out, const u32 *sorted, const u32 *needles, i32 n) {
  u32 needle = needles[global_id()];
  i32 lo = 0, hi = n - 1;
  while (lo <= hi) {
    i32 mid = (lo + hi) / 2;
    if (sorted[mid] == needle) {
      out[global_id()] = mid;
      return;
    }
    if (sorted[mid] < needle) lo = mid + 1;
    else hi = mid - 1;
  }
  out[global_id()] = ~lo;
}

struct Record {
  i8 tag;
  u8 flags;
  i16 delta;
  u32 count;
  u64 key;
  vec<u32, 4> words;
};

CALLED void update(Record *r, u32 x) {
  r->key += r->tag * r->delta + r->flags;
  r->words = r->words.yzwx + r->count;
  r->tag = x, r->flags = x >> 16, r->delta = x >> 8, r->count ^= x;
}

// One function reaches global, LDS and private memory, differently in each lane.
KERNEL flat_pointers(Record *records, const u32 *in) {
  __shared__ Record shared[64];
  u32 i = global_id();
  Record own = records[i];
  shared[threadIdx.x] = own;
  Record *places[3] = {&own, &shared[threadIdx.x], &records[i]};
  update(places[in[i] % 3], in[i]);
  update(places[in[i] / 3 % 3], ~in[i]);
  records[i].key ^= own.key * 3 + shared[threadIdx.x].key * 5;
  records[i].words += own.words * 3 + shared[threadIdx.x].words * 5;
  records[i].count += own.tag + own.delta + shared[threadIdx.x].flags;
}

struct Polynomial {
  u8 degree;
  i16 shift;
  float scale;
  double coefficient[6];
};

CALLED Polynomial derivative(Polynomial p) {
  for (u32 j = 0; j < p.degree; j++) p.coefficient[j] = p.coefficient[j + 1] * (j + 1);
  p.degree--;
  return p;
}

// Arguments of each size and alignment, and a struct by value.
KERNEL struct_arguments(i8 a, double *out, u16 b, Polynomial p, u8 c, i64 d) {
  Polynomial q = threadIdx.x % 2 ? derivative(p) : p;
  double x = ((i32)global_id() + q.shift) * q.scale, y = 0;
  for (i32 j = q.degree; j >= 0; j--) y = fma(y, x, q.coefficient[j]);
  out[global_id()] = y + (a * b + c + d);
}

// More live values than a thread has registers: they spill to scratch.
KERNEL register_pressure(u32 *out, const volatile u32 *in) {
  u32 live[140], sum = 0;
#pragma unroll
  for (int j = 0; j < 140; j++) live[j] = in[global_id() + j];
#pragma unroll
  for (int j = 139; j >= 0; j--) sum = (sum ^ live[j]) * 33;
  out[global_id()] = sum;
}

// With a small workgroup, CDNA keeps the excess in its accumulation registers.
KERNEL __launch_bounds__(64) accumulation_registers(u32 *out, const volatile u32 *in) {
  u32 live[270], sum = 0;
#pragma unroll
  for (int j = 0; j < 270; j++) live[j] = in[global_id() + j];
#pragma unroll
  for (int j = 269; j >= 0; j--) sum = (sum ^ live[j]) * 33;
  out[global_id()] = sum;
}
