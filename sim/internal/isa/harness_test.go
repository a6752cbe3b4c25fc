package isa

import (
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

//go:generate go run ../../../internal/cmd/gencode -compress -targets families,gfx900,gfx908,gfx1010,gfx1170 -o ../../../testdata/isa/kernels.bundle ../../../testdata/isa/kernels.hip
//go:generate go run ../../../internal/cmd/gencode -compress -targets gfx1010,gfx1030,gfx1100,gfx1201 -o ../../../testdata/isa/wave64.bundle ../../../testdata/isa/kernels.hip -mwavefrontsize64
//go:generate go run ../../../internal/cmd/gencode -compress -targets gfx90a,gfx942 -compiler clang -o ../../../testdata/isa/preload.bundle ../../../testdata/isa/kernels.hip -mllvm -amdgpu-kernarg-preload-count=8
//go:generate go run ../../../internal/cmd/gencode -compress -targets gfx900,gfx90a,gfx1100 -o ../../../testdata/isa/flush.bundle ../../../testdata/isa/kernels.hip -fgpu-flush-denormals-to-zero

var targets = []string{"gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1170", "gfx1201"}

var errUnmapped = errors.New("not mapped")

// A testMemory is an address space of separate buffers. Tests fill it before
// they run a dispatch.
type testMemory struct {
	buffers []Window
	opaque  bool // it gives out no host bytes
}

func (m *testMemory) find(addr uint64) (Window, error) {
	for _, w := range m.buffers {
		if addr-w.Base < uint64(len(w.Data)) {
			return w, nil
		}
	}
	return Window{}, errUnmapped
}

func (m *testMemory) Window(addr uint64, _ Access) (Window, error) {
	w, err := m.find(addr)
	if m.opaque {
		w.Data = nil
	}
	return w, err
}

func (m *testMemory) Read(addr uint64, p []byte) error {
	if w, err := m.find(addr); err != nil || copy(p, w.Data[addr-w.Base:]) < len(p) {
		return errUnmapped
	}
	return nil
}

func (m *testMemory) Write(addr uint64, p []byte) error {
	if w, err := m.find(addr); err != nil || copy(w.Data[addr-w.Base:], p) < len(p) {
		return errUnmapped
	}
	return nil
}

func (m *testMemory) Generation() uint64 { return 0 }

// share maps a slice, and returns its address.
func share[T any](m *testMemory, s []T) uint64 {
	base := 0x7f00_0000_0000 + uint64(len(m.buffers))<<32
	m.buffers = append(m.buffers, Window{base, rawmem.Bytes(s)})
	return base
}

// A rig is a dispatch under construction.
type rig struct {
	Dispatch
	mem    *testMemory
	kernel *loader.Kernel
}

func newRig(target string) *rig {
	r := &rig{mem: new(testMemory)}
	r.Dispatch = Dispatch{Target: target, Memory: r.mem, Seed: 1}
	return r
}

// load prepares a kernel of a file under testdata/isa.
func load(t testing.TB, file, target, kernel string) *rig {
	t.Helper()
	return loadCode(t, testenv.Testdata(t, "isa/"+file), target, kernel)
}

func loadCode(t testing.TB, code []byte, target, kernel string) *rig {
	t.Helper()
	objects, err := loader.Select(code, loader.Target{Processor: target})
	if err != nil {
		t.Fatal(err)
	}
	return loadObject(t, objects[0], target, kernel)
}

func loadObject(t testing.TB, object *loader.CodeObject, target, kernel string) *rig {
	t.Helper()
	r := newRig(target)
	var err error
	if r.kernel, err = object.Kernel(kernel); err != nil {
		t.Fatal(err)
	}
	image := make([]byte, object.ImageSize)
	base := share(r.mem, image)
	if err := object.WriteImage(image, base); err != nil {
		t.Fatal(err)
	}
	r.DescriptorAddr = base + r.kernel.DescriptorOffset
	copy(r.Descriptor[:], image[r.kernel.DescriptorOffset:])
	r.GroupSize = r.kernel.Descriptor.GroupSegmentSize
	r.giveScratch(r.kernel.Descriptor.PrivateSegmentSize)
	return r
}

// giveScratch makes a pool for 32 waves, as the runtime would.
func (r *rig) giveScratch(private uint32) {
	if r.PrivateSize = private; private == 0 {
		return
	}
	set, _ := asm.ForTarget(r.Target)
	const waves = 32
	unit, swizzle := uint32(1024), uint32(1<<31)
	if set.Family >= asm.GFX11 {
		unit, swizzle = 256, 1<<30
	}
	units := (64*private + unit - 1) / unit
	base := share(r.mem, make([]byte, waves*units*unit))
	word3 := [...]uint32{asm.GFX9: 0x00ea4fac, asm.GFX10: 0x21814fac, asm.GFX11: 0x20814fac, asm.GFX12: 0x20814fac}[set.Family]
	r.Scratch = Scratch{
		TmpringSize: waves | units<<12, Base: base,
		Resource: [4]uint32{uint32(base), uint32(base>>32) | swizzle, waves * units * unit, word3},
	}
}

// shape sets the geometry, in work-items, and the arguments.
func (r *rig) shape(grid [3]uint32, group [3]uint16, args ...uint64) *rig {
	r.Grid, r.Workgroup = grid, group
	kernarg := make([]byte, r.kernel.KernargSize+64)
	for i, a := range r.kernel.Args {
		copy(kernarg[a.Offset:][:a.Size], binary.LittleEndian.AppendUint64(nil, args[i]))
	}
	hidden := loader.HiddenArgs{GroupSize: group, GridDims: 3}
	for i, n := range group {
		hidden.BlockCount[i], hidden.Remainder[i] = grid[i]/uint32(n), uint16(grid[i]%uint32(n))
	}
	r.kernel.WriteHidden(kernarg, &hidden)
	r.KernargAddr = share(r.mem, kernarg)
	return r
}

func (r *rig) line(items uint32, group uint16, args ...uint64) *rig {
	return r.shape([3]uint32{items, 1, 1}, [3]uint16{group, 1, 1}, args...)
}

func (r *rig) run(t testing.TB) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return Run(ctx, &r.Dispatch)
}

func (r *rig) mustRun(t testing.TB) {
	t.Helper()
	if err := r.run(t); err != nil {
		t.Fatal(err)
	}
}

func eachTarget(t *testing.T, f func(t *testing.T, target string)) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) { f(t, target) })
	}
}

func wantViolation(t *testing.T, err error, name string) {
	t.Helper()
	if v, ok := errors.AsType[*Violation](err); !ok || v.Name != name {
		t.Errorf("got %v, want a %s violation", err, name)
	}
}
