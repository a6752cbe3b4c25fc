package vfiouser

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

// A PCI device's regions are its six BARs, its ROM, its configuration space and VGA.
const regionCount = 9

// A Device is a PCI function with one MSI vector. Its methods are called one at
// a time, and only for bytes that lie within a region.
type Device interface {
	// RegionSize is 0 for a region that the device lacks.
	RegionSize(region int) uint64
	ReadRegion(region int, offset uint64, p []byte)
	WriteRegion(region int, offset uint64, p []byte)
	// Reset returns the device to its state at power-on.
	Reset()
}

// A Session is a device with one client.
type Session struct {
	Device Device
	Guest  *Guest
	// BAR0 is the memory behind region 0, which the client may map.
	BAR0 *Memory
	// Refused is told of each request that gets an error.
	Refused func(error)
}

// A command is one kind of request.
type command struct {
	name  string
	serve func(*Session, *request) (reply, error)
}

var commands = map[uint16]command{
	1:  {"VERSION", (*Session).version},
	2:  {"DMA_MAP", (*Session).mapDMA},
	3:  {"DMA_UNMAP", (*Session).unmapDMA},
	4:  {"DEVICE_GET_INFO", (*Session).deviceInfo},
	5:  {"DEVICE_GET_REGION_INFO", (*Session).regionInfo},
	7:  {"DEVICE_GET_IRQ_INFO", (*Session).interruptInfo},
	8:  {"DEVICE_SET_IRQS", (*Session).setInterrupts},
	9:  {"REGION_READ", (*Session).readRegion},
	10: {"REGION_WRITE", (*Session).writeRegion},
	13: {"DEVICE_RESET", (*Session).reset},
}

// Serve answers the client until it leaves or conn is closed, which are no errors.
func (s *Session) Serve(conn *net.UnixConn) error {
	for {
		err := s.serveOne(conn)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
			return nil
		case err != nil:
			return err
		}
	}
}

func (s *Session) serveOne(conn *net.UnixConn) error {
	r, err := receive(conn)
	if err != nil {
		return err
	}
	answer, err := s.answer(r)
	r.closeFiles()
	if err != nil {
		s.Refused(err)
		answer = reply{errno: syscall.EINVAL}
		errors.As(err, &answer.errno)
	}
	if r.Flags&flagNoReply != 0 {
		return nil
	}
	return send(conn, r, answer)
}

func (s *Session) answer(r *request) (reply, error) {
	c, ok := commands[r.Command]
	if !ok {
		return reply{}, fmt.Errorf("the vfio-user command %d: %w", r.Command, syscall.ENOTSUP)
	}
	answer, err := c.serve(s, r)
	if err != nil {
		return reply{}, fmt.Errorf("the vfio-user command %s: %w", c.name, err)
	}
	return answer, nil
}

func (s *Session) version(r *request) (reply, error) {
	var theirs struct{ Major, Minor uint16 }
	if err := r.decode(&theirs); err != nil {
		return reply{}, err
	}
	if theirs.Major != 0 {
		return reply{}, fmt.Errorf("version %d.%d, where 0.0 is served: %w", theirs.Major, theirs.Minor, syscall.ENOTSUP)
	}
	ours := make([]byte, 4)
	const capabilities = `{"capabilities":{"max_msg_fds":%d,"max_data_xfer_size":%d}}` + "\x00"
	return reply{body: fmt.Appendf(ours, capabilities, maxFiles, maxTransfer)}, nil
}

func (s *Session) mapDMA(r *request) (reply, error) {
	const readWrite = 3
	var m struct {
		ArgSize, Flags     uint32
		Offset, Addr, Size uint64
	}
	if err := r.decode(&m); err != nil {
		return reply{}, err
	}
	if len(r.files) == 0 || m.Flags&readWrite != readWrite {
		return reply{}, nil // a ROM or a BAR, which the device will not reach
	}
	return reply{}, s.Guest.addRAM(r.files[0], m.Offset, m.Addr, m.Size)
}

func (s *Session) unmapDMA(r *request) (reply, error) {
	const unmapAll = 2
	var m struct {
		ArgSize, Flags uint32
		Addr, Size     uint64
	}
	if err := r.decode(&m); err != nil {
		return reply{}, err
	}
	addr, size := m.Addr, m.Size
	if m.Flags&unmapAll != 0 {
		addr, size = 0, maxBusAddress
	}
	return replyWith(m), s.Guest.removeRAM(addr, size)
}

// The kinds of interrupt are INTx, MSI and MSI-X.
const (
	msiIndex       = 1
	interruptKinds = 3
)

func (s *Session) deviceInfo(*request) (reply, error) {
	const resettable, pci = 1, 2
	return replyWith(struct{ ArgSize, Flags, Regions, Interrupts uint32 }{16, resettable | pci, regionCount, interruptKinds}), nil
}

func (s *Session) regionInfo(r *request) (reply, error) {
	const readWrite, mappable = 3, 4
	var info struct {
		ArgSize, Flags, Index, Capabilities uint32
		Size, Offset                        uint64
	}
	if err := r.decode(&info); err != nil {
		return reply{}, err
	}
	if info.Index >= regionCount {
		return reply{}, fmt.Errorf("there is no region %d", info.Index)
	}
	info.ArgSize, info.Flags, info.Capabilities, info.Offset = 32, 0, 0, 0
	info.Size = s.Device.RegionSize(int(info.Index))
	if info.Size > 0 {
		info.Flags = readWrite
	}
	if info.Index != 0 {
		return replyWith(info), nil
	}
	info.Flags |= mappable
	answer := replyWith(info)
	answer.files = []int{s.BAR0.fd}
	return answer, nil
}

func (s *Session) interruptInfo(r *request) (reply, error) {
	const byEventfd = 1
	var info struct{ ArgSize, Flags, Index, Count uint32 }
	if err := r.decode(&info); err != nil {
		return reply{}, err
	}
	if info.Index >= interruptKinds { // QEMU asks for each optional kind
		return reply{errno: syscall.EINVAL}, nil
	}
	info.ArgSize, info.Flags, info.Count = 16, byEventfd, 0
	if info.Index == msiIndex {
		info.Count = 1
	}
	return replyWith(info), nil
}

func (s *Session) setInterrupts(r *request) (reply, error) {
	var set struct{ ArgSize, Flags, Index, Start, Count uint32 }
	if err := r.decode(&set); err != nil {
		return reply{}, err
	}
	switch {
	case set.Index != msiIndex && set.Count == 0:
	case set.Index != msiIndex || set.Start != 0 || set.Count > 1:
		return reply{}, errors.New("the device has one interrupt, the first of MSI")
	case len(r.files) == 0:
		s.Guest.setInterrupt(nil)
	default:
		s.Guest.setInterrupt(newLine(r.takeFile()))
	}
	return reply{}, nil
}

// An access starts a request to read or write a region, and its reply.
type access struct {
	offset        uint64
	region, count uint32
}

const accessSize = 16

func (s *Session) decodeAccess(r *request) (access, error) {
	if len(r.body) < accessSize {
		return access{}, fmt.Errorf("its %d bytes are too few", len(r.body))
	}
	a := access{offset: le.Uint64(r.body), region: le.Uint32(r.body[8:]), count: le.Uint32(r.body[12:])}
	if a.region >= regionCount {
		return a, fmt.Errorf("there is no region %d", a.region)
	}
	size := s.Device.RegionSize(int(a.region))
	if a.count == 0 || a.count > maxTransfer || a.offset > size || uint64(a.count) > size-a.offset {
		return a, fmt.Errorf("cannot access %d bytes at %#x of region %d, which has %#x", a.count, a.offset, a.region, size)
	}
	return a, nil
}

func (s *Session) readRegion(r *request) (reply, error) {
	a, err := s.decodeAccess(r)
	if err != nil {
		return reply{}, err
	}
	body := make([]byte, accessSize+a.count)
	copy(body, r.body[:accessSize])
	s.Device.ReadRegion(int(a.region), a.offset, body[accessSize:])
	return reply{body: body}, nil
}

func (s *Session) writeRegion(r *request) (reply, error) {
	a, err := s.decodeAccess(r)
	if err != nil {
		return reply{}, err
	}
	data := r.body[accessSize:]
	if len(data) != int(a.count) {
		return reply{}, fmt.Errorf("it has %d bytes of data, and claims %d", len(data), a.count)
	}
	s.Device.WriteRegion(int(a.region), a.offset, data)
	return reply{body: r.body[:accessSize]}, nil
}

func (s *Session) reset(*request) (reply, error) {
	s.Device.Reset()
	return reply{}, nil
}
