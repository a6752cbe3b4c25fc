package machine

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The parts of a request number.
const (
	requestIn  = 1 << 30
	requestOut = 1 << 31
)

func requestNumber(r ioctl.Request) uint8 { return uint8(r) }

// A handler serves one request, whose argument it copies in and out.
type handler struct {
	since uint32 // the KFD minor version that added it
	serve func(ctx context.Context, f *File, arg []byte) error
}

var handlers = make(map[uint8]handler)

// handleWaiting adds a handler. As in kfd_ioctl, the kernel's own request
// number gives the direction, a short argument is padded with zeros, and the
// argument is copied back even after a failure.
func handleWaiting[T any](req ioctl.Request, since uint32, f func(*Process, context.Context, *T) error) {
	handlers[requestNumber(req)] = handler{since, func(ctx context.Context, file *File, arg []byte) error {
		var a T
		if req&requestIn != 0 {
			copy(bytesOf(&a), arg)
		} else {
			clear(arg)
		}
		err := f(file.process(), ctx, &a)
		if req&requestOut != 0 {
			copy(arg, bytesOf(&a))
		}
		return err
	}}
}

func handle[T any](req ioctl.Request, since uint32, f func(*Process, *T) error) {
	handleWaiting(req, since, func(p *Process, _ context.Context, a *T) error { return f(p, a) })
}

func refuse(req ioctl.Request, since uint32, errno syscall.Errno) {
	handlers[requestNumber(req)] = handler{since, func(context.Context, *File, []byte) error { return errno }}
}

// lack adds a request that Linux serves, and the simulator does not.
func lack(req ioctl.Request, since uint32, purpose string) {
	handlers[requestNumber(req)] = handler{since, func(_ context.Context, f *File, _ []byte) error {
		f.p.m.logLack("%v, which is for %s", req, purpose)
		return syscall.EOPNOTSUPP
	}}
}

func init() {
	handle(ioctl.AMDKFD_IOC_GET_VERSION, 0, (*Process).getVersion)
	handle(ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES, 0, (*Process).getApertures)
	handle(ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, 0, (*Process).getAperturesNew)
	handle(ioctl.AMDKFD_IOC_ACQUIRE_VM, 0, (*Process).acquireVM)
	handle(ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, 0, (*Process).setMemoryPolicy)
	handle(ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, 0, (*Process).getClockCounters)
	handle(ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA, 0, (*Process).setScratchBackingVA)
	handle(ioctl.AMDKFD_IOC_GET_TILE_CONFIG, 0, (*Process).getTileConfig)
	handle(ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, 0, (*Process).setTrapHandler)
	handle(ioctl.AMDKFD_IOC_SET_XNACK_MODE, 0, (*Process).setXnackMode)
	handle(ioctl.AMDKFD_IOC_RUNTIME_ENABLE, minorRuntimeEnable, (*Process).runtimeEnable)
	handle(ioctl.AMDKFD_IOC_SMI_EVENTS, 0, (*Process).smiEvents)
	handle(ioctl.AMDKFD_IOC_PROFILER, minorProfiler, (*Process).profiler)
	handlers[requestNumber(ioctl.AMDKFD_IOC_CREATE_PROCESS)] = handler{minorSecondary, func(_ context.Context, f *File, _ []byte) error {
		return f.createProcess()
	}}

	handle(ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, 0, (*Process).allocMemory)
	handle(ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, 0, (*Process).freeMemory)
	handle(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, 0, (*Process).mapMemory)
	handle(ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, 0, (*Process).unmapMemory)
	handle(ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, 0, (*Process).availableMemory)
	handle(ioctl.AMDKFD_IOC_EXPORT_DMABUF, minorDmabufExport, (*Process).exportDmabuf)
	handle(ioctl.AMDKFD_IOC_IMPORT_DMABUF, 0, (*Process).importDmabuf)
	handle(ioctl.AMDKFD_IOC_GET_DMABUF_INFO, 0, (*Process).getDmabufInfo)
	handlers[requestNumber(ioctl.AMDKFD_IOC_SVM)] = handler{0, func(_ context.Context, f *File, arg []byte) error {
		return f.process().svmIoctl(arg) // its argument has no fixed size
	}}

	handle(ioctl.AMDKFD_IOC_CREATE_QUEUE, 0, (*Process).createQueue)
	handle(ioctl.AMDKFD_IOC_DESTROY_QUEUE, 0, (*Process).destroyQueue)
	handle(ioctl.AMDKFD_IOC_UPDATE_QUEUE, 0, (*Process).updateQueue)
	handle(ioctl.AMDKFD_IOC_SET_CU_MASK, 0, (*Process).setCUMask)
	handle(ioctl.AMDKFD_IOC_ALLOC_QUEUE_GWS, 0, (*Process).allocQueueGWS)
	handle(ioctl.AMDKFD_IOC_GET_QUEUE_WAVE_STATE, 0, (*Process).getQueueWaveState)

	handle(ioctl.AMDKFD_IOC_CREATE_EVENT, 0, (*Process).createEvent)
	handle(ioctl.AMDKFD_IOC_DESTROY_EVENT, 0, (*Process).destroyEvent)
	handle(ioctl.AMDKFD_IOC_SET_EVENT, 0, (*Process).setEvent)
	handle(ioctl.AMDKFD_IOC_RESET_EVENT, 0, (*Process).resetEvent)
	handleWaiting(ioctl.AMDKFD_IOC_WAIT_EVENTS, 0, (*Process).waitEvents)

	refuse(ioctl.AMDKFD_IOC_DBG_REGISTER_DEPRECATED, 0, syscall.EPERM)
	refuse(ioctl.AMDKFD_IOC_DBG_UNREGISTER_DEPRECATED, 0, syscall.EPERM)
	refuse(ioctl.AMDKFD_IOC_DBG_ADDRESS_WATCH_DEPRECATED, 0, syscall.EPERM)
	refuse(ioctl.AMDKFD_IOC_DBG_WAVE_CONTROL_DEPRECATED, 0, syscall.EPERM)
	lack(ioctl.AMDKFD_IOC_CRIU_OP, 0, "checkpoints")
	lack(ioctl.AMDKFD_IOC_DBG_TRAP, minorRuntimeEnable, "the debugger")
}

// Ioctl serves a KFD or DRM request. arg holds req.Size() bytes, and is updated
// in place even on failure. WAIT_EVENTS blocks, and ends with EINTR once ctx is done.
func (p *Process) Ioctl(ctx context.Context, f *File, req ioctl.Request, arg []byte) error {
	m := p.m
	m.mu.Lock()
	defer m.mu.Unlock()
	if f == nil || p.exited() {
		return syscall.EBADF
	}
	if f.shared != nil {
		return syscall.ENOTTY
	}
	if m.cfg.Null && f.gpu == nil && m.benchmarkIoctl(req, arg) {
		return nil
	}
	if m.cfg.Sanitize && f.gpu == nil && req == simnote.Request {
		return p.takeNote(arg)
	}
	m.count.Ioctls++
	if f.gpu != nil {
		return f.drmIoctl(req, arg)
	}
	h, ok := handlers[requestNumber(req)]
	switch {
	case !ok || m.cfg.Minor < h.since:
		return syscall.ENOTTY
	case f.p != p: // inherited
		return syscall.EBADF
	}
	err := h.serve(ctx, f, arg)
	if see := m.cfg.Observer.Ioctl; see != nil && !p.exited() {
		see(View{f.process()}, req, arg, err)
	}
	return err
}

// benchmarkIoctl serves the requests that only a null device has.
func (m *Machine) benchmarkIoctl(req ioctl.Request, arg []byte) bool {
	switch req {
	case simhook.HoldRequest:
		m.held.Store(le.Uint32(arg) != 0)
		m.wake()
	case simhook.IoctlCountRequest:
		le.PutUint64(arg, m.count.Ioctls)
	default:
		return false
	}
	return true
}

// copyIn and copyOut follow a pointer inside an argument.
func (p *Process) copyIn(addr uint64, b []byte) error {
	if len(b) > 0 && p.client.Read(addr, b) != nil {
		return syscall.EFAULT
	}
	return nil
}

func (p *Process) copyOut(addr uint64, b []byte) error {
	if len(b) > 0 && p.client.Write(addr, b) != nil {
		return syscall.EFAULT
	}
	return nil
}

// checkPad objects to a pad that a later kernel may read, as some already do.
func (p *Process) checkPad(req ioctl.Request, pad uint32) {
	if pad != 0 {
		p.disapprove(nonzeroPad, "%v has %#x in its pad, which newer kernels take as an input", req, pad)
	}
}

func (p *Process) getVersion(a *ioctl.GetVersionArgs) error {
	a.MajorVersion, a.MinorVersion = ioctl.KFD_IOCTL_MAJOR_VERSION, p.m.cfg.Minor
	return nil
}

// The apertures of gfx9 and later (kfd_init_apertures_v9).
const (
	ldsBase      = 1 << 48
	scratchBase  = 2 << 48
	apertureSize = 1 << 32
	gpuvmBase    = 0x10000
	gpuvmEnd     = 1 << 47
)

func (p *Process) apertures() []ioctl.ProcessDeviceApertures {
	base := uint64(gpuvmBase)
	if p.m.cfg.Minor < minorHighTrapPages {
		base = lowKernelPages.end
	}
	var list []ioctl.ProcessDeviceApertures
	for _, v := range p.vms {
		list = append(list, ioctl.ProcessDeviceApertures{
			LDSBase: ldsBase, LDSLimit: ldsBase + apertureSize - 1,
			ScratchBase: scratchBase, ScratchLimit: scratchBase + apertureSize - 1,
			GPUVMBase: base, GPUVMLimit: gpuvmEnd - 1,
			GPUID: v.gpu.ID,
		})
	}
	return list
}

func (p *Process) getApertures(a *ioctl.GetProcessAperturesArgs) error {
	a.NumOfNodes = uint32(copy(a.ProcessApertures[:], p.apertures()))
	return nil
}

func (p *Process) getAperturesNew(a *ioctl.GetProcessAperturesNewArgs) error {
	list := p.apertures()
	switch {
	case a.NumOfNodes == 0:
		a.NumOfNodes = uint32(len(list))
		return nil
	case a.NumOfNodes > uint32(p.m.nodes) && p.m.hasLimits():
		return syscall.EINVAL
	}
	a.NumOfNodes = min(a.NumOfNodes, uint32(len(list)))
	return p.copyOut(a.KFDProcessDeviceAperturesPtr, rawmem.Bytes(list[:a.NumOfNodes]))
}

func (p *Process) acquireVM(a *ioctl.AcquireVMArgs) error {
	f, v := p.client.File(int(a.DRMFD)), p.vm(a.GPUID)
	switch {
	case f == nil || v == nil:
		return syscall.EINVAL
	case v.render == f:
		return nil
	case v.render != nil:
		return syscall.EBUSY
	case f.gpu == nil || f.acquirer != nil:
		return syscall.EINVAL
	case f.gpu != v.gpu:
		p.violate(wrongRenderNode, "ACQUIRE_VM for %v was given renderD%d, and not renderD%d", v.gpu, f.gpu.RenderMinor, v.gpu.RenderMinor)
	}
	v.render, f.acquirer = f, p
	v.announceProcess(ioctl.KFD_SMI_EVENT_PROCESS_START)
	return nil
}

func (p *Process) setMemoryPolicy(a *ioctl.SetMemoryPolicyArgs) error {
	unread := *a.MiscProcessFlag()
	if p.m.cfg.Minor >= minorProcessFlags {
		unread &^= ioctl.KFD_PROC_FLAG_MFMA_HIGH_PRECISION
	}
	p.checkPad(ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, unread)
	if max(a.DefaultPolicy, a.AlternatePolicy) > ioctl.KFD_IOC_CACHE_POLICY_NONCOHERENT {
		return syscall.EINVAL
	}
	v, err := p.bound(a.GPUID, syscall.ESRCH)
	if err == nil {
		v.hasMemoryPolicy = true
	}
	return err
}

func (p *Process) getClockCounters(a *ioctl.GetClockCountersArgs) error {
	a.GPUClockCounter = 0
	if v := p.vm(a.GPUID); v != nil {
		a.GPUClockCounter = p.m.ticks(v.gpu)
	}
	a.CPUClockCounter = uint64(time.Since(p.m.boot))
	a.SystemClockCounter, a.SystemClockFreq = a.CPUClockCounter, uint64(time.Second)
	return nil
}

func (p *Process) setScratchBackingVA(a *ioctl.SetScratchBackingVAArgs) error {
	_, err := p.bound(a.GPUID, syscall.ENODEV) // gfx9 and later ignore the address
	return err
}

func (p *Process) getTileConfig(a *ioctl.GetTileConfigArgs) error {
	if p.vm(a.GPUID) == nil {
		return syscall.EINVAL
	}
	a.NumTileConfigs, a.NumMacroTileConfigs, a.GbAddrConfig, a.NumBanks, a.NumRanks = 0, 0, 0, 0, 0
	return nil
}

func (p *Process) setTrapHandler(a *ioctl.SetTrapHandlerArgs) error {
	p.checkPad(ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, a.Pad)
	v, err := p.bound(a.GPUID, syscall.ESRCH)
	if err == nil {
		v.tba, v.tma = a.TBAAddr, a.TMAAddr
	}
	return err
}

func (p *Process) setXnackMode(a *ioctl.SetXnackModeArgs) error {
	fixed := func(v *vm) bool { return v.gpu.version != 90010 && !v.gpu.mi300() && !v.gpu.Retries }
	switch {
	case !p.m.hasSVM():
		return syscall.EPERM
	case a.XnackEnabled < 0:
		a.XnackEnabled = 0
		if p.xnack {
			a.XnackEnabled = 1
		}
	case len(p.queues.items) > 0:
		return syscall.EBUSY
	case a.XnackEnabled > 0 && slices.ContainsFunc(p.vms, fixed):
		return syscall.EPERM
	default:
		p.xnack = a.XnackEnabled > 0
	}
	return nil
}

func (p *Process) runtimeEnable(a *ioctl.RuntimeEnableArgs) error {
	enable := a.ModeMask&ioctl.KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK != 0
	switch {
	case enable && p.enabled:
		return syscall.EBUSY
	case enable && len(p.queues.items) > 0:
		return syscall.EEXIST
	}
	p.enabled = false // also if disabling then fails
	for _, v := range p.vms {
		if !enable && !p.m.linux73() {
			break
		}
		if err := v.writeToScheduler(); err != nil {
			return err
		}
	}
	p.enabled, p.codeList = enable, a.RDebug
	return nil
}

// profiler answers for kfd_ioctl_profiler, to a user without CAP_PERFMON and on
// GPUs whose firmware cannot limit their peak rate (PTL).
func (p *Process) profiler(a *ioctl.ProfilerArgs) error {
	switch {
	case a.Op == ioctl.KFD_IOC_PROFILER_VERSION:
		*a.Version() = ioctl.KFD_IOC_PROFILER_VERSION_NUM
		return nil
	case a.Op == ioctl.KFD_IOC_PROFILER_PMC:
		return syscall.EPERM
	case a.Op == ioctl.KFD_IOC_PROFILER_PTL_CONTROL && p.vm(a.PTL().GPUID) != nil:
		return syscall.EOPNOTSUPP
	}
	return syscall.EINVAL
}

// lacks refuses a call that a real kernel would serve.
func (p *Process) lacks(what string) error {
	p.m.violate(unsupported, "the simulator does not implement %s", what)
	return syscall.EOPNOTSUPP
}
