//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/sim"
	"github.com/gokfd/gokfd/sim/simexec"
)

// tolerance bounds the ratio of each of gokfd's costs to HIP's.
const tolerance = 1.01

var costProfiles = []string{"gfx942", "gfx1100"}

// A count is a cost that is one number.
type count struct {
	title string
	of    func(simhook.Counters) uint64
}

var counts = []count{
	{"AQL packets", func(c simhook.Counters) uint64 { return c.Packets }},
	{"SDMA packets", func(c simhook.Counters) uint64 { return c.SDMAPackets }},
	{"System fences", func(c simhook.Counters) uint64 { return c.SystemAcquires + c.SystemReleases }},
	{"PCIe bytes, kernels", func(c simhook.Counters) uint64 { return c.KernelFetches }},
	{"PCIe bytes, command processor", func(c simhook.Counters) uint64 { return c.ProcessorFetches }},
}

const engineTitle = "Bytes for each engine"

// A cost is what the simulator has counted for one job.
type cost struct {
	counts  []uint64
	engines map[simhook.Engine]uint64
}

// load returns an engine's bytes. The two for PCIe are alike, and HIP takes whichever
// is free, so for either it returns those of the busier.
func (c cost) load(e simhook.Engine) uint64 {
	if e.Number >= 2 {
		return c.engines[e]
	}
	return max(c.engines[simhook.Engine{GPU: e.GPU}], c.engines[simhook.Engine{GPU: e.GPU, Number: 1}])
}

// A comparison is a job's cost with gokfd and with HIP.
type comparison struct {
	job
	gokfd, hip cost
}

// excesses returns the titles of the costs in which gokfd exceeds HIP.
func (c comparison) excesses() (titles []string) {
	exceeds := func(ours, theirs uint64) bool { return float64(ours) > tolerance*float64(theirs) }
	for i, count := range counts {
		if exceeds(c.gokfd.counts[i], c.hip.counts[i]) {
			titles = append(titles, count.title)
		}
	}
	for engine := range c.gokfd.engines {
		if exceeds(c.gokfd.load(engine), c.hip.load(engine)) {
			return append(titles, engineTitle)
		}
	}
	return titles
}

// compareCosts runs every job through both runtimes, on eight GPUs of a profile.
func compareCosts(dir, profile string) ([]comparison, error) {
	ours, err := countCosts(dir, jobPrograms[0], profile)
	if err != nil {
		return nil, err
	}
	theirs, err := countCosts(dir, jobPrograms[1], profile)
	if err != nil {
		return nil, err
	}
	list := make([]comparison, len(jobs))
	for i, j := range jobs {
		list[i] = comparison{j, ours[i], theirs[i]}
	}
	return list, nil
}

func countCosts(dir, program, profile string) (costs []cost, err error) {
	var (
		machine    simhook.Control
		violations []error
	)
	config := simexec.Config{
		Profiles:    slices.Repeat([]string{profile}, maxGPUs),
		OnViolation: func(v sim.Violation) { violations = append(violations, fmt.Errorf("%s: violation: %v", program, v)) },
	}
	start := func(cmd *exec.Cmd) (wait func() error, err error) {
		session, err := config.Start(cmd)
		if err != nil {
			return nil, err
		}
		machine = simhook.OfSession(session)
		return session.Wait, nil
	}
	w, err := startWorker(start, dir, program, profile, maxGPUs)
	if err != nil {
		return nil, err
	}
	machine.Tune(func(k *simhook.Knobs) { k.CountFetches = true })
	for _, j := range jobs {
		costs = append(costs, countCost(machine, w, j))
	}
	err = w.stop()
	return costs, errors.Join(append(violations, err)...)
}

// countCost counts a job's second run, since the first makes queues and loads kernels.
func countCost(machine simhook.Control, w *worker, j job) cost {
	w.do("run", j)
	before, enginesBefore := settledCounters(machine), machine.EngineBytes()
	// Both runtimes leave out a wait for what is done, so timing would pick the packets.
	machine.Hold(j.name != "slice") // whose call itself waits
	w.do("queue", j)
	machine.Hold(false)
	w.do("wait", j)
	after, c := settledCounters(machine), cost{engines: machine.EngineBytes()}
	for _, count := range counts {
		c.counts = append(c.counts, count.of(after)-count.of(before))
	}
	for engine, bytes := range enginesBefore {
		c.engines[engine] -= bytes
	}
	maps.DeleteFunc(c.engines, func(_ simhook.Engine, bytes uint64) bool { return bytes == 0 })
	return c
}

// settledCounters waits for the packets that follow a job's last signal.
func settledCounters(machine simhook.Control) simhook.Counters {
	for before := machine.Counters(); ; {
		time.Sleep(30 * time.Millisecond)
		now := machine.Counters()
		if now.Packets == before.Packets && now.SDMAPackets == before.SDMAPackets {
			return now
		}
		before = now
	}
}

func reportCosts(w io.Writer, dir string) error {
	for _, profile := range costProfiles {
		list, err := compareCosts(dir, profile)
		if err != nil {
			return err
		}
		writeCosts(w, profile, list)
	}
	return nil
}

func writeCosts(w io.Writer, profile string, list []comparison) {
	fmt.Fprintf(w, "\nWhat a job costs the GPU, counted on eight simulated %s and not timed. Each cell is gokfd / HIP.\n\n| Job |", profile)
	for _, count := range counts {
		fmt.Fprintf(w, " %s |", count.title)
	}
	fmt.Fprintf(w, " %s |\n%s|\n", engineTitle, strings.Repeat("|---", len(counts)+2))
	for _, c := range list {
		cell := func(title string, ours, theirs any) {
			fmt.Fprintf(w, " %v / %v", ours, theirs)
			if slices.Contains(c.excesses(), title) {
				fmt.Fprint(w, " **missed**")
			}
			fmt.Fprint(w, " |")
		}
		fmt.Fprintf(w, "| %s |", c.title)
		for i, count := range counts {
			cell(count.title, c.gokfd.counts[i], c.hip.counts[i])
		}
		cell(engineTitle, formatEngines(c.gokfd.engines), formatEngines(c.hip.engines))
		fmt.Fprintln(w)
	}
}

// formatEngines says how many engines have moved each amount: "56 × 4 MiB".
func formatEngines(engines map[simhook.Engine]uint64) string {
	if len(engines) == 0 {
		return "none"
	}
	byBytes := make(map[uint64]int)
	for _, bytes := range engines {
		byBytes[bytes]++
	}
	var parts []string
	for _, bytes := range slices.Sorted(maps.Keys(byBytes)) {
		parts = append(parts, fmt.Sprintf("%d × %s MiB", byBytes[bytes], formatCount(float64(bytes)/(1<<20))))
	}
	return strings.Join(parts, " + ")
}
