// Corpus runs the kernel corpus and random kernels outside go test, and rebuilds
// the committed sample. docs/contributing/corpus.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/testutil/corpus"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

const synopsis = `Usage: corpus [flags] ACTION

  run     run the corpus, and compare its results with the host's
  sweep   do the same with random kernels
  source  print the source of random kernels
  sample  rebuild the committed sample

Run it inside the module, after scripts/install-tools.`

const examples = `  corpus -builds gfx1201-O0 -kernel '^divide' run
  corpus -seed 1000 -count 500 sweep
  corpus -seed 1234 -count 1 source
  corpus -real -builds gfx1103-O3,gfx1103-O0 run`

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	c := cli.New("corpus", synopsis, examples, stdout, stderr)
	r := &runner{stdout: c.Stdout, builds: corpus.Matrix(), kernels: regexp.MustCompile("")}
	c.Func("builds", "a `list` of TARGET-LEVEL[-wave64][-clang|-generic], or all (default: those that the tests use)", r.setBuilds)
	c.Func("kernel", "run only the kernels whose names match this `regexp`", func(s string) (err error) {
		r.kernels, err = regexp.Compile(s)
		return err
	})
	c.BoolVar(&r.real, "real", false, "use this machine's GPU, not the simulator")
	c.StringVar(&r.keep, "keep", "", "write each code object that gives a wrong result to this `directory`")
	seed := c.Uint64("seed", 1, "the seed of the first random kernel")
	count := c.Int("count", 100, "how many random kernels")
	if status, done := c.ParseArgs(args); done {
		return status
	}
	if *count < 1 {
		return c.Misuse("-count must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	action := map[string]func() error{
		"run":    func() error { return r.corpus(ctx) },
		"sweep":  func() error { return r.sweep(ctx, *seed, *count) },
		"sample": func() error { return r.tools.WriteSample(ctx) },
		"source": func() error {
			p, err := corpus.Random(r.dir, *seed, *count)
			if err == nil {
				_, err = fmt.Fprint(c.Stdout, p.Source)
			}
			return err
		},
	}[c.Arg(0)]
	if action == nil || c.NArg() != 1 {
		return c.Misuse("name one action, after the flags: run, sweep, source or sample")
	}
	var err error
	if r.dir, err = corpusDir(ctx); err != nil {
		return c.Fail(cli.Failure, err)
	}
	if r.tools, err = corpus.NewToolchain(ctx, r.dir, testenv.ToolsDir()); err != nil {
		return c.Fail(cli.Failure, fmt.Errorf("%w (scripts/install-tools installs the compilers)", err))
	}
	if err := action(); err != nil {
		return c.Fail(cli.Failure, err)
	}
	return cli.OK
}

func corpusDir(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	dir := filepath.Join(filepath.Dir(strings.TrimSpace(string(out))), "testdata", "corpus")
	if _, err := os.Stat(dir); err != nil {
		return "", errors.New("the working directory is not inside gokfd's module")
	}
	return dir, nil
}
