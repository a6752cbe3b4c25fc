// Package hostcall answers a running kernel's printf, assert and malloc, for a
// program that runs queues of its own. A program that uses package hsa's streams
// does not need it.
//
// A kernel whose hidden arguments include loader.HiddenHostcallBuffer puts its
// requests in the buffer of a [Server], and spins until they are answered. That is
// how HIP compiles printf by default. OpenCL's printf and -mprintf-kind=buffered use
// another argument, loader.HiddenPrintfBuffer, which only package hsa serves.
package hostcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	protocol "github.com/gokfd/gokfd/hsa/internal/hostcall"
	"github.com/gokfd/gokfd/hsa/signal"
	"github.com/gokfd/gokfd/kfd"
)

// HeapSize is the number of bytes in which a kernel's malloc keeps its state. For a
// kernel whose hidden arguments include loader.HiddenHeap, the caller allocates that
// much zeroed memory, once for each GPU. It keeps that memory for as long as any
// block from malloc is in use.
const HeapSize = protocol.HeapSize

// ErrDamaged means that a kernel overwrote a server's buffer, or was linked with a
// device library that lays it out in another way. The server answers no more.
var ErrDamaged = protocol.ErrDamaged

// A Config holds the options of a server. The zero value selects the defaults.
//
// The server calls the writers, Malloc, Free and OnError on its own goroutine, one
// at a time, while the kernel waits. They must not stop or close the server.
type Config struct {
	// Stdout and Stderr get each printf, and each failed assert, as one Write. They
	// are those of package os if nil.
	Stdout, Stderr io.Writer

	// Malloc and Free supply the memory for a kernel's malloc, which without them
	// returns null. Malloc returns the address of whole pages that the GPU maps, or 0 if
	// memory is short. A block of 2 MiB must be aligned to 2 MiB, as [kfd.Device] memory
	// from [kfd.GPU.Alloc] is. The address that Free gets comes from the GPU's code, and
	// may be wrong. The caller owns the blocks, and must itself release those that no
	// kernel ever gives back.
	Malloc func(size uint64) (addr uint64)
	Free   func(addr uint64) error

	// OnError is called for each request that fails before the context of [Start] ends.
	// If it is nil, a line goes to Stderr. The kernel normally runs on. If the error
	// matches [ErrDamaged], the kernel may spin until its queue is closed, so cancel any
	// wait for it.
	OnError func(error)

	_ [0]func() // not comparable, so that a field of any type can be added
}

// A Server answers the kernels of one queue. It comes from [Start], whose caller
// closes it. The methods are safe for concurrent use, and those of a nil or zero
// Server do nothing.
type Server struct {
	memory   *kfd.Memory
	addr     uint64
	doorbell *signal.Signal
	cancel   context.CancelFunc
	stopped  chan struct{}
	freeing  sync.Once
	hold     hold
}

// Start allocates a buffer, of 4 KiB for each wave (warp) that the GPU can hold. A
// new goroutine answers the requests in it until the context ends, or the server or
// the pool is stopped. Close the queue first, then the server, and then the pool and
// the process.
//
// On a GPU without PCIe atomics, the error matches [errors.ErrUnsupported].
func Start(ctx context.Context, g *kfd.GPU, signals *signal.Pool, c Config) (*Server, error) {
	if err := signals.Share(g); err != nil {
		return nil, fmt.Errorf("serve hostcalls: %w", err)
	}
	c.setDefaults(g)
	s := &Server{stopped: make(chan struct{}), hold: hold{signals: signals}}
	buffer, err := s.create(g, signals, s.hold.releaseDuringCalls(c))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("serve the hostcalls of %v: %w", g.Info(), err), s.free())
	}
	onError := func(err error) {
		if ctx.Err() == nil { // or else the caller may have cut its own writers short
			c.OnError(err)
		}
	}
	untilStop, cancel := context.WithCancel(ctx)
	s.cancel = cancel
	go s.serve(untilStop, buffer, signals, onError)
	return s, nil
}

func (c *Config) setDefaults(g *kfd.GPU) {
	c.Stdout = cmp.Or[io.Writer](c.Stdout, os.Stdout)
	c.Stderr = cmp.Or[io.Writer](c.Stderr, os.Stderr)
	if c.OnError == nil {
		c.OnError = func(err error) { fmt.Fprintf(c.Stderr, "gokfd: a kernel on %v called the host: %v\n", g.Info(), err) }
	}
}

func (s *Server) create(g *kfd.GPU, signals *signal.Pool, c Config) (*protocol.Buffer, error) {
	link, err := g.HostLink()
	if err != nil {
		return nil, err
	}
	if !link.Atomics() {
		return nil, fmt.Errorf("%w: they take PCIe atomics, and the GPU has none; remove printf, assert and malloc, and compile with -O3", errors.ErrUnsupported)
	}
	// The device library never checks for a free packet: each wave needs its own.
	properties := g.Info().Properties
	waves := properties.Int("simd_count") * properties.Int("max_waves_per_simd")
	s.memory, err = g.Alloc(int(protocol.Size(waves)), kfd.Host)
	if err != nil {
		return nil, err
	}
	s.addr = s.memory.Addr()
	s.doorbell, err = signals.New(0)
	if err != nil {
		return nil, err
	}
	return protocol.New(s.memory.Bytes(), protocol.Config{
		Address:  s.addr,
		Doorbell: s.doorbell.Handle(),
		Packets:  waves,
		Output:   protocol.Output{Stdout: c.Stdout, Stderr: c.Stderr},
		Alloc:    c.Malloc,
		Free:     c.Free,
	})
}

func (s *Server) serve(ctx context.Context, buffer *protocol.Buffer, signals *signal.Pool, onError func(error)) {
	defer close(s.stopped)
	for {
		s.hold.take()
		seen := s.doorbell.Load()
		_, err := buffer.Serve()
		s.hold.release()
		if err != nil {
			onError(err)
		}
		if errors.Is(err, ErrDamaged) || ctx.Err() != nil {
			return
		}
		rung := func() (bool, error) { return s.doorbell.Load() != seen, nil }
		if err := signals.Wait(ctx, rung); err != nil {
			return
		}
	}
}

// Addr returns the value for loader.HiddenArgs.HostcallBuffer. It is valid until
// Close.
func (s *Server) Addr() uint64 {
	if s.isNil() {
		return 0
	}
	return s.addr
}

// Stop stops answering requests. It keeps the buffer, so it is safe while a kernel
// is still running. If a writer or a function of the [Config] is being called, Stop
// waits for that call, and none is called afterwards.
func (s *Server) Stop() {
	if s.isNil() {
		return
	}
	s.cancel()
	<-s.stopped
}

// Close stops the server and frees its buffer. Every kernel that was given the
// buffer must have finished, or its queue be closed. A second call does nothing.
func (s *Server) Close() error {
	if s.isNil() { // deferred before the error of Start was checked
		return nil
	}
	s.Stop()
	return s.free()
}

func (s *Server) isNil() bool { return s == nil || s.cancel == nil }

func (s *Server) free() (err error) {
	s.freeing.Do(func() {
		if s.doorbell != nil {
			s.doorbell.Free()
		}
		if s.memory != nil {
			err = s.memory.Free()
		}
	})
	return err
}
