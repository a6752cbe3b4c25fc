// Package amdkfd has tables of ioctl tests, for KFD without a GPU and with one.
// A case asserts nothing itself: it writes down what the driver answers. The
// tests require the same transcript from real kernels and from the simulator.
package amdkfd

import (
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"github.com/gokfd/gokfd/internal/recorder"
	"github.com/gokfd/gokfd/kfd/ioctl"
)

// A Machine is a driver that this process has not used yet, and what a case
// needs beyond system calls.
type Machine struct {
	Driver ioctl.Driver
	// Sleepers returns how many WAIT_EVENTS calls are asleep.
	Sleepers func() int
	// Interrupt makes those calls return, as a signal does whose handler was
	// installed without SA_RESTART.
	Interrupt func()
}

// A Case is a sequence of calls in a new process.
type Case struct {
	Name string
	run  func(*process)
}

// Run writes the transcript of the case to w.
func (c Case) Run(m Machine, w io.Writer) {
	p := &process{Machine: m, w: w}
	defer p.pins.Unpin()
	p.logf("== %s", c.Name)
	if p.fd = p.open(); p.fd >= 0 {
		c.run(p)
	}
}

type process struct {
	Machine
	w    io.Writer
	fd   int
	pins runtime.Pinner
}

func (p *process) logf(format string, args ...any) { fmt.Fprintf(p.w, format+"\n", args...) }

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return recorder.ErrnoName(err)
}

func (p *process) open() int {
	fd, err := p.Driver.Open(ioctl.KFDPath)
	if err != nil {
		p.logf("open = %s", outcome(err))
		return -1
	}
	return fd
}

// pinned returns the address of s, which stays put until the case ends.
func pinned[T any](p *process, s ...T) uint64 {
	if len(s) == 0 {
		return 0
	}
	p.pins.Pin(&s[0])
	return uint64(uintptr(unsafe.Pointer(&s[0])))
}

// quiet issues a request and writes nothing down.
func (p *process) quiet(req ioctl.Request, args any) error {
	return p.Driver.Ioctl(p.fd, req, reflect.ValueOf(args).UnsafePointer())
}

// call issues a request with a pointer to its argument struct. It writes down
// the fields that were set, the errno, and the fields that the driver changed.
func (p *process) call(req ioctl.Request, args any) {
	after := reflect.ValueOf(args).Elem()
	zero, before := reflect.Zero(after.Type()), reflect.ValueOf(after.Interface())
	err := p.quiet(req, args)
	p.logf("%v %s = %s %s", req, changes(zero, before), outcome(err), changes(before, after))
}

func changes(from, to reflect.Value) string {
	var list []string
	for i := range to.NumField() {
		name := to.Type().Field(i).Tag.Get("c")
		switch {
		case name == "" || from.Field(i).Equal(to.Field(i)):
		case strings.HasSuffix(name, "_ptr") || strings.HasSuffix(name, "_counter"):
			list = append(list, name) // the value differs from run to run
		default:
			list = append(list, fmt.Sprintf("%s=%#x", name, to.Field(i).Interface()))
		}
	}
	return "{" + strings.Join(list, " ") + "}"
}

// mmap maps the KFD device and returns the address, or 0.
func (p *process) mmap(size uintptr, offset uint64) uintptr {
	addr, err := p.Driver.Reserve(size)
	if err == nil {
		err = p.Driver.Mmap(addr, size, p.fd, offset)
	}
	p.logf("mmap %#x bytes at offset %#x = %s", size, offset, outcome(err))
	if err != nil {
		return 0
	}
	return addr
}

// awaitSleepers returns when n waits are asleep.
func (p *process) awaitSleepers(n int) {
	for end := time.Now().Add(patience); p.Sleepers() != n; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			p.logf("%d waits are asleep, not %d", p.Sleepers(), n)
			return
		}
	}
}
