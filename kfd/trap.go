package kfd

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/mmio"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

// trapReports says whether the kernel reports queue exceptions to the process.
type trapReports struct {
	reported bool
	whyNot   string
}

// enableRuntime has the kernel report queue exceptions, if it can. That must
// precede every queue, so the first answer stands. A Process that does without
// fault reports leaves the question to a later one.
func (p *Process) enableRuntime() error {
	if p.caps.NoFaultReports || p.k.traps.Load() != nil {
		return nil
	}
	obstacle, err := p.prepareRuntime()
	if err != nil {
		return err
	}
	if obstacle != "" {
		p.k.traps.Store(&trapReports{whyNot: obstacle})
		return nil
	}
	err = call(p, ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: ioctl.KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK})
	if errors.Is(err, syscall.EEXIST) {
		p.k.traps.Store(&trapReports{whyNot: "the process had a queue before it asked for them"})
		return nil
	}
	if err != nil && !errors.Is(err, syscall.EBUSY) { // EBUSY: it is on already
		return err
	}
	p.k.traps.Store(&trapReports{reported: true})
	return nil
}

// prepareRuntime readies the GPUs for RUNTIME_ENABLE, or says why the call must
// be left out. It holds for all GPUs or none.
func (p *Process) prepareRuntime() (obstacle string, err error) {
	if p.k.minor < runtimeEnableMinor {
		return "the kernel is older than Linux 6.5", nil
	}
	gpus := slices.DeleteFunc(slices.Clone(p.system.Nodes), func(n *topology.Node) bool { return n.Err != nil || !n.IsGPU() })
	for _, n := range gpus {
		if n.Capability&topology.CapDebugFirmware == 0 { // libhsakmt's condition
			return fmt.Sprintf("the firmware of the %v at %v lacks debug support", n.Target, n.PCI), nil
		}
	}
	// The call writes to the MES scheduler of each of the process's GPUs, filtered
	// ones too, without waking it. One that sleeps costs a timeout, and on
	// Linux 7.3 fails the call. Acquiring a GPU keeps it awake.
	for _, n := range gpus {
		if !gfx.NearestGeneration(n.Target.Major).MES || p.aperturesOf(n) == nil {
			continue
		}
		_, err := p.acquireSpace(n)
		cannotOpen := errors.Is(err, topology.ErrNoGPU)
		switch {
		case cannotOpen && p.maySleep(n):
			return fmt.Sprintf("the %v at %v may be asleep, and this process cannot open %s to wake it", n.Target, n.PCI, n.RenderNode()), nil
		case err != nil && !cannotOpen:
			return "", err
		}
	}
	return "", nil
}

// maySleep is false only for a GPU whose runtime power management is known to be off.
func (p *Process) maySleep(n *topology.Node) bool {
	host := p.driver.Host()
	if host == nil {
		return true
	}
	control, err := fs.ReadFile(host, "sys/bus/pci/devices/"+n.PCI.String()+"/power/control")
	return err != nil || strings.TrimSpace(string(control)) != "on"
}

// SetTrapHandler installs machine code as the second-level trap handler, to which
// the kernel's own handler passes a wave that traps. It copies the code.
//
// An operating system's process has only one handler for each GPU. If this or
// another open [Process] has already installed one, that handler stays. It is
// removed when the last Process that called SetTrapHandler closes.
//
// If [Process.ReportsTraps] is false, the handler must tell a queue itself. As in ROCr,
// its TMA is then a table with 64 bits for each doorbell id. They hold the address of
// that AQL queue's amd_queue_t, or 0. Otherwise the TMA is 0.
func (g *GPU) SetTrapHandler(code []byte) error {
	if err := g.lock(); err != nil {
		return err
	}
	defer g.p.unlock()
	s := g.space
	if s.trapHandler == nil {
		if err := g.installTrapHandler(code); err != nil {
			return err
		}
	}
	if g.trapMemory() == nil {
		g.trapCode.Store(new(s.trapHandler.Bytes()))
		s.trapUsers++
	}
	return nil
}

func (g *GPU) installTrapHandler(code []byte) error {
	const tmaAlignment = 256
	tableAt, tableSize := roundUp(len(code), tmaAlignment), 0
	if len(code) > 0 && !g.p.ReportsTraps() {
		tableSize = doorbellsSize
	}
	m, err := g.alloc(tableAt+tableSize, Host)
	if err != nil {
		return err
	}
	copy(m.Bytes(), code)
	args := ioctl.SetTrapHandlerArgs{TBAAddr: m.Addr(), GPUID: g.node.GPUID}
	var table []uint64
	if tableSize > 0 {
		args.TMAAddr = m.Addr() + uint64(tableAt)
		table = rawmem.Slice[uint64](uintptr(args.TMAAddr), tableSize/doorbellSize)
	}
	for id := range table {
		table[id] = g.space.aqlQueues[id]
	}
	if err := call(g.p, ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &args); err != nil {
		return errors.Join(err, m.free())
	}
	delete(g.p.memory, m)
	g.space.trapHandler, g.space.queueTable = m, table
	return nil
}

// readPointerOffset is where an amd_queue_t has its read pointer.
const readPointerOffset = 0x80

// noteQueue records which amd_queue_t a doorbell id now stands for, or 0 for none.
func (s *space) noteQueue(doorbellID int, descriptor uint64) {
	if s.aqlQueues == nil {
		s.aqlQueues = make(map[int]uint64)
	}
	s.aqlQueues[doorbellID] = descriptor
	if s.queueTable != nil {
		mmio.Store64(&s.queueTable[doorbellID], descriptor)
	}
}

func init() {
	peek.TrapHandler = func(gpu any) []byte { return gpu.(*GPU).trapMemory() }
}

// trapMemory is [peek.TrapHandler].
func (g *GPU) trapMemory() []byte {
	if g.isNil() {
		return nil
	}
	if memory := g.trapCode.Load(); memory != nil {
		return *memory
	}
	return nil
}

// releaseTrapHandler hands the handler's memory to its last user, to free.
func (g *GPU) releaseTrapHandler() error {
	if g.trapMemory() == nil {
		return nil
	}
	s := g.space
	if s.trapUsers == 1 {
		if err := call(g.p, ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{GPUID: g.node.GPUID}); err != nil {
			return err
		}
		s.trapHandler.p = g.p
		g.p.memory[s.trapHandler] = struct{}{}
		s.trapHandler, s.queueTable = nil, nil
	}
	s.trapUsers--
	g.trapCode.Store(nil)
	return nil
}
