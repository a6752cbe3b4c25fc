// Package machine is the simulator's machinery: Linux's amdkfd and the GPUs
// behind it, serving any number of processes.
package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Config describes a machine.
type Config struct {
	// Topology is the KFD topology tree, from which the GPUs are made.
	Topology fs.FS
	// Minor is the KFD minor version; 0 means 17.
	Minor uint32
	// Early selects the rules of kernels before January 2026.
	Early bool
	// Null completes packets at once, unchecked, and runs no kernel or copy.
	Null bool
	// Seed picks the timing. With 0, a packet never runs before its doorbell,
	// and no interrupt is lost.
	Seed uint64
	// LowOffsets makes every mmap offset a plain offset into [Process.Backing].
	LowOffsets bool
	// OnViolation, if set, is called for each violation, with the machine locked.
	OnViolation func(Violation)
	Observer    Observer
}

// A Violation is something that hardware would answer with a hang or a wrong result.
type Violation struct{ Name, Detail string }

// GPUInfo describes a GPU.
type GPUInfo struct {
	Node        int
	ID          uint32 // gpu_id
	Target      string
	RenderMinor int
	APU         bool
	VRAM        uint64
	ClockKHz    uint32 // of timestamps
	// Properties holds the node's properties file.
	Properties map[string]uint64
}

// A Client is the user-space side of a process.
type Client interface {
	// Read and Write reach the client's memory at a CPU address.
	Read(addr uint64, p []byte) error
	Write(addr uint64, p []byte) error
	// File returns the open file behind a descriptor, or nil.
	File(fd int) *File
}

// Rules says which checks apply to a process.
type Rules int

const (
	// Hardware checks only what a kernel or a GPU would mind.
	Hardware Rules = iota
	// Policy adds the rules that gokfd sets itself.
	Policy
)

// A Machine is a kernel and its GPUs.
type Machine struct{ simhook.Control }

// A Process is one address space that uses KFD.
type Process struct{}

// A File is an open device node.
type File struct{}

var errNotYet = errors.New("the simulator is not written yet")

// New starts a machine.
func New(cfg Config) (*Machine, error) { return nil, errNotYet }

// Close ends every process and stops the machine.
func (m *Machine) Close() {}

// GPUs lists the GPUs in node order.
func (m *Machine) GPUs() []GPUInfo { return nil }

// Topology returns the topology tree as a process sees it.
func (m *Machine) Topology() fs.FS { return nil }

// Violations lists what the machine has objected to.
func (m *Machine) Violations() []Violation { return nil }

// NewProcess adds a process.
func (m *Machine) NewProcess(c Client, rules Rules) (*Process, error) { return nil, errNotYet }

// Backing returns the sparse file that holds all of the process's buffers and doorbells.
func (p *Process) Backing() *os.File { return nil }

// Open opens /dev/kfd or /dev/dri/renderD<minor>. Files need no closing.
func (p *Process) Open(path string) (*File, error) { return nil, errNotYet }

// Ioctl serves a KFD or DRM request. arg holds req.Size() bytes, and is updated
// in place even on failure. WAIT_EVENTS blocks, and ends with EINTR once ctx is done.
func (p *Process) Ioctl(ctx context.Context, f *File, req ioctl.Request, arg []byte) error {
	return errNotYet
}

// Mmap checks a shared mapping of a device, and returns its offset in [Process.Backing].
func (p *Process) Mmap(f *File, offset, size uint64) (int64, error) { return 0, errNotYet }

// Exit frees everything, ends running kernels and wakes waits.
func (p *Process) Exit() {}

// ReadGPU reads memory through the page table of the GPU with that gpu_id.
func (v View) ReadGPU(gpuID uint32, addr uint64, p []byte) error { return errNotYet }

// ReadCPU reads the client's memory.
func (v View) ReadCPU(addr uint64, p []byte) error { return errNotYet }

// BufferAt returns the allocation that holds a GPU address.
func (v View) BufferAt(addr uint64) (BufferInfo, bool) { return BufferInfo{}, false }
