package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
	"github.com/gokfd/gokfd/internal/cli"
)

// A command is the user's program, and our ends of its pipes. A send to the
// host can fail only when the host has gone, and obey deals with that.
type command struct {
	host    *wire.Conn
	pid     int
	stdin   *os.File
	outputs map[wire.Kind]*os.File
}

// runCommand returns the command's status as a shell would, when all its output is sent.
func runCommand(job *wire.Job, host *wire.Conn) (status int, err error) {
	if err := os.Chdir(job.Dir); err != nil {
		return 0, fmt.Errorf("the working directory is not in the guest: %w", err)
	}
	c := &command{host: host, outputs: make(map[wire.Kind]*os.File)}
	files, err := c.makePipes(job.OneOutput)
	if err != nil {
		return 0, err
	}
	c.pid, err = start(job, files)
	if err != nil {
		return cannotStart(err), host.Send(wire.Stderr, fmt.Appendf(nil, "kfdvm: %v\n", err)...)
	}
	for _, file := range files {
		file.Close()
	}

	_ = host.Send(wire.Started)
	go c.obey()
	var copiers sync.WaitGroup
	for kind, pipe := range c.outputs {
		copiers.Go(func() { c.sendOutput(kind, pipe) })
	}
	status, err = reapUntil(c.pid)
	_ = unix.Kill(-1, unix.SIGKILL) // what it left behind in this guest may hold the pipes
	copiers.Wait()
	return status, err
}

// makePipes returns the command's ends of its three streams.
func (c *command) makePipes(oneOutput bool) (files [3]*os.File, err error) {
	if files[0], c.stdin, err = os.Pipe(); err != nil {
		return files, err
	}
	if c.outputs[wire.Stdout], files[1], err = os.Pipe(); err != nil {
		return files, err
	}
	if oneOutput {
		files[2] = files[1]
		return files, nil
	}
	c.outputs[wire.Stderr], files[2], err = os.Pipe()
	return files, err
}

func start(job *wire.Job, files [3]*os.File) (pid int, err error) {
	os.Clearenv()
	for _, variable := range job.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			os.Setenv("PATH", path) // for the search
		}
	}
	cmd := exec.Command(job.Args[0], job.Args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // it is the user's own PATH, as in a shell
	}
	cmd.Env = job.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = files[0], files[1], files[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

func cannotStart(err error) (status int) {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return cli.NotFound
	}
	return cli.CannotExecute
}

// reapUntil collects orphans, as a first process must, until the command ends.
func reapUntil(command int) (status int, err error) {
	for {
		var how unix.WaitStatus
		pid, err := unix.Wait4(-1, &how, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, os.NewSyscallError("wait4", err)
		case pid == command && how.Signaled():
			return 128 + int(how.Signal()), nil
		case pid == command:
			return how.ExitStatus(), nil
		}
	}
}

func (c *command) sendOutput(kind wire.Kind, pipe *os.File) {
	data := make([]byte, wire.MaxData)
	for {
		n, err := pipe.Read(data)
		if err != nil {
			return
		}
		_ = c.host.Send(kind, data[:n]...)
	}
}

// obey does what the host says. It never waits for the command, so that a
// signal reaches one that does not read its input.
func (c *command) obey() {
	_ = c.host.Send(wire.WantInput)
	for {
		m, err := c.host.Receive()
		if err != nil {
			powerOff() // the host has gone
		}
		switch m.Kind {
		case wire.Input:
			go c.feed(m.Data)
		case wire.Signal:
			_ = unix.Kill(c.pid, unix.Signal(m.Data[0])) // it may have ended
		case wire.GroupSignal:
			_ = unix.Kill(-c.pid, unix.Signal(m.Data[0]))
		case wire.CloseOutput:
			c.outputs[wire.Kind(m.Data[0])].Close()
		}
	}
}

// feed asks for more input when the command has room for it.
func (c *command) feed(data []byte) {
	if len(data) == 0 {
		c.stdin.Close()
		return
	}
	if _, err := c.stdin.Write(data); err == nil {
		_ = c.host.Send(wire.WantInput)
	}
}
