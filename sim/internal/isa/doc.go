// Package isa interprets the machine code of AMD's compute GPUs: Vega, CDNA
// (gfx908 to gfx950), and RDNA1 to RDNA4.
//
// [Run] executes one kernel dispatch. It is given what the command processor
// would hand to the shader engines, and never sees an ELF file or metadata.
//
// # The files
//
//   - asm: The decoder. sets.go gives each processor its instruction set; layout.go
//     places the fields; opcodes.txt gives each opcode's name and operands.
//   - asm/gen: Writes opcodes.txt, by having llvm-mc disassemble every opcode with a
//     different register in each field
//   - matrix, matrix.go: The matrix product and the transposing loads, with their lane
//     layouts as tables in layouts.go and transpose.go
//   - fp: Float formats and rounding
//   - launch.go, run.go, group.go: The descriptor, scheduling, and the initial state of
//     a wave
//   - core.go, block.go: Compiles straight-line code to closures that each run a whole
//     wave, and keeps them while the code is unchanged
//   - lanes.go, *_amd64.*, hostcpu: Hot loops in Go and in AVX2. The build tag purego
//     leaves the assembly out.
//   - scalar.go, vector*.go, crosslane.go: Arithmetic. An operation is defined once:
//     the families' other names for it, and its packed, dual-issue and scalar-float
//     forms, map to that.
//   - access.go, buffer*.go, memory.go, atomic.go, lds.go, vmem.go, smem.go: Memory
//     instructions, whose meaning is read from the parts of their names
//   - control.go, trap.go: Branches, barriers, hardware registers, messages and traps
//   - check*.go, taint*.go: The sanitizer's checks, which are compiled into the
//     closures only when it is on
//
// # How a dispatch runs
//
//   - Workgroups start in order, but for a shuffle within every 16, on all cores. At
//     most 64 are resident: fewer if the scratch pool is small, and all that the GPU
//     holds on a queue with global wave sync. Resident waves take turns, so one may
//     spin on another or on the host.
//   - Registers that the ABI leaves undefined, LDS and scratch hold garbage at the
//     start of every workgroup.
//   - Scratch addresses come from the queue's fields alone, highest slot first.
//   - Global atomics are atomics of the host. On memory that the simulator reaches only
//     by copying, such as another process's own pages, they exclude other waves but not
//     the CPU.
//   - A trap or an exception does what the kernel's first-level handler does, and then
//     runs the process's own handler. With none, s_trap is stepped over, and an illegal
//     instruction or an address outside the apertures halts the wave.
//
// # Buffers
//
// Buffer addressing, range checks and formats follow AMD's manuals. Out of range, a
// load gives 0 and a store is dropped, with no violation. With SRAM ECC, a d16 load on
// GFX9 clears the other half of its register. These rules do not come from the manuals:
//
//   - GFX9 counts the scalar offset in a raw buffer's range, as RDNA does.
//   - gfx942 and later, and RDNA3 and later, swizzle and add the lane's number in fewer
//     cases, as AMD's own emulator does.
//   - Formatted accesses treat missing channels, a store's selectors and rounding as
//     buffer_format.go and format.go say. No outside program checks that.
package isa
