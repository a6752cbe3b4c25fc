package machine

import (
	"errors"
	"syscall"
	"testing"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim/internal/profile"
)

func TestProcessesShareMemoryAndNothingElse(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if errors.Is(err, errors.ErrUnsupported) {
			t.Skip(err)
		} else if err != nil {
			t.Fatal(err)
		}
	}
	want := func(errno syscall.Errno, err error) {
		t.Helper()
		if !errors.Is(err, errno) {
			t.Errorf("got %v, want %v", err, errno)
		}
	}
	desc, err := profile.Build(profile.Options{}, "gfx1100")
	must(err)
	m, err := New(Config{Description: desc, LowOffsets: true})
	must(err)
	defer m.Close()
	m.Tune(func(k *simhook.Knobs) { k.VRAMLimit = 1 << 20 })
	g := m.GPUs()[0]

	process := func() (*Local, int) {
		d, err := m.NewLocal(Hardware)
		must(err)
		kfd, err := d.Open(ioctl.KFDPath)
		must(err)
		render, err := d.Open("/dev/dri/renderD130")
		must(err)
		must(ioctl.Call(d, kfd, ioctl.AMDKFD_IOC_ACQUIRE_VM, &ioctl.AcquireVMArgs{DRMFD: uint32(render), GPUID: g.ID}))
		return d, kfd
	}
	first, firstFD := process()
	second, secondFD := process()
	all := ioctl.AllocMemoryOfGPUArgs{Size: 1 << 20, GPUID: g.ID, Flags: ioctl.KFD_IOC_ALLOC_MEM_FLAGS_VRAM}
	must(ioctl.Call(first, firstFD, ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &all))

	want(syscall.ENOMEM, ioctl.Call(second, secondFD, ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &all))
	want(syscall.EINVAL, ioctl.Call(second, secondFD, ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU, &ioctl.FreeMemoryOfGPUArgs{Handle: all.Handle}))
	want(syscall.EBADF, second.p.Ioctl(t.Context(), first.File(firstFD), ioctl.AMDKFD_IOC_GET_VERSION, make([]byte, 8)))
	first.Exit()
	must(ioctl.Call(second, secondFD, ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &all))
}
