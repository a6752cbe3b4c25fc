package check

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// workerEnv carries the [Target] to a child process.
const workerEnv = "GOKFD_CHECK_WORKER"

// hangGrace is how long after its limit a probe may still report for itself.
const hangGrace = time.Second

// Work serves [Run] and exits, if this process is a child of it. Otherwise it
// returns at once. A program that calls Run calls Work first.
func Work() {
	setting := os.Getenv(workerEnv)
	if setting == "" {
		return
	}
	var t Target
	err := json.Unmarshal([]byte(setting), &t)
	if err == nil {
		err = serve(t, os.Stdin, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A worker runs probes on one driver.
type worker struct {
	target    Target
	driver    ioctl.Driver     // for the probes
	calls     *callLog         // of that driver
	simulated *sim.Driver      // nil on a real driver
	port      *freebsd.Backend // nil on Linux
	seen      int              // violations already reported
}

func newWorker(t Target) (*worker, error) {
	d, simulated, err := t.open()
	if err != nil {
		return nil, err
	}
	if t.Trace != "" {
		f, err := os.OpenFile(t.Trace, os.O_WRONLY|os.O_APPEND, 0) // stays open until exit
		if err != nil {
			return nil, err
		}
		if d, err = recorder.New(d, f); err != nil {
			return nil, err
		}
	}
	// Recording here takes in the probes that do not use package kfd, which
	// must then not record a second time.
	if d, err = recorder.FromEnv(d); err != nil {
		return nil, err
	}
	if err := os.Unsetenv(recorder.Env); err != nil {
		return nil, err
	}
	calls := &callLog{Driver: d}
	return &worker{target: t, driver: calls, calls: calls, simulated: simulated, port: freebsd.Of(d)}, nil
}

// serve reads the names of probes and writes their results, until the input
// ends. That also happens when the supervisor dies.
func serve(t Target, in io.Reader, out io.Writer) error {
	w, err := newWorker(t)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	names := make(chan string)
	go func() {
		for s := bufio.NewScanner(in); s.Scan(); {
			names <- s.Text()
		}
		cancel()
		close(names)
	}()
	defer w.release()
	for name := range names {
		p := findProbe(name)
		if p == nil {
			return fmt.Errorf("there is no probe %q", name)
		}
		res, tidied := w.run(ctx, p)
		if ctx.Err() == nil { // or else nobody reads, and SIGPIPE would cut the tidying short
			err = json.NewEncoder(out).Encode(res)
		}
		select {
		case <-tidied:
		case <-time.After(t.Limit):
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// release frees what a probe that hung or crashed left in a kernel that won't.
func (w *worker) release() {
	if w.port != nil {
		defer time.AfterFunc(w.target.Limit, func() { os.Exit(1) }).Stop()
		_ = w.port.Release() // the probe's failure has been reported
	}
}

// run runs one probe. A failure is returned at once, since tidying up after
// it may hang too; tidied is closed when there is no more to wait for.
func (w *worker) run(ctx context.Context, p *probe) (res Result, tidied chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, w.target.Limit)
	defer cancel()
	hung := make(chan struct{})
	context.AfterFunc(ctx, func() { time.AfterFunc(hangGrace, func() { close(hung) }) })
	w.calls.reset()
	r := &rig{worker: w, ctx: ctx}
	done, tidied := make(chan Result, 1), make(chan struct{})
	start := time.Now()
	go func() {
		defer close(tidied)
		err := survive(func() error { return p.run(r) })
		if _, skipped := errors.AsType[skip](err); err == nil || skipped {
			if untidy := survive(r.tidy); untidy != nil {
				err = fmt.Errorf("release: %w", untidy)
			}
		}
		done <- w.judge(p, r, err)
		_ = survive(r.tidy) // only the first failure is of interest
	}()
	select {
	case res = <-done:
	case <-hung:
		res, tidied = w.fail(p, fmt.Errorf("%w after %v", errHung, w.target.Limit)), make(chan struct{})
		close(tidied)
	}
	res.Duration = time.Since(start)
	return res, tidied
}

var errHung = errors.New("the probe is still blocked")

// survive turns a panic in f, or a SIGBUS or SIGSEGV on mapped memory, into an error.
func survive(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch v := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("the CPU faulted (SIGBUS or SIGSEGV) at address %#x", v.Addr())
		default:
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	return f()
}

// judge makes a result of a probe that has returned.
func (w *worker) judge(p *probe, r *rig, err error) Result {
	if why, ok := errors.AsType[skip](err); ok {
		return Result{Status: Skip, Note: string(why)}
	}
	violations := w.newViolations()
	// Under -fault the driver itself breaks the rules, and the probes must
	// notice without the simulator's help, as they would have to on hardware.
	if err == nil && len(violations) > 0 && w.target.Fault == "" {
		err = errors.New("the simulator objected")
	}
	if err == nil {
		return Result{Status: Pass, Note: r.note, Defect: r.defect}
	}
	res := w.fail(p, err)
	res.Failure.Violations = violations
	return res
}

func (w *worker) newViolations() (list []string) {
	const most = 5
	if w.simulated == nil {
		return nil
	}
	all := w.simulated.Violations()
	for _, v := range all[w.seen:min(len(all), w.seen+most)] {
		list = append(list, v.String())
	}
	w.seen = len(all)
	return list
}

// fail explains err from the calls that were made.
func (w *worker) fail(p *probe, err error) Result {
	f := &Failure{Error: err.Error(), Expected: p.expect, Look: slices.Clone(p.look), Hint: kernelLogHint}
	if errors.Is(err, context.DeadlineExceeded) {
		f.Error = fmt.Sprintf("%s after %v: %v", timedOut, w.target.Limit, err)
	}
	c := w.calls.culprit(err, p.call)
	if c != nil {
		f.Call = c.describe()
		if look := servedBy[c.name]; look != nil && c.name != p.call {
			f.Look = slices.Clone(look) // it failed on the way to what it tests
		} else if look != nil && (c.err != nil || c.Unfinished) {
			f.Look = slices.Concat(look, slices.DeleteFunc(f.Look, func(s string) bool { return slices.Contains(look, s) }))
		}
	}
	res := Result{Status: Fail, Failure: f}
	if w.port == nil {
		f.Look = slices.DeleteFunc(f.Look, func(name string) bool { return strings.HasPrefix(name, "linux_") }) // linuxkpi's
		return res
	}
	if c != nil && freebsd.Explain(c.errno()) != "" {
		f.Hint = freebsd.Explain(c.errno()) + "; " + f.Hint
	}
	res.Defect = matchDefect(p.name, f)
	return res
}

const (
	timedOut      = "timed out"
	kernelLogHint = "the driver may have said more: see `dmesg | grep -iE 'kfd|amdgpu|drm'`"
)
