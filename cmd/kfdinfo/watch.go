package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gokfd/gokfd/cmd/kfdinfo/internal/report"
	"github.com/gokfd/gokfd/internal/cli"
)

type watchFlags struct {
	on       *bool
	interval *time.Duration
	count    *uint
}

func addWatchFlags(c *cli.Command) watchFlags {
	return watchFlags{
		c.Bool("watch", false, "show each GPU's usage and processes, and keep updating them"),
		c.Duration("interval", time.Second, "with -watch, the `TIME` between frames"),
		c.Uint("count", 0, "with -watch, stop after `N` frames"),
	}
}

// check looks for flags that do not go together.
func (w watchFlags) check(c *cli.Command) (err error) {
	const shortest = 10 * time.Millisecond
	c.Visit(func(f *flag.Flag) {
		otherView := slices.Contains([]string{"v", "json", "targets", "save"}, f.Name) || f.Name == "format" && f.Value.String() != "text"
		switch {
		case *w.on && otherView:
			err = fmt.Errorf("-watch does not go with -%s", f.Name)
		case !*w.on && (f.Name == "interval" || f.Name == "count"):
			err = fmt.Errorf("-%s needs -watch", f.Name)
		}
	})
	if err == nil && *w.interval < shortest {
		return errors.New("-interval must be at least " + shortest.String())
	}
	return err
}

// A screen is the size of a terminal, in characters. It is zero for anything else.
type screen struct{ columns, rows int }

// screen measures standard output, which may be resized at any time.
func (p process) screen() screen {
	f, isFile := p.stdout.(*os.File)
	kind, _ := p.env("TERM")
	if !isFile || kind == "dumb" {
		return screen{}
	}
	return measure(f)
}

// run prints frames until it is interrupted, or nobody reads them.
func (w watchFlags) run(c *cli.Command, r *report.Report, out *output, measure func() screen) int {
	if len(r.GPUs) == 0 || r.Damage() != nil {
		return show(c, r, (*report.Report).Text)
	}
	interrupted, stop := c.Interruptible()
	defer stop()
	ticker := time.NewTicker(*w.interval)
	defer ticker.Stop()
	for frames := uint(1); ; frames++ {
		s := measure()
		lines := r.Frame(time.Now(), s.rows-1) // the cursor takes the last row
		_, err := io.WriteString(c.Stdout, s.render(lines))
		if err != nil || out.closed || frames == *w.count {
			return cli.OK // Finish reports the error
		}
		select {
		case <-interrupted.Done():
			return cli.OK
		case <-ticker.C:
		}
	}
}

// render returns a frame, which on a terminal replaces the one before. It changes
// no mode of the terminal, so there is nothing to undo however the command ends.
func (s screen) render(lines []string) string {
	if s == (screen{}) {
		return strings.Join(lines, "\n") + "\n\n"
	}
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	var text strings.Builder
	text.WriteString(home)
	for _, line := range lines {
		text.WriteString(cut(line, s.columns-1) + clearLine + "\n") // clearing would take a character in the last column
	}
	text.WriteString(clearBelow)
	return text.String()
}

// cut shortens a line to that many columns. It allows two for any character that
// is not ASCII, which may be wide.
func cut(line string, columns int) string {
	for i, r := range line {
		columns--
		if r >= utf8.RuneSelf {
			columns--
		}
		if columns < 0 {
			return line[:i]
		}
	}
	return line
}
