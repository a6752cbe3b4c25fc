package sim_test

import (
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// saveAreas holds what the kernel's own function gives for each profile.
var saveAreas = map[string]struct{ stack, size, debug, total uint32 }{
	"gfx90a":  {0x9000, 0x3c91000, 0x20000, 0x3cb1000},
	"gfx942":  {0x3000, 0x1621000, 0xbe00, 0xb167000},
	"gfx950":  {0x3000, 0x15a3000, 0xa000, 0xad68000}, // from a real node's properties
	"gfx1030": {0x7000, 0x1a97000, 0x14000, 0x1aab000},
	"gfx1034": {0x2000, 0x3fe000, 0x3000, 0x401000},
	"gfx1100": {0xa000, 0x2bea000, 0x18000, 0x2c02000},
	"gfx1101": {0x6000, 0x1b72000, 0xf000, 0x1b81000},
	"gfx1102": {0x4000, 0xaa4000, 0x8000, 0xaac000},
	"gfx1103": {0x2000, 0x3fe000, 0x3000, 0x401000},
	"gfx1151": {0x4000, 0x124c000, 0xa000, 0x1256000},
	"gfx1201": {0x7000, 0x1d47000, 0x10000, 0x1d57000},
}

type queue struct {
	*gpu
	ioctl.CreateQueueArgs
	ring, pointers *buffer
	inactive       signal
	payload        uint64 // the address of the exception mask
	errorEvent     uint32
	write          uint64
	doorbell       uint64
}

const slots = page / 64

// planAQL prepares an AQL queue, for a test to spoil before it is created.
func (g *gpu) planAQL() *queue {
	c, p := g.c, g.properties
	target, _, _ := strings.Cut(g.profile, "-")
	sizes, xccs := saveAreas[target], p["num_xcc"]
	q := &queue{gpu: g, pointers: g.host(page), inactive: c.signal(), payload: g.host(page).addr}
	q.CreateQueueArgs = ioctl.CreateQueueArgs{
		GPUID: g.id, QueueType: ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, QueuePercentage: 100, QueuePriority: 7,
		RingSize: page, WritePointerAddress: q.pointers.addr + 56, ReadPointerAddress: q.pointers.addr + 128,
		EOPBufferAddress: g.device(page).addr, EOPBufferSize: page,
		CtxSaveRestoreSize: sizes.size, CtlStackSize: sizes.stack, CtxSaveRestoreAddress: g.host(uint64(sizes.total)).addr,
	}
	if c.eventPage != nil {
		q.errorEvent = c.event()
	}
	for i := range xccs {
		*rawmem.At[ioctl.ContextSaveAreaHeader](uintptr(q.CtxSaveRestoreAddress) + uintptr(i*sizes.size)) = ioctl.ContextSaveAreaHeader{
			DebugOffset: (xccs - i) * sizes.size, DebugSize: sizes.debug * xccs, ErrPayloadAddr: q.payload, ErrEventID: q.errorEvent,
		}
	}
	for offset, value := range map[uint64]uint32{
		4: 1, 24: slots, 64: 0x10000, 68: 0x20000, 136: 128, 180: 2,
		72: p["simd_count"]/p["simd_per_cu"] - 1, 76: p["max_waves_per_simd"]*p["simd_per_cu"] - 1,
	} {
		q.setField(offset, value)
	}
	q.inactive.value().Store(0)
	u64(q.pointers.addr + 192).Store(uint64(q.inactive))
	q.useRing(g.host(page))
	return q
}

func (q *queue) setField(offset uint64, value uint32) { u32(q.pointers.addr + offset).Store(value) }

func (q *queue) useRing(b *buffer) {
	q.ring, q.RingBaseAddress = b, b.addr
	u64(q.pointers.addr + 8).Store(b.addr)
	for slot := range slices.Chunk(b.bytes(), 64) {
		slot[0] = 1
	}
}

func (g *gpu) planSDMA() *queue {
	q := &queue{gpu: g, ring: g.host(page), pointers: g.host(page)}
	q.CreateQueueArgs = ioctl.CreateQueueArgs{
		GPUID: g.id, QueueType: ioctl.KFD_IOC_QUEUE_TYPE_SDMA, QueuePercentage: 100, QueuePriority: 15,
		RingBaseAddress: q.ring.addr, RingSize: page, WritePointerAddress: q.pointers.addr, ReadPointerAddress: q.pointers.addr + 8,
	}
	return q
}

func (q *queue) tryCreate() error {
	return call(q.c, ioctl.AMDKFD_IOC_CREATE_QUEUE, &q.CreateQueueArgs)
}

func (q *queue) create() *queue {
	c := q.c
	c.Helper()
	c.ok(q.tryCreate())
	if q.doorbells == 0 {
		q.doorbells = c.reserve(0x2000)
		c.ok(c.d.Mmap(uintptr(q.doorbells), 0x2000, c.kfd, q.DoorbellOffset&^0x1fff))
	}
	q.doorbell = q.doorbells + q.DoorbellOffset&0x1fff
	return q
}

func (g *gpu) aql() *queue  { return g.planAQL().create() }
func (g *gpu) sdma() *queue { return g.planSDMA().create() }

func (q *queue) destroy() error {
	return call(q.c, ioctl.AMDKFD_IOC_DESTROY_QUEUE, &ioctl.DestroyQueueArgs{QueueID: q.QueueID})
}

func (q *queue) update(percentage uint32) {
	q.c.ok(call(q.c, ioctl.AMDKFD_IOC_UPDATE_QUEUE, &ioctl.UpdateQueueArgs{
		QueueID: q.QueueID, RingBaseAddress: q.RingBaseAddress, RingSize: q.RingSize, QueuePercentage: percentage,
	}))
}

func (q *queue) setCUMask(mask ...uint32) error {
	return call(q.c, ioctl.AMDKFD_IOC_SET_CU_MASK, &ioctl.SetCUMaskArgs{
		QueueID: q.QueueID, NumCUMask: 32 * uint32(len(mask)), CUMaskPtr: address(q.c, mask),
	})
}

func (q *queue) read() uint64         { return u64(q.ReadPointerAddress).Load() }
func (q *queue) publish()             { u64(q.WritePointerAddress).Store(q.write) }
func (q *queue) ringWith(v uint64)    { u64(q.doorbell).Store(v) }
func (q *queue) slot(i uint64) uint64 { return q.ring.addr + i%slots*64 }

// reports requires a queue error by both of its paths.
func (q *queue) reports(code uint64, exception int) {
	c := q.c
	c.Helper()
	c.until("queue error", func() bool { return q.inactive.value().Load() == code })
	equal(c, "the exception mask", u64(q.payload).Load(), 1<<(exception-1))
	equal(c, "the error event is set", c.waitEvent(q.errorEvent, 0, 0) != nil, true)
}

// AQL.

type packet [64]byte

// Headers, all with the barrier bit.
const (
	agentDispatch  = 0x0b02
	systemDispatch = 0x1502
	systemBarrier  = 0x1503
	systemVendor   = 0x1500
)

func (p packet) u16(offset int, v uint16) packet { le.PutUint16(p[offset:], v); return p }
func (p packet) u32(offset int, v uint32) packet { le.PutUint32(p[offset:], v); return p }
func (p packet) u64(offset int, v uint64) packet { le.PutUint64(p[offset:], v); return p }
func (p packet) header(h uint16) packet          { return p.u16(0, h) }
func (p packet) signals(s signal) packet         { return p.u64(56, uint64(s)) }

func barrier(dependencies ...signal) packet {
	p := packet{}.header(systemBarrier)
	for i, s := range dependencies {
		p = p.u64(8+8*i, uint64(s))
	}
	return p
}

func (g *gpu) pm4(flags uint32, commands ...uint32) packet {
	b := g.buffer(page, flags)
	copy(b.bytes(), rawmem.Bytes(commands))
	return packet{}.header(systemVendor).u16(2, 1).u32(4, 0xc0023f00).u64(8, b.addr).u32(16, uint32(len(commands))|1<<23).u32(20, 0xa)
}

var (
	acquireMem9  = []uint32{0xc0055800, 0x28840000, 0xffffffff, 0xff, 0, 0, 0}
	acquireMem10 = []uint32{0xc0065800, 0, 0xffffffff, 0xff, 0, 0, 0, 0x4381}
)

// put writes packets, and no pointer.
func (q *queue) put(packets ...packet) {
	for _, p := range packets {
		copy(rawmem.Slice[byte](uintptr(q.slot(q.write)), 64)[4:], p[4:])
		u32(q.slot(q.write)).Store(le.Uint32(p[:]))
		q.write++
	}
}

func (q *queue) submit(packets ...packet) {
	if q.write+uint64(len(packets)) >= q.read()+slots {
		q.c.until("room", func() bool { return q.write+uint64(len(packets)) < q.read()+slots })
	}
	q.put(packets...)
	q.publish()
	q.ringWith(q.write - 1)
}

// signalled submits packets, the last with a signal.
func (q *queue) signalled(packets ...packet) signal {
	s, last := q.c.signal(), len(packets)-1
	packets[last] = packets[last].signals(s)
	q.submit(packets...)
	return s
}

func (q *queue) run(packets ...packet) {
	q.c.Helper()
	q.c.await(q.signalled(packets...))
}

// SDMA.

func words(head uint32, rest ...any) []uint32 {
	list := []uint32{head}
	for _, v := range rest {
		switch v := v.(type) {
		case uint64:
			list = append(list, uint32(v), uint32(v>>32))
		case int:
			list = append(list, uint32(v))
		}
	}
	return list
}

func sdmaCopy(dst, src uint64, n int) []uint32 { return words(1, n-1, 0, src, dst) }
func sdmaFence(addr uint64, v int) []uint32    { return words(0x30005, addr, v) }
func sdmaPoll(addr uint64, v int) []uint32     { return words(0xb0000008, addr, v, -1, 0x0fff0004) }
func sdmaDecrement(addr uint64) []uint32       { return words(0x5e00000a, addr, ^uint64(0), 0, 0, 0) }
func sdmaGCR() []uint32                        { return words(0x111, 0, 0x80400000-1<<32, 0, 0) }

// putWords writes SDMA packets, and no pointer. It wraps without padding.
func (q *queue) putWords(packets ...[]uint32) {
	for _, w := range slices.Concat(packets...) {
		u32(q.ring.addr + q.write%page).Store(w)
		q.write += 4
	}
}

func (q *queue) send(packets ...[]uint32) {
	q.putWords(packets...)
	q.publish()
	q.ringWith(q.write)
}

func (q *queue) finish(packets ...[]uint32) {
	q.c.Helper()
	q.send(packets...)
	q.c.until("end of the copies", func() bool { return q.read() == q.write })
}

// Kernels, for gfx11. Their arguments are a source and a destination.

var (
	// s_load_b128 s[4:7], s[0:1]; v_mov_b32 v1, 0; s_waitcnt 0
	prologue = []uint32{0xf4080100, 0xf8000000, 0x7e020280, 0xbf890000}
	// global_load_b32 v2, v1, s[4:5] glc; s_waitcnt 0
	loadSource = []uint32{0xdc524000, 0x02040001, 0xbf890000}
	// global_store_b32 v1, v2, s[6:7]
	copyWord = slices.Concat(loadSource, []uint32{0xdc6a0000, 0x00060201})
	// global_atomic_add_u32 v1, v2, s[6:7]
	addWord = slices.Concat(loadSource, []uint32{0xdcd60000, 0x00060201})
	// global_store_b32 v1, v1, s[6:7], then until the source is not 0:
	// v_cmp_eq_u32 vcc_lo, 0, v2; s_cbranch_vccnz -5
	clearAndSpin = slices.Concat([]uint32{0xdc6a0000, 0x00060101}, loadSource, []uint32{0x7c940480, 0xbfa4fffb})
	// scratch_store_b32 off, v0, off offset:16
	useScratch = []uint32{0xdc690010, 0x007c0000}
	// ds_store_b32 v1, v1 offset:256
	useLDS = []uint32{0xd8340100, 0x00000101}
	// s_trap 2
	trapAndCopy = slices.Concat([]uint32{0xbf900002}, copyWord)
	illegal     = []uint32{0xffffffff}
	endProgram  = []uint32{0xbfb00000}
	// s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL); s_waitcnt 0;
	// s_or_b32 m0, ttmp3, 0x800; s_sendmsg sendmsg(MSG_INTERRUPT); s_sethalt 1; s_rfe_b64 ttmp[0:1]
	trapHandler = []uint32{0xbeef4c80, 0xbf890000, 0x8c7dff6f, 0x800, 0xbfb60001, 0xbf820001, 0xbe804a6c}
)

const entryOffset = 256

// image returns a descriptor and its code.
func image(body []uint32) []byte {
	var d [entryOffset / 4]uint32
	d[2], d[4] = 16, entryOffset // kernarg_size; the entry
	d[13] = 2 << 1               // two user SGPRs
	d[14] = 1<<3 | 1<<10         // they hold the arguments' address; wave32
	if slices.Equal(body, useScratch) {
		d[13] |= 1
	}
	return rawmem.Bytes(slices.Concat(d[:], prologue, body, endProgram))
}

// kernel puts code in host memory, and returns its descriptor's address.
func (g *gpu) kernel(body []uint32) uint64 {
	b := g.host(page)
	copy(b.bytes(), image(body))
	return b.addr
}

// copyKernel is the one kernel that runs on gfx942 too.
func (g *gpu) copyKernel() uint64 {
	kernel := g.kernel(copyWord)
	if g.profile != "gfx942" {
		return kernel
	}
	const propertiesOffset, wave32 = 56, 1 << 10
	u32(kernel + propertiesOffset).And(^uint32(wave32))
	for i, word := range []uint32{
		0xc00a0100, 0x00000000, // s_load_dwordx4 s[4:7], s[0:1], 0
		0x7e000280, 0xbf8cc07f, // v_mov_b32 v0, 0; s_waitcnt lgkmcnt(0)
		0xdc508000, 0x01040000, 0xbf8c0f70, // global_load_dword v1, v0, s[4:5]; s_waitcnt vmcnt(0)
		0xdc708000, 0x00060100, 0xbf810000, // global_store_dword v0, v1, s[6:7]; s_endpgm
	} {
		u32(kernel + entryOffset + 4*uint64(i)).Store(word)
	}
	return kernel
}

// dispatch returns a packet that runs one work-item.
func (g *gpu) dispatch(kernel, dst, src uint64) packet {
	args := g.host(page).addr
	u64(args).Store(src)
	u64(args + 8).Store(dst)
	return packet{}.header(systemDispatch).u16(2, 1).u16(4, 1).u16(6, 1).u16(8, 1).
		u32(12, 1).u32(16, 1).u32(20, 1).u64(32, kernel).u64(40, args)
}

func (g *gpu) copying(dst, src uint64) packet { return g.dispatch(g.copyKernel(), dst, src) }
func (g *gpu) running(body []uint32) packet   { return g.dispatch(g.kernel(body), 0, 0) }

// word returns the address of a number in host memory.
func (g *gpu) word(v uint32) uint64 {
	addr := g.host(page).addr
	u32(addr).Store(v)
	return addr
}

// spin starts a kernel that runs until the word at gate is set.
func (q *queue) spin() (p packet, s signal, gate uint64) {
	gate, started := q.word(0), q.word(1)
	p = q.dispatch(q.kernel(clearAndSpin), started, gate)
	s = q.signalled(p)
	q.c.until("start of the kernel", func() bool { return u32(started).Load() == 0 })
	return p, s, gate
}

// setScratch describes scratch for 64 bytes a lane in wave32 on a gfx1100.
func (q *queue) setScratch(b *buffer) {
	for offset, value := range map[uint64]uint32{
		140: 512 | 8<<12, 144: uint32(b.addr), 148: uint32(b.addr>>32) | 1<<30, 152: uint32(b.size), 156: 0x20814fac,
		160: uint32(b.addr), 164: uint32(b.addr >> 32), 176: 32,
	} {
		q.setField(offset, value)
	}
}

const scratchSize = 64 * 32 * 3072

func (g *gpu) setTrapHandler() {
	b := g.host(page)
	copy(b.bytes(), rawmem.Bytes(trapHandler))
	g.c.ok(call(g.c, ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{TBAAddr: b.addr, GPUID: g.id}))
}

// upload copies bytes to the GPU, and waits.
func (q *queue) upload(dst uint64, data []byte) {
	staging := q.host(page)
	q.finish(sdmaCopy(dst, staging.addr, copy(staging.bytes(), data)))
}
