// The runtime's kernels for copies and fills. The first two store aligned
// 16-byte vectors, and single bytes only at the two ends. All take the grid's size
// as arguments, so they need no hidden ones.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;
typedef u32 vec __attribute__((vector_size(16)));
typedef vec unaligned_vec __attribute__((aligned(1)));

constexpr u32 kCopyGroup = 512, kGroup = 256;  // as in HIP

// A Split divides n bytes at an address into head bytes, vectors and tail bytes.
struct Split {
  u32 head, tail;
  u64 vectors;

  __device__ Split(const u8* at, u64 n) {
    u32 gap = -(u64)at % sizeof(vec);
    head = n < gap ? n : gap;
    vectors = (n - head) / sizeof(vec);
    tail = (n - head) % sizeof(vec);
  }

  // edge gives work-item i the offset of one byte of the head or the tail.
  __device__ bool edge(u64 i, u64* offset) const {
    *offset = i < head ? i : i + vectors * sizeof(vec);
    return i < head + tail;
  }
};

static __device__ u64 work_item(u32 group) { return (u64)blockIdx.x * group + threadIdx.x; }

extern "C" __global__ __launch_bounds__(kCopyGroup) void gokfd_copy(u8* __restrict dst, const u8* __restrict src, u64 n, u32 groups) {
  Split s(dst, n);
  u64 i = work_item(kCopyGroup), step = (u64)groups * kCopyGroup, offset;
  if (s.edge(i, &offset)) dst[offset] = src[offset];

  vec* to = (vec*)(dst + s.head);
  const unaligned_vec* from = (const unaligned_vec*)(src + s.head);
  for (; i + 3 * step < s.vectors; i += 4 * step) {  // four loads in flight
    vec a = from[i], b = from[i + step], c = from[i + 2 * step], d = from[i + 3 * step];
    to[i] = a, to[i + step] = b, to[i + 2 * step] = c, to[i + 3 * step] = d;
  }
#pragma nounroll
  for (; i < s.vectors; i += step) to[i] = from[i];
}

// Byte i of dst becomes byte i % 16 of the pattern.
extern "C" __global__ __launch_bounds__(kGroup) void gokfd_fill(u8* dst, u64 low, u64 high, u64 n, u32 groups) {
  Split s(dst, n);
  u64 i = work_item(kGroup), step = (u64)groups * kGroup, offset;
  if (s.edge(i, &offset)) dst[offset] = (offset & 8 ? high : low) >> offset % 8 * 8;

  // Rotate the pattern to where the vectors start.
  u64 a = s.head & 8 ? high : low, b = s.head & 8 ? low : high;
  u32 shift = s.head % 8 * 8;
  u64 x = a >> shift | b << 1 << (63 - shift), y = b >> shift | a << 1 << (63 - shift);
  vec value = {(u32)x, (u32)(x >> 32), (u32)y, (u32)(y >> 32)};

  vec* to = (vec*)(dst + s.head);
#pragma nounroll
  for (; i < s.vectors; i += step) to[i] = value;
}

// A Box is the geometry of a pitched copy. The pitches are in bytes.
struct Box {
  u64 units, rows, planes;  // a row has so many units
  u64 dst_row, dst_plane, src_row, src_plane;
};

// Each work-item starts at its own place in the grid, and strides by the grid.
template <typename Unit>
static __device__ void copy_box(u8* dst, const u8* src, Box b, u32 x0, u32 y0, u32 step_x, u32 step_y, u32 step_z) {
#pragma nounroll
  for (u64 z = blockIdx.z; z < b.planes; z += step_z) {
#pragma nounroll
    for (u64 y = y0; y < b.rows; y += step_y) {
      Unit* to = (Unit*)(dst + z * b.dst_plane + y * b.dst_row);
      const Unit* from = (const Unit*)(src + z * b.src_plane + y * b.src_row);
#pragma nounroll
      for (u64 x = x0; x < b.units; x += step_x) to[x] = from[x];
    }
  }
}

// A unit is 16, 4 or 1 bytes, and all addresses and pitches are multiples of it.
// A workgroup is group_x by group_y work-items, and the grid has step_* of them.
extern "C" __global__ __launch_bounds__(kGroup) void gokfd_copy_pitched(u8* dst, const u8* src, Box box, u32 unit, u32 group_x, u32 group_y,
                                                                        u32 step_x, u32 step_y, u32 step_z) {
  u32 x0 = blockIdx.x * group_x + threadIdx.x, y0 = blockIdx.y * group_y + threadIdx.y;
  if (unit == sizeof(vec)) {
    copy_box<vec>(dst, src, box, x0, y0, step_x, step_y, step_z);
  } else if (unit == sizeof(u32)) {
    copy_box<u32>(dst, src, box, x0, y0, step_x, step_y, step_z);
  } else {
    copy_box<u8>(dst, src, box, x0, y0, step_x, step_y, step_z);
  }
}
