package machine

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/isa"
)

const (
	doorbellSliceSize = 0x2000
	// unrung is in a doorbell until the first write, since 0 is a valid value.
	unrung = math.MaxUint64

	maxProcessQueues = 1024
	userAddressEnd   = 1 << 56
)

// An engine is the firmware behind a queue.
type engine interface {
	// doorbell takes a new value of the doorbell.
	doorbell(value uint64) error
	// advance does some of what can be done now, and reports whether there was any.
	advance() (bool, error)
	// remap is the scheduler taking the queue off the hardware and back.
	remap()
}

// A queue is the kernel's record of a user-mode queue.
type queue struct {
	QueueInfo
	vm         *vm
	engine     engine
	ring       span
	active     bool
	ringBuffer *buffer   // which may not be unmapped, like
	pinned     []*buffer // the pointers, EOP and save area
	sdmaSlot   *sdmaSlot
	gws        *isa.GWS // nil without ALLOC_QUEUE_GWS

	firstLevelTMA uint64 // in a Space
	commandBytes  int    // its share of the machine's

	doorbellID uint32
	rung       uint64 // the doorbell's last value
	read       uint64 // the next packet, or byte
	limit      uint64 // how far the doorbells reach
	habits     habits
	restUntil  time.Time
	noCUs      bool
	stopped    bool       // for good, by an error
	kernel     *kernelRun // the dispatch in progress
	failed     *kernelRun // the one that has stopped the queue
	unreleased bool       // a kernel has written host memory since the last system-scope release
}

func (q *queue) String() string {
	kind := "compute"
	if q.sdmaSlot != nil {
		kind = "SDMA"
	}
	return fmt.Sprintf("%s queue %d of %v", kind, q.Args.QueueID, q.vm.gpu)
}

func (q *queue) doorbell() *uint64 { return word64(q.vm.doorbells.data, 8*uint64(q.doorbellID)) }

func isCompute(queueType uint32) bool {
	return queueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE || queueType == ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL
}

// checkRing does what creating and updating a queue have in common.
func (m *Machine) checkRing(percentage, priority uint32, addr uint64, size *uint32) error {
	if m.cfg.Minor >= minorTargetXCC {
		percentage &= 0xff
	}
	switch {
	case percentage > ioctl.KFD_MAX_QUEUE_PERCENTAGE, priority > ioctl.KFD_MAX_QUEUE_PRIORITY:
		return syscall.EINVAL
	case addr >= userAddressEnd:
		return syscall.EFAULT
	case *size&(*size-1) != 0:
		return syscall.EINVAL
	case m.hasLimits():
		*size = max(*size, ioctl.KFD_MIN_QUEUE_RING_SIZE)
	}
	return nil
}

// checkMetadataRing looks at what was CREATE_QUEUE's pad in older kernels.
func (p *Process) checkMetadataRing(size uint32) error {
	if p.m.cfg.Minor < minorMetadataRing {
		p.checkPad(ioctl.AMDKFD_IOC_CREATE_QUEUE, size)
	} else if size&(size-1) != 0 {
		return syscall.EINVAL
	}
	return nil
}

// metadataSize returns the size of the metadata ring, which follows an AQL ring
// in its buffer. No GPU before gfx1250 reads it.
func (q *queue) metadataSize() uint64 {
	if q.vm.p.m.cfg.Minor < minorMetadataRing || q.Args.QueueType != ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL {
		return 0
	}
	return uint64(*q.Args.MetadataRingSize())
}

func (q *queue) setRing(addr uint64, size, percentage uint32) {
	q.ring = spanOf(addr, uint64(size))
	q.active = addr != 0 && size != 0 && percentage&0xff != 0
}

// createQueue answers for kfd_ioctl_create_queue.
func (p *Process) createQueue(a *ioctl.CreateQueueArgs) error {
	m := p.m
	if err := m.checkRing(a.QueuePercentage, a.QueuePriority, a.RingBaseAddress, &a.RingSize); err != nil {
		return err
	}
	if err := p.checkMetadataRing(*a.MetadataRingSize()); err != nil {
		return err
	}
	byEngine := a.QueueType == ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID
	switch {
	case max(a.ReadPointerAddress, a.WritePointerAddress, a.EOPBufferAddress, a.CtxSaveRestoreAddress) >= userAddressEnd:
		return syscall.EFAULT
	case a.QueueType > ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID, byEngine && m.cfg.Minor < minorQueueChecks:
		return errNotSupported
	}
	v, err := p.bound(a.GPUID, syscall.ESRCH)
	if err != nil {
		return err
	}
	if g := v.gpu.Properties; byEngine && uint64(a.SDMAEngineID) >= g["num_sdma_engines"]+g["num_sdma_xgmi_engines"] {
		return syscall.EINVAL
	}
	if err := p.ensurePages(&v.doorbells, doorbellSliceSize); err != nil {
		return err
	}
	q := &queue{QueueInfo: QueueInfo{Serial: m.serial, Args: *a}, vm: v, rung: unrung, habits: m.dice.habits()}
	q.setRing(a.RingBaseAddress, a.RingSize, a.QueuePercentage)
	if m.cfg.Minor >= minorQueueChecks {
		if err := q.acquireBuffers(); err != nil {
			return err
		}
	}
	if err := q.place(); err != nil {
		return err
	}

	a.QueueID = p.queues.add(q)
	a.DoorbellOffset = p.kfdOffset(mmapDoorbell, a.GPUID, v.doorbells) + 8*uint64(q.doorbellID)
	q.Args = *a
	q.enlist()
	p.checkAllAcquired()
	return nil
}

// enlist hands a new queue to the scheduler.
func (q *queue) enlist() {
	m := q.vm.p.m
	atomic.StoreUint64(q.doorbell(), unrung)
	m.serial++
	m.queues = append(m.queues, q)
	q.start()
	m.wake()
}

// whole answers for kfd_queue_buffer_get: addr must lie in the first page of a
// mapping that has as many pages as size. It returns nil otherwise.
func (v *vm) whole(addr, size uint64) *buffer {
	b, pages := v.bufferAt(addr), size/gpuPage
	if b == nil || addr-b.start >= gpuPage || pages != 0 && pages != b.size()/gpuPage {
		return nil
	}
	return b
}

// acquireBuffers answers for kfd_queue_acquire_buffers.
func (q *queue) acquireBuffers() error {
	a, v, g, m := &q.Args, q.vm, q.vm.gpu, q.vm.p.m
	refuse := func(format string, args ...any) error {
		m.log("CREATE_QUEUE on %v: %s", g, fmt.Sprintf(format, args...))
		return syscall.EINVAL
	}
	pin := func(addr, size uint64) bool {
		b := v.whole(addr, size)
		q.pinned = append(q.pinned, b)
		return b != nil
	}
	// A late kernel takes more than it needs; an early one wants its own figure.
	wrong := func(got, want uint64) bool { return got < want || got > want && m.cfg.Early }

	ringSize := q.ring.size() + q.metadataSize()
	if m.linux73() {
		ringSize = roundUp(ringSize, cpuPage)
	}
	q.ringBuffer = v.whole(q.ring.start, ringSize)
	switch {
	case !pin(a.WritePointerAddress, cpuPage) || !pin(a.ReadPointerAddress, cpuPage):
		return refuse("each pointer must be in a mapped buffer of one page")
	case q.ringBuffer == nil:
		return refuse("the ring must be a whole mapped buffer of %#x bytes", ringSize)
	case !isCompute(a.QueueType):
		return nil
	}
	eop, total := uint64(uint32(a.EOPBufferSize)), g.saveAreaTotal(a.CtxSaveRestoreSize)
	switch {
	case a.EOPBufferAddress != 0 && (wrong(eop, eopSize) || !pin(a.EOPBufferAddress, roundUp(eop, cpuPage))):
		return refuse("the EOP buffer must be a whole mapped buffer of %#x bytes", eopSize)
	case uint64(a.CtlStackSize) != g.save.controlStack:
		return refuse("ctl_stack_size is %#x, not %#x", a.CtlStackSize, g.save.controlStack)
	case wrong(uint64(a.CtxSaveRestoreSize), g.save.size):
		return refuse("ctx_save_restore_size is %#x, not %#x", a.CtxSaveRestoreSize, g.save.size)
	case !pin(a.CtxSaveRestoreAddress, total) && !v.svmAlwaysMapped(spanOf(a.CtxSaveRestoreAddress, total)):
		return refuse("the save area must be a whole mapped buffer of %#x bytes", total)
	}
	return nil
}

// An sdmaSlot is a hardware SDMA queue. All processes share them.
type sdmaSlot struct{ engine, queue uint32 }

// place gives the queue its hardware and its doorbell (pqm_create_queue).
func (q *queue) place() error {
	v, g, p := q.vm, q.vm.gpu, q.vm.p
	doorbells := make(map[uint32]bool)
	for _, other := range p.queues.items {
		if other.vm == v {
			doorbells[other.doorbellID] = true
		}
	}
	limit := 127
	if g.mi300() {
		limit = 255
	}
	switch {
	case len(doorbells) >= limit:
		return syscall.ENOSPC
	case len(p.queues.items) >= maxProcessQueues:
		return syscall.ENOMEM
	}
	if g.major >= 11 { // the MES scheduler reads the write pointer through the GART
		switch b := v.bufferAt(q.Args.WritePointerAddress); {
		case b == nil || b.owner != v || b.size() > cpuPage:
			return syscall.EINVAL
		case b.kind == userMemory:
			return syscall.EPERM
		}
	}

	const firstCompute, perEngine, mirror = 5, 10, 0x200
	firstSDMA := uint32(0x100) // AMDGPU_VEGA20_DOORBELL_sDMA_ENGINE0, and Navi's
	if g.mi300() {
		firstSDMA = 0x140 // clear of its 255 compute queues
	}
	if isCompute(q.Args.QueueType) {
		// Any number would be legal. These are unlike queue ids on purpose.
		q.doorbellID = firstCompute
		if p.m.cfg.Null {
			// Real doorbells are uncached. Ours would cost two CPUs a fight over one cache line.
			const perLinePair, spread = 16, 4
			q.doorbellID += perLinePair * uint32(len(doorbells)%spread)
		}
		for doorbells[q.doorbellID] {
			q.doorbellID++
		}
		return nil
	}
	if q.sdmaSlot = g.freeSDMASlot(&q.Args); q.sdmaSlot == nil || p.m.knobs.NoSDMASlots {
		return syscall.ENOMEM
	}
	s := *q.sdmaSlot
	g.sdmaSlots[s] = true
	q.doorbellID = (firstSDMA+perEngine*s.engine+s.queue/2)%mirror + s.queue%2*mirror
	return nil
}

// freeSDMASlot answers for allocate_sdma_queue.
func (g *gpu) freeSDMASlot(a *ioctl.CreateQueueArgs) *sdmaSlot {
	first, count := uint32(0), uint32(g.Properties["num_sdma_engines"])
	switch a.QueueType {
	case ioctl.KFD_IOC_QUEUE_TYPE_SDMA_XGMI:
		first, count = count, uint32(g.Properties["num_sdma_xgmi_engines"])
	case ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID:
		first, count = a.SDMAEngineID, 1
	}
	for i := range count * uint32(g.Properties["num_sdma_queues_per_engine"]) {
		if s := (sdmaSlot{first + i%count, i / count}); !g.sdmaSlots[s] {
			return &s
		}
	}
	return nil
}

// destroy preempts the queue, and drops what it has not done. While a kernel
// is being stopped, it lets go of the lock.
func (q *queue) destroy() {
	p := q.vm.p
	p.queues.remove(q.Args.QueueID)
	p.m.queues = slices.DeleteFunc(p.m.queues, func(o *queue) bool { return o == q })
	p.m.commandBytes -= q.commandBytes
	if q.sdmaSlot != nil {
		delete(q.vm.gpu.sdmaSlots, *q.sdmaSlot)
	}
	k, hadStopped := q.kernel, q.stopped
	q.stop()
	for k != nil && !k.ended {
		p.m.kernelDone.Wait()
	}
	if k != nil && !hadStopped {
		k.logTrap()
	}
}

func (p *Process) destroyQueue(a *ioctl.DestroyQueueArgs) error {
	q := p.queues.items[a.QueueID]
	if q == nil {
		return syscall.EINVAL
	}
	q.destroy()
	if p.m.knobs.DestroyTimesOut {
		return errTimer()
	}
	return nil
}

func (p *Process) updateQueue(a *ioctl.UpdateQueueArgs) error {
	if err := p.m.checkRing(a.QueuePercentage, a.QueuePriority, a.RingBaseAddress, &a.RingSize); err != nil {
		return err
	}
	q := p.queues.items[a.QueueID]
	if q == nil {
		return syscall.EFAULT
	}
	if a.RingBaseAddress != 0 && a.RingSize != 0 && p.m.cfg.Minor >= minorQueueChecks {
		b := q.vm.whole(a.RingBaseAddress, uint64(a.RingSize)+q.metadataSize())
		if b == nil {
			return syscall.EFAULT
		}
		q.ringBuffer = b
	}
	q.setRing(a.RingBaseAddress, a.RingSize, a.QueuePercentage)
	if q.active && q.checkRingShape() {
		q.engine.remap()
	}
	p.m.wake()
	return nil
}

func (p *Process) setCUMask(a *ioctl.SetCUMaskArgs) error {
	const maxBits, evenBits = 1024, 0x55555555
	if a.NumCUMask == 0 || a.NumCUMask%32 != 0 {
		return syscall.EINVAL
	}
	mask := make([]uint32, min(a.NumCUMask, maxBits)/32)
	if err := p.copyIn(a.CUMaskPtr, rawmem.Bytes(mask)); err != nil {
		return err
	}
	q := p.queues.items[a.QueueID]
	if q == nil {
		return syscall.EFAULT
	}
	g := q.vm.gpu
	if g.major >= 10 && slices.ContainsFunc(mask, func(w uint32) bool { return (w^w>>1)&evenBits != 0 }) {
		return syscall.EINVAL // the two CUs of a workgroup processor go together
	}
	q.noCUs = q.sdmaSlot == nil
	for cu := range min(g.cus, 32*uint64(len(mask))) {
		q.noCUs = q.noCUs && mask[cu/32]>>(cu%32)&1 == 0
	}
	if q.noCUs {
		p.violate(emptyCUMask, "the mask for %v has none of its %d compute units", q, g.cus)
	}
	q.engine.remap()
	p.m.wake()
	return nil
}

// allocQueueGWS answers for pqm_set_gws. On each GPU, one queue of a process may have it.
func (p *Process) allocQueueGWS(a *ioctl.AllocQueueGWSArgs) error {
	q := p.queues.items[a.QueueID]
	switch {
	case q == nil:
		return syscall.EINVAL
	case q.vm.gpu.Properties["num_gws"] == 0:
		return syscall.ENODEV
	}
	a.FirstGWS = 0
	taken := slices.ContainsFunc(p.m.queues, func(o *queue) bool { return o.vm == q.vm && o.gws != nil })
	switch {
	case a.NumGWS != 0 && taken:
		return syscall.EBUSY
	case a.NumGWS != 0:
		q.gws = new(isa.GWS)
	case !taken:
		return syscall.EINVAL
	default:
		q.gws = nil
	}
	return nil
}

func (p *Process) getQueueWaveState(a *ioctl.GetQueueWaveStateArgs) error {
	q := p.queues.items[a.QueueID]
	switch {
	case q == nil:
		return syscall.EFAULT
	case q.sdmaSlot != nil || q.active && !q.vm.evicted:
		return syscall.EINVAL
	}
	a.CtlStackUsedSize, a.SaveAreaUsedSize = 0, 0 // waves are never saved
	return nil
}
