package loader

import (
	"math/bits"
	"slices"
	"strings"
)

// Hidden is a set of hidden arguments: those that the runtime passes after
// the caller's.
//
// A kernel may list an argument that it never uses. Code compiled with -O0,
// code with indirect calls and init kernels list the hostcall buffer, the
// heap and the queue.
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

// hiddenBlockSize is the size of the standard block of versions 5 and 6.
const hiddenBlockSize = 256

// hiddenFields has, for each bit of Hidden, the argument's name after
// "hidden_", its size, and its offset in the standard block.
var hiddenFields = [...]struct {
	name         string
	size, offset uint32
}{
	{"block_count_x", 4, 0}, {"block_count_y", 4, 4}, {"block_count_z", 4, 8},
	{"group_size_x", 2, 12}, {"group_size_y", 2, 14}, {"group_size_z", 2, 16},
	{"remainder_x", 2, 18}, {"remainder_y", 2, 20}, {"remainder_z", 2, 22},
	{"global_offset_x", 8, 40}, {"global_offset_y", 8, 48}, {"global_offset_z", 8, 56},
	{"grid_dims", 2, 64},
	{"printf_buffer", 8, 72},
	{"hostcall_buffer", 8, 80},
	{"multigrid_sync_arg", 8, 88},
	{"heap_v1", 8, 96},
	{"default_queue", 8, 104},
	{"completion_action", 8, 112},
	{"dynamic_lds_size", 4, 120},
	{"private_base", 4, 192},
	{"shared_base", 4, 196},
	{"queue_ptr", 8, 200},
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
	BlockCount   [3]uint32 // whole workgroups: the grid over GroupSize, rounded down
	GroupSize    [3]uint16 // 1 in an unused dimension, as is BlockCount
	Remainder    [3]uint16 // work-items in the last, partial workgroup
	GridDims     uint16    // as in the packet
	GlobalOffset [3]uint64

	DynamicLDSSize          uint32
	PrivateBase, SharedBase uint32 // the high halves of the apertures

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
	clear(b[16:])
	le.PutUint32(b[0:], h.BlockCount[0])
	le.PutUint32(b[4:], h.BlockCount[1])
	le.PutUint32(b[8:], h.BlockCount[2])
	le.PutUint16(b[12:], h.GroupSize[0])
	le.PutUint16(b[14:], h.GroupSize[1])
	le.PutUint16(b[16:], h.GroupSize[2])
	le.PutUint16(b[18:], h.Remainder[0])
	le.PutUint16(b[20:], h.Remainder[1])
	le.PutUint16(b[22:], h.Remainder[2])
	le.PutUint64(b[40:], h.GlobalOffset[0])
	le.PutUint64(b[48:], h.GlobalOffset[1])
	le.PutUint64(b[56:], h.GlobalOffset[2])
	le.PutUint16(b[64:], h.GridDims)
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
	k.standard = block+hiddenBlockSize == uint64(k.KernargSize)
	for _, a := range args {
		k.Hidden |= 1 << a.field
		k.standard = k.standard && a.offset == uint32(block)+hiddenFields[a.field].offset
	}
	if k.standard = k.standard && k.Hidden&hiddenGeometry == hiddenGeometry; !k.standard {
		k.hidden = slices.Clone(args)
	}
}
