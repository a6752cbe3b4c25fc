package main

import (
	"errors"
	"fmt"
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
		unavailable := errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
		if !unavailable || cmd.Process != nil { // nothing runs twice
			return nil, err
		}
	}
	return ptrace.Start(c.newCommand(), slow)
}

func (c *command) newCommand() *exec.Cmd {
	cmd := exec.Command(c.Arg(0), c.Args()[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if c.json && c.output == "" {
		cmd.Stdout = os.Stderr // it would spoil the JSON
	}
	return cmd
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
