// Package cli holds what all commands share: exit statuses, -h and -version,
// and what happens on a signal or when standard output cannot be written.
package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
)

// Exit statuses.
const (
	OK      = 0
	Failure = 1
	Usage   = 2
	NoGPU   = 77 // "skip" to autopkgtest, Meson and Automake

	// The statuses that shells give to a command that cannot start.
	CannotExecute = 126
	NotFound      = 127
)

// A Command is the flags and output streams of one run of a command.
type Command struct {
	*flag.FlagSet
	Stdout, Stderr io.Writer

	synopsis, examples string
	version            bool
	stdout             *checkedWriter
	reported           error // all that Fail has been given
}

// New starts a command. The help is synopsis, then the flags, then examples.
func New(name, synopsis, examples string, stdout, stderr io.Writer) *Command {
	checked := newCheckedWriter(stdout)
	c := &Command{
		FlagSet: flag.NewFlagSet(name, flag.ContinueOnError),
		Stdout:  checked, stdout: checked, Stderr: stderr, synopsis: synopsis, examples: examples,
	}
	c.SetOutput(io.Discard)
	c.BoolVar(&c.version, "version", false, "print the version and exit")
	return c
}

// ParseArgs parses the flags. If done is set, the command exits with status.
func (c *Command) ParseArgs(args []string) (status int, done bool) {
	defer c.Finish(&status)
	switch err := c.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(c.Stdout, "%s\n\nFlags:\n", c.synopsis)
		c.SetOutput(c.Stdout)
		c.PrintDefaults()
		fmt.Fprintf(c.Stdout, "\nExamples:\n%s\n", c.examples)
		return OK, true
	case err != nil:
		return c.Misuse("%v", err), true
	case c.version:
		fmt.Fprintf(c.Stdout, "%s (gokfd) %s %s %s/%s\n", c.Name(), Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return OK, true
	}
	return OK, false
}

// Misuse reports a wrong command line and returns [Usage].
func (c *Command) Misuse(format string, args ...any) int {
	fmt.Fprintf(c.Stderr, "%s: %s\nRun '%s -h' for help.\n", c.Name(), fmt.Sprintf(format, args...), c.Name())
	return Usage
}

// Fail reports err and returns status.
func (c *Command) Fail(status int, err error) int {
	c.reported = errors.Join(c.reported, err)
	fmt.Fprintf(c.Stderr, "%s: %v\n", c.Name(), err)
	return status
}

// Version returns gokfd's version from the build information.
func Version() string {
	const module = "github.com/gokfd/gokfd"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
