package kfd

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

const (
	// exportMinor brought EXPORT_DMABUF, and the import of another device's buffers.
	exportMinor = 12
	// linuxCloseOnExec is O_CLOEXEC, as KFD takes it on any system.
	linuxCloseOnExec = 0x80000
)

// CheckExport returns nil if the kernel supports [Memory.Export], and otherwise an
// error that matches [errors.ErrUnsupported].
func (p *Process) CheckExport() error {
	if p.isNil() {
		return errNilProcess
	}
	if err := p.canImport(); err != nil {
		return err
	}
	if p.k.minor < exportMinor {
		return fmt.Errorf("%w: the kernel has KFD 1.%d, and exporting memory needs 1.%d, of Linux 6.4", errors.ErrUnsupported, p.k.minor, exportMinor)
	}
	return nil
}

func (p *Process) canImport() error {
	if p.caps.NoUserPointers {
		return fmt.Errorf("%w: %s bears only memory that the process allocates itself; Linux 6.4 shares it as dma-bufs", errors.ErrUnsupported, p.caps.Name)
	}
	return nil
}

// Export returns a dma-buf, a file descriptor through which another process or API
// can use all the memory's pages. The caller closes the file. The pages last as long
// as the file or any import of it does, even after [Memory.Free].
func (m *Memory) Export() (*os.File, error) {
	if m.isNil() {
		return nil, errNilMemory
	}
	if err := m.p.CheckExport(); err != nil {
		return nil, fmt.Errorf("export memory: %w", err)
	}
	if err := m.p.lock(); err != nil {
		return nil, err
	}
	defer m.p.unlock()
	switch {
	case !m.allocated:
		return nil, fmt.Errorf("export memory: %w", ErrClosed)
	case m.flags&(vram|gtt) == 0:
		return nil, fmt.Errorf("export memory: %w: only VRAM and GTT can be exported, not pinned pages or registers", ErrUnsuitable)
	}
	args := ioctl.ExportDmabufArgs{Handle: m.handle, Flags: linuxCloseOnExec}
	if err := call(m.p, ioctl.AMDKFD_IOC_EXPORT_DMABUF, &args); err != nil {
		return nil, fmt.Errorf("export memory: %w", err)
	}
	return os.NewFile(uintptr(args.DmabufFD), "dma-buf"), nil
}

// Import maps a whole dma-buf of an AMD GPU to this GPU, and not to the CPU. The
// caller still owns the file, and may close it at once. Another GPU's VRAM needs a
// link between the two, as for [Memory.MapTo].
func (g *GPU) Import(file *os.File) (m *Memory, err error) {
	if g.isNil() {
		return nil, errNilGPU
	}
	if err := g.p.canImport(); err != nil {
		return nil, fmt.Errorf("import a dma-buf: %w", err)
	}
	if file == nil || *file == (os.File{}) {
		return nil, fmt.Errorf("import a dma-buf: %w: the file is nil or was never opened", ErrUnsuitable)
	}
	descriptor, err := file.SyscallConn()
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", file.Name(), err)
	}
	closed := descriptor.Control(func(fd uintptr) { m, err = g.importFD(uint32(fd)) })
	if closed != nil {
		return nil, fmt.Errorf("import %s: the file is %w", file.Name(), ErrClosed)
	}
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", file.Name(), err)
	}
	return m, nil
}

func (g *GPU) importFD(fd uint32) (*Memory, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.p.unlock()
	info, err := g.p.describeDmabuf(fd)
	if err != nil {
		return nil, err
	}
	importer, err := g.importerFor(info.GPUID)
	if err != nil {
		return nil, err
	}
	return g.newMemory(int(min(info.Size, math.MaxInt)), "imported memory", func(m *Memory) error {
		if err := m.reserve(); err != nil {
			return err
		}
		if err := g.checkReach(m); err != nil {
			return err
		}
		args := ioctl.ImportDmabufArgs{VAAddr: m.Addr(), GPUID: importer, DmabufFD: fd}
		if err := call(g.p, ioctl.AMDKFD_IOC_IMPORT_DMABUF, &args); err != nil {
			return err
		}
		m.handle, m.flags, m.allocated = args.Handle, info.Flags|executable|writable, true
		err := g.p.mapTo(m, g.space)
		if errors.Is(err, syscall.EINVAL) && importer != g.node.GPUID {
			return fmt.Errorf("%w: it is memory of another GPU, so import it there and copy (%w)", ErrNoPeerAccess, err)
		}
		return err
	})
}

func (p *Process) describeDmabuf(fd uint32) (ioctl.GetDmabufInfoArgs, error) {
	// Some kernels want room for a graphics API's metadata, even with no buffer for it.
	const anyMetadata = 64 << 10
	info := ioctl.GetDmabufInfoArgs{DmabufFD: fd, MetadataSize: anyMetadata}
	err := call(p, ioctl.AMDKFD_IOC_GET_DMABUF_INFO, &info)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) {
		err = fmt.Errorf("%w: it is no dma-buf of an AMD GPU's VRAM or GTT (%w)", ErrUnsuitable, err)
	}
	return info, err
}

// importerFor returns the GPU that is to import a buffer. As in libhsakmt, that is
// the one whose memory it is, if the process may use that.
func (g *GPU) importerFor(owner uint32) (gpuID uint32, err error) {
	gpus := g.p.system.GPUs
	i := slices.IndexFunc(gpus, func(node *topology.GPU) bool { return node.GPUID == owner })
	switch {
	case i >= 0:
		_, err = g.p.acquireSpace(gpus[i].Node)
		return owner, err
	case g.p.k.minor < exportMinor:
		return 0, fmt.Errorf("%w: it is memory of a GPU that the process does not see, and importing that needs Linux 6.4", errors.ErrUnsupported)
	}
	return g.node.GPUID, nil
}
