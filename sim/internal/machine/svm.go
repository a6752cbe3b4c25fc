package machine

import (
	"slices"
	"sort"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// An svmRange is a part of the client's own memory that GPUs may reach at the
// same address. It never migrates.
type svmRange struct {
	span
	flags                            uint32
	access, inPlace                  uint64 // a bit for each GPU index
	preferred, prefetch, granularity uint32
}

func defaultSVMRange(s span) *svmRange {
	return &svmRange{
		span:        s,
		flags:       ioctl.KFD_IOCTL_SVM_FLAG_HOST_ACCESS | ioctl.KFD_IOCTL_SVM_FLAG_COHERENT,
		preferred:   ioctl.KFD_IOCTL_SVM_LOCATION_UNDEFINED,
		prefetch:    ioctl.KFD_IOCTL_SVM_LOCATION_UNDEFINED,
		granularity: 9,
	}
}

func (r *svmRange) allows(g *gpu) bool { return (r.access|r.inPlace)>>g.index&1 != 0 }

// svmSearch returns the index of the first range that ends after addr.
func (p *Process) svmSearch(addr uint64) int {
	return sort.Search(len(p.svm), func(i int) bool { return p.svm[i].end > addr })
}

func (p *Process) svmAt(addr uint64) *svmRange {
	if i := p.svmSearch(addr); i < len(p.svm) && p.svm[i].has(addr) {
		return p.svm[i]
	}
	return nil
}

// splitSVM cuts the ranges at both ends of s, and returns the indices of those inside.
func (p *Process) splitSVM(s span) (from, to int) {
	for _, addr := range []uint64{s.start, s.end} {
		if r := p.svmAt(addr); r != nil && r.start < addr {
			lower := *r
			lower.end, r.start = addr, addr
			p.svm = slices.Insert(p.svm, p.svmSearch(addr), &lower)
		}
	}
	return p.svmSearch(s.start), p.svmSearch(s.end)
}

func (p *Process) dropSVM(s span) {
	from, to := p.splitSVM(s)
	p.svm = slices.Delete(p.svm, from, max(from, to))
}

// svmConflict reports whether s overlaps a range. The kernel forgets a range at
// munmap; for a client whose munmap is never seen, reuse is taken to mean that.
func (p *Process) svmConflict(s span) bool {
	i := p.svmSearch(s.start)
	if i == len(p.svm) || !p.svm[i].overlaps(s) {
		return false
	}
	if !p.tracked {
		p.dropSVM(span{s.start / cpuPage * cpuPage, roundUp(s.end, cpuPage)})
	}
	return p.tracked
}

// svmBufferAt returns the range at addr in the shape of a buffer, or nil.
func (v *vm) svmBufferAt(addr uint64) *buffer {
	r := v.p.svmAt(addr)
	if r == nil && v.p.xnack && addr < gpuvmEnd { // the GPU faults pages in
		r = defaultSVMRange(blockOf(addr, cpuPage))
	} else if r == nil || !r.allows(v.gpu) {
		return nil
	}
	b := &buffer{span: r.span, owner: v, kind: userMemory, userAddr: r.start, cpuMapped: true}
	b.flags = ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
	if r.flags&ioctl.KFD_IOCTL_SVM_FLAG_GPU_RO == 0 {
		b.flags |= flagWritable
	}
	if r.flags&ioctl.KFD_IOCTL_SVM_FLAG_GPU_EXEC != 0 {
		b.flags |= flagExecutable
	}
	if r.flags&ioctl.KFD_IOCTL_SVM_FLAG_COHERENT != 0 {
		b.flags |= flagCoherent
	}
	return b
}

// svmAlwaysMapped answers for kfd_queue_buffer_svm_get.
func (v *vm) svmAlwaysMapped(s span) bool {
	for addr := s.start; addr < s.end; {
		r := v.p.svmAt(addr)
		if r == nil || !r.allows(v.gpu) || r.flags&ioctl.KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED == 0 {
			return false
		}
		addr = r.end
	}
	return true
}

// svmIoctl answers for kfd_ioctl_svm. The attributes follow the struct.
func (p *Process) svmIoctl(arg []byte) error {
	if p.m.knobs.NoSVM {
		return syscall.EPERM
	}
	var a ioctl.SVMArgs
	tail := arg[copy(bytesOf(&a), arg):]
	s := spanOf(a.StartAddr, a.Size)
	if a.StartAddr == 0 || a.Size == 0 || (a.StartAddr|a.Size)%cpuPage != 0 || s.end < s.start ||
		a.Op > ioctl.KFD_IOCTL_SVM_OP_GET_ATTR || uint64(a.Nattr) > uint64(len(tail))/uint64(unsafe.Sizeof(ioctl.SVMAttribute{})) {
		return syscall.EINVAL
	}
	attrs := make([]ioctl.SVMAttribute, a.Nattr)
	copy(rawmem.Bytes(attrs), tail)
	if a.Op == ioctl.KFD_IOCTL_SVM_OP_GET_ATTR {
		err := p.getSVM(s, attrs)
		copy(tail, rawmem.Bytes(attrs))
		return err
	}

	for _, at := range attrs {
		if err := p.applySVM(defaultSVMRange(s), at); err != nil {
			return err
		}
	}
	for _, b := range p.byOffset {
		if b.overlaps(s) {
			return syscall.EADDRINUSE
		}
	}
	from, to := p.splitSVM(s)
	ranges := p.coverSVM(s)
	for _, r := range ranges {
		for _, at := range attrs {
			_ = p.applySVM(r, at) // checked above
		}
	}
	p.svm = slices.Replace(p.svm, from, to, ranges...)
	return nil
}

// coverSVM returns the ranges that overlap s, with new ones for the gaps.
func (p *Process) coverSVM(s span) []*svmRange {
	var ranges []*svmRange
	for addr := s.start; addr < s.end; addr = ranges[len(ranges)-1].end {
		r := p.svmAt(addr)
		if r == nil {
			r = defaultSVMRange(span{addr, s.end})
			if i := p.svmSearch(addr); i < len(p.svm) {
				r.end = min(r.end, p.svm[i].start)
			}
		}
		ranges = append(ranges, r)
	}
	return ranges
}

func (p *Process) applySVM(r *svmRange, at ioctl.SVMAttribute) error {
	v := p.vm(at.Value)
	place := v != nil || at.Value == ioctl.KFD_IOCTL_SVM_LOCATION_SYSMEM
	switch t := at.Type; {
	case t == ioctl.KFD_IOCTL_SVM_ATTR_PREFERRED_LOC && (place || at.Value == ioctl.KFD_IOCTL_SVM_LOCATION_UNDEFINED):
		r.preferred = at.Value
	case t == ioctl.KFD_IOCTL_SVM_ATTR_PREFETCH_LOC && place:
		r.prefetch = at.Value
	case t == ioctl.KFD_IOCTL_SVM_ATTR_SET_FLAGS:
		r.flags |= at.Value
	case t == ioctl.KFD_IOCTL_SVM_ATTR_CLR_FLAGS:
		r.flags &^= at.Value
	case t == ioctl.KFD_IOCTL_SVM_ATTR_GRANULARITY:
		r.granularity = min(at.Value, 0x3f)
	case isSVMAccess(t) && v != nil:
		bit := uint64(1) << v.gpu.index
		r.access &^= bit
		r.inPlace &^= bit
		switch t {
		case ioctl.KFD_IOCTL_SVM_ATTR_ACCESS:
			r.access |= bit
		case ioctl.KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE:
			r.inPlace |= bit
		}
	default:
		return syscall.EINVAL
	}
	return nil
}

func isSVMAccess(t uint32) bool {
	return ioctl.KFD_IOCTL_SVM_ATTR_ACCESS <= t && t <= ioctl.KFD_IOCTL_SVM_ATTR_NO_ACCESS
}

// getSVM reports what all of s has in common (svm_range_get_attr).
func (p *Process) getSVM(s span, attrs []ioctl.SVMAttribute) error {
	ranges := p.coverSVM(s)
	all, anyFlags := *ranges[0], uint32(0)
	for _, r := range ranges {
		all.flags &= r.flags
		anyFlags |= r.flags
		all.access &= r.access
		all.inPlace &= r.inPlace
		all.granularity = min(all.granularity, r.granularity)
		if r.preferred != all.preferred {
			all.preferred = ioctl.KFD_IOCTL_SVM_LOCATION_UNDEFINED
		}
		if r.prefetch != all.prefetch {
			all.prefetch = ioctl.KFD_IOCTL_SVM_LOCATION_UNDEFINED
		}
	}
	values := map[uint32]uint32{
		ioctl.KFD_IOCTL_SVM_ATTR_PREFERRED_LOC: all.preferred,
		ioctl.KFD_IOCTL_SVM_ATTR_PREFETCH_LOC:  all.prefetch,
		ioctl.KFD_IOCTL_SVM_ATTR_SET_FLAGS:     all.flags,
		ioctl.KFD_IOCTL_SVM_ATTR_CLR_FLAGS:     ^anyFlags,
		ioctl.KFD_IOCTL_SVM_ATTR_GRANULARITY:   all.granularity,
	}
	for i := range attrs {
		at := &attrs[i]
		value, plain := values[at.Type]
		switch v := p.vm(at.Value); {
		case plain:
			at.Value = value
		case at.Type != ioctl.KFD_IOCTL_SVM_ATTR_ACCESS || v == nil:
			return syscall.EINVAL
		case all.inPlace>>v.gpu.index&1 != 0:
			at.Type = ioctl.KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE
		case !all.allows(v.gpu):
			at.Type = ioctl.KFD_IOCTL_SVM_ATTR_NO_ACCESS
		}
	}
	return nil
}
