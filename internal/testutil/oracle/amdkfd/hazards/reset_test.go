//go:build oracle && linux

package hazards

import (
	"errors"
	"os"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd"
)

func (r *rig) reset(device int) {
	r.Helper()
	r.read(r.debugFile(device, "amdgpu_gpu_recover"))
}

// newRigForResets chooses a method that works. Linux 6.1 and 6.12 would reset a
// gfx90a through its SMU, which the virtual one lacks. They refuse the PCI method
// when the module loads, but 6.12 takes it afterwards.
func newRigForResets(t *testing.T) *rig {
	const pciReset = "5"
	r := newRig(t)
	switch {
	case r.isGFX11():
	case r.minor() == linux61:
		t.Skip("this kernel cannot reset the virtual gfx90a")
	case r.minor() == linux612:
		r.ok(os.WriteFile("/sys/module/amdgpu/parameters/reset_method", []byte(pciReset), 0))
	}
	return r
}

func TestResetWhileIdle(t *testing.T) {
	r := newRigForResets(t)
	data := r.holding(4096)
	r.reset(0)
	r.wantFault(r.use(data), hsa.Reset)
	r.closeFailed()
	worksInNewProcess(t)
}

func TestResetDuringAKernel(t *testing.T) {
	r := newRigForResets(t)
	r.block()
	r.reset(0)
	r.wantFault(r.stream.Sync(r.ctx), hsa.Reset)
	r.closeFailed()
	worksInNewProcess(t)
}

func TestResetOfAnotherGPU(t *testing.T) {
	r := newRigForResets(t)
	data := r.holding(4096)
	r.reset(1)
	err := r.use(data)
	r.wantFault(err, hsa.Reset)
	reset, _ := errors.AsType[*kfd.Reset](err)
	if r.minor() >= linux612 && (reset.Other == nil || reset.Other.GPUID != r.rt.GPUs()[1].GPUID) {
		t.Errorf("the fault does not name GPU 1: %v", err)
	}
	r.closeFailed()
	worksInNewProcess(t)
}
