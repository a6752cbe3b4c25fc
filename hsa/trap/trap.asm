// The second-level trap handler. The kernel's own handler, which saves and
// restores waves, jumps here for a trap or an exception, with:
//
//   ttmp[0:1]  the wave's PC in bits 47:0, and above it the s_trap number
//   ttmp12     the wave's STATUS (gfx12: STATE_PRIV), to put back on return
//
// ttmp2, ttmp3, ttmp14 and ttmp15 are ours. The rest belong to the wave.
//
// A debug trap is stepped over, since there is no debugger. For anything else
// the handler records the PC, interrupts the host with the queue's doorbell id
// and a set of causes, which KFD passes to the runtime as a queue error, and
// halts the wave.
//
// Where KFD passes nothing on, fallback.asm builds this with BY_SIGNAL. The causes
// then go to the queue's inactive signal, as in ROCr's first handler. The handler
// finds that by the table of queues, whose address it gets in ttmp[14:15]. ROCr's
// also sends an interrupt, where ours leaves the host to look. On gfx10.3, which has
// no scalar store, ROCr's only halts the wave.

.set GFX, .amdgcn.gfx_generation_number
.ifndef BY_SIGNAL
  .set BY_SIGNAL, 0
.endif

// The interrupt's data: the doorbell id, and above it one bit for each of
// KFD's EC_QUEUE_WAVE_* codes.
.set DOORBELL_MASK,   0x3ff
.set CAUSE_ABORT,     1 << 10
.set CAUSE_TRAP,      1 << 11
.set CAUSE_MATH,      1 << 12
.set CAUSE_ILLEGAL,   1 << 13
.set CAUSE_MEMORY,    1 << 14
.set CAUSE_APERTURE,  1 << 15

// Where the PC goes, from the handler's first byte. trap.go has the same figure.
.set RECORD_OFFSET, 4096

// Offsets in amd_queue_t and amd_signal_t.
.set INACTIVE_SIGNAL, 0xc0
.set SIGNAL_VALUE,    8

// Numbers of s_trap, from LLVM's AMDGPUUsage.
.set TRAP_ABORT, 2
.set TRAP_DEBUG, 3

.if GFX < 12
  .set TRAP_NUMBER_FIELD, 8 << 16 | 16  // s_bfe's width and offset, in ttmp1
  .set HALT_BIT,          13
  // Bits of TRAPSTS.
  .set MEMVIOL_BIT,       8
  .set ILLEGAL_BIT,       11
  .set XNACK_ERROR_BIT,   28
.else
  .set TRAP_NUMBER_FIELD, 4 << 16 | 28
  .set HALT_BIT,          14
  // Bits of EXCP_FLAG_PRIV.
  .set MEMVIOL_BIT,       4
  .set ILLEGAL_BIT,       6
  .set XNACK_ERROR_BIT,   12
.endif
.set MATH_FLAGS, 0x7f
.set NO_VGPRS_BIT, 24  // of STATUS, from gfx11 on

// Adds a cause to ttmp14 if SCC is set.
.macro cause_if cause
  s_cselect_b32 ttmp3, \cause, 0
  s_or_b32 ttmp14, ttmp14, ttmp3
.endm

.macro wait_for_message
  .if GFX < 12
    s_waitcnt lgkmcnt(0)
  .else
    s_wait_kmcnt 0
  .endif
.endm

// Waits for every ALU result. gfx12 leaves some of that to the program, and more
// if the kernel has chosen expert scheduling.
.macro settle
  .if GFX >= 12
    s_wait_alu 0
  .endif
.endm

// On gfx12, once a vector instruction has read a scalar register, a scalar one may
// miss a later write to that register. Eight ds_nop end this for either wave size,
// as in LLVM's AMDGPUWaitSGPRHazards and the kernel's handler.
.macro forget_scalar_reads
  .if GFX >= 12
    .rept 8
      ds_nop
    .endr
  .endif
.endm

// Stores ttmp[0:1] at the address in ttmp[2:3], and waits until it is there. gfx9
// takes a scalar store, as in ROCr's handler for PC sampling. Later GPUs have
// none, so one lane does it, once no load can still land in its registers.
.macro store_pair
  .if GFX == 9
    s_store_dwordx2 ttmp[0:1], ttmp[2:3], 0 glc
    s_waitcnt lgkmcnt(0)
    s_dcache_wb
    s_waitcnt lgkmcnt(0)
  .else
    .if GFX < 12
      s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
    .else
      s_wait_idle  // a store at system scope may overlap no other access
    .endif
    s_mov_b64 exec, 1
    settle
    v_mov_b32 v0, ttmp0
    v_mov_b32 v1, ttmp1
    v_mov_b32 v2, 0
    forget_scalar_reads
    settle
    .if GFX < 12
      global_store_dwordx2 v2, v[0:1], ttmp[2:3] glc slc
      s_waitcnt_vscnt null, 0
    .else
      global_store_b64 v2, v[0:1], ttmp[2:3] scope:SCOPE_SYS
      s_wait_storecnt 0
    .endif
  .endif
.endm

.text
entry:
.if BY_SIGNAL
  // Only after a debug trap does the wave need its own registers again.
  s_bfe_u32 ttmp2, ttmp1, TRAP_NUMBER_FIELD
  s_cmp_eq_u32 ttmp2, TRAP_DEBUG
  s_cbranch_scc1 step_over
  s_waitcnt lgkmcnt(0)  // so that no load of the wave's lands in them later
  s_mov_b64 s[0:1], ttmp[14:15]
.endif
  // Exceptions. A bad address is an aperture violation, unless a failed page
  // translation explains it.
.if GFX < 12
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS)
.else
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_PRIV)
.endif
  s_bitcmp1_b32 ttmp2, MEMVIOL_BIT
  s_cselect_b32 ttmp14, CAUSE_APERTURE, 0
  s_bitcmp1_b32 ttmp2, XNACK_ERROR_BIT
  s_cselect_b32 ttmp14, CAUSE_MEMORY, ttmp14
  s_bitcmp1_b32 ttmp2, ILLEGAL_BIT
  cause_if CAUSE_ILLEGAL

  // Arithmetic flags are always collected, and count only where enabled.
.if GFX < 12
  s_getreg_b32 ttmp3, hwreg(HW_REG_MODE)
  s_lshr_b32 ttmp3, ttmp3, 12  // EXCP_EN
.else
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_USER)
  s_getreg_b32 ttmp3, hwreg(HW_REG_TRAP_CTRL)
.endif
  s_and_b32 ttmp3, ttmp3, MATH_FLAGS
  s_and_b32 ttmp3, ttmp3, ttmp2
  cause_if CAUSE_MATH

  // Traps.
  s_bfe_u32 ttmp15, ttmp1, TRAP_NUMBER_FIELD
  s_cmp_eq_u32 ttmp15, TRAP_ABORT
  cause_if CAUSE_ABORT
  s_cmp_lg_u32 ttmp14, 0
  s_cbranch_scc1 report
.if GFX >= 12
  s_cmp_eq_u32 ttmp15, 0  // entered for something that only a debugger wants
  s_cbranch_scc1 return
.endif
  s_mov_b32 ttmp14, CAUSE_TRAP
  s_cmp_lg_u32 ttmp15, TRAP_DEBUG
  s_cbranch_scc1 report
step_over:
  s_add_u32 ttmp0, ttmp0, 4
  s_addc_u32 ttmp1, ttmp1, 0
  s_branch return

report:
  // The wave will not run again, so M0, EXEC and vector registers need not be kept.
  //
  // A bad access leaves no record. It traps some instructions late, and the
  // kernel's handler warns that stores may fail after it.
  s_and_b32 ttmp2, ttmp14, CAUSE_MEMORY | CAUSE_APERTURE
  s_cbranch_scc1 tell_host
.if GFX >= 11
  s_getreg_b32 ttmp2, hwreg(HW_REG_STATUS)
  s_bitcmp1_b32 ttmp2, NO_VGPRS_BIT  // it gave them back just before its end
  s_cbranch_scc1 tell_host
.endif
  s_and_b32 ttmp1, ttmp1, 0xffff
  s_getpc_b64 ttmp[2:3]
record:
  s_add_u32 ttmp2, ttmp2, RECORD_OFFSET - (record - entry)
  s_addc_u32 ttmp3, ttmp3, 0
  store_pair

tell_host:
.if GFX < 11
  // The answer arrives in EXEC_LO, and clears its top bit.
  s_mov_b64 ttmp[2:3], exec
  s_mov_b32 exec_lo, 1 << 31
  s_sendmsg sendmsg(MSG_GET_DOORBELL)
await_doorbell:
  s_nop 7
  s_bitcmp1_b32 exec_lo, 31
  s_cbranch_scc1 await_doorbell
  s_and_b32 ttmp15, exec_lo, DOORBELL_MASK
  s_mov_b64 exec, ttmp[2:3]
.else
  s_sendmsg_rtn_b32 ttmp15, sendmsg(MSG_RTN_GET_DOORBELL)
  wait_for_message
  s_and_b32 ttmp15, ttmp15, DOORBELL_MASK
.endif
.if BY_SIGNAL
  // KFD itself reports a failed page translation, and with its address.
  s_and_b32 ttmp2, ttmp14, CAUSE_MEMORY
  s_cbranch_scc1 halt
  s_lshl_b32 ttmp15, ttmp15, 3
  s_load_dwordx2 s[2:3], s[0:1], ttmp15 glc
  wait_for_message
  s_cmp_eq_u64 s[2:3], 0  // not an AQL queue
  s_cbranch_scc1 halt
  s_load_dwordx2 s[0:1], s[2:3], INACTIVE_SIGNAL glc
  wait_for_message
  s_cmp_eq_u64 s[0:1], 0
  s_cbranch_scc1 halt
  s_add_u32 ttmp2, s0, SIGNAL_VALUE
  s_addc_u32 ttmp3, s1, 0
  s_mov_b32 ttmp0, 0  // the low half holds the firmware's codes
  s_mov_b32 ttmp1, ttmp14
  store_pair
.else
  s_or_b32 m0, ttmp14, ttmp15
  s_nop 0  // a message may not follow a write of M0 at once
  s_sendmsg sendmsg(MSG_INTERRUPT)
  wait_for_message
.endif

halt:
  // Return halted, so that the queue can still be preempted and destroyed. A
  // wave halted on an s_endpgm cannot be saved, so move it to a safe place.
  s_bitset1_b32 ttmp12, HALT_BIT
  s_getpc_b64 ttmp[0:1]
here:
  s_add_u32 ttmp0, ttmp0, halted - here
  s_addc_u32 ttmp1, ttmp1, 0

return:
  s_and_b32 ttmp1, ttmp1, 0xffff
.if GFX == 9
  // The kernel moved the replay state, IB_STS bits 20:15, to a register's top.
  .if .amdgcn.gfx_generation_minor < 4
    s_lshr_b32 ttmp2, ttmp11, 26
  .else
    s_lshr_b32 ttmp2, ttmp13, 26
  .endif
  s_lshl_b32 ttmp2, ttmp2, 15
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.elseif GFX == 10 && .amdgcn.gfx_generation_minor < 3
  // Here that is bits 21:15, from ttmp11's 30:24, and bit 25, from its 31.
  s_bfe_u32 ttmp2, ttmp11, 7 << 16 | 24
  s_lshl_b32 ttmp2, ttmp2, 15
  s_lshr_b32 ttmp3, ttmp11, 31
  s_lshl_b32 ttmp3, ttmp3, 25
  s_or_b32 ttmp2, ttmp2, ttmp3
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.endif
  // Only writing EXEC and VCC brings their "is zero" flags up to date.
  s_and_b64 exec, exec, exec
  s_and_b64 vcc, vcc, vcc
.if GFX < 12
  s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
.else
  // Leave out bit 2, BARRIER_COMPLETE, which may have been set meanwhile.
  s_setreg_b32 hwreg(HW_REG_STATE_PRIV, 0, 2), ttmp12
  s_lshr_b32 ttmp2, ttmp12, 3
  s_setreg_b32 hwreg(HW_REG_STATE_PRIV, 3, 29), ttmp2
.endif
  s_rfe_b64 ttmp[0:1]

halted:
  s_trap TRAP_ABORT
  s_branch halted

.if GFX >= 10
  // Instruction prefetch reads up to three lines of 128 bytes ahead.
  .rept 3 * 128 / 4
    s_code_end
  .endr
.endif
