package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/cli/deviceflag"
	"github.com/gokfd/gokfd/internal/cli/outfile"
	"github.com/gokfd/gokfd/internal/plural"
	"github.com/gokfd/gokfd/internal/simnote"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/loader"
)

// A job is one launch.
type job struct {
	file, kernel string
	groups, size [3]int
	offset       [3]int
	lds          int
	args         []argument

	device  *deviceflag.Flag
	stack   int
	timeout time.Duration

	stdout, stderr io.Writer
}

// readInputs reads the buffers, and makes sure that the results will have
// somewhere to go.
func (j *job) readInputs() (err error) {
	if _, err := os.Stat(j.file); err != nil { // which is worth knowing even with no GPU
		return err
	}
	for i := range j.args {
		a := &j.args[i]
		if a.read {
			if a.data, err = os.ReadFile(a.path); err != nil {
				return err
			}
			a.size = len(a.data)
		}
		if a.write {
			if err := outfile.Check(a.path); err != nil {
				return err
			}
		}
	}
	return nil
}

// run launches the kernel, and leaves the results in the arguments' data.
func (j *job) run(driver ioctl.Driver) (err error) {
	options := []hsa.Option{hsa.WithDriver(driver), hsa.WithOutput(j.stdout, j.stderr), hsa.WithStackSize(j.stack)}
	if j.timeout > 0 {
		// Close waits this long for a kernel that was given up.
		options = append(options, hsa.WithStallTimeout(min(max(j.timeout, time.Second), 30*time.Second)))
	}
	rt, err := hsa.Open(options...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close()) }()
	dev, err := j.device.Device(rt)
	if err != nil {
		return err
	}
	if rt.Simulated() {
		fmt.Fprintf(j.stderr, "kfdrun: running on a simulated %v, not on hardware\n", dev.Target())
	}
	module, err := dev.LoadFile(j.file)
	if err != nil {
		return err
	}
	k, err := module.Kernel(j.kernel)
	if err != nil {
		return fmt.Errorf("%s: %w", j.file, err)
	}
	if err := j.checkArgs(k); err != nil {
		return err
	}
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	notes := simnote.Of(driver, dev.KFD().Process().FD())
	values := make([]any, len(j.args))
	for i, a := range j.args {
		if values[i], err = a.value(s, k.Info().Args[i].Kind); err != nil {
			return fmt.Errorf("argument %s: %w", a.text, err)
		}
		if b, ok := values[i].(*hsa.Buffer[byte]); ok { // this tells more than the line that allocated it
			notes.Buffer(uint64(b.Addr()), b.Len(), "given as the argument "+a.text)
		}
	}
	grid := hsa.Groups(j.groups, j.size).WithLDS(j.lds)
	if j.offset != [3]int{} {
		grid = grid.WithOffset(j.offset[0], j.offset[1], j.offset[2])
	}
	if err := s.Launch(k, grid, values...); err != nil {
		return err
	}
	if err := j.wait(s); err != nil {
		return fmt.Errorf("kernel %v: %w", k, err)
	}
	for i := range j.args {
		if a := &j.args[i]; a.write && a.size > 0 {
			if !a.read {
				a.data = make([]byte, a.size)
			}
			if err := values[i].(*hsa.Buffer[byte]).Download(context.Background(), s, a.data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) wait(s *hsa.Stream) error {
	if j.timeout == 0 {
		return s.Sync(context.Background())
	}
	ctx, cancel := context.WithTimeout(context.Background(), j.timeout)
	defer cancel()
	err := s.Sync(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not finished after %v", j.timeout)
	}
	return err
}

// checkArgs finds what Launch would, but speaks of the command line, not of Go.
func (j *job) checkArgs(k *hsa.Kernel) error {
	params := k.Info().Args
	if len(params) != len(j.args) {
		return fmt.Errorf("kernel %v takes %s, not %d: %s", k, plural.Of(len(params), "argument"), len(j.args), describeArgs(params))
	}
	for i, a := range j.args {
		switch p := params[i]; {
		case p.Kind == loader.DynamicSharedPointer:
			if !a.local {
				return fmt.Errorf("argument %s: kernel %v takes a __local pointer there: local:BYTES", a.text, k)
			}
		case p.Kind == loader.GlobalBuffer && a.path == "" && string(a.data) != string(make([]byte, 8)):
			return fmt.Errorf("argument %s: kernel %v takes a buffer there: in:, out:, inout:, or u64:0 for null", a.text, k)
		case p.Kind != loader.GlobalBuffer && (a.path != "" || len(a.data) != int(p.Size)):
			return fmt.Errorf("argument %s: kernel %v takes a value of %s there", a.text, k, plural.Of(p.Size, "byte"))
		}
	}
	return nil
}

// value returns the argument as Launch takes it.
func (a argument) value(s *hsa.Stream, kind loader.ArgKind) (any, error) {
	switch {
	case a.local:
		return hsa.Local(a.size), nil
	case kind != loader.GlobalBuffer && a.number != nil:
		return a.number, nil
	case kind != loader.GlobalBuffer:
		return a.data, nil
	case a.size == 0: // u64:0, or an empty file
		return nil, nil
	}
	b, err := hsa.Alloc[byte](s.Device(), a.size)
	switch {
	case err != nil:
		return nil, err
	case a.read:
		return b, b.Upload(s, a.data)
	}
	return b, b.Fill(s, 0)
}
