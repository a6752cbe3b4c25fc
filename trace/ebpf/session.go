//go:build linux && (amd64 || arm64)

package ebpf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/capture"
	"github.com/gokfd/gokfd/trace"
)

const (
	maxTasks      = 1 << 15
	minBufferSize = 1 << 16 // a multiple of any page size
	maxBufferSize = 1 << 30

	// The helpers that read memory are for programs under a licence that is
	// compatible with the GPL, and this is the kernel's name for MIT's.
	license = "Dual MIT/GPL"
)

type session struct {
	programs
	reader *ringbuf.Reader
	owned  []io.Closer
	links  []link.Link
	halt   sync.Once

	start     uint64 // when tracing began
	assembler *capture.Assembler
	sample    ringbuf.Record
	ended     bool
}

func (c Config) start(cmd *exec.Cmd) (*Tracer, error) {
	self, err := findTarget("self")
	if err != nil {
		return nil, err
	}
	self.pid = -1
	t, err := c.open(self)
	if err != nil {
		return nil, err
	}
	if err := t.launch(cmd); err != nil {
		t.Close()
		return nil, err
	}
	exit, err := openProcess(cmd.Process.Pid)
	if err != nil {
		t.Close()
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	t.stopAt(exit)
	return t, nil
}

// launch starts cmd while the kernel traces the children of this one thread.
func (s *session) launch(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	l, err := hook("sched_process_fork", s.onLaunch(unix.Gettid()))
	if err != nil {
		return explain(err)
	}
	defer l.Close()
	return cmd.Start()
}

func (c Config) attach(pid int) (*Tracer, error) {
	exit, err := openProcess(pid)
	if err != nil {
		return nil, err
	}
	var t *Tracer
	target, err := findTarget(fmt.Sprint(pid))
	if err == nil {
		t, err = c.open(target)
	}
	if err != nil {
		exit.Close()
		return nil, err
	}
	for _, fd := range openDevices(pid) {
		t.assembler.AddDevice(int(target.pid), fd)
	}
	t.stopAt(exit)
	return t, nil
}

func (c Config) open(target target) (*Tracer, error) {
	if c.BufferSize < 0 || c.BufferSize > maxBufferSize {
		return nil, fmt.Errorf("a trace buffer of %d bytes is out of range: the limit is 1 GiB", c.BufferSize)
	}
	if c.BufferSize == 0 {
		c.BufferSize = DefaultBufferSize
	}
	t := new(Tracer)
	t.target = target
	t.start, t.assembler = now(), capture.NewAssembler()
	if err := t.load(1 << bits.Len(uint(max(c.BufferSize, minBufferSize)-1))); err != nil {
		t.Close()
		return nil, explain(err)
	}
	return t, nil
}

func (s *session) load(bufferSize uint32) (err error) {
	_ = rlimit.RemoveMemlock() // needed only before Linux 5.11, where the next step says so
	for _, m := range []struct {
		dst  **ebpf.Map
		spec ebpf.MapSpec
	}{
		{&s.lost, ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1}},
		{&s.tasks, ebpf.MapSpec{Type: ebpf.Hash, KeySize: 8, ValueSize: 1, MaxEntries: maxTasks}},
		{&s.scratch, ebpf.MapSpec{Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: maxEvent, MaxEntries: 2}},
		{&s.events, ebpf.MapSpec{Type: ebpf.RingBuf, MaxEntries: bufferSize}},
	} {
		if *m.dst, err = ebpf.NewMap(&m.spec); err != nil {
			return err
		}
		s.owned = append(s.owned, *m.dst)
	}
	if s.reader, err = ringbuf.NewReader(s.events); err != nil {
		return err
	}
	s.owned = append(s.owned, s.reader)
	// In this order no task outstays its life in the map, and no call is seen
	// to start without being seen to return.
	for _, h := range []struct {
		tracepoint string
		program    asm.Instructions
	}{
		{"sched_process_exit", s.onTaskExit()},
		{"sched_process_fork", s.onFork()},
		{"sys_exit", s.onSyscall(1)},
		{"sys_enter", s.onSyscall(0)},
	} {
		l, err := hook(h.tracepoint, h.program)
		if err != nil {
			return err
		}
		s.links = append(s.links, l)
	}
	return nil
}

// hook runs a program at a raw tracepoint.
func hook(tracepoint string, insns asm.Instructions) (link.Link, error) {
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "kfdtrace", Type: ebpf.RawTracepoint, Instructions: insns, License: license})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tracepoint, err)
	}
	defer prog.Close() // the link keeps it
	l, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: tracepoint, Program: prog})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tracepoint, err)
	}
	return l, nil
}

// explain says what to do about a failure to set up tracing.
func explain(err error) error {
	const instead = "a gokfd program traces itself with GOKFD_TRACE=FILE"
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("tracing with eBPF: %w (run as root, or with CAP_BPF and CAP_PERFMON; without privileges, %s)", fs.ErrPermission, instead)
	case errors.Is(err, ebpf.ErrNotSupported), errors.Is(err, unix.ENOSYS), errors.Is(err, unix.ENOENT), errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w: %w (tracing needs Linux 5.8 or later with CONFIG_BPF_EVENTS, and not locked down; %s)", errors.ErrUnsupported, err, instead)
	}
	return fmt.Errorf("tracing with eBPF: %w", err)
}

func now() uint64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // fails only for an unknown clock
	return uint64(ts.Nano())
}

// stopAt stops tracing when a process exits.
func (s *session) stopAt(process *os.File) {
	s.owned = append(s.owned, process)
	go func() {
		awaitExit(process)
		s.stop()
	}()
}

func (s *session) next() (*trace.Record, error) {
	a := s.assembler
	for {
		r := a.Next()
		if r != nil {
			return r, nil
		}
		if s.ended {
			return nil, io.EOF
		}
		switch err := s.reader.ReadInto(&s.sample); {
		case err == nil:
			a.Add(parseEvent(s.sample.RawSample, s.start))
		case errors.Is(err, ringbuf.ErrFlushed):
			var lost uint64
			if err := s.lost.Lookup(uint32(0), &lost); err != nil {
				return nil, fmt.Errorf("reading the count of lost events: %w", err)
			}
			a.NoteLost(lost, time.Duration(now()-s.start))
			a.Finish()
			s.ended = true
		default:
			return nil, fmt.Errorf("reading events: %w", err)
		}
	}
}

func (s *session) stop() {
	s.halt.Do(func() {
		for i := len(s.links) - 1; i >= 0; i-- {
			s.links[i].Close()
		}
		if s.reader != nil {
			_ = s.reader.Flush() // fails only once closed, and Close comes here first
		}
	})
}

func (s *session) close() (err error) {
	s.stop()
	for _, c := range s.owned {
		err = errors.Join(err, c.Close())
	}
	s.owned = nil
	return err
}
