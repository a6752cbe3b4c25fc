package kfd

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/lifetime"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A QueueType says which engine runs a queue, and so which packets it takes.
type QueueType uint32

// The queue types.
const (
	AQL  QueueType = ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL // launches kernels
	SDMA QueueType = ioctl.KFD_IOC_QUEUE_TYPE_SDMA        // copies, on any engine but those for xGMI
	// SDMAXGMI copies on any of the engines that serve a GPU's xGMI links.
	SDMAXGMI QueueType = ioctl.KFD_IOC_QUEUE_TYPE_SDMA_XGMI
	// SDMAByEngine copies on the engine that [QueueConfig.Engine] names. It needs KFD
	// 1.17.
	SDMAByEngine QueueType = ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID
	// PM4 is a compute queue of the command processor's own packets. On a GPU of several
	// compute dies (XCCs), it runs only on the first. The kernel's number for this type
	// is 0. The constant differs, so that a QueueConfig that names no type is refused.
	PM4 QueueType = 1 << 16
)

// number returns the queue_type of CREATE_QUEUE.
func (t QueueType) number() uint32 {
	if t == PM4 {
		return ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE
	}
	return uint32(t)
}

func (t QueueType) isCompute() bool { return t == AQL || t == PM4 }

// String returns "AQL", "PM4" or "SDMA".
func (t QueueType) String() string {
	switch t {
	case AQL:
		return "AQL"
	case PM4:
		return "PM4"
	case SDMA, SDMAXGMI, SDMAByEngine:
		return "SDMA"
	}
	return fmt.Sprintf("QueueType(%d)", uint32(t))
}

func (t QueueType) withArticle() string {
	if t == PM4 {
		return "a PM4"
	}
	return "an " + t.String()
}

// A Priority ranks a queue among those that compete for a GPU.
type Priority int

// The priorities, which are those of ROCr.
const (
	LowPriority Priority = iota - 1
	NormalPriority
	HighPriority
)

const (
	eopSize       = 4096
	doorbellSize  = 8
	doorbellsSize = 0x2000
	anySDMAEngine = 0xffffffff
)

// A QueueConfig describes a queue. The caller allocates and initializes Ring and
// Pointers before it makes the queue, and frees them only after it has closed the
// queue. Package hsa/queue does all of that.
type QueueConfig struct {
	Type     QueueType
	Priority Priority // for AQL and PM4; an SDMA queue has the highest, as in ROCr
	Engine   int      // for SDMAByEngine
	// Ring is a whole allocation of [Host] memory whose size is a power of two.
	Ring *Memory
	// Pointers is one page of this GPU's [Host] memory. It holds the 64-bit
	// write and read pointers at these offsets.
	Pointers                *Memory
	WriteOffset, ReadOffset int
	// ErrorPayload is the address of 64 bits in which the kernel reports a compute
	// queue's exceptions. For the exception with code n, it sets bit n-1 and then sets
	// ErrorEvent. Both fields may be zero.
	ErrorPayload uint64
	ErrorEvent   *Event

	_ [0]func() // not comparable, so that a field of any type can be added
}

// A Queue is a ring that the GPU's scheduler runs. It comes from [GPU.NewQueue], and
// the zero value is not usable. Its [Process] owns it until [Queue.Close]. It is
// safe for concurrent use, except for [Queue.Ring].
type Queue struct {
	gpu          *GPU
	kind         QueueType
	id           uint32
	doorbellID   int
	writePointer *uint64
	doorbell     *uint64
	buffers      []*Memory // the end-of-pipe buffer and the context-save area
	warning      string
	live         atomic.Bool // it is among the process's queues
	onDestroy    func()      // may be nil
}

// NewQueue hands a ring to the GPU. The error matches ENOMEM if the GPU has no SDMA
// queue left, and ENOSPC if the process has too many queues.
func (g *GPU) NewQueue(c QueueConfig) (*Queue, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.p.unlock()
	q := &Queue{gpu: g, kind: c.Type}
	err := c.check()
	if err == nil {
		err = g.Err() // a queue made after a fault would never run
	}
	if err == nil {
		err = q.create(c)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create %s queue on %v: %w", c.Type.withArticle(), g.node, err), q.destroy())
	}
	return q, nil
}

func (c QueueConfig) check() error {
	inPage := func(offset int) bool { return offset >= 0 && offset < pageSize && offset%8 == 0 }
	switch {
	case !c.Type.isCompute() && c.Type != SDMA && c.Type != SDMAXGMI && c.Type != SDMAByEngine:
		return errors.New("the type must be AQL, PM4, SDMA, SDMAXGMI or SDMAByEngine")
	case c.Priority < LowPriority || c.Priority > HighPriority:
		return fmt.Errorf("priority %d is none of LowPriority, NormalPriority and HighPriority", c.Priority)
	case c.Ring == nil || !c.Ring.allocated || c.Ring.size&(c.Ring.size-1) != 0 || uint64(c.Ring.size) > 1<<31:
		return errors.New("the ring must be live memory whose size is a power of two, 2 GiB at most")
	case c.Pointers == nil || !c.Pointers.allocated || c.Pointers.cpuAddr != c.Pointers.addr || c.Pointers.size != pageSize:
		return errors.New("the pointers must lie in host memory of exactly one page")
	case c.Pointers.flags&ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT == 0: // on gfx11, Linux 6.1 takes VRAM, and then fails to restore it
		return errors.New("the pointers must lie in host memory, not in VRAM")
	case !inPage(c.WriteOffset) || !inPage(c.ReadOffset) || c.WriteOffset == c.ReadOffset:
		return fmt.Errorf("pointer offsets %d and %d must be different multiples of 8 inside the page", c.WriteOffset, c.ReadOffset)
	}
	return nil
}

func (q *Queue) create(c QueueConfig) (err error) {
	g := q.gpu
	args := ioctl.CreateQueueArgs{
		GPUID:               g.node.GPUID,
		QueueType:           c.Type.number(),
		QueuePercentage:     ioctl.KFD_MAX_QUEUE_PERCENTAGE,
		QueuePriority:       [...]uint32{0, 7, 11}[c.Priority-LowPriority],
		RingBaseAddress:     c.Ring.Addr(),
		RingSize:            uint32(c.Ring.size),
		WritePointerAddress: c.Pointers.Addr() + uint64(c.WriteOffset),
		ReadPointerAddress:  c.Pointers.Addr() + uint64(c.ReadOffset),
	}
	g.health.hadQueue.Store(true)
	if c.Type.isCompute() {
		err = q.createCompute(c, &args)
	} else {
		args.SDMAEngineID, args.QueuePriority = anySDMAEngine, ioctl.KFD_MAX_QUEUE_PRIORITY
		if c.Type == SDMAByEngine {
			args.SDMAEngineID = uint32(c.Engine)
		}
		err = call(g.p, ioctl.AMDKFD_IOC_CREATE_QUEUE, &args)
	}
	if err != nil {
		return err
	}
	q.id = args.QueueID
	q.doorbellID = int(args.DoorbellOffset % doorbellsSize / doorbellSize)
	g.p.queues[q] = struct{}{}
	if c.Type == AQL {
		g.space.noteQueue(q.doorbellID, args.ReadPointerAddress-readPointerOffset)
	}
	q.live.Store(true)
	q.writePointer = rawmem.At[uint64](uintptr(args.WritePointerAddress))
	q.doorbell, err = g.doorbell(args.DoorbellOffset)
	return err
}

func (q *Queue) createCompute(c QueueConfig, args *ioctl.CreateQueueArgs) error {
	g := q.gpu
	if c.Type == PM4 || !g.target.Family.NoEOP { // as in libhsakmt's hsaKmtCreateQueue
		eop, err := g.alloc(eopSize, endOfPipe)
		if err != nil {
			return err
		}
		q.buffers = append(q.buffers, eop)
		args.EOPBufferAddress, args.EOPBufferSize = eop.Addr(), eopSize
	}
	layouts := saveLayouts(g.node.Node, g.target)
	for i, l := range layouts {
		area, err := g.alloc(l.total(), saveArea)
		if err != nil {
			return err
		}
		l.writeHeaders(area.Bytes(), c.ErrorPayload, c.ErrorEvent)
		args.CtxSaveRestoreAddress, args.CtxSaveRestoreSize, args.CtlStackSize = area.Addr(), uint32(l.context), uint32(l.controlStack)
		err = call(g.p, ioctl.AMDKFD_IOC_CREATE_QUEUE, args)
		if err == nil {
			q.buffers = append(q.buffers, area)
			break
		}
		if err := area.free(); err != nil {
			return err
		}
		if !errors.Is(err, syscall.EINVAL) {
			return err
		}
		if i == len(layouts)-1 {
			return fmt.Errorf("%w (the kernel may want other context-save sizes than those tried: %v; the page size is %d; please report this with the output of kfdinfo -save)", err, layouts, pageSize)
		}
		q.warning = fmt.Sprintf("this kernel demands a context-save area that is too small for %v, so preemption may corrupt or hang a kernel; %s", g.node.Target, g.p.saveAreaCure())
	}
	return nil
}

func (p *Process) saveAreaCure() string {
	if feature.PortOf(p.driver) != nil {
		return "correct kfd_get_vgpr_size_per_cu in the port's kfd_queue.c"
	}
	return "update to a kernel from 2026 or later"
}

// doorbell maps the GPU's doorbells on first use, and returns one of them.
func (g *GPU) doorbell(offset uint64) (*uint64, error) {
	size := uintptr(max(doorbellsSize, pageSize))
	within := offset & uint64(size-1)
	if g.space.doorbells == 0 {
		if err := mmio.GuardDoorbells(); err != nil {
			return nil, fmt.Errorf("guard the doorbells against a reset: %w", err)
		}
		addr, err := g.p.driver.Reserve(size)
		if err != nil {
			return nil, fmt.Errorf("reserve addresses for the doorbells: %w", err)
		}
		if err := g.p.mmap(addr, size, g.p.k.fd, offset-within); err != nil {
			return nil, errors.Join(fmt.Errorf("mmap the doorbells: %w", err), g.p.driver.Munmap(addr, size))
		}
		g.space.doorbells = addr
	}
	return rawmem.At[uint64](g.space.doorbells + uintptr(within)), nil
}

// ID returns the queue_id that raw ioctls take. Release the queue with Close, never
// with a raw DESTROY_QUEUE. Once the queue or its Process is closed, the kernel
// gives the number to another queue.
func (q *Queue) ID() uint32 {
	if q.isNil() {
		return 0
	}
	return q.id
}

// Warning describes a defect of the kernel that affects the queue, or is empty.
func (q *Queue) Warning() string {
	if q.isNil() {
		return ""
	}
	return q.warning
}

// DoorbellID returns the number of the queue's doorbell among the process's on
// that GPU. For an SDMA queue it follows from the engine that the kernel chose.
func (q *Queue) DoorbellID() int {
	if q.isNil() {
		return 0
	}
	return q.doorbellID
}

// Ring stores the write pointer and then rings the doorbell, both after every
// earlier store. For an AQL queue, doorbell must be writePointer-1. For an SDMA or
// PM4 queue, it must equal writePointer. Calls must not overlap each other or Close,
// and after Close they do nothing. If a reset has taken the doorbell away, [GPU.Err]
// returns a [*Reset] from then on. For speed, it does not test for a nil or zero
// queue.
func (q *Queue) Ring(writePointer, doorbell uint64) {
	rung := mmio.Ring(q.writePointer, writePointer, q.doorbell, doorbell)
	if !rung {
		q.gpu.recordLostDoorbell()
	}
}

// SetCUMask confines the queue to some compute units: bit i%32 of mask[i/32] allows
// unit i. From gfx10 on, units 2k and 2k+1 must be chosen together.
func (q *Queue) SetCUMask(mask []uint32) error {
	if q.isNil() {
		return errNilQueue
	}
	const evenBits = 0x55555555
	node := q.gpu.node
	mask = slices.Clone(mask)
	usable := false
	for i, word := range mask {
		if q.gpu.target.Family.PairedCUs && word&evenBits != word>>1&evenBits {
			return fmt.Errorf("CU mask word %d, %#08x, splits a pair: on %v, compute units 2k and 2k+1 must be chosen together", i, word, node)
		}
		exist := min(max(node.ComputeUnits-32*i, 0), 32)
		usable = usable || uint64(word)&(1<<exist-1) != 0
	}
	if !usable {
		return fmt.Errorf("the CU mask allows none of the %d compute units of %v, so the queue would never run", node.ComputeUnits, node)
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	return q.ifLive(func() error {
		return call(q.gpu.p, ioctl.AMDKFD_IOC_SET_CU_MASK, &ioctl.SetCUMaskArgs{QueueID: q.id, NumCUMask: uint32(32 * len(mask)), CUMaskPtr: pinned(&pin, &mask[0])})
	})
}

// Close takes the queue off the GPU. It does not wait: pending work is dropped.
func (q *Queue) Close() error { return q.ifLive(q.destroy) }

// Destroyed reports whether the queue is off the GPU, as it may be after a Close
// that failed. If it is not, Close can be tried again. It never waits.
func (q *Queue) Destroyed() bool { return q == nil || !q.live.Load() }

// ifLive keeps a stale id, which may be another queue's by now, from the kernel.
func (q *Queue) ifLive(f func() error) error {
	if q.isNil() {
		return errNilQueue
	}
	p := q.gpu.p
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	if _, ok := p.queues[q]; !ok {
		return fmt.Errorf("queue: %w", ErrClosed)
	}
	return f()
}

func (q *Queue) destroy() (err error) {
	const linuxETIME = syscall.Errno(62)
	p := q.gpu.p
	if _, ok := p.queues[q]; ok {
		err = call(p, ioctl.AMDKFD_IOC_DESTROY_QUEUE, &ioctl.DestroyQueueArgs{QueueID: q.id})
		// After a failed preemption or a reset, the queue is gone all the same.
		if err != nil && !errors.Is(err, linuxETIME) && !errors.Is(err, syscall.ETIMEDOUT) && !errors.Is(err, syscall.EIO) {
			return err
		}
		delete(p.queues, q)
		q.gpu.space.noteQueue(q.doorbellID, 0)
		q.live.Store(false)
		q.detach()
	}
	for _, m := range q.buffers {
		err = errors.Join(err, m.free())
	}
	q.buffers = nil
	return err
}

// detach makes later calls harmless at no cost to earlier ones. The pointer's page
// may soon be unmapped, and the doorbell another queue's.
func (q *Queue) detach() {
	q.writePointer, q.doorbell = new(uint64), new(uint64)
	if q.onDestroy != nil {
		q.onDestroy()
	}
}

func init() {
	lifetime.OnDestroy = func(queue any, f func()) { queue.(*Queue).onDestroy = f }
}
