package isa

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/asm/llvmmc"
)

//go:generate go test . -update

var rewrite = flag.Bool("update", false, "have llvm-mc write "+encodingsFile+" again")

// encodingsFile has a line for each instruction that the tests assemble, so
// that they need no LLVM: target, source, bytes, and LLVM's own spelling.
const encodingsFile = "../../../testdata/isa/encodings.txt"

var encodings = map[string]string{}

func TestMain(m *testing.M) {
	flag.Parse()
	// Only a run of all the tests knows which encodings are no longer needed.
	partial := flag.Lookup("test.run").Value.String() != "" || flag.Lookup("test.skip").Value.String() != "" || testing.Short()
	if !*rewrite || partial {
		text, err := os.ReadFile(encodingsFile)
		if err != nil {
			log.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			f := strings.Split(strings.TrimSpace(line), "\t")
			encodings[f[0]+"\t"+f[1]] = f[2] + "\t" + f[3]
		}
	}
	status := m.Run()
	if !*rewrite || status != 0 { // a test that failed may have stopped early
		os.Exit(status)
	}
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(encodings)) {
		text = fmt.Appendf(text, "%s\t%s\n", key, encodings[key])
	}
	if err := os.WriteFile(encodingsFile, text, 0o666); err != nil {
		log.Fatal(err)
	}
}

// assemble encodes instructions separated by semicolons.
func assemble(t testing.TB, target, source string) (code []byte) {
	t.Helper()
	lines := strings.Split(source, "; ")
	if *rewrite {
		processor, _, wide := strings.Cut(target, "/")
		encoded, err := llvmmc.Assemble(testenv.Program(t, testenv.LLVM("llvm-mc", processor)), processor, wide || processor[3] == '9', lines)
		if err != nil {
			t.Fatal(err)
		}
		for i, e := range encoded {
			if e.Code != nil {
				encodings[target+"\t"+lines[i]] = fmt.Sprintf("%x\t%s", e.Code, e.Text)
			}
		}
	}
	for _, line := range lines {
		digits, _, ok := strings.Cut(encodings[target+"\t"+line], "\t")
		b, err := hex.DecodeString(digits)
		if !ok || err != nil {
			t.Fatalf("no encoding of %q for %s: it is invalid, or needs go test -update", line, target)
		}
		code = append(code, b...)
	}
	return code
}

// A bench is one workgroup about to run some code, with its state in reach.
type bench struct {
	*rig
	core  *core
	group *group
	data  []byte
}

func newBench(t testing.TB, target string, code []byte, waves uint16, options ...func(*Dispatch)) *bench {
	processor, _, wide := strings.Cut(target, "/")
	b := &bench{rig: newRig(processor), group: new(group), data: make([]byte, 4096)}
	for i := range b.data {
		b.data[i] = byte(i)
	}
	lanes := uint16(64)
	le := binary.LittleEndian
	le.PutUint32(b.Descriptor[44:], 31)                      // 128 registers before a0
	le.PutUint32(b.Descriptor[48:], 31|0xf0<<12|1<<21|1<<23) // registers; the default float mode
	le.PutUint32(b.Descriptor[52:], 2<<1)                    // two user registers,
	le.PutUint32(b.Descriptor[56:], inputKernarg)            // for the data's address
	if !wide && processor[3] != '9' {
		lanes = 32
		b.Descriptor[57] |= 4
	}
	b.DescriptorAddr, b.KernargAddr = share(b.mem, code), share(b.mem, b.data)
	b.Grid, b.Workgroup, b.GroupSize = [3]uint32{uint32(waves * lanes), 1, 1}, [3]uint16{waves * lanes, 1, 1}, 1024
	b.giveScratch(64)
	for _, set := range options {
		set(&b.Dispatch)
	}
	l, err := newLaunch(&b.Dispatch)
	if err != nil {
		t.Fatal(err)
	}
	b.core = newCore(l)
	b.core.begin(b.group)
	return b
}

func snippet(t testing.TB, target, source string, options ...func(*Dispatch)) *bench {
	t.Helper()
	return newBench(t, target, assemble(t, target, source+"; s_endpgm"), 1, options...)
}

// restart sets the workgroup up again, as a new dispatch would.
func (b *bench) restart() {
	l := b.core.launch
	b.core.retire()
	b.core = newCore(l)
	b.core.begin(b.group)
}

func (b *bench) wave() *wave { return &b.group.waves[0] }

var errEndless = errors.New("still running")

// finish runs the workgroup for a time slice, which is plenty.
func (b *bench) finish() error {
	state, err := b.core.runGroup(b.group)
	if state != stateEnded {
		return errEndless
	}
	return err
}

// place returns the dwords that a name in instructions.txt stands for.
func (b *bench) place(name string) []uint32 {
	w := b.wave()
	file, index, indexed := strings.Cut(strings.TrimSuffix(name, "]"), "[")
	at, _ := strconv.Atoi(index)
	reg, _ := strconv.Atoi(file[1:])
	dword := func(bytes []byte) []uint32 { return []uint32{binary.LittleEndian.Uint32(bytes[at:])} }
	switch {
	case file == "mem":
		return dword(b.data)
	case file == "lds":
		return dword(b.group.lds)
	case file == "scc":
		return []uint32{bit(w.scc)}
	case file == "mode":
		return w.hwreg[regMode:][:1]
	case file == "m0":
		return w.s[asm.M0:][:1]
	case file == "vcc":
		return w.s[asm.VCC:][:w.lanes/32]
	case file == "exec":
		return w.s[asm.Exec:][:w.lanes/32]
	case file[0] == 's':
		return w.s[reg:][:1]
	case file[0] == 'a':
		reg += w.firstAccum
	}
	if indexed {
		return w.v[reg][at:][:1]
	}
	return w.v[reg][:w.lanes]
}

// eachSetting calls f with the place of each NAME=VALUE, and what it should hold.
func (b *bench) eachSetting(t *testing.T, settings string, f func(name string, place, value []uint32)) {
	for setting := range strings.FieldsSeq(settings) {
		name, text, _ := strings.Cut(setting, "=")
		n, err := strconv.ParseInt(text, 0, 64)
		if strings.Contains(text, ".") {
			var x float64
			x, err = strconv.ParseFloat(text, 32)
			n = int64(math.Float32bits(float32(x)))
		}
		if err != nil {
			t.Fatal(err)
		}
		place := b.place(name)
		value := slices.Repeat([]uint32{uint32(n)}, len(place))
		if len(value) == 2 { // a lane mask
			value[1] = uint32(n >> 32)
		}
		f(name, place, value)
	}
}

// set applies each NAME=VALUE before a program runs.
func (b *bench) set(t *testing.T, settings string) {
	b.eachSetting(t, settings, func(name string, place, value []uint32) {
		copy(place, value)
		if name == "scc" {
			b.wave().scc = value[0] != 0
		}
	})
}

// expect checks each NAME=VALUE after a program has run.
func (b *bench) expect(t *testing.T, program, settings string) {
	t.Helper()
	b.eachSetting(t, settings, func(name string, got, want []uint32) {
		if !slices.Equal(got, want) {
			t.Errorf("%s: %s = %#x, want %#x", program, name, slices.Compact(slices.Clone(got)), want[0])
		}
	})
}

func TestInstructions(t *testing.T) { runPrograms(t, "isa/instructions.txt") }

func runPrograms(t *testing.T, file string) {
	for line := range strings.Lines(string(testenv.Testdata(t, file))) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		targets, rest, _ := strings.Cut(line, ":")
		parts := strings.Split(rest, " | ")
		for target := range strings.FieldsSeq(targets) {
			target, ecc := strings.CutSuffix(target, "+ecc")
			b := snippet(t, target, parts[1], func(d *Dispatch) { d.SRAMECC = ecc })
			b.set(t, parts[0])
			if err := b.finish(); err != nil {
				t.Errorf("%s: %s: %v", target, parts[1], err)
				continue
			}
			b.expect(t, target+": "+parts[1], parts[2])
		}
	}
}

func TestLDSStoresFarPastTheEnd(t *testing.T) {
	const (
		masked   = "v_mov_b32 v1, 0; ds_store_b32 v1, v1; v_mov_b32 v2, 1.0; ds_store_b32 v2, v2; ds_load_b32 v3, v1"
		negative = "v_mov_b32 v1, -4; ds_store_b32 v1, v1"
	)
	lenient := func(d *Dispatch) { d.LenientLDS = true }
	wantViolation(t, snippet(t, "gfx1100", masked).finish(), LDSOutOfRange)
	wantViolation(t, snippet(t, "gfx1100", negative, lenient).finish(), LDSOutOfRange)

	b := snippet(t, "gfx1100", masked, lenient)
	if err := b.finish(); err != nil {
		t.Fatal(err)
	}
	b.expect(t, masked, "v3=0")
}

func TestLDSLoadsPastTheEnd(t *testing.T) {
	const (
		load  = "v_mov_b32 v1, 1016; ds_store_b32 v1, v1; ds_load_b128 v[2:5], v1; ds_load_b32 v6, v1 offset:8"
		store = "v_mov_b32 v1, 1016; ds_store_b32 v1, v1 offset:8"
	)
	lenient := func(d *Dispatch) { d.LenientLDS = true }
	wantViolation(t, snippet(t, "gfx1100", load).finish(), LDSOutOfRange)
	wantViolation(t, snippet(t, "gfx1100", store, lenient).finish(), LDSOutOfRange)

	b := snippet(t, "gfx1100", load, lenient)
	if err := b.finish(); err != nil {
		t.Fatal(err)
	}
	b.expect(t, load, "v2=1016 v4=0 v5=0 v6=0")
}
