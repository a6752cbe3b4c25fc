//go:build oracle && linux && (amd64 || arm64)

package differential

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/gokfd/gokfd/internal/simhook"
)

// A runtime is HIP or gokfd, with one stream and one module on each device.
// Buffers are numbered in the order of their allocation. Any error ends the test.
type runtime interface {
	open(device int, code []byte, kernels []string)
	peer(device, other int)
	alloc(device, size int, pinned bool) (addr uint64)
	upload(device, to int, data []byte)
	download(device, from int) []byte
	copy(device, to, from int)
	fill(device, to int, value byte)
	launch(device int, l launch)
	sync(device int)
	close()
}

// A launch is a kernel and its geometry. An argument is a buffer or a []byte.
type launch struct {
	kernel      string
	grid, block [3]int // the grid counts workgroups
	lds         int
	args        []any
}

// A buffer is the number of an allocation.
type buffer int

// A job drives one runtime, and must do the same for both.
type job func(r *run)

// A run is a job under way.
type run struct {
	t       *testing.T
	rt      runtime
	machine simhook.Control
	witness *witness
	devices int
	buffers int
}

// open loads a code object on every device.
func (r *run) open(code []byte) {
	object, err := parseCodeObject(code)
	if err != nil {
		r.t.Fatal(err)
	}
	r.witness.expect(object)
	var names []string
	for _, k := range object.kernels {
		names = append(names, k.name)
	}
	for d := range r.devices {
		r.rt.open(d, code, names)
	}
}

// alloc makes a buffer, which facts will call by that name.
func (r *run) alloc(name string, device, size int, pinned bool) buffer {
	r.witness.name(name, r.rt.alloc(device, size, pinned), size)
	r.buffers++
	return buffer(r.buffers - 1)
}

func (r *run) upload(device int, to buffer, data []byte) { r.rt.upload(device, int(to), data) }
func (r *run) copy(device int, to, from buffer)          { r.rt.copy(device, int(to), int(from)) }
func (r *run) fill(device int, to buffer, value byte)    { r.rt.fill(device, int(to), value) }
func (r *run) launch(device int, l launch)               { r.rt.launch(device, l) }

// check downloads a buffer, which must hold want.
func (r *run) check(device int, from buffer, want []byte) {
	r.t.Helper()
	got := r.rt.download(device, int(from))
	for i := range want {
		if got[i] != want[i] {
			r.t.Errorf("byte %d of buffer %d is %#x, want %#x", i, from, got[i], want[i])
			return
		}
	}
}

// scene does some work and waits for it. The order and the packets of that work
// become facts under the scene's name; of other work only the details do.
func (r *run) scene(name string, work func()) {
	r.settle()
	r.witness.begin(name)
	work()
	r.settle()
	r.witness.begin("")
}

// heldScene submits its work while the GPU stands still. Both runtimes leave
// out a wait for what is already done, so otherwise timing would pick the packets.
func (r *run) heldScene(name string, submit func()) {
	r.scene(name, func() {
		r.machine.Hold(true)
		defer r.machine.Hold(false)
		submit()
	})
}

// settle waits for every stream, and then for what follows a completion signal.
func (r *run) settle() {
	for d := range r.devices {
		r.rt.sync(d)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		busy := r.witness.busy()
		if busy == "" {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatal(busy)
		}
	}
}

// encode returns the bytes of a fixed-size value or of a slice of them.
func encode(v any) []byte {
	b, err := binary.Append(nil, le, v)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", v, err))
	}
	return b
}

// series returns the bytes of f(0) to f(n-1).
func series[T any](n int, f func(i int) T) []byte {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return encode(values)
}
