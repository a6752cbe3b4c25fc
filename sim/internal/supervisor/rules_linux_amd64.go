package supervisor

import "golang.org/x/sys/unix"

// legacyPathCalls holds the calls that newer architectures lack.
var legacyPathCalls = map[int]pathCall{
	unix.SYS_OPEN:     {action: openFile, arg: 1},
	unix.SYS_STAT:     {action: statFile, arg: 1},
	unix.SYS_LSTAT:    {action: statFile, arg: 1},
	unix.SYS_ACCESS:   {action: accessFile, arg: 1},
	unix.SYS_READLINK: {action: readLink, arg: 1},
}
