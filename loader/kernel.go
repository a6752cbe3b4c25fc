package loader

// A Kernel is an entry point of a [CodeObject], with the facts that a launch needs.
// It belongs to its code object, so treat it as read-only.
type Kernel struct {
	Name string // as linked: mangled, for C++; see [Demangle]
	Kind KernelKind

	// DescriptorOffset plus the image's address is a packet's kernel_object.
	DescriptorOffset uint64
	Descriptor       Descriptor

	// Args are the arguments that the caller passes, in order. They end at
	// ExplicitSize, and [Kernel.WriteHidden] fills the rest of KernargSize.
	// Kernels read past the end, so leave room up to a multiple of 64.
	Args         []Arg
	ExplicitSize uint32
	KernargSize  uint32
	KernargAlign uint32 // a power of two, at least 16
	Hidden       Hidden // the hidden arguments that the kernel lists

	MaxWorkgroupSize      uint32    // in work-items
	RequiredWorkgroupSize [3]uint32 // zeros if any will do
	UniformWorkgroups     bool      // the grid must be whole workgroups
	WavefrontSize         uint32    // 32 or 64

	// DynamicStack means that Descriptor.PrivateSegmentSize is too small: the
	// kernel recurses or calls through pointers.
	DynamicStack bool

	SGPRs, VGPRs, AGPRs uint32 // scalar, vector and accumulation registers used

	identity *identity // only of a static kernel whose name another unit has too
	symbol   string
	standard bool        // the hidden arguments are the standard block
	hidden   []hiddenArg // otherwise
}

// A KernelKind says who launches a kernel.
type KernelKind uint8

// The kinds of kernel. Init and Fini kernels run the constructors and the
// destructors of variables, as one work-item with no explicit arguments.
const (
	Normal KernelKind = iota
	Init              // runs after loading
	Fini              // runs before unloading
)

// String returns the kind as metadata spells it.
func (k KernelKind) String() string { return enumName(k, "normal", "init", "fini") }

// An Arg is an explicit argument of a kernel.
type Arg struct {
	Name         string // empty unless the compiler recorded it
	TypeName     string // as OpenCL spells it: "float4*"; for C++, the types are in the kernel's name
	Offset, Size uint32 // in the argument block
	Kind         ArgKind
	// PointeeAlign is the alignment of the LDS that a DynamicSharedPointer
	// points to.
	PointeeAlign uint32
}

// An ArgKind says how an argument is passed.
type ArgKind uint8

// The kinds of argument. HIP has only the first two.
const (
	ByValue              ArgKind = iota // a scalar or a struct
	GlobalBuffer                        // a GPU address
	DynamicSharedPointer                // OpenCL's __local pointer: an offset in LDS
	Opaque                              // OpenCL's image, sampler, pipe or queue
)

// String returns a short name: "value", "buffer", "lds" or "opaque".
func (k ArgKind) String() string { return enumName(k, "value", "buffer", "lds", "opaque") }

// A Descriptor is the kernel descriptor that the GPU reads. LLVM's
// AMDGPUUsage defines the bit fields.
type Descriptor struct {
	GroupSegmentSize    uint32 // static LDS, in bytes for each workgroup
	PrivateSegmentSize  uint32 // scratch, in bytes for each work-item
	KernargSize         uint32 // of the argument block, in bytes
	EntryOffset         int64  // from the descriptor to the first instruction
	Rsrc1, Rsrc2, Rsrc3 uint32 // the COMPUTE_PGM_RSRC registers
	Properties          uint16 // kernel_code_properties
	KernargPreload      uint16 // which arguments the GPU preloads into registers
}

const (
	descriptorSize = 64
	entryAlign     = 256

	propertyWave32       = 1 << 10
	propertyDynamicStack = 1 << 11
)

func (c *CodeObject) readDescriptor(k *Kernel, offset uint64) error {
	s := c.segmentAt(offset, descriptorSize)
	if s == nil || offset%descriptorSize != 0 {
		return invalid("its descriptor at %#x is misaligned or outside the image", offset)
	}
	b := s.data[offset-s.offset:][:descriptorSize]
	d := Descriptor{
		GroupSegmentSize: le.Uint32(b), PrivateSegmentSize: le.Uint32(b[4:]), KernargSize: le.Uint32(b[8:]),
		EntryOffset: int64(le.Uint64(b[16:])),
		Rsrc3:       le.Uint32(b[44:]), Rsrc1: le.Uint32(b[48:]), Rsrc2: le.Uint32(b[52:]),
		Properties: le.Uint16(b[56:]), KernargPreload: le.Uint16(b[58:]),
	}
	entry := offset + uint64(d.EntryOffset)
	if s := c.segmentAt(entry, 4); s == nil || !s.executable || entry%entryAlign != 0 {
		return invalid("its entry point at %#x is misaligned or outside the code", entry)
	}
	k.DescriptorOffset, k.Descriptor = offset, d
	k.DynamicStack = k.DynamicStack || d.Properties&propertyDynamicStack != 0
	k.WavefrontSize = 64
	if d.Properties&propertyWave32 != 0 {
		k.WavefrontSize = 32
	}
	return nil
}
