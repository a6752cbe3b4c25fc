package simfault

import (
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/gokfd/gokfd/internal/memfs"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

type entry struct {
	name string
	Fault
}

// table makes every fault anew, since some have state. The names are kept for ever.
func table() []entry {
	return []entry{
		{"no-node", failOpen(ioctl.KFDPath, syscall.ENOENT)},                                                                                  // makes no /dev/kfd
		{"no-permission", failOpen(ioctl.KFDPath, syscall.EACCES)},                                                                            // denies access to /dev/kfd
		{"wrong-ioctl-numbers", Fault{Ioctl: func(Call) error { return syscall.ENOTTY }}},                                                     // answers every ioctl with ENOTTY
		{"no-copyout", Fault{Ioctl: func(c Call) error { return c.Serve(slices.Clone(c.Arg)) }}},                                              // drops the results of ioctls
		{"wrong-thread", failIoctl(ioctl.AMDKFD_IOC_GET_VERSION, syscall.EBADF)},                                                              // takes the caller for another process
		{"one-thread", failIf(syscall.EBADF, func(c Call) bool { return isKFD(c) && c.OtherThread })},                                         // serves only the thread that opened it
		{"no-topology", Fault{Topology: func(fs.FS) fs.FS { return memfs.New() }}},                                                            // exports no topology
		{"no-gpu-node", Fault{Topology: withoutGPUs}},                                                                                         // leaves the GPU out of the topology
		{"no-render-node", failOpen("/dev/dri/", syscall.ENOENT)},                                                                             // makes no render node
		{"no-apertures", ignoreIoctl(ioctl.AMDKFD_IOC_GET_PROCESS_APERTURES_NEW)},                                                             // gives the process no GPU
		{"stopped-clock", ignoreIoctl(ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS)},                                                                   // reads the GPU's clock as 0
		{"crash", onIoctl(ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS, die)},                                                                          // kills the caller inside an ioctl
		{"stubbed-vm", failIoctl(ioctl.AMDKFD_IOC_ACQUIRE_VM, syscall.ENOSYS)},                                                                // answers ACQUIRE_VM with ENOSYS
		{"no-fault-events", failIf(syscall.ENOSYS, func(c Call) bool { return c.Is(ioctl.AMDKFD_IOC_CREATE_EVENT) && !makesSignalEvent(c) })}, // creates only signal events
		{"no-runtime-enable", failIoctl(ioctl.AMDKFD_IOC_RUNTIME_ENABLE, syscall.ENOSYS)},

		{"no-gtt", failAlloc(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_GTT, syscall.ENOMEM)},          // cannot allocate host memory
		{"no-gpu-mapping", failIoctl(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, syscall.EINVAL)}, // cannot map memory to the GPU
		{"sigbus", answerMmap(false, nil)},                                                // the addresses stay inaccessible
		{"no-vram", failAlloc(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM, syscall.ENOMEM)},        // cannot allocate device memory
		{"no-trap-handler", failIoctl(ioctl.AMDKFD_IOC_SET_TRAP_HANDLER, syscall.ENOSYS)},
		{"no-events", failIf(syscall.ENOSYS, makesSignalEvent)},   // cannot create signal events
		{"hung-ioctl", onIoctl(ioctl.AMDKFD_IOC_SET_EVENT, hang)}, // never returns from SET_EVENT
		{"one-lock", oneLock()}, // holds up every call while a thread waits

		{"mes-timeout", failIoctl(ioctl.AMDKFD_IOC_CREATE_QUEUE, syscall.ETIMEDOUT)},     // times out in CREATE_QUEUE
		{"no-doorbell-mmap", answerMmap(true, syscall.EINVAL)},                           // cannot map the doorbells
		{"dead-doorbell", Fault{Tune: func(k *simhook.Knobs) { k.DeadDoorbell = true }}}, // maps doorbells that reach no queue
		{"no-signals", Fault{Tune: func(k *simhook.Knobs) { k.NoSignals = true }}},       // lets packets complete without their signals
		{"no-interrupts", Fault{Tune: func(k *simhook.Knobs) { k.NoInterrupts = true }}}, // delivers no interrupt
		{"no-sdma", Fault{Tune: func(k *simhook.Knobs) { k.NoSDMASlots = true }}},        // has no SDMA queue to give
		{"dead-sdma", Fault{Tune: func(k *simhook.Knobs) { k.DeadSDMA = true }}},         // gives an SDMA queue that never runs
		{"lost-copies", Fault{Tune: func(k *simhook.Knobs) { k.SkipCopies = true }}},     // gives an SDMA queue whose copies move nothing
		{"lost-stores", Fault{Tune: func(k *simhook.Knobs) { k.SkipKernels = true }}},    // completes kernels without their stores
		{"no-lds", Fault{Tune: func(k *simhook.Knobs) { k.SkipLDS = true }}},             // completes kernels that use LDS without their stores
		{"no-scratch", Fault{Tune: func(k *simhook.Knobs) { k.SkipScratch = true }}},     // completes kernels that use scratch without their stores
		{"no-userptr", failAlloc(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR, syscall.ENOSYS)},
		{"one-queue", limitQueues(func(owner, caller any) bool { return owner == caller })}, // refuses a second compute queue
		{"leaky-free", ignoreIoctl(ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU)},                    // says that it freed a buffer, and keeps it

		{"no-drm-client", failIoctl(ioctl.DRM_IOCTL_GET_CLIENT, syscall.EINVAL)},
		{"no-drm-info", failIoctl(ioctl.DRM_IOCTL_AMDGPU_INFO, syscall.EINVAL)},
		{"no-xnack", failIoctl(ioctl.AMDKFD_IOC_SET_XNACK_MODE, syscall.ENOSYS)},
		{"no-mmio", failAlloc(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP, syscall.EINVAL)},
		{"no-doorbell-memory", failAlloc(ioctl.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL, syscall.EINVAL)},
		{"no-scratch-base", failIoctl(ioctl.AMDKFD_IOC_SET_SCRATCH_BACKING_VA, syscall.ENOSYS)},
		{"no-tile-config", failIoctl(ioctl.AMDKFD_IOC_GET_TILE_CONFIG, syscall.ENOSYS)},
		{"no-available-memory", failIoctl(ioctl.AMDKFD_IOC_AVAILABLE_MEMORY, syscall.ENOSYS)},

		{"no-exit-cleanup", Fault{NoExitCleanup: true}}, // keeps what a killed process held
		{"missed-munmap", Fault{MissesMove: simhook.Munmap}},
		{"missed-fork", Fault{MissesMove: simhook.Fork}},
		{"exec-keeps-record", Fault{ExecKeepsRecord: true}},                                   // takes a new program for the one before it
		{"one-process", limitQueues(func(owner, caller any) bool { return owner != caller })}, // gives queues to one process at a time
		{"no-queue-update", failIoctl(ioctl.AMDKFD_IOC_UPDATE_QUEUE, syscall.ENOSYS)},
		{"no-preemption", ignoreIoctl(ioctl.AMDKFD_IOC_UPDATE_QUEUE)}, // ignores UPDATE_QUEUE
		{"few-events", fewEvents()},                                   // has 256 events
		{"no-dmabuf", failIoctl(ioctl.AMDKFD_IOC_EXPORT_DMABUF, syscall.ENOSYS)},
		{"no-shared-host", unsharedHostMemory()},
		{"no-peers", Fault{Tune: func(k *simhook.Knobs) { k.NoPeers = true }, MoreGPUs: []string{"gfx1100", "gfx1100"}}},
		{"no-svm", failIoctl(ioctl.AMDKFD_IOC_SVM, syscall.ENOSYS)},
		{"silent-faults", Fault{Tune: func(k *simhook.Knobs) { k.NoFaultReports = true }}}, // reports no GPU fault
	}
}

func isKFD(c Call) bool { return uint8(c.Request>>8) == ioctl.AMDKFD_IOCTL_BASE }

func makesSignalEvent(c Call) bool {
	return c.Is(ioctl.AMDKFD_IOC_CREATE_EVENT) && ArgOf[ioctl.CreateEventArgs](c).EventType == ioctl.KFD_IOC_EVENT_SIGNAL
}

func failOpen(prefix string, errno syscall.Errno) Fault {
	return Fault{Open: func(path string) error {
		if strings.HasPrefix(path, prefix) {
			return errno
		}
		return nil
	}}
}

// answerMmap answers for the doorbells, or else for buffers.
func answerMmap(ofDoorbells bool, err error) Fault {
	return Fault{Mmap: func(doorbells bool) (bool, error) { return doorbells == ofDoorbells, err }}
}

func onIoctl(req ioctl.Request, handle func(Call) error) Fault {
	return Fault{Ioctl: func(c Call) error {
		if c.Is(req) {
			return handle(c)
		}
		return c.Forward()
	}}
}

func failIf(err error, match func(Call) bool) Fault {
	return Fault{Ioctl: func(c Call) error {
		if match(c) {
			return err
		}
		return c.Forward()
	}}
}

func failIoctl(req ioctl.Request, err error) Fault {
	return failIf(err, func(c Call) bool { return c.Is(req) })
}

func ignoreIoctl(req ioctl.Request) Fault { return failIoctl(req, nil) }

func failAlloc(kind uint32, err error) Fault {
	return failIf(err, func(c Call) bool {
		return c.Is(ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU) && ArgOf[ioctl.AllocMemoryOfGPUArgs](c).Flags&kind != 0
	})
}

func hang(c Call) error {
	<-c.Ended
	return syscall.EIO
}

// die kills the process, as an oops in the driver does.
func die(c Call) error {
	c.Kill()
	return syscall.EIO
}

// withoutGPUs returns a topology that has only the first node, which is a CPU.
func withoutGPUs(tree fs.FS) fs.FS {
	cpuOnly := memfs.New()
	for _, name := range []string{"generation_id", "system_properties", "nodes/0/gpu_id", "nodes/0/name", "nodes/0/properties", "nodes/0/mem_banks/0/properties"} {
		if text, err := fs.ReadFile(tree, name); err == nil {
			cpuOnly.Add(name, string(text))
		}
	}
	return cpuOnly
}
