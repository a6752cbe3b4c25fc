//go:build oracle

package ptrace

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/internal/testutil/freebsdtest"
)

func TestOracleFreeBSDHeaders(t *testing.T) {
	facts := freebsdtest.Facts{
		Headers: []string{"sys/types.h", "sys/ptrace.h", "sys/syscall.h", "sys/ioccom.h", "sys/mman.h", "sys/wait.h", "errno.h", "fcntl.h", "signal.h", "unistd.h"},
		False:   "SIGSTOP == 19", // as on Linux
	}
	for name, value := range map[string]int64{
		"PT_CONTINUE": ptContinue, "PT_DETACH": ptDetach, "PT_IO": ptIO, "PT_LWPINFO": ptLWPInfo, "PT_SYSCALL": ptSyscall,
		"PT_FOLLOW_FORK": ptFollowFork, "PT_SET_EVENT_MASK": ptSetEventMask, "PT_GET_SC_ARGS": ptGetSCArgs, "PT_GET_SC_RET": ptGetSCRet,
		"PIOD_READ_D": piodReadD, "PL_EVENT_NONE": 0,
		"PL_FLAG_SCE": plFlagSCE, "PL_FLAG_SCX": plFlagSCX, "PL_FLAG_EXEC": plFlagExec, "PL_FLAG_SI": plFlagSI,
		"PL_FLAG_FORKED": plFlagForked, "PL_FLAG_CHILD": plFlagChild,
		"SIGTRAP": sigTrap, "SIGKILL": sigKill, "SIGSTOP": sigStop,
		"_WSTATUS(0xffff)": statusMask, "_WSTOPPED": statusStopped, "WSTOPSIG(0x117f)": 0x11, "WEXITSTATUS(0x300)": 3,
		"MAP_ANON": mapAnon, "CLOSE_RANGE_CLOEXEC": capture.CloseRangeCloexec,
		"F_DUPFD": fDupFD, "F_DUP2FD": fDup2FD, "F_DUPFD_CLOEXEC": fDupFDCloexec, "F_DUP2FD_CLOEXEC": fDup2FDCloexec,
		"ERESTART": eRestart, "EJUSTRETURN": eJustReturn,
		"IOC_VOID": iocVoid, "IOC_OUT": iocOut, "IOC_IN": iocIn,
		"SYS_open": sysOpen, "SYS_close": sysClose, "SYS_dup": sysDup, "SYS_ioctl": sysIoctl, "SYS_dup2": sysDup2,
		"SYS_fcntl": sysFcntl, "SYS_mmap": sysMmap, "SYS_openat": sysOpenat, "SYS_close_range": sysCloseRange,
	} {
		facts.True = append(facts.True, fmt.Sprintf("%s == %d", name, value))
	}
	var (
		info lwpInfo
		ret  scRet
		desc ioDesc
	)
	for name, value := range map[string]uintptr{
		"sizeof(struct ptrace_lwpinfo)":                    unsafe.Sizeof(info),
		"offsetof(struct ptrace_lwpinfo, pl_lwpid)":        unsafe.Offsetof(info.tid),
		"offsetof(struct ptrace_lwpinfo, pl_event)":        unsafe.Offsetof(info.event),
		"offsetof(struct ptrace_lwpinfo, pl_flags)":        unsafe.Offsetof(info.flags),
		"offsetof(struct ptrace_lwpinfo, pl_child_pid)":    unsafe.Offsetof(info.childPID),
		"offsetof(struct ptrace_lwpinfo, pl_syscall_code)": unsafe.Offsetof(info.syscall),
		"sizeof(struct ptrace_sc_ret)":                     unsafe.Sizeof(ret),
		"offsetof(struct ptrace_sc_ret, sr_retval)":        unsafe.Offsetof(ret.values),
		"offsetof(struct ptrace_sc_ret, sr_error)":         unsafe.Offsetof(ret.errno),
		"sizeof(syscallarg_t)":                             unsafe.Sizeof(ret.values[0]),
		"sizeof(struct ptrace_io_desc)":                    unsafe.Sizeof(desc),
		"offsetof(struct ptrace_io_desc, piod_op)":         unsafe.Offsetof(desc.op),
		"offsetof(struct ptrace_io_desc, piod_offs)":       unsafe.Offsetof(desc.remote),
		"offsetof(struct ptrace_io_desc, piod_addr)":       unsafe.Offsetof(desc.local),
		"offsetof(struct ptrace_io_desc, piod_len)":        unsafe.Offsetof(desc.size),
	} {
		facts.True = append(facts.True, fmt.Sprintf("%s == %d", name, value))
	}
	facts.Check(t)
}
