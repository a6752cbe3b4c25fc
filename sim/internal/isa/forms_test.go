package isa

import (
	"errors"
	"strings"
	"testing"
)

// Each line is assembled for a target that has it, and run on that and on one that does not.
func TestTargetsRefuseWhatTheyLack(t *testing.T) {
	const (
		illegal = ""
		address = "v_mov_b32 v2, s0; v_mov_b32 v3, s1; "
	)
	for _, c := range []struct{ has, lacks, source, violation string }{
		{"gfx906", "gfx900", "v_fmac_f32 v1, v2, v3", illegal},
		{"gfx906", "gfx90c", "v_dot4_i32_i8 v1, v2, v3, 0", illegal},
		{"gfx906", "gfx904", "v_xnor_b32 v1, v2, v3", illegal},
		{"gfx908", "gfx906", "v_accvgpr_write_b32 a0, 1", illegal},
		{"gfx908", "gfx906", "v_mfma_f32_4x4x1f32 a[0:3], v1, v2, a[0:3]", illegal},
		{"gfx90a", "gfx908", "v_accvgpr_mov_b32 a0, a1", illegal},
		{"gfx90a", "gfx908", "v_mfma_f64_4x4x4f64 a[0:1], v[2:3], v[2:3], a[0:1]", illegal},
		{"gfx90a", "gfx908", "v_pk_add_f32 v[2:3], v[2:3], v[2:3]", illegal},
		{"gfx90a", "gfx908", "v_mov_b32_dpp v1, v0 row_newbcast:1 row_mask:0xf bank_mask:0xf", illegal},
		{"gfx908", "gfx90a", "v_mov_b32 v1, 0; ds_add_src2_u32 v1", illegal},
		{"gfx1012", "gfx1010", "v_dot2_f32_f16 v1, v2, v3, 0", illegal},
		{"gfx1011", "gfx1013", "v_dot4c_i32_i8 v1, v2, v3", illegal},
		{"gfx1010", "gfx1030", "v_mad_f32 v1, v2, v3, v4", illegal},
		{"gfx1010", "gfx1030", "s_store_dword s2, s[0:1], 0x0", illegal},
		{"gfx1030", "gfx1010", address + "global_atomic_csub v1, v[2:3], v0, off glc", illegal},
		{"gfx90a", "gfx908", address + "global_atomic_add_f32 v1, v[2:3], v0, off glc", UnsafeForm},
		{"gfx90a", "gfx908", "v_mfma_f32_4x4x1f32 a[0:3], v1, v2, 1.0", UnsafeForm},
		{"gfx1030", "gfx1010", address + "flat_load_dword v1, v[2:3] offset:4", UnsafeForm},
		{"gfx1030", "gfx1010", address + "flat_atomic_add v[2:3], v0 offset:4", UnsafeForm},
	} {
		t.Run(c.lacks+" "+c.source, func(t *testing.T) {
			code := assemble(t, c.has, c.source+"; s_endpgm")
			if err := newBench(t, c.has, code, 1).finish(); err != nil {
				t.Errorf("on %s: %v", c.has, err)
			}
			err := newBench(t, c.lacks, code, 1).finish()
			if c.violation != illegal {
				wantViolation(t, err, c.violation)
			} else if h, ok := errors.AsType[*HaltError](err); !ok || h.Cause != illegalInstruction.String() {
				t.Errorf("got %v, want an illegal instruction", err)
			}
		})
	}
}

func TestOnlyUnifiedRegistersMove64BitsByDPP(t *testing.T) {
	code := assemble(t, "gfx90a", "v_ceil_f64_dpp v[2:3], v[4:5] row_newbcast:1 row_mask:0xf bank_mask:0xf; s_endpgm")
	code[5], code[6] = 0xe4, 0 // quad_perm:[0,1,2,3], a pattern that gfx906 has
	wantViolation(t, newBench(t, "gfx906", code, 1).finish(), UnsafeForm)
}

// Before gfx90a, the bit that moves a load's result to the other file means something else.
func TestMemoryDoesNotReachSeparateAccumulators(t *testing.T) {
	const load = "global_load_dword a2, v1, s[0:1]"
	for target, want := range map[string]string{"gfx90a": "a2=0x07060504 v2=0", "gfx908": "a2=0 v2=0x07060504"} {
		b := newBench(t, target, assemble(t, "gfx90a", load+"; s_endpgm"), 1)
		b.set(t, "v1=4 v2=0 a2=0")
		if err := b.finish(); err != nil {
			t.Fatal(err)
		}
		b.expect(t, target+": "+load, want)
	}
}

// Before gfx90a the descriptor counts registers in fours, and gfx908 has that many in each file.
func TestRegistersAreAllocatedInFours(t *testing.T) {
	twoGranules := func(d *Dispatch) { d.Descriptor[48] = d.Descriptor[48]&^63 | 1 }
	for target, line := range map[string]string{
		"gfx900": "v_mov_b32 vN, 0", "gfx908": "v_accvgpr_write_b32 aN, v7", "gfx1010/64": "v_mov_b32 vN, 0",
	} {
		if err := snippet(t, target, strings.Replace(line, "N", "7", 1), twoGranules).finish(); err != nil {
			t.Errorf("%s: %v", target, err)
		}
		wantViolation(t, snippet(t, target, strings.Replace(line, "N", "8", 1), twoGranules).finish(), RegisterOutOfRange)
	}
	wantViolation(t, snippet(t, "gfx908", "v_mov_b32 v8, 0", twoGranules).finish(), RegisterOutOfRange)
}

// The descriptor sets the bit for IEEE mode and clears that for clamping NaN.
func TestGFX117xIgnoresTheModesThatItLacks(t *testing.T) {
	const source = "v_mov_b32 v2, -1; v_add_f32 v2, v2, v2 clamp; v_mov_b32 v3, 0x7f800001; v_max_f32 v3, 1.0, v3"
	noClampBit := func(d *Dispatch) { d.Descriptor[50] &^= 1 << 5 }
	b := newBench(t, "gfx1170", assemble(t, "gfx1170", source+"; s_endpgm"), 1, noClampBit)
	if err := b.finish(); err != nil {
		t.Fatal(err)
	}
	b.expect(t, source, "v2=0 v3=1.0")
}

func TestGFX117xLacksWhatItDropped(t *testing.T) {
	b := newBench(t, "gfx1170", assemble(t, "gfx1151", "v_dot2acc_f32_f16 v1, v2, v3; s_endpgm"), 1)
	if err := b.finish(); err == nil || !strings.Contains(err.Error(), illegalInstruction.String()) {
		t.Errorf("got %v, want an illegal instruction", err)
	}
}
