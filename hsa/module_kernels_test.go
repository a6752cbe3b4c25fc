package hsa_test

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/gputest"
	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// TestModuleKernels runs basics.hip as each set of compiler options built it.
func TestModuleKernels(t *testing.T) {
	for _, build := range []struct {
		file     string
		profiles []string
	}{
		{"basics", moduleFamilies},
		{"basics-v4", moduleFamilies},
		{"basics-O0", moduleFamilies},
		{"basics-generic", []string{"gfx906", "gfx908", "gfx90a", "gfx90c", "gfx942", "gfx950", "gfx1010", "gfx1034", "gfx1103", "gfx1151", "gfx1200"}},
		{"basics-wave64", moduleFamilies[3:]},
		{"basics-preload", moduleFamilies[:3]},
	} {
		t.Run(build.file, func(t *testing.T) {
			onEachFamily(t, build.profiles, func(t *testing.T, open func(...hsa.Option) *moduleRig) {
				rig := open().load(build.file + ".bundle")
				for _, check := range []struct {
					name string
					run  func(*moduleRig)
				}{
					{"geometry", checkGeometry}, {"hidden", checkHiddenArguments}, {"lanes", checkLanes},
					{"values", checkValues}, {"variables", checkVariables}, {"names", checkNames},
					{"LDS", checkLDS}, {"scratch", checkScratchGrowth}, {"calls", checkCalls},
					{"lifetime", checkLifetime}, // frees the module
				} {
					r := *rig
					if !t.Run(check.name, func(t *testing.T) { r.T = t; check.run(&r) }) && rig.dev.Err() != nil {
						return
					}
				}
			})
		})
	}
}

func checkGeometry(r *moduleRig) {
	var want []uint32
	for z := range uint32(2 * 3) {
		for y := range uint32(3 * 2) {
			for x := range uint32(2 * 11) {
				want = append(want, x%11, y%2, z%3, x/11, y/2, z/3, 11, 2, 3, 2, 3, 2)
			}
		}
	}
	r.equal(want, rigRun[uint32](r, "geometry", hsa.Groups([3]int{2, 3, 2}, [3]int{11, 2, 3}), len(want)))
	r.launch("no_arguments", oneItem)
}

// checkHiddenArguments has a kernel copy out its hidden arguments, and reads
// them at the offsets in LLVM's AMDGPUUsage.
func checkHiddenArguments(r *moduleRig) {
	info := r.kernel("hidden").Info()
	grid := hsa.Groups([3]int{3, 2, 1}, [3]int{5, 1, 7}).WithLDS(400)
	if info.Hidden&loader.HiddenBlockCountX == 0 { // version 4
		got := rigRun[uint64](r, "hidden", grid, 7, uint32(14))
		r.equal([]uint64{0, 0, 0}, got[:3])
		r.equal(info.Hidden&loader.HiddenHostcallBuffer != 0, got[3] != 0)
		r.equal([]uint64{0, 0, 0}, got[4:])
		return
	}
	got := rigRun[byte](r, "hidden", grid, 256, uint32(64))
	le, want := binary.LittleEndian, make([]byte, 256)
	_, err := binary.Encode(want, le, []uint16{3, 0, 2, 0, 1, 0, 5, 1, 7})
	r.ok(err)
	want[64] = 3 // dimensions, as HIP always says
	if info.Hidden&loader.HiddenDynamicLDSSize != 0 {
		le.PutUint32(want[120:], 400)
	}
	for offset, arg := range map[int]loader.Hidden{80: loader.HiddenHostcallBuffer, 96: loader.HiddenHeap, 200: loader.HiddenQueue} {
		if listed := info.Hidden&arg != 0; listed != (le.Uint64(got[offset:]) != 0) {
			r.Errorf("%v is %#x; listed: %v", arg, le.Uint64(got[offset:]), listed)
		}
		copy(want[offset:], got[offset:][:8])
	}
	r.equal(want, got)
}

func checkLanes(r *moduleRig) {
	size := r.kernel("lanes").Info().WavefrontSize
	r.equal(tabulate(97, func(i uint32) uint32 { return i % size }), rigRun[uint32](r, "lanes", hsa.Cover(97, 97), 97))
}

func checkValues(r *moduleRig) {
	r.equal([]float64{-3, 1 << 40, -300, 1.5, 200, 0.1, -70000},
		rigRun[float64](r, "scalars", oneItem, 7, int8(-3), uint64(1<<40), int16(-300), float32(1.5), uint8(200), 0.1, int32(-70000)))
	type mixed struct {
		A uint8
		B float64
		C [3]int16
	}
	for range 3 { // the block's place in the ring changes
		r.equal([]float64{1, 2, 3.5, -4, 5, 6, -7, 0},
			rigRun[float64](r, "structs", oneItem, 8, uint8(1), mixed{2, 3.5, [3]int16{2: -4}}, [16]uint32{0: 5, 15: 6}, int16(-7)))
	}
}

func checkVariables(r *moduleRig) {
	zeros := rigVariable[int32](r, "zeros")
	r.equal(true, zeros.Data() == nil) // even where the CPU has written the module itself
	r.equal(make([]int32, 3000), rigRead(r, zeros))
	r.equal([]int32{7, 30, 3, 5, 0}, rigRun[int32](r, "variables", oneItem, 5, int32(2)))
	r.equal(int32(99), rigRead(r, zeros)[2999])
	r.equal([]int32{1, 2, 4}, rigRead(r, rigVariable[int32](r, "managed")))

	r.ok(rigVariable[int32](r, "table").Upload(r.stream, []int32{0, -1, 0, 0}))
	r.ok(rigVariable[int32](r, "managed").Upload(r.stream, []int32{0, -2, 0}))
	r.ok(rigVariable[int32](r, "ns::scoped").Upload(r.stream, []int32{-3}))
	r.equal([]int32{8, -1, -2, -3, 99}, rigRun[int32](r, "variables", oneItem, 5, int32(1)))

	r.equal([]hsa.Address{rigVariable[byte](r, "abs_target").Addr() + 4}, rigRead(r, rigVariable[hsa.Address](r, "abs_pointer")))
}

func checkNames(r *moduleRig) {
	floats, ints := rigBuffer[float32](r, 1, 2), rigBuffer[int32](r, 1, 2)
	r.launch("ns::scale<float>", hsa.Cover(2, 2), floats, float32(1.5))
	r.launch("ns::scale<int>(int*, int)", hsa.Cover(2, 2), ints, int32(3))
	r.equal([]float32{1.5, 3}, rigRead(r, floats))
	r.equal([]int32{3, 6}, rigRead(r, ints))
	r.equal([]int32{9}, rigRun[int32](r, "overloaded(int*, int)", oneItem, 1, int32(9)))
	r.equal([]int32{3}, rigRun[int32](r, "unique", oneItem, 1))
}

func checkLDS(r *moduleRig) {
	want := tabulate(128, func(i uint32) uint32 { return 4*(63-i%64) + 1000*(i/64) })
	most := int(r.dev.Info().Properties.Uint("lds_size_in_kb"))<<10 - int(r.kernel("lds").Info().Descriptor.GroupSegmentSize)
	for _, bytes := range []int{256, most} {
		grid := hsa.Cover(128, 64)
		grid = grid.WithLDS(bytes)
		r.equal(want, rigRun[uint32](r, "lds", grid, 128, uint32(bytes/4)))
	}
}

// checkScratchGrowth queues ever larger needs, with no wait between them.
func checkScratchGrowth(r *moduleRig) {
	const n = 130
	kernels := []struct {
		name string
		last uint32
	}{{"scratch_16", 15}, {"scratch_256", 255}, {"scratch_16", 15}, {"scratch_2048", 2047}, {"scratch_256", 255}}
	var outs []*hsa.Buffer[uint32]
	for range kernels {
		outs = append(outs, rigBuffer(r, make([]uint32, n)...))
	}
	for i, k := range kernels {
		r.launch(k.name, hsa.Cover(n, n/2), outs[i], k.last) // touches the array's two ends
	}
	for i, k := range kernels {
		r.equal(tabulate(n, func(i uint32) uint32 { return i * k.last }), rigRead(r, outs[i]))
	}
}

func checkCalls(r *moduleRig) {
	r.equal([]uint32{36, 45, 36}, rigRun[uint32](r, "recurse", hsa.Cover(3, 3), 3, uint32(8)))
	r.equal([]uint32{0, 1, 4, 9, 8, 25}, rigRun[uint32](r, "indirect", hsa.Cover(6, 6), 6))
}

func checkLifetime(r *moduleRig) {
	r.equal([]int32{42}, rigRead(r, rigVariable[int32](r, "constructed")))
	farewell, out := rigBuffer[int32](r, 0), rigBuffer[int32](r, 0)
	r.ok(rigVariable[hsa.Address](r, "farewell").Upload(r.stream, []hsa.Address{farewell.Addr()}))
	r.launch("unique", oneItem, out)
	r.ok(r.module.Free()) // with a kernel in flight
	r.ok(r.dev.Sync(r.ctx))
	r.equal([]int32{3}, rigRead(r, out))
	r.equal([]int32{77}, rigRead(r, farewell))
}

func TestModuleDeepRecursion(t *testing.T) {
	onEachFamily(t, moduleFamilies, func(_ *testing.T, open func(...hsa.Option) *moduleRig) {
		r := open(hsa.WithStackSize(8192)).load("basics.bundle")
		r.equal([]uint32{150 * 151 / 2}, rigRun[uint32](r, "recurse", oneItem, 1, uint32(150)))
	})
}

// The largest stack gives a wave 8387584 bytes, which is what ROCr allows.
func TestModuleLargestStack(t *testing.T) {
	for profile, largest := range map[string]int{"gfx906": 131056, "gfx90a": 131056, "gfx942": 131056, "gfx1010": 262112, "gfx1034": 262112, "gfx1103": 262112} {
		t.Run(profile, func(t *testing.T) {
			r := newModuleRig(t, gputest.Simulate(t, profile, hsa.WithStackSize(largest))).load("basics-generic.bundle")
			r.equal([]uint32{6}, rigRun[uint32](r, "recurse", oneItem, 1, uint32(3)))

			// The constructor has a dynamic stack too.
			r = newModuleRig(t, gputest.Simulate(t, profile, hsa.WithStackSize(largest+1)))
			if _, err := r.dev.Load(testenv.Testdata(t, "module/basics-generic.bundle")); err == nil || !strings.Contains(err.Error(), "scratch") {
				t.Errorf("with one byte more: %v", err)
			}
		})
	}
}

// With a seed, the simulator fetches early, completes late and loses interrupts.
func TestModuleUnderHostileTiming(t *testing.T) {
	for i, profile := range moduleFamilies {
		t.Run(profile, func(t *testing.T) {
			d, err := sim.Config{Seed: uint64(i + 1)}.New(profile)
			if err != nil {
				t.Fatal(err)
			}
			var stdout moduleText
			rt, err := hsa.Open(hsa.WithDriver(d), hsa.WithOutput(&stdout, nil))
			if err != nil {
				t.Fatal(err)
			}
			r := newModuleRig(t, rt)
			for _, file := range []string{"print.bundle", "print-buffered.bundle"} {
				r.load(file).launch("each", hsa.Cover(2, 2))
				r.launch("each", oneItem)
				r.ok(r.module.Free())
				r.ok(r.stream.Sync(r.ctx))
				r.equal("item 0\nitem 1\nitem 0\n", stdout.take())
			}
			r.load("basics.bundle")
			checkScratchGrowth(r)
			checkVariables(r)
			checkLifetime(r)
			r.ok(errors.Join(rt.Close(), d.Close()))
			r.equal([]sim.Violation(nil), d.Violations())
		})
	}
}
