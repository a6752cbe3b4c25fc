package amdkfd

import "github.com/gokfd/gokfd/kfd/ioctl"

var setUpCases = []Case{
	beforeAcquire("acquiring the address space", func(g *gpu) {
		const early = "before ACQUIRE_VM"
		g.alloc(early, page, gtt)
		g.try(early, ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, &ioctl.SetMemoryPolicyArgs{GPUID: g.id, DefaultPolicy: 1})
		g.try(early, ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{GPUID: g.id})
		g.try(early, ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, &ioctl.GetAvailableMemoryArgs{GPUID: g.id})
		g.try(early, ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA, &ioctl.SetScratchBackingVAArgs{GPUID: g.id})
		g.acquire("of a closed descriptor", badFD)
		g.acquire("of /dev/kfd", g.fd)
		g.acquire("of the render node", g.render)
		g.acquire("again", g.render)
		g.acquire("of a second descriptor", g.openRenderNode())
	}),
	onGPU("settings", func(g *gpu) {
		room := make([]ioctl.ProcessDeviceApertures, 1)
		g.try("for one GPU", ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW,
			&ioctl.GetProcessAperturesNewArgs{KFDProcessDeviceAperturesPtr: pinned(g.process, room...), NumOfNodes: 1})
		a := room[0]
		g.logf("LDS %#x to %#x, scratch %#x to %#x, memory %#x to %#x", a.LDSBase, a.LDSLimit, a.ScratchBase, a.ScratchLimit, a.GPUVMBase, a.GPUVMLimit)

		g.try("of an unknown policy", ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, &ioctl.SetMemoryPolicyArgs{GPUID: g.id, DefaultPolicy: 7})
		g.try("as usual", ioctl.AMDKFD_IOC_SET_MEMORY_POLICY, &ioctl.SetMemoryPolicyArgs{GPUID: g.id, DefaultPolicy: 1})
		for _, mode := range []int32{-1, 1, -1, 0} {
			g.call(ioctl.AMDKFD_IOC_SET_XNACK_MODE, &ioctl.SetXnackModeArgs{XnackEnabled: mode})
		}
		for _, mask := range []uint32{0, 1, 1, 0} {
			g.call(ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: mask})
		}
		g.try("to no mapping", ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{GPUID: g.id, TBAAddr: 0x1234500})
		g.try("to none", ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, &ioctl.SetTrapHandlerArgs{GPUID: g.id})
	}),
}

var eventPageCases = []Case{
	onGPU("an event page of the process's own", func(g *gpu) {
		create := func(label string, handle uint64) {
			g.try(label, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: handle})
		}
		slots := g.mapped(eventPageSize, gtt)
		create("with a bad handle", uint64(g.id)<<32|0xdead)
		create("with a page", slots.Handle)
		create("with that page again", slots.Handle)
		create("with none", 0)
		g.mapCPU("of the event page", eventPageSize, g.fd, eventPageOffset)
		g.unmapGPU("of the event page", slots)
		g.free("of the event page", slots)
	}),
	onGPU("an event page that is too small", func(g *gpu) {
		g.try("with it", ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: g.mapped(page, gtt).Handle})
	}),
	onGPU("no event page", func(g *gpu) {
		g.signal(auto)
		g.event(ioctl.KFD_IOC_EVENT_MEMORY, manual)
		g.mapCPU("of the event page", eventPageSize, g.fd, eventPageOffset)
		g.try("with a page, too late", ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: g.mapped(eventPageSize, gtt).Handle})
	}),
}
