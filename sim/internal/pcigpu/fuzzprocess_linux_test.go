package pcigpu_test

import (
	"time"
)

// A mishap is a short-lived process of a vandal's. A queue stops for good at its
// first mistake, so each has one new queue, with sound work and one thing spoilt.
type mishap struct {
	*vandal
	p                  *process
	q                  *queue
	data, buffer, code mapping // buffer is for PM4 commands
	done, open         mapping // signals that hold 1 and 0
	scratch            mapping
}

func (v *vandal) haveMishap(pasid uint32) *queue {
	p := v.newProcess(pasid)
	m := &mishap{vandal: v, p: p, data: p.alloc(4), buffer: p.alloc(1), done: p.signal(), open: p.signal(), scratch: p.alloc(2)}
	m.open.u64(8).Store(0)
	m.code = p.load(pick(v, storeSeven, storeSeven, storeSeven, countForEver, trap, sendMessage))
	p.trapData.put(0, words(p.load(sendMessage).va+codeOffset))
	m.q = pick(v, m.newAQLQueue, p.pm4Queue, p.sdmaQueue)()
	packets := make([][]uint32, 1+v.IntN(4))
	for i := range packets {
		packets[i] = m.packet()
	}

	if v.IntN(2) == 0 {
		v.spoil(pick(v, packets...))
	} else {
		m.spoilSomething()
	}
	v.run(m.q)
	for _, packet := range packets {
		m.q.send(packet)
	}
	m.linger()
	if v.IntN(4) == 0 { // a change under a queue that may be at work
		m.spoilSomething()
		v.flush(p)
		v.run(m.q)
		m.q.send(m.packet())
		m.linger()
	}
	return m.q
}

// linger gives the engines time for a queue, which may have stopped.
func (m *mishap) linger() {
	pointers := m.q.pointers
	for range 4 {
		time.Sleep(20 * time.Microsecond)
		if pointers.u64(readIndex).Load() == pointers.u64(writeIndex).Load() {
			return
		}
	}
}

func (m *mishap) spoilSomething() {
	switch m.IntN(8) {
	case 0:
		m.spoilMemory(m.q.mqd, pick(m.vandal, 0, 136, 171), 11)
	case 1:
		m.spoilMemory(m.q.pointers.block, 0, 52)
	case 2:
		m.spoilMemory(pick(m.vandal, m.done, m.open, m.p.trapData).block, 0, 8)
	case 3:
		m.spoilMemory(m.buffer.block, 0, 32)
	case 4:
		m.spoilMemory(m.code.block, 0, 16)
	case 5:
		m.spoilMemory(m.code.block, codeOffset/4, 6)
	default:
		m.spoilEntry(m.p, pick(m.vandal, m.data, m.code, m.buffer, m.done, m.q.ring, m.q.pointers).va)
	}
}

// spoilEntry spoils one of the entries of the page table that lead to an address.
func (v *vandal) spoilEntry(p *process, va uint64) {
	shift := pick[uint64](v, 12, 12, 21, 30, 39)
	v.spoilMemory(p.tables[[2]uint64{shift, va >> (shift + 9)}], 2*int(va>>shift%512), 2)
}

// newAQLQueue may give the queue a signal for its errors, timestamps, and scratch for a wave.
func (m *mishap) newAQLQueue() *queue {
	q := m.p.aqlQueue()
	q.pointers.put(192/4, words(pick(m.vandal, 0, m.p.signal().va)))
	q.pointers.put(180/4, words(2|pick(m.vandal, 0, 1<<3, 1<<4)))
	if m.IntN(2) == 0 {
		q.pointers.put(140/4, words(4<<12|1, 0, m.swizzle(), 0, 0, m.scratch.va, uint64(0), 16))
	}
	return q
}

func (m *mishap) swizzle() uint32 {
	if m.chip.MES {
		return 1 << 30
	}
	return 1 << 31
}

func (m *mishap) packet() []uint32 {
	switch {
	case m.q.engine != 0:
		return m.sdmaPacket()
	case !m.q.isPM4:
		return m.aqlPacket()
	case m.IntN(3) == 0:
		return m.jump()
	}
	return m.pm4Commands()
}

func (m *mishap) aqlPacket() []uint32 {
	done, open := m.done.va, m.open.va
	switch m.IntN(8) {
	case 0:
		return words(systemFences|pick(m.vandal, 3, 5), 0, open, pick(m.vandal, 0, 0, done), make([]uint32, 8), done)
	case 1: // a barrier for a value
		return words(2<<16|systemFences, 0, open, uint64(0), ^uint64(0), m.IntN(4), make([]uint32, 5), done)
	case 2, 3:
		return words(1<<16|systemFences, m.jump(), 0xa, make([]uint32, 8), done)
	}
	packet := dispatch(m.code, m.data.va, done)
	copy(packet[1:], words(1<<16|pick(m.vandal, 1, 64, 100), 1, pick(m.vandal, 1, 200), 1, 1, pick(m.vandal, 0, 0, 16), pick(m.vandal, 0, 256)))
	return packet
}

// jump fills the buffer, unless an earlier packet has. Its commands may lead to more.
func (m *mishap) jump() []uint32 {
	const dwords, inner, isValid, chained = 128, 512, 1 << 23, 1 << 20
	filled := func(commands ...any) []uint32 {
		w := words(commands...)
		return words(w, pm4(0x10, make([]uint32, dwords-len(w)-1)))
	}
	if m.buffer.u32(0).Load() == 0 {
		onward := pm4(0x3f, m.buffer.va+pick[uint64](m.vandal, 4*inner, 4*inner, 0), isValid|pick(m.vandal, 0, chained)|dwords)
		m.buffer.put(0, filled(m.pm4Commands(), pick(m.vandal, nil, onward, pm4(0x23, m.IntN(2)<<24|8)), m.pm4Commands()))
		m.buffer.put(inner, filled(m.pm4Commands()))
	}
	return pm4(0x3f, m.buffer.va, isValid|dwords)
}

func (m *mishap) pm4Commands() []uint32 {
	data, acquire := m.data.va, pm4(0x58, 1<<29|1<<23|1<<18, make([]uint32, 5))
	if m.chip.MES {
		acquire = pm4(0x58, make([]uint32, 6), 3<<14|1)
	}
	kernel := words(
		pm4(0x76, 0x207, 1<<16|64, 1, 1), pm4(0x76, 0x20c, (m.code.va+codeOffset)>>8), pm4(0x76, 0x210, m.scratch.va>>8, 0, 2<<1|m.IntN(2)),
		pm4(0x76, 0x218, 4<<12|1), pm4(0x76, 0x240, data), pm4(0x15, 2, 1, 1, 1|pick(m.vandal, 0, 2, 4, 1<<5, 1<<15)))
	return pick(m.vandal, kernel, kernel, acquire,
		pm4(0x37, 5<<8|m.IntN(2)<<16, data+page-4, 1, 2), pm4(0x3c, 0x10|m.IntN(4), m.open.va+8, 0, 1, 0), pm4(0x3c, 0x43, 0, 0, 0, 0, 0),
		pm4(0x46, 7), pm4(0x49, 1<<15, m.IntN(5)<<29|m.IntN(4)<<24, data, data, eventID))
}

func (m *mishap) sdmaPacket() []uint32 {
	data := m.data.va
	return pick(m.vandal,
		words(2<<16, 0, 0), words(1, page, 0, data, data+2*page), words(1<<27|1, 99, 0, data, data+page, data+2*page),
		words(0x401, data, 0, 63<<13, 0, data+page, 0, 63<<13, 0, 7<<16|7, 0), words(2, data, 99, make([]uint32, 100)),
		words(3<<16|5, data, 1), words(6, eventID), words(1<<31|m.IntN(4)<<28|8, m.open.va+8, 0, 1, 0xfff<<16),
		words(47<<25|10, data, uint64(1), uint64(0), 0), words(pick(m.vandal, 0, 2)<<30|11, data, 7, 2*page-1),
		words(0x20d, data), words(0x111, 0, 0, 0, 0))
}
