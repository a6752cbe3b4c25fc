package amdkfd

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

const (
	badGPU    = 0xd3a1
	badHandle = badGPU<<32 | 1
	page      = 0x1000
	someVA    = 0x7000_0000_0000
	kernelVA  = 0xffff_8000_0000_0000
)

// Table holds the cases for a machine with no GPU.
var Table = slices.Concat(processCases, refusalCases, eventCases)

// resized returns req with another size of argument.
func resized(req ioctl.Request, size int) ioctl.Request {
	return req + ioctl.Request(size-req.Size())<<16
}

var processCases = []Case{
	{"version", func(p *process) {
		p.call(ioctl.AMDKFD_IOC_GET_VERSION, new(ioctl.GetVersionArgs))
	}},
	{"topology", func(p *process) {
		nodes, err := fs.Glob(p.Driver.Topology(), "nodes/*/gpu_id")
		p.logf("%v = %s", nodes, outcome(err))
		for _, name := range nodes {
			id, err := fs.ReadFile(p.Driver.Topology(), name)
			p.logf("%s = %s %q", name, outcome(err), strings.TrimSpace(string(id)))
		}
		_, err = p.Driver.Open("/dev/dri/renderD128")
		p.logf("open a render node = %s", outcome(err))
	}},
	{"request numbers", func(p *process) {
		for _, req := range []ioctl.Request{0xc0084b00, 0xc0084b7f} {
			p.call(req, new(ioctl.GetVersionArgs))
		}
		p.logf("a short argument, a long one, and the wrong direction:")
		p.call(resized(ioctl.AMDKFD_IOC_GET_VERSION, 4), new(ioctl.GetVersionArgs))
		p.call(resized(ioctl.AMDKFD_IOC_GET_VERSION, 16), &ioctl.GetAvailableMemoryArgs{GPUID: 7})
		p.call(ioctl.AMDKFD_IOC_GET_VERSION^0xc0000000, new(ioctl.GetVersionArgs))
		p.logf("no argument = %s", outcome(p.Driver.Ioctl(p.fd, ioctl.AMDKFD_IOC_CREATE_EVENT, nil)))
	}},
	{"state outlives the descriptor", func(p *process) {
		e := p.signal(manual)
		p.logf("close = %s", outcome(p.Driver.CloseFD(p.fd)))
		p.set(e)
		p.fd = p.open()
		p.set(e)
		p.fd = p.open()
		p.wait(anyOf, 0, on(e))
	}},
	{"clock counters", func(p *process) {
		first, second := &ioctl.GetClockCountersArgs{GPUID: badGPU, GPUClockCounter: 1}, new(ioctl.GetClockCountersArgs)
		p.call(ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, first)
		time.Sleep(20 * time.Millisecond)
		p.call(ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, second)
		const atLeast = uint64(10 * time.Millisecond)
		p.logf("GPU counter %d; the others count nanoseconds: %t %t", first.GPUClockCounter,
			second.CPUClockCounter > first.CPUClockCounter+atLeast, second.SystemClockCounter > first.SystemClockCounter+atLeast)
	}},
	{"apertures", func(p *process) {
		room := pinned(p, make([]ioctl.ProcessDeviceApertures, 2)...)
		for nodes := range uint32(3) {
			p.call(ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &ioctl.GetProcessAperturesNewArgs{KFDProcessDeviceAperturesPtr: room, NumOfNodes: nodes})
		}
	}},
	{"xnack", func(p *process) {
		for _, mode := range []int32{-1, 0, -1, 1, -1} {
			p.call(ioctl.AMDKFD_IOC_SET_XNACK_MODE, &ioctl.SetXnackModeArgs{XnackEnabled: mode})
		}
	}},
	{"runtime enable", func(p *process) {
		for _, mask := range []uint32{1, 1, 0, 0, 1} {
			p.call(ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: mask})
		}
	}},
}

var refusalCases = []Case{
	{"a bad GPU id", func(p *process) {
		for _, gpu := range []uint32{badGPU, 0} { // 0 is the CPU's
			ids, handle := pinned(p, gpu), uint64(gpu)<<32|1
			p.call(ioctl.AMDKFD_IOC_ACQUIRE_VM, &ioctl.AcquireVMArgs{GPUID: gpu, DRMFD: 9999})
			p.call(ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, &ioctl.SetMemoryPolicyArgs{GPUID: gpu, DefaultPolicy: 1})
			p.call(ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{GPUID: gpu})
			p.call(ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA, &ioctl.SetScratchBackingVAArgs{GPUID: gpu})
			p.call(ioctl.AMDKFD_IOC_GET_TILE_CONFIG, &ioctl.GetTileConfigArgs{GPUID: gpu})
			p.call(ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, &ioctl.GetAvailableMemoryArgs{GPUID: gpu})
			for _, flags := range []uint32{ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM, ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT} {
				p.call(ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &ioctl.AllocMemoryOfGPUArgs{GPUID: gpu, VAAddr: someVA, Size: page, Flags: flags})
			}
			p.call(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, &ioctl.MapMemoryToGPUArgs{Handle: handle, DeviceIDsArrayPtr: ids, NDevices: 1})
			p.call(ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, &ioctl.UnmapMemoryFromGPUArgs{Handle: handle, DeviceIDsArrayPtr: ids, NDevices: 1})
			p.call(ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, &ioctl.FreeMemoryOfGPUArgs{Handle: handle})
			p.call(ioctl.AMDKFD_IOC_CREATE_QUEUE, &ioctl.CreateQueueArgs{GPUID: gpu, QueueType: ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, RingSize: page})
			p.call(ioctl.AMDKFD_IOC_EXPORT_DMABUF, &ioctl.ExportDmabufArgs{Handle: handle})
			p.call(ioctl.AMDKFD_IOC_IMPORT_DMABUF, &ioctl.ImportDmabufArgs{GPUID: gpu, VAAddr: someVA, DmabufFD: 9999})
			p.call(ioctl.AMDKFD_IOC_GET_DMABUF_INFO, &ioctl.GetDmabufInfoArgs{DmabufFD: 9999})
			p.mmap(2*page, 3<<62|uint64(gpu)<<46) // doorbells
			p.mmap(page, uint64(gpu)<<46)         // the HDP flush registers
		}
	}},
	{"the render node is not amdgpu's", func(p *process) {
		err := p.quiet(ioctl.AMDKFD_IOC_ACQUIRE_VM, &ioctl.AcquireVMArgs{GPUID: badGPU, DRMFD: uint32(p.fd)})
		p.logf("ACQUIRE_VM = %s", outcome(err))
	}},
	{"checks of memory calls that come before the GPU id", func(p *process) {
		p.call(ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &ioctl.AllocMemoryOfGPUArgs{GPUID: badGPU})
		for _, args := range []ioctl.MapMemoryToGPUArgs{
			{Handle: badHandle},
			{Handle: badHandle, NDevices: 1, NSuccess: 2},
			{Handle: badHandle, NDevices: 1}, // no array
		} {
			unmap := ioctl.UnmapMemoryFromGPUArgs(args)
			p.call(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, &args)
			p.call(ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, &unmap)
		}
		p.call(ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, new(ioctl.FreeMemoryOfGPUArgs))
	}},
	{"checks of a new queue that come before the GPU id", func(p *process) {
		// The unknown type, checked last, shows that all else was accepted.
		const unknown = 9
		for _, args := range []ioctl.CreateQueueArgs{
			{RingSize: page, QueuePercentage: 100, QueuePriority: 15},
			{RingSize: page, QueuePercentage: 101},
			{RingSize: page, QueuePercentage: 1<<8 | 100},
			{RingSize: page, QueuePriority: 16},
			{RingSize: 3 * page},
			{RingSize: 256},
			{},
			{RingSize: page, RingBaseAddress: kernelVA},
			{RingSize: page, ReadPointerAddress: kernelVA},
			{RingSize: page, WritePointerAddress: kernelVA},
			{RingSize: page, EOPBufferAddress: kernelVA},
			{RingSize: page, CtxSaveRestoreAddress: kernelVA},
		} {
			args.QueueType = unknown
			p.call(ioctl.AMDKFD_IOC_CREATE_QUEUE, &args)
		}
		for kind := range uint32(ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID + 1) {
			p.call(ioctl.AMDKFD_IOC_CREATE_QUEUE, &ioctl.CreateQueueArgs{GPUID: badGPU, RingSize: page, QueueType: kind})
		}
	}},
	{"a bad queue id", func(p *process) {
		p.call(ioctl.AMDKFD_IOC_DESTROY_QUEUE, new(ioctl.DestroyQueueArgs))
		for _, args := range []ioctl.UpdateQueueArgs{
			{RingSize: page, QueuePercentage: 100},
			{RingSize: page, QueuePercentage: 101},
			{RingSize: page, QueuePriority: 16},
			{RingSize: 3 * page},
		} {
			p.call(ioctl.AMDKFD_IOC_UPDATE_QUEUE, &args)
		}
		mask := pinned(p, ^uint32(0))
		for _, bits := range []uint32{32, 31, 0} {
			p.call(ioctl.AMDKFD_IOC_SET_CU_MASK, &ioctl.SetCUMaskArgs{NumCUMask: bits, CUMaskPtr: mask})
		}
		p.call(ioctl.AMDKFD_IOC_GET_QUEUE_WAVE_STATE, &ioctl.GetQueueWaveStateArgs{})
	}},
}
