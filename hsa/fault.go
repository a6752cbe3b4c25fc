package hsa

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A FaultKind says what stopped a device.
type FaultKind int

// The kinds of fault. After a MemoryFault or a Reset only a new process can use
// that GPU. After the others a new [Runtime] can.
const (
	MemoryFault FaultKind = iota + 1 // an access to memory that is not mapped
	Trap                             // a failed assert, a trap or an illegal instruction
	BadPacket                        // the GPU refused a packet
	Reset                            // the driver reset the GPU
)

func (k FaultKind) String() string {
	if names := [...]string{"memory fault", "trap", "bad packet", "reset"}; k >= MemoryFault && k <= Reset {
		return names[k-MemoryFault]
	}
	return fmt.Sprintf("FaultKind(%d)", int(k))
}

// A Fault has stopped a device. Every wait on the device ends with it, and so
// does all later work. Free and Close still work, and so do other devices,
// unless they were waiting for this one.
type Fault struct {
	Kind   FaultKind
	Device *Device
	// Addr is the page that a memory fault touched, and Near places it by the
	// nearest buffer: "0 bytes past the end of a 4096-byte buffer".
	Addr Address
	Near string
	// Kernels names the kernels not known to have finished, oldest first.
	Kernels []string
	// Err is the report from below: a [*kfd.MemoryFault], [*queue.Trap],
	// [*queue.BadPacket] or [*kfd.Reset].
	Err error
}

func (f *Fault) Error() string {
	text := fmt.Sprintf("fault on %v: %v", f.Device, f.Err)
	if f.Near != "" {
		text += ", " + f.Near
	}
	if len(f.Kernels) > 0 {
		text += "; kernels in flight: " + strings.Join(f.Kernels, ", ")
	}
	return text
}

func (f *Fault) Unwrap() error { return f.Err }

// Err returns what has stopped the device, if a call has noticed it yet.
func (d *Device) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// A problem is a failure of dev as a wait's condition finds it. Describing it
// takes locks that a condition may not, so that is left to [Device.fail].
type problem struct {
	dev *Device
	err error
}

func (p *problem) Error() string { return p.err.Error() }

// problem looks for a reason why the device's work will never finish. It also
// answers requests for scratch. visited holds the devices already asked.
func (d *Device) problem(visited []*Device) error {
	if err := d.Err(); err != nil {
		return err
	}
	if err := d.gpu.Err(); err != nil {
		return err
	}
	for _, q := range d.queues.all() {
		if err := q.aql.Err(); err != nil {
			return err
		}
	}
	visited = append(visited, d)
	for _, peer := range d.awaitedPeers() {
		if !slices.Contains(visited, peer) {
			if err := peer.problem(visited); err != nil {
				return &problem{peer, err}
			}
		}
	}
	return nil
}

// dependOn notes that a queue of d waits for another device's fence.
func (d *Device) dependOn(f *fence) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.foreign) == cap(d.foreign) {
		d.foreign = slices.DeleteFunc(d.foreign, (*fence).finished)
	}
	d.foreign = append(d.foreign, f)
}

func (d *Device) awaitedPeers() (peers []*Device) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.foreign = slices.DeleteFunc(d.foreign, (*fence).finished)
	for _, f := range d.foreign {
		if !slices.Contains(peers, f.dev) {
			peers = append(peers, f.dev)
		}
	}
	return peers
}

// poll looks for a failure without waiting, and asks the kernel only now and then.
func (d *Device) poll() error {
	const interval = int64(10 * time.Millisecond)
	if now := time.Now().UnixNano(); uint64(now-d.lastPoll.Load()) > uint64(interval) {
		d.lastPoll.Store(now)
		_ = d.rt.process.PollFaults() // the next query tries again
	}
	if err := d.problem(nil); err != nil {
		return d.fail(err)
	}
	return nil
}

// fail makes cause the device's error, unless it has one, and returns that.
func (d *Device) fail(cause error) error {
	if d.Err() == nil {
		d.failure.CompareAndSwap(nil, new(d.describe(cause)))
	}
	return d.Err()
}

func (d *Device) describe(cause error) error {
	if p, ok := errors.AsType[*problem](cause); ok {
		return fmt.Errorf("%v waits for work that will never finish: %w", d, p.dev.fail(p.err))
	}
	if trap, ok := errors.AsType[*queue.Trap](cause); ok && trap.Code == ioctl.EC_QUEUE_WAVE_MEMORY_VIOLATION {
		cause = d.awaitPageFault(cause)
	}
	f := &Fault{Device: d, Err: cause, Kernels: d.kernelsInFlight()}
	if page, ok := errors.AsType[*kfd.MemoryFault](cause); ok {
		f.Kind, f.Addr, f.Near = MemoryFault, Address(page.Addr), d.rt.locate(d, page.Addr)
	} else if _, ok := errors.AsType[*kfd.Reset](cause); ok {
		f.Kind = Reset
	} else if _, ok := errors.AsType[*queue.Trap](cause); ok {
		f.Kind = Trap
	} else if _, ok := errors.AsType[*queue.BadPacket](cause); ok {
		f.Kind = BadPacket
	} else {
		return fmt.Errorf("%v has stopped: %w", d, cause)
	}
	return f
}

// awaitPageFault gives the kernel's report of a bad access, which has the
// address, a moment to catch up with the wave's.
func (d *Device) awaitPageFault(trap error) error {
	for range 20 {
		if d.rt.process.PollFaults() == nil && d.gpu.Err() != nil {
			return d.gpu.Err()
		}
		time.Sleep(5 * time.Millisecond)
	}
	return trap
}

// kernelsInFlight reads the names back from the rings, so that a launch need
// record nothing.
func (d *Device) kernelsInFlight() (names []string) {
	const most = 8
	for _, q := range d.queues.all() {
		q.mu.Lock()
		q.retire()
		objects := q.aql.KernelObjects(q.retiredIndex)
		q.mu.Unlock()
		for _, object := range objects {
			if name := d.kernelAt(object); name != "" && !slices.Contains(names, name) && len(names) < most {
				names = append(names, name)
			}
		}
	}
	return names
}
