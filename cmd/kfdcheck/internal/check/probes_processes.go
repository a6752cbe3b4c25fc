package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd"
)

// heldBytes is the device memory that the step "hold" allocates.
const heldBytes = 16 << 20

// steps are what a probe can have another process do. They are probes that
// keep what they make, until the process ends.
var steps = []*probe{
	{name: stepHold, call: "CREATE_QUEUE", run: func(r *rig) (err error) {
		r.held, err = r.newBench()
		if err == nil {
			_, err = r.gpu.Alloc(heldBytes, kfd.Device)
		}
		return err
	}},
	{name: stepKernel, call: "CREATE_QUEUE", run: func(r *rig) error { return r.held.increment() }},
}

const (
	stepHold   = "hold-a-queue"   // makes a queue, and allocates heldBytes
	stepKernel = "use-the-queue"  // runs a kernel on that queue
	stepExec   = "start-over-now" // replaces the program by exec
)

// An other is a second process on the GPU.
type other interface {
	do(ctx context.Context, req request) (Result, error)
	kill()
	// retire has it release what it holds, and end.
	retire()
}

// A stepError is the failure of a step, as the other process saw it.
type stepError struct{ *Failure }

func (e stepError) Error() string { return "in another process: " + e.Failure.Error }

// startOther returns another process, which ends with the probe.
func (r *rig) startOther() (other, error) {
	var o other = &realOther{workers{target: r.target, trace: r.trace, patience: r.target.Limit}}
	if r.simulated != nil {
		d, err := simhook.ProcessOf(r.driver).Spawn()
		if err != nil {
			return nil, err
		}
		o = &simulatedOther{workerOn(r.target, d)}
	}
	r.later(func() error { o.retire(); return nil })
	return o, nil
}

// ask has another process take steps, with the probe's features.
func (r *rig) ask(o other, steps ...string) error {
	for _, step := range steps {
		res, err := o.do(r.ctx, request{Name: step, Features: r.features})
		switch {
		case err != nil:
			return err
		case res.Status == Fail:
			return stepError{res.Failure}
		case res.Status != Pass:
			return errors.Join(fmt.Errorf("another process did not finish the step %s", step), r.ctx.Err())
		}
	}
	return nil
}

// A realOther is a child, like the probes' own process.
type realOther struct{ workers }

func (o *realOther) do(ctx context.Context, req request) (Result, error) {
	return o.execute(ctx, &probe{name: req.Name}, req)
}

func (o *realOther) kill() {
	_ = o.child.cmd.Process.Kill() // it may just have died
	o.retire()
}

// A simulatedOther is a second client of the simulator in this process.
type simulatedOther struct{ *worker }

func (o *simulatedOther) do(ctx context.Context, req request) (Result, error) {
	if req.Name != stepExec {
		res, _, err := o.run(ctx, req)
		return res, err
	}
	d, err := simhook.ProcessOf(o.calls).Exec()
	o.stopThread()
	o.worker = workerOn(o.target, d)
	return Result{Status: Pass}, err
}

func (o *simulatedOther) kill() {
	o.kept = nil
	o.stopThread()
	simhook.ProcessOf(o.calls).Kill()
}

func (o *simulatedOther) retire() {
	o.release()
	o.kill()
}

// probeKill watches the GPU's free memory, which the driver gives back only
// after it has destroyed the dead process's queues.
func probeKill(r *rig) error {
	if err := r.acquire(); err != nil {
		return err
	}
	before, err := r.availableMemory()
	if err != nil {
		return err
	}
	o, err := r.startOther()
	if err != nil {
		return err
	}
	if err := r.ask(o, stepHold); err != nil {
		return err
	}
	during, err := r.availableMemory()
	if err != nil {
		return err
	}
	if during+heldBytes/2 > before {
		return skip("another process's memory does not show in AVAILABLE_MEMORY, as when the GPU is in use")
	}
	o.kill()
	patience := r.queueConfig().StartTimeout
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		time.Sleep(pause)
		after, err := r.availableMemory()
		if err != nil || after >= during+heldBytes/2 {
			return err
		}
		if time.Since(start) > patience || r.ctx.Err() != nil {
			return fmt.Errorf("the driver still holds a killed process's %d MiB: %d MiB were free before it started, and %d MiB are now", heldBytes>>20, before>>20, after>>20)
		}
	}
}

func probeExec(r *rig) error {
	o, err := r.startOther()
	if err != nil {
		return err
	}
	if err := r.ask(o, stepHold, stepExec); err != nil {
		return err
	}
	if err := r.ask(o, stepHold, stepKernel); err != nil {
		return fmt.Errorf("after exec, %w", err)
	}
	return nil
}

// probeProcesses has two processes take turns, while each keeps its queue.
func probeProcesses(r *rig) error {
	b, err := r.newBench()
	if err != nil {
		return err
	}
	o, err := r.startOther()
	if err != nil {
		return err
	}
	if err := r.ask(o, stepHold, stepKernel); err != nil {
		return err
	}
	if err := b.increment(); err != nil {
		return err
	}
	if err := r.ask(o, stepKernel); err != nil {
		return err
	}
	o.retire()
	if err := b.increment(); err != nil {
		return fmt.Errorf("after the other process had ended: %w", err)
	}
	return nil
}
