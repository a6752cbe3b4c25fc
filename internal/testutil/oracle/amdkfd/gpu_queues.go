package amdkfd

import "github.com/gokfd/gokfd/kfd/ioctl"

type queueArgs = ioctl.CreateQueueArgs

// linux61 is that kernel's minor version of KFD.
const linux61 = 11

// saveAreas has the sizes that older kernels demand and do not state. The
// debugger has 32 bytes for each wave.
var saveAreas = map[string]struct{ context, stack, debug uint32 }{
	"gfx90a":  {63508480, 36864, 4096 * 32},
	"gfx1100": {46047232, 40960, 3072 * 32},
	"gfx1103": {4186112, 8192, 384 * 32},
}

// A queueKit is the buffers of a valid AQL queue, and the arguments that make it.
type queueKit struct {
	ring, pointers, eop, save *buffer
	args                      queueArgs
}

func (g *gpu) queueKit() queueKit {
	sizes := saveAreas[g.node.Target.String()]
	k := queueKit{ring: g.mapped(page, gtt), pointers: g.mapped(page, gtt), eop: g.mapped(page, vram)}
	k.save = g.mapped(uint64(sizes.context+sizes.debug+page-1)&^(page-1), vram)
	k.args = queueArgs{
		GPUID: g.id, QueueType: ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, QueuePercentage: 100, QueuePriority: 7,
		RingBaseAddress: k.ring.VAAddr, RingSize: page,
		WritePointerAddress: k.pointers.VAAddr + 56, ReadPointerAddress: k.pointers.VAAddr + 128,
		EOPBufferAddress: k.eop.VAAddr, EOPBufferSize: page,
		CtxSaveRestoreAddress: k.save.VAAddr, CtxSaveRestoreSize: sizes.context, CtlStackSize: sizes.stack,
	}
	return k
}

func (g *gpu) destroyQueue(label string, id uint32) {
	g.try(label, ioctl.AMDKFD_IOC_DESTROY_QUEUE, &ioctl.DestroyQueueArgs{QueueID: id})
}

// queueVariants returns a function that tries a queue with some arguments changed.
// At 0 percent the kernel checks a queue, and never gives it to the GPU.
func (g *gpu) queueVariants(percentage uint32) func(label string, edit func(*queueArgs)) {
	kit := g.queueKit()
	kit.args.QueuePercentage = percentage
	return func(label string, edit func(*queueArgs)) {
		args := kit.args
		edit(&args)
		if g.try(label, ioctl.AMDKFD_IOC_CREATE_QUEUE, &args) {
			g.destroyQueue("", args.QueueID)
		}
	}
}

const (
	sdma         = ioctl.KFD_IOC_QUEUE_TYPE_SDMA
	sdmaXGMI     = ioctl.KFD_IOC_QUEUE_TYPE_SDMA_XGMI
	sdmaByEngine = ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID
)

var queueCases = []Case{
	onGPU("kinds of queue", func(g *gpu) {
		try := g.queueVariants(100)
		try("for AQL", func(*queueArgs) {})
		try("for PM4", func(q *queueArgs) { q.QueueType = ioctl.KFD_IOC_QUEUE_TYPE_COMPUTE })
		try("for SDMA", func(q *queueArgs) { q.QueueType = sdma })
		try("for SDMA over xGMI", func(q *queueArgs) { q.QueueType = sdmaXGMI })
		try("on engine 1", func(q *queueArgs) { q.QueueType, q.SDMAEngineID = sdmaByEngine, 1 })
		try("on engine 4", func(q *queueArgs) { q.QueueType, q.SDMAEngineID = sdmaByEngine, 4 })
		try("on engine 5", func(q *queueArgs) { q.QueueType, q.SDMAEngineID = sdmaByEngine, 5 })
		try("of an unknown type", func(q *queueArgs) { q.QueueType = 9 })
		try("at 101 percent", func(q *queueArgs) { q.QueuePercentage = 101 })
		try("at 0 percent", func(q *queueArgs) { q.QueuePercentage = 0 })
		try("at priority 16", func(q *queueArgs) { q.QueuePriority = 16 })
		try("on a bad GPU", func(q *queueArgs) { q.GPUID = g.badID() })
		try("with 1 in the last field", func(q *queueArgs) { *q.MetadataRingSize() = 1 })
		try("with 3 in the last field", func(q *queueArgs) { *q.MetadataRingSize() = 3 })
	}),
	onGPU("the buffers of a queue", func(g *gpu) {
		try := g.queueVariants(0)
		twoPages, user := g.mapped(2*page, gtt).VAAddr, g.userPage("")
		g.mapGPU("", user)
		try("with a ring of 3000 bytes", func(q *queueArgs) { q.RingSize = 3000 })
		try("with a ring of 512 bytes", func(q *queueArgs) { q.RingSize = 512 })
		try("with a ring of no bytes", func(q *queueArgs) { q.RingSize = 0 })
		try("with a ring longer than its buffer", func(q *queueArgs) { q.RingSize = 2 * page })
		try("with a ring shorter than its buffer", func(q *queueArgs) { q.RingBaseAddress = twoPages })
		try("with no ring", func(q *queueArgs) { q.RingBaseAddress = 0 })
		try("with no read pointer", func(q *queueArgs) { q.ReadPointerAddress = 0 })
		try("with the read pointer in a user page", func(q *queueArgs) { q.ReadPointerAddress = user.VAAddr })
		try("with the write pointer in two pages", func(q *queueArgs) { q.WritePointerAddress = twoPages })
		if g.node.Target.Major < 11 || g.minor() > linux61 { // or the kernel evicts the process, and may crash
			try("with the write pointer in VRAM", func(q *queueArgs) { q.WritePointerAddress = g.mapped(page, vram).VAAddr })
			try("with the write pointer in public VRAM", func(q *queueArgs) { q.WritePointerAddress = g.mapped(page, public).VAAddr })
		}
		try("with the write pointer in cached GTT", func(q *queueArgs) { q.WritePointerAddress = g.mapped(page, cached).VAAddr })
		try("with the write pointer in a user page", func(q *queueArgs) { q.WritePointerAddress = user.VAAddr })
		try("for SDMA, likewise", func(q *queueArgs) { q.QueueType, q.WritePointerAddress = sdma, user.VAAddr })
		try("with no EOP buffer", func(q *queueArgs) { q.EOPBufferAddress, q.EOPBufferSize = 0, 0 })
		try("with an EOP buffer of two pages", func(q *queueArgs) { q.EOPBufferAddress, q.EOPBufferSize = twoPages, 2*page })
		try("with a short control stack", func(q *queueArgs) { q.CtlStackSize -= page })
		try("with a short save area", func(q *queueArgs) { q.CtxSaveRestoreSize -= page })
		try("with no save area", func(q *queueArgs) { q.CtxSaveRestoreAddress = 0 })
	}),
	onGPU("a live queue", func(g *gpu) {
		kit := g.queueKit()
		if !g.try("", ioctl.AMDKFD_IOC_CREATE_QUEUE, &kit.args) {
			return
		}
		id, doorbells := kit.args.QueueID, kit.args.DoorbellOffset&^(2*page-1)
		g.mapCPU("of one page of doorbells", page, g.fd, doorbells)
		g.mapCPU("of four", 4*page, g.fd, doorbells)
		g.mapCPU("of two", 2*page, g.fd, doorbells)
		g.mapCPU("of two again", 2*page, g.fd, doorbells)
		g.call(ioctl.AMDKFD_IOC_RUNTIME_ENABLE, &ioctl.RuntimeEnableArgs{ModeMask: 1})
		g.call(ioctl.AMDKFD_IOC_SET_XNACK_MODE, new(ioctl.SetXnackModeArgs))

		if g.minor() > linux61 { // which lets them go, and the GPU then faults
			g.unmapGPU("of its ring", kit.ring)
			g.unmapGPU("of its pointers", kit.pointers)
			g.unmapGPU("of its EOP buffer", kit.eop)
			g.unmapGPU("of its save area", kit.save)
		}
		g.changeQueue(id, kit.ring)
		g.destroyQueue("once", id)
		g.destroyQueue("twice", id)
		g.unmapGPU("of its ring after that", kit.ring)
	}),
	onGPU("the number of SDMA queues", func(g *gpu) {
		kit := g.queueKit()
		for _, kind := range []uint32{sdma, sdmaXGMI} {
			var made []uint32
			var err error
			for err == nil {
				args := kit.args
				args.QueueType = kind
				err = g.quiet(ioctl.AMDKFD_IOC_CREATE_QUEUE, &args)
				if err == nil {
					made = append(made, args.QueueID)
				}
			}
			g.logf("CREATE_QUEUE of type %d = %s after %d", kind, outcome(err), len(made))
			for _, id := range made {
				g.destroyQueue("", id)
			}
		}
	}),
}

// changeQueue makes the calls that take a queue's id.
func (g *gpu) changeQueue(id uint32, ring *buffer) {
	const badQueue = 99
	setMask := func(label string, queue, bits, firstWord uint32) {
		mask := make([]uint32, 64)
		mask[0] = firstWord
		g.try(label, ioctl.AMDKFD_IOC_SET_CU_MASK, &ioctl.SetCUMaskArgs{QueueID: queue, NumCUMask: bits, CUMaskPtr: pinned(g.process, mask...)})
	}
	setMask("to two units", id, 32, 3)
	setMask("to one unit", id, 32, 1)
	setMask("of 33 bits", id, 33, 3)
	setMask("of no bits", id, 0, 3)
	setMask("of 2048 bits", id, 2048, 3)
	setMask("of a bad queue", badQueue, 32, 3)

	update := func(label string, queue, size, percentage uint32) {
		g.try(label, ioctl.AMDKFD_IOC_UPDATE_QUEUE, &ioctl.UpdateQueueArgs{QueueID: queue, RingBaseAddress: ring.VAAddr, RingSize: size, QueuePercentage: percentage})
	}
	update("with no change", id, page, 100)
	update("to 0 percent", id, page, 0)
	update("to a ring longer than its buffer", id, 2*page, 0)
	update("of a bad queue", badQueue, page, 100)
	g.try("of a bad queue", ioctl.AMDKFD_IOC_ALLOC_QUEUE_GWS, &ioctl.AllocQueueGWSArgs{QueueID: badQueue, NumGWS: 1})
}
