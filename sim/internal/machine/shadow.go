package machine

import (
	"slices"
	"strings"

	"github.com/gokfd/gokfd/sim/internal/isa"
)

// A sanitizing machine knows which bits of VRAM have been written. Host memory
// starts as zeros, so all of it has been. The CPU's stores are not seen, but
// they show in that the garbage is gone.

// addShadow gives a new buffer its shadow, which costs no memory until it is
// used. If there is no room for one, the buffer counts as written.
func (b *buffer) addShadow() {
	m := b.owner.p.m
	if !m.cfg.Sanitize {
		return
	}
	known, err := m.newPages(b.size())
	if err == nil && known.load() != nil {
		known.release()
		return
	}
	b.known = known
}

// shadow serves [isa.Dispatch.Shadow].
func (k *kernelRun) shadow(addr uint64) isa.Shadow {
	v := k.queue.vm
	v.p.m.mu.Lock()
	defer v.p.m.mu.Unlock()
	b, err := v.translate(addr, isa.Read)
	if err != nil {
		return isa.Shadow{}
	}
	s := isa.Shadow{Base: b.start, Size: b.size()}
	if b.known == nil || b == k.scratch || b.pages.load() != nil {
		return s
	}
	k.hold(b)
	s.Known = b.known.data
	if b.cpuMapped {
		s.Data, s.Fresh = b.pages.data, garbage
	}
	return s
}

// copiesMemory serves [isa.Dispatch.CopiesMemory]. It knows gokfd's and HIP's
// copy kernels by name, and ROCr's by their being in no code object.
func (k *kernelRun) copiesMemory() bool {
	m := k.queue.vm.p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	name := k.functionAt(k.entry())
	return name == "" || strings.HasPrefix(name, "gokfd_copy") || strings.HasPrefix(name, "__amd_rocclr_copy")
}

// shadowOf returns the shadow of the addresses s, or nil if all count as written.
func (b *buffer) shadowOf(s span) []byte {
	if b.known == nil {
		return nil
	}
	if b.cpuMapped {
		whole := isa.Shadow{Known: b.known.data, Data: b.pages.data, Fresh: garbage}
		whole.NoticeCPU(s.start-b.start, int(s.size()))
	}
	return b.known.data[s.start-b.start : s.end-b.start]
}

// markWritten notes a write of s by anything but a kernel.
func (b *buffer) markWritten(s span) {
	if b.known != nil {
		repeat(b.known.data[s.start-b.start:s.end-b.start], []byte{0xff})
	}
}

// writeCopy is write for bytes that have a shadow, which goes with them.
func (v *vm) writeCopy(addr uint64, data, shadow []byte) error {
	shadow = slices.Clone(shadow) // it may be that of the destination
	if err := v.write(addr, data); err != nil || shadow == nil {
		return err
	}
	return v.pieces(spanOf(addr, uint64(len(data))), isa.Write, func(b *buffer, part span, _ []byte) error {
		if b.known != nil {
			copy(b.known.data[part.start-b.start:], shadow[part.start-addr:part.end-addr])
		}
		return nil
	})
}
