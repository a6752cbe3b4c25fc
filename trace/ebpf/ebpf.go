// Package ebpf traces the calls that any Linux process makes to AMD's Kernel Fusion
// Driver (KFD), even a process that uses AMD's ROCm libraries. It needs no change to
// the program, and no compiler at run time.
//
// It follows one process and the children that the process starts afterwards. The
// eBPF programs skip every other process without reading any of its data. Tracing
// needs Linux 5.8 or later on amd64 or arm64, and root or the capabilities CAP_BPF
// and CAP_PERFMON.
package ebpf

import (
	"os/exec"
	"runtime"

	"github.com/gokfd/gokfd/trace"
)

// DefaultBufferSize is the size of the buffer if [Config] gives none.
const DefaultBufferSize = 16 << 20

// A Config holds the options of a [Tracer]. The zero value is ready for use.
type Config struct {
	// BufferSize is how many bytes of events may wait for [Tracer.Next] before
	// further ones are lost. It is rounded up to a power of two, at most 1 GiB.
	BufferSize int

	_ [0]func() // not comparable, so that a field of any type can be added
}

// Start starts cmd, traced from its first instruction. The caller waits for cmd, and
// closes the tracer.
//
// Here and in [Config.Attach], missing privileges give an error that matches
// [io/fs.ErrPermission], and a system that cannot trace gives one that matches
// [errors.ErrUnsupported].
func (c Config) Start(cmd *exec.Cmd) (*Tracer, error) { return c.start(cmd) }

// Attach traces a running process.
func (c Config) Attach(pid int) (*Tracer, error) { return c.attach(pid) }

// A Tracer delivers the calls of a process. It comes from [Config.Start] or
// [Config.Attach], whose caller closes it, and the zero value is not usable. It is
// not safe for concurrent use, except that any goroutine may call [Tracer.Stop].
type Tracer struct{ session }

// Header returns the header for a trace of the records.
func (*Tracer) Header() trace.Header {
	return trace.Header{Source: "ebpf", OS: runtime.GOOS, Arch: runtime.GOARCH}
}

// Next waits for the next call to return. Once the process has exited or
// [Tracer.Stop] has been called, it delivers what is buffered, then the calls
// that never returned, then [io.EOF]. It is not safe for concurrent use.
func (t *Tracer) Next() (*trace.Record, error) { return t.next() }

// Stop ends tracing and lets the process run on. Any goroutine may call it.
func (t *Tracer) Stop() { t.stop() }

// Close stops tracing and releases the tracer.
func (t *Tracer) Close() error { return t.close() }
