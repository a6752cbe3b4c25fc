package ioctl_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// scripted answers UNMAP with the given errors, making progress each time.
type scripted struct {
	ioctl.Driver
	errs []error
	seen []uint32
}

func (s *scripted) Ioctl(_ int, _ ioctl.Request, arg unsafe.Pointer) error {
	args := (*ioctl.UnmapMemoryFromGPUArgs)(arg)
	s.seen = append(s.seen, args.NSuccess)
	args.NSuccess++
	return s.errs[len(s.seen)-1]
}

func TestCallRestartsWithTheSameStruct(t *testing.T) {
	d := &scripted{errs: []error{syscall.EINTR, syscall.EAGAIN, syscall.EINTR, nil}}
	if err := ioctl.Call(d, 3, ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, new(ioctl.UnmapMemoryFromGPUArgs)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]uint32{0, 1, 2, 3}, d.seen); diff != "" {
		t.Errorf("n_success at each try (-want +got):\n%s", diff)
	}
}

func TestErrorNamesTheRequestAndKeepsTheErrno(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EBUSY, 524} {
		err := ioctl.Call(&scripted{errs: []error{errno}}, 3, ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, new(ioctl.UnmapMemoryFromGPUArgs))
		if !errors.Is(err, errno) || !strings.Contains(err.Error(), "UNMAP_MEMORY_FROM_GPU") {
			t.Errorf("errno %d: got %v", errno, err)
		}
	}
}

func TestCallRefusesAShortArgument(t *testing.T) {
	d := new(scripted)
	if err := ioctl.Call(d, 3, ioctl.AMDKFD_IOC_CREATE_QUEUE, new(ioctl.GetVersionArgs)); err == nil || len(d.seen) != 0 {
		t.Errorf("got %v after %d calls", err, len(d.seen))
	}
}

func TestFreeBSDEncoding(t *testing.T) {
	for req, want := range map[ioctl.Request]uint32{
		ioctl.AMDKFD_IOC_GET_VERSION:  0x40084b01,
		ioctl.AMDKFD_IOC_CREATE_QUEUE: 0xc0604b02,
		ioctl.AMDKFD_IOC_ACQUIRE_VM:   0x80084b15,
		ioctl.DRM_IOCTL_AMDGPU_INFO:   0x80206445,
		0x740d:                        0x2000740d,
	} {
		if got, err := req.FreeBSD(); got != want || err != nil {
			t.Errorf("%v: got %#x, %v; want %#x", req, got, err, want)
		}
	}
	if n, err := ioctl.Request(0xe0004b20).FreeBSD(); err == nil {
		t.Errorf("8192 bytes were encoded as %#x", n)
	}
}

func ExampleRequest() {
	req := ioctl.AMDKFD_IOC_ACQUIRE_VM
	freebsd, _ := req.FreeBSD()
	fmt.Printf("%v takes %d bytes: %#x on Linux, %#x on FreeBSD\n", req, req.Size(), uint32(req), freebsd)
	// Output: ACQUIRE_VM takes 8 bytes: 0x40084b15 on Linux, 0x80084b15 on FreeBSD
}
