package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/sim"
)

// workerEnv carries the [Target] to a child process.
const workerEnv = "GOKFD_CHECK_WORKER"

// execEnv tells a child that it owes the result of [stepExec].
const execEnv = "GOKFD_CHECK_AFTER_EXEC"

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

// A request asks a worker to run a probe, or to take a step.
type request struct {
	Name     string
	Features feature.Set
	alone    bool // it gets a process to itself
}

// A worker runs probes on one driver.
type worker struct {
	target    Target
	trace     string           // the value that GOKFD_TRACE had
	calls     *callLog         // the driver
	simulated *sim.Driver      // nil on a real driver
	port      *freebsd.Backend // nil on Linux
	seen      int              // violations already reported
	kept      *rig             // of the steps so far, or nil
	jobs      chan func()      // of the probes' thread, or nil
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
	w := workerOn(t, d)
	w.simulated, w.trace = simulated, os.Getenv(recorder.Env)
	if err := os.Unsetenv(recorder.Env); err != nil {
		return nil, err
	}
	return w, nil
}

func workerOn(t Target, d ioctl.Driver) *worker {
	return &worker{target: t, calls: &callLog{Driver: d}, port: freebsd.Of(d)}
}

// serve reads requests and writes their results, until the input
// ends. That also happens when the supervisor dies.
func serve(t Target, in io.Reader, out io.Writer) error {
	w, err := newWorker(t)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if os.Getenv(execEnv) != "" {
		if err := json.NewEncoder(out).Encode(Result{Status: Pass}); err != nil {
			return err
		}
	}
	requests := make(chan request)
	go func() {
		var req request
		for dec := json.NewDecoder(in); dec.Decode(&req) == nil; {
			requests <- req
		}
		cancel()
		close(requests)
	}()
	defer w.release()
	for req := range requests {
		if req.Name == stepExec {
			return w.exec()
		}
		res, tidied, err := w.run(ctx, req)
		if err != nil {
			return err
		}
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

// exec starts this program over, with all that the process holds. It returns
// only if that fails.
func (w *worker) exec() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args[:1], append(os.Environ(), execEnv+"=1", recorder.Env+"="+w.trace))
}

// release frees what the steps have kept, and what a probe that hung or crashed
// left in a kernel that won't.
func (w *worker) release() {
	defer time.AfterFunc(w.target.Limit, func() { os.Exit(1) }).Stop()
	if kept := w.kept; kept != nil {
		w.kept = nil
		tidied := make(chan error)
		w.onThread(func() { tidied <- survive(kept.tidy) })
		<-tidied // a failure is the matter of the probe teardown
	}
	if w.port != nil {
		_ = w.port.Release() // the probe's failure has been reported
	}
}

// onThread starts f on the thread of all probes. A driver that serves only one
// thread then fails the probes of threads, and not others by chance.
func (w *worker) onThread(f func()) {
	if w.jobs == nil {
		w.jobs = make(chan func(), 1)
		go func(jobs chan func()) {
			runtime.LockOSThread()
			for job := range jobs {
				job()
			}
		}(w.jobs)
	}
	w.jobs <- f
}

func (w *worker) stopThread() {
	if w.jobs != nil {
		close(w.jobs)
		w.jobs = nil
	}
}

// prepare finds what a request names, and the rig on which it is to run.
func (w *worker) prepare(req request) (*probe, *rig, error) {
	d, err := ioctl.WithFeatures(w.calls, req.Features.String())
	if err != nil {
		return nil, nil, err
	}
	r := &rig{worker: w, features: req.Features, driver: d}
	if p := findProbe(req.Name); p != nil {
		return p, r, nil
	}
	i := slices.IndexFunc(steps, func(p *probe) bool { return p.name == req.Name })
	if i < 0 {
		return nil, nil, fmt.Errorf("there is no probe %q", req.Name)
	}
	w.kept = cmp.Or(w.kept, r)
	return steps[i], w.kept, nil
}

// run runs one probe or step. A failure is returned at once, since tidying up after
// it may hang too; tidied is closed when there is no more to wait for.
func (w *worker) run(ctx context.Context, req request) (res Result, tidied chan struct{}, err error) {
	p, r, err := w.prepare(req)
	if err != nil {
		return Result{}, nil, err
	}
	tidy := r.tidy
	if r == w.kept {
		tidy = func() error { return nil }
	}
	ctx, cancel := context.WithTimeout(ctx, w.target.Limit)
	defer cancel()
	hung := make(chan struct{})
	context.AfterFunc(ctx, func() { time.AfterFunc(hangGrace, func() { close(hung) }) })
	w.calls.reset()
	r.ctx = ctx
	done, tidied := make(chan Result, 1), make(chan struct{})
	start := time.Now()
	finished := tidied
	w.onThread(func() {
		defer close(finished)
		err := survive(func() error { return p.run(r) })
		if _, skipped := errors.AsType[skip](err); err == nil || skipped {
			if untidy := survive(tidy); untidy != nil {
				err = fmt.Errorf("release: %w", untidy)
			}
		}
		done <- w.judge(p, r, err)
		_ = survive(tidy) // only the first failure is of interest
	})
	select {
	case res = <-done:
	case <-hung:
		res, tidied = w.fail(p, fmt.Errorf("%w after %v", errHung, w.target.Limit)), make(chan struct{})
		close(tidied)
	}
	res.Duration = time.Since(start)
	return res, tidied, nil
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
		return Result{Status: Skip, Note: string(why), Defect: r.defect}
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
	if step, ok := errors.AsType[stepError](err); ok {
		f.Call, f.Look = step.Call, slices.Concat(p.look, slices.DeleteFunc(step.Look, func(s string) bool { return slices.Contains(p.look, s) }))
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
