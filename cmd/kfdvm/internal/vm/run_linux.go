package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
	"github.com/gokfd/gokfd/internal/cli"
)

// lastWords is how long a guest that has failed may take to finish its log.
const lastWords = 30 * time.Second

// Run boots a guest, runs cmd there, and returns its status as a shell would.
// Signals go to the command, or end the boot. An error holds the kernel's log.
func (c Config) Run(cmd Command, signals <-chan os.Signal) (status int, err error) {
	if err := c.checkQEMU(); err != nil {
		return 0, err
	}
	c.Emulate = c.Emulate || !haveKVM()
	initramfs, err := c.makeInitramfs(cmd)
	if err != nil {
		return 0, err
	}
	m, err := c.startMachine(initramfs)
	initramfs.Close()
	if err != nil {
		return 0, err
	}
	defer m.stop()

	s := &session{
		config: &c, machine: m, guest: wire.NewConn(m.port), doing: "booting",
		outputs:   map[wire.Kind]io.Writer{wire.Stdout: cmd.Stdout, wire.Stderr: cmd.Stderr},
		wantInput: make(chan struct{}, 1), started: make(chan struct{}), interrupted: make(chan syscall.Signal, 1),
	}
	go s.sendInput(cmd.Stdin)
	go s.sendSignals(signals)
	status, err = s.serve()
	if err != nil {
		m.stop()
		return 0, fmt.Errorf("%w%s%s", err,
			excerpt("QEMU says", withoutNoise(m.complaints.String())), excerpt("The kernel's log ends", m.console.String()))
	}
	return status, s.outputErr
}

// A session is the conversation with a guest. A send to the guest can fail only
// when QEMU has ended, and serve deals with that.
type session struct {
	config  *Config
	machine *machine
	guest   *wire.Conn

	wantInput   chan struct{}
	started     chan struct{}       // closed when the command runs
	interrupted chan syscall.Signal // a signal that came before that

	// Only serve uses these.
	doing     string
	running   bool
	outputs   map[wire.Kind]io.Writer // those that can still be written
	outputErr error
}

// serve handles the guest's messages until the command or the guest ends.
// While it waits for our own output to be read, the guest is not silent.
func (s *session) serve() (status int, err error) {
	messages := make(chan wire.Message)
	done := make(chan struct{})
	defer close(done)
	go s.receive(messages, done)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	quiet := silence{pid: s.machine.cmd.Process.Pid}
	for {
		select {
		case m, ok := <-messages:
			switch {
			case !ok:
				return 0, s.whyEnded()
			case m.Kind == wire.Exit:
				return int(m.Data[0]), nil
			case m.Kind == wire.Failure:
				return 0, errors.New(string(m.Data))
			}
			s.handle(m)
			quiet.length = 0
		case sig := <-s.interrupted:
			return 128 + int(sig), nil
		case <-ticker.C:
			quiet.tick()
			if quiet.length > s.config.HangLimit {
				return 0, s.hung()
			}
		}
	}
}

func (s *session) receive(messages chan<- wire.Message, done <-chan struct{}) {
	defer close(messages)
	for {
		m, err := s.guest.Receive()
		if err != nil {
			return
		}
		select {
		case messages <- m:
		case <-done:
			return
		}
	}
}

func (s *session) handle(m wire.Message) {
	switch m.Kind {
	case wire.Step:
		s.doing = string(m.Data)
	case wire.Started:
		if !s.running {
			s.running, s.doing = true, "running the command"
			close(s.started)
		}
	case wire.Stdout, wire.Stderr:
		s.writeOutput(m)
	case wire.WantInput:
		select {
		case s.wantInput <- struct{}{}:
		default:
		}
	}
}

// writeOutput closes the command's pipe when ours fails, so that it gets SIGPIPE.
func (s *session) writeOutput(m wire.Message) {
	w := s.outputs[m.Kind]
	if w == nil {
		return
	}
	_, err := w.Write(m.Data)
	if err == nil {
		return
	}
	if !errors.Is(err, syscall.EPIPE) {
		s.outputErr = err
	}
	delete(s.outputs, m.Kind)
	go s.guest.Send(wire.CloseOutput, byte(m.Kind)) //nolint:errcheck // see session
}

func (s *session) sendInput(stdin io.Reader) {
	data := make([]byte, wire.MaxData)
	for {
		select {
		case <-s.wantInput:
		case <-s.machine.ended:
			return
		}
		n, _ := io.ReadAtLeast(stdin, data, 1) // an error is the end too
		_ = s.guest.Send(wire.Input, data[:n]...)
	}
}

func (s *session) sendSignals(signals <-chan os.Signal) {
	for {
		select {
		case sig := <-signals:
			s.sendSignal(sig.(syscall.Signal))
		case <-s.machine.ended:
			return
		}
	}
}

func (s *session) sendSignal(sig syscall.Signal) {
	select {
	case <-s.started:
	default:
		select {
		case s.interrupted <- sig:
		default:
		}
		return
	}
	kind := wire.Signal
	if (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && cli.InForeground() {
		kind = wire.GroupSignal // as the terminal would do
	}
	_ = s.guest.Send(kind, byte(sig))
}

func (s *session) hung() error {
	if s.machine.askForBacktrace() == nil {
		s.machine.awaitEnd(min(lastWords, s.config.HangLimit))
	}
	s.machine.stop()
	if strings.Contains(s.machine.complaints.String(), "KVM internal error") {
		return fmt.Errorf("KVM stopped the guest while it was %s; -emulate does without KVM", s.doing)
	}
	return fmt.Errorf("the guest hung while %s: it was silent for %v (-hang sets that limit)", s.doing, s.config.HangLimit)
}

// whyEnded explains a port that has closed.
func (s *session) whyEnded() error {
	s.machine.awaitEnd(lastWords)
	s.machine.stop()
	reason := panicReason(s.machine.console.String())
	switch state := s.machine.cmd.ProcessState; {
	case strings.HasPrefix(reason, "hung_task"):
		return fmt.Errorf("the guest hung while %s: a task was blocked in the kernel for %v (-hang sets that limit)", s.doing, s.config.HangLimit)
	case reason != "":
		return fmt.Errorf("the guest's kernel panicked while %s: %s", s.doing, reason)
	case !state.Success() && s.machine.console.String() == "":
		return fmt.Errorf("QEMU failed while the guest was %s: %v%s", s.doing, state, s.machine.confinementHint())
	case !state.Success():
		return fmt.Errorf("QEMU failed while the guest was %s: %v", s.doing, state)
	}
	return fmt.Errorf("the guest stopped while %s", s.doing)
}

// withoutNoise drops a warning that QEMU gives for every vfio-user device.
func withoutNoise(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "Could not enable error recovery") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
