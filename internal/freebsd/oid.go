package freebsd

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// OIDs is a [Syscalls] that also has sysctl by number, which listing needs.
type OIDs interface {
	// SysctlOID is __sysctl: it passes in, and returns how much of out it filled.
	SysctlOID(oid []int32, in, out []byte) (n int, err Errno)
}

// Constants of sys/sysctl.h, and the places of two fields of struct kinfo_proc.
const (
	CTL_MAXNAME = 24

	CTL_SYSCTL            = 0
	CTL_SYSCTL_NAME       = 1
	CTL_SYSCTL_NAME2OID   = 3
	CTL_SYSCTL_NEXTNOSKIP = 7

	CTL_KERN      = 1
	KERN_PROC     = 14
	KERN_PROC_PID = 1

	KinfoProcSize = 1088
	KinfoPID      = 72
	KinfoComm     = 447
	KinfoCommSize = 20
)

// askForOID puts a question about the tree to the kernel, whose answer is an OID.
func askForOID(sys OIDs, question []int32, in []byte) ([]int32, Errno) {
	out := make([]byte, 4*CTL_MAXNAME)
	n, errno := sys.SysctlOID(question, in, out)
	if errno != 0 {
		return nil, errno
	}
	oid := make([]int32, n/4)
	for i := range oid {
		oid[i] = int32(binary.LittleEndian.Uint32(out[4*i:]))
	}
	return oid, 0
}

func oidOf(sys OIDs, name string) ([]int32, Errno) {
	return askForOID(sys, []int32{CTL_SYSCTL, CTL_SYSCTL_NAME2OID}, []byte(name))
}

// childrenOf names what a node holds, and reads none of it. It includes empty
// nodes, which sysctl(8) passes over. The list is short if the node goes away.
func childrenOf(sys OIDs, node []int32) (names []string) {
	for at := node; ; {
		next, errno := askForOID(sys, slices.Concat([]int32{CTL_SYSCTL, CTL_SYSCTL_NEXTNOSKIP}, at), nil)
		if errno != 0 || len(next) <= len(node) || !slices.Equal(next[:len(node)], node) {
			return names
		}
		at = next
		if len(at) > len(node)+1 {
			continue
		}
		out := make([]byte, 256)
		n, errno := sys.SysctlOID(slices.Concat([]int32{CTL_SYSCTL, CTL_SYSCTL_NAME}, at), nil, out)
		// The name of one that has just gone ends at its parent's.
		parts := strings.Split(cString(out[:n]), ".")
		if errno == 0 && len(parts) == len(at) {
			names = append(names, parts[len(node)])
		}
	}
}

// processOf returns the process that has a thread: kern.proc.pid takes the id of either.
func processOf(sys OIDs, tid int32) (pid int32, command string, err Errno) {
	out := make([]byte, KinfoProcSize)
	_, errno := sys.SysctlOID([]int32{CTL_KERN, KERN_PROC, KERN_PROC_PID, tid}, nil, out)
	return int32(binary.LittleEndian.Uint32(out[KinfoPID:])), cString(out[KinfoComm:][:KinfoCommSize]), errno
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}
