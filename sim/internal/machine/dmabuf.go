package machine

import (
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// closeOnExec is Linux's O_CLOEXEC.
const closeOnExec = 0x80000

// export gives the client a dma-buf of the object.
func (p *Process) export(o *object, flags uint32) (fd uint32, err error) {
	f := &File{p: p, shared: o.hold()}
	n, err := p.client.Install(f, o.memory.size, flags&closeOnExec != 0)
	if err != nil {
		o.drop()
	}
	return uint32(n), err
}

// imported returns the object behind a dma-buf.
func (p *Process) imported(fd uint32) (*object, error) {
	switch f := p.client.File(int(fd)); {
	case f == nil:
		return nil, syscall.EBADF
	case f.shared == nil:
		return nil, syscall.EINVAL
	default:
		return f.shared, nil
	}
}

// Close follows the closing of a file's last descriptor, in any process. It frees a
// dma-buf or a secondary process.
func (f *File) Close() {
	f.p.m.mu.Lock()
	defer f.p.m.mu.Unlock()
	if f.shared != nil && !f.closed {
		f.shared.drop()
	}
	f.closed = true
	if f.secondary != nil {
		f.secondary.exit()
	}
}

func (p *Process) exportDmabuf(a *ioctl.ExportDmabufArgs) (err error) {
	b := p.buffer(a.Handle)
	switch {
	case b == nil:
		return syscall.EINVAL
	case b.kind == userMemory:
		return syscall.EPERM
	case b.object == nil:
		return p.lacks("EXPORT_DMABUF of a " + b.String())
	}
	if err := b.showToCPU(); err != nil { // importers are as hard to watch
		return err
	}
	a.DmabufFD, err = p.export(b.object, a.Flags)
	return err
}

func (p *Process) importDmabuf(a *ioctl.ImportDmabufArgs) error {
	o, fileErr := p.imported(a.DmabufFD)
	v, err := p.bound(a.GPUID, syscall.ENODEV)
	switch {
	case fileErr != nil && (err == nil || p.m.cfg.Minor < minorDmabufExport): // old kernels look at the file first
		return fileErr
	case err != nil:
		return err
	}
	a.Handle = v.adopt(o.bufferOn(v, spanOf(a.VAAddr, o.memory.size), 0, flagWritable|flagExecutable))
	return nil
}

// getDmabufInfo answers for amdgpu_amdkfd_get_dmabuf_info.
func (p *Process) getDmabufInfo(a *ioctl.GetDmabufInfoArgs) error {
	if len(p.vms) == 0 {
		return syscall.EINVAL
	}
	o, err := p.imported(a.DmabufFD)
	if err != nil {
		return err
	}
	room := a.MetadataSize
	a.Size, a.MetadataSize = o.memory.size, o.metadata.Size
	if room < a.MetadataSize {
		return syscall.EINVAL
	}
	a.GPUID, a.Flags = o.gpu.ID, 1<<o.kind
	// Linux 6.12 takes an APU's VRAM from GTT. 7.3 does not if the carve-out is the larger, as is assumed here.
	if o.gpu.APU && p.m.cfg.Minor >= minorQueueChecks && !p.m.linux73() {
		a.Flags = 1 << gttMemory
	}
	if o.gemFlags&gemCPUAccess != 0 {
		a.Flags |= flagPublic
	}
	if a.MetadataPtr == 0 {
		return nil
	}
	return p.copyOut(a.MetadataPtr, o.metadata.Data[:o.metadata.Size])
}
