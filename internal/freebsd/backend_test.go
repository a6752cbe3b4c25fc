package freebsd_test

import (
	"errors"
	"io/fs"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// The tests here script single system calls. Those that need a whole kernel
// are with the fake one, in sim/internal/linuxkpi.

// script is a kernel that answers from its fields.
type script struct {
	freebsd.Syscalls
	root     fstest.MapFS
	sysctls  map[string]string
	module   bool
	ioctl    func(cmd uint32, arg unsafe.Pointer) freebsd.Errno
	mmap     func(hint uintptr) uintptr
	opened   []string
	unmapped []uintptr
	blocked  bool
}

func (s *script) Root() fs.FS          { return s.root }
func (s *script) BlockSignals() func() { s.blocked = true; return func() { s.blocked = false } }

func (s *script) Open(path string, _ int) (int, freebsd.Errno) {
	s.opened = append(s.opened, path)
	return 3, 0
}

func (s *script) Ioctl(_ int, cmd uint32, arg unsafe.Pointer) freebsd.Errno { return s.ioctl(cmd, arg) }

func (s *script) Mmap(hint, _ uintptr, _, _, _ int, _ int64) (uintptr, freebsd.Errno) {
	return s.mmap(hint), 0
}

func (s *script) Munmap(addr, _ uintptr) freebsd.Errno {
	s.unmapped = append(s.unmapped, addr)
	return 0
}

func (s *script) Sysctl(name string) ([]byte, freebsd.Errno) {
	if text, ok := s.sysctls[strings.TrimPrefix(name, "sys.class.kfd.kfd.topology.")]; ok {
		return []byte(text), 0
	}
	return nil, freebsd.ENOENT
}

func (s *script) Kldfind(file string) freebsd.Errno {
	if s.module && file == "amdgpu.ko" {
		return 0
	}
	return freebsd.ENOENT
}

func open(t *testing.T, s *script) (*freebsd.Backend, int) {
	t.Helper()
	b := freebsd.New(s, freebsd.Options{})
	t.Cleanup(b.Stop)
	fd, err := b.Open(ioctl.KFDPath)
	if err != nil {
		t.Fatal(err)
	}
	return b, fd
}

func TestRepeatedABIMatchesTheGeneratedOne(t *testing.T) {
	for name, cmd := range freebsd.Requests {
		req, _ := ioctl.Request(cmd).Canonical()
		if want, _ := req.FreeBSD(); req.String() != name || cmd != want {
			t.Errorf("%s is %#x here, and %v is %#x", name, cmd, req, want)
		}
		generated := reflect.TypeOf(req.NewArgs()).Elem()
		for f := range reflect.TypeOf(freebsd.Layouts[name]).Fields() {
			if f.Name == "_" {
				continue
			}
			g, ok := generated.FieldByNameFunc(func(n string) bool { return n == f.Name || f.Name == "ID" && strings.HasSuffix(n, "ID") })
			if !ok || g.Offset != f.Offset || g.Type != f.Type {
				t.Errorf("%s.%s is a %v at %d here, and a %v at %d there", name, f.Name, f.Type, f.Offset, g.Type, g.Offset)
			}
		}
	}
}

func TestRequestsArriveInFreeBSDsEncoding(t *testing.T) {
	var got uint32
	s := &script{ioctl: func(cmd uint32, _ unsafe.Pointer) freebsd.Errno { got = cmd; return 0 }}
	b, fd := open(t, s)
	var arg [1024]uint64
	for req, want := range map[ioctl.Request]uint32{
		ioctl.AMDKFD_IOC_GET_VERSION:  0x40084b01,
		ioctl.AMDKFD_IOC_ACQUIRE_VM:   0x80084b15,
		ioctl.AMDKFD_IOC_CREATE_QUEUE: 0xc0604b02,
		ioctl.DRM_IOCTL_AMDGPU_INFO:   0x80206445,
		0x0000740d:                    0x2000740d, // TIOCEXCL
	} {
		if err := b.Ioctl(fd, req, unsafe.Pointer(&arg)); err != nil || got != want {
			t.Errorf("%v went out as %#x (%v), want %#x", req, got, err, want)
		}
	}
	got = 0
	if err := b.Ioctl(fd, ioctl.Request(0xe0004b01), unsafe.Pointer(&arg)); !errors.Is(err, syscall.EINVAL) || got != 0 {
		t.Errorf("an argument of 8192 bytes went out as %#x (%v), want EINVAL and no call", got, err)
	}
	if !s.blocked {
		t.Error("the ioctl thread takes signals")
	}
}

func TestErrnosKeepTheirMeaning(t *testing.T) {
	for number, want := range map[freebsd.Errno]syscall.Errno{
		11: syscall.EDEADLK, 22: syscall.EINVAL, 35: syscall.EAGAIN, 45: syscall.EOPNOTSUPP,
		48: syscall.EADDRINUSE, 60: syscall.ETIMEDOUT, 78: syscall.ENOSYS,
	} {
		if got := number.Err(); !errors.Is(got, want) {
			t.Errorf("errno %d is %q, want %q", number, got, want)
		}
		if back, _ := freebsd.ErrnoOf(want); back != number {
			t.Errorf("%q is errno %d, want %d", want, back, number)
		}
	}
	for number, want := range map[freebsd.Errno]string{60: "timeout", 61: "ENODATA", 78: "stubbed in the port"} {
		host, _ := errors.AsType[syscall.Errno](number.Err())
		if got := freebsd.Explain(host); !strings.Contains(got, want) {
			t.Errorf("errno %d reads as %q, want %q in it", number, got, want)
		}
	}
}

func TestReserveStaysBelowTheGPUsLimit(t *testing.T) {
	var high, low uint64 = 1 << 56, 1 << 40
	s := &script{mmap: func(hint uintptr) uintptr {
		if hint == 0 {
			return uintptr(high)
		}
		return uintptr(low)
	}}
	b := freebsd.New(s, freebsd.Options{})
	if addr, err := b.Reserve(4096); uint64(addr) != low || err != nil || len(s.unmapped) != 1 {
		t.Errorf("Reserve = %#x, %v after %d munmaps; want %#x after one", addr, err, len(s.unmapped), low)
	}
	low = 1<<47 - 4096
	if _, err := b.Reserve(8192); !errors.Is(err, syscall.ENOMEM) || len(s.unmapped) != 3 {
		t.Errorf("with no low addresses: %v after %d munmaps; want ENOMEM after three", err, len(s.unmapped))
	}
}

func TestTopologyIsTheTreeThatLinuxHas(t *testing.T) {
	want := map[string]string{
		"generation_id": "3\n", "system_properties": "platform_oem 0\nplatform_id 0\n",
		"nodes/0/gpu_id": "0\n", "nodes/0/name": "\n", "nodes/0/properties": "cpu_cores_count 16\nmax_engine_clk_ccompute 5100\n",
		"nodes/1/gpu_id": "54177\n", "nodes/1/name": "ip discovery\n", "nodes/1/properties": "simd_count 24\n",
		"nodes/1/caches/0/properties": "sibling_map 1,0\n", "nodes/1/caches/1/properties": "level 2\n",
		"nodes/1/io_links/0/properties": "flags 13\n", "nodes/1/mem_banks/0/properties": "heap_type 1\n",
	}
	for _, ending := range []string{"\x00", "", "\n", "\n\x00"} {
		s := &script{sysctls: map[string]string{}}
		var names []string
		for name, text := range want {
			names = append(names, name)
			s.sysctls[strings.ReplaceAll(name, "/", ".")] = strings.TrimSuffix(text, "\n") + ending
		}
		tree := freebsd.New(s, freebsd.Options{}).Topology()
		if err := fstest.TestFS(tree, names...); err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		err := fs.WalkDir(tree, ".", func(name string, e fs.DirEntry, err error) error {
			if err == nil && !e.IsDir() {
				data, _ := fs.ReadFile(tree, name)
				got[name] = string(data)
			}
			return err
		})
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("values that end in %q: %v\n%s", ending, err, diff)
		}
	}
}

func TestWithoutKFDNothingInTheTopologyExists(t *testing.T) {
	tree := freebsd.New(&script{}, freebsd.Options{}).Topology()
	for _, name := range []string{".", "nodes", "generation_id", "nodes/0", "nodes/0/caches", "nodes.0.gpu_id"} {
		if _, err := tree.Open(name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("open %s: %v", name, err)
		}
	}
}

func TestHostShowsLinuxNames(t *testing.T) {
	device := &fstest.MapFile{Mode: fs.ModeDevice}
	s := &script{root: fstest.MapFS{"dev/kfd/0": device, "dev/drm/128": device, "etc/group": {Data: []byte("video")}}}
	host := freebsd.New(s, freebsd.Options{}).Host()
	for _, name := range []string{"dev/kfd", "dev/dri/renderD128"} {
		if info, err := fs.Stat(host, name); err != nil || info.Mode()&fs.ModeDevice == 0 {
			t.Errorf("%s is %v, %v; want a device", name, info, err)
		}
	}
	if data, err := fs.ReadFile(host, "etc/group"); string(data) != "video" {
		t.Errorf("etc/group holds %q, %v", data, err)
	}
	for _, s.module = range []bool{false, true} {
		if _, err := fs.Stat(host, "sys/module/amdgpu"); (err == nil) != s.module {
			t.Errorf("module loaded = %v, but its directory gives %v", s.module, err)
		}
	}
	if len(s.opened) != 0 {
		t.Errorf("looking opened %v", s.opened)
	}
}
