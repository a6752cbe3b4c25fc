package check

import (
	"cmp"
	"slices"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A Verdict says whether a program would work on the driver: one that, on a second
// thread, copies both ways, runs a kernel with LDS and scratch, and sleeps until it ends.
type Verdict struct {
	Runtime string  `json:"runtime"` // "gokfd", "ROCr" or "HIP"
	Outcome Outcome `json:"outcome"`
	// BlockedBy lists what stops it.
	BlockedBy []Blocker `json:"blocked_by,omitempty"`
	// Untried names the probes that it depends on, and that did not run.
	Untried []string `json:"untried,omitempty"`
}

// A Blocker is a probe whose result stops a runtime.
type Blocker struct {
	Probe  string `json:"probe"`
	Defect string `json:"known_defect,omitempty"`
}

// An Outcome is the gist of a [Verdict].
type Outcome string

// The outcomes.
const (
	WillRun Outcome = "will_run" // gokfd, with [Report.Earned] as its setting
	Blocked Outcome = "blocked"
	Unknown Outcome = "unknown"
)

// A stake is how much a runtime depends on what a probe tests.
type stake int

const (
	unused    stake = iota
	called          // it makes the call, and bears any answer
	optional        // it bears a refusal, but not a success that is none
	essential       // it bears no failure
)

// The runtimes, in the order of their stakes.
const (
	gokfd = iota
	rocr
	hip
)

var runtimes = [...]string{gokfd: "gokfd", rocr: "ROCr", hip: "HIP"}

// stakes has the probes that are not essential to all three. AMD's are those of
// ROCm 6.3.3 with its default settings, and TestOracleVerdicts holds them to it.
// gokfd has no stake in a feature, since it can do without each.
var stakes = map[string][len(runtimes)]stake{
	"ioctl-mode":       {},
	"clock":            {rocr: called, hip: called},
	"memory-event":     {rocr: essential, hip: essential},
	"runtime-enable":   {rocr: essential, hip: essential},
	"trap-handler":     {rocr: called, hip: called},
	"events":           {rocr: essential, hip: essential},
	"wait-thread":      {rocr: essential, hip: essential},
	"interrupt":        {rocr: essential, hip: essential},
	"sdma":             {rocr: optional, hip: optional},
	"userptr":          {rocr: essential, hip: essential},
	"queues":           {optional, essential, essential},
	"runtime":          {gokfd: essential},
	"teardown":         {called, called, called},
	"drm-client":       {rocr: essential, hip: essential},
	"drm-info":         {rocr: essential, hip: essential},
	"xnack":            {called, called, called},
	"mmio":             {rocr: called, hip: called},
	"doorbell-memory":  {rocr: called, hip: called},
	"scratch-base":     {rocr: essential, hip: essential},
	"tile-config":      {hip: called},
	"available-memory": {rocr: called, hip: called},
	"kill":             {},
	"munmap":           {},
	"fork":             {},
	"exec":             {},
	"processes":        {},
	"queue-update":     {},
	"preempt":          {},
	"many-events":      {},
	"dmabuf":           {},
	"shared-host":      {rocr: essential, hip: essential},
	"peers":            {},
	"svm":              {rocr: optional, hip: optional},
	"gpu-fault":        {},
	"event-mmap":       {},
}

func stakeOf(runtime int, probe string) stake {
	if s, ok := stakes[probe]; ok {
		return s[runtime]
	}
	return essential
}

// stops reports whether a result keeps a runtime from running.
func (res Result) stops(runtime int) bool {
	if res.Status != Fail {
		// gokfd works round the defects that a probe finds without failing.
		return runtime != gokfd && res.lacks() != feature.None
	}
	c := res.Failure.Call
	switch stakeOf(runtime, res.Probe) {
	case called:
		return res.processLost || c != nil && c.Hung
	case optional:
		return c == nil || c.Errno == ""
	case essential:
		return true
	}
	return false
}

// lacks returns the feature that the defect of a probe that did not fail rules out.
func (res Result) lacks() feature.Set {
	switch {
	case res.Defect == nil:
	case *res.Defect == *threadDefect:
		return feature.Threads
	case *res.Defect == *userptrDefect && res.Probe == "userptr":
		return feature.Userptr
	}
	return feature.None
}

// tried reports whether a probe ran in some round, if only to find that it does not apply.
func (r *Report) tried(p *probe) bool {
	return slices.ContainsFunc(r.Results, func(res Result) bool { return res.Probe == p.name && !res.untried })
}

// conclude says what the results mean for each runtime, and which setting they earn.
func (r *Report) conclude(m machine) {
	for runtime := range runtimes {
		r.Verdicts = append(r.Verdicts, r.verdict(runtime, m))
	}
	if r.Verdicts[gokfd].Outcome == WillRun {
		r.Earned = r.earned(m).String()
	}
}

func (r *Report) verdict(runtime int, m machine) Verdict {
	v := Verdict{Runtime: runtimes[runtime], Outcome: WillRun}
	for _, p := range ladder {
		i := slices.IndexFunc(r.Results, func(res Result) bool { return res.Probe == p.name && res.stops(runtime) })
		switch {
		case i >= 0:
			v.BlockedBy = append(v.BlockedBy, Blocker{p.name, cmp.Or(r.Results[i].Defect, &Defect{}).Name})
		case stakeOf(runtime, p.name) >= optional && p.appliesTo(m) && !r.tried(p):
			v.Untried = append(v.Untried, p.name)
		}
	}
	if len(v.BlockedBy) > 0 {
		v.Outcome = Blocked
	} else if len(v.Untried) > 0 {
		v.Outcome = Unknown
	}
	return v
}

// earned returns the features whose probes have all run and found no fault.
func (r *Report) earned(m machine) feature.Set {
	earned := feature.All
	for _, p := range ladder {
		// Where its feature is in force, the other probes have run kernels with it.
		excused := p.harmful && m.features.Has(p.feature)
		if !excused && p.appliesTo(m) && !r.tried(p) {
			earned &^= p.feature
		}
	}
	for _, res := range r.Results {
		earned &^= res.lacks()
		if res.Status == Fail {
			earned &^= findProbe(res.Probe).feature
		}
	}
	// Other generations are earned by a run on one. Where there is none to try,
	// the word changes nothing, and is given only to complete "all".
	const portsMajor = 11
	switch {
	case m.tested != nil && m.tested.Target.Major != portsMajor:
	case earned != feature.All, m.port && slices.ContainsFunc(m.gpus, func(g *topology.GPU) bool { return g.Target.Major != portsMajor }):
		earned &^= feature.AnyGPU
	}
	return earned
}
