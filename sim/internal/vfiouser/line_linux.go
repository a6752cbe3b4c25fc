package vfiouser

import (
	"os"
	"syscall"
	"time"
)

// A line signals an eventfd. The client may send any descriptor, such as a full
// pipe, so the writes are left to a goroutine that nothing waits for.
type line struct {
	file    *os.File
	pending chan struct{}
}

// newLine takes over a descriptor.
func newLine(fd int) *line {
	_ = syscall.SetNonblock(fd, true) // if it cannot be, only the goroutine waits
	l := &line{file: os.NewFile(uintptr(fd), "interrupt"), pending: make(chan struct{}, 1)}
	go l.deliver()
	return l
}

func (l *line) deliver() {
	defer l.file.Close()
	one := le.AppendUint64(nil, 1)
	for range l.pending {
		_, _ = l.file.Write(one) // a client that cannot be signalled has only itself to blame
	}
}

func (l *line) raise() {
	select {
	case l.pending <- struct{}{}:
	default: // one that is pending stands for both
	}
}

func (l *line) close() {
	_ = l.file.SetWriteDeadline(time.Now()) // for a write that is stuck, if the file has deadlines
	close(l.pending)
}
