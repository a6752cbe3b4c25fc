//go:build linux && amd64

// Command guest is the part of the tests that runs on the real kernel.
//
//	guest reach                 fail unless /dev/kfd opens
//	guest table [CASE...]       print the transcript of the ioctl table
//	guest gpu-table [CASE...]   likewise, of the table for a GPU
//	guest open                  print what opening the runtime says
//	guest hang                  at the end of standard input, wait for ever
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/internal/testutil/oracle/amdkfd"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/kfd/topology"
)

func main() {
	flag.Parse()
	switch flag.Arg(0) {
	case "reach":
		_, err := os.OpenFile(ioctl.KFDPath, os.O_RDWR, 0)
		check(err)
	case "table":
		table(amdkfd.Table, flag.Args()[1:])
	case "gpu-table":
		table(amdkfd.GPUTable, flag.Args()[1:])
	case "open":
		_, err := hsa.Open()
		fmt.Printf("ErrNoGPU=%t ErrNoHardware=%t %v\n", errors.Is(err, topology.ErrNoGPU), errors.Is(err, topology.ErrNoHardware), err)
	case "hang":
		hang()
	default:
		log.Fatal("usage: guest reach|table|gpu-table|open|hang")
	}
}

// table runs each case in a process of its own, because KFD state lasts as long
// as a process.
func table(cases []amdkfd.Case, names []string) {
	for _, c := range cases {
		switch {
		case len(names) > 0 && !slices.Contains(names, c.Name):
		case len(names) == 1:
			d, err := recorder.FromEnv(ioctl.System())
			check(err)
			c.Run(amdkfd.Machine{Driver: d, Sleepers: func() int { return len(sleepers()) }, Interrupt: interrupt}, os.Stdout)
		default:
			cmd := exec.Command(os.Args[0], flag.Arg(0), c.Name)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			check(cmd.Run())
		}
	}
}

// hang maps the event page through a descriptor that is older than the tracer,
// and then sleeps in the driver.
func hang() {
	d := ioctl.System()
	fd, err := d.Open(ioctl.KFDPath)
	check(err)
	var event ioctl.CreateEventArgs
	check(ioctl.Call(d, fd, ioctl.AMDKFD_IOC_CREATE_EVENT, &event))
	fmt.Println("opened")
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)

	const size = 8 * ioctl.KFD_SIGNAL_EVENT_LIMIT
	addr, err := d.Reserve(size)
	check(err)
	check(d.Mmap(addr, size, fd, event.EventPageOffset))
	go func() {
		for len(sleepers()) == 0 {
			time.Sleep(time.Millisecond)
		}
		fmt.Println("asleep")
	}()
	var pin runtime.Pinner
	defer pin.Unpin()
	data := &ioctl.EventData{EventID: event.EventID}
	pin.Pin(data)
	check(ioctl.Call(d, fd, ioctl.AMDKFD_IOC_WAIT_EVENTS, &ioctl.WaitEventsArgs{
		EventsPtr: uint64(uintptr(unsafe.Pointer(data))), NumEvents: 1, Timeout: math.MaxUint32,
	}))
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
