package hsa_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

func TestEmptyBuffers(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100")
	other := rigOn(t, r.rt, 1)
	for _, alloc := range []func(*hsa.Device, int) (*hsa.Buffer[uint32], error){hsa.Alloc[uint32], hsa.AllocHost[uint32], hsa.AllocHostCacheable[uint32], hsa.AllocFineGrained[uint32]} {
		b, err := alloc(r.dev, 0)
		r.ok(err)
		part, err := b.Slice(0, 0)
		r.ok(err)
		r.ok(errors.Join(b.Upload(r.s, nil), b.Fill(r.s, 1), b.CopyFrom(r.s, other.alloc(0)), part.Download(r.ctx, r.s, nil), b.Share(other.dev)))
		r.ok(r.s.Launch(r.kernel("step"), oneItem, b, uint32(1), uint32(1), int32(0)))
		if b.Len() != 0 || len(b.Data()) != 0 {
			t.Errorf("%d elements, and the data %v", b.Len(), b.Data())
		}
		r.ok(b.Free())
		r.fails(b.Free(), hsa.ErrClosed)
		r.ok(r.s.Sync(r.ctx))
	}
}

// Every method is called with every mix of a live, a nil and a zero handle, as its
// receiver and as its arguments.
func TestNoNilOrZeroHandlePanics(t *testing.T) {
	simtest.NeedsKFD(t, 13, "fault reports on gfx11")
	r := simRig(t, "gfx1100")
	seq := r.dev.NewSequence()
	step := r.addStep(seq, r.alloc(1), 1, 1)
	// Calls that end a handle come last, and the handles that own others too.
	handles := []any{step, seq, r.record(r.s), r.kernel("bounded"), r.alloc(0), r.mod, r.s, r.dev, r.rt}
	choices := func(t reflect.Type) []reflect.Value {
		for _, h := range handles {
			if reflect.TypeOf(h) == t {
				return []reflect.Value{reflect.Zero(t), reflect.New(t.Elem()), reflect.ValueOf(h)}
			}
		}
		return []reflect.Value{reflect.Zero(t)} // a nil context too
	}
	var try func(name string, f reflect.Value, args []reflect.Value)
	try = func(name string, f reflect.Value, args []reflect.Value) {
		count := f.Type().NumIn()
		if f.Type().IsVariadic() {
			count--
		}
		if len(args) < count {
			for _, arg := range choices(f.Type().In(len(args))) {
				try(name, f, append(args, arg))
			}
			return
		}
		checkCall(t, name, f, args)
	}
	for name, f := range map[string]any{"Alloc": hsa.Alloc[int32], "Variable": hsa.Variable[int32], "Wrap": hsa.Wrap[byte], "View": hsa.View[byte, uint32], "Pin": hsa.Pin[byte],
		"Import": hsa.Import[byte], "AllocExportable": hsa.AllocExportable[byte], "Elapsed": hsa.Elapsed} {
		try(name, reflect.ValueOf(f), nil)
	}
	ends := func(m reflect.Method) bool { return m.Name == "Close" || m.Name == "Free" }
	for _, last := range []bool{false, true} {
		for _, h := range handles {
			for m := range reflect.TypeOf(h).Methods() {
				if ends(m) == last && m.Name != "PushPacket" { // which only tests have
					try(reflect.TypeOf(h).String()+"."+m.Name, m.Func, nil)
				}
			}
		}
	}
}

// checkCall wants no panic and, if the first argument is no handle, ErrInvalid.
func checkCall(t *testing.T, name string, f reflect.Value, args []reflect.Value) {
	defer func() {
		if p := recover(); p != nil {
			t.Errorf("%s%v panics: %v", name, args, p)
		}
	}()
	isHandle := !args[0].IsNil() && !args[0].Elem().IsZero()
	results := f.Call(args)
	last := results[len(results)-1]
	if isHandle || last.Type() != reflect.TypeFor[error]() || name == "*hsa.Runtime.Close" {
		return
	}
	if err, _ := last.Interface().(error); !errors.Is(err, hsa.ErrInvalid) {
		t.Errorf("%s%v gives %v", name, args, err)
	}
}
