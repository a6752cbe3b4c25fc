package machine

import (
	"cmp"
	"syscall"
)

// An object is VRAM or GTT memory (amdgpu_bo). It lasts while a buffer, a GEM
// handle or a dma-buf of any process holds it.
type object struct {
	m       *Machine
	gpu     *gpu
	kind    memoryKind
	memory  *pages
	holders int
	// counted is set if KFD made it. The driver would evict to make room for others.
	counted  bool
	gemFlags uint64 // AMDGPU_GEM_CREATE_*
	metadata gemMetadata
}

// vramBlock is what AVAILABLE_MEMORY rounds each buffer up to.
const vramBlock = 2 << 20

func (m *Machine) gttLimit() uint64 {
	limit := m.ram / 2
	for _, g := range m.gpus {
		if g.APU {
			limit = max(limit, g.VRAM)
		}
	}
	return cmp.Or(m.knobs.GTTLimit, limit)
}

// vramLimit leaves room for page tables (amdgpu_amdkfd_reserve_mem_limit).
func (m *Machine) vramLimit(g *gpu) uint64 {
	return cmp.Or(m.knobs.VRAMLimit, g.VRAM-min(g.VRAM, max(m.ram>>14, 8<<20)))
}

// allocate gives a new object its memory, and its first holder.
func (o *object) allocate(size uint64) (err error) {
	used, limit := o.m.count.GTTBytes, o.m.gttLimit()
	if o.kind == vramMemory {
		used, limit = o.gpu.vramUsed, o.m.vramLimit(o.gpu)
	}
	if o.counted {
		limit -= min(limit, used)
	}
	if size > limit {
		return syscall.ENOMEM
	}
	if o.memory, err = o.m.newPages(size); err != nil {
		return err
	}
	o.holders = 1
	o.account(1)
	return nil
}

// account adds the object to KFD's totals, or with -1 takes it out.
func (o *object) account(sign int64) {
	size := o.memory.size
	o.gpu.card.account(o, uint64(sign)*size)
	switch {
	case !o.counted:
	case o.kind == vramMemory:
		o.gpu.vramUsed += uint64(sign) * size
		o.gpu.vramRounded += uint64(sign) * roundUp(size, vramBlock)
	default:
		o.m.count.GTTBytes += uint64(sign) * size
	}
}

func (o *object) hold() *object {
	o.holders++
	return o
}

func (o *object) drop() {
	o.holders--
	if o.holders == 0 {
		o.account(-1)
		o.memory.release()
	}
}

// offset returns where a render node maps the object.
func (o *object) offset() uint64 { return uint64(o.memory.off) }

// bufferOn returns a further buffer that holds the object, and shows it from a
// byte on. Whoever else holds the object may write it at any time, as the CPU may.
func (o *object) bufferOn(v *vm, s span, from uint64, flags uint32) *buffer {
	return &buffer{
		span: s, owner: v, kind: o.kind, flags: flags | 1<<o.kind,
		object: o.hold(), pages: o.memory.part(from, s.size()), cpuMapped: true,
	}
}
