//go:build oracle && linux

package hazards

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

// awaitSleep returns when every GPU is suspended. It does not open the driver.
func awaitSleep(t *testing.T) {
	t.Helper()
	onlyInGuest(t)
	states, _ := filepath.Glob("/sys/class/drm/renderD*/device/power/runtime_status") // the pattern is well formed
	if len(states) != 2 {
		t.Fatalf("want two GPUs, and found %v", states)
	}
	r := &rig{T: t, ctx: withPatience(t)}
	for _, state := range states {
		r.await(state, func() bool { return r.read(state) == "suspended\n" })
	}
}

func TestSleepingGPUsWake(t *testing.T) {
	awaitSleep(t)
	r := newRig(t)
	r.works()
	rigOn(t, r.rt, 1).works()
}

func TestSleepingGPUDoesNotHideTraps(t *testing.T) {
	awaitSleep(t)
	TestTrap(t)
}

// As in a rootless container that is given one render node.
func TestSleepingGPUIsForbidden(t *testing.T) {
	const nobody = 65534
	awaitSleep(t)
	for _, node := range []string{"/dev/kfd", "/dev/dri/renderD128"} {
		simtest.Must(t, os.Chmod(node, 0o666))
	}
	worksInNewProcess(t, func(cmd *exec.Cmd) {
		// It keeps the right to read the test's files, and gets none to write a device.
		const readAnyFile = 2 // CAP_DAC_READ_SEARCH
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: []uintptr{readAnyFile}}
	})
	if out, err := exec.Command("sh", "-c", "! dmesg | grep 'failed to respond'").CombinedOutput(); err != nil {
		t.Errorf("the process wrote to the sleeping GPU:\n%s", out)
	}
	newRig(t).works()
}
