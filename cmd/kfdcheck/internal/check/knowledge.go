package check

import (
	"slices"
	"strings"
)

// servedBy names the driver functions behind each call. They are those of
// Linux 6.12, which the FreeBSD port shares.
var servedBy = map[string][]string{
	openKFD:      {"kfd_open", "kfd_create_process"},
	openRender:   {"amdgpu_driver_open_kms"},
	mmapBuffer:   {"drm_gem_mmap", "amdgpu_gem_object_mmap"},
	mmapDoorbell: {"kfd_mmap", "kfd_doorbell_mmap"},

	"DRM_IOCTL_VERSION":         {"drm_version"},
	"DRM_IOCTL_AMDGPU_INFO":     {"amdgpu_info_ioctl"},
	"DRM_IOCTL_GET_CLIENT":      {"drm_getclient"},
	"SET_XNACK_MODE":            {"kfd_ioctl_set_xnack_mode"},
	"GET_TILE_CONFIG":           {"kfd_ioctl_get_tile_config"},
	"SET_CU_MASK":               {"kfd_ioctl_set_cu_mask", "pqm_update_mqd"},
	"EXPORT_DMABUF":             {"amdgpu_amdkfd_gpuvm_export_dmabuf"},
	"GET_DMABUF_INFO":           {"amdgpu_amdkfd_get_dmabuf_info"},
	"IMPORT_DMABUF":             {"kfd_ioctl_import_dmabuf"},
	"SVM":                       {"kfd_ioctl_svm", "svm_ioctl"},
	"GET_VERSION":               {"kfd_ioctl", "kfd_ioctl_get_version"},
	"GET_PROCESS_APERTURES_NEW": {"kfd_ioctl_get_process_apertures_new", "kfd_init_apertures"},
	"GET_CLOCK_COUNTERS":        {"kfd_ioctl_get_clock_counters", "amdgpu_amdkfd_get_gpu_clock_counter"},
	"ACQUIRE_VM":                {"kfd_process_device_init_vm", "amdgpu_vm_make_compute", "kfd_process_device_init_cwsr_dgpu"},
	"SET_MEMORY_POLICY":         {"kfd_ioctl_set_memory_policy"},
	"SET_TRAP_HANDLER":          {"kfd_ioctl_set_trap_handler"},
	"SET_SCRATCH_BACKING_VA":    {"kfd_ioctl_set_scratch_backing_va"},
	"RUNTIME_ENABLE":            {"kfd_ioctl_runtime_enable"},
	"AVAILABLE_MEMORY":          {"amdgpu_amdkfd_get_available_memory"},
	"ALLOC_MEMORY_OF_GPU":       {"kfd_ioctl_alloc_memory_of_gpu", "amdgpu_amdkfd_gpuvm_alloc_memory_of_gpu"},
	"MAP_MEMORY_TO_GPU":         {"amdgpu_amdkfd_gpuvm_map_memory_to_gpu", "amdgpu_vm_bo_update"},
	"UNMAP_MEMORY_FROM_GPU":     {"amdgpu_amdkfd_gpuvm_unmap_memory_from_gpu"},
	"FREE_MEMORY_OF_GPU":        {"amdgpu_amdkfd_gpuvm_free_memory_of_gpu"},
	"CREATE_QUEUE":              {"kfd_queue_acquire_buffers", "pqm_create_queue", "create_queue_cpsch", "add_queue_mes"},
	"UPDATE_QUEUE":              {"pqm_update_queue_properties"},
	"DESTROY_QUEUE":             {"pqm_destroy_queue", "destroy_queue_cpsch", "remove_queue_mes"},
	"CREATE_EVENT":              {"kfd_kmap_event_page", "kfd_event_create"},
	"SET_EVENT":                 {"kfd_set_event"},
	"WAIT_EVENTS":               {"kfd_wait_on_events"},
	"DESTROY_EVENT":             {"kfd_event_destroy"},
}

// A Defect is a known defect of the FreeBSD port.
type Defect struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

var (
	threadDefect = &Defect{"thread-leader", "linux_alloc_current makes each thread its own group leader, so KFD answers EBADF to all but the thread that opened it"}

	userptrDefect = &Defect{"no-userptr", "amdgpu_hmm.c is not built"}

	versionDefect = &Defect{"overstated-version", "the port's header says 1.22 over the handlers of 1.17"}

	bounceDefect = &Defect{"bounce-mode", "linux_file_ioctl_sub passes arguments through a kernel buffer, which is dropped when a call fails"}
)

// symptoms says which failures each defect explains. The first match counts.
var symptoms = []struct {
	probes []string // nil for any
	// call and errno, if set, are those of the call that failed.
	call, errno string
	// text, if set, is part of the error.
	text string
	// silent is set if the probe timed out, with no call failing.
	silent bool
	defect *Defect
}{
	{probes: []string{"exec"}, text: "after exec", defect: &Defect{"exec-keeps-record",
		"linuxkpi's mm outlives an exec, so KFD takes the new program for the old one"}},
	{probes: []string{"kill"}, text: "still holds", defect: noCleanupDefect},
	{errno: "EBADF", defect: threadDefect},
	{probes: []string{"node"}, errno: "ENOENT", defect: &Defect{"crat-stub",
		"where kfd_freebsd_stubs.c stubs the CRAT table, KFD gives up while loading and removes its node"}},
	{probes: []string{"gpu"}, text: "atomics", defect: &Defect{"no-atomics",
		`amdgpu_device.c denies PCIe atomics on FreeBSD, so KFD leaves out a gfx11 GPU with older MEC firmware; dmesg then says "PCI rejects atomics"`}},
	{probes: []string{"userptr"}, errno: "ENODEV", defect: userptrDefect},
	{probes: []string{"interrupt"}, silent: true, defect: &Defect{"lost-interrupts",
		"linuxkpi's kfifo.h updates one plain counter from producer and consumer, which can lose interrupts"}},
	{probes: []string{"memory-event"}, defect: &Defect{"idr-overflow",
		"an event id from 2^30 overflows idr_max in linux_idr.c: the kernel panics, or loses every id above 7"}},
	{probes: []string{"munmap", "fork"}, text: "pinned", defect: &Defect{"wired-pages",
		"without MMU notifiers the port wires pinned pages, and never hears that they were replaced"}},
	{probes: []string{"event-mmap"}, defect: &Defect{"event-page-mmap",
		"lkpi_remap_pfn_range locks a VM object that is NULL during mmap, and the kernel panics"}},
	{probes: []string{"gpu-fault", "kernel", "lds", "scratch", "queues", "runtime"}, silent: true, defect: &Defect{"silent-faults",
		"event_interrupt_wq_v11 does not report GPU page faults, so one looks like this hang; dmesg shows if there was one"}},
	{call: "CREATE_QUEUE", errno: "ENOMEM", defect: noCleanupDefect},
	{call: "CREATE_QUEUE", errno: "EPERM", defect: noCleanupDefect},
	{call: "open", errno: "ENOSPC", defect: noCleanupDefect},
}

var noCleanupDefect = &Defect{"no-exit-cleanup", "MMU notifiers are stubs, so earlier processes keep their queues and PASIDs until a reboot"}

func matchDefect(probe string, f *Failure) *Defect {
	var c Call
	if f.Call != nil {
		c = *f.Call
	}
	silent := c.Errno == "" && !c.Hung && strings.HasPrefix(f.Error, timedOut)
	for _, s := range symptoms {
		if (s.probes == nil || slices.Contains(s.probes, probe)) && (s.call == "" || s.call == c.Name) &&
			(s.errno == "" || s.errno == c.Errno) && (!s.silent || silent) && strings.Contains(f.Error, s.text) {
			return s.defect
		}
	}
	return nil
}
