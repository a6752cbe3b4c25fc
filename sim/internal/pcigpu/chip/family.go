package chip

// A Family is what the chips of one generation share. Registers are numbered in
// dwords from the start of BAR 5.
type Family struct {
	Name string
	// ModuleParams keep amdgpu away from the blocks that are not modelled.
	ModuleParams []string
	// MES is set if user queues come in messages to the MES, and not in run lists.
	MES bool
	// Sleeps is set if the driver can put the GPU into runtime suspend.
	Sleeps bool

	Registers
	PageTable  PageTable
	Interrupts Interrupts

	// SDMAReadPointer is the dword of an SDMA queue's descriptor that has the high
	// half of the read pointer's address.
	SDMAReadPointer int

	clockKHz uint32 // of timestamps
}

// Registers names those that do more than keep a value. One that a family lacks is 0.
type Registers struct {
	// PowerOn has the values other than 0 that registers start with.
	PowerOn map[uint32]uint32
	// Constant has those that always read the same.
	Constant map[uint32]uint32
	// Indirect lists the pairs through which any register is reached.
	Indirect []IndexData

	GFXHub, MMHub Hub
	// SDMAInMMHub is set if the kernel's copy rings use the contexts of MMHub.
	SDMAInMMHub bool
	AGPTop      uint32 // the bottom is next
	VRAMBase    uint32 // FB_LOCATION_BASE; the top is next
	VRAMOffset  uint32 // FB_OFFSET, where an APU has its bus address

	// Descriptor is the first of those that mirror a compute queue's descriptor.
	Descriptor uint32
	// Halt is CP_MEC_CNTL or CP_MES_CNTL, which stops the scheduler.
	Halt     uint32
	SafeMode uint32 // RLC_SAFE_MODE

	ClockLow, ClockHigh uint32
	ClockCapture        uint32 // which latches the two; without it they run free

	SMUMessage uint32
}

// An IndexData is a register for a byte address, and one for the dword there.
type IndexData struct{ Index, Data uint32 }

// A Hub translates addresses for some of the GPU's blocks.
type Hub struct {
	// PageTables is VM_CONTEXT0_PAGE_TABLE_BASE_ADDR_LO32. Each VMID has two.
	PageTables uint32
	// Invalidate is VM_INVALIDATE_ENG0_REQ, the first of [InvalidationEngines].
	// The semaphores are as many before it, and the acknowledgements after.
	Invalidate uint32
}

// InvalidationEngines is how many a [Hub] has.
const InvalidationEngines = 18

// A PageTable has what differs in the entries of page tables.
type PageTable struct {
	// TranslateFurther is set if an entry for 2 MiB is a page unless it says otherwise.
	TranslateFurther bool
	// MemoryTypeShift and MemoryTypeBits place the field MTYPE.
	MemoryTypeShift, MemoryTypeBits int
}

// A Source is what an interrupt comes from.
type Source struct{ Client, ID, Ring uint8 }

// Interrupts lists the sources of a user's interrupts.
type Interrupts struct {
	EndOfPipe, BadOpcode, SDMATrap, Wave, PageFault Source
	// WaveData encodes the message of s_sendmsg.
	WaveData func(m0 uint32, privileged bool) [2]uint32
}

// The registers that all families have in the same place.
const (
	VRAMIndex     = 0x0 // MM_INDEX
	VRAMData      = 0x1
	VRAMIndexHigh = 0x6
	VRAMSize      = 0xde3  // RCC_CONFIG_MEMSIZE, in MiB
	PASIDs        = osssys // IH_VMID_0_LUT, one for each VMID
	InterruptRing = osssys + 0x80
)

// Where the blocks of registers start, and two that the driver looks at first.
const (
	osssys   = 0x10a0
	gfx9GC   = 0x2000
	gfx11GC  = 0x1260
	gcSecond = 0xa000
	mp       = 0x16000
	smuio    = 0x16a00
	mmhub    = 0x1a000

	biosScratch = 0x38
	bootStatus  = mp + 0x61 // MP0_SMN_C2PMSG_33, whose top bit says that the boot firmware is done
)

// posted, in the seventh scratch register, says that the video BIOS has run. The
// driver reads it as register 7 until it knows where they are.
const posted = 0x200

// mesVersion has API 14 and revision 128, with which KFD offers RUNTIME_ENABLE.
const mesVersion = 1<<24 | 14<<12 | 128

// slowRings gives the kernel's rings a minute, since the host may be busy.
const slowRings = "lockup_timeout=60000"

var gfx9 = &Family{
	Name: "gfx9",
	// No PSP loads the firmware. The mask keeps the common, GMC, IH, GFX and SDMA blocks.
	ModuleParams: []string{"fw_load_type=0", "ip_block_mask=0x1f", slowRings},
	Registers: Registers{
		PowerOn: map[uint32]uint32{
			7:               posted,
			biosScratch + 7: posted,
			bootStatus:      1 << 31,
			gfx9GC + 0x26f:  1 << (16 + 13), // CC_GC_SHADER_ARRAY_CONFIG: each array's last CU is off
		},
		Indirect:     []IndexData{{0xe, 0xf}},
		GFXHub:       Hub{PageTables: gfx9GC + 0x8eb, Invalidate: gfx9GC + 0x8a3},
		MMHub:        Hub{PageTables: mmhub + 0xc2b, Invalidate: mmhub + 0xbe3},
		SDMAInMMHub:  true,
		AGPTop:       gfx9GC + 0x982,
		VRAMBase:     mmhub + 0xcc0,
		Descriptor:   gfx9GC + 0x1245,
		Halt:         gfx9GC + 0x8d,
		SafeMode:     gcSecond + 0x4c05,
		ClockLow:     gcSecond + 0x4c24,
		ClockHigh:    gcSecond + 0x4c25,
		ClockCapture: gcSecond + 0x4c26,
	},
	PageTable: PageTable{TranslateFurther: true, MemoryTypeShift: 57, MemoryTypeBits: 2},
	Interrupts: Interrupts{
		EndOfPipe: Source{Client: 0x14, ID: 181, Ring: 0x15},
		BadOpcode: Source{Client: 0x14, ID: 183, Ring: 0x15},
		SDMATrap:  Source{Client: 8, ID: 224, Ring: 2},
		Wave:      Source{Client: 0xa, ID: 239},
		PageFault: Source{Client: 0x1b},
		WaveData:  gfx9WaveData,
	},
	SDMAReadPointer: 8,
	clockKHz:        25_000,
}

var gfx11 = &Family{
	Name: "gfx11",
	// The mask drops the PSP, and the driver takes all firmware for loaded.
	ModuleParams: []string{"ip_block_mask=0xf7", slowRings},
	MES:          true,
	Sleeps:       true,
	Registers: Registers{
		PowerOn: map[uint32]uint32{
			7:                 posted,
			biosScratch + 7:   posted,
			bootStatus:        1 << 31,
			gcSecond + 0x4e82: 1 << 31, // RLC_RLCS_BOOTLOAD_STATUS of GC 11.0.0: complete
			gcSecond + 0x4e7e: 1 << 31, // and of GC 11.0.1
			gfx11GC + 0x13de:  0x545,   // GB_ADDR_CONFIG
			0x3b10028 / 4:     1,       // MP1_FIRMWARE_FLAGS: running
		},
		Constant: map[uint32]uint32{
			mp + 0x29a:        1,          // the SMU's answer: OK
			gcSecond + 0x2849: mesVersion, // CP_MES_GP3_LO
		},
		Indirect:   []IndexData{{0xe, 0xf}, {0x14, 0x15}},
		GFXHub:     Hub{PageTables: gfx11GC + 0x16f3, Invalidate: gfx11GC + 0x16ab},
		MMHub:      Hub{Invalidate: mmhub + 0x763},
		AGPTop:     gfx11GC + 0x167a,
		VRAMBase:   mmhub + 0x8ec,
		VRAMOffset: mmhub + 0x8d7,
		Descriptor: gfx11GC + 0x1fa9,
		Halt:       gcSecond + 0x2807,
		SafeMode:   gcSecond + 0x980,
		ClockHigh:  smuio + 0x2d,
		ClockLow:   smuio + 0x2e,
		SMUMessage: mp + 0x282,
	},
	PageTable: PageTable{MemoryTypeShift: 48, MemoryTypeBits: 3},
	Interrupts: Interrupts{
		EndOfPipe: Source{Client: 0x14, ID: 181, Ring: 0x15},
		BadOpcode: Source{Client: 0x14, ID: 183, Ring: 0x15},
		SDMATrap:  Source{Client: 0xa, ID: 49, Ring: 2},
		Wave:      Source{Client: 0xa, ID: 239},
		PageFault: Source{Client: 0xa},
		WaveData:  gfx11WaveData,
	},
	SDMAReadPointer: 7,
	clockKHz:        100_000,
}

// gfx9WaveData has the layout that event_interrupt_wq_v9 decodes.
func gfx9WaveData(m0 uint32, privileged bool) [2]uint32 {
	const fromInstruction, privilege = 1 << 26, 1 << 13
	low := m0&0xfff | m0&0xf000<<16 | fromInstruction
	if privileged {
		low |= privilege
	}
	return [2]uint32{low, m0 >> 16 & 0xff}
}

// gfx11WaveData has the layout that event_interrupt_wq_v11 decodes.
func gfx11WaveData(m0 uint32, privileged bool) [2]uint32 {
	const fromInstruction, privilege = 1 << 6, 1 << 26
	low := m0 & 0xffffff
	if privileged {
		low |= privilege
	}
	return [2]uint32{low, fromInstruction}
}
