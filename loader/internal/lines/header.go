package lines

import "strings"

// A header starts the line program of one compilation unit.
type header struct {
	instructionSize       uint64
	lineBase              int32
	lineRange, opcodeBase uint64
	operandCounts         []byte // of each opcode from 1 to opcodeBase-1
	directories, files    []entry
}

// An entry is a directory or a file. Directory 0 is where the compiler ran.
type entry struct {
	name      []byte // not a copy, since any number of entries may share it
	directory uint64
}

// readHeader leaves r at the first opcode.
func readHeader(r *reader, names []byte) (h header, ok bool) {
	version := r.fixed(2)
	if version == 5 {
		r.bytes(2) // the sizes of an address and of a segment selector
	}
	fields := reader{r.bytes(r.fixed(4))}
	h.instructionSize = fields.fixed(1)
	fields.bytes(2) // the operations in an instruction, and whether a row is a statement
	h.lineBase = int32(int8(fields.fixed(1)))
	h.lineRange = fields.fixed(1)
	h.opcodeBase = fields.fixed(1)
	h.operandCounts = fields.bytes(h.opcodeBase - 1)
	switch version {
	case 4:
		h.directories = fields.entries4(false)
		h.files = fields.entries4(true)
	case 5:
		h.directories = fields.entries5(names)
		h.files = fields.entries5(names)
	}
	return h, h.lineRange > 0 && len(h.files) > 0 && len(h.operandCounts) > 0
}

// entries4 reads a list of DWARF 4, which leaves out entry 0.
func (r *reader) entries4(areFiles bool) []entry {
	list := []entry{{}}
	for name := r.text(); len(name) > 0; name = r.text() {
		e := entry{name: name}
		if areFiles {
			e.directory = r.unsigned()
			r.unsigned() // its time
			r.unsigned() // its size
		}
		list = append(list, e)
	}
	return list
}

// What a field of an entry holds (DW_LNCT_*), and the forms that LLVM gives one (DW_FORM_*).
const (
	contentPath      = 1
	contentDirectory = 2

	formString   = 0x08
	formUnsigned = 0x0f
	formData16   = 0x1e
	formLineStr  = 0x1f
)

// entries5 reads a list of DWARF 5, which first describes its entries' fields.
func (r *reader) entries5(names []byte) (list []entry) {
	type field struct{ content, form uint64 }
	fields := make([]field, r.fixed(1))
	for i := range fields {
		fields[i] = field{r.unsigned(), r.unsigned()}
	}
	for n := r.unsigned(); n > 0 && len(fields) > 0 && len(r.rest) > 0; n-- {
		var e entry
		for _, f := range fields {
			text, number := r.value(f.form, names)
			switch f.content {
			case contentPath:
				e.name = text
			case contentDirectory:
				e.directory = number
			}
		}
		list = append(list, e)
	}
	return list
}

func (r *reader) value(form uint64, names []byte) (text []byte, number uint64) {
	switch form {
	case formString:
		return r.text(), 0
	case formLineStr:
		at := reader{names}
		at.bytes(r.fixed(4))
		return at.text(), 0
	case formUnsigned:
		return nil, r.unsigned()
	case formData16:
		r.bytes(16)
	default:
		r.rest = nil
	}
	return nil, 0
}

func (h *header) path(file uint64) string {
	if file >= uint64(len(h.files)) {
		return "?"
	}
	f := h.files[file]
	name := string(f.name)
	if strings.HasPrefix(name, "/") || f.directory == 0 || f.directory >= uint64(len(h.directories)) {
		return name
	}
	return string(h.directories[f.directory].name) + "/" + name
}
