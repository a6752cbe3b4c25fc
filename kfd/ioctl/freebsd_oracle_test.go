//go:build oracle

package ioctl

import (
	"fmt"
	"testing"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/testutil/freebsdtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// TestOracleFreeBSDHeaders compiles the driver's headers against FreeBSD's own,
// which zig ships, and has the compiler confirm what gokfd sends there.
func TestOracleFreeBSDHeaders(t *testing.T) {
	freebsdtest.Facts{
		Headers: []string{"errno.h", "fcntl.h", "signal.h", "sys/mman.h", "sys/param.h", "sys/sysctl.h", "sys/user.h", "linux/kfd_ioctl.h", "drm/amdgpu_drm.h"},
		Include: headersOf(t, testenv.Linux7).uapi,
		True:    freebsdFacts(t),
		False:   fmt.Sprintf("AMDKFD_IOC_GET_VERSION == %#xU", uint32(AMDKFD_IOC_GET_VERSION)), // as on Linux
	}.Check(t)
	t.Logf("over %d requests and %d structs", len(requestNames), len(allStructs))
}

// freebsdFacts returns C expressions that must hold.
func freebsdFacts(t *testing.T) (facts []string) {
	for _, r := range requestNames {
		n, err := r.req.FreeBSD()
		if err != nil {
			t.Fatal(err)
		}
		facts = append(facts, fmt.Sprintf("%s == %#xU", r.name, n))
	}
	facts = append(facts, headersOf(t, testenv.Linux7).layoutFacts()...)
	for name, value := range map[string]freebsd.Errno{
		"O_RDWR": freebsd.O_RDWR, "O_CLOEXEC": freebsd.O_CLOEXEC, "INHERIT_NONE": freebsd.INHERIT_NONE,
		"PROT_NONE": freebsd.PROT_NONE, "PROT_READ": freebsd.PROT_READ, "PROT_WRITE": freebsd.PROT_WRITE,
		"MAP_SHARED": freebsd.MAP_SHARED, "MAP_PRIVATE": freebsd.MAP_PRIVATE, "MAP_FIXED": freebsd.MAP_FIXED,
		"MAP_ANON": freebsd.MAP_ANON, "MAP_NOCORE": freebsd.MAP_NOCORE, "SIG_BLOCK": freebsd.SIG_BLOCK, "SIG_SETMASK": freebsd.SIG_SETMASK,

		"CTL_MAXNAME": freebsd.CTL_MAXNAME, "CTL_SYSCTL": freebsd.CTL_SYSCTL, "CTL_SYSCTL_NAME": freebsd.CTL_SYSCTL_NAME,
		"CTL_SYSCTL_NAME2OID": freebsd.CTL_SYSCTL_NAME2OID, "CTL_SYSCTL_NEXTNOSKIP": freebsd.CTL_SYSCTL_NEXTNOSKIP,
		"CTL_KERN": freebsd.CTL_KERN, "KERN_PROC": freebsd.KERN_PROC, "KERN_PROC_PID": freebsd.KERN_PROC_PID, "SIGEMT": freebsd.SIGEMT,
		"sizeof(struct kinfo_proc)": freebsd.KinfoProcSize, "offsetof(struct kinfo_proc, ki_pid)": freebsd.KinfoPID,
		"offsetof(struct kinfo_proc, ki_comm)": freebsd.KinfoComm, "sizeof(((struct kinfo_proc *)0)->ki_comm)": freebsd.KinfoCommSize,

		"EPERM": freebsd.EPERM, "ENOENT": freebsd.ENOENT, "ESRCH": freebsd.ESRCH, "EINTR": freebsd.EINTR,
		"EIO": freebsd.EIO, "ENXIO": freebsd.ENXIO, "EBADF": freebsd.EBADF, "EDEADLK": freebsd.EDEADLK,
		"ENOMEM": freebsd.ENOMEM, "EACCES": freebsd.EACCES, "EFAULT": freebsd.EFAULT, "EBUSY": freebsd.EBUSY,
		"EEXIST": freebsd.EEXIST, "ENODEV": freebsd.ENODEV, "EISDIR": freebsd.EISDIR, "EINVAL": freebsd.EINVAL,
		"EMFILE": freebsd.EMFILE, "ENOTTY": freebsd.ENOTTY, "ENOSPC": freebsd.ENOSPC, "EAGAIN": freebsd.EAGAIN,
		"EOPNOTSUPP": freebsd.EOPNOTSUPP, "EADDRINUSE": freebsd.EADDRINUSE, "ETIMEDOUT": freebsd.ETIMEDOUT,
		"ECONNREFUSED": freebsd.ECONNREFUSED, "ENOSYS": freebsd.ENOSYS, "ECANCELED": freebsd.ECANCELED,
	} {
		facts = append(facts, fmt.Sprintf("%s == %d", name, value))
	}
	return facts
}
