package hsa_test

import (
	"fmt"
	"testing"

	"github.com/gokfd/gokfd/hsa"
)

func unwritten[T any](r *rig, n int) *hsa.Buffer[T] {
	r.Helper()
	b, err := hsa.Alloc[T](r.dev, n)
	r.ok(err)
	return b
}

func firstOf(r *rig, b *hsa.Buffer[float32], n int) *hsa.Buffer[float32] {
	r.Helper()
	part, err := b.Slice(0, n)
	r.ok(err)
	return part
}

// Each way to write a buffer writes all but its last element.
func TestWhatCountsAsWritten(t *testing.T) {
	ways := map[string]func(r *rig, x *hsa.Buffer[float32], n int){
		"upload": func(r *rig, x *hsa.Buffer[float32], n int) {
			r.ok(firstOf(r, x, n-1).Upload(r.s, make([]float32, n-1)))
		},
		"fill":   func(r *rig, x *hsa.Buffer[float32], n int) { r.ok(firstOf(r, x, n-1).Fill(r.s, 7)) },
		"kernel": func(r *rig, x *hsa.Buffer[float32], n int) { r.runs("off_by_one", hsa.Cover(n, 256), x, int32(n-2)) },
		"copy": func(r *rig, x *hsa.Buffer[float32], n int) { // which takes back what the fill gave
			from := unwritten[float32](r, n)
			r.ok(firstOf(r, from, n-1).Fill(r.s, 7))
			r.ok(x.Fill(r.s, 1))
			r.ok(x.CopyFrom(r.s, from))
		},
	}
	for name, write := range ways {
		for _, sdma := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " sdma ", sdma), func(t *testing.T) {
				const n = 50001
				r := sanitizedRig(t, "gfx1100", hsa.WithSDMA(sdma))
				x := unwritten[float32](r, n)
				write(r, x, n)
				r.ok(x.Download(r.ctx, r.s, make([]float32, n)))
				r.runs("scale", hsa.Cover(n, 256), x, float32(2), int32(n-1))
				if v := r.sim.Violations(); len(v) > 0 {
					t.Fatalf("the written elements draw %v", v)
				}
				r.runs("scale", hsa.Cover(n, 256), x, float32(2), int32(n))
				r.reported("uninitialized", bugAt(t, "void scale")+": a result depends on device memory that nothing wrote", fmt.Sprint(4*(n-1)))
			})
		}
	}
}

func TestAKernelThatOnlyCopiesUnwrittenMemory(t *testing.T) {
	for _, profile := range []string{"gfx90a", "gfx1030", "gfx1201"} {
		r := sanitizedRig(t, profile)
		r.runs("peek", hsa.Cover(4096, 256), unwritten[int32](r, 8), int64(3), unwritten[int32](r, 1))
		r.reported("uninitialized", "peek(", "loaded by s_load_")
	}
}

func TestAMissingBarrierIsOneReport(t *testing.T) {
	for _, profile := range []string{"gfx90a", "gfx1030", "gfx1100", "gfx1201"} {
		for kernel, line := range map[string]string{"nosync": "s[t] += s[t+k]", "nosync_war": "a += s[255-t]"} {
			r := sanitizedRig(t, profile)
			args := []any{zeros[float32](r, 256)}
			if kernel == "nosync" {
				args = append(args, zeros[float32](r, 1))
			}
			r.runs(kernel, hsa.Cover(256, 256), args...)
			r.reported("lds-race", bugAt(t, line), "with no barrier between", "ds_", " by ds_")
		}
	}
}
