package hostcall

import (
	"io"
	"runtime"

	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/internal/lifetime"
)

// A hold keeps the server's buffer and doorbell mapped while its goroutine touches
// them, since a runtime may close at any time. Only that goroutine uses it.
type hold struct {
	signals *signal.Pool
	release func()
}

// take ends the goroutine if the pool has stopped, even in the middle of a request.
func (h *hold) take() {
	var ok bool
	h.release, ok = lifetime.HoldPool(h.signals)
	if !ok {
		runtime.Goexit()
	}
}

// releaseDuringCalls keeps the caller's writers and functions, which may block, from
// holding up a Close.
func (h *hold) releaseDuringCalls(c Config) Config {
	c.Stdout, c.Stderr = releasingWriter{h, c.Stdout}, releasingWriter{h, c.Stderr}
	c.Malloc, c.Free = releasing(h, c.Malloc), releasing(h, c.Free)
	return c
}

func releasing[T any](h *hold, f func(uint64) T) func(uint64) T {
	if f == nil {
		return nil
	}
	return func(arg uint64) T {
		h.release()
		result := f(arg)
		h.take()
		return result
	}
}

type releasingWriter struct {
	hold *hold
	w    io.Writer
}

func (r releasingWriter) Write(text []byte) (int, error) {
	r.hold.release()
	n, err := r.w.Write(text)
	r.hold.take()
	return n, err
}
