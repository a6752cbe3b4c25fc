package sim_test

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

const twoGPUs = "gfx1100,gfx1100"

func TestProcessMistakes(t *testing.T) {
	testMistakes(t, []mistake{
		{name: "setting up again after close", make: func(c *client) {
			c.ok(errors.Join(c.d.CloseFD(c.kfd), c.d.CloseFD(c.render)))
			c.refused(syscall.EBADF, c.enableRuntime(0))
			c.kfd = c.openNode(ioctl.KFDPath)
			c.refused(syscall.EBUSY, c.acquire(c.openNode(c.renderNode())))
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: c.eventPage.handle}))
		}},
		{name: "trusting close to clean up", violation: "leak", policy: true, make: func(c *client) {
			equal(c, "leaks after setting up", len(c.hook.Leaks()), 0)
			c.sdma()
			c.ok(c.d.CloseFD(c.kfd))
			equal(c, "leaks", len(c.hook.Leaks()), 3)
			c.d.Close()
		}},
		{name: "no memory policy on gfx10", profiles: "gfx1034", bare: true, violation: "no-memory-policy", make: func(c *client) {
			c.ok(c.acquire(c.render))
			c.aql()
		}},
		{name: "process-wide settings after a queue", make: func(c *client) {
			c.refused(syscall.EBUSY, c.enableRuntime(1))
			c.ok(c.enableRuntime(0))
			c.sdma()
			c.refused(syscall.EEXIST, c.enableRuntime(1))
			c.refused(syscall.EBUSY, call(c, ioctl.AMDKFD_IOC_SET_XNACK_MODE, &ioctl.SetXnackModeArgs{}))
		}},
		{name: "RUNTIME_ENABLE with a GPU that is not awake", profiles: twoGPUs, bare: true, violation: "sleeping-gpu", policy: true, make: func(c *client) {
			c.ok(errors.Join(c.acquire(c.render), c.gpus[1].acquire(c.gpus[1].render)))
			c.alloc(page, hostFlags) // wakes the first
			c.ok(c.enableRuntime(1))
			equal(c, "the first GPU is blamed too", len(c.d.Violations()) > 1, false)
		}},
		{name: "another GPU's render node", profiles: twoGPUs, bare: true, violation: "wrong-render-node", make: func(c *client) {
			c.ok(c.acquire(c.gpus[1].render))
		}},
		{name: "calls before ACQUIRE_VM", bare: true, make: func(c *client) {
			_, err := c.allocAt(c.reserve(page), page, hostFlags)
			c.refused(syscall.ENODEV, err)
			c.refused(syscall.ESRCH, call(c, ioctl.AMDKFD_IOC_CREATE_QUEUE, &ioctl.CreateQueueArgs{GPUID: c.id}))
			c.refused(syscall.EINVAL, c.acquire(c.kfd))
		}},
		{name: "a node number as gpu_id, and too many apertures", bare: true, make: func(c *client) {
			c.id = 1
			c.refused(syscall.EINVAL, c.acquire(c.render))
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, &ioctl.GetProcessAperturesNewArgs{
				KFDProcessDeviceAperturesPtr: address(c, make([]ioctl.ProcessDeviceApertures, 64)), NumOfNodes: 64,
			}))
		}},
		{name: "expecting every node to be readable", profiles: twoGPUs, bare: true, make: func(c *client) {
			c.hook.Tune(func(k *simhook.Knobs) { k.Hidden = 1 })
			_, err := fs.ReadFile(c.d.Topology(), "nodes/1/properties")
			c.refused(syscall.EPERM, err)
			_, err = c.d.Open(c.renderNode())
			c.refused(syscall.EPERM, err)
			_, err = fs.ReadFile(c.d.Topology(), "nodes/2/properties")
			c.ok(err)
		}},
		{name: "a pad that is not 0", violation: "nonzero-pad", policy: true, make: func(c *client) {
			q := c.planSDMA()
			q.Pad = 1
			q.create()
		}},
		{name: "a call that the version lacks", config: sim.Config{KFDMinor: 11}, make: func(c *client) {
			c.refused(syscall.ENOTTY, c.enableRuntime(1))
		}},
		{name: "a retry with a rebuilt struct", profiles: twoGPUs, config: sim.Config{Seed: 1}, make: func(c *client) {
			for range 1000 {
				b := c.device(page)
				a := b.mapArgs(c.gpus...)
				if errors.Is(once(c, ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, a), syscall.EINTR) && a.NSuccess == 1 {
					c.refused(syscall.EINVAL, b.unmapFrom(c.gpus...))
					c.ok(call(c, ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, a))
					return
				}
			}
			c.Error("UNMAP was never interrupted halfway")
		}},
		{name: "structs reused after success", make: func(c *client) {
			first, second := c.alloc(page, deviceFlags), c.alloc(page, deviceFlags)
			a := first.mapArgs(c.gpu)
			c.ok(call(c, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, a))
			a.Handle = second.handle
			c.ok(call(c, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, a))
			c.refused(syscall.EINVAL, second.unmapFrom(c.gpu))
			var e ioctl.CreateEventArgs
			c.ok(call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &e))
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &e))
		}},
		{name: "a pointer to nothing", make: func(c *client) {
			c.refused(syscall.EFAULT, call(c, ioctl.AMDKFD_IOC_WAIT_EVENTS, &ioctl.WaitEventsArgs{EventsPtr: c.reserve(page), NumEvents: 1}))
		}},
		{name: "rejecting a negative offset, or errno 524", make: func(c *client) {
			q := c.sdma()
			equal(c, "the doorbell offset's top bits", q.DoorbellOffset>>46, 3<<16|uint64(c.id))
			q.QueueType = 9
			c.refused(524, q.tryCreate())
		}},
	})
}

func TestMemoryMistakes(t *testing.T) {
	testMistakes(t, []mistake{
		{name: "a null, unaligned or overlapping address", make: func(c *client) {
			for _, addr := range []uint64{0, c.reserve(2*page) + 256, c.device(2*page).addr + page} {
				b, err := c.allocAt(addr, page, deviceFlags)
				c.ok(err)
				c.refused(syscall.EINVAL, b.mapOn(c.gpu))
			}
		}},
		{name: "a GPU address that was not reserved", violation: "unreserved-address", policy: true, make: func(c *client) {
			_, err := c.allocAt(1<<20, page, deviceFlags)
			c.ok(err)
		}},
		{name: "mmap over other memory", violation: "unreserved-address", make: func(c *client) {
			b := c.alloc(page, hostFlags)
			b.addr = address(c, make([]byte, 64*page)) &^ (page - 1)
			c.refused(syscall.EINVAL, b.mmap(c.render))
		}},
		{name: "a buffer mapped on only the other GPU", profiles: twoGPUs, make: func(c *client) {
			b := c.host(page)
			c.ok(b.unmapFrom(c.gpus[1]))
			c.gpus[1].sdma().send(sdmaFence(b.addr, 1))
			equal(c, "NotPresent", c.gpus[1].faults(b.addr).NotPresent, 1)
			c.sdma().finish(sdmaFence(b.addr, 1))
		}},
		{name: "VRAM on a peer that cannot reach it", profiles: "gfx1100-smallbar,gfx1100-smallbar", make: func(c *client) {
			a := c.alloc(page, deviceFlags).mapArgs(c.gpus...)
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, a))
			equal(c, "n_success", a.NSuccess, 1)
		}},
		{name: "a pointer into the Go heap", make: func(c *client) {
			heap := address(c, make([]uint32, 1024))
			c.aql().submit(c.copying(c.word(0), heap))
			c.faults(heap)
		}},
		{name: "a write without W", make: func(c *client) {
			b := c.buffer(page, hostFlags&^writable)
			c.aql().submit(c.copying(b.addr, c.word(1)))
			equal(c, "ReadOnly", c.faults(b.addr).ReadOnly, 1)
		}},
		{name: "code without X", make: func(c *client) {
			b := c.buffer(page, hostFlags&^runnable)
			copy(b.bytes(), image(nil))
			c.aql().submit(c.dispatch(b.addr, 0, 0))
			c.faults(b.addr)
		}},
		{name: "a ring without X", make: func(c *client) {
			q := c.planAQL()
			q.useRing(c.buffer(page, hostFlags&^runnable))
			q.create().submit(barrier())
			c.faults(q.ring.addr)
		}},
		{name: "a PM4 buffer without X", make: func(c *client) {
			p := c.pm4(hostFlags&^runnable, acquireMem10...)
			c.aql().submit(p)
			c.faults(le.Uint64(p[8:]))
		}},
		{name: "mmap from the wrong file", profiles: twoGPUs, make: func(c *client) {
			b := c.alloc(page, hostFlags)
			c.refused(syscall.ENODEV, b.mmap(c.kfd))
			c.refused(syscall.EACCES, b.mmap(c.gpus[1].render))
			c.refused(syscall.EACCES, b.mmap(c.openNode(c.renderNode())))
			c.refused(syscall.EINVAL, c.d.Mmap(uintptr(c.reserve(0x2000)), 0x2000, c.render, c.sdma().DoorbellOffset&^0x1fff))
		}},
		{name: "VRAM for the CPU on a small BAR", profiles: "gfx1100-smallbar", violation: "cpu-vram", policy: true, make: func(c *client) {
			_, err := c.allocAt(c.reserve(page), page, deviceFlags|public)
			c.refused(syscall.EINVAL, err)
			c.ok(c.device(page).mmap(c.render))
			equal(c, "VRAM mappings", c.hook.Counters().VRAMMmaps, 1)
		}},
		{name: "taking new VRAM for zeros", make: func(c *client) {
			const size = 16 << 30
			out := c.word(0)
			c.sdma().finish(sdmaCopy(out, c.device(size).addr+size-4, 4))
			if u32(out).Load() == 0 || u32(c.buffer(page, deviceFlags|public).addr).Load() == 0 {
				c.Error("new VRAM holds 0")
			}
		}},
		{name: "a cacheable signal", violation: "cached-polling", make: func(c *client) {
			c.aql().submit(barrier().signals(c.signalIn(c.buffer(page, gtt|writable))))
		}},
		{name: "a ring that is only coherent", violation: "cached-polling", policy: true, make: func(c *client) {
			q := c.planAQL()
			q.useRing(c.buffer(page, hostFlags&^uncached))
			q.create()
		}},
		{name: "arguments that the CPU writes to VRAM", violation: "missing-flush", policy: true, make: func(c *client) {
			c.aql().run(c.running(nil).u64(40, c.buffer(page, deviceFlags|public).addr))
		}},
		{name: "arguments in VRAM that are read back", make: func(c *client) {
			args := c.buffer(page, deviceFlags|public)
			c.d.WriteVRAM(args.bytes(), c.host(page).bytes()[:16])
			c.aql().run(c.running(nil).u64(40, args.addr))
		}},
		{name: "arguments in VRAM that change after their read back", violation: "missing-flush", policy: true, make: func(c *client) {
			args := c.buffer(page, deviceFlags|public)
			c.d.WriteVRAM(args.bytes(), c.host(page).bytes()[:16])
			args.bytes()[15] ^= 1
			c.aql().run(c.running(nil).u64(40, args.addr))
		}},
		{name: "USERPTR in the middle of a page", violation: "bad-userptr", make: func(c *client) {
			_, err := c.allocAt(c.userPages(2*page)+8, page, userptr|writable)
			c.ok(err)
		}},
		{name: "USERPTR on missing pages", make: func(c *client) {
			_, err := c.allocAt(c.reserve(page), page, userptr|writable)
			c.refused(syscall.EFAULT, err)
		}},
		{name: "releasing out of order", violation: "munmap-before-free", policy: true, make: func(c *client) {
			q := c.sdma()
			c.refused(syscall.EBUSY, q.ring.free())
			c.refused(syscall.EBUSY, q.ring.unmapFrom(c.gpu))
			c.refused(syscall.EPERM, c.eventPage.free())
			c.ok(c.device(page).munmap())
		}},
		{name: "unmapping what a queued copy uses", make: func(c *client) {
			b, gate, q := c.device(page), c.word(0), c.sdma()
			q.send(sdmaPoll(gate, 1), sdmaCopy(c.word(0), b.addr, 4))
			c.ok(b.unmapFrom(c.gpu))
			u32(gate).Store(1)
			c.faults(b.addr)
		}},
		{name: "freeing what a running kernel uses", make: func(c *client) {
			gate, started := c.host(page), c.word(1)
			c.aql().submit(c.dispatch(c.kernel(clearAndSpin), started, gate.addr))
			c.until("start of the kernel", func() bool { return u32(started).Load() == 0 })
			c.ok(errors.Join(gate.unmapFrom(c.gpu), gate.free(), gate.munmap()))
			c.faults(gate.addr)
		}},
		{name: "stale handles and ids", make: func(c *client) {
			b := c.alloc(page, deviceFlags)
			c.ok(b.free())
			c.refused(syscall.ENOMEM, b.mapOn(c.gpu))
			c.refused(syscall.EINVAL, b.free())
			equal(c, "the next handle", c.alloc(page, deviceFlags).handle, b.handle)
			q := c.sdma()
			c.sdma()
			c.ok(q.destroy())
			equal(c, "the next queue id", c.sdma().QueueID, q.QueueID)
		}},
		{name: "counting on memory", make: func(c *client) {
			c.hook.Tune(func(k *simhook.Knobs) { k.VRAMLimit, k.GTTLimit = 8<<20, 1<<20 })
			c.device(page)
			a := ioctl.GetAvailableMemoryArgs{GPUID: c.id}
			c.ok(call(c, ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, &a))
			equal(c, "available bytes", a.Available, 6<<20)
			for _, flags := range []uint32{deviceFlags, hostFlags} {
				_, err := c.allocAt(c.reserve(8<<20), 8<<20, flags)
				c.refused(syscall.ENOMEM, err)
			}
		}},
	})
}

func TestEventMistakes(t *testing.T) {
	testMistakes(t, []mistake{
		{name: "a signal event before the page", bare: true, make: func(c *client) {
			c.ok(c.acquire(c.render))
			c.event()
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: c.host(0x8000).handle}))
		}},
		{name: "an event page of the wrong size", bare: true, violation: "bad-event-page", make: func(c *client) {
			c.ok(c.acquire(c.render))
			c.refused(syscall.EINVAL, call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{EventPageOffset: c.host(page).handle}))
			c.createEvent(ioctl.CreateEventArgs{EventPageOffset: c.host(0x10000).handle})
		}},
		{name: "an event page that the second GPU lacks", profiles: twoGPUs, make: func(c *client) {
			s := c.signal()
			c.withEvent(s)
			c.ok(c.eventPage.unmapFrom(c.gpus[1]))
			c.gpus[1].aql().submit(barrier().signals(s))
			c.gpus[1].faults(c.eventPage.addr)
		}},
		{name: "a signal with no mailbox, and a trap with no fence", make: func(c *client) {
			id, copies := c.event(), c.sdma()
			s := c.signal()
			u32(uint64(s) + 24).Store(id)
			c.aql().submit(barrier().signals(s))
			c.await(s)
			copies.finish(words(6, int(id)))
			equal(c, "woken", c.waitEvent(id, 0, 1) != nil, false)
			copies.finish(sdmaFence(c.eventPage.addr+8*uint64(id), int(id)))
			equal(c, "woken with no trap", c.waitEvent(id, 0, 0) != nil, false)
			copies.finish(words(6, int(id)))
			equal(c, "woken with both", c.waitEvent(id, 0, 0) != nil, true)
		}},
		{name: "two waiters on an event that has ages", make: func(c *client) {
			id := c.event()
			c.setEvent(id)
			equal(c, "the first waiter's age", c.waitEvent(id, 1, 0).Union[0], 2)
			equal(c, "woken without an age", c.waitEvent(id, 0, 0) != nil, false)
			equal(c, "woken with an old age", c.waitEvent(id, 1, 0) != nil, true)
			equal(c, "woken with the new age", c.waitEvent(id, 2, 0) != nil, false)
		}},
		{name: "two waiters before there were ages", config: sim.Config{KFDMinor: 13}, make: func(c *client) {
			id := c.event()
			c.setEvent(id)
			equal(c, "the first waiter's age", c.waitEvent(id, 1, 0).Union[0], 1)
			equal(c, "the second is woken", c.waitEvent(id, 1, 0) != nil, false)
		}},
		{name: "an event for every signal", make: func(c *client) {
			for range 4095 {
				c.event()
			}
			c.refused(syscall.ENOSPC, call(c, ioctl.AMDKFD_IOC_CREATE_EVENT, &ioctl.CreateEventArgs{}))
		}},
		{name: "no memory event", bare: true, violation: "silent-fault", make: func(c *client) {
			c.ok(c.acquire(c.render))
			c.sdma().send(sdmaFence(uint64(1<<20), 0))
		}},
		{name: "waiting after a fault, and trying a new queue", make: func(c *client) {
			s := c.aql().signalled(c.copying(0, c.word(1)))
			c.faults(0)
			c.neverCompletes(s)
			c.neverCompletes(c.aql().signalled(barrier()))
		}},
		{name: "waiting after a reset", make: func(c *client) {
			id := c.createEvent(ioctl.CreateEventArgs{EventType: ioctl.KFD_IOC_EVENT_HW_EXCEPTION})
			_, s, gate := c.aql().spin()
			c.hook.Reset(0)
			equal(c, "the exception", *c.waitEvent(id, 0, 0).HWExceptionData(), ioctl.HWExceptionData{MemoryLost: 1, GPUID: c.id})
			u32(gate).Store(1)
			c.neverCompletes(s)
		}},
		{name: "expecting exceptions without RUNTIME_ENABLE", violation: "bad-packet", make: func(c *client) {
			c.ok(c.enableRuntime(0))
			q := c.aql()
			q.submit(barrier().header(4))
			c.until("queue error", func() bool { return q.inactive.value().Load() == 0x20 })
			equal(c, "the exception mask", u64(q.payload).Load(), 0)
		}},
		{name: "s_trap with no handler", make: func(c *client) {
			out := c.word(0)
			c.aql().run(c.dispatch(c.kernel(trapAndCopy), out, c.word(7)))
			equal(c, "what was stored after the trap", u32(out).Load(), 7)
		}},
		{name: "an illegal instruction with no handler", violation: "silent-halt", make: func(c *client) {
			q := c.aql()
			c.neverCompletes(q.signalled(c.running(illegal)))
			equal(c, "the exception mask", u64(q.payload).Load(), 0)
		}},
		{name: "counting on a trap handler where Linux turns traps off", make: func(c *client) {
			c.setTrapHandler()
			out := c.word(0)
			c.aql().run(c.dispatch(c.kernel(trapAndCopy), out, c.word(7)))
			equal(c, "what was stored after the trap", u32(out).Load(), 7)
		}},
		{name: "a trap handler without RUNTIME_ENABLE", violation: "silent-halt", profiles: "gfx1151", make: func(c *client) {
			c.ok(c.enableRuntime(0))
			c.setTrapHandler()
			q := c.aql()
			q.submit(c.running(trapAndCopy))
		}},
	})
}
