package main

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	// backlog is far more than a command that has ended can have left on its way here.
	backlog = 8 << 20
	// readerPatience is how long an outlet that was hurried waits for each write.
	readerPatience = 2 * time.Second
)

// An outlet is standard output or error, whose reader may stall. A write waits
// for the reader, until a signal asks kfdvm to end. From then on writes pile up
// in a backlog, so that the guest's last message, which is behind them, is heard.
type outlet struct {
	w io.Writer

	mu      sync.Mutex // guards the rest
	changed sync.Cond
	queue   [][]byte // the first is being written
	size    int      // of the queue, in bytes
	allowed int      // the size up to which a write does not wait
	moved   time.Time
	err     error
}

func newOutlet(w io.Writer) *outlet {
	o := &outlet{w: w}
	o.changed.L = &o.mu
	return o
}

func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return 0, o.err
	}
	o.queue = append(o.queue, bytes.Clone(p))
	o.size += len(p)
	if len(o.queue) == 1 {
		go o.pump()
	}
	for o.size > o.allowed {
		o.changed.Wait()
	}
	if o.err != nil {
		return 0, o.err
	}
	return len(p), nil
}

// pump writes until the queue is empty.
func (o *outlet) pump() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		data := o.queue[0]
		o.mu.Unlock()
		_, err := o.w.Write(data)
		o.mu.Lock()
		o.queue[0] = nil
		o.queue, o.size, o.moved = o.queue[1:], o.size-len(data), time.Now()
		if err != nil {
			o.queue, o.size, o.err = nil, 0, err
		}
		o.changed.Broadcast()
	}
}

// hurry makes room for another backlog.
func (o *outlet) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.allowed = o.size + backlog
	o.changed.Broadcast()
}

// drain waits for the backlog while the reader keeps reading. It reports whether
// the reader has had all of it.
func (o *outlet) drain() bool {
	const interval = 10 * time.Millisecond
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size == 0 {
		return true
	}
	for o.moved = time.Now(); o.size > 0 && time.Since(o.moved) < readerPatience; {
		o.mu.Unlock()
		time.Sleep(interval)
		o.mu.Lock()
	}
	return o.size == 0 && o.err == nil
}

// outlets are kfdvm's two streams. If they lead to one file, they are one outlet.
type outlets struct{ stdout, stderr *outlet }

func (o outlets) hurry() {
	o.stdout.hurry()
	o.stderr.hurry()
}

func (o outlets) drain() bool {
	whole := o.stdout.drain()
	if o.stderr == o.stdout {
		return whole
	}
	return o.stderr.drain() && whole
}
