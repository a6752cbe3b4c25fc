package pcigpu_test

// A process has a page table in VRAM.
type process struct {
	k        *kernel
	pasid    uint32
	root     uint64
	tables   map[[2]uint64]block // by level and the address's bits above it
	nextVA   uint64
	trapData mapping
}

// A mapping is a block at an address of a process.
type mapping struct {
	block
	va uint64
}

func (k *kernel) newProcess(pasid uint32) *process {
	p := &process{k: k, pasid: pasid, tables: make(map[[2]uint64]block), nextVA: 0x7e00_0000_0000}
	root := k.vram.alloc(1)
	p.tables[[2]uint64{39, 0}] = root
	p.root = k.carveOut + root.offset | valid
	p.trapData = p.alloc(1)
	return p
}

// setEntry maps a page of 1<<shift bytes, and makes the tables above it.
func (p *process) setEntry(va uint64, shift uint64, entry uint64) {
	const isPage, goesOn = 1 << 54, 1 << 56
	further := p.k.chip.PageTable.TranslateFurther
	if shift > 21 || shift == 21 && !further {
		entry |= isPage
	}
	for ; ; shift += 9 {
		key := [2]uint64{shift, va >> (shift + 9)}
		table, existed := p.tables[key]
		if !existed {
			table = p.k.vram.alloc(1)
			p.tables[key] = table
		}
		table.u64(int(va >> shift % 512 * 8)).Store(entry)
		if existed {
			return
		}
		entry = p.k.carveOut + table.offset | valid
		if shift == 12 && further {
			entry |= goesOn
		}
	}
}

// hostEntry returns the entry of uncached RAM.
func (p *process) hostEntry(bus uint64) uint64 {
	return bus | valid | system | executable | readable | writable | 3<<p.k.chip.PageTable.MemoryTypeShift
}

func (p *process) alloc(pages uint64) mapping {
	m := mapping{p.k.ram.alloc(pages), p.nextVA}
	for i := range pages {
		p.setEntry(m.va+i*page, 12, p.hostEntry(m.bus()+i*page))
	}
	p.nextVA += (pages + 1) * page
	return m
}

const eventID = 42

// signal returns a signal that holds 1, and has a mailbox.
func (p *process) signal() mapping {
	s := p.alloc(1)
	s.put(0, words(uint64(1), uint64(1), s.va+64, eventID))
	return s
}

// The kernels take the address that they write in place of their arguments.
type kernelCode struct{ gfx9, gfx11 []uint32 }

var (
	// v0 = 0; v1 = 7; store v1; end.
	storeSeven = kernelCode{
		[]uint32{0x7e000280, 0x7e020287, 0xdc708000, 0x100, 0xbf810000},
		[]uint32{0x7e000280, 0x7e020287, 0xdc6a0000, 0x100, 0xbfb00000},
	}
	// v0 = 0; v1 = 7; for ever, add 1 to v1 and store it.
	countForEver = kernelCode{
		[]uint32{0x7e000280, 0x7e020287, 0x68020281, 0xdc708000, 0x100, 0xbf82fffc},
		[]uint32{0x7e000280, 0x7e020287, 0x4a020281, 0xdc6a0000, 0x100, 0xbfa0fffc},
	}
	// s_trap 2; end.
	trap = kernelCode{[]uint32{0xbf920002, 0xbf810000}, []uint32{0xbf900002, 0xbfb00000}}
	// m0 = 0x12345; s_sendmsg; end.
	sendMessage = kernelCode{
		[]uint32{0xbefc00ff, 0x12345, 0xbf900001, 0xbf810000},
		[]uint32{0xbefd00ff, 0x12345, 0xbfb60001, 0xbfb00000},
	}
)

const codeOffset = 256

// load returns a kernel's descriptor, with its code at codeOffset.
func (p *process) load(code kernelCode) mapping {
	const twoUserRegisters, kernargPointer = 2 << 1, 1 << 3
	m := p.alloc(1)
	m.put(4, words(codeOffset))
	m.put(13, words(twoUserRegisters, kernargPointer))
	m.put(codeOffset/4, code.gfx9)
	if p.k.chip.MES {
		m.put(codeOffset/4, code.gfx11)
	}
	return m
}

// The offsets of the pointers in an amd_queue_t.
const writeIndex, readIndex = 56, 128

// A queue is a user's queue, of AQL, PM4 or SDMA.
type queue struct {
	process         *process
	engine          int // 0 for compute, 2 for SDMA
	doorbell        uint32
	mqd             block
	ring, pointers  mapping
	isPM4, trapsOff bool
}

func (p *process) newQueue(engine int) *queue {
	p.k.lastDoorbell += 8
	return &queue{process: p, engine: engine, doorbell: p.k.lastDoorbell, mqd: p.k.ram.alloc(1), ring: p.alloc(1), pointers: p.alloc(1)}
}

func (p *process) sdmaQueue() *queue {
	q := p.newQueue(2)
	q.mqd.put(0, words(10<<1, q.ring.va>>8))
	q.mqd.put(p.k.chip.SDMAReadPointer, highFirst(q.pointers.va+readIndex))
	q.mqd.put(26, highFirst(q.pointers.va+writeIndex))
	return q
}

func (p *process) aqlQueue() *queue {
	property := p.k.property
	q := p.newQueue(0)
	for slot := range page / 64 {
		q.ring.put(16*slot, words(1))
	}
	q.pointers.put(72/4, words(property("simd_count")/property("simd_per_cu")-1, property("max_waves_per_simd")*property("simd_per_cu")-1))
	q.pointers.put(136/4, words(readIndex))
	q.pointers.put(180/4, words(2))

	const saveSize, stackSize = 64 << 20, 64 << 10
	const saveArea uint64 = 1 << 32 // only its ends are mapped
	p.setEntry(saveArea, 12, p.hostEntry(ramBus))
	p.setEntry(saveArea+saveSize-page, 12, p.hostEntry(ramBus))

	q.mqd.put(136, words(q.ring.va>>8, 0, q.pointers.va+readIndex, q.pointers.va+writeIndex, 0, 0, 9))
	q.mqd.put(165, words(p.trapData.va>>8))
	q.mqd.put(171, words(saveArea, 0, 0, stackSize, 0, saveSize, 0, 0, 0, 1))
	return q
}

func (p *process) pm4Queue() *queue {
	q := p.aqlQueue()
	q.isPM4 = true
	q.mqd.put(181, words(0))
	return q
}

func (q *queue) addQueueFields() map[int]any {
	const forKFD, trapsOn = 1 << 9, 1 << 10
	p, flags := q.process, forKFD|trapsOn
	if q.trapsOff {
		flags = forKFD
	}
	return map[int]any{
		1: p.pasid, 2: p.root, 14: uint64(q.doorbell), 18: q.doorbell / 4, 19: q.mqd.gart(), 21: q.pointers.gart() + writeIndex,
		27: max(q.engine, 1), 36: flags, 41: p.trapData.va,
	}
}

// send adds SDMA or PM4 packets, or one AQL packet, and rings the doorbell.
func (q *queue) send(packet ...any) {
	w, pointer := words(packet...), q.pointers.u64(writeIndex)
	at := pointer.Load()
	if q.engine != 0 || q.isPM4 {
		unit := uint64(4) // of the pointers, for each dword
		if q.isPM4 {
			unit = 1
		}
		for i := range w {
			q.ring.put(int((at/unit+uint64(i))%ringDwords), w[i:i+1])
		}
		q.process.k.doorbell(q.doorbell, pointer.Add(unit*uint64(len(w))))
		return
	}
	slot := int(at % (page / 64) * 16)
	q.ring.put(slot+1, w[1:])
	q.ring.put(slot, w[:1])
	pointer.Add(1)
	q.process.k.doorbell(q.doorbell, at)
}

const systemFences = 0x1500

func barrier(signal uint64) []uint32 { return words(systemFences|3, make([]uint32, 13), signal) }

// dispatch runs one work-item.
func dispatch(kernel mapping, target, signal uint64) []uint32 {
	return words(1<<16|systemFences|2, 1<<16|1, 1, 1, 1, 1, 0, 0, kernel.va, target, uint64(0), signal)
}

func (k *kernel) awaitSignal(s mapping) {
	k.t.Helper()
	k.await("a signal", func() bool { return s.u64(8).Load() == 0 })
}
