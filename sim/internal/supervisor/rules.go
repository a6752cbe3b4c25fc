//go:build linux && (amd64 || arm64)

package supervisor

import (
	"maps"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/sim/internal/seccomp"
)

// An action is what a call does with its path.
type action int

const (
	openFile   action = iota // arg holds the flags
	openHow                  // arg points to a struct open_how
	statFile                 // arg points to a struct stat
	statxFile                // arg points to a struct statx
	accessFile               // arg holds the mode
	readLink                 // arg points to a buffer, whose size is next
	readAttributes
)

// A pathCall describes a system call that takes a path.
type pathCall struct {
	action action
	at     bool // the path is the second argument, after a directory
	arg    int  // the other argument that matters
	flags  int  // if not 0, the argument that may hold AT_EMPTY_PATH
}

// pathCalls holds the calls by number.
var pathCalls = func() map[int]pathCall {
	calls := map[int]pathCall{
		unix.SYS_OPENAT:     {action: openFile, at: true, arg: 2},
		unix.SYS_OPENAT2:    {action: openHow, at: true, arg: 2},
		unix.SYS_NEWFSTATAT: {action: statFile, at: true, arg: 2, flags: 3},
		unix.SYS_STATX:      {action: statxFile, at: true, arg: 4, flags: 2},
		unix.SYS_FACCESSAT:  {action: accessFile, at: true, arg: 2},
		unix.SYS_FACCESSAT2: {action: accessFile, at: true, arg: 2},
		unix.SYS_READLINKAT: {action: readLink, at: true, arg: 2},
		unix.SYS_GETXATTR:   {action: readAttributes},
		unix.SYS_LGETXATTR:  {action: readAttributes},
		unix.SYS_LISTXATTR:  {action: readAttributes},
		unix.SYS_LLISTXATTR: {action: readAttributes},
	}
	maps.Copy(calls, legacyPathCalls)
	return calls
}()

// The groups of ioctl requests, in bits 15 to 8.
const (
	groupMask = 0xff << 8
	groupKFD  = 'K' << 8
	groupDRM  = 'd' << 8
)

// rules returns the calls to intercept. None of them may be one that Go makes
// between fork and exec, when the runtime cannot be relied on to serve it.
//
// With fstat, open devices look like character devices too. That slows nearly
// every open file, but libdrm has no other way to tell two GPUs apart.
func rules(fstat bool) []seccomp.Rule {
	rules := []seccomp.Rule{
		{Number: unix.SYS_IOCTL, Arg: 1, Mask: groupMask, Value: groupKFD},
		{Number: unix.SYS_IOCTL, Arg: 1, Mask: groupMask, Value: groupDRM},
		{Number: unix.SYS_MMAP, Arg: 3, Mask: unix.MAP_SHARED | unix.MAP_ANONYMOUS, Value: unix.MAP_SHARED},
	}
	if fstat {
		rules = append(rules, seccomp.Rule{Number: unix.SYS_FSTAT})
	}
	for number, c := range pathCalls {
		rule := seccomp.Rule{Number: number}
		if c.flags != 0 && !fstat {
			rule.Arg, rule.Mask = c.flags, unix.AT_EMPTY_PATH
		}
		rules = append(rules, rule)
	}
	return rules
}
