package hsa_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"
	"unsafe"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim"
)

// withImageSize returns a code object whose last segment has so many more zeros that
// its image has the size.
func withImageSize(t *testing.T, code []byte, size uint64) []byte {
	file, err := elf.NewFile(bytes.NewReader(code))
	simtest.Must(t, err)
	last := 0
	for i, p := range file.Progs {
		if p.Type == elf.PT_LOAD {
			last = i
		}
	}
	code = slices.Clone(code)
	table := binary.LittleEndian.Uint64(code[unsafe.Offsetof(elf.Header64{}.Phoff):])
	entry := code[table+uint64(last)*uint64(unsafe.Sizeof(elf.Prog64{})):]
	binary.LittleEndian.PutUint64(entry[unsafe.Offsetof(elf.Prog64{}.Memsz):], size-file.Progs[last].Vaddr)
	return code
}

func openWritingVRAM(t *testing.T, profile string, options ...hsa.Option) (*moduleRig, *simtest.Machine, *vramWriter) {
	m := simtest.New(t, sim.Config{}, profile)
	w := &vramWriter{Driver: m}
	rt, err := hsa.Open(append(options, hsa.WithDriver(w))...)
	simtest.Must(t, err)
	t.Cleanup(func() { simtest.Must(t, rt.Close()) })
	return newModuleRig(t, rt), m, w
}

func TestCodeArrivesAsROCrSendsIt(t *testing.T) {
	type traffic struct {
		CPUWrites int64
		SDMA      bool
	}
	for name, c := range map[string]struct {
		profile string
		size    uint64
		sdma    bool
		want    traffic
	}{
		"1 MiB":     {"gfx1100", 1 << 20, true, traffic{CPUWrites: 1}},
		"more":      {"gfx1100", 1<<20 + 1, true, traffic{SDMA: true}},
		"far more":  {"gfx1100", 4 << 20, true, traffic{SDMA: true}},
		"small BAR": {"gfx1100-smallbar", 1 << 16, true, traffic{SDMA: true}},
		"no SDMA":   {"gfx1100", 1 << 16, false, traffic{}},
	} {
		t.Run(name, func(t *testing.T) {
			r, m, w := openWritingVRAM(t, c.profile, hsa.WithSDMA(c.sdma))
			var err error
			r.module, err = r.dev.Load(withImageSize(t, vecadd.Code("gfx1100"), c.size))
			r.ok(err)
			r.equal(c.want, traffic{w.writes.Load(), m.Control.Counters().SDMAPackets > 0})
			r.equal([]float32{3}, rigRun[float32](r, vecadd.Kernel, oneItem, 1, rigBuffer[float32](r, 1), rigBuffer[float32](r, 2), int32(1)))
		})
	}
}

// Each takes some of the process's mappings, which tens of thousands would use up.
func TestOnlySoManyModulesAreMapped(t *testing.T) {
	const most = 256
	r, _, w := openWritingVRAM(t, "gfx1100")
	code := vecadd.Code("gfx1100")
	for range most {
		_, err := r.dev.Load(code)
		r.ok(err)
	}
	r.loadAndAdd(code)
	r.equal(int64(most), w.writes.Load())
}

func TestFirstKernelAfterALoadAcquires(t *testing.T) {
	r := simRig(t, "gfx1100")
	x := r.alloc(1)
	r.step(r.s, x, 0, 1)
	r.ok(r.s.Sync(r.ctx))
	_, err := r.dev.Load(vecadd.Bundle)
	r.ok(err)
	before := r.sim.Control.Counters().SystemAcquires
	r.step(r.s, x, 0, 1)
	r.ok(r.s.Sync(r.ctx))
	if n := r.sim.Control.Counters().SystemAcquires - before; n != 2 {
		t.Errorf("%d acquires at system scope, want the kernel's and the wait's", n)
	}
}

func TestSimulatorSeesCodeThatWasNotReadBack(t *testing.T) {
	r, m, w := openWritingVRAM(t, "gfx1100")
	m.Expected = []string{"missing-flush"}
	w.careless.Store(true)
	r.loadAndAdd(vecadd.Bundle)
	if !slices.ContainsFunc(m.Violations(), func(v sim.Violation) bool { return v.Name == "missing-flush" }) {
		t.Errorf("the violations are %v", m.Violations())
	}
}

// The sanitizer sees a plain store of the CPU's only by its garbage being gone.
func TestVariableThatLooksLikeGarbageCountsAsWritten(t *testing.T) {
	const garbage = 0xfffadea5
	r := newModuleRig(t, rigWith(t, simtest.New(t, sim.Config{Sanitize: true}, "gfx1100")).rt)
	entries, err := loader.Entries(testenv.Testdata(t, "module/basics.bundle"))
	r.ok(err)
	code := entries[slices.IndexFunc(entries, func(e loader.Entry) bool { return e.Target.Processor == "gfx1100" })].Data
	table := rawmem.Bytes([]uint32{10, 20, 30, 40})
	r.module, err = r.dev.Load(bytes.Replace(code, table, rawmem.Bytes([]uint32{10, 20, garbage, 40}), 1))
	r.ok(err)
	r.equal([]uint32{7, garbage, 3, 5, 0}, rigRun[uint32](r, "variables", oneItem, 5, int32(2)))
}
