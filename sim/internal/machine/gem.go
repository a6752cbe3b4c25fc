package machine

import "syscall"

// GEM is how libdrm allocates and maps memory through a render node. The structs
// here are those of drm.h and amdgpu_drm.h.

// AMDGPU_GEM_CREATE_*.
const (
	gemCPUAccess   = 1 << 0
	gemNoCPUAccess = 1 << 1
	gemAlwaysValid = 1 << 6
	gemUserFlags   = 0x110cf // all that a program may set without TMZ
)

// gemFile is what a render node holds for libdrm.
type gemFile struct {
	handles  idTable[*gemHandle]
	byOffset map[uint64]*gemHandle
	ownVM    *vm // for mappings, unless KFD has acquired the node
	submissions
}

// A gemHandle is a file's hold on an object.
type gemHandle struct {
	*object
	id       uint32
	mappings map[uint64]*buffer // by address
}

// gem returns the file's state, which lasts until its process exits.
func (f *File) gem() *gemFile {
	if f.gemState == nil {
		f.gemState = &gemFile{
			handles:     newIDTable[*gemHandle](1),
			byOffset:    make(map[uint64]*gemHandle),
			ownVM:       newVM(f.p, f.gpu),
			submissions: newSubmissions(),
		}
		f.p.gemFiles = append(f.p.gemFiles, f.gemState)
	}
	return f.gemState
}

// addressSpace returns the page table that the file's mappings go into.
func (f *File) addressSpace() *vm {
	if v := f.process().vm(f.gpu.ID); v != nil && v.render == f {
		return v
	}
	return f.gem().ownVM
}

// add takes over a hold on o.
func (g *gemFile) add(o *object) uint32 {
	h := &gemHandle{object: o, mappings: make(map[uint64]*buffer)}
	h.id = g.handles.add(h)
	g.byOffset[o.offset()] = h
	return h.id
}

func (g *gemFile) close(h *gemHandle) {
	for _, b := range h.mappings {
		h.unmap(b)
	}
	g.handles.remove(h.id)
	delete(g.byOffset, h.offset())
	h.drop()
}

func (h *gemHandle) unmap(b *buffer) {
	b.owner.removeMapping(b)
	delete(h.mappings, b.start)
	b.free()
}

func (f *File) handle(id uint32) (*gemHandle, error) {
	if h := f.gem().handles.items[id]; h != nil {
		return h, nil
	}
	return nil, syscall.ENOENT
}

type gemCreateArgs struct{ Size, Alignment, Domains, Flags uint64 }

// gemCreate answers for amdgpu_gem_create_ioctl, which clears the memory.
func (f *File) gemCreate(a *gemCreateArgs) (handle uint64, err error) {
	const cpuDomain, gttDomain, vramDomain, allDomains = 1, 2, 4, 0x3f
	size := roundUp(a.Size, cpuPage)
	switch {
	case a.Flags&^gemUserFlags != 0, a.Domains&^allDomains != 0, size == 0:
		return 0, syscall.EINVAL
	case a.Domains&^(cpuDomain|gttDomain|vramDomain) != 0:
		return 0, f.p.lacks("GEM_CREATE in the GDS, GWS and OA domains")
	}
	o := &object{m: f.p.m, gpu: f.gpu, kind: gttMemory, gemFlags: a.Flags}
	if a.Domains&vramDomain != 0 {
		o.kind = vramMemory
	}
	if err := o.allocate(size); err != nil {
		return 0, err
	}
	return uint64(f.gem().add(o)), nil
}

type gemHandleArgs struct{ Handle, _ uint32 }

func (f *File) gemClose(a *gemHandleArgs) error {
	h, err := f.handle(a.Handle)
	if err != nil {
		return syscall.EINVAL
	}
	f.gem().close(h)
	return nil
}

func (f *File) gemMmap(a *gemHandleArgs) (offset uint64, err error) {
	switch h, err := f.handle(a.Handle); {
	case err != nil:
		return 0, err
	case h.gemFlags&gemNoCPUAccess != 0:
		return 0, syscall.EPERM
	default:
		return h.offset(), nil
	}
}

// gemWaitIdle finds every object idle, since a submission ends within its call.
func (f *File) gemWaitIdle(a *gemHandleArgs) (busy uint64, err error) {
	_, err = f.handle(a.Handle)
	return 0, err
}

type gemMetadata struct {
	Flags, Tiling uint64
	Size          uint32
	Data          [256]byte
}

type gemMetadataArgs struct {
	Handle, Op uint32
	gemMetadata
}

func (f *File) gemMetadata(a *gemMetadataArgs) error {
	const set, get = 1, 2
	switch h, err := f.handle(a.Handle); {
	case err != nil:
		return err
	case a.Op == get:
		a.gemMetadata = h.metadata
	case a.Op == set && int(a.Size) > len(a.Data):
		return syscall.EINVAL
	case a.Op == set:
		h.metadata = a.gemMetadata
	}
	return nil
}

type gemOpArgs struct {
	Handle, Op uint32
	Value      uint64
}

func (f *File) gemOp(a *gemOpArgs) error {
	const getCreateInfo = 0
	h, err := f.handle(a.Handle)
	if err != nil {
		return err
	}
	if a.Op != getCreateInfo {
		return f.p.lacks("GEM_OP's SET_PLACEMENT")
	}
	domains := map[memoryKind]uint64{gttMemory: 2, vramMemory: 4}
	return f.p.copyOut(a.Value, bytesOf(&gemCreateArgs{h.memory.size, cpuPage, domains[h.kind], h.gemFlags}))
}

type gemVAArgs struct {
	Handle, _, Operation, Flags uint32
	Address, Offset, Size       uint64
}

// gemVA answers for amdgpu_gem_va_ioctl.
func (f *File) gemVA(a *gemVAArgs) error {
	const (
		mapIt, unmapIt, lastOperation   = 1, 2, 4
		writable, executable, partially = 1 << 2, 1 << 3, 1 << 4
	)
	switch {
	case a.Address < gpuvmBase, a.Operation < mapIt, a.Operation > lastOperation:
		return syscall.EINVAL
	case a.Operation > unmapIt, a.Flags&partially != 0:
		return f.p.lacks("GEM_VA's CLEAR, REPLACE and partially resident mappings")
	}
	h, err := f.handle(a.Handle)
	if err != nil {
		return err
	}
	s := spanOf(a.Address%pageTableEnd, a.Size)
	if a.Operation == unmapIt {
		if h.mappings[s.start] == nil {
			return syscall.ENOENT
		}
		h.unmap(h.mappings[s.start])
		return nil
	}

	if a.Size == 0 || (a.Size|a.Offset)%cpuPage != 0 || a.Size > h.memory.size || a.Offset > h.memory.size-a.Size {
		return syscall.EINVAL
	}
	var flags uint32
	if a.Flags&writable != 0 {
		flags |= flagWritable
	}
	if a.Flags&executable != 0 {
		flags |= flagExecutable
	}
	b := h.bufferOn(f.addressSpace(), s, a.Offset, flags)
	if err := b.owner.mapBuffer(b); err != nil {
		b.free()
		return err
	}
	h.mappings[s.start] = b
	return nil
}

type primeArgs struct{ Handle, Flags, FD uint32 }

func (f *File) primeHandleToFD(a *primeArgs) error {
	h, err := f.handle(a.Handle)
	switch {
	case err != nil:
		return err
	case h.gemFlags&gemAlwaysValid != 0:
		return syscall.EPERM
	}
	a.FD, err = f.p.export(h.object, a.Flags)
	return err
}

// primeFDToHandle gives a file one handle for an object, however often it is imported.
func (f *File) primeFDToHandle(a *primeArgs) error {
	o, err := f.p.imported(a.FD)
	if err != nil {
		return err
	}
	if h := f.gem().byOffset[o.offset()]; h != nil {
		a.Handle = h.id
	} else {
		a.Handle = f.gem().add(o.hold())
	}
	return nil
}
