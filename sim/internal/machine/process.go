package machine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Client is the user-space side of a process. Its methods may be called with
// the machine locked, and from several goroutines.
type Client interface {
	// Read and Write reach the client's memory at a CPU address.
	Read(addr uint64, p []byte) error
	Write(addr uint64, p []byte) error
	// Ordinary reports whether all addresses from start up to end are mapped,
	// and none of them from a device.
	Ordinary(start, end uint64) bool
	// Writable reports whether the client may write to a page.
	Writable(page uint64) bool
	// File returns the open file behind a descriptor, or nil.
	File(fd int) *File
	// Install gives the client a descriptor for a dma-buf of that size, during
	// an ioctl. [File.Close] must follow.
	Install(f *File, size uint64, closeOnExec bool) (fd int, err error)
	// OpenEvents gives it a descriptor from which to read events, likewise.
	OpenEvents() (stream EventStream, fd int, err error)
	// Identity returns the client's process id and name.
	Identity() (pid int, name string)
	// Kill ends the client, and reports whether it could.
	Kill() bool
}

// Rules says which checks apply to a process.
type Rules int

const (
	// Hardware checks only what a kernel or a GPU would mind.
	Hardware Rules = iota
	// Policy adds the rules that gokfd sets itself.
	Policy
)

// A Process is one address space that uses KFD.
type Process struct {
	m       *Machine
	client  Client
	policy  bool
	primary *Process        // nil unless this is a secondary process
	alive   context.Context // done once the process exits
	kill    context.CancelFunc

	opened    bool
	vms       []*vm // one for each GPU that the first open found
	byOffset  map[uint64]*buffer
	byAddress spanTree[*buffer] // mapped or not
	svm       spanTree[svmAttributes]
	queues    idTable[*queue]
	lastFreed uint64 // the offset of that buffer
	gemFiles  []*gemFile
	xnack     bool
	enabled   bool     // by RUNTIME_ENABLE
	codeList  uint64   // the address of the r_debug that came with that
	departed  []tenant // the buffers that were last freed, oldest first, if sanitizing

	eventTable
	addressSpace
}

// A File is an open device node, or a dma-buf.
type File struct {
	p *Process

	secondary *Process // of /dev/kfd, after CREATE_PROCESS

	gpu      *gpu     // of a render node
	acquirer *Process // set by ACQUIRE_VM
	gemState *gemFile // made on first use

	shared *object // of a dma-buf
	closed bool
}

// NewProcess adds a process.
func (m *Machine) NewProcess(c Client, rules Rules) (*Process, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, os.ErrClosed
	}
	return m.addProcess(c, rules == Policy), nil
}

func (m *Machine) addProcess(c Client, policy bool) *Process {
	p := &Process{
		m:          m,
		client:     c,
		policy:     policy,
		byOffset:   make(map[uint64]*buffer),
		queues:     newIDTable[*queue](0),
		eventTable: newEventTable(),
	}
	// As in kfd_process_xnack_mode, it starts on only if every GPU retries.
	p.xnack = !slices.ContainsFunc(m.gpus, func(g *gpu) bool { return !g.Retries })
	p.alive, p.kill = context.WithCancel(context.Background())
	m.processes = append(m.processes, p)
	return p
}

func (p *Process) exited() bool { return p.alive.Err() != nil }

// Open opens /dev/kfd or /dev/dri/renderD<minor>. Files need no closing: that
// frees only a secondary process, which otherwise ends with its primary.
func (p *Process) Open(path string) (*File, error) {
	m := p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.exited() {
		return nil, syscall.ENODEV
	}
	if path == ioctl.KFDPath {
		if m.linux73() && !slices.ContainsFunc(m.gpus, func(g *gpu) bool { return !m.hidden(g) }) {
			return nil, syscall.EINVAL
		}
		if !p.opened && p.policy && m.dice.oneIn(4) {
			return nil, syscall.EINTR
		}
		p.firstOpen()
		return &File{p: p}, nil
	}
	for _, g := range m.gpus {
		if path != fmt.Sprintf("/dev/dri/renderD%d", g.RenderMinor) {
			continue
		}
		if m.hidden(g) {
			return nil, syscall.EPERM
		}
		if m.forbidden(g) {
			return nil, syscall.EACCES
		}
		return &File{p: p, gpu: g}, nil
	}
	return nil, syscall.ENOENT
}

// firstOpen fixes the process's list of GPUs (kfd_init_apertures).
func (p *Process) firstOpen() {
	if p.opened {
		return
	}
	p.opened = true
	for _, g := range p.m.gpus {
		if !p.m.hidden(g) {
			p.vms = append(p.vms, newVM(p, g))
		}
	}
}

// vm returns the process's state on a GPU, or nil.
func (p *Process) vm(gpuID uint32) *vm {
	for _, v := range p.vms {
		if v.gpu.ID == gpuID {
			return v
		}
	}
	return nil
}

// bound is vm for the calls that need ACQUIRE_VM to have been made. They
// differ in their errno for that (kfd_bind_process_to_device).
func (p *Process) bound(gpuID uint32, unbound syscall.Errno) (*vm, error) {
	switch v := p.vm(gpuID); {
	case v == nil:
		return nil, syscall.EINVAL
	case v.render == nil:
		return nil, unbound
	default:
		v.awake = true
		return v, nil
	}
}

// Exit frees everything, ends running kernels and wakes waits.
func (p *Process) Exit() {
	p.m.mu.Lock()
	defer p.m.mu.Unlock()
	p.exit()
}

func (p *Process) exit() {
	m := p.m
	if p.exited() {
		return
	}
	p.kill()
	for _, s := range p.secondaries() {
		s.exit()
	}
	leaked := len(p.leaks()) > 0
	for len(p.queues.items) > 0 {
		for _, q := range p.queues.items {
			q.destroy() // lets go of the lock, so the map is read anew
			break
		}
	}
	for p.kernels() > 0 { // of queues that another call is destroying
		m.kernelDone.Wait()
	}
	for _, g := range p.gemFiles {
		for _, h := range g.handles.items {
			g.close(h)
		}
	}
	for _, v := range p.vms {
		v.announceProcess(ioctl.KFD_SMI_EVENT_PROCESS_END)
		v.mapped = spanTree[*buffer]{}
		for _, b := range v.handles.items {
			b.free()
		}
		v.doorbells.release()
		v.mmio.release()
	}
	p.ownPage.release()
	p.releaseAddresses(leaked)
	m.processes = slices.DeleteFunc(m.processes, func(o *Process) bool { return o == p })
}

func (p *Process) kernels() (n int) {
	for _, v := range p.vms {
		n += v.kernels
	}
	return n
}

// leaks describes what the process holds beyond what cannot or need not be
// given back: the event page, doorbells, the trap handler and fault events.
func (p *Process) leaks() []string {
	var list []string
	for _, id := range slices.Sorted(maps.Keys(p.queues.items)) {
		list = append(list, p.queues.items[id].String())
	}
	for _, id := range slices.Sorted(maps.Keys(p.signalIDs.items)) {
		list = append(list, fmt.Sprintf("signal event %d", id))
	}
	for _, v := range p.vms {
		for _, id := range slices.Sorted(maps.Keys(v.handles.items)) {
			b := v.handles.items[id]
			if b != p.eventPage && b.kind != doorbellMemory && b.kind != mmioMemory && !p.holdsTrapHandler(b) {
				list = append(list, b.String())
			}
		}
	}
	for s := range p.reserved.all() {
		if p.deviceMappings.first(s.span) == nil && p.byAddress.first(s.span) == nil {
			list = append(list, fmt.Sprintf("%d reserved bytes at %#x", s.size(), s.start))
		}
	}
	return list
}

func (p *Process) holdsTrapHandler(b *buffer) bool {
	return slices.ContainsFunc(p.vms, func(v *vm) bool { return v.tba != 0 && (b.has(v.tba) || b.has(v.tma)) })
}
