package vm

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A machine is a running QEMU.
type machine struct {
	cmd           *exec.Cmd
	port, monitor *os.File
	console       *tail
	complaints    *tail // QEMU's standard error
	confined      bool

	ended chan struct{} // closed when QEMU has ended, and its output is read
}

// startMachine starts QEMU, which dies with this process however that ends.
func (c *Config) startMachine(initramfs *os.File) (*machine, error) {
	port, guestPort, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer guestPort.Close()
	monitor, qemuMonitor, err := socketPair()
	if err != nil {
		port.Close()
		return nil, err
	}
	defer qemuMonitor.Close()

	m := &machine{
		cmd:  exec.Command(c.QEMU, c.qemuArgs()...),
		port: port, monitor: monitor, console: new(tail), complaints: new(tail), ended: make(chan struct{}),
	}
	m.console.copy = c.Log
	m.confined = !c.Unconfined && CanConfine()
	m.cmd.Stdout, m.cmd.Stderr = m.console, m.complaints
	m.cmd.ExtraFiles = append([]*os.File{initramfs, guestPort, qemuMonitor}, c.Devices.Files...)
	// With a group of its own, QEMU does not get the terminal's signals.
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	started := make(chan error)
	go m.run(c.ownFiles(m.cmd.Path), started)
	if err := <-started; err != nil {
		port.Close()
		monitor.Close()
		return nil, fmt.Errorf("start QEMU: %w%s", err, m.confinementHint())
	}
	return m, nil
}

func (m *machine) run(needed []string, started chan<- error) {
	// Linux sends Pdeathsig when the parent's thread ends, so that must last. Once
	// confined it is of no other use, and so stays locked.
	runtime.LockOSThread()
	var err error
	if m.confined {
		err = confineThread(needed)
	}
	if err == nil {
		err = m.cmd.Start()
	}
	started <- err
	if err == nil {
		_ = m.cmd.Wait() // the result is in ProcessState
		close(m.ended)
	}
}

// confinementHint ends the error of a QEMU that did not get going.
func (m *machine) confinementHint() string {
	if !m.confined {
		return ""
	}
	return "; if it needs setuid, a mount, or a file of /dev, /proc or /sys, try -unconfined"
}

// ownFiles returns what QEMU must be able to read, even under /dev/shm.
func (c *Config) ownFiles(qemu string) []string {
	paths := []string{qemu, c.Kernel}
	for _, file := range c.Devices.Files {
		paths = append(paths, pathOfFD(int(file.Fd())))
	}
	return paths
}

// socketPair returns our end, on which Close interrupts a read, and QEMU's.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "socket to QEMU"), os.NewFile(uintptr(fds[1]), "QEMU's socket"), nil
}

// awaitEnd gives QEMU some time to end by itself.
func (m *machine) awaitEnd(patience time.Duration) {
	select {
	case <-m.ended:
	case <-time.After(patience):
	}
}

// askForBacktrace makes the kernel panic where it is, if it can still do that.
func (m *machine) askForBacktrace() error {
	_, err := io.WriteString(m.monitor, "nmi\n")
	return err
}

// stop ends QEMU, and any script round it. It may be called twice.
func (m *machine) stop() {
	select {
	case <-m.ended:
	default:
		_ = unix.Kill(-m.cmd.Process.Pid, unix.SIGKILL) // it may just have ended
		<-m.ended
	}
	m.port.Close()
	m.monitor.Close()
}
