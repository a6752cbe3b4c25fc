//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A side is one program, doing one measure, with one choice of settings.
type side struct {
	program, measure string
	env              []string
}

// A sample is what one process gave, for one operation.
type sample struct {
	nanoseconds, ioctls, allocations float64
	residentBytes, fileBytes         float64 // for the first kernel only
}

// A series is the samples of one side.
type series []sample

// spread returns the median, the least and the greatest of one figure.
func (s series) spread(figure func(sample) float64) (median, least, greatest float64) {
	values := make([]float64, len(s))
	for i, one := range s {
		values[i] = figure(one)
	}
	slices.Sort(values)
	return values[len(values)/2], values[0], values[len(values)-1]
}

func (s series) median(figure func(sample) float64) float64 {
	m, _, _ := s.spread(figure)
	return m
}

// over returns the median, over the rounds, of a figure's ratio to another side's. A
// shared machine changes its speed from second to second, and one round sees one speed.
func (s series) over(other series, figure func(sample) float64) float64 {
	ratios := make([]float64, len(s))
	for i := range s {
		ratios[i] = figure(s[i]) / figure(other[i])
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

func nanoseconds(s sample) float64 { return s.nanoseconds }

// peerSettings are the environments that ROCm may be fastest in. Host memory in
// GTT spares it the simulator's slow path to a process's private pages.
var peerSettings = [][]string{
	{"HSA_USERPTR_FOR_PAGED_MEM=0"},
	{"HSA_USERPTR_FOR_PAGED_MEM=0", "HSA_ENABLE_INTERRUPT=0"},
}

// compare runs the programs in turn, round after round, and returns a series
// for each. A peer is given the settings in which it did best.
func (o options) compare(contenders ...side) ([]series, error) {
	var sides []side
	for _, s := range contenders {
		if s.program != "hip" && s.program != "rocr" {
			sides = append(sides, s)
			continue
		}
		for _, s.env = range peerSettings {
			sides = append(sides, s)
		}
	}
	all := make([]series, len(sides))
	for range o.rounds {
		for i, s := range sides {
			one, err := o.sample(s)
			if err != nil {
				return nil, fmt.Errorf("%s %s: %w", s.program, s.measure, err)
			}
			all[i] = append(all[i], one)
		}
	}
	best := make([]series, len(contenders))
	for i, s := range sides {
		j := slices.IndexFunc(contenders, func(c side) bool { return c.program == s.program && c.measure == s.measure })
		if best[j] == nil || all[i].median(nanoseconds) < best[j].median(nanoseconds) {
			best[j] = all[i]
		}
	}
	return best, nil
}

func (o options) command(s side, prefix ...string) *exec.Cmd {
	args := append(prefix, filepath.Join(o.dir, s.program), s.measure, filepath.Join(o.dir, "small.hsaco"))
	if s.measure != "first" {
		args = append(args, strconv.Itoa(o.batches), filepath.Join(o.dir, "large.hsaco"))
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), s.env, []string{"ROCM_PATH=" + rocmDir()}), os.Stderr
	return cmd
}

func (o options) sample(s side) (one sample, err error) {
	cmd := o.command(s)
	if s.measure == "first" {
		return sampleStart(cmd)
	}
	out, err := cmd.Output()
	if err != nil {
		return one, err
	}
	if n, err := fmt.Sscan(string(out), &one.nanoseconds, &one.ioctls, &one.allocations); n < 2 {
		return one, fmt.Errorf("unexpected output %q: %w", out, err)
	}
	return one, nil
}

// sampleStart times a program from its start to its first finished kernel.
func sampleStart(cmd *exec.Cmd) (one sample, err error) {
	driver := ioctl.System()
	kfd, err := driver.Open(ioctl.KFDPath)
	if err != nil {
		return one, err
	}
	defer func() { err = errors.Join(err, driver.CloseFD(kfd)) }()
	ioctls := func() (n uint64) {
		_ = ioctl.Call(driver, kfd, simhook.IoctlCountRequest, &n) // a real kernel does not count
		return n
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return one, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return one, err
	}
	before, start := ioctls(), time.Now()
	if err := cmd.Start(); err != nil {
		return one, err
	}
	_, err = bufio.NewReader(stdout).ReadString('\n')
	one.nanoseconds, one.ioctls = float64(time.Since(start)), float64(ioctls()-before)
	if err == nil {
		one.residentBytes, one.fileBytes, err = footprint(cmd.Process.Pid)
	}
	return one, errors.Join(err, stdin.Close(), cmd.Wait())
}

var (
	peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	mappedCode   = regexp.MustCompile(`(?m) r-xp .* (/\S+)$`)
	partOfGlibc  = regexp.MustCompile(`/(ld-linux|lib(c|m|dl|rt|pthread)\.so)[^/]*$`)
)

// footprint returns a process's peak memory, and the size of its program and
// libraries without glibc.
func footprint(pid int) (resident, files float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, 0, err
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return 0, 0, err
	}
	peak := peakResident.FindSubmatch(status)
	if peak == nil {
		return 0, 0, errors.New("the kernel reports no VmHWM")
	}
	kib, err := strconv.ParseFloat(string(peak[1]), 64)
	for _, m := range mappedCode.FindAllSubmatch(maps, -1) {
		if info, err := os.Stat(string(m[1])); err == nil && !partOfGlibc.Match(m[1]) {
			files += float64(info.Size())
		}
	}
	return kib * 1024, files, err
}

// systemCalls counts, with strace, the calls that the launching thread makes in
// the median timed batch. Reading the thread's clock marks each batch's ends.
func (o options) systemCalls(s side) (float64, error) {
	const launchesPerBatch = 1000
	log := filepath.Join(o.dir, "strace.log")
	o.batches = 9
	if _, err := o.command(s, "strace", "-e", "signal=none", "-o", log).Output(); err != nil {
		return 0, fmt.Errorf("strace %s: %w", s.program, err)
	}
	text, err := os.ReadFile(log)
	if err != nil {
		return 0, err
	}
	var counts []int
	for i, part := range strings.Split(string(text), "clock_gettime(CLOCK_THREAD_CPUTIME_ID") {
		if i%2 == 1 {
			counts = append(counts, strings.Count(part, "\n")-1)
		}
	}
	if len(counts) < o.batches {
		return 0, fmt.Errorf("strace saw %d batches of %s", len(counts), s.program)
	}
	slices.Sort(counts)
	return float64(counts[len(counts)/2]) / launchesPerBatch, nil
}
