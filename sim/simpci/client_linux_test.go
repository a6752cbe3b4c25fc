package simpci_test

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/sim/simpci"
)

var le = binary.LittleEndian

// The commands of vfio-user.
const (
	version, dmaMap, dmaUnmap, deviceInfo, regionInfo = 1, 2, 3, 4, 5
	irqInfo, setIRQs, regionRead, regionWrite         = 7, 8, 9, 10
)

const (
	noReply = 0x10

	doorbells, registers, config = 2, 5, 7

	ramSize = 1 << 20
	ramBus  = 1 << 32
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// socketPath is shorter than one in t.TempDir, which may be too long for a socket.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "gpu") //nolint:usetesting // see above
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func serve(t testing.TB, c simpci.Config) (*simpci.Server, string) {
	path := socketPath(t)
	s, err := c.Listen(path)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s, path
}

// pack lays out a message's body. An int is a dword.
func pack(values ...any) []byte {
	var b []byte
	for _, v := range values {
		if n, ok := v.(int); ok {
			v = uint32(n)
		}
		b, _ = binary.Append(b, le, v)
	}
	return b
}

// A client plays QEMU.
type client struct {
	t    testing.TB
	conn *net.UnixConn
}

func dial(t testing.TB, path string) *client {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return &client{t, conn}
}

func message(command uint16, flags int, body []byte) []byte {
	return pack(uint16(7), command, 16+len(body), flags, 0, body)
}

func (c *client) send(message []byte, files ...int) error {
	var control []byte
	if len(files) > 0 {
		control = unix.UnixRights(files...)
	}
	_, _, err := c.conn.WriteMsgUnix(message, control, nil)
	return err
}

type reply struct {
	errno syscall.Errno
	body  []byte
	file  int // or -1
}

func (c *client) call(command uint16, body []byte, files ...int) reply {
	c.t.Helper()
	check(c.t, c.send(message(command, 0, body), files...))
	header, control := make([]byte, 16), make([]byte, 64)
	_, n, _, _, err := c.conn.ReadMsgUnix(header, control)
	check(c.t, err)
	r := reply{errno: syscall.Errno(le.Uint32(header[12:])), body: make([]byte, le.Uint32(header[4:])-16), file: -1}
	if failed := le.Uint32(header[8:])&0x20 != 0; le.Uint16(header) != 7 || le.Uint16(header[2:]) != command || failed != (r.errno != 0) {
		c.t.Fatalf("the command %d got the header %x", command, header)
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) > 0 {
		files, _ := unix.ParseUnixRights(&messages[0])
		r.file = files[0]
		c.t.Cleanup(func() { unix.Close(r.file) })
	}
	_, err = io.ReadFull(c.conn, r.body)
	check(c.t, err)
	return r
}

func (c *client) must(command uint16, body []byte, files ...int) reply {
	c.t.Helper()
	r := c.call(command, body, files...)
	if r.errno != 0 {
		c.t.Fatalf("the command %d failed: %v", command, r.errno)
	}
	return r
}

func (c *client) read(region, dword int) uint32 {
	c.t.Helper()
	return le.Uint32(c.must(regionRead, pack(uint64(4*dword), region, 4)).body[16:])
}

// write posts writes to the dwords from one on.
func (c *client) write(region, dword int, values ...int) {
	for i, v := range values {
		check(c.t, c.send(message(regionWrite, noReply, pack(uint64(4*(dword+i)), region, 4, v))))
	}
}

func memfd(t testing.TB, flags int) int {
	fd, err := unix.MemfdCreate("ram", flags|unix.MFD_CLOEXEC)
	check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	check(t, unix.Ftruncate(fd, ramSize))
	return fd
}

func mapRequest(offset, addr, size uint64) []byte { return pack(32, 3, offset, addr, size) }

// Offsets in the RAM of an MI210's guest.
const interruptsAt, pointersAt, ringAt, fenceAt = 0x1000, 0x2000, 0x3000, 0x4000

// startMI210 gives the device RAM, an interrupt ring, and a copy ring in which each
// 32 bytes are a fence and an interrupt. It returns the RAM.
func (c *client) startMI210(interrupt int) (ram int) {
	const agpTop, gartStart, interruptRing, sdmaRing = 0x2982, 0x290b, 0x1120, 0x12e0
	ram = memfd(c.t, unix.MFD_ALLOW_SEALING)
	c.must(dmaMap, mapRequest(0, ramBus, ramSize), ram)
	c.must(setIRQs, pack(20, 0x24, 1, 0, 1), interrupt)
	for i := range 128 {
		_, err := unix.Pwrite(ram, pack(5, uint64(ramBus+fenceAt), i+1, 6, 0), ringAt+32*int64(i))
		check(c.t, err)
	}
	c.write(registers, agpTop, 0xffff, 0) // so that VMID 0 has bus addresses
	c.write(registers, gartStart, 1)
	c.write(registers, interruptRing+1, (ramBus+interruptsAt)>>8, 0, 0, 0, ramBus>>32, pointersAt)
	c.write(registers, interruptRing, 1<<17|10<<1|1)
	c.write(registers, sdmaRing+1, (ramBus+ringAt)>>8)
	c.write(registers, sdmaRing+8, ramBus>>32, pointersAt+8)
	c.write(registers, sdmaRing+0x2b, 8)
	c.write(registers, sdmaRing, 10<<1|1)
	return ram
}

// runToFence runs the copy ring of startMI210 up to a fence, and returns the last that RAM has.
func (c *client) runToFence(ram, n int) uint32 {
	c.t.Helper()
	c.must(regionWrite, pack(uint64(8), doorbells, 8, uint64(32*n)))
	value := make([]byte, 4)
	_, err := unix.Pread(ram, value, fenceAt)
	check(c.t, err)
	return le.Uint32(value)
}

func eventfd(t testing.TB) int {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}
