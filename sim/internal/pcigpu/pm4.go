package pcigpu

import "fmt"

// pm4Rules has the packets of the kernel's command rings, by opcode, as amdgpu's
// soc15d.h and nvd.h name them.
var pm4Rules = map[uint32]rule{
	0x22: {"COND_EXEC", 5, (*stream).pm4Condition},
	0x37: {"WRITE_DATA", 5, (*stream).pm4Write},
	0x3c: {"WAIT_REG_MEM", 7, (*stream).pm4Wait},
	0x3f: {"INDIRECT_BUFFER", 4, (*stream).pm4Call},
	0x40: {"COPY_DATA", 6, (*stream).pm4Copy},
	0x49: {"RELEASE_MEM", 8, (*stream).pm4Release},
	0x79: {"SET_UCONFIG_REG", 3, (*stream).pm4SetRegisters},

	0x98: {"INVALIDATE_TLBS", 2, (*stream).invalidateTLBs},
	0xa1: {"MAP_PROCESS", 10, (*stream).mapProcess},
	0xa2: {"MAP_QUEUES", 7, (*stream).mapQueues},
	0xa3: {"UNMAP_QUEUES", 6, (*stream).unmapQueues},
	0xa4: {"QUERY_STATUS", 7, (*stream).queryStatus},
	0xa5: {"RUN_LIST", 4, (*stream).runList},

	0x10: padding, // NOP
	0x12: {name: "CLEAR_STATE"},
	0x28: {name: "CONTEXT_CONTROL"},
	0x42: {name: "PFP_SYNC_ME"},
	0x46: {name: "EVENT_WRITE"},
	0x4a: {name: "PREAMBLE_CNTL"},
	0x58: {name: "ACQUIRE_MEM"},
	0x68: {name: "SET_CONFIG_REG"},
	0x69: {name: "SET_CONTEXT_REG"},
	0x76: {name: "SET_SH_REG"},
	0x8b: {name: "SWITCH_BUFFER"},
	0x90: {name: "FRAME_CONTROL"},
	0xa0: {name: "SET_RESOURCES"},
}

func decodePM4(p dwords) (rule, int, error) {
	const filler, command, noBody = 2, 3, 0x3fff
	kind, count, opcode := p.bits(0, 30, 2), p.bits(0, 16, 14), p.bits(0, 8, 8)
	switch {
	case kind == filler, kind == command && count == noBody:
		return padding, 1, nil
	case kind != command:
		return rule{}, 0, fmt.Errorf("%#08x is not the header of a packet", p[0])
	}
	r, ok := pm4Rules[opcode]
	if !ok {
		return rule{name: fmt.Sprintf("%#x", opcode)}, int(count) + 2, unmodelledf("it was passed over")
	}
	return r, int(count) + 2, nil
}

// Where a packet reads or writes.
const (
	inRegister = 0
	throughL2  = 2
	inMemory   = 5
)

func (s *stream) pm4Condition(p dwords) error {
	value, err := s.view.load32(p.qword(1))
	if err == nil && value == 0 {
		s.skip(p.bits(4, 0, 14))
	}
	return err
}

func (s *stream) pm4Write(p dwords) error {
	data, oneAddress := p[4:], p.bit(1, 16)
	switch destination := p.bits(1, 8, 4); {
	case destination == inRegister:
		return s.writeRegisters(p[2], data, !oneAddress)
	case destination != inMemory && destination != throughL2:
		return unmodelledf("the destination %d", destination)
	case oneAddress:
		data = data[len(data)-1:]
	}
	return s.view.storeDwords(p.qword(2), data)
}

// writeRegisters writes one register again and again, or each after the last.
func (s *stream) writeRegisters(r uint32, values dwords, advance bool) error {
	for _, value := range values {
		if err := s.budget.spend(costOfQueues); err != nil { // it may flush them
			return err
		}
		s.writeRegister(r, value)
		if advance {
			r++
		}
	}
	return nil
}

func (s *stream) pm4SetRegisters(p dwords) error {
	const first = 0xc000
	return s.writeRegisters(first+p.bits(1, 0, 16), p[2:], true)
}

func (s *stream) pm4Wait(p dwords) error {
	const writeFirst = 1 // a handshake, as to flush the TLB or the host's data path
	function, memory, operation := p.bits(1, 0, 3), p.bit(1, 4), p.bits(1, 6, 2)
	want, mask := p[4], p[5]
	switch {
	case operation == writeFirst && !memory:
		return s.writeRegisters(p[2], dwords{want}, false)
	case operation != 0:
		return unmodelledf("the operation %d", operation)
	case !memory:
		return await(function, s.readRegister(p[2])&mask, want)
	}
	value, err := s.view.load32(p.qword(2))
	if err != nil {
		return err
	}
	return await(function, value&mask, want)
}

func (s *stream) pm4Call(p dwords) error {
	if chained := p.bit(3, 20); chained && s.depth > 0 {
		return unmodelledf("a chain of buffers")
	}
	return s.call(p.qword(1)&^3, p.bits(3, 0, 20), p.bits(3, 24, 4))
}

func (s *stream) pm4Copy(p dwords) error {
	const fromClock = 9
	source, destination, wide := p.bits(1, 0, 4), p.bits(1, 8, 4), p.bit(1, 16)
	switch {
	case destination == inMemory && source == inRegister && !wide:
		return s.view.store32(p.qword(4), s.readRegister(p[2]))
	case destination == inMemory && source == fromClock && wide:
		return s.view.store64(p.qword(4), s.engines.Ticks())
	}
	return unmodelledf("the control word %#x", p[1])
}

// pm4Release is a fence.
func (s *stream) pm4Release(p dwords) error {
	const (
		noData, lowData, allData, gpuClock = 0, 1, 2, 3
		onlyInterrupt, afterWrite          = 1, 2
	)
	var err error
	switch data := p.bits(2, 29, 3); data {
	case noData:
	case lowData:
		err = s.view.store32(p.qword(3), p[5])
	case allData:
		err = s.view.store64(p.qword(3), p.qword(5))
	case gpuClock:
		err = s.view.store64(p.qword(3), s.engines.Ticks())
	default:
		err = unmodelledf("DATA_SEL %d", data)
	}
	if when := p.bits(2, 24, 3); when == onlyInterrupt || when == afterWrite {
		s.raiseFence(p[7])
	}
	return err
}
