package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/gokfd/gokfd/cmd/kfdtrace/internal/ptrace"
	"github.com/gokfd/gokfd/internal/cli"
	"github.com/gokfd/gokfd/trace"
	"github.com/gokfd/gokfd/trace/ebpf"
)

// A tracer delivers the calls of a process, by either method.
type tracer interface {
	Header() trace.Header
	Next() (*trace.Record, error)
	// Signal passes a signal on to the command. With no command it ends the trace.
	Signal(os.Signal)
	// Wait returns the command's status, as a shell gives it.
	Wait() (int, error)
	Close() error
}

// startTracer prefers eBPF, which does not stop the process. Only ptrace calls slow.
func (c *command) startTracer(slow func(*trace.Record)) (tracer, error) {
	config := ebpf.Config{BufferSize: c.buffer << 20}
	if c.pid != 0 {
		t, err := config.Attach(c.pid)
		if isUnavailable(err) {
			return nil, fmt.Errorf("%w; only -p needs eBPF, so start the program with kfdtrace -- COMMAND", err)
		}
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(c.Stderr, "kfdtrace: tracing process %d\n", c.pid)
		return ebpfTracer{t, nil}, nil
	}
	if !c.ptrace {
		cmd := c.newCommand()
		t, err := config.Start(cmd)
		if err == nil {
			return ebpfTracer{t, cmd}, nil
		}
		if !isUnavailable(err) || cmd.Process != nil { // nothing runs twice
			return nil, err
		}
	}
	t, err := ptrace.Start(c.newCommand(), slow)
	if err != nil {
		return nil, err
	}
	return ptraceTracer{t, c.Stderr}, nil
}

// isUnavailable reports whether an error means that eBPF cannot be used here.
func isUnavailable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
}

func (c *command) newCommand() *exec.Cmd {
	cmd := exec.Command(c.Arg(0), c.Args()[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if c.json && c.output == "" {
		cmd.Stdout = os.Stderr // it would spoil the JSON
	}
	return cmd
}

type ptraceTracer struct {
	*ptrace.Tracer
	warnings io.Writer
}

func (t ptraceTracer) Next() (*trace.Record, error) {
	r, err := t.Tracer.Next()
	if err == nil && r.Call == trace.Lost {
		fmt.Fprintf(t.warnings, "kfdtrace: process %d hides its memory (it is not dumpable, or its program is not readable), "+
			"so its calls are missing or incomplete; trace it as root\n", r.PID)
	}
	return r, err
}

type ebpfTracer struct {
	*ebpf.Tracer
	cmd *exec.Cmd // nil for a process that was running already
}

func (t ebpfTracer) Signal(sig os.Signal) {
	if t.cmd == nil {
		t.Stop()
		return
	}
	_ = t.cmd.Process.Signal(sig) // it may have exited
}

func (t ebpfTracer) Wait() (int, error) {
	if t.cmd == nil {
		return cli.OK, nil
	}
	err := t.cmd.Wait()
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return cli.OK, err
	}
	if ws, ok := exit.Sys().(syscall.WaitStatus); ok && ws.Signaled() {
		return 128 + int(ws.Signal()), nil
	}
	return exit.ExitCode(), nil
}
