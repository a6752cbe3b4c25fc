package pcigpu

import "errors"

// A budget bounds the work for one doorbell of the kernel's. Buffers that call
// each other could otherwise keep the device busy for years.
type budget struct {
	steps uint64 // left, in the units of the costs below
	bytes uint64 // left to copy or fill
	done  <-chan struct{}
	err   error // why nothing more may be spent
}

// What work costs, roughly by its time.
const (
	costOfDword  = 1
	costOfVisit  = 8 // to each queue or process, in a loop over all
	costOfPacket = 16
	costOfQueues = 512 // of anything that calls the engines

	// maxSteps is many times what the fullest run list or page table needs.
	maxSteps = 1 << 24
)

var (
	errTooMuchWork = errors.New("one doorbell asks for more work than a driver has reason to, and the rest was dropped")
	errDone        = errors.New("the device is being closed")
)

func (d *Device) newBudget() *budget {
	const systemMemory = 1 << 30 // the kernel moves it through a window, in many submissions
	return &budget{steps: maxSteps, bytes: 2*uint64(len(d.memory.vram.Bytes())) + systemMemory, done: d.done}
}

func (b *budget) spend(steps uint64) error { return b.take(&b.steps, steps) }
func (b *budget) move(bytes uint64) error  { return b.take(&b.bytes, bytes) }

func (b *budget) take(left *uint64, n uint64) error {
	select {
	case <-b.done:
		b.err = errDone
	default:
	}
	if b.err == nil && n > *left {
		b.err = errTooMuchWork
	}
	if b.err == nil {
		*left -= n
	}
	return b.err
}
