package chip

import "slices"

// DiscoveryFromEnd is how far before the end of VRAM the discovery table lies.
const DiscoveryFromEnd = 64 << 10

type version struct{ Major, Minor, Revision uint8 }

// A block is an entry of the discovery table.
type block struct {
	blockKind
	version version
}

// A blockKind has a block's hardware id, and where its segments of registers start.
type blockKind struct {
	id        uint16
	instances uint8
	bases     []uint32
}

var (
	gcBases = []uint32{gfx11GC, gcSecond, 0x1c000, 0x2402c00, 0}

	gcBlock     = blockKind{11, 1, gcBases}
	sdma0Block  = blockKind{42, 1, gcBases}
	sdma1Block  = blockKind{43, 1, gcBases}
	mmhubBlock  = blockKind{34, 1, []uint32{mmhub, mmhub, 0, 0, 0}} // version 3.0.1 uses the second
	athubBlock  = blockKind{35, 1, []uint32{0xc00, 0xc00}}
	osssysBlock = blockKind{40, 1, []uint32{osssys, 0x240a000, 0, 0, 0}}
	hdpBlock    = blockKind{41, 1, []uint32{0xf20, 0x240a400}}
	nbifBlock   = blockKind{108, 1, []uint32{0, 0x14, 0xd20, 0x10400, 0x241b000, 0x4040000}}
	mp0Block    = blockKind{255, 1, []uint32{mp, 0xdc0000, 0xe00000, 0xe40000, 0x243fc00}}
	mp1Block    = blockKind{1, 1, []uint32{mp, mp}}
	thmBlock    = blockKind{3, 1, []uint32{0x16600}}
	smuioBlock  = blockKind{4, 1, []uint32{0x16800, smuio}}
	vcnBlock    = blockKind{12, 1, []uint32{0x7800, 0x7e00}}
	umcBlock    = blockKind{150, 6, []uint32{0x14000}} // only counted, for the size of the last cache
)

// standIns are the same in every chip, whatever the real one has.
var standIns = []block{
	{mp1Block, version{13, 0, 4}}, // an APU's SMU, which needs no firmware and no power table
	{thmBlock, version{13, 0, 3}},
	{smuioBlock, version{13, 0, 6}},
	{vcnBlock, version{2, 0, 3}}, // one is required, and this one has no driver
}

func (c *Chip) hasDiscovery() bool { return len(c.blocks) > 0 }

// discoveryHeader is binary_header of amdgpu's discovery.h.
type discoveryHeader struct {
	Signature      uint32
	Major, Minor   uint16
	Checksum, Size uint16
	Tables         [6]tableInfo
}

type tableInfo struct{ Offset, Checksum, Size, _ uint16 }

const discoveryHeaderSize = 60

// Discovery returns the table in which the driver finds the chip's blocks. It
// is nil for a chip that the driver knows by its PCI id.
func (c *Chip) Discovery() []byte {
	const checksumAt, checkedFrom = 8, 10
	if !c.hasDiscovery() {
		return nil
	}
	header := discoveryHeader{Signature: 0x28211407, Major: 1}
	var body []byte
	var noVideoTable []byte
	for i, t := range [][]byte{c.blockTable(), c.shaderTable(), harvestTable(), noVideoTable, lastCacheTable()} {
		if t != nil {
			header.Tables[i] = tableInfo{Offset: uint16(discoveryHeaderSize + len(body)), Checksum: byteSum(t), Size: uint16(len(t))}
			body = append(body, t...)
		}
	}
	header.Size = uint16(discoveryHeaderSize + len(body))
	b := pack(header, body)
	le.PutUint16(b[checksumAt:], byteSum(b[checkedFrom:]))
	return b
}

func byteSum(b []byte) uint16 {
	var sum uint16
	for _, x := range b {
		sum += uint16(x)
	}
	return sum
}

// blockTable is ip_discovery_header with its one die. It must be the first table.
func (c *Chip) blockTable() []byte {
	const headerSize = 80
	var list []byte
	var count uint16
	for _, b := range slices.Concat(c.blocks, standIns) {
		for instance := range b.instances {
			list = append(list, pack(b.id, instance, uint8(len(b.bases)), b.version, uint8(0), b.bases)...)
			count++
		}
	}
	die := pack(uint16(0), count, list)
	header := struct {
		Signature              [4]byte
		Version, Size          uint16
		ID                     uint32
		Dies, DieID, DieOffset uint16
		_                      [headerSize - 18]byte
	}{
		Signature: [4]byte([]byte("IPDS")),
		Version:   3,
		Size:      uint16(headerSize + len(die)),
		Dies:      1,
		DieOffset: discoveryHeaderSize + headerSize,
	}
	return pack(header, die)
}

// shaderTable is gc_info_v1_2.
func (c *Chip) shaderTable() []byte {
	s := c.shape
	return withHeader("GC\x00\x00", 1, 2, []uint32{
		s.engines,
		s.cusPerArray / 2, 0, // workgroup processors in an array, in two groups
		4,             // back ends for each engine
		s.l2KiB / 256, // channels of the L2
		1536,          // vector registers
		32, 32, 1792,  // the threads, table and buffer of geometry shaders
		1024, 1, // the parameter cache, and its double buffer
		32, // lanes
		16, // waves for each SIMD
		32, // scratch slots for each CU
		64, // KiB of LDS
		2,  // scan converters for each engine
		s.arraysPerEngine,
		2, 4, // packers, and arbiters of the L2
		s.cusPerArray, // L0 caches in an array
		24,            // interfaces of the arrays
		s.engines * s.arraysPerEngine * s.cusPerArray,
		2, 32, // L0 caches in a workgroup processor, and their KiB
		1, 32, 16, // scalar caches there, with KiB for instructions and data
		4, 64, // L1 caches in an array, and their KiB
		s.l2KiB,
	})
}

// harvestTable says that no block is fused off.
func harvestTable() []byte { return pack([]byte("HARV"), [33]uint32{}) }

// lastCacheTable is mall_info_v2_0: the bytes of cache for each memory controller.
func lastCacheTable() []byte { return withHeader("MALL", 2, 0, []uint32{0: 16 << 20, 8: 0}) }

func withHeader(id string, major, minor uint16, fields []uint32) []byte {
	const headerSize = 12
	return pack([]byte(id), major, minor, uint32(headerSize+4*len(fields)), fields)
}
