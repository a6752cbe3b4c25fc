package isa

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

// troubles returns programs that enter the trap handler, by their cause.
func troubles(t *testing.T, target string) map[string][]byte {
	return map[string][]byte{
		"s_trap 2":            assemble(t, target, "s_trap 2; s_endpgm"),
		"s_trap 7":            assemble(t, target, "s_trap 7; s_endpgm"),
		"illegal instruction": {0xff, 0xff, 0xff, 0xff},
		"aperture violation":  assemble(t, target, "s_mov_b32 s1, 0x12345678; s_load_dword s2, s[0:1], 0x0; s_endpgm"),
	}
}

func TestWithNoTrapHandler(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for cause, code := range troubles(t, target) {
			err := newBench(t, target, code, 1).finish()
			if strings.HasPrefix(cause, "s_trap") {
				if err != nil {
					t.Errorf("%s was not stepped over: %v", cause, err)
				}
			} else if h, ok := errors.AsType[*HaltError](err); !ok || h.Cause != cause || h.Reported {
				t.Errorf("got %v, want a silent halt after an %s", err, cause)
			}
		}
	})
}

func TestAFailureAfterAMissedAbortIsPlacedAtTheAbort(t *testing.T) {
	const (
		null   = "s_mov_b64 s[0:1], 0; s_load_dword s2, s[0:1], 0x0; s_endpgm"
		report = "s_sendmsg sendmsg(MSG_INTERRUPT); "
	)
	for code, blamed := range map[string]bool{"s_trap 2; " + null: true, "s_trap 7; " + null: false, "s_trap 2; " + report + null: false} {
		err := newBench(t, "gfx1100", assemble(t, "gfx1100", code), 1).finish()
		if _, ok := errors.AsType[*MemoryFault](err); !ok {
			t.Errorf("%s: got %v, want a memory fault", code, err)
		}
		if missed, ok := errors.AsType[*MissedAbortError](err); ok != blamed || ok && missed.Instruction != "s_trap" {
			t.Errorf("%s: got %v; the trap is to blame: %v", code, err, blamed)
		}
	}
}

// trapHandler returns the runtime's handler for a target.
func trapHandler(t testing.TB, target string) []byte {
	builtFor := map[string]string{"gfx900": "gfx90a", "gfx908": "gfx90a", "gfx950": "gfx942", "gfx1151": "gfx1100", "gfx1170": "gfx1100", "gfx1201": "gfx1200"}
	if other, ok := builtFor[target]; ok {
		target = other
	}
	code, err := os.ReadFile(filepath.Join(testenv.Root(t), "hsa", "trap", "trap-"+target+".bin"))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func (b *bench) installHandler(t testing.TB) (interrupts *[]uint32) {
	interrupts = new([]uint32)
	memory := make([]byte, 2*pageSize) // the handler records the wave's place in the second
	copy(memory, trapHandler(t, b.Target))
	b.TBA, b.DoorbellID = share(b.mem, memory), 0x2a5
	b.Interrupt = func(m0 uint32, _ HaltError) { *interrupts = append(*interrupts, m0) }
	return interrupts
}

func TestTrapHandlerReportsAndHalts(t *testing.T) {
	// KFD's EC_QUEUE_WAVE_* codes.
	codes := map[string]int{"s_trap 2": 1, "s_trap 7": 2, "illegal instruction": 4, "aperture violation": 6}
	eachTarget(t, func(t *testing.T, target string) {
		for cause, code := range troubles(t, target) {
			b := newBench(t, target, code, 1)
			interrupts := b.installHandler(t)
			err := b.finish()
			if h, ok := errors.AsType[*HaltError](err); !ok || h.Cause != cause || !h.Reported || h.PC-b.DescriptorAddr > 8 {
				t.Errorf("got %v, want a reported halt at the %s", err, cause)
			}
			if want := []uint32{0x2a5 | 1<<(9+codes[cause])}; !slices.Equal(*interrupts, want) {
				t.Errorf("%s: interrupts %#x, want %#x", cause, *interrupts, want)
			}
		}
	})
}

func TestDebugTrapKeepsState(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for _, scc := range []bool{false, true} {
			b := snippet(t, target, "s_trap 3; s_cselect_b32 s2, 1, 0")
			interrupts, w := b.installHandler(t), b.wave()
			w.scc = scc
			if err := b.finish(); err != nil || w.s[2] != bit(scc) || len(*interrupts) > 0 {
				t.Errorf("SCC %v came back as %d, with error %v and interrupts %x", scc, w.s[2], err, *interrupts)
			}
		}
	})
}

func TestMissingInstructionIsNamed(t *testing.T) {
	for target, line := range map[string]string{
		"gfx90a":  "buffer_store_lds_dword s[0:3], 0 lds",
		"gfx1030": "image_bvh_intersect_ray v[4:7], v[9:19], s[4:7]",
		"gfx1201": "image_load v0, v0, s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_1D",
	} {
		// The store before it happens, and the copy that is jumped over does no harm.
		b := snippet(t, target, "s_cbranch_execnz 3; "+line+"; s_nop 0; s_nop 0; s_mov_b32 s2, 5; "+line)
		err := b.finish()
		name, _, _ := strings.Cut(line, " ")
		if _, ok := errors.AsType[*UnimplementedError](err); !ok || !strings.Contains(err.Error(), name) || b.wave().s[2] != 5 {
			t.Errorf("%s: got %v with s2 = %d, want an error that names the second %s", target, err, b.wave().s[2], name)
		}
	}
}

func TestImagesAreOutOfScope(t *testing.T) {
	err := snippet(t, "gfx1030", "image_store v0, v0, s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_1D").finish()
	if err == nil || !strings.Contains(err.Error(), noImages) {
		t.Errorf("got %v, want an error that says %q", err, noImages)
	}
}

func TestMissingInstructionComesBeforeItsRegisters(t *testing.T) {
	eightRegisters := func(d *Dispatch) { d.Descriptor[48] &^= 63 }
	err := snippet(t, "gfx1201", "global_load_block v[100:131], v0, s[0:1]", eightRegisters).finish()
	if _, ok := errors.AsType[*UnimplementedError](err); !ok {
		t.Errorf("got %v, want the instruction to be called missing", err)
	}
	wantViolation(t, snippet(t, "gfx1201", "global_load_b32 v100, v0, s[0:1]", eightRegisters).finish(), RegisterOutOfRange)
}

func TestRunningOffTheCodeFaults(t *testing.T) {
	b := newBench(t, "gfx1100", assemble(t, "gfx1100", "s_nop 0"), 1)
	if f, ok := errors.AsType[*MemoryFault](b.finish()); !ok || f.Access != Fetch || f.Addr != b.DescriptorAddr+4 {
		t.Errorf("got %v, want a fault on fetching the second instruction", f)
	}
}

func TestBarriers(t *testing.T) {
	// The first wave ends at once; the others must not wait for it.
	const firstEnds = "v_readfirstlane_b32 s2, v0; s_cmp_eq_u32 s2, 0; s_cbranch_scc0 1; s_endpgm; "
	for target, barrier := range map[string]string{"gfx90a": "s_barrier", "gfx1201": "s_barrier_signal -1; s_barrier_wait -1"} {
		code := assemble(t, target, firstEnds+"v_mov_b32 v1, 0; v_mov_b32 v2, 1; ds_add_u32 v1, v2; "+barrier+"; ds_read_b32 v3, v1; s_endpgm")
		b := newBench(t, target, code, 4)
		clear(b.group.lds)
		if err := b.finish(); err != nil {
			t.Fatal(err)
		}
		for _, w := range b.group.waves[1:] {
			if w.v[3][0] != uint32(3*w.lanes) {
				t.Errorf("%s: wave %d passed the barrier when %d work-items had reached it", target, w.number, w.v[3][0])
			}
		}
	}
	wantViolation(t, newBench(t, "gfx1201", assemble(t, "gfx1201", "s_barrier_wait -1"), 2).finish(), BarrierDeadlock)
}

func TestUndefinedRegistersHoldGarbage(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		b := newBench(t, target, nil, 1)
		b.Descriptor[52] = 15 << 1 // padding after the two user registers that are enabled
		l, err := newLaunch(&b.Dispatch)
		if err != nil {
			t.Fatal(err)
		}
		newCore(l).begin(b.group)
		w := b.wave()
		undefined := slices.Concat(w.s[2:asm.FlatScratch], w.s[asm.VCC:asm.TTMP0], w.s[asm.M0:asm.Null], w.v[1][:], w.v[len(w.v)-1][:])
		if slices.Sort(undefined); undefined[0] == 0 || len(slices.Compact(slices.Clone(undefined))) < len(undefined)/2 {
			t.Errorf("undefined registers hold %x", undefined)
		}
	})
}

// The interpreter has no hazards, so this reads the handler. On gfx12 a scalar register
// that a vector instruction has read is unsafe to rewrite until eight ds_nop in a row.
func TestTrapHandlerEndsTheScalarReadHazard(t *testing.T) {
	set, err := asm.ForTarget("gfx1201")
	if err != nil {
		t.Fatal(err)
	}
	reads, nops, hazard := 0, 0, false
	for code := trapHandler(t, "gfx1201"); len(code) > 0; {
		in, err := set.Decode(code, true)
		if err != nil {
			t.Fatal(err)
		}
		code = code[in.Size:]
		nops++
		if in.Name != "ds_nop" {
			nops = 0
		}
		switch source := in.Args[asm.Src0]; {
		case strings.HasPrefix(in.Name, "v_") && source.File == asm.Scalar && source.Reg < sink:
			reads, hazard = reads+1, true
		case nops == 8:
			hazard = false
		case hazard && in.Args[asm.Dst].File == asm.Scalar:
			t.Fatalf("%s writes a scalar register while the hazard lasts", in.Name)
		}
	}
	if reads != 2 {
		t.Errorf("%d vector instructions read a scalar register, want the two that take the PC", reads)
	}
}
