package hsa_test

import (
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
)

type sumArgs struct {
	out   *hsa.Buffer[float64]
	short int16
	word  int32
	real  float32
	long  int
	mixed mixed
}

type stepFields struct {
	x        *hsa.Buffer[uint32]
	mul, add uint32
	n        int32
}

func typed[Args any](t testing.TB, k *hsa.Kernel) *hsa.TypedKernel[Args] {
	t.Helper()
	typed, err := hsa.Typed[Args](k)
	if err != nil {
		t.Fatal(err)
	}
	return typed
}

// The launch after a copy takes the long way, and the next the short one.
func TestTypedArgumentsOfEveryKind(t *testing.T) {
	r := anyRig(t)
	out, err := hsa.Alloc[float64](r.dev, 2)
	r.ok(err)
	second, err := out.Slice(1, 2)
	r.ok(err)
	sum := typed[sumArgs](t, r.kernel("sum"))
	r.ok(out.Upload(r.s, []float64{0, 0}))
	r.ok(sum.Launch(r.s, oneItem, &sumArgs{out, -1, 20, 0.5, 300, mixed{4000, 0.25, 50000}}))
	r.ok(sum.Launch(r.s, oneItem, &sumArgs{second, -2, 40, 1, 600, mixed{8000, 0.5, 100000}}))
	got := make([]float64, 2)
	r.ok(out.Download(r.ctx, r.s, got))
	if got[0] != 54319.75 || got[1] != 2*54319.75 {
		t.Errorf("the sums are %v", got)
	}
}

func TestTypedLocalPointers(t *testing.T) {
	type args struct {
		out           *hsa.Buffer[uint32]
		first         hsa.Local
		add           uint32
		second, third hsa.Local
	}
	r := newModuleRig(t, gputest.Simulate(t, "gfx1100")).load("ndrange.bundle")
	locals, out := typed[args](t, r.kernel("locals")), rigBuffer(r, make([]uint32, 3+2*66)...)
	r.ok(locals.Launch(r.stream, hsa.Cover(2*66, 66), &args{out, 66, 9, 66 * 16, 66 * 2}))
	r.equal(localsResult(66, 9, 67, 144, 1200), rigRead(r, out))
	r.fails(locals.Launch(r.stream, oneItem, &args{out: out, second: -1}), hsa.ErrInvalid, "argument 3", "negative")
	r.fails(locals.Launch(r.stream, oneItem, &args{out: out, second: 1 << 20}), hsa.ErrInvalid, "__local arguments take")
}

func typeError[Args any](k *hsa.Kernel) error {
	_, err := hsa.Typed[Args](k)
	return err
}

func TestTypedRefusesWrongStructs(t *testing.T) {
	type fields[X, Mul any] struct {
		Out    X
		Mul    Mul
		Add, N uint32
	}
	type buffer = *hsa.Buffer[uint32]
	r := anyRig(t)
	k := r.kernel("step")
	r.ok(typeError[fields[hsa.Address, [2]uint16]](k))
	r.fails(typeError[stepFields](nil), hsa.ErrInvalid, "the kernel is nil")
	r.fails(typeError[*stepFields](k), hsa.ErrInvalid, "step", "fields of a struct")
	r.fails(typeError[sumArgs](k), hsa.ErrInvalid, "takes 4 arguments, not 6")
	r.fails(typeError[fields[*uint32, uint32]](k), hsa.ErrInvalid, "argument 0", "takes a buffer")
	r.fails(typeError[fields[any, uint32]](k), hsa.ErrInvalid, "argument 0", "takes a buffer")
	r.fails(typeError[fields[buffer, int]](k), hsa.ErrInvalid, "argument 1", "convert it to int32")
	r.fails(typeError[fields[buffer, []byte]](k), hsa.ErrInvalid, "argument 1", "Go pointers")
	r.fails(typeError[fields[buffer, hsa.Local]](k), hsa.ErrInvalid, "argument 1", "no __local pointer")
}

func TestTypedLaunchChecksWhatTypesCannot(t *testing.T) {
	r := simRig(t, "gfx1100,gfx1100")
	other := rigOn(t, r.rt, 1)
	x, freed := r.holding([]uint32{7}), r.alloc(1)
	r.ok(freed.Free())
	step := typed[stepFields](t, r.kernel("step"))
	refused := func(k *hsa.TypedKernel[stepFields], s *hsa.Stream, g hsa.Grid, args *stepFields, target error, text string) {
		t.Helper()
		r.ok(step.Launch(r.s, oneItem, &stepFields{x, 1, 1, 1})) // which opens the short way
		r.ok(step.Launch(r.s, oneItem, &stepFields{x: nil}))
		r.fails(k.Launch(s, g, args), target, text)
	}
	refused(step, r.s, oneItem, &stepFields{x: freed}, hsa.ErrClosed, "argument 0")
	refused(step, r.s, oneItem, &stepFields{x: new(hsa.Buffer[uint32])}, hsa.ErrInvalid, "not made by")
	refused(step, r.s, oneItem, &stepFields{x: other.alloc(1)}, hsa.ErrInvalid, "Share")
	refused(step, r.s, hsa.Cover(1, 0), &stepFields{}, hsa.ErrInvalid, "size in x is 0")
	refused(step, other.s, oneItem, &stepFields{}, hsa.ErrInvalid, "its module is loaded on")
	refused(step, nil, oneItem, &stepFields{}, hsa.ErrInvalid, "the stream is nil")
	refused(step, r.s, oneItem, nil, hsa.ErrInvalid, "arguments is nil")
	refused(nil, r.s, oneItem, &stepFields{}, hsa.ErrInvalid, "not made by Typed")
	refused(new(hsa.TypedKernel[stepFields]), r.s, oneItem, &stepFields{}, hsa.ErrInvalid, "not made by Typed")
	r.holds(r.s, x, []uint32{7 + 9})
}
