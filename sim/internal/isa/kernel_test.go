package isa

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/vecadd"
)

func TestVectorAdd(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for _, opaque := range []bool{false, true} {
			const n = 1003
			out, a, b, want := make([]float32, n), make([]float32, n), make([]float32, n), make([]float32, n)
			for i := range a {
				a[i], b[i], want[i] = float32(i), 0.5, float32(i)+0.5
			}
			r := loadCode(t, vecadd.Bundle, target, vecadd.Kernel)
			r.mem.opaque = opaque
			r.line(1024, 256, share(r.mem, out), share(r.mem, a), share(r.mem, b), n).mustRun(t)
			if !slices.Equal(out, want) {
				t.Errorf("opaque memory %v: (-want +got)\n%s", opaque, cmp.Diff(want, out))
			}
		}
	})
}

func TestMemoryFault(t *testing.T) {
	r := loadCode(t, vecadd.Bundle, "gfx1100", vecadd.Kernel)
	in, out := share(r.mem, make([]float32, 100)), share(r.mem, make([]float32, 99))
	f, ok := errors.AsType[*MemoryFault](r.line(128, 128, out, in, in, 100).run(t))
	if !ok || f.Addr != out+4*99 || f.Access != Write || f.Instruction != "global_store_b32" || f.Wave != 3 || !errors.Is(f, errUnmapped) {
		t.Errorf("got %v, want a fault of the store in wave 3 at %#x", f, out+4*99)
	}
}

// matrices returns operands whose product is exact in any order of summation.
func matrices(n int) (c, a, b []float32) {
	rng := rand.New(rand.NewPCG(1, 2))
	c, a, b = make([]float32, n*n), make([]float32, n*n), make([]float32, n*n)
	for i := range a {
		a[i], b[i] = float32(rng.IntN(64)-32), float32(rng.IntN(64)-32)
	}
	return c, a, b
}

// multiply is the kernel's tiled product in plain Go.
func multiply(c, a, b []float32, n int) {
	const tile = 16
	var as, bs [tile][tile]float32
	for row := 0; row < n; row += tile {
		for column := 0; column < n; column += tile {
			var sums [tile][tile]float32
			for at := 0; at < n; at += tile {
				for y := range tile {
					copy(as[y][:], a[(row+y)*n+at:])
					copy(bs[y][:], b[(at+y)*n+column:])
				}
				for y := range tile {
					for x := range tile {
						sum := sums[y][x]
						for k := range tile {
							sum += as[y][k] * bs[k][x]
						}
						sums[y][x] = sum
					}
				}
			}
			for y := range tile {
				copy(c[(row+y)*n+column:], sums[y][:])
			}
		}
	}
}

func matmul(t testing.TB, target string, c, a, b []float32, n uint32) *rig {
	r := load(t, "kernels.bundle", target, "matmul")
	return r.shape([3]uint32{n, n, 1}, [3]uint16{16, 16, 1}, share(r.mem, c), share(r.mem, a), share(r.mem, b), uint64(n))
}

func TestMatrixProduct(t *testing.T) {
	const n = 48
	want, a, b := matrices(n)
	multiply(want, a, b, n)
	eachTarget(t, func(t *testing.T, target string) {
		got := make([]float32, n*n)
		if matmul(t, target, got, a, b, n).mustRun(t); !slices.Equal(got, want) {
			t.Errorf("(-want +got)\n%s", cmp.Diff(want, got))
		}
	})
}

// BenchmarkMatrixProduct runs both sides in turn on one core, so that their
// ratio holds on a busy machine.
func BenchmarkMatrixProduct(b *testing.B) {
	const n = 256
	c, x, y := matrices(n)
	for _, target := range []string{"gfx90a", "gfx1030", "gfx1100", "gfx1201"} {
		b.Run(target, func(b *testing.B) {
			r := matmul(b, target, c, x, y, n)
			r.Workers, r.Stats = 1, new(Stats)
			var native, interpreted []time.Duration
			for b.Loop() {
				start := time.Now()
				multiply(c, x, y, n)
				middle := time.Now()
				r.mustRun(b)
				native, interpreted = append(native, middle.Sub(start)), append(interpreted, time.Since(middle))
			}
			inGo, here := slices.Min(native).Seconds(), slices.Min(interpreted).Seconds()
			b.ReportMetric(here*1e9, "ns/op")
			b.ReportMetric(inGo*1e9, "go-ns/op")
			b.ReportMetric(here/inGo, "x-go")
			b.ReportMetric(float64(r.Stats.Instructions())/float64(b.N)/here/1e6, "Mwave-inst/s")
		})
	}
}

// BenchmarkSmallDispatch is the cost of a launch whose 8 waves do little.
func BenchmarkSmallDispatch(b *testing.B) {
	const n = 16
	c, x, y := matrices(n)
	r := matmul(b, "gfx1100", c, x, y, n)
	b.ReportAllocs()
	for b.Loop() {
		r.mustRun(b)
	}
}

func BenchmarkVectorAdd(b *testing.B) {
	const n = 1_000_003
	r := loadCode(b, vecadd.Bundle, "gfx1100", vecadd.Kernel)
	in := share(r.mem, make([]float32, n))
	r.line((n+255)/256*256, 256, share(r.mem, make([]float32, n)), in, in, n).Workers = 1
	for b.Loop() {
		r.mustRun(b)
	}
}

// checkDivision compares the compiler's division and square root with the
// host's, on any bit patterns, and on many at the ends of the range.
func checkDivision[T float32 | float64](t *testing.T, r *rig, expBits, fracBits uint, fromBits func(uint64) T, flush func(T) T) {
	const n = 8192
	rng := rand.New(rand.NewPCG(3, uint64(len(r.Target))))
	random := func() T {
		top := uint64(1)<<expBits - 1
		near := rng.Uint64N(uint64(fracBits) + 4)
		exp := [...]uint64{rng.Uint64N(top), rng.Uint64N(top), top / 2, top/2 + near, near, top - near, 0, top - 1}[rng.IntN(8)]
		frac := rng.Uint64N(1<<fracBits) >> (rng.UintN(fracBits+4) * rng.UintN(2))
		return fromBits(rng.Uint64N(2)<<(expBits+fracBits) | exp<<fracBits | frac)
	}
	out, a, b := make([]T, 2*n), make([]T, n), make([]T, n)
	for i := range a {
		a[i], b[i] = random(), random()
	}
	r.line(n, 64, share(r.mem, out), share(r.mem, a), share(r.mem, b)).mustRun(t)
	failures := 0
	for i := range a {
		x, y := flush(a[i]), flush(b[i])
		for j, want := range [...]T{flush(x / y), T(math.Sqrt(float64(x)))} {
			got := out[2*i+j]
			if math.Float64bits(float64(got)) != math.Float64bits(float64(want)) && (got == got || want == want) {
				t.Errorf("%s of %x, %x = %x, want %x", [...]string{"quotient", "root"}[j], a[i], b[i], got, want)
				if failures++; failures > 5 {
					return
				}
			}
		}
	}
}

func singleFromBits(b uint64) float32 { return math.Float32frombits(uint32(b)) }

func TestDivision(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		checkDivision(t, load(t, "kernels.bundle", target, "divide32"), 8, 23, singleFromBits, func(x float32) float32 { return x })
		checkDivision(t, load(t, "kernels.bundle", target, "divide64"), 11, 52, math.Float64frombits, func(x float64) float64 { return x })
	})
}

func TestFlushToZeroBuild(t *testing.T) {
	for _, target := range []string{"gfx900", "gfx90a", "gfx1100"} {
		checkDivision(t, load(t, "flush.bundle", target, "divide32"), 8, 23, singleFromBits, func(x float32) float32 {
			if math.Abs(float64(x)) < 0x1p-126 {
				return x * 0
			}
			return x
		})
	}
}

// Each family finds its ids in other registers. The workgroups have 33 items,
// and those at the edges fewer, so inactive lanes would add twice.
func TestInitialState(t *testing.T) {
	for file, targets := range map[string][]string{
		"kernels.bundle": targets, "wave64.bundle": {"gfx1010", "gfx1030", "gfx1100", "gfx1201"}, "preload.bundle": {"gfx90a", "gfx942"},
	} {
		for _, target := range targets {
			for _, group := range [][3]uint16{{11, 3, 1}, {3, 1, 11}, {5, 6, 7}} {
				grid := [3]uint32{23, 7, 12}
				got, want := make([]uint32, 40*40*40), make([]uint32, 40*40*40)
				for i := range grid[0] * grid[1] * grid[2] {
					x, y, z := i%grid[0], i/grid[0]%grid[1], i/grid[0]/grid[1]
					want[(z*40+y)*40+x] = 1 + x + y<<8 + z<<16
				}
				r := load(t, file, target, "positions")
				if k := r.kernel; (k.Descriptor.KernargPreload != 0) != (file == "preload.bundle") || file == "wave64.bundle" && k.WavefrontSize != 64 {
					t.Fatalf("%s is not built as its name says", file)
				}
				r.shape(grid, group, share(r.mem, got), uint64(group[0]), uint64(group[1]), uint64(group[2])).mustRun(t)
				if !slices.Equal(got, want) {
					t.Errorf("%s, %s, workgroups of %v: wrong positions", file, target, group)
				}
			}
		}
	}
}

func TestWorkgroupsAreShuffled(t *testing.T) {
	const n = 360
	orders := map[[n]uint32]bool{}
	for seed := range uint64(4) {
		var order [n]uint32
		r := load(t, "kernels.bundle", "gfx1100", "arrivals")
		r.Seed, r.Workers = seed, 1
		r.line(n, 1, share(r.mem, []uint32{0}), share(r.mem, order[:])).mustRun(t)
		orders[order] = true
		slices.Sort(order[:])
		for i, id := range order {
			if id != uint32(i) {
				t.Fatalf("seed %d: workgroup %d did not run exactly once", seed, i)
			}
		}
	}
	if len(orders) != 4 {
		t.Errorf("4 seeds gave %d orders", len(orders))
	}
}

func TestAtomicsAcrossWorkers(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for _, opaque := range []bool{false, true} {
			const n = 2000
			count := []uint32{0}
			r := load(t, "kernels.bundle", target, "arrivals")
			r.Workers, r.mem.opaque = 4, opaque
			if r.line(n, 1, share(r.mem, count), 0).mustRun(t); count[0] != n {
				t.Errorf("opaque memory %v: counted %d of %d", opaque, count[0], n)
			}
		}
	})
}

// Resident workgroups that wait for each other all make progress. With more
// than fit they never can, and cancelling ends the wait.
func TestResidency(t *testing.T) {
	for sleep := range uint64(2) {
		r := load(t, "kernels.bundle", "gfx1201", "rendezvous")
		count := []uint32{0}
		r.MaxResident, r.Workers = 4, 1
		r.line(4*96, 96, share(r.mem, count), 4*96, sleep).mustRun(t)

		count[0] = 0
		ctx, cancel := context.WithCancel(t.Context())
		slices := 0
		r.Memory = polled{r.mem, func() {
			if slices++; slices == 40 {
				cancel()
			}
		}}
		err := Run(ctx, &r.line(5*96, 96, share(r.mem, count), 5*96, sleep).Dispatch)
		if cancel(); !errors.Is(err, context.Canceled) || count[0] != 4*96 {
			t.Errorf("got %v with %d work-items started, want cancellation with %d", err, count[0], 4*96)
		}
	}
}

// polled is memory that calls a function before each time slice.
type polled struct {
	*testMemory
	poll func()
}

func (p polled) Generation() uint64 {
	p.poll()
	return 0
}

func TestWaveSeesTheHost(t *testing.T) {
	r := load(t, "kernels.bundle", "gfx942", "rendezvous")
	count, slices := []uint32{0}, 0
	r.Memory = polled{r.mem, func() {
		if slices++; slices == 50 {
			atomic.AddUint32(&count[0], 1)
		}
	}}
	if r.line(64, 64, share(r.mem, count), 65, 1).mustRun(t); slices < 50 {
		t.Errorf("the wave ended after %d slices, before the host wrote", slices)
	}
}

// unmapping is memory whose last buffer goes away after a few time slices.
type unmapping struct {
	*testMemory
	slices int
}

func (u *unmapping) Generation() uint64 {
	if u.slices++; u.slices == 5 {
		u.buffers[1].Data = nil
	}
	return uint64(bit(u.slices >= 5))
}

func TestUnmappingReachesRunningWaves(t *testing.T) {
	r := load(t, "kernels.bundle", "gfx1100", "rendezvous")
	count := share(r.mem, []uint32{0})
	r.Memory = &unmapping{testMemory: r.mem}
	if f, ok := errors.AsType[*MemoryFault](r.line(1, 1, count, 2, 1).run(t)); !ok || f.Addr != count {
		t.Errorf("got %v, want a fault at %#x", f, count)
	}
}

func TestPrivateAndSharedMemory(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for kernel, violation := range map[string]string{"private_array": ScratchOutOfRange, "shared_array": LDSOutOfRange} {
			out := make([]uint32, 100)
			r := load(t, "kernels.bundle", target, kernel)
			r.GroupSize = 4 * (100 + 63)
			addr := share(r.mem, out)

			r.line(100, 100, addr, 0).mustRun(t)
			if slices.Sort(out); len(slices.Compact(slices.Clone(out))) < 95 {
				t.Errorf("%s: memory that was never written holds %v, not garbage", kernel, out)
			}
			r.line(100, 100, addr, 63).mustRun(t)
			for i, x := range out {
				if x != uint32(i) {
					t.Fatalf("%s: work-item %d read back %d", kernel, i, x)
				}
			}
			wantViolation(t, r.line(100, 100, addr, 70).run(t), violation)
		}
	})
}

func TestScratchFields(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		spoiled := func(spoil func(r *rig)) error {
			r := load(t, "kernels.bundle", target, "private_array")
			r.line(128, 128, share(r.mem, make([]uint32, 128)), 1)
			spoil(r)
			return r.run(t)
		}
		wantViolation(t, spoiled(func(r *rig) { r.PrivateSize = 0 }), ScratchOutOfRange)
		wantViolation(t, spoiled(func(r *rig) { r.Scratch.Resource[1] ^= 3 << 30 }), ScratchSetup)
		wantViolation(t, spoiled(func(r *rig) { r.Scratch.TmpringSize = 32 | 1<<12 }), ScratchSetup)
		wantViolation(t, spoiled(func(r *rig) { r.Scratch.TmpringSize -= 31 }), ScratchSetup)
		if _, ok := errors.AsType[*HaltError](spoiled(func(r *rig) { r.Scratch.Base |= 1 << 60 })); !ok {
			t.Error("a pool outside the address space did not halt the wave")
		}
		if _, ok := errors.AsType[*MemoryFault](spoiled(func(r *rig) { r.Scratch.TmpringSize++ })); !ok {
			t.Error("a pool one wave too small did not fault")
		}
	})
}

func TestDescriptorIsEnforced(t *testing.T) {
	c, a, b := matrices(16)
	r := matmul(t, "gfx1100", c, a, b, 16)
	r.Descriptor[48] &^= 63 // 8 vector registers
	wantViolation(t, r.run(t), RegisterOutOfRange)
	r.Descriptor[52] &^= 31 << 1 // no user registers
	wantViolation(t, r.run(t), BadDescriptor)
}

// Cores keep compiled code, and must notice when memory no longer holds it.
func TestNewCodeAtAnOldAddress(t *testing.T) {
	const store = "; v_mov_b32 v2, 0; global_store_dword v2, v1, s[0:1]; s_endpgm"
	load := "v_mov_b32 v1, 0x70000; v_mov_b32 v2, 0; global_load_short_d16 v1, v2, s[0:1] offset:4" + store
	b := newBench(t, "gfx90a", nil, 1)
	for range 3 {
		for _, c := range []struct {
			source string
			ecc    bool
			want   string
		}{
			{"v_mov_b32 v1, 1" + store, false, "mem[0]=1"},
			{"v_mov_b32 v1, 2" + store, false, "mem[0]=2"},
			{load, false, "mem[0]=0x70504"},
			{load, true, "mem[0]=0x504"},
		} {
			b.mem.buffers[0].Data, b.SRAMECC = assemble(t, "gfx90a", c.source), c.ecc
			b.mustRun(t)
			b.expect(t, c.source, c.want)
		}
		b.mem.buffers[0].Data = b.mem.buffers[0].Data[:8]
		if f, ok := errors.AsType[*MemoryFault](b.run(t)); !ok || f.Access != Fetch || f.PC != b.DescriptorAddr+8 {
			t.Errorf("got %v, want a fault on fetching the second instruction", f)
		}
	}
}

// rocPRIM's radix sort has each workgroup wait for the one before it, and spin without sleeping.
func TestWorkgroupsMayWaitForEarlierOnes(t *testing.T) {
	const groups, wait = 500, "global_load_b32 v2, v1, s[0:1]; v_cmp_ne_u32 vcc_lo, s2, v2; s_cbranch_vccnz 65532"
	b := snippet(t, "gfx1100", "v_mov_b32 v1, 0; "+wait+"; v_add_nc_u32 v2, 1, v2; global_store_b32 v1, v2, s[0:1]")
	b.Descriptor[52] |= 1 << 7 // the workgroup's number, in s2
	b.Grid[0] *= groups
	b.Workers, b.Stats = 1, new(Stats)
	clear(b.data)
	b.mustRun(t)
	b.expect(t, wait, "mem[0]=500")
	if n := b.Stats.Instructions() / groups; n > timeSlice {
		t.Errorf("a workgroup ran %d instructions: spinning ones keep their time slices", n)
	}
}
