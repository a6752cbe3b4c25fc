package isa

import (
	"strings"
	"testing"
)

// A checkCase is some code, and part of the one finding that it must draw, or
// nothing. s[0:1] points to 2048 written bytes, and then as many unwritten ones.
type checkCase struct {
	name, target, source, want string
}

func runCheckCases(t *testing.T, waves uint16, cases []checkCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			var texts []string
			for _, f := range findingsOf(t, c.target, c.source, waves) {
				texts = append(texts, f.Name+": "+f.Detail+"; "+f.Instruction+"; "+f.OtherRole+" "+f.Other.Instruction)
			}
			if len(texts) != int(bit(c.want != "")) || !strings.Contains(strings.Join(texts, ""), c.want) {
				t.Errorf("got %q, want %q", texts, c.want)
			}
		})
	}
}

func findingsOf(t *testing.T, target, source string, waves uint16) []Finding {
	known := make([]byte, 4096)
	markKnown(known[:2048])
	heard := new(collector)
	b := newBench(t, target, assemble(t, target, source+"; s_endpgm"), waves, func(d *Dispatch) {
		d.Sanitizer = heard
		d.Shadow = func(uint64) Shadow { return Shadow{Base: d.KernargAddr, Size: 4096, Known: known} }
	})
	if err := b.finish(); err != nil {
		t.Fatal(err)
	}
	return heard.findings
}

// ownDword points v1 at a dword of each work-item's own.
const ownDword = "v_lshlrev_b32 v1, 2, v0; "

func TestMissingWait(t *testing.T) {
	const (
		two9  = ownDword + "global_load_dword v2, v1, s[0:1]; global_load_dword v3, v1, s[0:1]; "
		two11 = ownDword + "global_load_b32 v2, v1, s[0:1]; global_load_b32 v3, v1, s[0:1]; "
		lds11 = ownDword + "ds_store_b32 v1, v0; ds_load_b32 v2, v1; "
		flat  = "v_mov_b32 v4, s0; v_mov_b32 v5, s1; flat_load_b32 v2, v[4:5]; "
		dma   = ownDword + "s_mov_b32 m0, 0; global_load_lds_dword v1, s[0:1]; "
		use2  = "v_mov_b32 v9, v2"
		use3  = "v_mov_b32 v9, v3"
	)
	var cases []checkCase
	for target, loads := range map[string]string{"gfx900": two9, "gfx90a": two9, "gfx1010": two9, "gfx1030": two9, "gfx1100": two11, "gfx1201": two11} {
		wait, counter := "s_waitcnt vmcnt(1); ", "vmcnt"
		if target == "gfx1201" {
			wait, counter = "s_wait_loadcnt 1; ", "loadcnt"
		}
		cases = append(cases,
			checkCase{target + " the older load", target, loads + wait + use2, ""},
			checkCase{target + " the newer load", target, loads + wait + use3, "missing-wait: v3 is read before a wait on " + counter},
		)
	}
	runCheckCases(t, 1, append(cases, []checkCase{
		{"one report", "gfx1100", two11 + use2 + "; " + use3, "v2 is read before a wait on vmcnt for its load; v_mov_b32; loaded by global_load_b32"},
		{"overwritten", "gfx1100", two11 + "v_mov_b32 v2, 0", "v2 is overwritten"},
		{"loaded twice", "gfx1100", two11 + "global_load_b32 v2, v1, s[0:1]", ""},
		{"loaded twice by two units", "gfx1100", lds11 + "global_load_b32 v2, v1, s[0:1]", "v2 is overwritten before a wait on lgkmcnt"},
		{"stored", "gfx1100", two11 + "global_store_b32 v1, v2, s[0:1]", "v2 is read"},
		{"the wrong counter", "gfx1100", lds11 + "s_waitcnt vmcnt(0); " + use2, "lgkmcnt"},
		{"CDNA counts stores", "gfx90a", two9 + "global_store_dword v1, v0, s[0:1]; s_waitcnt vmcnt(1); " + use3, ""},
		{"RDNA does not", "gfx1030", two9 + "global_store_dword v1, v0, s[0:1]; s_waitcnt vmcnt(1); " + use3, "v3 is read"},
		{"a counter's top bits", "gfx90a", two9 + "s_waitcnt vmcnt(16); " + use2, "v2 is read"},
		{"a full counter", "gfx90a", ownDword + "ds_read_b32 v2, v1; " + strings.Repeat("ds_read_b32 v3, v1; ", 15) + use2, ""},
		{"one short of full", "gfx90a", ownDword + "ds_read_b32 v2, v1; " + strings.Repeat("ds_read_b32 v3, v1; ", 14) + use2, "v2 is read"},
		{"scalar loads have no order", "gfx1100", "s_load_b32 s4, s[0:1]; s_load_b32 s5, s[0:1]; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4", "s4 is read"},
		{"LDS has, beside them", "gfx1100", lds11 + "s_load_b32 s4, s[0:1]; ds_load_b32 v3, v1; s_waitcnt lgkmcnt(1); " + use2, ""},
		{"RDNA4 parts the two", "gfx1201", "s_load_b32 s4, s[0:1]; s_wait_dscnt 0; s_mov_b32 s6, s4", "kmcnt"},
		{"both at once", "gfx1201", lds11 + "global_load_b32 v3, v1, s[0:1]; s_wait_loadcnt_dscnt 0x100; " + use2 + "; " + use3, "v3 is read"},
		{"a counter by name", "gfx1100", lds11 + "s_waitcnt_lgkmcnt null, 0; " + use2, ""},
		{"no wait for the ALU", "gfx1201", lds11 + "s_wait_alu 0; " + use2, "dscnt"},
		{"flat, to memory", "gfx1100", flat + "s_waitcnt vmcnt(0); " + use2, ""},
		{"flat, waited for as LDS", "gfx1100", flat + "s_waitcnt lgkmcnt(0); " + use2, "vmcnt"},
		{"a shuffle", "gfx1100", ownDword + "ds_bpermute_b32 v2, v1, v0; " + use2, "lgkmcnt"},
		{"an indexed register", "gfx1100", two11 + "s_mov_b32 m0, 3; v_movrels_b32 v9, v0", "v3 is read"},
		{"an accumulator", "gfx90a", ownDword + "global_load_dword a1, v1, s[0:1]; v_accvgpr_read_b32 v9, a1", "a1 is read"},
		{"an accumulator of a file apart", "gfx908", two9 + "v_accvgpr_write_b32 a2, v0; v_accvgpr_write_b32 a1, v3", "v3 is read"},
		{"the wave's number", "gfx1010", "s_get_waveid_in_workgroup s4; s_mov_b32 s6, s4", "s4 is read before a wait on lgkmcnt"},
		{"a scalar atomic", "gfx1010", "s_mov_b32 s4, 1; s_atomic_add s4, s[0:1], 0x0 glc; s_mov_b32 s6, s4", "s4 is read before a wait on lgkmcnt"},
		{"a load into LDS", "gfx942", dma + "ds_read_b32 v2, v1", "missing-wait: wave 0 reads byte 0 of LDS, which wave 0 has written with no wait on vmcnt"},
		{"a load into LDS, awaited", "gfx942", dma + "s_waitcnt vmcnt(0); ds_read_b32 v2, v1", ""},
	}...))
}

func TestLDSRace(t *testing.T) {
	const (
		setUp   = ownDword + "v_xor_b32 v2, 0x80, v1; v_mov_b32 v4, 0; " // v2 is a dword of the other wave
		write   = "ds_store_b32 v1, v0; "
		read    = "ds_load_b32 v3, v2; "
		barrier = "s_waitcnt lgkmcnt(0); s_barrier; "
		zero    = "ds_store_b32 v1, v4; " + barrier
		signal  = "s_wait_dscnt 0; s_barrier_signal -1; "
		end     = "s_nop 0"
	)
	runCheckCases(t, 2, []checkCase{
		{"write, read", "gfx1100", setUp + write + read + end, "lds-race: wave 0 writes byte 0 of LDS, which wave 1 has read with no barrier between; ds_store_b32; read by ds_load_b32"},
		{"write, barrier, read", "gfx1100", setUp + write + barrier + read + end, ""},
		{"read, write", "gfx1100", setUp + zero + read + write + end, "lds-race"},
		{"read, barrier, write", "gfx1100", setUp + zero + read + barrier + write + end, ""},
		{"many reads", "gfx1100", setUp + zero + read + strings.Repeat("ds_load_b32 v5, v1 offset:512; ", maxLoggedReads) + write + end, "lds-race"},
		{"two readers", "gfx1100", setUp + zero + "ds_load_b32 v3, v4; v_cmpx_eq_u32 0, v0; ds_store_b32 v4, v2", "which wave 1 has read"},
		{"two writes", "gfx1100", setUp + "ds_store_b32 v4, v0", "which wave 1 has written"},
		{"two writes of one value", "gfx1100", setUp + "ds_store_b32 v4, v4", ""},
		{"a wave's own bytes", "gfx1100", setUp + write + "ds_load_b32 v3, v1", ""},
		{"bytes of one dword", "gfx1100", "v_lshrrev_b32 v1, 5, v0; ds_store_b8 v1, v0", ""},
		{"and then the dword", "gfx1100", "v_lshrrev_b32 v1, 5, v0; ds_store_b8 v1, v0; v_mov_b32 v4, 0; ds_load_b32 v3, v4", "lds-race"},
		{"atomics", "gfx1100", setUp + zero + "ds_add_u32 v4, v0", ""},
		{"atomic, read", "gfx1100", setUp + zero + "ds_add_u32 v4, v0; ds_load_b32 v3, v4", "wave 0 updates byte 0"},
		{"write, atomic", "gfx1100", setUp + "ds_store_b32 v1, v4; ds_add_u32 v2, v0", "lds-race"},
		{"a loop of compare and swap", "gfx1100", setUp + zero + "ds_load_b32 v3, v4; s_waitcnt lgkmcnt(0); ds_cmpstore_b32 v4, v0, v3", ""},
		{"no wait before the barrier", "gfx1100", setUp + write + "s_barrier; " + read + end, "missing-wait: wave 1 reads byte 0 of LDS, which wave 0 has written with no wait on lgkmcnt before the barrier"},
		{"a split barrier", "gfx1201", setUp + write + signal + "s_barrier_wait -1; " + read + end, ""},
		{"a read within it", "gfx1201", setUp + write + signal + read + "s_barrier_wait -1", "lds-race"},
		{"a datum in LDS", "gfx1010", setUp + "ds_write_b32 v1, v0; ds_add_src2_u32 v1 offset:32", "which wave 1 has"},
		{"a wave that has ended", "gfx1100", setUp + write + "v_cmp_gt_u32 vcc_lo, 32, v0; s_cbranch_vccz 2; s_barrier; s_branch 1; s_endpgm; " + read + end, ""},
	})
}

func TestUninitialized(t *testing.T) {
	const (
		wait  = "s_waitcnt vmcnt(0) lgkmcnt(0); "
		load  = ownDword + "ds_load_b32 v2, v1; " + wait // v2 is tainted
		low   = ownDword + "ds_store_b16 v1, v0; ds_load_b32 v2, v1; " + wait
		store = "global_store_b32 v1, v3, s[0:1]"
		// The sum makes any tainted bit a mistake.
		use    = "v_add_nc_u32 v3, 1, v3; " + store
		result = "uninitialized: a result depends on byte 0 of LDS, which nothing wrote; global_store_b32; loaded by ds_load_b32"
		device = "depends on device memory that nothing wrote"
		load9  = ownDword + "ds_read_b32 v2, v1; " + wait
		clear9 = "v_mov_b32 v4, 0; "
	)
	runCheckCases(t, 1, []checkCase{
		{"stored", "gfx1100", load + "v_mov_b32 v3, v2; " + store, result},
		{"discarded", "gfx1100", load + "v_mul_f32 v3, v2, v2; v_mov_b32 v3, 1; " + store, ""},
		{"summed", "gfx1100", load + "v_add_f32 v3, 1.0, v2; " + store, result},
		{"a float times 0", "gfx1100", load + "v_mul_f32 v3, 0, v2; " + store, result},
		{"an integer times 0", "gfx1100", load + "v_mul_lo_u32 v3, 0, v2; " + use, ""},
		{"converted", "gfx1100", load + "v_cvt_i32_f32 v3, v2; " + store, result},
		{"accumulated", "gfx1100", load + "v_mov_b32 v3, v2; v_fmac_f32 v3, v0, v0; " + store, result},
		{"not selected", "gfx1100", load + "s_mov_b32 vcc_lo, -1; v_cndmask_b32 v3, v2, v0, vcc_lo; " + use, ""},
		{"selected", "gfx1100", load + "s_mov_b32 vcc_lo, -2; v_cndmask_b32 v3, v2, v0, vcc_lo; " + use, result},
		{"selecting", "gfx1100", load + "v_cmp_eq_u32 vcc_lo, 5, v2; v_cndmask_b32 v3, 7, v0, vcc_lo; " + use, result},
		{"in lanes that are off", "gfx1100", load + "s_mov_b32 exec_lo, 3; v_mov_b32 v2, 0; v_mov_b32 v3, v2; " + use, ""},
		{"in lanes that were off", "gfx1100", load + "s_mov_b32 exec_lo, 3; v_mov_b32 v2, 0; s_mov_b32 exec_lo, 7; v_mov_b32 v3, v2; " + use, result},
		{"masked off", "gfx1100", low + "v_add_nc_u32 v2, 9, v2; v_and_b32 v3, 0xffff, v2; " + use, ""},
		{"one bit left", "gfx1100", low + "v_and_b32 v3, 0x1ffff, v2; " + use, "byte 2 of LDS"},
		{"shifted out", "gfx1100", low + "v_lshlrev_b32 v3, 16, v2; " + use, ""},
		{"the sound half", "gfx1100", low + "v_pk_add_f16 v2, v2, v2; v_cvt_f32_f16 v3, v2; " + use, ""},
		{"padding", "gfx1100", low + "v_mov_b32 v3, v2; " + store, ""},
		{"padding, loaded again", "gfx1100", low + "v_mov_b32 v3, v2; " + store + "; global_load_b32 v3, v1, s[0:1]; " + wait + use, device},
		{"half of it loaded over", "gfx1100", load + "v_mov_b32 v3, v2; global_load_d16_b16 v3, v1, s[0:1]; " + wait + use, result},
		{"all of it", "gfx1100", load + "global_load_d16_b16 v2, v1, s[0:1]; global_load_d16_hi_b16 v2, v1, s[0:1]; " + wait + "v_mov_b32 v3, v2; " + use, ""},
		{"the other half of a pair", "gfx1100", load + "v_dual_mov_b32 v3, v0 :: v_dual_add_f32 v4, v2, v2; " + use, ""},
		{"an address", "gfx1100", load + "v_and_b32 v2, 4, v2; global_load_b32 v3, v2, s[0:1]", "an address depends"},
		{"a branch of lanes", "gfx1100", load + "v_cmp_lt_f32 vcc_lo, 0, v2; s_and_saveexec_b32 s4, vcc_lo", "a branch depends"},
		{"a branch that is settled", "gfx1100", load + "v_cmp_lt_f32 vcc_lo, 0, v2; s_and_b32 s4, vcc_lo, 0; s_and_saveexec_b32 s4, s4", ""},
		{"a branch of upper lanes", "gfx90a", load9 + "v_cmp_lt_f32 vcc, 0, v2; s_mov_b32 vcc_lo, 0; s_cbranch_vccz 0", "a branch depends"},
		{"a branch of the wave", "gfx1100", "s_load_b32 s4, s[0:1], 0x800; " + wait + "s_cmp_eq_u32 s4, 5; s_mov_b32 s5, 0; s_cbranch_scc1 0", "a branch " + device},
		{"a later comparison", "gfx1100", "s_load_b32 s4, s[0:1], 0x800; " + wait + "s_cmp_eq_u32 s4, 5; s_add_u32 s5, s0, 1; s_cbranch_scc1 0", ""},
		{"from another lane", "gfx1100", load + "v_writelane_b32 v2, s0, 3; v_readlane_b32 s4, v2, 4; v_mov_b32 v3, s4; " + use, result},
		{"from a sound lane", "gfx1100", load + "v_writelane_b32 v2, s0, 3; v_readlane_b32 s4, v2, 3; v_mov_b32 v3, s4; " + use, ""},
		{"shuffled", "gfx1100", load + "ds_bpermute_b32 v3, v1, v2; " + wait + use, result},
		{"through LDS", "gfx1100", load + "ds_store_b32 v1, v2 offset:512; ds_load_2addr_b32 v[2:3], v1 offset0:64 offset1:128; " + wait + use, "a result depends"},
		{"spilled", "gfx1100", load + "scratch_store_b32 off, v2, off offset:8; scratch_load_b32 v3, off, off offset:8; " + wait + use, result},
		{"spilled over", "gfx1100", load + "scratch_store_b32 off, v2, off offset:8; scratch_store_b32 off, v0, off offset:8; scratch_load_b32 v3, off, off offset:8; " + wait + use, ""},
		{"a matrix product", "gfx90a", load9 + "v_mfma_f32_4x4x1f32 v[4:7], v2, v0, 0; global_store_dword v1, v4, s[0:1]", "a result depends"},
		{"its other rows", "gfx90a", load9 + clear9 + "s_mov_b64 exec, 2; v_mov_b32 v4, v2; s_mov_b64 exec, -1; v_mfma_f32_4x4x1f32 v[4:7], v4, v0, 0; global_store_dword v1, v4, s[0:1]", ""},
		{"a product into a file apart", "gfx908", load9 + "v_mfma_f32_4x4x1f32 a[4:7], v2, v0, a[4:7]; v_accvgpr_read_b32 v3, a4; global_store_dword v1, v3, s[0:1]", "a result depends"},
		{"the same number in the other file", "gfx908", load9 + "v_accvgpr_write_b32 a3, v2; v_mov_b32 v3, 1; v_accvgpr_read_b32 v4, a3; global_store_dword v1, v3, s[0:1]", ""},
		{"mixed precision", "gfx900", load9 + "v_mad_mix_f32 v3, v2, v0, v0 op_sel_hi:[1,0,0]; global_store_dword v1, v3, s[0:1]", "a result depends"},
		{"a datum in LDS", "gfx900", ownDword + "ds_write_b32 v1, v0; ds_add_src2_u32 v1 offset:64; ds_read_b32 v3, v1; " + wait + "global_store_dword v1, v3, s[0:1]", "byte 256 of LDS"},
		{"a sound datum in LDS", "gfx900", ownDword + "ds_write_b32 v1, v0 offset:256; ds_write_src2_b32 v1 offset:64; ds_read_b32 v3, v1; " + wait + "global_store_dword v1, v3, s[0:1]", ""},
		{"device memory", "gfx1100", ownDword + "global_load_b32 v3, v1, s[0:1] offset:1924; " + wait + store, "a result " + device},
		{"written first", "gfx1100", ownDword + "global_store_b32 v1, v0, s[0:1] offset:2048; global_load_b32 v3, v1, s[0:1] offset:1924; " + wait + use, ""},
		{"a counter", "gfx1100", ownDword + "global_atomic_add_u32 v1, v0, s[0:1] offset:2048", "the result of an atomic " + device},
		{"a counter in LDS", "gfx1100", ownDword + "ds_add_u32 v1, v0; ds_load_b32 v3, v1; " + wait + store, "loaded by ds_add_u32"},
		{"a swap in LDS", "gfx1100", ownDword + "ds_storexchg_rtn_b32 v2, v1, v0; ds_load_b32 v3, v1; " + wait + use, ""},
	})
}
