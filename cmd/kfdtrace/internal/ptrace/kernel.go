package ptrace

import (
	"os/exec"

	"github.com/gokfd/gokfd/internal/capture"
)

// A kernel is one system's ptrace. One thread makes all the calls.
type kernel interface {
	// launch starts cmd, so that it and all that it starts stop at each system call.
	launch(cmd *exec.Cmd) (pid int, err error)
	// wait returns the next stop of any traced thread.
	wait() (stop, error)
	// read copies memory, within one page, from the process that has stopped.
	read(s stop, addr uint64, b []byte) error
	// resume lets a stopped thread go on, and delivers its signal.
	resume(s stop) error
	// release lets the processes that remain run on untraced.
	release() error
}

// A reason is why a thread has stopped.
type reason int

const (
	other     reason = iota // a signal, a birth, or a call that is not traced
	suspended               // by job control, until SIGCONT
	entering                // a traced call
	returning               // from any call
	executed                // a new program
	ended                   // the thread is gone, and is not to be resumed
)

// A stop is a thread that waits for the tracer.
type stop struct {
	reason   reason
	pid, tid int
	signal   int // to deliver, or 0

	call capture.Call // when entering
	args [6]uint64    // with an ioctl's request in the encoding of Linux

	result uint64 // when returning
	errno  string

	status int // when ended, as a shell gives it
}
