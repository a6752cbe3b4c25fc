// Package simnote lets a runtime tell a sanitizing simulator what no driver sees:
// where each buffer ends, who made it, and the files of loaded code.
package simnote

import (
	"os"
	"runtime"
	"unsafe"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// Variable is set to 1 in the environment of a program under kfdsim -sanitize.
const Variable = "KFDSIM_SANITIZE"

// Request carries a [Note] from such a program, on /dev/kfd. Other kernels give ENOTTY.
const Request ioctl.Request = 0x40284bf2

// A Kind says what a note is about.
type Kind uint64

// The kinds, one for each method of a [Listener].
const (
	BufferNote Kind = iota + 1
	FreeNote
	CodeNote
)

// A Note is the argument of [Request].
type Note struct {
	Kind       Kind
	Addr, Size uint64 // on the GPU
	Data       *byte
	Length     uint64 // of Data
}

// A Listener takes notes. A nil one ignores them. A note that is refused only makes
// reports less exact, so there is no error.
type Listener func(*Note)

// Buffer says that only size bytes from addr of the allocation there are in use.
// The origin is a clause such as "allocated at main.go:12".
func (l Listener) Buffer(addr uint64, size int, origin string) {
	l.send(BufferNote, addr, size, []byte(origin))
}

// Free says, in such a clause, that work queued from now on must not use that buffer.
func (l Listener) Free(addr uint64, clause string) { l.send(FreeNote, addr, 0, []byte(clause)) }

// Code gives the file, unless nil, of the code object whose image is at addr.
func (l Listener) Code(addr uint64, file []byte) {
	if file != nil {
		l.send(CodeNote, addr, 0, file)
	}
}

func (l Listener) send(kind Kind, addr uint64, size int, data []byte) {
	if l != nil {
		l(&Note{kind, addr, uint64(size), unsafe.SliceData(data), uint64(len(data))})
		runtime.KeepAlive(data) // the simulator reads it by its address alone
	}
}

type key struct{}

// Attach makes l, which may be nil, the result of [Of] for d and for its wrappers.
func Attach(d ioctl.Driver, l Listener) { d.Keep(key{}, func() any { return l }) }

// Of returns the listener behind a driver whose /dev/kfd is open as fd. It is nil
// unless that is a simulator which sanitizes.
func Of(d ioctl.Driver, fd int) Listener {
	l, inProcess := d.Keep(key{}, func() any { return nil }).(Listener)
	if inProcess || !d.Capabilities().Simulated || os.Getenv(Variable) != "1" {
		return l
	}
	// The system's own driver keeps the notes out of a trace.
	return func(n *Note) { _ = ioctl.System().Ioctl(fd, Request, unsafe.Pointer(n)) }
}
