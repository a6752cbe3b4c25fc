package machine

import (
	"time"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// The PM4 commands that write memory, wait for it, and flush its caches.

// A cacheControl places what a command can do to the caches in one of its dwords.
type cacheControl struct {
	dword                               int
	instructions, writeBack, invalidate uint32
}

var (
	acquireGFX9  = cacheControl{1, 1 << 29, 1 << 18, 1 << 23} // CP_COHER_CNTL
	acquireGFX10 = cacheControl{7, 3 << 0, 1 << 15, 1 << 14}  // GCR_CNTL
	releaseGFX9  = cacheControl{1, 0, 1 << 15, 1 << 17}
	releaseGFX10 = cacheControl{1, 0, 1 << 21, 1 << 20}
)

// flush acts on the caches. They are tracked as one, which the last XCC stands for.
func (p *pm4Processor) flush(c dwords, layout cacheControl) {
	if p.top().active()&p.xccs.last() == 0 {
		return
	}
	control := c.dword(layout.dword)
	if control&layout.instructions != 0 {
		p.vm.invalidateCode()
	}
	if control&layout.writeBack != 0 {
		p.vm.release()
	}
	if control&layout.invalidate != 0 {
		p.vm.acquire()
	}
}

func (p *pm4Processor) acquireMem(c dwords) error {
	size, layout := 8, acquireGFX10
	if p.vm.gpu.major < 10 {
		size, layout = 7, acquireGFX9
	}
	if c.count() != size {
		return hangf(badPM4, "ACQUIRE_MEM has %d dwords, and %s takes %d", c.count(), p.vm.gpu.Target, size)
	}
	p.flush(c, layout)
	return nil
}

// releaseMem comes after all earlier work: it flushes, writes and interrupts.
func (p *pm4Processor) releaseMem(c dwords) error {
	const (
		noData, lowData, allData, gpuClock, systemClock = 0, 1, 2, 3, 4
		noInterrupt, onlyInterrupt, afterWrite, confirm = 0, 1, 2, 3
	)
	v, layout := p.vm, releaseGFX10
	if v.gpu.major < 10 {
		layout = releaseGFX9
	}
	p.flush(c, layout)

	var data []byte
	dataSelect, interruptSelect := c.bits(2, 29, 3), c.bits(2, 24, 3)
	switch dataSelect {
	case noData:
	case lowData:
		data = c[20:24]
	case allData:
		data = c[20:28]
	case gpuClock:
		data = le.AppendUint64(nil, v.p.m.ticks(v.gpu))
	case systemClock:
		data = le.AppendUint64(nil, uint64(time.Since(v.p.m.boot)))
	default:
		return hangf(unsupported, "the simulator does not implement RELEASE_MEM with DATA_SEL %d", dataSelect)
	}
	if len(data) > 0 {
		if err := p.store(c.qword(3), uint64(len(data)), data); err != nil {
			return err
		}
	}
	switch interruptSelect {
	case noInterrupt, confirm:
	case onlyInterrupt, afterWrite:
		v.driver.interrupt(p.queue, c.dword(7))
	default:
		return hangf(unsupported, "the simulator does not implement RELEASE_MEM with INT_SEL %d", interruptSelect)
	}
	return nil
}

func (p *pm4Processor) writeData(c dwords) error {
	const throughL2, toMemory = 2, 5
	if dst := c.bits(1, 8, 4); dst != toMemory && dst != throughL2 {
		return hangf(unsupported, "the simulator implements WRITE_DATA only to memory")
	}
	data := c[16:]
	if oneAddress := c.bits(1, 16, 1) != 0; oneAddress {
		data = data[len(data)-4:]
	}
	return p.store(c.qword(2), 4, data)
}

// store writes what the host may be polling.
func (p *pm4Processor) store(addr, alignment uint64, data []byte) error {
	if addr%alignment != 0 {
		return hangf(badPM4, "the address %#x is not %d-byte aligned", addr, alignment)
	}
	if err := p.vm.store(addr, data); err != nil {
		return err
	}
	return p.vm.pieces(spanOf(addr, uint64(len(data))), isa.Write, func(b *buffer, part span, _ []byte) error {
		b.noteVisible(part)
		return nil
	})
}

// waitRegMem compares 32 bits of memory. Writing one register and waiting for
// another is the HDP flush.
func (p *pm4Processor) waitRegMem(c dwords) (bool, error) {
	const writeAndWait = 1
	function, memory, operation := c.bits(1, 0, 3), c.bits(1, 4, 2) != 0, c.bits(1, 6, 2)
	switch {
	case !memory && operation == writeAndWait:
		return true, nil
	case !memory || operation == writeAndWait:
		return false, hangf(unsupported, "the simulator implements WAIT_REG_MEM only for memory and the HDP flush")
	case c.qword(2)%4 != 0:
		return false, hangf(badPM4, "WAIT_REG_MEM has the unaligned address %#x", c.qword(2))
	case function == noComparison:
		return false, hangf(badPM4, "WAIT_REG_MEM has the reserved function %d", function)
	}
	value, err := p.vm.load32(c.qword(2))
	return compare(function, value&c.dword(5), c.dword(4)), err
}

// eventWrite serves the events that wait for dispatches, which have all ended.
func (p *pm4Processor) eventWrite(c dwords) error {
	const partialFlush = 7 // CS_PARTIAL_FLUSH
	if event := c.bits(1, 0, 6); event != partialFlush {
		return hangf(unsupported, "the simulator does not implement EVENT_WRITE of the event %#x", event)
	}
	return nil
}
