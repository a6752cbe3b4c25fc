//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
)

func measure(f *os.File) screen {
	size, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ)
	switch {
	case err != nil:
		return screen{}
	case size.Col == 0 || size.Row == 0: // a serial line does not say
		return screen{columns: 80, rows: 24}
	}
	return screen{columns: int(size.Col), rows: max(int(size.Row), 2)}
}
