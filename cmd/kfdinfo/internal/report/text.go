package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gokfd/gokfd/kfd/topology"
)

func table(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// Text prints the default view.
func (r *Report) Text(w io.Writer) error {
	const mostReasons = 8
	return r.summary(w, mostReasons)
}

// summary lists hidden GPUs under at most that many reasons.
func (r *Report) summary(w io.Writer, reasons int) error {
	if len(r.Nodes) == 0 {
		return nil // the diagnosis says it all
	}
	fmt.Fprintln(w, r.heading())
	if err := r.gpuTable(w); err != nil {
		return err
	}
	if err := r.linkMatrix(w); err != nil {
		return err
	}
	notes := slices.Concat(r.settingNotes(), r.problemNotes(), r.hiddenNotes(reasons))
	if len(notes) > 0 {
		fmt.Fprintf(w, "\n%s\n", strings.Join(notes, "\n"))
	}
	return nil
}

func (r *Report) heading() string {
	var parts []string
	for _, p := range [][2]string{
		{"", r.Origin}, {"", r.driver()}, {"KFD ", r.kfdVersion()}, {"amdgpu ", r.Kernel.AMDGPU}, {"kernel ", r.Kernel.Release},
	} {
		if p[1] != "" {
			parts = append(parts, p[0]+p[1])
		}
	}
	return fmt.Sprintf("%d %s: %s", len(r.GPUs), plural(len(r.GPUs), "GPU"), strings.Join(parts, ", "))
}

func (r *Report) gpuTable(w io.Writer) error {
	if len(r.GPUs) == 0 {
		return nil
	}
	t := table(w)
	fmt.Fprintln(t, "\nGPU\tTARGET\tPRODUCT\tCUS\tMEMORY\tUSED\tPCI\tRENDER\tUUID")
	for i, g := range r.GPUs {
		u := g.MemoryUsage(r.src)
		memory, used := memorySize(g.Node), sizeIfKnown(u.MemoryUsed)
		if u.Asleep {
			used += ", asleep"
		}
		fmt.Fprintf(t, "%d\t%s\t%s\t%d\t%s\t%s\t%v\trenderD%d\t%s\n",
			i, bothTargets(g), r.product(g.Node), g.ComputeUnits, memory, used, g.PCI, g.RenderMinor, g.UUID())
	}
	return t.Flush()
}

func bothTargets(g *topology.GPU) string {
	if g.CodeTarget() != g.Target {
		return fmt.Sprintf("%v as %v", g.Target, g.Override)
	}
	return g.Target.String()
}

// settingNotes says what each variable did.
func (r *Report) settingNotes() (notes []string) {
	changed := map[string][]int{}
	for i, g := range r.GPUs {
		if g.CodeTarget() != g.Target {
			changed[g.OverrideBy] = append(changed[g.OverrideBy], i)
		}
	}
	for _, s := range r.Settings {
		note := s.String() + " is in force"
		if gpus := changed[s.Name]; len(gpus) > 0 {
			note = fmt.Sprintf("%v makes %s %s load code for %v", s, plural(len(gpus), "GPU"), ranges(gpus), r.GPUs[gpus[0]].Override)
		} else if s.Note != "" {
			note += "; " + s.Note
		}
		notes = append(notes, note)
	}
	return notes
}

// A grouping gathers numbers under texts, which keep their first order.
type grouping struct {
	texts   []string
	numbers map[string][]int
}

func (g *grouping) add(text string, number int) {
	if g.numbers == nil {
		g.numbers = map[string][]int{}
	}
	if g.numbers[text] == nil {
		g.texts = append(g.texts, text)
	}
	g.numbers[text] = append(g.numbers[text], number)
}

func (g *grouping) lines(noun string) (lines []string) {
	for _, text := range g.texts {
		lines = append(lines, plural(len(g.numbers[text]), noun)+" "+ranges(g.numbers[text])+text)
	}
	return lines
}

func (r *Report) problemNotes() []string {
	var problems grouping
	for i, g := range r.GPUs {
		if err := r.problem(g); err != nil && (r.Diagnosis == nil || err.Error() != r.Diagnosis.Message) {
			problems.add(": "+err.Error(), i)
		}
	}
	return problems.lines("GPU")
}

func (r *Report) hiddenNotes(limit int) []string {
	var hidden grouping
	for _, h := range r.Hidden {
		target := ""
		if h.Target != (topology.Target{}) {
			target = " (" + h.Target.String() + ")"
		}
		hidden.add(target+": "+h.Reason, h.ID)
	}
	lines := hidden.lines("Hidden: node")
	if len(lines) > limit {
		lines = append(lines[:limit], "Hidden: more, which -v lists")
	}
	return lines
}
