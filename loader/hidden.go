package loader

import (
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/gokfd/gokfd/internal/hiddenargs"
)

// Hidden is a set of hidden arguments: those that the runtime passes after
// the caller's.
//
// A kernel may list an argument that it never uses. For example, the hostcall
// buffer, the heap and the queue are listed by all code compiled with -O0, by code
// with indirect calls, and by init kernels.
type Hidden uint32

// The hidden arguments.
const (
	HiddenBlockCountX Hidden = 1 << iota
	HiddenBlockCountY
	HiddenBlockCountZ
	HiddenGroupSizeX
	HiddenGroupSizeY
	HiddenGroupSizeZ
	HiddenRemainderX
	HiddenRemainderY
	HiddenRemainderZ
	HiddenGlobalOffsetX
	HiddenGlobalOffsetY
	HiddenGlobalOffsetZ
	HiddenGridDims
	HiddenPrintfBuffer
	HiddenHostcallBuffer
	HiddenMultigridSync
	HiddenHeap
	HiddenDefaultQueue
	HiddenCompletionAction
	HiddenDynamicLDSSize
	HiddenPrivateBase
	HiddenSharedBase
	HiddenQueue

	// hiddenGeometry is what every kernel with a standard block lists.
	hiddenGeometry = HiddenPrintfBuffer - 1
)

// standardBlock serves only to take offsets from.
var standardBlock hiddenargs.Block

// The size of the standard block, and the offsets of its geometry.
const (
	hiddenBlockSize = uint32(unsafe.Sizeof(standardBlock))
	atBlockCount    = unsafe.Offsetof(standardBlock.BlockCount)
	atGroupSize     = unsafe.Offsetof(standardBlock.GroupSize)
	atRemainder     = unsafe.Offsetof(standardBlock.Remainder)
	atGlobalOffset  = unsafe.Offsetof(standardBlock.GlobalOffset)
	atGridDims      = unsafe.Offsetof(standardBlock.GridDims)
)

// hiddenFields has, for each bit of Hidden, the argument's name after
// "hidden_", its size, and its offset in the standard block.
var hiddenFields = [...]struct {
	name   string
	size   uint32
	offset uintptr
}{
	{"block_count_x", 4, atBlockCount},
	{"block_count_y", 4, atBlockCount + 4},
	{"block_count_z", 4, atBlockCount + 8},
	{"group_size_x", 2, atGroupSize},
	{"group_size_y", 2, atGroupSize + 2},
	{"group_size_z", 2, atGroupSize + 4},
	{"remainder_x", 2, atRemainder},
	{"remainder_y", 2, atRemainder + 2},
	{"remainder_z", 2, atRemainder + 4},
	{"global_offset_x", 8, atGlobalOffset},
	{"global_offset_y", 8, atGlobalOffset + 8},
	{"global_offset_z", 8, atGlobalOffset + 16},
	{"grid_dims", 2, atGridDims},
	{"printf_buffer", 8, unsafe.Offsetof(standardBlock.PrintfBuffer)},
	{"hostcall_buffer", 8, unsafe.Offsetof(standardBlock.HostcallBuffer)},
	{"multigrid_sync_arg", 8, unsafe.Offsetof(standardBlock.MultigridSync)},
	{"heap_v1", 8, unsafe.Offsetof(standardBlock.Heap)},
	{"default_queue", 8, unsafe.Offsetof(standardBlock.DefaultQueue)},
	{"completion_action", 8, unsafe.Offsetof(standardBlock.CompletionAction)},
	{"dynamic_lds_size", 4, unsafe.Offsetof(standardBlock.DynamicLDSSize)},
	{"private_base", 4, unsafe.Offsetof(standardBlock.PrivateBase)},
	{"shared_base", 4, unsafe.Offsetof(standardBlock.SharedBase)},
	{"queue_ptr", 8, unsafe.Offsetof(standardBlock.Queue)},
}

// String lists the arguments by their names in metadata, less "hidden_".
func (h Hidden) String() string {
	var names []string
	for i, f := range hiddenFields {
		if h&(1<<i) != 0 {
			names = append(names, f.name)
		}
	}
	return strings.Join(names, ",")
}

// A hiddenArg is where one kernel wants one hidden argument.
type hiddenArg struct {
	field  uint8 // index in hiddenFields
	offset uint32
}

// HiddenArgs holds the values of a dispatch's hidden arguments.
type HiddenArgs struct {
	BlockCount   [3]uint32 // whole workgroups: the grid divided by GroupSize, rounded down
	GroupSize    [3]uint16 // 1 in an unused dimension, as is BlockCount
	Remainder    [3]uint16 // work-items in the last, partial workgroup
	GridDims     uint16    // the number of dimensions, as in the dispatch packet
	GlobalOffset [3]uint64

	DynamicLDSSize          uint32
	PrivateBase, SharedBase uint32 // the upper 32 bits of the base addresses of scratch and LDS

	// GPU addresses. A kernel gets only those that it lists.
	PrintfBuffer, HostcallBuffer, MultigridSync, Heap uint64
	DefaultQueue, CompletionAction                    uint64
	Queue                                             uint64 // the amd_queue_t
}

// WriteHidden writes kernarg[k.ExplicitSize:k.KernargSize]: the hidden
// arguments that k lists, and zeros between them. It panics if kernarg is
// shorter. It does not allocate, and does not read kernarg.
func (k *Kernel) WriteHidden(kernarg []byte, h *HiddenArgs) {
	if !k.standard {
		clear(kernarg[k.ExplicitSize:k.KernargSize:len(kernarg)])
		for _, a := range k.hidden {
			h.put(kernarg[a.offset:], a.field)
		}
		return
	}
	// Zero the block and the padding before it with stores of a fixed size.
	b := (*[hiddenBlockSize]byte)(kernarg[k.KernargSize-hiddenBlockSize:])
	le.PutUint64(kernarg[k.ExplicitSize:], 0)
	clear(b[:])
	for axis := range uintptr(3) {
		le.PutUint32(b[atBlockCount+4*axis:], h.BlockCount[axis])
		le.PutUint16(b[atGroupSize+2*axis:], h.GroupSize[axis])
		le.PutUint16(b[atRemainder+2*axis:], h.Remainder[axis])
		le.PutUint64(b[atGlobalOffset+8*axis:], h.GlobalOffset[axis])
	}
	le.PutUint16(b[atGridDims:], h.GridDims)
	for rest := uint32(k.Hidden &^ hiddenGeometry); rest != 0; rest &= rest - 1 {
		field := uint8(bits.TrailingZeros32(rest))
		h.put(b[hiddenFields[field].offset:], field)
	}
}

// put writes one argument at the start of b.
func (h *HiddenArgs) put(b []byte, field uint8) {
	axis := field % 3 // the arguments that have one come first, in threes
	switch Hidden(1) << field {
	case HiddenBlockCountX, HiddenBlockCountY, HiddenBlockCountZ:
		le.PutUint32(b, h.BlockCount[axis])
	case HiddenGroupSizeX, HiddenGroupSizeY, HiddenGroupSizeZ:
		le.PutUint16(b, h.GroupSize[axis])
	case HiddenRemainderX, HiddenRemainderY, HiddenRemainderZ:
		le.PutUint16(b, h.Remainder[axis])
	case HiddenGlobalOffsetX, HiddenGlobalOffsetY, HiddenGlobalOffsetZ:
		le.PutUint64(b, h.GlobalOffset[axis])
	case HiddenGridDims:
		le.PutUint16(b, h.GridDims)
	case HiddenPrintfBuffer:
		le.PutUint64(b, h.PrintfBuffer)
	case HiddenHostcallBuffer:
		le.PutUint64(b, h.HostcallBuffer)
	case HiddenMultigridSync:
		le.PutUint64(b, h.MultigridSync)
	case HiddenHeap:
		le.PutUint64(b, h.Heap)
	case HiddenDefaultQueue:
		le.PutUint64(b, h.DefaultQueue)
	case HiddenCompletionAction:
		le.PutUint64(b, h.CompletionAction)
	case HiddenDynamicLDSSize:
		le.PutUint32(b, h.DynamicLDSSize)
	case HiddenPrivateBase:
		le.PutUint32(b, h.PrivateBase)
	case HiddenSharedBase:
		le.PutUint32(b, h.SharedBase)
	case HiddenQueue:
		le.PutUint64(b, h.Queue)
	}
}

// planHidden records where k's hidden arguments go. The metadata decides;
// the standard block is only a faster way to the same bytes.
func (k *Kernel) planHidden(args []hiddenArg) {
	block := alignUp(uint64(k.ExplicitSize), 8)
	k.standard = block+uint64(hiddenBlockSize) == uint64(k.KernargSize)
	for _, a := range args {
		k.Hidden |= 1 << a.field
		k.standard = k.standard && a.offset == uint32(block)+uint32(hiddenFields[a.field].offset)
	}
	k.standard = k.standard && k.Hidden&hiddenGeometry == hiddenGeometry
	if !k.standard {
		k.hidden = slices.Clone(args)
	}
}
