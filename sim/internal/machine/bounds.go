package machine

import (
	"fmt"
	"math"
	"slices"

	"github.com/gokfd/gokfd/internal/plural"
)

// A tenant is the part of an allocation that kernels may use: what the runtime has
// said, or else all of it.
type tenant struct {
	span
	noun    string
	history string // clauses from the runtime, one a line
	freed   bool
	queued  map[*queue]uint64 // the write pointers when it was freed: earlier work may use it
}

const (
	maxDeparted = 1024
	// An address that is farther than this from every buffer has nothing to do with them.
	maxStray = 1 << 30
)

// occupant returns the buffer's tenant, or one that stands for all its pages.
func (b *buffer) occupant() tenant {
	if b.tenant != nil {
		return *b.tenant
	}
	return tenant{span: b.span, noun: b.kind.String() + " allocation"}
}

// rememberFreed keeps what a report needs of a buffer that the driver frees.
func (p *Process) rememberFreed(b *buffer) {
	if !p.m.cfg.Sanitize {
		return
	}
	t := b.occupant()
	t.freed, t.queued = true, nil
	p.departed = append(p.departed[max(0, len(p.departed)+1-maxDeparted):], t)
}

// goneFor reports whether the tenant was freed before a dispatch was queued.
func (t *tenant) goneFor(k *kernelRun) bool { return t.freed && k.index >= t.queued[k.queue] }

// bounds is [isa.Dispatch.Bounds]. It lets pass what is better told as a page fault.
func (k *kernelRun) bounds(addr uint64) (start, end uint64) {
	v := k.queue.vm
	v.p.m.mu.Lock()
	defer v.p.m.mu.Unlock()
	t, found := v.tenantNear(addr)
	switch {
	case !found:
		return addr, min(addr, math.MaxUint64-1) + 1
	case t.has(addr) && !t.goneFor(k):
		return t.start, t.end
	}
	return 0, 0
}

// tenantNear returns the tenant that an access to addr was most likely meant for.
func (v *vm) tenantNear(addr uint64) (nearest tenant, found bool) {
	if b := v.bufferAt(addr); b != nil {
		return b.occupant(), true
	}
	if b := v.svmBufferAt(addr); b != nil {
		return b.occupant(), true
	}
	least := uint64(maxStray)
	consider := func(t tenant) {
		if distance := t.distance(addr); distance < least {
			least, nearest, found = distance, t, true
		}
	}
	around := span{addr - min(addr, maxStray), max(addr, addr+maxStray)}
	for n := range v.p.byAddress.overlapping(around) {
		consider(n.value.occupant())
	}
	for _, t := range slices.Backward(v.p.departed) {
		consider(t)
	}
	return nearest, found
}

// distance ranks a tenant: lying inside beats touching, and an overrun is likelier
// than an underrun.
func (t *tenant) distance(addr uint64) uint64 {
	switch {
	case addr >= t.end:
		return addr - t.end + 1
	case addr < t.start:
		return t.start - addr + 1
	}
	return 0
}

// place says where an address lies, as a dispatch sees the tenant.
func (t *tenant) place(addr uint64, k *kernelRun) string {
	name := fmt.Sprintf("a %d-byte %s", t.size(), t.noun)
	if t.goneFor(k) {
		name = fmt.Sprintf("a freed %d-byte %s", t.size(), t.noun)
	}
	switch {
	case addr >= t.end:
		return plural.Of(addr-t.end, "byte") + " past the end of " + name
	case addr < t.start:
		return plural.Of(t.start-addr, "byte") + " before the start of " + name
	}
	return plural.Of(addr-t.start, "byte") + " into " + name
}
