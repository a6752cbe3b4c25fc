package machine

// saveArea holds the sizes of a compute queue's context-save area, per XCC.
type saveArea struct{ size, controlStack, debug uint64 }

const (
	saveHeaderSize = 40
	eopSize        = 4096
)

// saveAreaSizes answers for kfd_queue_ctx_save_restore_size.
func (g *gpu) saveAreaSizes(early bool) saveArea {
	const sgprs, hwregs = 0x4000, 0x1000
	vgprs, lds := uint64(0x40000), uint64(0x10000)
	switch {
	case g.version == 90008, g.version == 90010, g.mi300():
		vgprs = 0x80000
	case g.LargeVGPRs && (g.version != 110501 || !early):
		vgprs = 0x60000
	}
	if g.version == 90500 {
		lds = g.Properties["lds_size_in_kb"] << 10
	}

	cus := g.cus / g.xccs
	waves, stackPerWave := 32*cus, uint64(12)
	if g.major < 10 {
		waves, stackPerWave = min(40*cus, 512*(g.engines/g.xccs)), 8
	}
	stack := roundUp(saveHeaderSize+8+waves*stackPerWave, cpuPage)
	if g.major == 10 {
		stack = min(stack, 0x7000)
	}
	s := saveArea{
		size:         stack + roundUp(cus*(vgprs+sgprs+lds+hwregs), cpuPage),
		controlStack: stack,
		debug:        roundUp(32*waves, 64),
	}
	// A kernel that publishes its figures is the authority on them.
	if p := g.Properties; !early && p["cwsr_size"] != 0 && cpuPage == gpuPage {
		s.size, s.controlStack = p["cwsr_size"], p["ctl_stack_size"]
	}
	return s
}

// saveAreaTotal returns the size of the buffer that a declared size calls for.
func (g *gpu) saveAreaTotal(declared uint32) uint64 {
	return roundUp((uint64(declared)+g.save.debug)*g.xccs, cpuPage)
}
