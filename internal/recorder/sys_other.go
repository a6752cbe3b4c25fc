//go:build !linux && !freebsd && !darwin

package recorder

import (
	"os"
	"syscall"
)

func errnoName(syscall.Errno) string { return "" }

func claim(f *os.File) error { return os.Truncate(f.Name(), 0) }
