package hsa_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim"
)

//go:generate go run ../internal/cmd/gencode -targets generic -compiler clang -compress -o ../testdata/runtime/kernels.bundle ../testdata/runtime/kernels.hip

// A rig is a device with a stream and the test kernels.
type rig struct {
	testing.TB
	ctx context.Context
	rt  *hsa.Runtime
	dev *hsa.Device
	mod *hsa.Module
	s   *hsa.Stream
	sim *simtest.Machine // nil unless the test needs the simulator
}

// anyRig runs on a real GPU if there is one.
func anyRig(t testing.TB, options ...hsa.Option) *rig {
	return rigOn(t, gputest.Open(t, options...), 0)
}

// simRig is for tests that harm the GPU, or look inside it.
func simRig(t testing.TB, profiles string, options ...hsa.Option) *rig {
	return rigWith(t, simtest.New(t, sim.Config{}, profiles), options...)
}

func rigWith(t testing.TB, m *simtest.Machine, options ...hsa.Option) *rig {
	t.Helper()
	rt, err := hsa.Open(append([]hsa.Option{hsa.WithDriver(m)}, options...)...)
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, rt.Close()) })
	r := rigOn(t, rt, 0)
	r.sim = m
	return r
}

func rigOn(t testing.TB, rt *hsa.Runtime, device int) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{TB: t, ctx: ctx, rt: rt}
	var err error
	r.dev, err = rt.Device(device)
	r.ok(err)
	r.mod, err = r.dev.Load(testenv.Testdata(t, "runtime/kernels.bundle"))
	r.ok(err)
	r.s = r.stream()
	return r
}

// startUploads makes the queue for uploads, which a device has only after its first.
func (r *rig) startUploads() {
	r.ok(r.alloc(1).Upload(r.s, []uint32{0}))
	r.ok(r.s.Sync(r.ctx))
}

func (r *rig) ok(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) fails(err, target error, words ...string) {
	r.Helper()
	simtest.WantError(r, err, target, words...)
}

func (r *rig) stream(options ...hsa.StreamOption) *hsa.Stream {
	r.Helper()
	s, err := r.dev.NewStream(options...)
	r.ok(err)
	return s
}

func (r *rig) kernel(name string) *hsa.Kernel {
	r.Helper()
	k, err := r.mod.Kernel(name)
	r.ok(err)
	return k
}

func (r *rig) alloc(n int) *hsa.Buffer[uint32] {
	r.Helper()
	b, err := hsa.Alloc[uint32](r.dev, n)
	r.ok(err)
	return b
}

// holding returns a device buffer whose upload is queued on the rig's stream.
func (r *rig) holding(data []uint32) *hsa.Buffer[uint32] {
	r.Helper()
	b := r.alloc(len(data))
	r.ok(b.Upload(r.s, data))
	return b
}

func (r *rig) record(s *hsa.Stream) *hsa.Event {
	r.Helper()
	e, err := s.Record()
	r.ok(err)
	return e
}

// step queues x = x*mul + add.
func (r *rig) step(s *hsa.Stream, x *hsa.Buffer[uint32], mul, add uint32) {
	r.Helper()
	r.ok(s.Launch(r.kernel("step"), hsa.Cover(x.Len(), 64), x, mul, add, int32(x.Len())))
}

func (r *rig) holds(s *hsa.Stream, b *hsa.Buffer[uint32], want []uint32) {
	r.Helper()
	got := make([]uint32, b.Len())
	r.ok(b.Download(r.ctx, s, got))
	for i := range want {
		if len(got) != len(want) || got[i] != want[i] {
			r.Fatalf("from element %d (-want +got):\n%s", i, cmp.Diff(want[i:min(i+8, len(want))], got[i:min(i+8, len(got))]))
		}
	}
}

// block occupies the stream with a kernel that runs until open is called.
func (r *rig) block(s *hsa.Stream) (open func()) {
	r.Helper()
	flag, err := hsa.AllocHost[uint32](r.dev, 1)
	r.ok(err)
	flag.Data()[0] = 0
	r.ok(s.Launch(r.kernel("gate"), hsa.Cover(1, 1), flag))
	open = func() {
		if data := flag.Data(); data != nil {
			atomic.StoreUint32(&data[0], 1)
		}
	}
	r.Cleanup(open)
	return open
}

// soon returns a context that ends before blocked work does.
func (r *rig) soon() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	r.Cleanup(cancel)
	return ctx
}

// ramp returns n different values.
func ramp(n int) []uint32 {
	data := make([]uint32, n)
	for i := range data {
		data[i] = uint32(i)*2654435761 + 1
	}
	return data
}

// stepped is the model of the kernel step.
func stepped(data []uint32, mul, add uint32) []uint32 {
	out := make([]uint32, len(data))
	for i, v := range data {
		out[i] = v*mul + add
	}
	return out
}
