package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/shm"
)

// Local is a machine's kernel as an [ioctl.Driver], for a client in the
// simulator's own process.
type Local struct {
	ioctl.Base
	p *Process
	localClient
}

// firstFD is the first descriptor of a device. No real one is this high, so a mix-up
// fails and harms nothing.
const firstFD = 1 << 30

// NewLocal adds a process, whose memory is the caller's.
func (m *Machine) NewLocal(rules Rules) (*Local, error) {
	d := new(Local)
	d.files = newIDTable[*File](firstFD)
	d.dmabufs = make(map[shm.FileID]dmabuf)
	p, err := m.NewProcess(&d.localClient, rules)
	if err != nil {
		return nil, err
	}
	d.p, d.space, p.tracked = p, &p.addressSpace, true
	return d, nil
}

// Capabilities implements [ioctl.Driver].
func (d *Local) Capabilities() ioctl.Capabilities {
	var targets []string
	for _, g := range d.p.m.gpus {
		targets = append(targets, g.Target)
	}
	return ioctl.Capabilities(feature.OfLinux(fmt.Sprintf("simulator (%s)", strings.Join(targets, ", ")), true))
}

// Topology implements [ioctl.Driver].
func (d *Local) Topology() fs.FS { return d.p.m.Topology() }

// Open implements [ioctl.Driver].
func (d *Local) Open(path string) (int, error) {
	f, err := d.p.Open(path)
	if err != nil {
		return -1, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return int(d.files.add(f)), nil
}

// CloseFD implements [ioctl.Driver].
func (d *Local) CloseFD(fd int) error {
	if fd < firstFD && d.File(fd) != nil {
		defer d.closeDmabufs(shm.Token.Abandoned)
		return shm.CloseFD(fd)
	}
	d.mu.Lock()
	f := d.files.items[uint32(fd)]
	if f != nil {
		d.files.remove(uint32(fd))
	}
	d.mu.Unlock()
	if f == nil {
		return syscall.EBADF
	}
	f.Close()
	return nil
}

// Ioctl implements [ioctl.Driver].
func (d *Local) Ioctl(fd int, req ioctl.Request, arg unsafe.Pointer) error {
	if arg == nil && req.Size() > 0 {
		return syscall.EFAULT
	}
	if req == ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU || req == ioctl.AMDKFD_IOC_AVAILABLE_MEMORY || req == ioctl.AMDKFD_IOC_EXPORT_DMABUF {
		d.closeDmabufs(shm.Token.Abandoned)
	}
	return d.p.Ioctl(context.Background(), d.File(fd), req, unsafe.Slice((*byte)(arg), req.Size()))
}

// Reserve implements [ioctl.Driver].
func (d *Local) Reserve(size uintptr) (uintptr, error) {
	d.p.m.mu.Lock()
	defer d.p.m.mu.Unlock()
	addr, err := d.p.reserve(uint64(size))
	return uintptr(addr), err
}

// Mmap implements [ioctl.Driver].
func (d *Local) Mmap(addr, size uintptr, fd int, offset uint64) error {
	d.p.m.mu.Lock()
	defer d.p.m.mu.Unlock()
	return d.p.mapAt(spanOf(uint64(addr), roundUp(uint64(size), cpuPage)), d.File(fd), offset)
}

// Munmap implements [ioctl.Driver].
func (d *Local) Munmap(addr, size uintptr) error {
	d.p.m.mu.Lock()
	defer d.p.m.mu.Unlock()
	return d.p.munmap(spanOf(uint64(addr), roundUp(uint64(size), cpuPage)))
}

// Exit ends the process, and under [Policy] reports what it still held.
func (d *Local) Exit() {
	p := d.p
	p.m.mu.Lock()
	if !p.exited() {
		for _, what := range p.leaks() {
			p.disapprove(leak, "%s", what)
		}
	}
	p.m.mu.Unlock()
	p.Exit()

	d.mu.Lock()
	files := slices.Collect(maps.Values(d.files.items))
	d.mu.Unlock()
	for _, f := range files {
		f.Close()
	}
	d.closeDmabufs(func(shm.Token) bool { return true })
}

// A dmabuf has real descriptors, since a program makes an [os.File] of it. The
// simulator hears of no close, and so looks for one when it matters.
type dmabuf struct {
	file  *File
	token shm.Token
}

func (c *localClient) closeDmabufs(closed func(shm.Token) bool) {
	var gone []dmabuf
	c.mu.Lock()
	for id, b := range c.dmabufs {
		if closed(b.token) {
			gone = append(gone, b)
			delete(c.dmabufs, id)
		}
	}
	c.mu.Unlock()
	for _, b := range gone {
		b.token.Close()
		b.file.Close()
	}
}

type localClient struct {
	space *addressSpace

	mu      sync.Mutex // guards the rest
	files   idTable[*File]
	dmabufs map[shm.FileID]dmabuf
}

func (c *localClient) File(fd int) *File {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fd >= firstFD {
		return c.files.items[uint32(fd)]
	}
	id, open := shm.Identify(fd)
	if !open {
		return nil
	}
	return c.dmabufs[id].file
}

func (c *localClient) Install(f *File, _ uint64, _ bool) (int, error) {
	token, fd, err := shm.NewToken()
	if err != nil {
		return -1, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dmabufs[token.ID] = dmabuf{f, token}
	return fd, nil
}

// OpenEvents fails, since a driver has no call with which to read a descriptor.
func (*localClient) OpenEvents() (EventStream, int, error) { return nil, 0, errors.ErrUnsupported }

func (*localClient) Identity() (int, string) { return os.Getpid(), "" }

func (c *localClient) Ordinary(start, end uint64) bool {
	s := span{start, end}
	return c.space.deviceMappings.first(s) == nil && c.space.bufferMappings.first(s) == nil &&
		end <= userAddressEnd && shm.Mapped(uintptr(start), uintptr(s.size()))
}

func (*localClient) Writable(page uint64) bool { return !shm.ReadOnly(uintptr(page)) }

func (*localClient) Kill() bool { return false }

func (*localClient) Read(addr uint64, p []byte) error {
	return guarded(addr, len(p), func(theirs []byte) { copy(p, theirs) })
}

func (*localClient) Write(addr uint64, p []byte) error {
	return guarded(addr, len(p), func(theirs []byte) { copy(theirs, p) })
}

// guarded turns a bad address into EFAULT.
func guarded(addr uint64, n int, access func([]byte)) (err error) {
	if addr == 0 || addr >= userAddressEnd { // the race detector makes slicing these fatal
		return syscall.EFAULT
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = syscall.EFAULT
		}
	}()
	access(rawmem.Slice[byte](uintptr(addr), n))
	return nil
}
