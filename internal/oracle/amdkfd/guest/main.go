//go:build linux && amd64

// Command guest prints the transcript of the ioctl table on the running
// kernel. With the name of a case it runs that one; with none it runs each in
// a process of its own, because KFD state lasts as long as a process.
package main

import (
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/oracle/amdkfd"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

func main() {
	if len(os.Args) == 1 {
		for _, c := range amdkfd.Table {
			cmd := exec.Command(os.Args[0], c.Name)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			check(cmd.Run())
		}
		return
	}
	i := slices.IndexFunc(amdkfd.Table, func(c amdkfd.Case) bool { return c.Name == os.Args[1] })
	if i < 0 {
		log.Fatalf("no case is named %q", os.Args[1])
	}
	d, err := recorder.FromEnv(ioctl.System())
	check(err)
	amdkfd.Table[i].Run(amdkfd.Machine{Driver: d, Sleepers: func() int { return len(sleepers()) }, Interrupt: interrupt}, os.Stdout)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// sleepers returns the threads that sleep in WAIT_EVENTS.
func sleepers() (tids []int) {
	names, _ := filepath.Glob("/proc/self/task/*/wchan") // the pattern is well formed
	for _, name := range names {
		if where, _ := os.ReadFile(name); string(where) == "kfd_wait_on_events" {
			tid, err := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			check(err)
			tids = append(tids, tid)
		}
	}
	return tids
}

// interrupt signals each sleeper, and returns when its handler has run.
func interrupt() {
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, unix.SIGUSR1)
	defer signal.Stop(handled)

	// Go asks for SA_RESTART, which would hide the interruption from us.
	const saRestart, maskSize = 0x10000000, 8
	var action struct{ handler, flags, restorer, mask uint64 }
	sigaction := func(set, get unsafe.Pointer) {
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), uintptr(set), uintptr(get), maskSize, 0, 0); errno != 0 {
			log.Fatal("rt_sigaction: ", errno)
		}
	}
	sigaction(nil, unsafe.Pointer(&action))
	action.flags &^= saRestart
	sigaction(unsafe.Pointer(&action), nil)

	for _, tid := range sleepers() {
		check(unix.Tgkill(os.Getpid(), tid, unix.SIGUSR1))
		select {
		case <-handled:
		case <-time.After(time.Minute):
			log.Fatal("the signal never arrived")
		}
	}
}
