package pcigpu

import "fmt"

// The opcodes of SDMA packets, with the sub-opcode in the second byte.
const (
	sdmaNop   = 0x0000
	sdmaWrite = 0x0002
)

// sdmaRules has the packets of the kernel's copy rings. Each has just its size,
// but for the payload of a NOP or a write.
var sdmaRules = map[uint32]rule{
	sdmaNop:   padding,
	0x0001:    {"COPY_LINEAR", 7, (*stream).sdmaCopy},
	sdmaWrite: {"WRITE_LINEAR", 5, (*stream).sdmaWrite},
	0x0004:    {"INDIRECT", 6, (*stream).sdmaCall},
	0x0005:    {"FENCE", 4, (*stream).sdmaFence},
	0x0006:    {"TRAP", 2, (*stream).sdmaTrap},
	0x0008:    {"POLL_REGMEM", 6, (*stream).sdmaPoll},
	0x0408:    {"VM_INVALIDATION", 4, (*stream).sdmaInvalidate},
	0x0009:    {"COND_EXE", 5, (*stream).sdmaCondition},
	0x000b:    {"CONST_FILL", 5, (*stream).sdmaFill},
	0x000c:    {"PTEPDE", 10, (*stream).sdmaMapPages},
	0x000e:    {"SRBM_WRITE", 3, (*stream).sdmaWriteRegister},
	0x0011:    {name: "GCR_REQ", dwords: 5},
}

func decodeSDMA(p dwords) (rule, int, error) {
	opcode := p.bits(0, 0, 16)
	r, ok := sdmaRules[opcode]
	switch {
	case !ok:
		return rule{}, 0, unmodelledf("the packet %#08x, with which the rest of its buffer was dropped", p[0])
	case opcode == sdmaNop:
		return r, r.dwords + int(p.bits(0, 16, 14)), nil
	case opcode == sdmaWrite && len(p) >= r.dwords:
		return r, r.dwords + int(p.bits(3, 0, 20)), nil
	}
	return r, r.dwords, nil
}

// sdmaBytes decodes the count in dword i, and pays for moving that much.
func (s *stream) sdmaBytes(p dwords, i int) (uint64, error) {
	size := uint64(p.bits(i, 0, 30)) + 1
	return size, s.budget.move(size)
}

func (s *stream) sdmaCopy(p dwords) error {
	size, err := s.sdmaBytes(p, 1)
	if err != nil {
		return err
	}
	return s.view.copy(p.qword(5), p.qword(3), size)
}

func (s *stream) sdmaFill(p dwords) error {
	const ofBytes, ofDwords = 0, 2
	size, err := s.sdmaBytes(p, 4)
	if err != nil {
		return err
	}
	addr, pattern := p.qword(1), p[3]
	switch unit := p.bits(0, 30, 2); {
	case unit == ofBytes:
		pattern = 0x01010101 * uint32(byte(pattern))
	case unit != ofDwords || addr%4 != 0:
		return fmt.Errorf("it has elements of %d bytes at %#x", 1<<unit, addr)
	}
	return s.view.fill(addr, size, pattern)
}

func (s *stream) sdmaWrite(p dwords) error { return s.view.storeDwords(p.qword(1), p[4:]) }
func (s *stream) sdmaFence(p dwords) error { return s.view.store32(p.qword(1), p[3]) }

func (s *stream) sdmaCall(p dwords) error {
	return s.call(p.qword(1), p.bits(3, 0, 20), p.bits(0, 16, 4))
}

func (s *stream) sdmaTrap(p dwords) error {
	s.raiseFence(p[1])
	return nil
}

func (s *stream) sdmaPoll(p dwords) error {
	flushesHostPath, function, memory := p.bit(0, 26), p.bits(0, 28, 3), p.bit(0, 31)
	want, mask := p[3], p[4]
	switch {
	case flushesHostPath:
		return nil
	case !memory:
		return await(function, s.readRegister(p[1]/4)&mask, want)
	}
	value, err := s.view.load32(p.qword(1))
	if err != nil {
		return err
	}
	return await(function, value&mask, want)
}

func (s *stream) sdmaInvalidate(p dwords) error {
	s.flushVMIDs(uint16(p[1]))
	return s.budget.spend(costOfQueues)
}

func (s *stream) sdmaCondition(p dwords) error {
	value, err := s.view.load32(p.qword(1))
	if err == nil && value != p[3] {
		s.skip(p.bits(4, 0, 14))
	}
	return err
}

// sdmaMapPages writes the entries for pages that follow each other.
func (s *stream) sdmaMapPages(p dwords) error {
	table, flags, first, step := p.qword(1), p.qword(3), p.qword(5), p.qword(7)
	count := uint64(p.bits(9, 0, 19)) + 1
	if err := s.budget.spend(costOfDword * count); err != nil {
		return err
	}
	for i := range count {
		if err := s.view.store64(table+8*i, flags|(first+i*step)); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) sdmaWriteRegister(p dwords) error { return s.writeRegisters(p[1], p[2:], false) }
