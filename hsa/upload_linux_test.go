package hsa_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
)

func panicOf(f func()) (problem any) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { problem = recover() }()
	f()
	return nil
}

// The slice stands for a mapped file that has shrunk. The fault comes after the
// engine has started on the upload.
func TestFaultInASliceReachesTheCallerAndSparesTheStream(t *testing.T) {
	const size = 6 << 20
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r := simRig(t, "gfx1100")
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	r.ok(err)
	defer func() { r.ok(unix.Munmap(data)) }()
	r.ok(unix.Mprotect(data[size/2:], unix.PROT_NONE))
	x, err := hsa.Alloc[byte](r.dev, size)
	r.ok(err)
	for _, cores := range []int{1, 4} {
		runtime.GOMAXPROCS(cores)
		for name, transfer := range map[string]func(){
			"Upload":   func() { r.ok(x.Upload(r.s, data)) },
			"Download": func() { r.ok(x.Download(r.ctx, r.s, data)) },
		} {
			if _, isFault := panicOf(transfer).(runtime.Error); !isFault {
				t.Errorf("%s on %d cores did not pass the fault on", name, cores)
			}
			r.ok(r.s.Sync(r.ctx))
		}
	}
	r.holds(r.s, r.holding(ramp(size/4)), ramp(size/4))
}
