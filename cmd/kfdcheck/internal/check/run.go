package check

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"runtime"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/internal/freebsd"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/topology"
)

// Options says what to run, and who hears of it.
type Options struct {
	Target
	Pattern   *regexp.Regexp // chooses probes by name; nil for all
	Rounds    int
	Observers []Observer
}

// An Observer follows a run. Starting must not return until what it wrote
// would outlive a kernel panic.
type Observer interface {
	Begin(*Report) error
	Starting(probe string, round int) error
	Finished(Result) error
	End(*Report) error
}

// Run climbs the ladder. An error means that there is no result, or that it
// could not be written.
func Run(ctx context.Context, o Options) (*Report, error) {
	d, simulated, err := o.open()
	if err != nil {
		return nil, err
	}
	if simulated != nil {
		defer simulated.Close()
	}
	// The first to open $GOKFD_TRACE empties it, which no child should.
	if _, err := recorder.FromEnv(d); err != nil {
		return nil, err
	}
	m := machine{port: freebsd.Of(d) != nil, features: feature.All}
	if m.port {
		m.features = feature.None
	}
	if m.features, err = feature.FromEnv(m.features); err != nil {
		return nil, err
	}
	gpu, noGPU := o.pickGPU(d)
	m.gpus, m.tested = gpu.among, gpu.GPU
	plan, err := o.plan(m)
	if err != nil {
		return nil, err
	}
	caps := d.Capabilities()
	report := &Report{Version: FormatVersion, Results: []Result{}, Setting: Setting{
		Simulated: caps.Simulated, Profile: o.Profile, Fault: o.Fault, Driver: caps.Name,
		Gokfd: cli.Version(), System: runtime.GOOS + "/" + runtime.GOARCH, Rounds: o.Rounds, Features: m.features.String(),
	}}
	switch diag, ok := errors.AsType[*topology.Diagnosis](noGPU); {
	case noGPU == nil:
		report.GPU = gpu.describe()
	case !ok:
		return nil, noGPU
	case !driverIsToBlame(d, diag):
		report.Status, report.Reason, plan = NoGPU, diag.Error(), nil
	}
	w := &workers{target: o.Target, trace: os.Getenv(recorder.Env), patience: o.Limit + hangGrace + startGrace}
	defer w.retire()
	c := climb{report: report, target: o.Target, machine: m, observers: o.Observers, execute: w.execute}
	return report, c.run(ctx, plan)
}

// A climb is one run in progress.
type climb struct {
	report    *Report
	target    Target
	machine   machine
	observers []Observer
	execute   func(context.Context, *probe, request) (Result, error)
	err       error // the first of an observer, or in starting a probe
}

// tell tells every observer, so that one whose output is gone costs the others
// nothing. It reports whether the run may go on.
func (c *climb) tell(f func(Observer) error) bool {
	for _, o := range c.observers {
		c.err = cmp.Or(c.err, f(o))
	}
	return c.err == nil
}

func (c *climb) run(ctx context.Context, plan []*probe) error {
	r := c.report
	c.tell(func(o Observer) error { return o.Begin(r) })
	for round := 1; round <= r.Rounds && len(plan) > 0 && r.Reason == ""; round++ {
		c.round(ctx, plan, round)
		if ctx.Err() != nil || c.err != nil {
			r.Reason = "interrupted"
		}
	}
	if r.Status != NoGPU {
		r.Status = Pass
		if r.count(Fail) > 0 || r.Reason != "" {
			r.Status = Fail
		}
		r.conclude(c.machine)
	}
	errs := []error{c.err}
	for _, o := range c.observers {
		if err := o.End(r); !errors.Is(c.err, err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// round climbs once. After a feature's probe has failed, the rest do without that
// feature, so that one defect costs one failure.
func (c *climb) round(ctx context.Context, plan []*probe, round int) {
	blockedBy := map[string]string{} // for each probe that cannot vouch for others, the failure behind it
	features := c.machine.features
	for _, p := range plan {
		if ctx.Err() != nil || c.err != nil {
			return
		}
		for _, need := range p.needs {
			blockedBy[p.name] = cmp.Or(blockedBy[p.name], blockedBy[need])
		}
		res := Result{Status: Skip, untried: true}
		switch risky := p.risks(c.machine); {
		case blockedBy[p.name] != "":
			res.Note = "needs " + blockedBy[p.name] + ", which failed"
		case risky && !c.target.allows(p):
			res.Note = "unsafe on this driver, so it runs only with -harmful"
		default:
			if !c.tell(func(o Observer) error { return o.Starting(p.name, round) }) {
				return
			}
			res, c.err = c.execute(ctx, p, request{Name: p.name, Features: features | p.lifts(), alone: risky || p.fresh})
			if c.err != nil {
				return
			}
		}
		res.Probe, res.Round = p.name, round
		if res.Status == Skip && p.mustPass {
			res.untried = true
		}
		if res.Status == Fail {
			blockedBy[p.name] = p.name
			features &^= p.feature
			if c.machine.features.Has(feature.Threads) && res.lacks() == feature.Threads {
				res.Failure.Hint = feature.Env + ` has "threads", which this driver does not bear: unset it, and run kfdcheck again`
			}
		}
		c.report.Results = append(c.report.Results, res)
		c.tell(func(o Observer) error { return o.Finished(res) })
	}
}
