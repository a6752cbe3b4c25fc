//go:build (linux || freebsd) && (amd64 || arm64)

package ptrace

import (
	"errors"
	"os"
	"syscall"
)

func wait4(pid, options int) (id int, ws syscall.WaitStatus, err error) {
	for {
		id, err = syscall.Wait4(pid, &ws, options, nil)
		if !errors.Is(err, syscall.EINTR) {
			return id, ws, os.NewSyscallError("wait4", err)
		}
	}
}
