// Package check is the logic of kfdcheck: a ladder of small probes that tells
// how much of a KFD driver works.
//
// A supervisor ([Run]) decides what runs next and keeps the log. The probes
// run in a child process ([Work]), so that one that hangs or crashes costs
// only itself, and each failure is followed by a fresh process.
package check

import (
	"slices"
	"time"
)

// FormatVersion is the version of the JSON output and of the bug report. New
// fields leave it alone.
const FormatVersion = 1

// A Status is the outcome of a probe or of a run.
type Status string

// The outcomes.
const (
	Pass  Status = "pass"
	Fail  Status = "fail"
	Skip  Status = "skip"   // of a probe only
	NoGPU Status = "no_gpu" // of a run only
)

// A Report is the outcome of a run.
type Report struct {
	Version int    `json:"version"`
	Status  Status `json:"status"`
	// Reason says why there is no GPU, or why the run ended early.
	Reason string `json:"reason,omitempty"`
	Setting
	Results []Result `json:"results"`
	// Verdicts has one for each runtime, unless nothing was tested.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// Earned is the value of GOKFD_FEATURES that the results justify, or "" if
	// gokfd is not known to run at all.
	Earned string `json:"earned_features,omitempty"`
}

// A Setting says what was tested.
type Setting struct {
	Simulated bool   `json:"simulated"`
	Profile   string `json:"profile,omitempty"`
	Fault     string `json:"fault,omitempty"`
	Driver    string `json:"driver"`
	GPU       string `json:"gpu,omitempty"`
	Gokfd     string `json:"gokfd"`
	System    string `json:"system"` // GOOS/GOARCH
	Rounds    int    `json:"rounds"`
	// Features is the value of GOKFD_FEATURES that was in force.
	Features string `json:"features,omitempty"`
}

// A Result is the outcome of one probe in one round.
type Result struct {
	Probe    string        `json:"name"`
	Round    int           `json:"round"` // from 1
	Status   Status        `json:"status"`
	Duration time.Duration `json:"duration_ns"`
	// Note says what a probe that passed saw, or why one was skipped.
	Note    string   `json:"note,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// Defect is the known defect that matches. With a pass, gokfd avoids it.
	Defect *Defect `json:"known_defect,omitempty"`

	untried     bool // it was skipped, and its question is still open
	processLost bool // its process died, or stopped answering
}

// A Failure says what went wrong and where to look.
type Failure struct {
	Error    string `json:"error"`
	Expected string `json:"expected"`
	// Call is the call that failed, hung, or promised what did not happen.
	Call *Call `json:"call,omitempty"`
	// Look names the driver's functions that serve the call or the probe.
	Look []string `json:"driver_functions"`
	Hint string   `json:"hint,omitempty"`
	// Violations is what the simulator objected to.
	Violations []string `json:"violations,omitempty"`
}

// A Call is an ioctl, an open or an mmap.
type Call struct {
	Name string `json:"name"`
	Args string `json:"args"`
	// Results is what an ioctl that succeeded gave back.
	Results string `json:"results,omitempty"`
	// Errno is a name, since the numbers differ between systems. It is empty
	// if the call succeeded or hung.
	Errno string `json:"errno,omitempty"`
	Hung  bool   `json:"hung,omitempty"`
}

func (r *Report) count(s Status) (n int) {
	for _, res := range r.Results {
		if res.Status == s {
			n++
		}
	}
	return n
}

// FirstFailure returns the result to read first, or nil.
func (r *Report) FirstFailure() *Result {
	if i := slices.IndexFunc(r.Results, func(res Result) bool { return res.Status == Fail }); i >= 0 {
		return &r.Results[i]
	}
	return nil
}

// A flake is a probe that both passed and failed.
type flake struct {
	probe          string
	failed, passed int
}

func (r *Report) flakes() []flake {
	var all []flake
	for _, res := range r.Results {
		i := slices.IndexFunc(all, func(f flake) bool { return f.probe == res.Probe })
		if i < 0 {
			i, all = len(all), append(all, flake{probe: res.Probe})
		}
		switch res.Status {
		case Pass:
			all[i].passed++
		case Fail:
			all[i].failed++
		}
	}
	return slices.DeleteFunc(all, func(f flake) bool { return f.failed == 0 || f.passed == 0 })
}
