// Package ptrace traces the KFD calls of a command, its threads and its
// children, on FreeBSD and on Linux, with no privileges.
//
// Each system supplies a [kernel]. FreeBSD's builds everywhere, but for its
// bare system calls, so that it is tested everywhere.
package ptrace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
)

const (
	// slowCall is how long a call runs before it is announced as unfinished.
	slowCall = 500 * time.Millisecond
	// backlog is how many events may wait for [Tracer.Next] before the command does.
	backlog = 1024
)

// A Tracer delivers the calls of a command.
type Tracer struct {
	process *os.Process
	start   time.Time

	events chan *capture.Event // closed when the command has ended
	ended  chan struct{}       // closed before events, once status and err are set
	status int
	err    error

	// The rest belongs to Next.
	assembler *capture.Assembler
	finished  bool
	slow      func(*trace.Record)
	ticker    *time.Ticker
	announced time.Duration // when the last slow call began
}

// Start starts cmd, traced from its first instruction. Its standard streams must
// be files or nil, since the tracer waits for it, and not [exec.Cmd.Wait].
//
// [Tracer.Next] passes slow each call, other than a wait, that has run for half
// a second: a process that hangs in the driver may never end.
func Start(cmd *exec.Cmd, slow func(*trace.Record)) (*Tracer, error) {
	k, err := newKernel()
	if err != nil {
		return nil, err
	}
	return start(k, cmd, slow)
}

func start(k kernel, cmd *exec.Cmd, slow func(*trace.Record)) (*Tracer, error) {
	t := &Tracer{
		start: time.Now(), events: make(chan *capture.Event, backlog), ended: make(chan struct{}),
		assembler: capture.NewAssembler(), slow: slow,
	}
	started := make(chan error)
	go func() {
		// Linux takes requests only from this thread, and lets the remaining
		// processes go when it ends. So it is never unlocked.
		runtime.LockOSThread()
		pid, err := k.launch(cmd)
		started <- err
		if err != nil {
			return
		}
		f := follower{
			kernel: k, start: t.start, events: t.events,
			entered: make(map[int]*capture.Event), refused: make(map[int]bool),
		}
		t.status, t.err = f.follow(pid)
		t.err = errors.Join(t.err, k.release())
		close(t.ended)
		close(t.events)
	}()
	err := <-started
	if err != nil {
		return nil, explain(err)
	}
	t.process, t.ticker = cmd.Process, time.NewTicker(slowCall/4)
	return t, nil
}

// explain adds advice to a refusal to trace. A file that may not be run gives EACCES.
func explain(err error) error {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EBUSY) {
		return fmt.Errorf("%w (%s may forbid ptrace, or a debugger holds the process; a gokfd program traces itself with GOKFD_TRACE=FILE)", err, restriction)
	}
	return err
}

// Header returns the header for a trace of the records.
func (*Tracer) Header() trace.Header {
	return trace.Header{Source: "ptrace", OS: runtime.GOOS, Arch: runtime.GOARCH}
}

// Next waits for the next call to return. Once the command has ended it delivers
// the calls that never returned, then [io.EOF]. It is not safe for concurrent use.
//
// A [trace.Lost] record names a process whose memory may not be read.
func (t *Tracer) Next() (*trace.Record, error) {
	for {
		r := t.assembler.Next()
		if r != nil {
			return r, nil
		}
		if t.finished {
			return nil, io.EOF
		}
		select {
		case e, running := <-t.events:
			switch {
			case !running:
				t.assembler.Finish()
				t.finished = true
			case e.Lost > 0: // not for the assembler, which would doubt the calls of other processes
				return &trace.Record{Call: trace.Lost, Time: e.Time, PID: e.PID, FD: -1, Lost: e.Lost}, nil
			default:
				t.assembler.Add(e)
			}
		case <-t.ticker.C:
			t.announceSlowCalls()
		}
	}
}

func (t *Tracer) announceSlowCalls() {
	if len(t.events) > 0 {
		return // they may have returned
	}
	for _, r := range t.assembler.Unfinished() {
		isWait := r.Request == ioctl.AMDKFD_IOC_WAIT_EVENTS
		if !isWait && r.Time > t.announced && time.Since(t.start)-r.Time >= slowCall {
			t.announced = r.Time
			t.slow(r)
		}
	}
}

// Signal sends the command a signal, unless it has ended. Any goroutine may call it.
func (t *Tracer) Signal(sig os.Signal) {
	select {
	case <-t.ended: // its id may be another's
	default:
		_ = t.process.Signal(sig) // it may just have exited
	}
}

// Wait drops the calls that remain, and returns the command's status as a shell
// gives it. Processes that outlive the command run on untraced.
func (t *Tracer) Wait() (status int, err error) {
	for range t.events {
		continue
	}
	return t.status, t.err
}

// Close releases the tracer, after [Tracer.Wait].
func (t *Tracer) Close() error {
	t.ticker.Stop()
	return nil
}
