package hsa_test

import (
	"context"
	"errors"
	"reflect"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/aql"
	"github.com/gokfd/gokfd/hsa/hostcall"
	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/hsa/queue"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/hsa/trap"
	"github.com/gokfd/gokfd/internal/peek"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

func errorOf[T any](_ T, err error) error { return err }

type blockedWriter struct{ entered, resume chan struct{} }

func (w blockedWriter) Write(text []byte) (int, error) {
	close(w.entered)
	<-w.resume
	return len(text), nil
}

// The server still owes the kernel an answer, in a buffer that Close unmaps.
func TestOwnServerEndsWithTheRuntime(t *testing.T) {
	r := simRig(t, "gfx1100")
	g, signals := r.dev.KFD(), r.dev.Signals()
	w := blockedWriter{make(chan struct{}), make(chan struct{})}
	server, err := hostcall.Start(r.ctx, g, signals, hostcall.Config{Stdout: w})
	r.ok(err)
	q, err := queue.NewAQL(r.ctx, g, signals, queue.Config{})
	r.ok(err)
	module, err := r.dev.Load(testenv.Testdata(t, "module/print.bundle"))
	r.ok(err)
	k, err := module.Kernel("each")
	r.ok(err)
	args, err := g.Alloc(1, kfd.Host)
	r.ok(err)
	k.Info().WriteHidden(args.Bytes(), &loader.HiddenArgs{
		BlockCount: [3]uint32{1, 1, 1}, GroupSize: [3]uint16{1, 1, 1}, GridDims: 1, HostcallBuffer: server.Addr(),
	})
	r.ok(q.Submit(r.ctx, aql.Dispatch{
		Header: aql.SystemFence, Dimensions: 1, Workgroup: [3]uint16{1, 1, 1}, Grid: [3]uint32{1, 1, 1},
		KernelObject: uint64(k.Addr()), Kernarg: args.Addr(),
	}.Packet()))
	select {
	case <-w.entered:
	case <-r.ctx.Done():
		t.Fatal("the kernel printed nothing:", q.Err())
	}
	r.ok(r.rt.Close())
	close(w.resume)
	r.fails(server.Close(), kfd.ErrClosed)
}

func TestAWrappedBufferEndsWithItsMemory(t *testing.T) {
	r := simRig(t, "gfx1100")
	g := r.dev.KFD()
	whole, err := g.Alloc(1, kfd.Host)
	r.ok(err)
	addresses, err := g.Process().Reserve(1)
	r.ok(err)
	piece, err := addresses.Alloc(g, 0, 1, g.Flags(kfd.Device))
	r.ok(err)
	for m, free := range map[*kfd.Memory]func() error{whole: whole.Free, piece: addresses.Free} {
		b, err := hsa.Wrap[uint32](r.dev, m)
		r.ok(err)
		r.ok(free())
		r.fails(b.Fill(r.s, 1), hsa.ErrClosed)
		r.fails(b.Upload(r.s, ramp(b.Len())), hsa.ErrClosed)
		r.fails(r.s.Launch(r.kernel("step"), oneItem, b, uint32(1), uint32(1), int32(1)), hsa.ErrClosed)
		if b.Data() != nil {
			t.Error("Data returns pages that are gone")
		}
		r.ok(errors.Join(b.Free(), r.s.Sync(r.ctx)))
	}
}

func TestTheLowLayersRefuseNilAndZeroHandles(t *testing.T) {
	r := simRig(t, "gfx1100")
	refused := func(g *kfd.GPU, signals *signal.Pool, maker string) {
		r.fails(errorOf(queue.NewAQL(r.ctx, g, signals, queue.Config{})), nil, maker)
		r.fails(errorOf(queue.NewPM4(r.ctx, g, signals, queue.Config{})), nil, maker)
		r.fails(errorOf(queue.NewSDMA(r.ctx, g, signals, queue.Config{})), nil, maker)
		r.fails(errorOf(hostcall.Start(r.ctx, g, signals, hostcall.Config{})), nil, maker)
	}
	r.fails(errorOf(r.dev.KFD().Process().Acquire(nil)), nil, "Process.System")
	for _, g := range []*kfd.GPU{nil, {}} {
		refused(g, r.dev.Signals(), "Process.Acquire")
		r.fails(trap.Install(g), nil, "Process.Acquire")
		if peek.TrapHandler(g) != nil || trap.PC(g) != 0 {
			t.Error("a GPU that is none has a trap handler")
		}
		r.fails(errorOf(signal.NewPool(g).New(1)), nil, "NewPool")
		m, err := r.dev.KFD().Alloc(1, kfd.Host)
		r.ok(err)
		r.fails(m.MapTo(g), nil, "Process.Acquire")
	}
	for _, signals := range []*signal.Pool{nil, {}} {
		refused(r.dev.KFD(), signals, "NewPool")
	}
	for _, addresses := range []*kfd.Range{nil, {}} {
		r.fails(errorOf(addresses.Alloc(r.dev.KFD(), 0, 1, 0)), nil, "Process.Reserve")
		r.fails(addresses.Free(), nil, "Process.Reserve")
	}
	for _, e := range []*pm4.Encoder{nil, {}} {
		r.fails(errorOf(e.AppendDispatch(nil, pm4.Dispatch{Kernel: r.kernel("step").Info()})), nil, "NewEncoder")
		r.fails(errorOf(e.AppendRelease(nil, pm4.Release{Addr: 8})), nil, "NewEncoder")
	}
	for _, s := range []*hostcall.Server{nil, {}} {
		s.Stop()
		r.ok(s.Close())
	}
	q, err := queue.NewPM4(r.ctx, r.dev.KFD(), r.dev.Signals(), queue.Config{})
	r.ok(err)
	for _, s := range []*signal.Signal{nil, {}} {
		r.fails(q.Wait(r.ctx, s), nil, "Pool.New")
	}
	r.ok(q.Close())
}

func TestAFreedSignalIsRefused(t *testing.T) {
	r := simRig(t, "gfx1100")
	g, signals := r.dev.KFD(), r.dev.Signals()
	commands, err := queue.NewPM4(r.ctx, g, signals, queue.Config{})
	r.ok(err)
	copies, err := queue.NewSDMA(r.ctx, g, signals, queue.Config{})
	r.ok(err)
	freed, err := signals.New(1)
	r.ok(err)
	event, err := r.rt.EventOf(freed)
	r.ok(err)
	r.ok(freed.Close())
	heir, err := signals.New(0)
	r.ok(err)
	if heir.Handle() != freed.Handle() {
		t.Fatal("the signal's memory was not reused, so this tests too little")
	}

	r.fails(freed.Close(), kfd.ErrClosed)
	freed.Free()
	freed.Store(7)
	r.fails(freed.Wait(r.ctx), kfd.ErrClosed)
	r.fails(errorOf(r.rt.EventOf(freed)), hsa.ErrClosed)
	r.fails(event.Sync(r.ctx), hsa.ErrClosed)
	r.fails(r.s.Wait(event), hsa.ErrClosed)
	_, _, err = event.AsSignal()
	r.fails(err, hsa.ErrClosed)
	r.fails(commands.Wait(r.ctx, freed), kfd.ErrClosed)
	r.fails(commands.Submit(r.ctx, nil, freed), kfd.ErrClosed)
	r.fails(copies.Submit(r.ctx, queue.Copy{Done: freed}), kfd.ErrClosed)
	r.fails(copies.Submit(r.ctx, queue.Copy{Done: heir, After: []*signal.Signal{freed}}), kfd.ErrClosed)

	next, err := signals.New(1)
	r.ok(err)
	if heir.Load() != 0 || next.Handle() == heir.Handle() {
		t.Errorf("the heir holds %d, and is at %#x beside %#x", heir.Load(), heir.Handle(), next.Handle())
	}
	r.ok(errors.Join(heir.Close(), commands.Close(), copies.Close()))
}

func TestSubmitRefusesWhatWouldStopTheQueue(t *testing.T) {
	r := simRig(t, "gfx1100")
	r.fails(r.s.Submit(aql.Dispatch{}.Packet()), hsa.ErrInvalid, "packet 0", "Kernel.Addr")
	r.fails(r.s.Submit(aql.Indirect{}.Packet()), hsa.ErrInvalid, "packet 0", "no commands")
	for _, c := range []struct {
		text  string
		spoil func(*aql.Dispatch)
	}{
		{"KernelObject", func(d *aql.Dispatch) { d.KernelObject += 4 }},
		{"0 Dimensions", func(d *aql.Dispatch) { d.Dimensions = 0 }},
		{"4 Dimensions", func(d *aql.Dispatch) { d.Dimensions = 4 }},
		{"may be 0", func(d *aql.Dispatch) { d.Grid[0] = 0 }},
		{"may be 0", func(d *aql.Dispatch) { d.Workgroup[1] = 0 }},
		{"unused", func(d *aql.Dispatch) { d.Grid[2] = 2 }},
		{"1024", func(d *aql.Dispatch) { d.Workgroup[1] = 17 }},
		{"Kernarg", func(d *aql.Dispatch) { d.Kernarg = 8 }},
		{"LDS", func(d *aql.Dispatch) { d.GroupSegmentSize = 64<<10 + 1 }},
		{"choose one", func(d *aql.Dispatch) { d.Header |= aql.AcquireAgent }},
		{"choose one", func(d *aql.Dispatch) { d.Header |= aql.ReleaseAgent }},
	} {
		d := aql.Dispatch{
			Header: aql.SystemFence, Dimensions: 2, Workgroup: [3]uint16{64, 1, 1}, Grid: [3]uint32{64, 32, 1},
			KernelObject: uint64(r.kernel("trap").Addr()),
		}
		good := d.Packet()
		c.spoil(&d)
		r.fails(r.s.Submit(good, d.Packet()), hsa.ErrInvalid, "packet 1", c.text)
	}
	r.ok(r.s.Sync(r.ctx)) // so not even the first packet, which traps, was queued
}

// Each method of the low layers is called on a nil handle, on a zero one, and on one
// whose runtime has closed.
func TestNoHandleOfTheLowLayersCrashes(t *testing.T) {
	r := simRig(t, "gfx1100")
	g, signals := r.dev.KFD(), r.dev.Signals()
	var handles []any
	add := func(handle any, err error) {
		r.ok(err)
		handles = append(handles, handle)
	}
	add(queue.NewAQL(r.ctx, g, signals, queue.Config{}))
	add(handles[0].(*queue.AQL).KFD(), nil)
	add(queue.NewSDMA(r.ctx, g, signals, queue.Config{}))
	add(queue.NewPM4(r.ctx, g, signals, queue.Config{}))
	add(pm4.NewEncoder("gfx1100"))
	add(hostcall.Start(r.ctx, g, signals, hostcall.Config{}))
	add(signals.New(1))
	add(g.Alloc(1, kfd.Host))
	add(g.NewEvent())
	add(g.Process().Reserve(1))
	handles = append(handles, signals, g, g.Process())
	r.ok(handles[0].(*queue.AQL).Submit(r.ctx, aql.Barrier{}.Packet()))
	r.ok(r.rt.Close())

	onTheLaunchPath := []string{"HasRoom", "Next", "Slot", "Publish", "Push", "Ring"} // which tests for no nil
	for _, closing := range []bool{false, true} {                                     // Close comes last, since it would hide a missing check
		for _, h := range handles {
			typ := reflect.TypeOf(h)
			for m := range typ.Methods() {
				if (m.Name == "Close" || m.Name == "Free") != closing {
					continue
				}
				r.callWithZeros(reflect.ValueOf(h), m)
				if slices.Contains(onTheLaunchPath, m.Name) {
					continue
				}
				for _, receiver := range []reflect.Value{reflect.Zero(typ), reflect.New(typ.Elem())} {
					results := r.callWithZeros(receiver, m)
					mayFail := len(results) > 0 && results[len(results)-1].Type() == reflect.TypeFor[error]()
					if mayFail && results[len(results)-1].IsNil() && typ != reflect.TypeFor[*hostcall.Server]() {
						t.Errorf("%v.%s succeeds on a nil or zero handle", typ, m.Name)
					}
				}
			}
		}
	}
}

// callWithZeros calls a method with the rig's context, a large count and otherwise zeros.
func (r *rig) callWithZeros(receiver reflect.Value, m reflect.Method) []reflect.Value {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			r.Errorf("%v.%s panics: %v", receiver.Type(), m.Name, p)
		}
	}()
	args := []reflect.Value{receiver}
	for i := 1; i < m.Type.NumIn(); i++ {
		switch in := m.Type.In(i); {
		case in == reflect.TypeFor[context.Context]():
			args = append(args, reflect.ValueOf(r.ctx))
		case in == reflect.TypeFor[int]():
			args = append(args, reflect.ValueOf(1<<20))
		case m.Type.IsVariadic() && i == m.Type.NumIn()-1:
			args = append(args, reflect.Zero(in.Elem()))
		default:
			args = append(args, reflect.Zero(in))
		}
	}
	return m.Func.Call(args)
}
