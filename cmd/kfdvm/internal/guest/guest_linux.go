// Package guest is the first process of kfdvm's guest. It loads the driver,
// mounts the host's files and runs the command.
package guest

import (
	"encoding/gob"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// IsInit reports whether a guest's kernel started this process. The first
// process of a container has no job.
func IsInit() bool {
	if os.Getpid() != 1 || os.Args[0] != "/init" {
		return false
	}
	_, err := os.Stat(wire.JobFile)
	return err == nil
}

// Main does the job, and does not return.
func Main() {
	job, host, err := connect()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kfdvm:", err) // the console, which the host keeps
		powerOff()
	}
	status, err := work(job, host)
	unix.Sync()
	if err != nil {
		_ = host.Send(wire.Failure, []byte(err.Error())...) // there is nobody else to tell
	} else {
		_ = host.Send(wire.Exit, byte(status))
	}
	sleepForEver() // the host ends the machine when it has read everything
}

// connect does the least that lets the guest talk to the host.
func connect() (*wire.Job, *wire.Conn, error) {
	file, err := os.Open(wire.JobFile)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	job := new(wire.Job)
	if err := gob.NewDecoder(file).Decode(job); err != nil {
		return nil, nil, fmt.Errorf("read the job: %w", err)
	}
	if err := mountKernelFiles(); err != nil {
		return nil, nil, err
	}
	if err := loadModules(job.Support); err != nil {
		return nil, nil, err
	}
	port, err := openPort()
	if err != nil {
		return nil, nil, err
	}
	return job, wire.NewConn(port), nil
}

func work(job *wire.Job, host *wire.Conn) (status int, err error) {
	steps := []struct {
		name string
		do   func() error
	}{
		{"setting up the kernel", func() error { return setUpKernel(job) }},
		{"loading amdgpu", func() error { return loadDriver(job) }},
		{"mounting the host's files", func() error { return enterHostFiles(job.Writable, host) }},
	}
	for _, step := range steps {
		if err := host.Send(wire.Step, []byte(step.name)...); err != nil {
			return 0, err
		}
		if err := step.do(); err != nil {
			return 0, err
		}
	}
	return runCommand(job, host)
}

func setUpKernel(job *wire.Job) error {
	// A kernel may lack any of these, and then only reports less.
	for name, value := range map[string]string{
		"printk":                 "7", // the boot was quiet, to save time
		"hung_task_timeout_secs": strconv.Itoa(int(job.HangLimit.Seconds())),
		"hung_task_panic":        "1",
	} {
		_ = os.WriteFile("/proc/sys/kernel/"+name, []byte(value), 0)
	}
	return raiseLoopback()
}

// raiseLoopback lets the guest's programs reach each other.
func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil //nolint:nilerr // a kernel without IP has no loopback
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("raise the loopback interface", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

func powerOff() {
	const drain = 1 // as in tcdrain(3)
	_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, drain)
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
	os.Exit(1) // the kernel panics, which ends the machine too
}

func sleepForEver() {
	for {
		_ = unix.Pause()
	}
}
