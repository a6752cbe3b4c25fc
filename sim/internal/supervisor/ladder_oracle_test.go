//go:build oracle && linux && (amd64 || arm64)

package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gokfd/gokfd/internal/simfault"
	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/machine"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

// kindOf names a call by its request, and by the argument that picks the driver's code.
func kindOf(c simfault.Call) string {
	const memoryTypes = 0x1f
	req, _ := c.Request.Canonical()
	switch req {
	case ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU:
		return fmt.Sprintf("%v of type %#x", req, simfault.ArgOf[ioctl.AllocMemoryOfGPUArgs](c).Flags&memoryTypes)
	case ioctl.AMDKFD_IOC_CREATE_EVENT:
		return fmt.Sprintf("%v of type %d", req, simfault.ArgOf[ioctl.CreateEventArgs](c).EventType)
	case ioctl.AMDKFD_IOC_CREATE_QUEUE:
		return fmt.Sprintf("%v of type %d", req, simfault.ArgOf[ioctl.CreateQueueArgs](c).QueueType)
	case ioctl.AMDKFD_IOC_RUNTIME_ENABLE:
		return fmt.Sprintf("%v of mode %d", req, simfault.ArgOf[ioctl.RuntimeEnableArgs](c).ModeMask)
	case ioctl.DRM_IOCTL_AMDGPU_INFO:
		return fmt.Sprintf("%v query %#x", req, simfault.ArgOf[ioctl.DRMAMDGPUInfo](c).Query)
	case ioctl.AMDKFD_IOC_WAIT_EVENTS:
		return fmt.Sprintf("%v on a second thread: %v", req, c.OtherThread)
	}
	return cmp.Or(req, c.Request).String()
}

// kindsOfCalls runs a program on a simulated GPU, and returns the kinds of its ioctls.
func kindsOfCalls(t *testing.T, gpu string, args ...string) map[string]bool {
	desc, err := profile.Build(profile.Options{}, gpu)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex // guards kinds
	kinds := map[string]bool{}
	watch := simfault.Fault{Ioctl: func(c simfault.Call) error {
		mu.Lock()
		kinds[kindOf(c)] = true
		mu.Unlock()
		return c.Forward()
	}}
	var out strings.Builder
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = rocmtest.Env(t), &out, &out
	s, err := StartBroken(machine.Config{Description: desc, Minor: desc.Minor}, watch, cmd)
	if err == nil {
		err = s.Wait()
	}
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &out)
	}
	return kinds
}

// TestOracleLadderMakesROCmsCalls holds kfdcheck to the calls with which ROCr and
// HIP start, copy, run a kernel and end, on the GPU of FreeBSD's porters.
func TestOracleLadderMakesROCmsCalls(t *testing.T) {
	const gpu = "gfx1103"
	ladder := kindsOfCalls(t, gpu, filepath.Join(rocmtest.Commands(t, "kfdcheck"), "kfdcheck"), "-timeout", "1m")
	code := rocmtest.Compile(t, gpu, "testdata/rocm/demanding.hip")
	for _, source := range []string{"vecadd_rocr.c", "vecadd_hip.c"} {
		program := rocmtest.Build(t, "testdata/rocm/"+source, "-DLDS_BYTES=1024", "-DSCRATCH_BYTES=256")
		kinds := slices.Sorted(maps.Keys(kindsOfCalls(t, gpu, program, code)))
		t.Logf("%s makes %d kinds of call:\n%s", source, len(kinds), strings.Join(kinds, "\n"))
		if missing := slices.DeleteFunc(kinds, func(kind string) bool { return ladder[kind] }); len(missing) > 0 {
			t.Errorf("no probe makes these calls of %s: %q", source, missing)
		}
	}
}
