//go:build linux && (amd64 || arm64)

package ebpf

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/internal/recorder"
)

// An eventHeader starts what the kernel sends as a call begins or returns. The
// ioctl's argument or the path follows it, then the array.
type eventHeader struct {
	time     uint64 // CLOCK_MONOTONIC
	lost     uint64 // events so far
	thread   uint64 // unique across namespaces
	tid, pid uint32
	call     capture.Call
	exit     uint32
	ret      int64
	args     [6]uint64
	dataLen  uint32
	arrayLen uint32
}

// The event's layout, for the programs.
const (
	atTime     = int16(unsafe.Offsetof(eventHeader{}.time))
	atLost     = int16(unsafe.Offsetof(eventHeader{}.lost))
	atThread   = int16(unsafe.Offsetof(eventHeader{}.thread))
	atIDs      = int16(unsafe.Offsetof(eventHeader{}.tid))
	atCall     = int16(unsafe.Offsetof(eventHeader{}.call))
	atExit     = int16(unsafe.Offsetof(eventHeader{}.exit))
	atRet      = int16(unsafe.Offsetof(eventHeader{}.ret))
	atArgs     = int16(unsafe.Offsetof(eventHeader{}.args))
	atDataLen  = int16(unsafe.Offsetof(eventHeader{}.dataLen))
	atArrayLen = int16(unsafe.Offsetof(eventHeader{}.arrayLen))
	atData     = int16(unsafe.Sizeof(eventHeader{}))

	maxEvent = uint32(atData) + recorder.MaxArgs + recorder.MaxArray
)

// The programs' stack, as offsets from the frame pointer.
const (
	stackTID  = -8 // struct bpf_pidns_info
	stackPID  = -4
	stackKey  = -16
	stackRegs = stackKey - regsSize
)

// Registers that helper calls preserve.
const (
	rContext = asm.R6
	rEvent   = asm.R7
	rDataLen = asm.R8
	rSpare   = asm.R9
)

// A target is the process to trace.
type target struct {
	nsDev, nsIno uint64 // its PID namespace
	pid          int32  // its id there, or -1 if it is in the map of tasks
}

// programs writes the kernel programs. They read no kernel structure but the
// saved registers, so they need no type information: a task is known by its
// address.
type programs struct {
	target
	tasks   *ebpf.Map // the set of traced tasks, besides the target's own
	scratch *ebpf.Map // room to build an event, for each CPU and program
	lost    *ebpf.Map // one counter
	events  *ebpf.Map
}

// label names the next instruction.
func label(name string) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(rContext, rContext).WithSymbol(name)}
}

// pointer sets dst to base + offset.
func pointer(dst, base asm.Register, offset int16) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(dst, base), asm.Add.Imm(dst, int32(offset))}
}

// program adds what all programs start and end with. The body jumps to "done".
func program(body ...asm.Instructions) asm.Instructions {
	return slices.Concat(
		asm.Instructions{asm.Mov.Reg(rContext, asm.R1)},
		slices.Concat(body...),
		asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol("done"), asm.Return()},
	)
}

// withKey stores R0 at stackKey, and calls a map helper with it.
func withKey(m *ebpf.Map, helper asm.BuiltinFunc) asm.Instructions {
	return slices.Concat(
		asm.Instructions{asm.StoreMem(asm.RFP, stackKey, asm.R0, asm.DWord), asm.LoadMapPtr(asm.R1, m.FD())},
		pointer(asm.R2, asm.RFP, stackKey),
		asm.Instructions{helper.Call()},
	)
}

// element points R0 to an element of an array map.
func element(m *ebpf.Map, index int32) asm.Instructions {
	return slices.Concat(
		asm.Instructions{asm.Mov.Imm(asm.R0, index)},
		withKey(m, asm.FnMapLookupElem),
		asm.Instructions{asm.JEq.Imm(asm.R0, 0, "done")},
	)
}

// countLoss counts a loss unless R0, a helper's result, is zero.
func (p *programs) countLoss() asm.Instructions {
	return slices.Concat(
		asm.Instructions{asm.JEq.Imm(asm.R0, 0, "done")},
		element(p.lost, 0),
		asm.Instructions{asm.Mov.Imm(asm.R1, 1), asm.StoreXAdd(asm.R0, asm.R1, asm.DWord)},
	)
}

// identify leaves the current task's ids on the stack, or zeros if it lives in
// another namespace than the target.
func (p *programs) identify() asm.Instructions {
	return slices.Concat(
		asm.Instructions{asm.LoadImm(asm.R1, int64(p.nsDev), asm.DWord), asm.LoadImm(asm.R2, int64(p.nsIno), asm.DWord)},
		pointer(asm.R3, asm.RFP, stackTID),
		asm.Instructions{asm.Mov.Imm(asm.R4, 8), asm.FnGetNsCurrentPidTgid.Call()},
	)
}

// onlyTraced ends the program unless the current task is traced.
func (p *programs) onlyTraced() asm.Instructions {
	return slices.Concat(
		p.identify(),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.RFP, stackPID, asm.Word),
			asm.JEq.Imm(asm.R0, p.pid, "traced"),
			asm.FnGetCurrentTask.Call(),
		},
		withKey(p.tasks, asm.FnMapLookupElem),
		asm.Instructions{asm.JEq.Imm(asm.R0, 0, "done")},
		label("traced"),
	)
}

// adoptChild traces the child of sched_process_fork(parent, child).
func (p *programs) adoptChild() asm.Instructions {
	return slices.Concat(
		pointer(asm.R3, asm.RFP, stackTID), // the value means nothing
		asm.Instructions{asm.Mov.Imm(asm.R4, int32(ebpf.UpdateAny)), asm.LoadMem(asm.R0, rContext, 8, asm.DWord)},
		withKey(p.tasks, asm.FnMapUpdateElem),
		p.countLoss(),
	)
}

// onFork traces the threads and children of a traced task.
func (p *programs) onFork() asm.Instructions { return program(p.onlyTraced(), p.adoptChild()) }

// onLaunch traces the children of one of our own threads.
func (p *programs) onLaunch(tid int) asm.Instructions {
	return program(
		p.identify(),
		asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, stackTID, asm.Word), asm.JNE.Imm(asm.R0, int32(tid), "done")},
		p.adoptChild(),
	)
}

// onTaskExit forgets a task, whose address the kernel will reuse.
func (p *programs) onTaskExit() asm.Instructions {
	return program(asm.Instructions{asm.FnGetCurrentTask.Call()}, withKey(p.tasks, asm.FnMapDeleteElem))
}

// onSyscall is the program for sys_enter(regs, number) if exit is 0, and for
// sys_exit(regs, result) if it is 1. Each sends all that it can see, because a
// call that seccomp passes to a supervisor has an exit and no entry.
func (p *programs) onSyscall(exit int32) asm.Instructions {
	return program(p.onlyTraced(), classify(), p.fillHeader(exit), readData(), p.send())
}

// classify reads the registers and leaves the call in rSpare.
func classify() asm.Instructions {
	insns := slices.Concat(
		pointer(asm.R1, asm.RFP, stackRegs),
		asm.Instructions{
			asm.Mov.Imm(asm.R2, regsSize),
			asm.LoadMem(asm.R3, rContext, 0, asm.DWord),
			asm.FnProbeReadKernel.Call(),
			asm.JNE.Imm(asm.R0, 0, "done"),
			asm.LoadMem(asm.R0, asm.RFP, stackRegs+regsNumber, asm.Word),
		},
	)
	calls := capture.LinuxCalls()
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		insns = append(insns, asm.Mov.Imm(rSpare, int32(calls[number])), asm.JEq.Imm(asm.R0, number, "classified"))
	}
	return slices.Concat(insns, asm.Instructions{asm.Ja.Label("done")}, label("classified"))
}

func (p *programs) fillHeader(exit int32) asm.Instructions {
	insns := slices.Concat(
		element(p.scratch, exit),
		asm.Instructions{asm.Mov.Reg(rEvent, asm.R0)},
		element(p.lost, 0),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord),
			asm.StoreMem(rEvent, atLost, asm.R0, asm.DWord),
			asm.FnKtimeGetNs.Call(),
			asm.StoreMem(rEvent, atTime, asm.R0, asm.DWord),
			asm.FnGetCurrentPidTgid.Call(),
			asm.StoreMem(rEvent, atThread, asm.R0, asm.DWord),
			asm.LoadMem(asm.R0, asm.RFP, stackTID, asm.DWord),
			asm.StoreMem(rEvent, atIDs, asm.R0, asm.DWord),
			asm.StoreMem(rEvent, atCall, rSpare, asm.Word),
			asm.StoreImm(rEvent, atExit, int64(exit), asm.Word),
			asm.LoadMem(asm.R0, rContext, 8, asm.DWord),
			asm.StoreMem(rEvent, atRet, asm.R0, asm.DWord),
			asm.Mov.Imm(rDataLen, 0),
		},
	)
	for i, at := range regsArgs {
		insns = append(insns,
			asm.LoadMem(asm.R0, asm.RFP, stackRegs+at, asm.DWord),
			asm.StoreMem(rEvent, atArgs+8*int16(i), asm.R0, asm.DWord))
	}
	return insns
}

func loadArg(dst asm.Register, i int16, size asm.Size) asm.Instruction {
	return asm.LoadMem(dst, rEvent, atArgs+8*i, size)
}

// readData drops the calls that cannot concern a GPU, and copies what the
// others point to. It leaves the array's length in rSpare, and ends at "send".
func readData() asm.Instructions {
	const devPrefix = '/' | 'd'<<8 | 'e'<<16 | 'v'<<24
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(asm.R0, rSpare),
			asm.Mov.Imm(rSpare, 0),
			asm.JEq.Imm(asm.R0, int32(capture.Ioctl), "ioctl"),
			asm.JEq.Imm(asm.R0, int32(capture.Mmap), "mmap"),
			asm.JEq.Imm(asm.R0, int32(capture.Fcntl), "fcntl"),
			loadArg(asm.R3, 0, asm.DWord),
			asm.JEq.Imm(asm.R0, int32(capture.Open), "open"),
			loadArg(asm.R3, 1, asm.DWord),
			asm.JNE.Imm(asm.R0, int32(capture.OpenAt), "send"),
		},
		label("open"),
		pointer(asm.R1, rEvent, atData),
		asm.Instructions{
			asm.Mov.Imm(asm.R2, capture.MaxPath),
			asm.FnProbeReadUserStr.Call(),
			asm.JSLE.Imm(asm.R0, 0, "done"),
			asm.LoadMem(asm.R0, rEvent, atData, asm.Word),
			asm.JNE.Imm(asm.R0, devPrefix, "done"),
			asm.Mov.Imm(rDataLen, capture.MaxPath),
			asm.Ja.Label("send"),

			loadArg(asm.R0, 3, asm.Word).WithSymbol("mmap"),
			asm.JSet.Imm(asm.R0, unix.MAP_ANONYMOUS, "done"),
			asm.Ja.Label("send"),

			loadArg(asm.R0, 1, asm.Word).WithSymbol("fcntl"),
			asm.JEq.Imm(asm.R0, unix.F_DUPFD, "send"),
			asm.JEq.Imm(asm.R0, unix.F_DUPFD_CLOEXEC, "send"),
			asm.Ja.Label("done"),
		},
		label("ioctl"),
		readArgument(),
		readArray(),
	)
}

// clamp limits a register, which also shows the verifier its range.
func clamp(r asm.Register, limit int32) asm.Instructions {
	skip := asm.Instruction{OpCode: asm.JLE.Op(asm.ImmSource), Dst: r, Constant: int64(limit), Offset: 1}
	return asm.Instructions{skip, asm.Mov.Imm(r, limit)}
}

// readArgument copies an ioctl's argument, whose size is in the request.
func readArgument() asm.Instructions {
	const groupShift, sizeShift, sizeMask = 8, 16, 0x3fff
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R0, rEvent, atArgs+8+groupShift/8, asm.Byte),
			asm.JEq.Imm(asm.R0, 'K', "gpu"),
			asm.JNE.Imm(asm.R0, 'd', "done"),
			loadArg(rDataLen, 1, asm.Word).WithSymbol("gpu"),
			asm.RSh.Imm(rDataLen, sizeShift),
			asm.And.Imm(rDataLen, sizeMask),
		},
		clamp(rDataLen, recorder.MaxArgs),
		pointer(asm.R1, rEvent, atData),
		asm.Instructions{
			asm.Mov.Reg(asm.R2, rDataLen),
			loadArg(asm.R3, 2, asm.DWord),
			asm.FnProbeReadUser.Call(),
			asm.JEq.Imm(asm.R0, 0, "array"),
			asm.Mov.Imm(rDataLen, 0),
			asm.Ja.Label("send"),
		},
	)
}

// readArray copies the array that the argument points to, if it is one of
// [recorder.Arrays].
func readArray() asm.Instructions {
	insns := asm.Instructions{loadArg(asm.R0, 1, asm.Word).WithSymbol("array")}
	for i, a := range recorder.Arrays {
		next := fmt.Sprint("array", i)
		insns = append(insns,
			asm.JNE.Imm32(asm.R0, int32(a.Request), next),
			asm.LoadMem(asm.R3, rEvent, atData+int16(a.Pointer), asm.DWord),
			asm.LoadMem(rSpare, rEvent, atData+int16(a.Count), asm.Word),
			asm.Mul.Imm(rSpare, int32(a.Bits)),
			asm.Ja.Label("copy"),
		)
		insns = append(insns, label(next)...)
	}
	return slices.Concat(insns,
		asm.Instructions{asm.Ja.Label("send"), asm.RSh.Imm(rSpare, 3).WithSymbol("copy")},
		clamp(rSpare, recorder.MaxArray),
		pointer(asm.R1, rEvent, atData),
		asm.Instructions{
			asm.Add.Reg(asm.R1, rDataLen),
			asm.Mov.Reg(asm.R2, rSpare),
			asm.FnProbeReadUser.Call(),
			asm.JEq.Imm(asm.R0, 0, "send"),
			asm.Mov.Imm(rSpare, 0),
		},
	)
}

func (p *programs) send() asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.StoreMem(rEvent, atDataLen, rDataLen, asm.Word).WithSymbol("send"),
			asm.StoreMem(rEvent, atArrayLen, rSpare, asm.Word),
			asm.LoadMapPtr(asm.R1, p.events.FD()),
			asm.Mov.Reg(asm.R2, rEvent),
		},
		pointer(asm.R3, rDataLen, atData),
		asm.Instructions{asm.Add.Reg(asm.R3, rSpare), asm.Mov.Imm(asm.R4, 0), asm.FnRingbufOutput.Call()},
		p.countLoss(),
	)
}
