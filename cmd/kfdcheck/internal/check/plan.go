package check

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gokfd/gokfd/internal/feature"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A probe is one rung of the ladder. It makes what it needs and releases it,
// so it can run first in a fresh process.
type probe struct {
	name string
	// expect says what a working driver does.
	expect string
	needs  []string
	// call names the call to show when the probe fails although none did.
	call string
	// look names the driver functions to read in that case.
	look []string

	only *condition // nil for any machine
	// feature is the word of GOKFD_FEATURES that it tests. Where that is off, it
	// runs after the probes of what gokfd uses, so that a panic loses none of those.
	feature feature.Set
	// unsafeWithout, if not None, is what a driver must bear for the probe to be safe.
	unsafeWithout feature.Set
	harmful       bool // it may hang the GPU, on any driver
	panicsPort    bool // where it is unsafe, it is expected to panic the kernel
	fresh         bool // it needs a process that has made no event
	// mustPass is set if a skip leaves its question open. The skip of any other
	// probe shows that there is nothing to test.
	mustPass bool
	// faults names the broken drivers for which it runs although it is unsafe.
	faults []string

	run func(*rig) error
}

// A machine is what the choice of probes depends on.
type machine struct {
	port     bool
	features feature.Set     // the setting
	gpus     []*topology.GPU // those that are visible
	tested   *topology.GPU   // nil if there is none
}

// A condition is a kind of machine.
type condition struct {
	where string
	holds func(machine) bool
}

var (
	onPort  = &condition{"on FreeBSD", func(m machine) bool { return m.port }}
	twoGPUs = &condition{"with two GPUs", func(m machine) bool { return len(supported(m.gpus)) > 1 }}
	linked  = &condition{"with two linked GPUs", func(m machine) bool { _, to := linkedPair(m.gpus); return to != nil }}
)

func (p *probe) appliesTo(m machine) bool { return p.only == nil || p.only.holds(m) }

// risks reports whether the probe may take the machine or its GPU down.
func (p *probe) risks(m machine) bool { return p.harmful || !m.features.Has(p.unsafeWithout) }

// lifts returns the features without which the probe could not make its calls.
func (p *probe) lifts() feature.Set { return p.feature & p.unsafeWithout }

// allows reports whether the user has asked for a probe that is a risk.
func (t Target) allows(p *probe) bool { return t.Harmful || slices.Contains(p.faults, t.Fault) }

// withholds reports whether a probe is left out of the plan, and not listed as
// skipped. So -run fails if it names only probes that are expected to do harm.
func (o Options) withholds(p *probe, m machine) bool {
	if o.allows(p) {
		return false
	}
	return p.harmful || o.Pattern != nil && p.panicsPort && p.risks(m)
}

// rank orders the probes by how likely they are to end the run.
func (p *probe) rank(m machine) (rank int) {
	switch {
	case p.harmful, p.panicsPort && p.risks(m):
		rank = 3
	case p.risks(m):
		rank = 2
	case !m.features.Has(p.feature):
		rank = 1
	}
	for _, need := range p.needs {
		rank = max(rank, findProbe(need).rank(m))
	}
	return rank
}

func findProbe(name string) *probe {
	if i := slices.IndexFunc(ladder, func(p *probe) bool { return p.name == name }); i >= 0 {
		return ladder[i]
	}
	return nil
}

// plan returns the chosen probes and their prerequisites, in running order.
func (o Options) plan(m machine) ([]*probe, error) {
	ranks := map[*probe]int{} // of those that are chosen
	var choose func(*probe)
	choose = func(p *probe) {
		if _, chosen := ranks[p]; chosen {
			return
		}
		ranks[p] = p.rank(m)
		for _, name := range p.needs {
			choose(findProbe(name))
		}
	}
	why := "-list shows their names"
	for _, p := range ladder {
		switch {
		case o.Pattern != nil && !o.Pattern.MatchString(p.name):
		case !p.appliesTo(m):
			why = p.name + " runs only " + p.only.where
		case o.withholds(p, m):
			why = p.name + " may harm the machine, and runs only with -harmful"
		default:
			choose(p)
		}
	}
	if len(ranks) == 0 {
		return nil, UsageError(fmt.Sprintf("-run %q selects no probe: %s", o.Pattern, why))
	}
	plan := slices.DeleteFunc(slices.Clone(ladder), func(p *probe) bool { _, chosen := ranks[p]; return !chosen })
	slices.SortStableFunc(plan, func(a, b *probe) int { return ranks[a] - ranks[b] })
	return plan, nil
}

// A UsageError is a mistake on the command line.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// List writes the probes whose names match pattern, which may be nil.
func List(w io.Writer, pattern *regexp.Regexp) error {
	if pattern != nil && !slices.ContainsFunc(ladder, func(p *probe) bool { return pattern.MatchString(p.name) }) {
		return UsageError(fmt.Sprintf("-run %q selects no probe", pattern))
	}
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, p := range ladder {
		if pattern != nil && !pattern.MatchString(p.name) {
			continue
		}
		var notes []string
		if len(p.needs) > 0 {
			notes = append(notes, "needs "+strings.Join(p.needs, ", "))
		}
		if p.only != nil {
			notes = append(notes, "only "+p.only.where)
		}
		if p.harmful {
			notes = append(notes, "only with -harmful")
		} else if p.unsafeWithout != feature.None {
			notes = append(notes, fmt.Sprintf("only with -harmful or %s=%v", feature.Env, p.unsafeWithout))
		}
		line := p.expect
		if len(notes) > 0 {
			line += " (" + strings.Join(notes, "; ") + ")"
		}
		fmt.Fprintf(tw, "%s\t%s\n", p.name, line)
	}
	return tw.Flush()
}
