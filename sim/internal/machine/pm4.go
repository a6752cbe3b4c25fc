package machine

import "github.com/gokfd/gokfd/sim/internal/isa"

// PM4 opcodes.
const (
	pm4Nop            = 0x10
	pm4PredExec       = 0x23
	pm4WriteData      = 0x37
	pm4IndirectBuffer = 0x3f
	pm4AcquireMem     = 0x58
)

// What ACQUIRE_MEM can do: bits of CP_COHER_CNTL on gfx9, and of GCR_CNTL later.
const (
	coherL2WriteBack  = 1 << 18
	coherL2Invalidate = 1 << 23
	coherInstructions = 1 << 29

	gcrInstructions = 3 << 0
	gcrL2Invalidate = 1 << 14
	gcrL2WriteBack  = 1 << 15
)

// pm4Header decodes a type-3 header. size counts dwords, with the header.
func pm4Header(h uint32) (opcode byte, size int, ok bool) {
	return byte(h >> 8), int(h>>16&0x3fff) + 2, h>>30 == 3
}

// runIndirectBuffer serves the vendor packet that jumps to PM4 commands. It
// reads them now, and runs them on every XCC.
func (e *aqlEngine) runIndirectBuffer() error {
	const valid, remainingDwords = 1 << 23, 0xa
	p := &e.packet
	opcode, size, ok := pm4Header(le.Uint32(p[4:]))
	addr, control := le.Uint64(p[8:]), le.Uint32(p[16:])
	if !ok || opcode != pm4IndirectBuffer || size != 4 || addr%4 != 0 || control&valid == 0 || le.Uint32(p[20:]) != remainingDwords {
		return packetErrorf(errVendor, "a PM4 packet holds no valid jump: %x", p[4:24])
	}
	commands := make([]byte, 4*(control&0xfffff))
	if err := e.vm.transfer(addr, commands, isa.Fetch); err != nil {
		return err
	}
	for xcc := range e.vm.gpu.xccs {
		if err := e.runPM4(commands, xcc); err != nil {
			return err
		}
	}
	return nil
}

func (e *aqlEngine) runPM4(commands []byte, xcc uint64) error {
	for len(commands) > 0 {
		opcode, size, ok := pm4Header(le.Uint32(commands))
		if !ok || 4*size > len(commands) {
			return hangf(badPM4, "%#08x is not the header of a command within the buffer's last %d dwords", le.Uint32(commands), len(commands)/4)
		}
		command := commands[:4*size]
		commands = commands[4*size:]
		if see := e.vm.p.m.cfg.Observer.PM4; see != nil && xcc == 0 {
			see(View{e.vm.p}, e.QueueInfo, command)
		}
		var err error
		switch body := le.Uint32(command[4:]); opcode {
		case pm4Nop:
		case pm4PredExec:
			if body>>24>>xcc&1 == 0 {
				commands = commands[min(4*int(body&0x3fff), len(commands)):]
			}
		case pm4WriteData:
			err = e.writeData(command)
		case pm4AcquireMem:
			err = e.acquireMem(command, xcc)
		default:
			err = hangf(unsupported, "the simulator does not implement the PM4 opcode %#x", opcode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *aqlEngine) writeData(command []byte) error {
	const toMemory, throughL2 = 5, 2
	if dst := command[5] & 0xf; len(command) < 20 || dst != toMemory && dst != throughL2 {
		return hangf(unsupported, "the simulator implements WRITE_DATA only to memory")
	}
	return e.vm.write(le.Uint64(command[8:]), command[16:])
}

func (e *aqlEngine) acquireMem(command []byte, xcc uint64) error {
	v := e.vm
	size, at, instructions, invalidate, writeBack := 8, 7, uint32(gcrInstructions), uint32(gcrL2Invalidate), uint32(gcrL2WriteBack)
	if v.gpu.major < 10 {
		size, at, instructions, invalidate, writeBack = 7, 1, coherInstructions, coherL2Invalidate, coherL2WriteBack
	}
	if len(command) != 4*size {
		return hangf(badPM4, "ACQUIRE_MEM has %d dwords, and %s takes %d", len(command)/4, v.gpu.Target, size)
	}
	// The caches are tracked as one, which the last XCC stands for.
	control := le.Uint32(command[4*at:])
	if xcc != v.gpu.xccs-1 {
		return nil
	}
	if control&instructions != 0 {
		v.invalidateCode()
	}
	if control&writeBack != 0 {
		v.release()
	}
	if control&invalidate != 0 {
		v.acquire()
	}
	return nil
}

// pm4Engine stands for a queue of bare PM4, which can be made but not used.
type pm4Engine struct{}

func (pm4Engine) doorbell(uint64) error {
	return hangf(unsupported, "the simulator runs AQL and SDMA queues, not PM4 ones")
}
func (pm4Engine) advance() (bool, error) { return false, nil }
func (pm4Engine) remap()                 {}
