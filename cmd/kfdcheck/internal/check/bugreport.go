package check

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/gokfd/gokfd/internal/cli/outfile"
	"github.com/gokfd/gokfd/internal/simcause"
	"github.com/gokfd/gokfd/kfd/topology"
)

// A BugReport collects a run into one zip archive. Its version is the one in
// results.json.
type BugReport struct {
	Observer // writes text

	path    string
	target  Target
	text    bytes.Buffer
	written bool
}

// NewBugReport prepares to write the archive at path, and has o feed it.
func NewBugReport(path string, o *Options) (*BugReport, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("the report needs a file's name, and %s is a directory", path)
	}
	err := outfile.Check(path)
	if err == nil {
		o.Trace, err = createTrace(path)
	}
	if err != nil {
		return nil, fmt.Errorf("the report cannot be written there: %w", err)
	}
	b := &BugReport{path: path, target: o.Target}
	b.Observer = &text{out: output{w: &b.text}}
	o.Observers = append(o.Observers, b)
	return b, nil
}

// TraceBeside returns the file that holds a report's trace until the run ends,
// so that what reached the disk before a kernel panic can be found. It returns
// "" if there is no report, or it goes to a stream.
func TraceBeside(report string) string {
	if report == "" || outfile.IsStream(report) {
		return ""
	}
	return report + ".trace"
}

func createTrace(report string) (path string, err error) {
	var f *os.File
	path = TraceBeside(report)
	switch {
	case path == "":
		f, err = os.CreateTemp("", "kfdcheck-*.trace")
	case outfile.IsStream(path):
		err = fmt.Errorf("it keeps its trace in %s, which is in use", path)
	default:
		os.Remove(path) // emptying it would also empty a file that it is a link to
		f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	if err != nil {
		return "", err
	}
	return f.Name(), f.Close()
}

// Written reports whether the archive has been written.
func (b *BugReport) Written() bool { return b.written }

// Close removes the trace's own file.
func (b *BugReport) Close() error { return os.Remove(b.target.Trace) }

// End writes the archive.
func (b *BugReport) End(r *Report) error {
	if err := b.Observer.End(r); err != nil {
		return err
	}
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	for _, part := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"results.json", func(w io.Writer) error { return writeJSON(w, r) }},
		{"results.txt", func(w io.Writer) error { _, err := b.text.WriteTo(w); return err }},
		{"versions.txt", func(w io.Writer) error { return writeVersions(w, r) }},
		{"topology.txtar", b.writeTopology},
		{"trace.jsonl", b.writeTrace},
		{"dmesg.txt", func(w io.Writer) error { return writeKernelLog(w, r) }},
	} {
		// A broken machine is the reason for a report, so a part that cannot be
		// had is replaced by the reason.
		var content bytes.Buffer
		if err := part.write(&content); err != nil {
			part.name += ".missing"
			content.Reset()
			fmt.Fprintln(&content, err)
		}
		w, err := z.CreateHeader(&zip.FileHeader{Name: part.name, Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			_, err = content.WriteTo(w)
		}
		if err != nil {
			return err
		}
	}
	if err := z.Close(); err != nil {
		return err
	}
	err := outfile.Write(outfile.File{Path: b.path, Data: archive.Bytes()})
	b.written = err == nil
	return err
}

func (b *BugReport) writeTopology(w io.Writer) error {
	d, simulated, err := b.target.open()
	if err != nil {
		return err
	}
	if simulated != nil {
		defer simulated.Close()
	}
	return topology.WriteSnapshot(w, d)
}

func (b *BugReport) writeTrace(w io.Writer) error {
	data, err := os.ReadFile(b.target.Trace)
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return errors.New("no probe ran")
	}
	_, err = w.Write(data)
	return err
}

// steering matches the variables that change what gokfd does.
var steering = regexp.MustCompile(`^(GOKFD_|HSA_|KFD(SIM|VM)=|(ROCR|HIP|CUDA)_VISIBLE_DEVICES=)`)

func writeVersions(w io.Writer, r *Report) error {
	kernel, err := command("uname", "-srm") // -a would give away the host's name
	if err != nil {
		kernel = err.Error()
	}
	fmt.Fprintf(w, "gokfd %s\ngo %s %s\nkernel %s\ndriver %s\nsimulated %v\n", r.Gokfd, runtime.Version(), r.System, strings.TrimSpace(kernel), r.Driver, r.Simulated)
	for _, setting := range os.Environ() {
		if steering.MatchString(setting) {
			fmt.Fprintln(w, "env", setting)
		}
	}
	return nil
}

var aboutTheGPU = regexp.MustCompile(`(?i)kfd|amdgpu|drm`)

func writeKernelLog(w io.Writer, r *Report) error {
	if !simcause.IsRealDriver(r.Driver, r.Simulated) {
		return errors.New("a simulated driver has no kernel log")
	}
	log, err := command("dmesg")
	for line := range strings.Lines(log) {
		if aboutTheGPU.MatchString(line) {
			fmt.Fprint(w, line)
		}
	}
	return err
}

func command(name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", name, err, firstLine(string(out)))
	}
	return string(out), nil
}
