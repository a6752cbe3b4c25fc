package machine

import (
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

// start gives a new queue its engine, and objects to what the kernel took on
// trust.
func (q *queue) start() {
	p := q.vm.p
	switch {
	case q.sdmaSlot != nil:
		q.engine = &sdmaEngine{queue: q}
		q.checkSDMAQueue()
	case q.Args.QueueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE:
		q.engine = newPM4Engine(q)
	case p.m.cfg.Null:
		q.engine = &nullEngine{queue: q}
	default:
		q.engine = newAQLEngine(q)
	}
	if !q.checkRingShape() {
		return
	}
	if err := q.checkPointers(); err != nil {
		q.fail(err)
	}
	if q.sdmaSlot == nil && !p.m.cfg.Null {
		q.checkComputeBuffers()
	}
	if e, ok := q.engine.(*aqlEngine); ok && !q.stopped {
		if err := e.start(); err != nil {
			q.fail(err)
		}
	}
}

// checkRingShape stops a queue whose ring the hardware cannot describe.
func (q *queue) checkRingShape() bool {
	if q.ring.start != 0 && (q.ring.start%gpuPage != 0 || q.ring.size() < gpuPage) {
		q.fail(hangf(badRing, "the ring has %d bytes at %#x, and must be whole pages (ring_size counts bytes)", q.ring.size(), q.ring.start))
	}
	return !q.stopped
}

func (q *queue) checkPointers() error {
	v, a := q.vm, &q.Args
	for role, addr := range map[string]uint64{"a ring": q.ring.start, "a write pointer": a.WritePointerAddress} {
		if b := v.bufferAt(addr); b != nil {
			v.checkPolled(b, role)
			v.checkHostWritten(b, role)
		}
	}
	return v.driver.admit(q)
}

// checkStartIndex objects to pointers that do not start where the hardware does.
func (q *queue) checkStartIndex() error {
	v, a := q.vm, &q.Args
	write, err := v.load64(a.WritePointerAddress)
	if err != nil {
		return err
	}
	read, err := v.load64(a.ReadPointerAddress)
	switch {
	case err != nil:
		return err
	case read == write && v.p.m.knobs.AnyStartIndex:
		q.read, q.limit = read, read
	case read != 0 || write != 0:
		return hangf(badRing, "the read and write pointers start at %d and %d, and the hardware at 0", read, write)
	}
	return nil
}

// checkHostWritten objects to VRAM that the CPU writes and the GPU reads at
// once. The writes may still be in a write-combining buffer or in the HDP.
func (v *vm) checkHostWritten(b *buffer, role string) {
	if b.local() && b.cpuMapped {
		v.p.disapprove(cpuVRAM, "%s is in the %v, where a doorbell can overtake the CPU's writes", role, b)
	}
}

func (q *queue) checkComputeBuffers() {
	v, g, p, a := q.vm, q.vm.gpu, q.vm.p, &q.Args
	if g.major == 10 && !v.hasMemoryPolicy {
		p.violate(noMemoryPolicy, "%v was made before SET_MEMORY_POLICY, which sets the LDS and scratch bases", q)
	}
	// libhsakmt leaves it out for gfx94x's AQL queues alone.
	needsNoEOP := g.version/100 == 904 && a.QueueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL
	if a.EOPBufferAddress == 0 && !needsNoEOP {
		p.violate(noEOP, "%v has no EOP buffer", q)
	}
	// Kernels before 6.12 do not check the sizes, but the hardware needs the room.
	size := uint64(a.CtxSaveRestoreSize)
	if size < g.save.size || uint64(a.CtlStackSize) < g.save.controlStack {
		p.violate(badSaveArea, "%v declares a save area of %#x bytes with a stack of %#x, and needs %#x and %#x",
			q, size, a.CtlStackSize, g.save.size, g.save.controlStack)
		return
	}
	for _, addr := range []uint64{a.CtxSaveRestoreAddress, a.CtxSaveRestoreAddress + size*g.xccs - 1} {
		if _, err := v.translate(addr, isa.Write); err != nil {
			p.violate(badSaveArea, "the first preemption of %v would fault: %v", q, err)
			return
		}
	}
	for xcc := range g.xccs {
		var h ioctl.ContextSaveAreaHeader
		offset, debug := (g.xccs-xcc)*size, g.save.debug*g.xccs
		if v.read(a.CtxSaveRestoreAddress+xcc*size, bytesOf(&h)) != nil || uint64(h.DebugOffset) != offset || uint64(h.DebugSize) != debug {
			p.disapprove(badSaveArea, "header %d of the save area of %v puts %#x debug bytes at %#x, not %#x at %#x",
				xcc, q, h.DebugSize, h.DebugOffset, debug, offset)
			return
		}
	}
}

// preempt spoils part of the save area, as saving waves would.
func (q *queue) preempt() error {
	const n = 512
	size := uint64(q.Args.CtxSaveRestoreSize)
	if q.sdmaSlot != nil || size <= saveHeaderSize+n {
		return nil
	}
	waves := make([]byte, n)
	repeat(waves, garbage)
	offset := uint64(saveHeaderSize)
	if d := q.vm.p.m.dice; d.oneIn(2) {
		offset += d.below(size - saveHeaderSize - n)
	}
	return q.vm.write(q.Args.CtxSaveRestoreAddress+offset, waves)
}
