package hsa

import (
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/work"
)

// pinned keeps a concurrent Free from taking effect during an operation of the
// device on a buffer.
func (d *Device) pinned(a *mem.Allocation, operation func() error) error {
	switch {
	case a == nil:
		return errNilBuffer
	case work.SystemOf(a) != d.rt.work:
		return invalid("the buffer belongs to another runtime")
	}
	alive := a.Pin()
	if !alive {
		return work.ErrBufferFreed
	}
	defer d.rt.work.Unpin(a)
	return operation()
}

// reach checks that the device's kernels can work on a pinned buffer directly.
// Host memory shares itself.
func (d *Device) reach(limit work.Limit, a *mem.Allocation) error {
	switch {
	case a.Admits(mem.Guest{GPU: d.work.Memory(), Invited: true}):
		return nil
	case a.Host():
		return d.invite(limit, a)
	}
	owner := d.rt.work.OwnerOf(a.GPU())
	if !d.work.Memory().CanAccess(a.GPU()) {
		return invalid("the buffer is on %v, whose memory %v cannot reach: use a stream of the buffer's GPU, or copy it with CopyFrom", owner, d)
	}
	return invalid("the buffer is on %v, not %v: call its Share method first, use a stream of the buffer's GPU, or copy it with CopyFrom", owner, d)
}

// invite lets the device's kernels use a pinned buffer.
func (d *Device) invite(limit work.Limit, a *mem.Allocation) error {
	err := d.work.Admit(limit, a, true)
	if errors.Is(err, ErrNoPeerAccess) {
		return fmt.Errorf("%v cannot reach the memory of %v: %w", d, d.rt.work.OwnerOf(a.GPU()), err)
	}
	return err
}
