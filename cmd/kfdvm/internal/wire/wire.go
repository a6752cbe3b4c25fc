// Package wire is what kfdvm and its guest's first process say to each other:
// a job, which lies in the initial file system, and then messages on a serial port.
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

// Where the guest finds things.
const (
	JobFile  = "/job"  // a [Job], in the format of package gob
	PortName = "kfdvm" // the virtio serial port
	RootTag  = "root"  // the 9p share of the host's root
)

// KernelDirs are the guest's own, and hide the host's directories of those names.
var KernelDirs = []string{"/dev", "/proc", "/sys"}

// WritableTag names the 9p share of [Job.Writable]'s element i.
func WritableTag(i int) string { return fmt.Sprint("writable", i) }

// A Job is all that a guest is to do.
type Job struct {
	// The files of the kernel's modules, in the order of loading. Support is
	// for the port and the shares, and Driver ends with amdgpu.
	Support, Driver []string

	GPUs      int           // how many the driver must accept
	Writable  []string      // host directories that the command may change
	HangLimit time.Duration // for a task that is blocked in the kernel

	Args, Env []string
	Dir       string
	OneOutput bool // standard error goes with standard output, to keep their order
}

// A Kind says what a message means, and what its data is.
type Kind byte

// From the guest.
const (
	Step      Kind = iota + 1 // what it begins to do, as in "mounting the host's files"
	Started                   // the command runs
	Alive                     // sent every [Heartbeat], once it has the host's files
	Stdout                    // some output
	Stderr                    // likewise
	WantInput                 // there is room for one Input
	Exit                      // one byte: the command's status, as a shell gives it
	Failure                   // why the command cannot run
)

// From the host.
const (
	Input       Kind = iota + 64 // some standard input; none is its end
	Signal                       // one byte: a signal for the command
	GroupSignal                  // likewise, for its process group
	CloseOutput                  // one byte: Stdout or Stderr, which nobody reads any more
)

// Heartbeat is how often a guest says that it is [Alive].
const Heartbeat = time.Second / 2

// MaxData is the most that a message carries.
const MaxData = 1<<16 - 1

// A Message is a kind and its data.
type Message struct {
	Kind Kind
	Data []byte
}

// A Conn is one end of the port. Any goroutine may send, and one may receive.
type Conn struct {
	r *bufio.Reader

	mu sync.Mutex
	w  io.Writer
}

// NewConn speaks over port.
func NewConn(port io.ReadWriter) *Conn { return &Conn{r: bufio.NewReader(port), w: port} }

// Send sends a message, with no more than [MaxData] bytes of data.
func (c *Conn) Send(kind Kind, data ...byte) error {
	data = data[:min(len(data), MaxData)]
	frame := binary.LittleEndian.AppendUint16([]byte{byte(kind)}, uint16(len(data)))
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.w.Write(append(frame, data...))
	return err
}

// Receive waits for a message. If its kind has one byte, so has its data.
func (c *Conn) Receive() (Message, error) {
	var header [3]byte
	if _, err := io.ReadFull(c.r, header[:]); err != nil {
		return Message{}, err
	}
	m := Message{Kind(header[0]), make([]byte, binary.LittleEndian.Uint16(header[1:]))}
	if _, err := io.ReadFull(c.r, m.Data); err != nil {
		return Message{}, err
	}
	switch m.Kind {
	case Exit, Signal, GroupSignal, CloseOutput:
		if len(m.Data) != 1 {
			return Message{}, fmt.Errorf("a message of kind %d has %d bytes, not one", m.Kind, len(m.Data))
		}
	}
	return m, nil
}
