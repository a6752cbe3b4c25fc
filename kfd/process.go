// Package kfd is a thin layer over AMD's Kernel Fusion Driver (KFD), the compute
// half of the amdgpu driver, at /dev/kfd. It has handles for the process, each GPU's
// address space, memory, queues and events. Most programs use package hsa instead.
//
// # Terms
//
// "The kernel" here means the operating system's. The package also uses these terms:
//
//   - VRAM is a GPU's own memory. GTT (graphics translation table) memory is host memory
//     that the driver allocates and pins for a GPU.
//   - The BAR (base address register) is the CPU's window on VRAM. A large BAR covers
//     all of it.
//   - LDS, the local data share, is CUDA's shared memory, and scratch is its local
//     memory. A wave is a warp.
//   - AQL (Architected Queuing Language) and PM4 are the two packet formats of compute
//     queues. SDMA (system DMA) engines are the copy engines.
//   - xGMI is AMD's direct link between GPUs.
//   - ROCr is AMD's own runtime at this level.
//
// # Ownership and concurrency
//
// A [Process] owns everything that is made from it, and [Process.Close] releases all
// of that. The exceptions are what KFD lets a process set up only once: its file
// descriptors, address spaces, doorbell mappings and event page. Those stay with the
// [ioctl.Driver], and every later [Open] reuses them.
//
// Everything here is safe for concurrent use, except where its comment says
// otherwise. Handles must come from this package's functions. The methods of a nil
// or zero handle return an error, or else a zero value.
package kfd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

var (
	// ErrClosed is the error of using what was closed, destroyed or freed.
	ErrClosed = errors.New("already closed or freed")
	// ErrOldKernel is the error of a kernel whose KFD gokfd cannot drive.
	ErrOldKernel = errors.New("unsupported KFD version")
)

var errProcessClosed = fmt.Errorf("KFD process: %w", ErrClosed)

// The KFD 1.x versions that gokfd tells apart.
const (
	oldestMinor        = 11 // Linux 6.1
	runtimeEnableMinor = 13
	eventAgeMinor      = 14
)

// kept is the state that lasts as long as the process.
type kept struct {
	// mu, the process lock, guards kept and the GPUs, memory and queues of every
	// Process on it. The kernel serialises their calls anyway. A large allocation
	// holds it for long, so no event, wait or report of a fault waits for it.
	mu        sync.Mutex
	opened    bool
	ready     bool
	spaces    map[uint32]*space // by gpu_id
	eventPage *Memory

	// These do not change once ready is set.
	fd        int
	minor     int
	apertures []ioctl.ProcessDeviceApertures
	xnack     bool
	health    map[uint32]*health // by gpu_id

	traps          atomic.Pointer[trapReports] // nil until a GPU is acquired
	suspectedReset atomic.Pointer[suspicion]   // one that may have stopped every GPU
}

type keptKey struct{}

// A Process is a connection to KFD. It owns everything that is made from it. It
// comes from [Open], whose caller closes it, and the zero value is not usable. It is
// safe for concurrent use, within the limits that [Process.Close] states.
type Process struct {
	driver ioctl.Driver
	caps   ioctl.Capabilities
	system *topology.System
	k      *kept
	// reopened is set if another Process came first. Between two, no event exists
	// to hear of a reset.
	reopened bool

	closed atomic.Bool
	gpus   map[uint32]*GPU
	memory map[*Memory]struct{}
	ranges map[*Range]struct{}
	queues map[*Queue]struct{}

	eventMu sync.Mutex // guards events and their ids; taken under the process lock, or alone
	events  map[*Event]struct{}

	faultEvents   [faultEventCount]atomic.Pointer[Event] // replaced under eventMu
	bareException atomic.Pointer[Reset]
}

// Open finds the GPUs that the environment leaves visible and connects to KFD.
// A nil driver means [ioctl.System]. With no GPU to use, the error matches
// [topology.ErrNoGPU] and says why.
func Open(d ioctl.Driver) (*Process, error) {
	if d == nil {
		d = ioctl.System()
	}
	if err := feature.CheckEnv(); err != nil {
		return nil, err
	}
	d, err := recorder.FromEnv(d)
	if err != nil {
		return nil, err
	}
	p := &Process{
		driver: d,
		caps:   d.Capabilities(),
		k:      d.Keep(keptKey{}, func() any { return &kept{spaces: make(map[uint32]*space)} }).(*kept),
		gpus:   make(map[uint32]*GPU),
		memory: make(map[*Memory]struct{}),
		ranges: make(map[*Range]struct{}),
		queues: make(map[*Queue]struct{}),
		events: make(map[*Event]struct{}),
	}
	p.system, err = topology.Discover(d, os.LookupEnv)
	if err != nil {
		return nil, err
	}
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" && !p.caps.Simulated {
		return nil, fmt.Errorf("%w: gokfd drives GPUs from amd64 and arm64, not %s", errors.ErrUnsupported, runtime.GOARCH)
	}
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	p.reopened = p.k.ready
	if !p.k.ready {
		if err := p.connect(); err != nil {
			return nil, err
		}
		p.k.ready = true
	}
	return p, nil
}

// connect does what is done once in a process, and wakes no GPU. After a
// failure it can be run again.
func (p *Process) connect() (err error) {
	k := p.k
	if !k.opened {
		k.fd, err = p.openNode(ioctl.KFDPath)
		if err != nil {
			return err
		}
		k.opened = true
	}
	k.minor, err = p.readVersion()
	if err != nil {
		return err
	}
	k.apertures, err = p.readApertures()
	if err != nil {
		return err
	}
	k.health = make(map[uint32]*health)
	for _, a := range k.apertures {
		k.health[a.GPUID] = new(health)
	}
	k.xnack = p.readXNACK()
	return nil
}

// readXNACK makes a query that is part of SVM. A kernel built without that refuses
// it and has XNACK off. A driver that bears no SVM is asked only if a GPU can retry.
func (p *Process) readXNACK() bool {
	ask := !p.caps.NoUserPointers
	for _, gpu := range p.system.GPUs {
		target := gfx.Of(gpu.Target, gpu.Override)
		ask = ask || target != nil && target.XNACK
	}
	query := ioctl.SetXnackModeArgs{XnackEnabled: -1}
	return ask && call(p, ioctl.AMDKFD_IOC_SET_XNACK_MODE, &query) == nil && query.XnackEnabled != 0
}

func (p *Process) openNode(path string) (int, error) {
	for {
		fd, err := p.driver.Open(path)
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return -1, topology.ExplainOpen(p.driver, path, err)
		}
	}
}

// knownAlready explains a refusal by a driver that met the process before.
const knownAlready = "KFD already knows this process: another GPU runtime is in it or, on FreeBSD, the port's record survives exec, so start this program as a child process"

// oneThreadOnly explains a refusal by a port on which the feature "threads" is set.
const oneThreadOnly = `the feature "threads" is on, but this kernel may serve only the thread that opened KFD: try without it in GOKFD_FEATURES`

func (p *Process) readVersion() (minor int, err error) {
	var v ioctl.GetVersionArgs
	err = call(p, ioctl.AMDKFD_IOC_GET_VERSION, &v)
	switch {
	case errors.Is(err, syscall.EBADF) && p.caps.MaxWait == 0 && feature.PortOf(p.driver) != nil:
		return 0, fmt.Errorf("%w (%s; or else %s)", err, oneThreadOnly, knownAlready)
	case errors.Is(err, syscall.EBADF):
		return 0, fmt.Errorf("%w (%s)", err, knownAlready)
	case err != nil:
		return 0, err
	case v.MajorVersion == 0 && v.MinorVersion == 0:
		return 0, errors.New("GET_VERSION succeeded and left version 0.0: the kernel's copy-out of ioctl results is broken")
	case v.MajorVersion != 1:
		return 0, fmt.Errorf("%w: the kernel has KFD %d.%d, and gokfd knows only 1.x; look for a newer gokfd", ErrOldKernel, v.MajorVersion, v.MinorVersion)
	case v.MinorVersion < oldestMinor:
		return 0, fmt.Errorf("%w: the kernel is too old: it has KFD 1.%d, and gokfd needs 1.%d; upgrade to Linux 6.1 or later", ErrOldKernel, v.MinorVersion, oldestMinor)
	case p.caps.MaxMinor != 0:
		return int(min(v.MinorVersion, p.caps.MaxMinor)), nil
	}
	return int(v.MinorVersion), nil
}

func (p *Process) readApertures() ([]ioctl.ProcessDeviceApertures, error) {
	var args ioctl.GetProcessAperturesNewArgs
	if err := call(p, ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args); err != nil || args.NumOfNodes == 0 {
		return nil, err
	}
	list := make([]ioctl.ProcessDeviceApertures, args.NumOfNodes)
	var pin runtime.Pinner
	defer pin.Unpin()
	args.KFDProcessDeviceAperturesPtr = pinned(&pin, &list[0])
	if err := call(p, ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &args); err != nil {
		return nil, err
	}
	return list[:min(len(list), int(args.NumOfNodes))], nil
}

// System returns the machine as it was seen at [Open]. The caller must not change
// the result.
func (p *Process) System() *topology.System {
	if p.isNil() {
		return nil
	}
	return p.system
}

// Driver returns the driver under the process.
func (p *Process) Driver() ioctl.Driver {
	if p.isNil() {
		return nil
	}
	return p.driver
}

// FD returns the descriptor of /dev/kfd, for [ioctl.Call] with [Process.Driver]. It
// lasts as long as the operating system's process, and must not be closed.
func (p *Process) FD() int {
	if p.isNil() {
		return -1
	}
	return p.k.fd
}

// Capabilities says which features the driver supports.
func (p *Process) Capabilities() ioctl.Capabilities {
	if p.isNil() {
		return ioctl.Capabilities{}
	}
	return p.caps
}

// Version returns the version of the KFD interface.
func (p *Process) Version() (major, minor int) {
	if p.isNil() {
		return 0, 0
	}
	return 1, p.k.minor
}

// XNACK reports whether the process's GPUs retry an access after a page fault, a
// mode that AMD calls XNACK. Code objects built with "xnack+" require it.
func (p *Process) XNACK() bool { return !p.isNil() && p.k.xnack }

// ReportsTraps reports whether the kernel passes a wave's trap on to its queue. It
// is false until a GPU is acquired. If it is false after that, [GPU.BlindSpots] for
// [PM4] says why. An AQL queue may still hear of traps: see [GPU.SetTrapHandler].
func (p *Process) ReportsTraps() bool {
	if p.isNil() {
		return false
	}
	traps := p.k.traps.Load()
	return traps != nil && traps.reported && !p.caps.NoFaultReports
}

// Close destroys the process's queues, dropping their pending work, and then its
// events and memory. If something cannot be released, the next call tries again. No
// other goroutine may still use the memory or ring a doorbell.
func (p *Process) Close() error {
	if p.isNil() {
		return errNilProcess
	}
	// A fault outlives this Process, so the next one must learn of it.
	_ = p.PollFaults()
	p.k.mu.Lock()
	defer p.k.mu.Unlock()
	p.closed.Store(true)
	var errs []error
	for q := range p.queues {
		errs = append(errs, q.destroy())
	}
	if len(p.queues) > 0 { // the GPU may still use the rest
		return errors.Join(errs...)
	}
	for _, g := range p.gpus {
		errs = append(errs, g.releaseTrapHandler())
	}
	errs = append(errs, p.destroyEvents())
	for m := range p.memory {
		errs = append(errs, m.free())
	}
	for r := range p.ranges {
		errs = append(errs, r.free())
	}
	return errors.Join(errs...)
}

// lock takes the lock unless the process is closed.
func (p *Process) lock() error {
	if p.isNil() {
		return errNilProcess
	}
	p.k.mu.Lock()
	if p.closed.Load() {
		p.k.mu.Unlock()
		return errProcessClosed
	}
	return nil
}

func (p *Process) unlock() { p.k.mu.Unlock() }

func call[T any](p *Process, req ioctl.Request, args *T) error {
	return ioctl.Call(p.driver, p.k.fd, req, args)
}

// pinned returns the address of *v, which stays valid until pin is unpinned.
func pinned[T any](pin *runtime.Pinner, v *T) uint64 {
	pin.Pin(v)
	return uint64(uintptr(unsafe.Pointer(v)))
}
