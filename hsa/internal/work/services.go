package work

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gokfd/gokfd/hsa/hostcall"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// provide readies the device for a kernel's printf, assert and malloc.
func (d *Device) provide(limit Limit, k *Kernel) error {
	if k.takes(loader.HiddenHostcallBuffer | loader.HiddenPrintfBuffer) {
		if err := d.needAtomics(k); err != nil {
			return err
		}
		d.system.text.queue.Order()
	}
	if !k.takes(loader.HiddenHeap) {
		return nil
	}
	_, err := d.heap.get(d.system, limit, "the heap of device malloc", func() (*mem.View, error) { return d.newHeap(limit) })
	return err
}

// needAtomics refuses, as HIP does, a kernel that shares a buffer with the host
// over a link without atomics.
func (d *Device) needAtomics(k *Kernel) error {
	link, err := d.hostLink()
	switch {
	case err != nil || link.Atomics():
		return err
	case k.Info.Kind == loader.Init || k.Info.Kind == loader.Fini:
		return fmt.Errorf("%w: the module has device variables with constructors or destructors, and the compiler lets the kernel that runs them call the host, "+
			"which takes PCIe atomics, and %v has none; give those variables constant initial values, or set them from a kernel of your own", errors.ErrUnsupported, d.owner)
	}
	return fmt.Errorf("%w: the kernel may call the host (printf, assert, malloc, or any code built with -O0), which takes PCIe atomics, and %v has none; "+
		"remove those calls and compile with -O3", errors.ErrUnsupported, d.owner)
}

// newHeap allocates the zeroed state of device malloc.
func (d *Device) newHeap(limit Limit) (*mem.View, error) {
	heap, err := d.AllocWithin(limit, mem.Request{Size: hostcall.HeapSize, Kind: kfd.Device, Role: mem.Heap})
	if err != nil {
		return nil, err
	}
	if err := d.Clear(limit, heap, "clearing the heap of device malloc"); err != nil {
		d.system.Unpin(heap.Alloc)
		return nil, err
	}
	return &heap, nil
}

// A hostcallServer answers the requests of one ring's waves, which spin until it
// does.
type hostcallServer struct {
	*hostcall.Server
	cancel context.CancelFunc // ends its waits for a writer or for memory
}

func (d *Device) serveHostcalls() (*hostcallServer, error) {
	if err := mem.CountMapping(); err != nil { // that of the server's buffer
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	// The pending frees may wait for the very kernel that asks for memory.
	patience := waiter{system: d.system, limit: Until(ctx), hasty: true, lasting: true}
	writers := d.system.text.patient(ctx)
	server, err := hostcall.Start(ctx, d.gpu, d.system.signals, hostcall.Config{
		Stdout:  writers.Stdout,
		Stderr:  writers.Stderr,
		Malloc:  func(size uint64) uint64 { return d.memory.Malloc(patience, size) },
		Free:    d.memory.FreeMalloc,
		OnError: func(err error) { d.hostcallFailed(err, writers.Stderr) },
	})
	if err != nil {
		cancel()
		return nil, err
	}
	d.system.text.inUse.Store(true)
	return &hostcallServer{server, cancel}, nil
}

func (d *Device) hostcallFailed(err error, stderr io.Writer) {
	if !errors.Is(err, hostcall.ErrDamaged) {
		fmt.Fprintf(stderr, "gokfd: a kernel on %v called the host: %v\n", d.owner, err)
		return
	}
	_ = d.record(&problem{cause: err}) // the waiters report it
	d.system.signals.Wake()
}

// stop returns once the server touches its memory no more. No writer can delay it.
func (h *hostcallServer) stop() {
	h.cancel()
	h.Stop()
}
