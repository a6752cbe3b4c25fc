//go:build oracle && linux && (amd64 || arm64)

package differential

import "encoding/binary"

var le = binary.LittleEndian

// A field is a part of a structure in memory.
type field struct {
	name         string
	offset, size int
	address      bool
}

// A layout lists fields. Those below leave no gap, so every byte is compared.
type layout []field

// sized builds a layout from pairs of a name and a size in bytes, or pointer.
func sized(pairs ...any) (l layout) {
	offset := 0
	for i := 0; i < len(pairs); i += 2 {
		f := field{name: pairs[i].(string), offset: offset, size: pairs[i+1].(int)}
		if f.size == pointer {
			f.size, f.address = 8, true
		}
		l, offset = append(l, f), offset+f.size
	}
	return l
}

const pointer = -1

func (l layout) size() (n int) {
	for _, f := range l {
		n = max(n, f.offset+f.size)
	}
	return n
}

// A field without a name is judged elsewhere, or is a counter.
var (
	queueLayout = sized(
		"type", 4, "features", 4, "base_address", pointer, "doorbell_signal", pointer, "size", 4, "reserved 28", 4,
		"", 8, // id
		"caps", 4, "reserved 44", 12,
		"", 8, // write_dispatch_id
		"group_segment_aperture_base_hi", 4, "private_segment_aperture_base_hi", 4, "max_cu_id", 4, "max_wave_id", 4,
		"reserved 80", 48,
		"", 8, // read_dispatch_id
		"read_dispatch_id_field_base_byte_offset", 4,
		"", 40, // scratchLayout
		"queue_properties", 4, "scratch_last_used_index", 8, "queue_inactive_signal", pointer,
		"reserved 200", 8, "alt_scratch_last_used_index", 8, "alt_scratch", 40)

	scratchLayout = sized(
		"", 140, "compute_tmpring_size", 4,
		"", 6, // the descriptor's address
		"descriptor swizzle", 2, "descriptor size", 4, "descriptor word 3", 4,
		"backing_memory_location", pointer, "backing_memory_byte_size", 8, "wave64_lane_byte_size", 4)

	saveHeaderLayout = sized(
		"wave state", 16, "debug_offset", 4, "debug_size", 4,
		"", 12, // where errors go
		"reserved", 4)

	signalLayout = sized(
		"kind", 8, "value", 8, "event_mailbox_ptr", pointer,
		"", 4, // event_id
		"reserved 28", 4,
		"", 16, // timestamps
		"reserved 48", 16)

	dispatchLayout = sized(
		"", 2, // header
		"setup", 2, "workgroup_size", 6, "reserved 10", 2, "grid_size", 12,
		"private_segment_size", 4, "group_segment_size", 4,
		"", 16, // kernel_object and kernarg_address
		"reserved 48", 8, "completion_signal", pointer)

	barrierLayout = sized("", 2, "reserved 2", 6, "", 40, "reserved 48", 8)

	indirectLayout = sized(
		"header", 2, "format", 2, "command", 4,
		"", 8, // the buffer
		"control", 4, "remaining", 4, "reserved", 32, "completion_signal", pointer)
)

// sdmaPackets gives each operation's name and what follows its first word.
var sdmaPackets = map[byte]struct {
	name   string
	layout layout
}{
	0x01: {"copy", sized("header", 4, "", 4, "parameters", 4)},
	0x05: {"fence", sized("header", 4)},
	0x06: {"trap", sized("header", 4)},
	0x08: {"poll", sized("header", 4, "", 8, "reference", 4, "mask", 4, "retry", 4)},
	0x0a: {"atomic", sized("header", 4, "", 8, "operand", 8, "compare", 8, "interval", 4)},
	0x0b: {"fill", sized("header", 4)},
	0x0d: {"timestamp", sized("header", 4)},
	0x11: {"gcr", nil},
}
