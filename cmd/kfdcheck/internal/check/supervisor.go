package check

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/gokfd/gokfd/internal/openfd"
	"github.com/gokfd/gokfd/internal/recorder"
)

// workers runs probes in a child process, and replaces it when it is spoilt.
//
// One child serves for as long as all goes well, since the FreeBSD port never
// frees a process's record. Any failure ends it, since a GPU fault is permanent.
type workers struct {
	target Target
	trace  string // the value of GOKFD_TRACE
	// patience is how long a child may be silent. It reports its own hangs
	// sooner, unless all of it is frozen.
	patience time.Duration
	child    *child // nil until needed
}

// A child is a process that runs [Work].
type child struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	results  chan Result // closed once the process has been waited for
	stderr   headBuffer
}

func startChild(t Target, traceName string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	target, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self), results: make(chan Result, 1)}
	c.cmd.Env = append(os.Environ(), workerEnv+"="+string(target), recorder.Env+"="+traceName)
	c.cmd.Stderr = &c.stderr
	// To the child, a name such as /dev/stderr would mean one of its pipes.
	if trace := openfd.Find(traceName); trace != nil {
		defer trace.Close()
		c.cmd.ExtraFiles = []*os.File{trace}
		c.cmd.Env = append(c.cmd.Env, recorder.Env+"=/dev/fd/3")
	}
	if c.requests, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(c.results)
		for dec := json.NewDecoder(stdout); ; {
			var res Result
			if dec.Decode(&res) != nil {
				break
			}
			c.results <- res
		}
		_ = c.cmd.Wait() // ProcessState has the outcome
	}()
	return c, nil
}

// execute runs one probe. An error means that no child could be started.
func (w *workers) execute(ctx context.Context, p *probe, req request) (Result, error) {
	if req.alone {
		w.retire()
	}
	if w.child == nil {
		c, err := startChild(w.target, w.trace)
		if err != nil {
			return Result{}, fmt.Errorf("start a process for the probes: %w", err)
		}
		w.child = c
	}
	c, start := w.child, time.Now()
	lost := func(format string, args ...any) Result {
		return Result{Status: Fail, processLost: true, Duration: time.Since(start), Failure: &Failure{
			Error: fmt.Sprintf(format, args...), Expected: p.expect, Look: p.look, Hint: kernelLogHint,
		}}
	}
	_ = json.NewEncoder(c.requests).Encode(req) // if the child is dead, results says so

	var res Result
	select {
	case got, ok := <-c.results:
		if res = got; !ok {
			res = lost("the probe's process died (%v)%s", c.cmd.ProcessState, c.stderr.excerpt())
		}
	case <-time.After(w.patience):
		res = lost("the probe's process stopped answering, and was killed")
		_ = c.cmd.Process.Kill() // it may just have died
	case <-ctx.Done():
	}
	if ctx.Err() != nil && res.Status != Pass {
		res = Result{Status: Skip, Note: "interrupted", untried: true}
	}
	if res.Status == Fail || req.alone {
		w.retire()
	}
	return res, nil
}

// startGrace is the time that a child may take to start, on a busy machine.
const startGrace = 3 * time.Second

// retire asks the child to release what it holds and exit.
func (w *workers) retire() {
	c := w.child
	if c == nil {
		return
	}
	w.child = nil
	c.requests.Close()
	gone := make(chan struct{})
	go func() {
		for range c.results {
		}
		close(gone)
	}()
	select {
	case <-gone:
	case <-time.After(2*w.target.Limit + hangGrace): // one limit to tidy up, one to release
		// A thread that is stuck in the kernel may outlast this, so don't wait.
		_ = c.cmd.Process.Kill()
	}
}

// A headBuffer keeps the start of what is written to it, which is where a
// crash gives its cause.
type headBuffer struct {
	mu   sync.Mutex
	head bytes.Buffer
}

func (b *headBuffer) Write(p []byte) (int, error) {
	const size = 2048
	b.mu.Lock()
	defer b.mu.Unlock()
	b.head.Write(p[:min(len(p), size-b.head.Len())])
	return len(p), nil
}

func (b *headBuffer) excerpt() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.head.Len() == 0 {
		return ""
	}
	return ":\n" + strings.TrimSpace(b.head.String())
}
