package main

import (
	"errors"
	"io"
	"syscall"
)

// An output is standard output, which its reader may leave early. That is no
// failure: "rocminfo | grep -q gfx" must succeed under a shell's pipefail.
type output struct {
	w      io.Writer
	closed bool // the reader has left
}

func (o *output) Write(p []byte) (int, error) {
	if o.closed {
		return len(p), nil
	}
	n, err := o.w.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		o.closed = true
		return len(p), nil
	}
	return n, err
}
