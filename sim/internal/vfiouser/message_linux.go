package vfiouser

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"syscall"
)

var le = binary.LittleEndian

const (
	maxTransfer = 1 << 20 // bytes in one access to a region
	maxBody     = maxTransfer + 64
	maxFiles    = 8
)

// A header starts each message.
type header struct {
	ID, Command uint16
	Size        uint32 // with the header
	Flags       uint32
	Errno       uint32
}

const headerSize = 16

// The bits of a header's Flags.
const (
	flagReply   = 0x01
	flagNoReply = 0x10
	flagError   = 0x20
)

// A request is a message from the client.
type request struct {
	header
	body  []byte
	files []int // open until closeFiles
}

// decode fills a struct from the start of the body.
func (r *request) decode(into any) error {
	if _, err := binary.Decode(r.body, le, into); err != nil {
		return fmt.Errorf("its %d bytes are too few: %w", len(r.body), syscall.EINVAL)
	}
	return nil
}

// takeFile makes the caller the owner of the request's first descriptor.
func (r *request) takeFile() int {
	fd := r.files[0]
	r.files = r.files[1:]
	return fd
}

func (r *request) closeFiles() {
	for _, fd := range r.files {
		syscall.Close(fd)
	}
	r.files = nil
}

// receive reads a request. The error is [io.EOF] if the client left between two.
func receive(conn *net.UnixConn) (*request, error) {
	var head [headerSize]byte
	control := make([]byte, syscall.CmsgSpace(4*maxFiles))
	n, controlSize, _, _, err := conn.ReadMsgUnix(head[:], control)
	if err != nil {
		return nil, err
	}
	r := &request{files: filesIn(control[:controlSize])}
	if err := r.readRest(conn, head[:], n); err != nil {
		r.closeFiles()
		return nil, err
	}
	return r, nil
}

// readRest reads what follows the first n bytes of the header.
func (r *request) readRest(conn io.Reader, head []byte, n int) error {
	if _, err := io.ReadFull(conn, head[n:]); err != nil {
		return err
	}
	r.header = header{ID: le.Uint16(head), Command: le.Uint16(head[2:]), Size: le.Uint32(head[4:]), Flags: le.Uint32(head[8:])}
	if r.Size < headerSize || r.Size > headerSize+maxBody {
		return fmt.Errorf("a message claims to have %d bytes, so the client does not speak vfio-user", r.Size)
	}
	r.body = make([]byte, r.Size-headerSize)
	_, err := io.ReadFull(conn, r.body)
	return err
}

func filesIn(control []byte) []int {
	var files []int
	messages, _ := syscall.ParseSocketControlMessage(control) // the kernel wrote it
	for _, m := range messages {
		if some, err := syscall.ParseUnixRights(&m); err == nil {
			files = append(files, some...)
		}
	}
	return files
}

// A reply answers a request.
type reply struct {
	body  []byte
	files []int // which stay ours
	errno syscall.Errno
}

// replyWith returns a reply whose body is a struct of fixed size.
func replyWith(body any) reply {
	b, err := binary.Append(nil, le, body)
	if err != nil {
		panic(err)
	}
	return reply{body: b}
}

func send(conn *net.UnixConn, to *request, r reply) error {
	flags := uint32(flagReply)
	if r.errno != 0 {
		flags |= flagError
	}
	message := le.AppendUint16(make([]byte, 0, headerSize+len(r.body)), to.ID)
	message = le.AppendUint16(message, to.Command)
	message = le.AppendUint32(message, uint32(headerSize+len(r.body)))
	message = le.AppendUint32(message, flags)
	message = le.AppendUint32(message, uint32(r.errno))
	message = append(message, r.body...)

	var control []byte
	if len(r.files) > 0 {
		control = syscall.UnixRights(r.files...)
	}
	n, _, err := conn.WriteMsgUnix(message, control, nil)
	if err == nil && n < len(message) {
		_, err = conn.Write(message[n:])
	}
	return err
}
