//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/gokfd/gokfd/internal/vecadd"
)

// maxGPUs is how many take part in the all-to-all.
const maxGPUs = 8

// A job is work for the GPU that bench/gpujobs and bench/peers/jobs.c both know.
type job struct {
	title, name string
	size        int // launches or bytes
}

var jobs = []job{
	{"A chain of 1,000 launches", "chain", 1000},
	{"Ten replays of 100 launches", "replay", 1000},
	{"A copy of 32 MiB within a GPU", "copy", 32 << 20},
	{"An upload of 32 MiB from pinned memory", "pinned", 32 << 20},
	{"An upload of 1 MiB from a slice", "slice", 1 << 20},
	{"An upload of 32 MiB from a slice", "slice", 32 << 20},
	{"All to all, 4 MiB for each pair", "peers", 4 << 20},
}

// jobPrograms are gokfd's and HIP's.
var jobPrograms = [2]string{"gpujobs", "jobs"}

func buildJobs(dir string) error {
	return runAll([]string{"go", "build", "-o", dir, "./bench/gpujobs"}, peerBuild(dir, "jobs", "amdhip64"))
}

// A starter starts a command on some machine, and returns its Wait.
type starter func(*exec.Cmd) (wait func() error, err error)

func onThisMachine(cmd *exec.Cmd) (wait func() error, err error) { return cmd.Wait, cmd.Start() }

// A worker is a running program of jobPrograms. After an error it does nothing.
type worker struct {
	program string
	in      io.WriteCloser
	out     io.Reader
	wait    func() error
	err     error
}

func startWorker(start starter, dir, program, target string, gpus int) (*worker, error) {
	code := filepath.Join(dir, "jobs.hsaco")
	if err := os.WriteFile(code, vecadd.Code(target), 0o644); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(dir, program), code, strconv.Itoa(gpus))
	cmd.Env, cmd.Stderr = append(os.Environ(), "ROCM_PATH="+rocmDir()), os.Stderr
	w := &worker{program: program}
	var inErr, outErr error
	w.in, inErr = cmd.StdinPipe()
	w.out, outErr = cmd.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		w.wait, err = start(cmd)
	}
	return w, err
}

// do has the worker "queue" a job, "wait" for it, or "run" it, which is both.
func (w *worker) do(command string, j job) (nanoseconds float64) {
	if w.err != nil {
		return 0
	}
	_, err := fmt.Fprintln(w.in, command, j.name, j.size)
	if err == nil {
		_, err = fmt.Fscanln(w.out, &nanoseconds)
	}
	if err != nil {
		w.err = fmt.Errorf("%s: %s %s: %w", w.program, command, j.name, err)
	}
	return nanoseconds
}

// stop returns the first error of the worker's life.
func (w *worker) stop() error { return errors.Join(w.err, w.in.Close(), w.wait()) }

// reportJobTimes times the jobs, from the first call to the end of the wait.
func reportJobTimes(out io.Writer, start starter, o options, target string, gpus int) error {
	times := make(map[job][]series)
	for _, program := range jobPrograms {
		w, err := startWorker(start, o.dir, program, target, gpus)
		if err != nil {
			return err
		}
		for _, j := range jobs {
			if j.name == "peers" && gpus < 2 {
				continue
			}
			w.do("run", j) // which makes queues, and loads kernels
			samples := make(series, o.rounds)
			for i := range samples {
				samples[i].nanoseconds = w.do("run", j)
			}
			times[j] = append(times[j], samples)
		}
		if err := w.stop(); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "\nTime of whole jobs on %d × %s. Medians of %d runs, with the least and the greatest.\n\n", gpus, target, o.rounds)
	fmt.Fprint(out, "| Job | gokfd | HIP | | Target |\n|---|---|---|---|---|\n")
	for _, j := range jobs {
		if times[j] != nil {
			table{w: out}.row(j.title, duration, times[j], ofHIP(tolerance))
		}
	}
	return nil
}
