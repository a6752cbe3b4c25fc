package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/sim"
)

const (
	sweepBatch = 25              // random kernels in one compilation
	runLimit   = 2 * time.Minute // for one program on one device
)

// A runner checks programs in several builds, and counts the outcomes.
type runner struct {
	stdout  io.Writer
	dir     string
	tools   *corpus.Toolchain
	builds  []corpus.Build
	kernels *regexp.Regexp
	real    bool
	keep    string

	launches, failures int
	where              string // the device, for the last line
}

func (r *runner) setBuilds(list string) error {
	if list == "all" {
		r.builds = corpus.WholeMatrix()
		return nil
	}
	r.builds = nil
	for name := range strings.SplitSeq(list, ",") {
		b, err := corpus.ParseBuild(name)
		if err != nil {
			return err
		}
		r.builds = append(r.builds, b)
	}
	return nil
}

func (r *runner) corpus(ctx context.Context) error {
	p, err := corpus.Load(r.dir)
	if err != nil {
		return err
	}
	if err := r.check(ctx, p, "corpus"); err != nil {
		return err
	}
	return r.verdict()
}

func (r *runner) sweep(ctx context.Context, seed uint64, count int) error {
	// What a sweep compiles is of no use afterwards.
	cache, err := os.MkdirTemp("", "sweep")
	if err != nil {
		return err
	}
	defer os.RemoveAll(cache)
	r.tools.CacheIn(cache)
	for ; count > 0; seed, count = seed+sweepBatch, count-sweepBatch {
		p, err := corpus.Random(r.dir, seed, min(count, sweepBatch))
		if err != nil {
			return err
		}
		if err := r.check(ctx, p, fmt.Sprint("random_", seed)); err != nil {
			return err
		}
		fmt.Fprintf(r.stdout, "seeds %d to %d done\n", seed, seed+uint64(len(p.Cases))-1)
	}
	return r.verdict()
}

// check runs a program in every build. A wrong result is printed and counted, not returned.
func (r *runner) check(ctx context.Context, p *corpus.Program, name string) error {
	for _, b := range r.builds {
		s, err := r.tools.Suite(ctx, p, b)
		if err != nil {
			return fmt.Errorf("%s for %v: %w", name, b, err)
		}
		s = s.Only(r.kernels.MatchString)
		err = r.run(ctx, s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.launches += len(s.Cases)
		if err == nil {
			continue
		}
		r.failures++
		fmt.Fprintf(r.stdout, "FAIL %v\n%v\n", b, err)
		if r.keep != "" {
			if err := os.WriteFile(filepath.Join(r.keep, fmt.Sprintf("%s-%v.hsaco", name, b)), s.Code, 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) run(ctx context.Context, s *corpus.Suite) (err error) {
	var options []hsa.Option
	if !r.real {
		var d *sim.Driver
		if d, err = sim.New(s.Build.Target); err != nil {
			return err
		}
		defer func() {
			err = errors.Join(err, d.Close())
			for _, v := range d.Violations() {
				err = errors.Join(err, errors.New(v.String()))
			}
		}()
		options = append(options, hsa.WithDriver(d))
	}
	rt, err := hsa.Open(options...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close()) }()
	dev, err := rt.DefaultDevice()
	if err != nil {
		return err
	}
	if r.where = dev.String(); rt.Simulated() {
		r.where = "the simulator"
	}
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	return s.Run(ctx, dev)
}

func (r *runner) verdict() error {
	if r.failures > 0 {
		return fmt.Errorf("%d programs disagree with the host", r.failures)
	}
	if r.launches == 0 {
		return fmt.Errorf("no kernel matches %q", r.kernels)
	}
	fmt.Fprintf(r.stdout, "ok (%d launches on %s agree with the host)\n", r.launches, r.where)
	return nil
}
