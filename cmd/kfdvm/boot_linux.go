package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/guest"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/initramfs"
	"github.com/gokfd/gokfd/cmd/kfdvm/internal/vm"
)

// actAsInit does not return in a guest, whose first process this program is too.
func actAsInit() {
	if guest.IsInit() {
		guest.Main()
	}
}

// boot runs a command in a guest, and returns its status as a shell would.
func boot(o *options, args []string, out outlets) (status int, err error) {
	if runtime.GOARCH != "amd64" {
		return 0, errors.New("booting a guest needs Linux on amd64; -listen serves a guest of your own")
	}
	if err := findKernel(&o.guest); err != nil {
		return 0, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	cmd := vm.Command{Args: args, Env: os.Environ(), Dir: dir, Stdin: input(), Stdout: out.stdout, Stderr: out.stderr}
	signals := catchSignals(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	endings := catchSignals(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	go func() {
		for range endings {
			out.hurry()
		}
	}()
	if len(o.gpus.Profiles) > 0 {
		devices, stop, err := serveNameless(o.gpus)
		if err != nil {
			return 0, err
		}
		defer stop()
		o.guest.Devices = devices
		cmd.Env = append(cmd.Env, "KFDVM=1") // so that gokfd does not call the GPU real
	}
	return o.guest.Run(cmd, signals)
}

// findKernel fills in this machine's kernel, and the installed modules of the one that is booted.
func findKernel(c *vm.Config) error {
	if c.Kernel == "" {
		var system unix.Utsname
		if err := unix.Uname(&system); err != nil {
			return os.NewSyscallError("uname", err)
		}
		c.Kernel = "/boot/vmlinuz-" + unix.ByteSliceToString(system.Release[:])
		if err := unix.Access(c.Kernel, unix.R_OK); err != nil {
			return fmt.Errorf("read this machine's kernel, %s: %w; name one with -kernel and -modules", c.Kernel, err)
		}
	}
	if c.Modules != "" {
		return nil
	}
	release, err := initramfs.KernelRelease(c.Kernel)
	if err != nil {
		return err
	}
	c.Modules = "/lib/modules/" + release
	if release == "" || unix.Access(c.Modules, unix.R_OK) != nil {
		return fmt.Errorf("the modules of %s are not installed; name its lib/modules/RELEASE with -modules", c.Kernel)
	}
	return nil
}

// input returns what the command reads. The guest asks for input before the
// command does, so a background job leaves its terminal alone, or it would be stopped.
func input() io.Reader {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	if err == nil && foreground != unix.Getpgrp() {
		return io.MultiReader()
	}
	return os.Stdin
}

func catchSignals(list ...os.Signal) <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range list {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	return signals
}
