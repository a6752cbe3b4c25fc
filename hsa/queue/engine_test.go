package queue_test

import (
	"bytes"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gokfd/gokfd/hsa/internal/inparts"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/sim"
)

func (b *bench) download(q *queue.SDMA) {
	device, err := b.gpu.Alloc(64, kfd.Device)
	simtest.Must(b, err)
	c := queue.Copy{Dst: b.host(64).Addr(), Src: device.Addr(), Size: 64, Done: b.signal(1)}
	simtest.Must(b, q.Submit(b.Context(), c))
	simtest.Must(b, q.Wait(b.Context(), c.Done))
}

func TestOnlyUploadsGetTheFirstEngineOfGfx90a(t *testing.T) {
	for _, minor := range []uint32{11, 17} {
		b := newBench(t, sim.Config{KFDMinor: minor}, "gfx90a")
		perEngine := b.gpu.Info().Properties.Int("num_sdma_queues_per_engine")
		for range perEngine {
			q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
			simtest.Must(t, err)
			t.Cleanup(func() { simtest.Must(t, q.Close()) })
			b.download(q)
		}
		_, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
		simtest.WantError(t, err, syscall.ENOMEM)
		if n := b.machine.Control.Counters().Queues; n != uint64(1+perEngine) {
			t.Errorf("KFD 1.%d has %d queues, want the AQL one and %d", minor, n, perEngine)
		}
		if v := b.machine.Violations(); len(v) > 0 {
			t.Fatalf("KFD 1.%d: %v", minor, v)
		}

		// The first engine is left for uploads, and the simulator minds its abuse.
		q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{Uploads: true})
		simtest.Must(t, err)
		b.download(q)
		simtest.Must(t, q.Close())
		b.machine.Expected = []string{"sdma-erratum"}
		if len(b.machine.Violations()) != 1 {
			t.Errorf("KFD 1.%d: a download on the first engine gave the violations %v", minor, b.machine.Violations())
		}
	}
}

func submitInParts(t *testing.T, q *queue.SDMA, c queue.Copy, part uint64) {
	t.Helper()
	started, err := inparts.TrySubmit(q, c, part)
	if !started || err != nil {
		t.Fatalf("started %v: %v", started, err)
	}
}

func TestCopyInParts(t *testing.T) {
	const part, size = 4096, 2*4096 + 8
	b := newBench(t, sim.Config{}, "gfx1100")
	q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{})
	simtest.Must(t, err)
	defer func() { simtest.Must(t, q.Close()) }()
	src, dst := b.host(size), b.host(size)
	c := queue.Copy{Dst: dst.Addr(), Src: src.Addr(), Size: size, Done: b.signal(1)}
	want := bytes.Repeat([]byte("parts..."), size/8)
	copy(src.Bytes(), want[:part])
	submitInParts(t, q, c, part)
	simtest.WantError(t, q.Submit(t.Context(), queue.Copy{Done: b.signal(1)}), nil, "call Continue")
	for ready := part; ready < size; ready += part {
		for read, write := q.Indices(); read != write; read, write = q.Indices() {
			time.Sleep(100 * time.Microsecond)
		}
		if copied := b.machine.Control.Counters().CopiedBytes; copied != uint64(ready) || c.Done.Load() == 0 {
			t.Fatalf("with %d bytes ready, %d are copied and the signal is %d", ready, copied, c.Done.Load())
		}
		copy(src.Bytes()[ready:], want[ready:min(ready+part, size)])
		if more := inparts.Continue(q); more != (ready+part < size) {
			t.Errorf("after %d bytes, Continue gave %v", ready, more)
		}
	}
	simtest.Must(t, q.Wait(t.Context(), c.Done))
	if !bytes.Equal(dst.Bytes()[:size], want) || inparts.Continue(q) {
		t.Error("the copy is wrong, or has a part left")
	}
}

func TestXGMIEngines(t *testing.T) {
	for _, c := range []struct {
		minor        uint32
		engine, want int
	}{{17, 2, 2}, {17, 4, 4}, {11, 4, 2}} {
		b := newBench(t, sim.Config{KFDMinor: c.minor}, "gfx90a")
		q, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, queue.Config{XGMIEngine: c.engine})
		simtest.Must(t, err)
		b.download(q)
		simtest.Must(t, q.Close())
		if moved := b.machine.Control.EngineBytes(); moved[simhook.Engine{Number: c.want}] != 64 {
			t.Errorf("%+v: the engines moved %v", c, moved)
		}
	}
	for _, c := range []struct {
		profile string
		config  queue.Config
		want    string
	}{
		{"gfx1100", queue.Config{XGMIEngine: 2}, "no SDMA engine for xGMI"},
		{"gfx90a", queue.Config{XGMIEngine: -1}, "from 2 to 4"},
		{"gfx90a", queue.Config{XGMIEngine: 1}, "from 2 to 4"},
		{"gfx90a", queue.Config{XGMIEngine: 5}, "from 2 to 4"},
	} {
		b := newBench(t, sim.Config{}, c.profile)
		_, err := queue.NewSDMA(t.Context(), b.gpu, b.signals, c.config)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestStallNamesTheResetOfAHiddenGPU(t *testing.T) {
	m := simtest.New(t, sim.Config{}, "gfx1201,gfx1103")
	m.Control.Tune(func(k *simhook.Knobs) { k.Hidden = 1 << 1 })
	b := benchOn(t, m)
	m.Control.Reset(1)
	_, err := queue.NewAQL(t.Context(), b.gpu, b.signals, queue.Config{StartTimeout: 20 * time.Millisecond})
	simtest.WantError(t, err, queue.ErrStalled, "a reset of a GPU that the device cgroup hides")
	if _, ok := errors.AsType[*queue.StallError](err); !ok || b.gpu.Err() != nil {
		t.Errorf("got %v, and the fault %v", err, b.gpu.Err())
	}
}
