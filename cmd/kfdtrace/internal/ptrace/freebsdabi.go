package ptrace

import (
	"structs"
	"unsafe"

	"github.com/gokfd/gokfd/internal/capture"
)

// FreeBSD's numbers and layouts, the same on amd64 and arm64. A test holds each
// to FreeBSD's headers.
const (
	// Requests, of sys/ptrace.h.
	ptContinue     = 7
	ptSetEventMask = 26
	ptDetach       = 11
	ptIO           = 12
	ptLWPInfo      = 13
	ptSyscall      = 22
	ptFollowFork   = 23
	ptGetSCArgs    = 27
	ptGetSCRet     = 28
	piodReadD      = 1
	whereItStopped = 1 // as the address at which to go on

	// Flags of lwpInfo.
	plFlagSCE    = 0x04
	plFlagSCX    = 0x08
	plFlagExec   = 0x10
	plFlagSI     = 0x20
	plFlagForked = 0x40
	plFlagChild  = 0x80

	sigTrap = 5
	sigKill = 9
	sigStop = 17

	// A wait status has the fatal signal in its low bits, or all ones for a stop.
	statusMask    = 0x7f
	statusStopped = 0x7f

	mapAnon = 0x1000

	// The commands of fcntl that duplicate a descriptor.
	fDupFD         = 0
	fDup2FD        = 10
	fDupFDCloexec  = 17
	fDup2FDCloexec = 18

	// What a call returns to the kernel alone, and a tracer sees.
	eRestart    = -1
	eJustReturn = -2

	// The directions of an ioctl, of sys/ioccom.h.
	iocVoid = 0x20000000
	iocOut  = 0x40000000
	iocIn   = 0x80000000
)

// The traced calls, of sys/syscall.h.
const (
	sysOpen       = 5
	sysClose      = 6
	sysDup        = 41
	sysIoctl      = 54
	sysDup2       = 90
	sysFcntl      = 92
	sysMmap       = 477
	sysOpenat     = 499
	sysCloseRange = 575
)

var freebsdTraced = map[uint32]capture.Call{
	sysIoctl: capture.Ioctl, sysMmap: capture.Mmap, sysOpen: capture.Open, sysOpenat: capture.OpenAt,
	sysClose: capture.Close, sysCloseRange: capture.CloseRange,
	sysDup: capture.Dup, sysDup2: capture.Dup, sysFcntl: capture.Fcntl,
}

// lwpInfo is struct ptrace_lwpinfo.
type lwpInfo struct {
	_        structs.HostLayout
	tid      int32
	event    int32 // not 0 while the thread has a stop to report
	flags    int32
	_        [8]uint32  // two sets of signals
	_        [10]uint64 // a siginfo
	_        [20]byte   // the thread's name
	childPID int32
	syscall  uint32
	_        uint32
}

// scRet is struct ptrace_sc_ret.
type scRet struct {
	_      structs.HostLayout
	values [2]uint64
	errno  int32
}

// ioDesc is struct ptrace_io_desc.
type ioDesc struct {
	_      structs.HostLayout
	op     int32
	remote uint64
	local  unsafe.Pointer
	size   uint64
}
