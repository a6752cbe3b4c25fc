package check

import (
	"errors"
	"fmt"
	"syscall"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// noDoorbells is a Driver that stops a new queue before its doorbell is mapped.
type noDoorbells struct {
	ioctl.Driver
	// refusedLayout is set once CREATE_QUEUE has given EINVAL. Package kfd then
	// tries the smaller context-save area of older kernels.
	refusedLayout bool
}

func (d *noDoorbells) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	err := d.Driver.Ioctl(fd, req, arg)
	if req == ioctl.AMDKFD_IOC_CREATE_QUEUE && errors.Is(err, syscall.EINVAL) {
		d.refusedLayout = true
	}
	return err
}

var errNoDoorbells = errors.New("the doorbells are left to the next probe")

func (d *noDoorbells) Mmap(addr, size uintptr, fd int, offset uint64) error {
	if onKFD(offset) {
		return errNoDoorbells
	}
	return d.Driver.Mmap(addr, size, fd, offset)
}

func probeQueue(r *rig) error {
	d := &noDoorbells{Driver: r.driver}
	if err := r.acquireOn(d); err != nil {
		return err
	}
	_, err := r.newQueue()
	_, refused := errors.AsType[*ioctl.Error](err) // as DESTROY_QUEUE may be, after the stop
	if !refused && (errors.Is(err, errNoDoorbells) || errors.Is(err, queue.ErrStalled)) {
		if d.refusedLayout {
			r.notef("this kernel demands a context-save area that is too small for %v, so preemption may corrupt or hang a kernel; see kfd_get_vgpr_size_per_cu in kfd_queue.c", r.gpu.Info().Target)
		}
		return nil
	}
	return err
}

func probeDoorbell(r *rig) error {
	q, err := r.newQueue()
	if stall, ok := errors.AsType[*queue.StallError](err); ok && stall.Read >= stall.Write {
		return nil // the packet was fetched, and completing it is the next probe's matter
	}
	if err == nil {
		r.note = q.Warning()
	}
	return err
}

func probeBarrier(r *rig) error {
	q, err := r.newQueue()
	if err != nil {
		return err
	}
	for i := range 3 * r.queueConfig().Packets / 2 {
		s, err := r.signals.New(1)
		if err != nil {
			return err
		}
		if err := q.Submit(r.ctx, aql.Barrier{Header: aql.SystemFence, Signal: s.Handle()}.Packet()); err != nil {
			return err
		}
		if err := r.await(q, s, fmt.Sprint("barrier packet ", i)); err != nil {
			return err
		}
	}
	return nil
}

// newEvent makes an event and sees that it does not wake anyone unasked.
func (r *rig) newEvent() (*kfd.Event, error) {
	e, err := r.gpu.NewEvent()
	if err != nil {
		return nil, err
	}
	return e, expectTimeout(e, "that nobody has set")
}

func expectTimeout(e *kfd.Event, which string) error {
	woken, err := e.Wait(time.Millisecond)
	if err == nil && woken {
		err = errors.New("a wait completed on an event " + which)
	}
	return err
}

// awaitEvent waits in slices, since a wait in the kernel cannot be cancelled.
func (r *rig) awaitEvent(e *kfd.Event) error {
	for r.ctx.Err() == nil {
		if woken, err := e.Wait(50 * time.Millisecond); woken || err != nil {
			return errors.Join(err, r.gpu.Err())
		}
	}
	return r.ctx.Err()
}

func probeEvents(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	e, err := r.newEvent()
	if err != nil {
		return err
	}
	if err := e.Set(); err != nil {
		return err
	}
	if err := r.awaitEvent(e); err != nil {
		return fmt.Errorf("wait after SET_EVENT: %w", err)
	}
	return expectTimeout(e, "that should have reset itself")
}

// probeInterrupt builds its own signal: a pool's waits also poll, so they
// would hide a lost interrupt.
func probeInterrupt(r *rig) error {
	const kind, value, mailbox, eventID = 0, 1, 2, 3 // the words of amd_signal_t
	q, err := r.newQueue()
	if err != nil {
		return err
	}
	e, err := r.newEvent()
	if err != nil {
		return err
	}
	m, err := r.gpu.Alloc(1, kfd.Host)
	if err != nil {
		return err
	}
	s := rawmem.At[[8]uint64](uintptr(m.Addr()))
	*s = [8]uint64{kind: 1, value: 1, mailbox: e.Mailbox(), eventID: uint64(e.ID())}
	if err := q.Submit(r.ctx, aql.Barrier{Header: aql.SystemFence, Signal: m.Addr()}.Packet()); err != nil {
		return err
	}
	err = r.awaitEvent(e)
	switch left := mmio.Load64(&s[value]); {
	case err != nil:
		return fmt.Errorf("event %d was never set (the signal is %d, its mailbox %#x): %w", e.ID(), left, mmio.Load64(rawmem.At[uint64](uintptr(e.Mailbox()))), err)
	case left != 0:
		return fmt.Errorf("event %d was set while its signal was still %d", e.ID(), left)
	}
	return nil
}

func probeSDMA(r *rig) error {
	const words = 16<<10 + 3
	if err := r.acquire(); err != nil {
		return err
	}
	in, inAddr, err := r.hostWords(words)
	if err != nil {
		return err
	}
	out, outAddr, err := r.hostWords(words)
	if err != nil {
		return err
	}
	device, err := r.gpu.Alloc(4*words, kfd.Device)
	if err != nil {
		return err
	}
	q, err := queue.NewSDMA(r.ctx, r.gpu, r.signals, r.queueConfig())
	if errors.Is(err, errors.ErrUnsupported) && r.chip().NoSDMA {
		return skip("ROCr and gokfd use no copy engine on this chip")
	}
	if err != nil {
		return err
	}
	r.later(q.Close)
	fill(in, pattern)
	clear(out)
	if err := r.copyWords(q, device.Addr(), inAddr, words); err != nil {
		return err
	}
	if err := r.copyWords(q, outAddr, device.Addr(), words); err != nil {
		return err
	}
	if err := compare("after two copies", out, pattern); err != nil || !r.gpu.Info().LargeBAR {
		return err
	}

	// A runtime that may use SDMA also has the CPU write its code through a large BAR.
	mapped, err := r.gpu.Alloc(4*words, kfd.DeviceMapped)
	if err != nil {
		return err
	}
	r.gpu.Process().Driver().WriteVRAM(mapped.Bytes(), rawmem.Bytes(in))
	clear(out)
	if err := r.copyWords(q, outAddr, mapped.Addr(), words); err != nil {
		return err
	}
	return compare("what the CPU wrote to device memory", out, pattern)
}

// copyWords has an SDMA queue copy, and waits for it.
func (r *rig) copyWords(q *queue.SDMA, dst, src, words uint64) error {
	done, err := r.signals.New(1)
	if err != nil {
		return err
	}
	if err := q.Submit(r.ctx, queue.Copy{Dst: dst, Src: src, Size: 4 * words, Done: done}); err != nil {
		return err
	}
	return r.await(q, done, "the copy")
}
