package isa

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/isa/asm"
)

const corpusDir = "../../../testdata/corpus"

// A collector is a Sanitizer that keeps what it hears.
type collector struct {
	mu       sync.Mutex // guards findings
	findings []Finding
	heard    func(Finding) // if set
}

func (c *collector) Report(f Finding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findings = append(c.findings, f)
	if c.heard != nil {
		c.heard(f)
	}
}

// A trial is a case of the corpus that can be run again and again.
type trial struct {
	*rig
	corpus.Case
	lanes int
	want  corpus.Result
	got   corpus.Result
	code  map[uint64]*lateInstruction // what it runs, as it is
}

// newTrials prepares each case of a suite to run from one image.
func newTrials(t testing.TB, s *corpus.Suite) (image []byte, trials []*trial) {
	objects, err := loader.Select(s.Code, loader.Target{Processor: s.Build.Target})
	if err != nil {
		t.Fatal(err)
	}
	image = make([]byte, objects[0].ImageSize)
	for i := range s.Cases {
		trials = append(trials, newTrial(t, objects[0], image, s, i))
	}
	return image, trials
}

func newTrial(t testing.TB, object *loader.CodeObject, image []byte, s *corpus.Suite, index int) *trial {
	c := s.Cases[index]
	r := loadObject(t, object, s.Build.Target, c.Kernel)
	copy(image, r.mem.buffers[0].Data)
	r.mem.buffers[0].Data = image
	if r.kernel.DynamicStack {
		r.giveScratch(r.PrivateSize + 4096)
	}
	r.GroupSize, r.Workers, r.SRAMECC = r.GroupSize+uint32(c.LDS), 1, gfx.ByName(s.Build.Target).SRAMECC
	var grid [3]uint32
	var group [3]uint16
	for i := range grid {
		grid[i], group[i] = uint32(c.Grid[i]*c.Block[i]), uint16(c.Block[i])
	}
	r.shape(grid, group, make([]uint64, len(r.kernel.Args))...)
	kernarg := r.mem.buffers[len(r.mem.buffers)-1].Data
	packet := make([]uint32, 16)
	packet[1], packet[2] = uint32(group[0])|uint32(group[1])<<16, uint32(group[2])
	copy(packet[3:], grid[:])
	r.PacketAddr = share(r.mem, packet)

	tr := &trial{rig: r, Case: c, lanes: s.Build.Wave(), want: s.Want[index], got: make(corpus.Result, len(c.Args)), code: map[uint64]*lateInstruction{}}
	for i, a := range c.Args {
		value := a.Data
		if a.Role != corpus.Value {
			tr.got[i] = make([]byte, len(a.Data), len(a.Data)+16)
			value = binary.LittleEndian.AppendUint64(nil, share(r.mem, tr.got[i][:len(a.Data)+16])) // loads are widened
		}
		copy(kernarg[r.kernel.Args[i].Offset:], value)
	}
	return tr
}

func (tr *trial) reset() {
	for i, a := range tr.Args {
		copy(tr.got[i], a.Data)
	}
}

// sanitized returns what the checks find, up to the first finding with a name.
func (tr *trial) sanitized(ctx context.Context, until string) ([]Finding, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &collector{heard: func(f Finding) {
		if f.Name == until {
			cancel()
		}
	}}
	d := tr.Dispatch
	d.Sanitizer = c
	tr.reset()
	err := Run(ctx, &d)
	return c.findings, err
}

func (tr *trial) reaches(p place) bool { return tr.code[tr.mem.buffers[0].Base+p.offsets[0]] != nil }

// without is against, for an image that lacks a place.
func (tr *trial) without(p place, backward bool) error {
	code := maps.Clone(tr.code)
	for _, offset := range p.offsets {
		delete(code, tr.mem.buffers[0].Base+offset)
	}
	return tr.against(&adversary{backward: backward, code: code})
}

// against returns what is wrong with the result when an adversary runs the case.
func (tr *trial) against(a *adversary) error {
	tr.reset()
	if err := a.run(&tr.Dispatch); err != nil {
		return err
	}
	return tr.Check(tr.got, tr.want)
}

// A place is a barrier or a wait. RDNA4's barrier has two instructions.
type place struct {
	name    string
	offsets []uint64 // in the image
	counted bool     // it waits for one of the streams
}

func (p place) isBarrier() bool { return strings.HasPrefix(p.name, "s_barrier") }

func findPlaces(t *testing.T, s *corpus.Suite) (places []place) {
	f, err := elf.NewFile(bytes.NewReader(s.Code))
	if err != nil {
		t.Fatal(err)
	}
	set, _ := asm.ForTarget(s.Build.Target) // the build has run
	c := &core{launch: &launch{set: set}}
	text := f.Section(".text")
	code, signal := s.Code[text.Offset:][:text.Size], 0
	for at := uint64(0); at < text.Size; {
		in, err := set.Decode(code[at:], s.Build.Wave() == 64)
		if err != nil { // padding
			at += 4
			continue
		}
		_, counted := c.waitCounts(in)
		switch {
		case in.Name == "s_barrier_wait":
			places[signal].offsets = append(places[signal].offsets, text.Addr+at)
		case in.Name == "s_wait_alu", in.Name == "s_waitcnt_depctr": // they are for the ALUs' hazards
		case strings.HasPrefix(in.Name, "s_barrier"):
			signal = len(places)
			fallthrough
		case strings.HasPrefix(in.Name, "s_wait"):
			places = append(places, place{in.Name, []uint64{text.Addr + at}, counted})
		}
		at += uint64(in.Size)
	}
	return places
}

// What comes of deleting a place.
const (
	caught    = "caught"
	faulted   = "caught as uninitialized" // the kernel faults on that, before the other wave has run
	oneWave   = "in a workgroup of one wave"
	notRun    = "never run"
	uncounted = "for stores, exports or images"
	harmless  = "harmless"
	missed    = "MISSED"
)

// deleteOne replaces a place with s_nop, and runs the trials that reach it.
func deleteOne(t *testing.T, p place, image []byte, trials []*trial) (outcome string) {
	const nop = 0xbf800000
	for _, at := range p.offsets {
		defer copy(image[at:], slices.Clone(image[at:at+4]))
		binary.LittleEndian.PutUint32(image[at:], nop)
	}
	trials = slices.DeleteFunc(slices.Clone(trials), func(tr *trial) bool { return !tr.reaches(p) })
	want := MissingWait
	switch {
	case len(trials) == 0:
		return notRun
	case p.isBarrier():
		want = LDSRace
	case !p.counted:
		return uncounted
	}
	for _, tr := range trials {
		findings, err := tr.sanitized(t.Context(), want)
		switch {
		case slices.ContainsFunc(findings, func(f Finding) bool { return f.Name == want }):
			return caught
		case err != nil && len(findings) > 0 && findings[0].Name == Uninitialized:
			return faulted
		}
	}
	for _, tr := range trials {
		err := tr.without(p, false)
		if p.isBarrier() {
			err = errors.Join(err, tr.without(p, true))
		}
		if err != nil {
			t.Errorf("nothing is reported without the %s at %#x, yet %s needs it: %.200v", p.name, p.offsets[0], tr.Kernel, err)
			return missed
		}
	}
	if !p.isBarrier() {
		return harmless
	}
	if tr := trials[0]; tr.Block[0]*tr.Block[1]*tr.Block[2] <= tr.lanes {
		return oneWave
	}
	t.Logf("%s does not need the barrier at %#x", trials[0].Kernel, p.offsets[0])
	return harmless
}

// A tally counts outcomes, by "barriers: caught" and the like.
type tally map[string]int

func (c tally) String() string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s %d", key, c[key]))
	}
	return strings.Join(parts, "; ")
}

// sweep demands no report from a suite as it is, and one for each deletion that
// matters.
func sweep(t *testing.T, s *corpus.Suite) tally {
	image, trials := newTrials(t, s)
	for _, tr := range trials {
		findings, err := tr.sanitized(t.Context(), "")
		if err = errors.Join(err, tr.Check(tr.got, tr.want)); err != nil || len(findings) > 0 {
			t.Fatalf("%s, as it is: %v %+v", tr.Kernel, err, findings)
		}
		if err := tr.against(&adversary{code: tr.code}); err != nil {
			t.Fatalf("%s, as it is, fails against the adversary: %v", tr.Kernel, err)
		}
	}
	counts := tally{}
	for _, p := range findPlaces(t, s) {
		kind := "waits: "
		if p.isBarrier() {
			kind = "barriers: "
		}
		counts[kind+deleteOne(t, p, image, trials)]++
	}
	return counts
}

// sweepEach sweeps suites side by side, and logs the counts.
func sweepEach(t *testing.T, suites []*corpus.Suite) {
	counts := make([]tally, len(suites))
	t.Cleanup(func() {
		total := tally{}
		for _, part := range counts {
			for key, n := range part {
				total[key] += n
			}
		}
		t.Log("in all:", total)
	})
	for i, s := range suites {
		t.Run(s.Build.String(), func(t *testing.T) {
			t.Parallel()
			counts[i] = sweep(t, s)
			t.Log(counts[i])
			if counts[i]["barriers: "+caught] == 0 || counts[i]["waits: "+caught] == 0 {
				t.Error("want a barrier and a wait to be caught")
			}
		})
	}
}

// sampleAt returns the suites of the corpus's committed sample at one level of optimisation.
func sampleAt(t testing.TB, level string) []*corpus.Suite {
	suites, err := corpus.Sample(corpusDir)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(suites, func(s *corpus.Suite) bool { return s.Build.Level != level })
}

// TestDeletedBarriersAndWaits sweeps two kernels on each family.
func TestDeletedBarriersAndWaits(t *testing.T) {
	suites := sampleAt(t, "O3")
	for i, s := range suites {
		suites[i] = s.Only(func(kernel string) bool { return kernel == "scan_blelloch" || kernel == "lds_widths" })
	}
	sweepEach(t, suites)
}
