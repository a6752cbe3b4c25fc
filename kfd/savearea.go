package kfd

import (
	"fmt"
	"unsafe"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// saveLayout is the shape of a queue's context-save (CWSR) area, where the GPU
// parks its waves when it is preempted. The kernel demands exact sizes.
type saveLayout struct {
	xccs         int
	controlStack int // bytes, for each XCC
	context      int // likewise, the control stack included
	debug        int // likewise; all debug areas follow the last context
}

func (l saveLayout) total() int { return roundUp((l.context+l.debug)*l.xccs, pageSize) }

func (l saveLayout) String() string {
	return fmt.Sprintf("control stack %#x, context %#x, buffer %#x", l.controlStack, l.context, l.total())
}

// Bytes that a compute unit saves.
const (
	smallVGPRFile  = 0x40000
	mediumVGPRFile = 0x60000
	largeVGPRFile  = 0x80000
	sgprFile       = 0x4000
	ldsSize        = 0x10000
	hwRegisters    = 0x1000
)

// saveLayouts returns the layouts to try, in order. It follows the kernel's
// kfd_queue_ctx_save_restore_size where the node does not state the sizes.
func saveLayouts(n *topology.Node) []saveLayout {
	const (
		headerAndEnd      = int(unsafe.Sizeof(ioctl.ContextSaveAreaHeader{})) + 8
		gfx10ControlStack = 0x7000
		debugPerWave      = 32
	)
	cus := n.ComputeUnits / n.XCCs
	waves, perWave := 32*cus, 12
	if n.Target.Major == 9 {
		waves, perWave = min(40*cus, 512*n.ShaderEngines/n.XCCs), 8
	}
	l := saveLayout{xccs: n.XCCs, debug: roundUp(debugPerWave*waves, 64)}
	if l.context, l.controlStack = n.Properties.Int("cwsr_size"), n.Properties.Int("ctl_stack_size"); l.context != 0 && l.controlStack != 0 {
		return []saveLayout{l}
	}
	l.controlStack = roundUp(headerAndEnd+waves*perWave, pageSize)
	if n.Target.Major == 10 {
		l.controlStack = min(l.controlStack, gfx10ControlStack)
	}
	lds, vgprFiles := ldsSize, []int{smallVGPRFile}
	switch n.Target.String() {
	case "gfx950":
		lds, vgprFiles = n.Properties.Int("lds_size_in_kb")<<10, []int{largeVGPRFile}
	case "gfx908", "gfx90a", "gfx940", "gfx941", "gfx942":
		vgprFiles = []int{largeVGPRFile}
	case "gfx1100", "gfx1101", "gfx1200", "gfx1201":
		vgprFiles = []int{mediumVGPRFile}
	case "gfx1151": // kernels from before 2026 demand less than the chip has
		vgprFiles = []int{mediumVGPRFile, smallVGPRFile}
	}
	var layouts []saveLayout
	for _, vgprs := range vgprFiles {
		l.context = l.controlStack + roundUp(cus*(vgprs+sgprFile+lds+hwRegisters), pageSize)
		layouts = append(layouts, l)
	}
	return layouts
}

// writeHeaders fills the header of each XCC's context. Through the first, the
// kernel finds where to report the queue's exceptions.
func (l saveLayout) writeHeaders(area []byte, payload uint64, event *Event) {
	for i := range l.xccs {
		h := ioctl.ContextSaveAreaHeader{
			DebugOffset:    uint32((l.xccs - i) * l.context),
			DebugSize:      uint32(l.debug * l.xccs),
			ErrPayloadAddr: payload,
		}
		if event != nil {
			h.ErrEventID = event.id
		}
		*(*ioctl.ContextSaveAreaHeader)(unsafe.Pointer(&area[i*l.context])) = h
	}
}
