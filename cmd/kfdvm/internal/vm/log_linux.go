package vm

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const (
	keptBytes  = 256 << 10
	shownLines = 100 // an oops, its panic, and what led to them
)

// A tail keeps the end of what one goroutine writes to it.
type tail struct {
	copy io.Writer // if not nil, gets all of it, in whole lines

	data    []byte
	pending []byte // the start of a line, for copy
}

func (t *tail) Write(p []byte) (int, error) {
	text := bytes.ReplaceAll(p, []byte("\r"), nil)
	t.data = append(t.data, text...)
	if len(t.data) > 2*keptBytes {
		t.data = slices.Clone(t.data[len(t.data)-keptBytes:])
	}
	if t.copy != nil {
		t.copyLines(text)
	}
	return len(p), nil
}

func (t *tail) copyLines(text []byte) {
	t.pending = append(t.pending, text...)
	end := bytes.LastIndexByte(t.pending, '\n') + 1
	if len(t.pending) > keptBytes {
		end = len(t.pending)
	}
	if end > 0 {
		_, _ = t.copy.Write(t.pending[:end]) // a log that nobody reads must not stop the guest
		t.pending = t.pending[end:]
	}
}

func (t *tail) String() string { return string(t.data) }

// excerpt returns the last lines of text under a heading, to follow an error's
// first line. For no text it returns nothing.
func excerpt(heading, text string) string {
	text = strings.TrimSpace(text)
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	return "\n" + heading + ":\n  " + strings.Join(lines[max(len(lines)-shownLines, 0):], "\n  ")
}

// panicReason returns why the kernel panicked, or "" if it did not.
func panicReason(log string) string {
	_, rest, _ := strings.Cut(log, "Kernel panic - not syncing: ")
	reason, _, _ := strings.Cut(rest, "\n")
	return reason
}
