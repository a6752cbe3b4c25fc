package chip

// Where the parts of the video BIOS lie. The driver finds them by pointers.
const (
	vbiosSize     = 0x1000
	romHeaderAt   = 0x200
	commandListAt = 0x300
	asicInitAt    = 0x3f0
	dataListAt    = 0x400
	firstTableAt  = 0x500
	tableSpacing  = 0x300
	tableSize     = 0x100
)

// A dataTable is one of those that atomfirmware.h declares.
type dataTable struct {
	index        int // in the list of data tables
	major, minor uint8
	fields       map[int]any // by offset
}

// VBIOS returns the video BIOS, which the driver reads from the start of VRAM.
func (c *Chip) VBIOS() []byte {
	b := make([]byte, vbiosSize)
	put := func(offset int, values ...any) { copy(b[offset:], pack(values...)) }
	put(0, uint16(0xaa55), uint8(vbiosSize/512))
	put(0x30, []byte(" 761295520")) // the mark of an ATOM BIOS
	put(0x48, uint16(romHeaderAt))
	put(0x50, []byte("01/01/26 00:00"))
	put(0x80, []byte("113-GOKFD-000"))
	put(romHeaderAt+4, []byte("ATOM"))
	put(romHeaderAt+0x1e, uint16(commandListAt), uint16(dataListAt))

	// The one command, asic_init, runs in a reset. It ends at once.
	const commandSize, parameterBytes, endOfCommand = 7, 8, 91
	revision := uint8(1)
	if c.hasDiscovery() {
		revision = 2
	}
	put(commandListAt+4, uint16(asicInitAt))
	put(asicInitAt, uint16(commandSize), []uint8{revision, 1, 0, parameterBytes, endOfCommand})

	for i, t := range c.dataTables() {
		at := firstTableAt + i*tableSpacing
		put(dataListAt+4+2*t.index, uint16(at))
		put(at, uint16(tableSize), t.major, t.minor)
		for offset, value := range t.fields {
			put(at+offset, value)
		}
	}
	return b
}

func (c *Chip) dataTables() []dataTable {
	firmwareInfo := dataTable{index: 4, major: 3, minor: 1, fields: map[int]any{
		8:  uint32(170_000), // the shaders' clock, in units of 10 kHz
		12: uint32(160_000), // the memory's
		24: uint32(biosScratch),
	}}
	smuInfo := dataTable{index: 8, major: 3, minor: 1, fields: map[int]any{
		16: c.clockKHz / 10,
	}}
	if c.hasDiscovery() {
		vramInfo := dataTable{index: 28, major: 3, fields: map[int]any{
			20: uint8(1),    // modules
			24: uint8(0x70), // GDDR6
			25: uint8(24),   // channels
			26: uint8(4),    // of 1<<4 bits
		}}
		integratedSystemInfo := dataTable{index: 30, major: 2, minor: 1}
		return []dataTable{firmwareInfo, smuInfo, vramInfo, integratedSystemInfo}
	}
	gfxInfo := dataTable{index: 14, major: 2, minor: 7, fields: map[int]any{
		4:    [2]uint8{4, 9}, // the version, 9.4
		6:    uint8(c.shape.engines),
		8:    uint8(c.shape.cusPerArray),
		9:    uint8(c.shape.arraysPerEngine),
		10:   uint8(1),    // back ends for each engine
		11:   uint8(16),   // channels of the L2
		0x30: uint16(256), // vector registers
		0x36: uint16(64),  // lanes
		0x38: uint16(8),   // waves for each SIMD
		0x3a: uint16(64),  // KiB of LDS
		0x3f: uint8(32),   // scratch slots for each CU
	}}
	return []dataTable{firmwareInfo, smuInfo, gfxInfo}
}
