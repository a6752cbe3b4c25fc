// Package lines finds an instruction's source line in the line tables of DWARF 4
// and 5. It is here because debug/dwarf is ten times the size, in every program.
package lines

// A Table holds two sections of an ELF file.
type Table struct {
	Programs []byte // .debug_line
	Strings  []byte // .debug_line_str
}

// Find returns the place of the instruction at an address. The line is 0 if the
// table has none, or is damaged. The file is as the compiler was given it.
func (t Table) Find(address uint64) (file string, line int) {
	for units := (reader{t.Programs}); len(units.rest) > 0; {
		program := reader{units.bytes(units.fixed(4))}
		h, ok := readHeader(&program, t.Strings)
		if !ok {
			continue
		}
		if r, found := h.run(&program, address); found {
			return h.path(r.file), int(r.line)
		}
	}
	return "", 0
}

// A row is the state of a line program, as far as it matters here.
type row struct {
	address, file uint64
	line          int32
}

// The opcodes that change a row or add one (DW_LNS_* and DW_LNE_*).
const (
	opExtended       = 0
	opCopy           = 1
	opAdvancePC      = 2
	opAdvanceLine    = 3
	opSetFile        = 4
	opConstAddPC     = 8
	opFixedAdvancePC = 9

	extendedEndSequence = 1
	extendedSetAddress  = 2
)

// run returns the row of a program that covers an address.
func (h *header) run(program *reader, address uint64) (last row, found bool) {
	start := row{file: 1, line: 1}
	now, inSequence := start, false
	for len(program.rest) > 0 {
		adds, ends := h.step(program, &now)
		if !adds {
			continue
		}
		if inSequence && last.address <= address && address < now.address {
			return last, true
		}
		last, inSequence = now, !ends
		if ends {
			now = start
		}
	}
	return row{}, false
}

// step applies one opcode. It reports whether that adds the row to the table, and
// whether it ends a sequence of rows.
func (h *header) step(program *reader, r *row) (adds, ends bool) {
	op := program.fixed(1)
	if op >= h.opcodeBase {
		r.address += h.advance(op)
		r.line += h.lineBase + int32((op-h.opcodeBase)%h.lineRange)
		return true, false
	}
	switch op {
	case opExtended:
		operands := reader{program.bytes(program.unsigned())}
		extended := operands.fixed(1)
		if extended == extendedSetAddress {
			r.address = operands.fixed(8)
		}
		ends = extended == extendedEndSequence
		return ends, ends
	case opCopy:
		return true, false
	case opAdvancePC:
		r.address += h.instructionSize * program.unsigned()
	case opAdvanceLine:
		r.line += int32(program.signed())
	case opSetFile:
		r.file = program.unsigned()
	case opConstAddPC:
		r.address += h.advance(255)
	case opFixedAdvancePC:
		r.address += program.fixed(2)
	default:
		for range h.operandCounts[op-1] {
			program.unsigned()
		}
	}
	return false, false
}

// advance returns how far a special opcode moves the address.
func (h *header) advance(op uint64) uint64 {
	return h.instructionSize * ((op - h.opcodeBase) / h.lineRange)
}
