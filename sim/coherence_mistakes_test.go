package sim_test

import (
	"testing"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/sim"
)

// warm returns a queue that has had its first system-scope acquire.
func (g *gpu) warm() *queue {
	q := g.aql()
	q.run(barrier())
	return q
}

// unreleased runs a kernel that writes addr, with no system-scope release.
func (q *queue) unreleased(addr uint64) {
	q.run(q.copying(addr, q.word(7)).header(agentDispatch))
}

// rereads has a kernel read a word before and after SDMA changes it.
func rereads(afterCopy ...uint32) func(*client) {
	return func(c *client) {
		q, b := c.warm(), c.device(page)
		read := c.copying(b.addr+512, b.addr).header(agentDispatch)
		q.run(read)
		c.sdma().finish(sdmaCopy(b.addr, c.word(7), 4), afterCopy)
		q.run(read)
	}
}

// rereadAfterPeerWrote caches a line, has a peer write it, and reads it with no acquire.
func rereadAfterPeerWrote(c *client) {
	b, out, q, peer := c.device(page), c.device(page), c.warm(), c.gpus[1]
	q.run(c.copying(out.addr, b.addr).header(agentDispatch))
	peer.aql().run(peer.copying(b.addr+4, c.word(7)))
	q.run(c.copying(out.addr, b.addr+4).header(agentDispatch))
}

// afterPeerWrote has a peer write some words of a line, and release them together.
// A kernel then reads one word of that line, with no acquire.
func afterPeerWrote(first, last, read uint64) func(*client) {
	return func(c *client) {
		b, q, peer := c.device(page), c.warm(), c.gpus[1].warm()
		for word := first; word <= last; word++ {
			peer.unreleased(b.addr + 4*word)
		}
		peer.run(barrier())
		q.run(c.copying(c.device(page).addr, b.addr+4*read).header(agentDispatch))
	}
}

// s_load_b128 s[4:7], s[0:1]; v_mov_b32 v1, 0; s_wait_kmcnt 0; global_store_b32 v1, v1, s[6:7]; s_endpgm
// image returns a page of VRAM that the CPU has filled through the driver, as it does
// a small module's code and variables.
func (c *client) image() uint64 {
	b := c.buffer(page, deviceFlags|public)
	c.d.WriteVRAM(b.bytes(), make([]byte, page))
	return b.addr
}

// unreleasedVariable returns the first word of an image, which a kernel has written with
// no system-scope release.
func (c *client) unreleasedVariable() uint64 {
	variable := c.image()
	const agentBarrier = 0x0b03
	q, open := c.warm(), c.signal()
	open.value().Store(0)
	q.submit(c.copying(variable, c.word(7)).header(agentDispatch))
	q.run(barrier(open).header(agentBarrier)) // whose signal promises nothing, since it waits
	return variable
}

// rereadsVariable has a kernel read the first word of an image, before and after a write
// at some offset.
func rereadsVariable(offset uint64, write func(c *client, addr uint64)) func(*client) {
	return func(c *client) {
		q, variable := c.warm(), c.image()
		read := c.copying(c.device(page).addr, variable).header(agentDispatch)
		q.run(read)
		write(c, variable+offset)
		q.run(read)
	}
}

func writeBySDMA(c *client, addr uint64) { c.sdma().finish(sdmaCopy(addr, c.word(7), 4)) }

func writeByPeer(c *client, addr uint64) {
	peer := c.gpus[1]
	peer.aql().run(peer.copying(addr, c.word(7)))
}

var storeOnGFX12 = []uint32{0xf4004100, 0xf8000000, 0x7e020280, 0xbfc70000, 0xee068006, 0x00800000, 1, 0xbfb00000}

func TestFenceMistakes(t *testing.T) {
	seven := []byte{7, 0, 0, 0, 0, 0, 0, 0}
	testMistakes(t, []mistake{
		{name: "no system acquire on a new queue", violation: "missing-acquire", policy: true, make: func(c *client) {
			c.aql().run(c.running(nil).header(agentDispatch))
		}},
		{name: "no acquire at all", violation: "missing-acquire", policy: true, make: func(c *client) {
			c.warm().run(c.running(nil).header(0x0902))
		}},
		{name: "no release at all", violation: "missing-release", policy: true, make: func(c *client) {
			c.warm().run(c.running(nil).header(0x0302))
		}},
		{name: "agent scope on gfx12", profiles: "gfx1201", violation: "missing-acquire", make: func(c *client) {
			p := c.running(nil).header(agentDispatch)
			u32(le.Uint64(p[32:]) + entryOffset).Store(endProgram[0])
			c.warm().run(p)
		}},
		{name: "no acquire after an upload", violation: "missing-acquire", policy: true, make: func(c *client) {
			q, b := c.warm(), c.device(page)
			c.sdma().upload(b.addr+512, seven)
			q.run(c.copying(b.addr, b.addr+512).header(agentDispatch))
		}},
		{name: "no acquire after an upload over cached bytes", violation: "missing-acquire", config: sim.Config{HardwareOnly: true}, make: rereads()},
		{name: "leaning on SDMA's cache flush", violation: "missing-acquire", policy: true, make: rereads(sdmaGCR()...)},
		{name: "no release before a download", violation: "missing-release", make: func(c *client) {
			b := c.device(page)
			c.warm().unreleased(b.addr)
			c.sdma().finish(sdmaCopy(c.word(0), b.addr, 4))
		}},
		{name: "no release before an upload over the result", violation: "missing-release", make: func(c *client) {
			b := c.device(page)
			c.warm().unreleased(b.addr)
			c.sdma().upload(b.addr, seven)
		}},
		{name: "no release before the host reads", violation: "missing-release", policy: true, make: func(c *client) {
			c.warm().run(c.copying(c.word(0), c.word(7)).header(agentDispatch), barrier().header(0x0b03))
		}},
		{name: "no release before a peer reads", profiles: twoGPUs, violation: "missing-release", make: func(c *client) {
			b, peer := c.device(page), c.gpus[1]
			c.warm().unreleased(b.addr)
			peer.aql().run(peer.copying(c.word(0), b.addr))
		}},
		{name: "no acquire after a peer wrote", profiles: twoGPUs, violation: "missing-acquire", policy: true, make: func(c *client) {
			b, q, peer := c.device(page), c.warm(), c.gpus[1]
			peer.aql().run(peer.copying(b.addr, c.word(7)))
			q.run(c.copying(c.device(page).addr, b.addr).header(agentDispatch))
		}},
		{name: "nothing: the word before a peer's", profiles: twoGPUs, make: afterPeerWrote(1, 1, 0)},
		{name: "nothing: the word after a peer's", profiles: twoGPUs, make: afterPeerWrote(0, 0, 1)},
		{name: "the first of a peer's words", profiles: twoGPUs, violation: "missing-acquire", policy: true, make: afterPeerWrote(1, 4, 1)},
		{name: "the last of a peer's words", profiles: twoGPUs, violation: "missing-acquire", policy: true, make: afterPeerWrote(1, 4, 4)},
		{name: "a peer's word, cached with its neighbour", profiles: twoGPUs, violation: "missing-acquire", config: sim.Config{HardwareOnly: true}, make: rereadAfterPeerWrote},
		{name: "the same over xGMI, which other runtimes may do", profiles: "gfx942,gfx942", violation: "missing-acquire", policy: true, make: rereadAfterPeerWrote},
		{name: "the host rewriting cacheable memory", violation: "missing-acquire", policy: true, make: func(c *client) {
			q, in := c.warm(), c.buffer(page, gtt|writable)
			p := c.copying(c.device(page).addr, in.addr).header(agentDispatch)
			q.run(p)
			u32(in.addr).Store(7)
			q.run(p)
		}},
		{name: "no release before a variable's download", violation: "missing-release", policy: true, make: func(c *client) {
			c.sdma().finish(sdmaCopy(c.word(0), c.unreleasedVariable(), 4))
		}},
		{name: "nothing: a download of what the driver wrote beside that variable", make: func(c *client) {
			next := c.unreleasedVariable() + 8
			c.d.WriteVRAM(rawmem.Slice[byte](uintptr(next), len(seven)), seven)
			c.sdma().finish(sdmaCopy(c.word(0), next, 4))
		}},
		{name: "no acquire after a variable's upload", violation: "missing-acquire", make: rereadsVariable(0, writeBySDMA)},
		{name: "nothing: an upload of the next variable", make: rereadsVariable(4, writeBySDMA)},
		{name: "no acquire after a peer wrote a variable", profiles: twoGPUs, violation: "missing-acquire", make: rereadsVariable(0, writeByPeer)},
		{name: "nothing: a peer's write of the next variable", profiles: twoGPUs, make: rereadsVariable(4, writeByPeer)},
		{name: "nothing: neighbours in one page need no fences between them", make: func(c *client) {
			q, copies, b, out := c.warm(), c.sdma(), c.device(page), c.word(0)
			q.unreleased(b.addr)
			copies.upload(b.addr+256, seven)
			copies.finish(sdmaCopy(out, b.addr+256, 4))
			q.run(c.copying(b.addr+512, b.addr).header(agentDispatch), barrier())
			copies.finish(sdmaCopy(out, b.addr+512, 4))
			equal(c, "the result", u32(out).Load(), 7)
		}},
		{name: "nothing: a peer's uncached write beside a cached one", profiles: "gfx1201,gfx1100", make: func(c *client) {
			b, peer := c.buffer(page, deviceFlags|coherent), c.gpus[1]
			p := c.dispatch(c.kernel(nil), b.addr, 0).header(0x0d02) // with no system-scope release
			copy(rawmem.Slice[uint32](uintptr(le.Uint64(p[32:])+entryOffset), len(storeOnGFX12)), storeOnGFX12)
			c.aql().run(p)
			peer.aql().run(peer.copying(b.addr+512, c.word(7)))
			peer.sdma().finish(sdmaCopy(c.word(0), b.addr+512, 4))
		}},
		{name: "no invalidation after a load", violation: "stale-code", make: func(c *client) {
			q, b := c.aql(), c.device(page)
			q.run(c.pm4(hostFlags, acquireMem10...))
			c.sdma().upload(b.addr, image(nil))
			q.run(c.dispatch(b.addr, 0, 0))
		}},
		{name: "new code where old code ran", violation: "stale-code", config: sim.Config{HardwareOnly: true}, make: func(c *client) {
			q, b := c.aql(), c.host(page)
			copy(b.bytes(), image(nil))
			q.run(c.dispatch(b.addr, 0, 0))
			c.ok(b.unmapFrom(c.gpu))
			c.ok(b.free())
			b, err := c.allocAt(b.addr, page, hostFlags)
			c.ok(err)
			c.ok(b.mmap(c.render))
			c.ok(b.mapOn(c.gpu))
			copy(b.bytes(), image(copyWord))
			q.run(c.dispatch(b.addr, c.word(0), c.word(0)))
		}},
	})
}

// badSDMA requires packets to stop their queue.
func badSDMA(name string, packets func(b uint64) []uint32) mistake {
	return mistake{name: name, violation: "bad-sdma", make: func(c *client) { c.sdma().send(packets(c.device(16 << 20).addr)) }}
}

func TestSDMAMistakes(t *testing.T) {
	testMistakes(t, []mistake{
		badSDMA("a copy of nothing", func(b uint64) []uint32 { return sdmaCopy(b, b+page, 0) }),
		badSDMA("a copy that is too large", func(b uint64) []uint32 { return sdmaCopy(b, b+8<<20, 5<<20) }).on("gfx942"),
		badSDMA("a copy onto itself", func(b uint64) []uint32 { return sdmaCopy(b, b+4, 8) }),
		{name: "another runtime's copy onto itself", violation: "bad-sdma", config: sim.Config{HardwareOnly: true}, make: func(c *client) {
			b := c.word(0)
			c.sdma().send(sdmaCopy(b, b+4, 8))
		}},
		badSDMA("a copy to its own address", func(b uint64) []uint32 { return sdmaCopy(b, b, 8) }),
		{name: "another runtime's copy to its own address", config: sim.Config{HardwareOnly: true}, make: func(c *client) {
			b := c.word(42)
			c.sdma().finish(sdmaCopy(b, b, 4))
			equal(c, "the word", u32(b).Load(), 42)
		}},
		badSDMA("a fill that is too large", func(b uint64) []uint32 { return words(0x8000000b, b, 0, 5<<20) }),
		badSDMA("an unaligned fence", func(b uint64) []uint32 { return sdmaFence(b+2, 0) }),
		badSDMA("a fence without its memory type", func(b uint64) []uint32 { return words(5, b, 0) }),
		badSDMA("a poll that gives up", func(b uint64) []uint32 { return words(0xb0000008, b, 0, -1, 0x00100004) }),
		badSDMA("a poll with no comparison", func(b uint64) []uint32 { return words(0xf0000008, b, 0, -1, 0x0fff0004) }),
		badSDMA("GCR on gfx9", func(uint64) []uint32 { return sdmaGCR() }).on("gfx90a"),
		{name: "a count without the -1", make: func(c *client) {
			b, err := c.allocAt(c.reserve(2*page), page, deviceFlags)
			c.ok(err)
			c.ok(b.mapOn(c.gpu))
			c.sdma().send(sdmaCopy(b.addr, c.host(2*page).addr, page+1))
			c.faults(b.addr + page)
		}},
		{name: "pointers in dwords", violation: "bad-sdma", make: func(c *client) {
			q := c.sdma()
			q.putWords(sdmaFence(c.word(0), 1))
			q.write /= 4
			q.send()
		}},
		{name: "wrapped pointers", violation: "bad-doorbell", make: func(c *client) {
			q := c.sdma()
			q.finish(make([]uint32, 1000))
			q.putWords(make([]uint32, 100))
			q.write %= page
			q.send()
		}},
		{name: "a packet across the end", violation: "bad-sdma", make: func(c *client) {
			q := c.sdma()
			q.finish(make([]uint32, page/4-2))
			q.send(sdmaFence(c.word(0), 1))
		}},
		{name: "a tail left from the last lap", violation: "bad-sdma", config: sim.Config{Seed: 1}, make: func(c *client) {
			q := c.sdma()
			q.finish(make([]uint32, page/8))
			q.finish(make([]uint32, page/8))
			q.write += 16
			q.send()
		}},
		{name: "a full ring", violation: "ring-overrun", make: func(c *client) { c.sdma().send(make([]uint32, page/4)) }},
		{name: "64-bit values", make: func(c *client) {
			counter := c.host(page).addr
			u64(counter).Store(5 << 32)
			c.sdma().finish(sdmaPoll(counter, 0), sdmaFence(counter, 1))
			equal(c, "the counter", u64(counter).Load(), 5<<32|1)
		}},
		{name: "an atomic without PCIe atomics", profiles: "gfx1030-noatomics", violation: "no-atomics", make: func(c *client) {
			c.sdma().finish(sdmaDecrement(uint64(c.signal()) + 8))
		}},
		{name: "ordering queues by the time of submission", make: func(c *client) {
			first, gate, out := c.sdma(), c.word(0), c.word(0)
			first.send(sdmaPoll(gate, 1), sdmaFence(out, 1))
			c.sdma().finish(sdmaFence(out, 2))
			u32(gate).Store(1)
			first.finish()
			equal(c, "the last write", u32(out).Load(), 1)
		}},
	})
}
