package main

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/internal/cli/outfile"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/trace"
)

const maxBufferMiB = 1024

func (c *command) capture() int {
	switch {
	case c.pid < 0:
		return c.Misuse("%d is not a process id", c.pid)
	case (c.pid == 0) == (c.NArg() == 0):
		return c.Misuse("give a command after --, or -p PID")
	case c.buffer < 1 || c.buffer > maxBufferMiB:
		return c.Misuse("-buffer must be from 1 to %d", maxBufferMiB)
	case c.ptrace && c.pid != 0:
		return c.Misuse("-ptrace traces only a command that kfdtrace starts; give one after --, not -p")
	}
	err := outfile.Distinct(outfile.Name{By: "-o", Path: c.output}, outfile.Name{By: recorder.Env, Path: recorder.Path()})
	if err != nil {
		return c.Misuse("%v", err)
	}
	status, err := c.follow()
	if err != nil {
		return c.Fail(cli.Failure, err)
	}
	return status
}

func (c *command) follow() (status int, err error) {
	// The file is opened before the command starts but emptied after, so that
	// neither a bad name nor a missing privilege destroys anything.
	var file *os.File
	isStream := outfile.IsStream(c.output)
	if c.output != "" {
		if file, err = outfile.Open(c.output, 0); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, cli.EndSignals()...)
	if c.pid == 0 {
		signal.Notify(signals, syscall.SIGQUIT) // if a tracer dies, FreeBSD kills what it traces
	}
	defer close(signals)
	defer signal.Stop(signals)
	cli.SurviveClosedPipes() // the command must still be waited for

	var p *printer
	tracer, err := c.startTracer(func(r *trace.Record) { p.write(r) })
	if err != nil {
		return 0, err
	}
	defer tracer.Close()
	go func() {
		for sig := range signals {
			fromTerminal := (sig == os.Interrupt || sig == syscall.SIGQUIT) && cli.InForeground()
			if c.pid != 0 || !fromTerminal { // a terminal signals the command too
				tracer.Signal(sig)
			}
		}
	}()

	w, header := c.Stdout, tracer.Header()
	if file != nil {
		w = file
	}
	var emptyErr error
	if file != nil && !isStream {
		emptyErr = file.Truncate(0)
	}
	header.Simulated = os.Getenv("KFDSIM") != "" || os.Getenv("KFDVM") != "" || filepath.Base(c.Arg(0)) == "kfdsim"
	p = c.newPrinter(w, header)
	for p.err == nil || c.pid == 0 { // with no output and no command, nothing is left to do
		r, err := tracer.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				p.err = err
			}
			break
		}
		p.print(r)
	}
	status, err = tracer.Wait()
	return status, errors.Join(err, emptyErr, p.finish())
}
