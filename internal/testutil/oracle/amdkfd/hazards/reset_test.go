//go:build oracle && linux

package hazards

import (
	"errors"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/kfd"
)

func (r *rig) reset(device int) {
	r.Helper()
	r.read(r.debugFile(device, "amdgpu_gpu_recover"))
}

func TestResetWhileIdle(t *testing.T) {
	r := newRig(t)
	data := r.holding(4096)
	r.reset(0)
	r.wantFault(r.use(data), hsa.Reset)
	r.closeFailed()
	worksInNewProcess(t)
}

func TestResetDuringAKernel(t *testing.T) {
	r := newRig(t)
	r.block()
	r.reset(0)
	r.wantFault(r.stream.Sync(r.ctx), hsa.Reset)
	r.closeFailed()
	worksInNewProcess(t)
}

func TestResetOfAnotherGPU(t *testing.T) {
	r := newRig(t)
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
