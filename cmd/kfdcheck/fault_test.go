package main

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/cmd/kfdcheck/internal/check"
	"github.com/gokfd/gokfd/internal/cli"
)

// A failure is what a fault must look like. call is the call that is shown, with
// its errno if it failed; defect is named only on FreeBSD.
type failure struct{ probe, call, text, defect string }

var firstFailures = map[string]failure{
	"no-node":             {"node", "open ENOENT", "/dev/kfd", "crat-stub"},
	"no-permission":       {"node", "open EACCES", "group", ""},
	"wrong-ioctl-numbers": {"version", "GET_VERSION ENOTTY", "GET_VERSION", ""},
	"no-copyout":          {"version", "GET_VERSION", "copy-out", ""},
	"wrong-thread":        {"version", "GET_VERSION EBADF", "GET_VERSION", "thread-leader"},
	"no-topology":         {"topology", "", "nodes", ""},
	"no-gpu-node":         {"gpu", "", "atomics", "no-atomics"},
	"no-render-node":      {"render", "open ENOENT", "renderD", ""},
	"no-apertures":        {"apertures", "GET_PROCESS_APERTURES_NEW", "0 GPUs", ""},
	"stopped-clock":       {"clock", "GET_CLOCK_COUNTERS", "counter read 0", ""},
	"crash":               {"clock", "", "process died", ""},
	"stubbed-vm":          {"vm", "ACQUIRE_VM ENOSYS", "ACQUIRE_VM", ""},
	"no-gtt":              {"gtt", "ALLOC_MEMORY_OF_GPU ENOMEM", "host memory", ""},
	"no-gpu-mapping":      {"gtt", "MAP_MEMORY_TO_GPU EINVAL", "MAP_MEMORY_TO_GPU", ""},
	"sigbus":              {"gtt-access", "mmap", "SIGBUS", ""},
	"no-vram":             {"vram", "ALLOC_MEMORY_OF_GPU ENOMEM", "device memory", ""},
	"no-events":           {"events", "CREATE_EVENT ENOSYS", "CREATE_EVENT", ""},
	"hung-ioctl":          {"events", "SET_EVENT hung", "still blocked", ""},
	"mes-timeout":         {"queue", "CREATE_QUEUE ETIMEDOUT", "CREATE_QUEUE", ""},
	"no-doorbell-mmap":    {"doorbell", "mmap EINVAL", "doorbells", ""},
	"dead-doorbell":       {"doorbell", "CREATE_QUEUE", "not fetched", ""},
	"no-signals":          {"barrier", "CREATE_QUEUE", "not completed", ""},
	"no-interrupts":       {"interrupt", "WAIT_EVENTS", "the signal is 0", "lost-interrupts"},
	"no-sdma":             {"sdma", "CREATE_QUEUE ENOMEM", "SDMA", "no-exit-cleanup"},
	"dead-sdma":           {"sdma", "CREATE_QUEUE", "not fetched", ""},
	"lost-copies":         {"sdma", "CREATE_QUEUE", "words are wrong", ""},
	"lost-stores":         {"kernel", "MAP_MEMORY_TO_GPU", "words are wrong", ""},
	"no-lds":              {"lds", "CREATE_QUEUE", "words are wrong", ""},
	"no-scratch":          {"scratch", "ALLOC_MEMORY_OF_GPU", "words are wrong", ""},
	"one-queue":           {"queues", "CREATE_QUEUE ENOMEM", "queue 2", "no-exit-cleanup"},
	"leaky-free":          {"teardown", "FREE_MEMORY_OF_GPU", "still holds", ""},
}

// loneFailures is firstFailures for the faults that one probe alone must catch.
// They are tried on the repaired port, since the stable one has most of them.
var loneFailures = map[string]failure{
	"one-thread":          {"threads", "GET_VERSION EBADF", "GET_VERSION", "thread-leader"},
	"no-fault-events":     {"memory-event", "CREATE_EVENT ENOSYS", "CREATE_EVENT", "idr-overflow"},
	"no-runtime-enable":   {"runtime-enable", "RUNTIME_ENABLE ENOSYS", "RUNTIME_ENABLE", ""},
	"no-trap-handler":     {"trap-handler", "SET_TRAP_HANDLER ENOSYS", "SET_TRAP_HANDLER", ""},
	"one-lock":            {"wait-thread", "WAIT_EVENTS", "on a second thread", ""},
	"no-userptr":          {"userptr", "ALLOC_MEMORY_OF_GPU ENOSYS", "ALLOC_MEMORY_OF_GPU", ""},
	"no-drm-client":       {"drm-client", "DRM_IOCTL_GET_CLIENT EINVAL", "GET_CLIENT", ""},
	"no-drm-info":         {"drm-info", "DRM_IOCTL_AMDGPU_INFO EINVAL", "AMDGPU_INFO", ""},
	"no-xnack":            {"xnack", "SET_XNACK_MODE ENOSYS", "SET_XNACK_MODE", ""},
	"no-mmio":             {"mmio", "ALLOC_MEMORY_OF_GPU EINVAL", "0x94000010", ""},
	"no-doorbell-memory":  {"doorbell-memory", "ALLOC_MEMORY_OF_GPU EINVAL", "0x94000008", ""},
	"no-scratch-base":     {"scratch-base", "SET_SCRATCH_BACKING_VA ENOSYS", "SET_SCRATCH_BACKING_VA", ""},
	"no-tile-config":      {"tile-config", "GET_TILE_CONFIG ENOSYS", "GET_TILE_CONFIG", ""},
	"no-available-memory": {"available-memory", "AVAILABLE_MEMORY ENOSYS", "AVAILABLE_MEMORY", ""},
	"no-exit-cleanup":     {"kill", "AVAILABLE_MEMORY", "still holds a killed process", "no-exit-cleanup"},
	"missed-munmap":       {"munmap", "ALLOC_MEMORY_OF_GPU", "words are wrong", "wired-pages"},
	"missed-fork":         {"fork", "ALLOC_MEMORY_OF_GPU", "words are wrong", "wired-pages"},
	"exec-keeps-record":   {"exec", "GET_VERSION EBADF", "after exec", "exec-keeps-record"},
	"one-process":         {"processes", "CREATE_QUEUE ENOMEM", "in another process", "no-exit-cleanup"},
	"no-queue-update":     {"queue-update", "UPDATE_QUEUE ENOSYS", "UPDATE_QUEUE", ""},
	"no-preemption":       {"preempt", "UPDATE_QUEUE", "off the GPU", ""},
	"few-events":          {"many-events", "CREATE_EVENT ENOSPC", "event 25", ""},
	"no-dmabuf":           {"dmabuf", "EXPORT_DMABUF ENOSYS", "export", ""},
	"no-shared-host":      {"shared-host", "MAP_MEMORY_TO_GPU EINVAL", "host memory", ""},
	"no-peers":            {"peers", "MAP_MEMORY_TO_GPU EINVAL", "device memory", ""},
	"no-svm":              {"svm", "SVM ENOSYS", "SVM", ""},
	"silent-faults":       {"gpu-fault", "WAIT_EVENTS", "timed out", "silent-faults"},
}

// silentFaults are found only when a time limit passes.
var silentFaults = []string{"hung-ioctl", "dead-doorbell", "no-signals", "no-interrupts", "dead-sdma", "one-lock", "no-exit-cleanup", "silent-faults"}

func faultArgs(profile, fault string) []string {
	args := []string{"-sim", profile, "-fault", fault}
	if !slices.Contains(silentFaults, fault) {
		args = append(args, "-timeout", "1m") // for a busy machine
	}
	return args
}

func TestEachFaultFailsAtTheRightProbe(t *testing.T) {
	t.Parallel()
	listed, _, _ := kfdcheck("-fault", "list")
	known := slices.AppendSeq(slices.Collect(maps.Keys(firstFailures)), maps.Keys(loneFailures))
	if diff := cmp.Diff(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(strings.Fields(listed)))); diff != "" {
		t.Fatal(diff)
	}
	// Some runs sleep out a time limit, so more go at once than there are cores.
	slots := make(chan struct{}, 12)
	var wg sync.WaitGroup
	for _, fault := range slices.Backward(check.Faults()) {
		port := "gfx1103-freebsd"
		if _, lone := loneFailures[fault]; lone {
			port += "-repaired"
		}
		for _, profile := range []string{"gfx1100", port} {
			slots <- struct{}{}
			wg.Go(func() {
				defer func() { <-slots }()
				t.Run(profile+"/"+fault, func(t *testing.T) { testFault(t, profile, fault) })
			})
		}
	}
	wg.Wait()
}

func testFault(t *testing.T, profile, fault string) {
	if runtime.GOOS == "darwin" && (fault == "one-thread" || fault == "missed-fork") {
		t.Skip("the simulator tells no threads apart here, and there is no bare fork")
	}
	args := faultArgs(profile, fault)
	want, lone := loneFailures[fault]
	switch {
	case !lone:
		want = firstFailures[fault]
	case profile == "gfx1100":
	case fault == "one-thread": // which gokfd's own thread hides from the probe threads
		want.probe, want.call, want.text = "wait-thread", "GET_VERSION EBADF", "GET_VERSION"
		fallthrough
	default:
		args = append(args, "-run", "^"+want.probe+"$") // to save time
	}
	r := results(t, cli.Failure, args...)
	for _, res := range r.Results {
		if res.Duration >= 45*time.Second {
			t.Errorf("%s sat out its time limit, so the fault is a silent one", res.Probe)
		}
	}
	if failed := names(r, check.Fail); lone && len(failed) > 1 {
		t.Errorf("more than one probe caught it: %v", failed)
	}
	first := r.FirstFailure()
	got, f := want, first.Failure
	got.probe, got.call, got.defect = first.Probe, "", ""
	if c := f.Call; c != nil {
		if got.call = strings.TrimSpace(c.Name + " " + c.Errno); c.Hung {
			got.call += " hung"
		}
	}
	if first.Defect != nil {
		got.defect = first.Defect.Name
	}
	if profile == "gfx1100" {
		want.defect = ""
	}
	if got != want || !strings.Contains(f.Error, want.text) || len(f.Look) == 0 || f.Expected == "" {
		t.Errorf("got %+v, want %+v\n%+v", got, want, f)
	}
	// What does not depend on the failure still runs.
	if last := map[string]string{"crash": "teardown", "hung-ioctl": "teardown", "no-node": "render", "no-topology": "threads", "no-lds": "scratch"}[fault]; last != "" {
		if res := find(r, last); res.Status != check.Pass {
			t.Errorf("%s after the failure: %+v", last, res)
		}
	}
}
