package kfd

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A space is a GPU's address space, which lasts as long as the process.
type space struct {
	node      *topology.Node
	renderFD  int
	apertures ioctl.ProcessDeviceApertures
	acquired  bool
	ready     bool
	doorbells uintptr

	trapHandler *Memory
	trapUsers   int
	aqlQueues   map[int]uint64 // the address of each one's amd_queue_t, by its doorbell id
	queueTable  []uint64       // the same for the trap handler, if that needs it
}

// A GPU is a process's address space on one GPU. It comes from [Process.Acquire],
// and the zero value is not usable. Its [Process] owns it, so it needs no closing.
// It is safe for concurrent use.
type GPU struct {
	p        *Process
	node     *topology.GPU
	target   *gfx.Target
	space    *space
	health   *health
	trapCode atomic.Pointer[[]byte] // the handler's memory, while this GPU is among its users
}

// Acquire returns the address space of one of the GPUs in [Process.System], and
// wakes that GPU. Asking again returns the same GPU. The first call also wakes the
// machine's other GPUs of generation gfx11 or later. Before KFD 1.13 it wakes all
// the others.
func (p *Process) Acquire(node *topology.GPU) (*GPU, error) {
	if err := p.lock(); err != nil {
		return nil, err
	}
	defer p.unlock()
	if node == nil || node.Node == nil {
		return nil, errors.New("the GPU to acquire is nil or is not one of Process.System's")
	}
	if g := p.gpus[node.GPUID]; g != nil {
		return g, nil
	}
	if only := p.caps.OnlyMajor; only != 0 && node.Target.Major != only {
		return nil, node.Unsupported // touching it may crash the kernel
	}
	target := gfx.Of(node.Target, node.Override)
	if target == nil {
		return nil, fmt.Errorf("%w: gokfd cannot drive %v: it supports %s", errors.ErrUnsupported, node, gfx.SupportedNames())
	}
	s, err := p.acquireSpace(node.Node)
	if err == nil {
		err = p.acquireOtherVMs()
	}
	if err == nil {
		err = p.enableRuntime()
	}
	if err == nil {
		err = p.watchFaults()
	}
	if err != nil {
		return nil, fmt.Errorf("acquire %v (node %d): %w", node, node.ID, err)
	}
	g := &GPU{p: p, node: node, target: target, space: s, health: p.k.health[node.GPUID]}
	p.gpus[node.GPUID] = g
	return g, nil
}

// acquireOtherVMs does what ROCr does on every kernel. Linux 6.1 crashes when it
// restores an evicted process that has not acquired each of its GPUs, hidden ones too.
// Without a GPU's render node nothing can prevent that, and ROCr too goes on without
// one that is missing.
func (p *Process) acquireOtherVMs() error {
	if p.k.minor >= runtimeEnableMinor || p.caps.OnlyMajor != 0 {
		return nil
	}
	for _, n := range p.system.Nodes {
		if n.Err != nil || !n.IsGPU() || p.aperturesOf(n) == nil {
			continue
		}
		_, err := p.acquireVM(n)
		withheld := errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) // which must not cost us the others
		if err != nil && !withheld {
			return err
		}
	}
	return nil
}

// acquireVM and acquireSpace remember each step, since none can be undone or repeated.
func (p *Process) acquireVM(node *topology.Node) (*space, error) {
	s := p.k.spaces[node.GPUID]
	if s == nil {
		apertures := p.aperturesOf(node)
		if apertures == nil {
			return nil, fmt.Errorf("KFD did not give gpu_id %#x to this process: a device cgroup denies %s, or the GPU appeared after the process opened KFD",
				node.GPUID, node.RenderNode())
		}
		fd, err := p.openNode(node.RenderNode())
		if err != nil {
			return nil, err
		}
		s = &space{node: node, renderFD: fd, apertures: *apertures}
		p.k.spaces[node.GPUID] = s
	}
	if !s.acquired {
		err := call(p, ioctl.AMDKFD_IOC_ACQUIRE_VM, &ioctl.AcquireVMArgs{DRMFD: uint32(s.renderFD), GPUID: node.GPUID})
		if errors.Is(err, syscall.EBUSY) {
			return nil, fmt.Errorf("%w (%s)", err, knownAlready)
		}
		if err != nil {
			return nil, err
		}
		s.acquired = true
	}
	return s, nil
}

func (p *Process) acquireSpace(node *topology.Node) (*space, error) {
	s, err := p.acquireVM(node)
	if err != nil || s.ready {
		return s, err
	}
	// On gfx10 only this call sets the LDS and scratch bases.
	err = call(p, ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, &ioctl.SetMemoryPolicyArgs{
		GPUID:           node.GPUID,
		DefaultPolicy:   ioctl.KFD_IOC_CACHE_POLICY_NONCOHERENT,
		AlternatePolicy: ioctl.KFD_IOC_CACHE_POLICY_COHERENT,
	})
	if err == nil && p.k.eventPage != nil {
		err = p.mapTo(p.k.eventPage, s)
	}
	s.ready = err == nil
	return s, err
}

// aperturesOf returns nil for a GPU that KFD did not give to the process.
func (p *Process) aperturesOf(node *topology.Node) *ioctl.ProcessDeviceApertures {
	for i, a := range p.k.apertures {
		if a.GPUID == node.GPUID {
			return &p.k.apertures[i]
		}
	}
	return nil
}

// Process returns the process that acquired the GPU.
func (g *GPU) Process() *Process {
	if g.isNil() {
		return nil
	}
	return g.p
}

// RenderFD returns the descriptor of the GPU's render node, which holds its address
// space. Like [Process.FD], it must not be closed.
func (g *GPU) RenderFD() int {
	if g.isNil() {
		return -1
	}
	return g.space.renderFD
}

// Info describes the GPU. Its GPUID field is the number that ioctls take. The caller
// must not change the result.
func (g *GPU) Info() *topology.GPU {
	if g.isNil() {
		return nil
	}
	return g.node
}

// Apertures returns the base addresses at which GPU code sees LDS and scratch
// through ordinary (flat) pointers.
func (g *GPU) Apertures() (lds, scratch uint64) {
	if g.isNil() {
		return 0, 0
	}
	return g.space.apertures.LDSBase, g.space.apertures.ScratchBase
}

// HostLink returns the GPU's link to the CPU, which says whether atomics cross it.
// If the topology lists no such link, the result is a PCIe link with no flags.
func (g *GPU) HostLink() (topology.Link, error) {
	if g.isNil() {
		return topology.Link{}, errNilGPU
	}
	links, err := g.node.Links()
	for _, l := range links {
		if slices.ContainsFunc(g.p.system.CPUs, func(n *topology.Node) bool { return n.ID == l.To }) {
			return l, nil
		}
	}
	return topology.Link{From: g.node.ID, Type: topology.LinkPCIe}, err
}

// AvailableMemory estimates how many bytes of VRAM can still be allocated without
// evicting what other programs hold, the desktop included.
func (g *GPU) AvailableMemory() (uint64, error) {
	if g.isNil() {
		return 0, errNilGPU
	}
	args := ioctl.GetAvailableMemoryArgs{GPUID: g.node.GPUID}
	err := call(g.p, ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, &args)
	if err != nil {
		return 0, err
	}
	// KFD counts only its own clients, and amdgpu counts them all.
	used := g.node.MemoryUsage(g.p.driver).MemoryUsed
	if used == nil {
		return args.Available, nil
	}
	return min(args.Available, g.node.VRAM-*used), nil
}
