package recorder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// fake answers every ioctl through a function.
type fake struct {
	ioctl.Driver
	ioctl func(unsafe.Pointer) error
}

func (*fake) Capabilities() ioctl.Capabilities {
	return ioctl.Capabilities{Name: "fake", Simulated: true}
}
func (*fake) Open(string) (int, error)                                 { return 3, nil }
func (*fake) CloseFD(int) error                                        { return nil }
func (*fake) Mmap(_, _ uintptr, _ int, _ uint64) error                 { return nil }
func (f *fake) Ioctl(_ int, _ ioctl.Request, arg unsafe.Pointer) error { return f.ioctl(arg) }

func lines(t *testing.T, text string) (list []Line) {
	t.Helper()
	for s := range strings.Lines(text) {
		var l Line
		if err := json.Unmarshal([]byte(s), &l); err != nil {
			t.Fatal(err)
		}
		list = append(list, l)
	}
	return list[1:] // the header
}

func record(t *testing.T, ioctl func(unsafe.Pointer) error) (ioctl.Driver, *bytes.Buffer) {
	t.Helper()
	var out bytes.Buffer
	d, err := New(&fake{ioctl: ioctl}, &out)
	if err != nil {
		t.Fatal(err)
	}
	return d, &out
}

func TestCallsAreRecorded(t *testing.T) {
	d, out := record(t, func(arg unsafe.Pointer) error {
		(*ioctl.MapMemoryToGPUArgs)(arg).NSuccess++
		return syscall.EINVAL
	})
	ids := []uint32{0xd3a1, 0xbeef}
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(&ids[0])
	args := ioctl.MapMemoryToGPUArgs{Handle: 1, DeviceIDsArrayPtr: uint64(uintptr(unsafe.Pointer(&ids[0]))), NDevices: 2}

	fd, _ := d.Open(ioctl.KFDPath)
	if err := ioctl.Call(d, fd, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, &args); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("the driver's error became %v", err)
	}
	if err := errors.Join(d.Mmap(0x1000, 0x2000, fd, 3<<62), d.CloseFD(fd)); err != nil {
		t.Fatal(err)
	}
	head := fmt.Sprintf("0100000000000000%016x02000000", bits.ReverseBytes64(args.DeviceIDsArrayPtr))
	want := []Line{
		{Call: "open", Path: "/dev/kfd", FD: 3},
		{
			Call: "ioctl", Name: "MAP_MEMORY_TO_GPU", Request: "0xc0184b18", FD: 3, Errno: ErrnoName(syscall.EINVAL),
			In: head + "00000000", Out: head + "01000000", ArrayIn: "a1d30000efbe0000", ArrayOut: "a1d30000efbe0000",
		},
		{Call: "mmap", FD: 3, Addr: "0x1000", Size: 0x2000, Offset: "0xc000000000000000"},
		{Call: "close", FD: 3},
	}
	if diff := cmp.Diff(want, lines(t, out.String()), cmpopts.IgnoreFields(Line{}, "Time", "Duration", "PID")); diff != "" {
		t.Error(diff)
	}
}

func TestBadPointersReachTheDriver(t *testing.T) {
	d, out := record(t, func(unsafe.Pointer) error { return syscall.EFAULT })
	args := ioctl.WaitEventsArgs{EventsPtr: 8, NumEvents: 1 << 31}
	for _, arg := range []unsafe.Pointer{nil, unsafe.Pointer(&args)} {
		if err := d.Ioctl(3, ioctl.AMDKFD_IOC_WAIT_EVENTS, arg); !errors.Is(err, syscall.EFAULT) {
			t.Errorf("got %v, want EFAULT", err)
		}
	}
	if got := lines(t, out.String()); got[0].In != "" || got[1].In == "" || got[1].ArrayIn != "" {
		t.Errorf("recorded %+v", got)
	}
}

func TestSlowCallIsWrittenWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, out := record(t, func(unsafe.Pointer) error { time.Sleep(time.Hour); return nil })
		if err := ioctl.Call(d, 3, ioctl.AMDKFD_IOC_DESTROY_QUEUE, new(ioctl.DestroyQueueArgs)); err != nil {
			t.Fatal(err)
		}
		got := lines(t, out.String())
		if len(got) != 2 || !got[0].Unfinished || got[1].Unfinished || got[0].Time != got[1].Time || got[1].Duration != int64(time.Hour) {
			t.Errorf("recorded %+v", got)
		}
	})
}

func TestArraysMatchTheABI(t *testing.T) {
	sizes := map[string]uintptr{
		"events_ptr num_events":                         8 * unsafe.Sizeof(ioctl.EventData{}),
		"kfd_process_device_apertures_ptr num_of_nodes": 8 * unsafe.Sizeof(ioctl.ProcessDeviceApertures{}),
		"device_ids_array_ptr n_devices":                32,
		"cu_mask_ptr num_cu_mask":                       1,
		"return_pointer return_size":                    8,
	}
	for _, a := range Arrays {
		at := make(map[int]string)
		for f := range reflect.TypeOf(a.Request.NewArgs()).Elem().Fields() {
			at[int(f.Offset)] = f.Tag.Get("c")
		}
		if names := at[a.Pointer] + " " + at[a.Count]; sizes[names] != uintptr(a.Bits) {
			t.Errorf("%v: %d-bit elements at %s", a.Request, a.Bits, names)
		}
	}
}

func TestFromEnv(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a trace stays open, so its directory could not be removed")
	}
	d, dir := new(fake), t.TempDir()
	t.Setenv(Env, "")
	if got, err := FromEnv(d); got != d || err != nil {
		t.Errorf("with no file: %v, %v", got, err)
	}
	t.Setenv(Env, filepath.Join(dir, "missing", "trace"))
	if _, err := FromEnv(d); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), Env) {
		t.Errorf("with a bad name: %v", err)
	}

	name := filepath.Join(dir, fmt.Sprint("trace.", os.Getpid()))
	if err := os.WriteFile(name, []byte("an earlier run\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	var wrapped ioctl.Driver = d
	for i, spelling := range []string{
		dir + "/trace.%p",
		dir + "/trace.%p",   // a second Open: the same file, and no second wrapper
		dir + "/./trace.%p", // opened anew, as by another process
	} {
		if i == 2 {
			wrapped = d
		}
		t.Setenv(Env, spelling)
		var err error
		if wrapped, err = FromEnv(wrapped); err != nil {
			t.Fatal(err)
		}
		if err := wrapped.CloseFD(i); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	want := []Line{{Call: "close"}, {Call: "close", FD: 1}, { /* a header */ }, {Call: "close", FD: 2}}
	if diff := cmp.Diff(want, lines(t, string(text)), cmpopts.IgnoreFields(Line{}, "Time", "Duration", "PID")); diff != "" {
		t.Error(diff)
	}
}

func TestErrnosHaveOneNameOnEverySystem(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{syscall.EAGAIN: "EAGAIN", syscall.EOPNOTSUPP: "ENOTSUP"} {
		if got := ErrnoName(errno); got != want {
			t.Errorf("%v is named %s, want %s", errno, got, want)
		}
	}
}
