package isa

import (
	"math/rand/v2"
	"sync"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// A group is a resident workgroup. Its storage serves one after another.
type group struct {
	slot  int    // among the resident workgroups
	index uint64 // in the grid, x fastest
	begun bool

	id    [3]uint32
	waves []wave
	lds   []byte // the group segment, then slack for loads that overhang it
	vgprs []vec  // of all its waves

	live     int    // waves that have not ended
	arrived  int    // at the barrier
	barriers uint64 // completed

	checks *groupChecks // made for the first dispatch with a Sanitizer
}

var idleGroups = sync.Pool{New: func() any { return new(group) }}

// retire lets another dispatch have the group's storage.
func (g *group) retire() {
	clear(g.waves[:cap(g.waves)]) // they lead to their cores
	idleGroups.Put(g)
}

// resized returns a slice of a length, in s if it has room. The contents are undefined.
func resized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

// ldsSlack lets an aligned load that starts in the group segment end past
// it, since compilers widen loads.
const ldsSlack = 16

// garbage is the source of every undefined byte.
var garbage = sync.OnceValue(func() []byte {
	b := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
})

// A poison fills memory with garbage.
type poison uint64

func (p *poison) fill(b []byte) {
	g := garbage()
	for len(b) > 0 {
		*p = *p*6364136223846793005 + 1442695040888963407 // Knuth's congruential generator
		b = b[copy(b, g[*p>>49:]):]
	}
}

// begin sets up the workgroup that g.index names.
func (c *core) begin(g *group) {
	g.lds = resized(g.lds, int(c.GroupSize)+ldsSlack)
	p := poison(c.Seed ^ g.index<<20)
	p.fill(g.lds)

	var size [3]uint32 // smaller than the packet's at the edge of the grid
	rest := g.index
	for i, full := range c.Workgroup {
		g.id[i], rest = uint32(rest%c.groups[i]), rest/c.groups[i]
		size[i] = min(uint32(full), c.Grid[i]-g.id[i]*uint32(full))
	}
	items := int(size[0] * size[1] * size[2])
	g.begun, g.arrived, g.barriers = true, 0, 0
	g.live = (items + c.lanes - 1) / c.lanes
	g.waves, g.vgprs = resized(g.waves, g.live), resized(g.vgprs, g.live*c.vgprs)

	var item [3]uint32
	for i := range g.waves {
		w := &g.waves[i]
		*w = wave{core: c, group: g, number: i, v: g.vgprs[i*c.vgprs:][:c.vgprs:c.vgprs], pc: c.entry}
		c.wave = w
		w.hwreg[regMode] = c.mode
		p.fill(rawmem.Bytes(w.s[:]))
		p.fill(rawmem.Bytes(w.v))
		w.scc, w.flatScratch = w.s[0]&1 != 0, w.pair(0)
		present := min(items-i*c.lanes, c.lanes)
		w.setPair(asm.Exec, 1<<present-1)
		w.setItemIDs(&item, size, present)
		w.setScalarInputs()
		if c.UserData == nil {
			w.poisonScratch(&p)
		}
	}
	if c.Sanitizer != nil {
		c.beginChecks(g)
	}
}

// setItemIDs numbers the wave's work-items from id on, and advances id.
func (w *wave) setItemIDs(id *[3]uint32, size [3]uint32, present int) {
	packed, enabled := w.set.PackedIDs, uint32(1)<<(10*w.itemIDCount)-1
	for lane := range present {
		if packed {
			w.v[0][lane] = (id[0] | id[1]<<10 | id[2]<<20) & enabled
		} else {
			for i := range w.itemIDCount {
				w.v[i][lane] = id[i]
			}
		}
		for i := range id {
			if id[i]++; id[i] < size[i] {
				break
			}
			id[i] = 0
		}
	}
}

func (w *wave) setScalarInputs() {
	g := w.group
	n := copy(w.s[:], w.userValues)
	if w.preloadLength > 0 {
		w.read(w.KernargAddr+4*uint64(w.preloadOffset), rawmem.Bytes(w.s[n:n+w.preloadLength]), Read)
	}
	system := w.s[w.userSGPRs:w.userSGPRs] // appending to it sets the registers that follow
	if w.set.Family == asm.GFX12 {
		w.s[asm.TTMP0+9] = g.id[0]
		w.s[asm.TTMP0+8] = uint32(w.number) << 25
		if w.groupIDs&6 != 0 {
			w.s[asm.TTMP0+7] = g.id[1]&0xffff | g.id[2]<<16*(w.groupIDs>>2)
		}
	} else {
		for i, id := range g.id {
			if w.groupIDs>>i&1 != 0 {
				system = append(system, id)
			}
		}
	}
	if w.groupInfo {
		info := bit(w.number == 0)<<31 | uint32(len(g.waves))
		if w.set.Family != asm.GFX9 {
			info |= uint32(w.number) << 20
		}
		system = append(system, info)
	}
	offset := w.pool.offset(g.slot*w.wavesPerGroup + w.number)
	w.scratchBase = w.Scratch.Base + offset
	switch {
	case w.set.ArchitectedScratch:
		w.setFlatScratch(w.scratchBase)
	case w.scratch:
		_ = append(system, uint32(offset))
	}
}

func (w *wave) poisonScratch(p *poison) {
	const chunk = 16 << 10
	for at, end := w.scratchBase, w.scratchBase+w.privateSize()*uint64(w.lanes); at < end; at += chunk {
		b := w.bounce(int(min(end-at, chunk)))
		p.fill(b)
		w.write(at, b)
	}
}

// signal counts a wave in at the barrier, and reports whether it is the first.
func (g *group) signal(w *wave) bool {
	first := g.arrived == 0
	g.arrived++
	w.signalled = g.barriers + 1
	g.release()
	return first
}

// leave takes out a wave that has ended, which no barrier waits for.
func (g *group) leave(w *wave) {
	if g.live--; w.signalled > g.barriers {
		g.arrived--
	}
	g.release()
}

func (g *group) release() {
	if g.arrived > 0 && g.arrived == g.live {
		g.arrived = 0
		g.barriers++
	}
}
