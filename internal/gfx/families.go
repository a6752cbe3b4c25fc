package gfx

// A Family is the chips that the stack drives alike.
type Family struct {
	*Generation

	// BlitCode and TrapCode are the processors for which the runtime's copy
	// kernels and its trap handler are built.
	BlitCode, TrapCode string

	// NoEOP is set when libhsakmt gives an AQL queue no end-of-pipe buffer.
	NoEOP bool
	// LDSUnit, if not 0, replaces 512 as the bytes in which COMPUTE_PGM_RSRC2 counts LDS.
	LDSUnit int
	// NoRsrc3 is set when the chips lack COMPUTE_PGM_RSRC3.
	NoRsrc3 bool
	// SeparateAGPRs is set when half of the vector registers serve only as AGPRs.
	SeparateAGPRs bool
	// VGPRBlocks, if not 0, replaces 64 as the blocks in which a SIMD gives out its VGPRs.
	VGPRBlocks int

	// ArgsInVRAM is set when HIP puts kernel arguments in VRAM unless it is told not
	// to, and ArgsMayBeInVRAM when it can be told to, across PCIe (rocsettings.cpp,
	// setKernelArgImpl).
	ArgsInVRAM, ArgsMayBeInVRAM bool
	// StaleCoherent is set when a kernel may find old lines of coherent host memory in
	// the L2, as it may on the [MI300A] too (Linux, gmc_v9_0_get_coherence_flags). gfx12
	// caches that memory as well, but there every kernel acquires at system scope.
	StaleCoherent bool

	// UploadEngine and DownloadEngine are the SDMA engines that ROCr uses for
	// copies from the host and for all others, on a GPU with XGMI engines.
	UploadEngine, DownloadEngine int
	// AnyEngine is set where ROCr leaves that choice to the kernel, having seen the
	// chips misbehave otherwise.
	AnyEngine bool
	// EarlyPolls marks the erratum by which an SDMA poll can end before its
	// condition holds. The host must then do the waiting.
	EarlyPolls bool
	// NoHDPFlush marks the erratum for which ROCr has SDMA flush no host data path.
	NoHDPFlush bool
	// Engine0OnlyUploads marks the erratum that confines the first SDMA engine
	// to copies from the host.
	Engine0OnlyUploads bool
	// LongCopies is set where ROCr moves up to 1 GiB with one SDMA command, and not 4 MiB.
	LongCopies bool
}

// A Generation is what the chips with one major number share.
type Generation struct {
	Major int

	// MES is set when the firmware scheduler of that name runs the queues.
	MES bool
	// FaultsSinceMinor is the first KFD 1.x that reports a memory fault.
	FaultsSinceMinor int
	// PairedCUs is set when a CU mask must take units 2k and 2k+1 together.
	PairedCUs bool

	// SIMDs is how many a compute unit has. Each runs WavesPerSIMD waves at most, as
	// HIP counts, and they share the SGPRs.
	SIMDs, WavesPerSIMD int
	SGPRs               RegisterFile

	// SystemAcquire is set when every dispatch acquires at system scope, as in HIP.
	SystemAcquire bool
	// MaxGroupsYZ, if not 0, is the most workgroups that a grid has in y or z.
	MaxGroupsYZ int

	// GCR is set when PM4 and SDMA commands control caches through GCR_CNTL.
	GCR bool
	// UncachedFence and SystemFence are set when SDMA's fence has those flags.
	UncachedFence, SystemFence bool

	// Rsrc3Register is where SET_SH_REG finds COMPUTE_PGM_RSRC3.
	Rsrc3Register uint32
	// TrapPresent is set when COMPUTE_PGM_RSRC2 has the bit of that name.
	TrapPresent bool

	SaveArea SaveArea
	Scratch  Scratch
}

// SaveArea holds the figures of the kernel's kfd_queue_ctx_save_restore_size.
type SaveArea struct {
	WavesPerCU      int
	WavesPerEngine  int // a further limit, if not 0
	StackPerWave    int // bytes of the control stack
	MaxControlStack int // bytes, or 0 for no limit
}

// Scratch describes COMPUTE_TMPRING_SIZE and the scratch buffer's descriptor.
type Scratch struct {
	Unit           int  // the bytes in which a wave's size is counted
	SizeBits       int  // the width of that count
	WavesPerEngine bool // waves are counted for each shader engine, not each XCC
	// Swizzle is a flag in word 1 of the descriptor. Format is word 3: 32-bit
	// elements, swizzled by lane.
	Swizzle, Format uint32
}

var (
	gfx9 = &Generation{
		Major:         9,
		Rsrc3Register: 0x22d,
		TrapPresent:   true,
		SIMDs:         4,
		WavesPerSIMD:  8,
		SGPRs:         RegisterFile{Registers: 800, Block: 16},
		SaveArea:      SaveArea{WavesPerCU: 40, WavesPerEngine: 512, StackPerWave: 8},
		Scratch:       Scratch{Unit: 1024, SizeBits: 13, Swizzle: 1 << 31, Format: 0x00ea4fac},
	}
	gfx10 = &Generation{
		Major:         10,
		Rsrc3Register: 0x228,
		TrapPresent:   true,
		SIMDs:         2,
		WavesPerSIMD:  16,
		PairedCUs:     true,
		GCR:           true,
		UncachedFence: true,
		SaveArea:      SaveArea{WavesPerCU: 32, StackPerWave: 12, MaxControlStack: 0x7000},
		Scratch:       Scratch{Unit: 1024, SizeBits: 13, Swizzle: 1 << 31, Format: 0x21814fac},
	}
	gfx11 = &Generation{
		Major:            11,
		Rsrc3Register:    0x228,
		TrapPresent:      true,
		SIMDs:            2,
		WavesPerSIMD:     16,
		FaultsSinceMinor: 13,
		MES:              true,
		PairedCUs:        true,
		GCR:              true,
		UncachedFence:    true,
		SaveArea:         SaveArea{WavesPerCU: 32, StackPerWave: 12},
		Scratch:          Scratch{Unit: 256, SizeBits: 15, WavesPerEngine: true, Swizzle: 1 << 30, Format: 0x20814fac},
	}
	gfx12 = &Generation{
		Major:         12,
		Rsrc3Register: 0x228,
		SIMDs:         2,
		WavesPerSIMD:  16,
		MES:           true,
		PairedCUs:     true,
		SystemAcquire: true,
		MaxGroupsYZ:   1 << 16, // the ids have 16 bits
		GCR:           true,
		UncachedFence: true,
		SystemFence:   true,
		SaveArea:      SaveArea{WavesPerCU: 32, StackPerWave: 12},
		Scratch:       Scratch{Unit: 256, SizeBits: 18, WavesPerEngine: true, Swizzle: 1 << 30, Format: 0x20814fac},
	}

	generations = [...]*Generation{gfx9, gfx10, gfx11, gfx12}
)

var (
	vega    = &Family{Generation: gfx9, BlitCode: generic9, TrapCode: "gfx90a", NoRsrc3: true, AnyEngine: true, EarlyPolls: true}
	cdna1   = &Family{Generation: gfx9, BlitCode: "gfx908", TrapCode: "gfx90a", NoRsrc3: true, SeparateAGPRs: true, AnyEngine: true, EarlyPolls: true}
	cdna2   = &Family{Generation: gfx9, BlitCode: "gfx90a", TrapCode: "gfx90a", DownloadEngine: 1, Engine0OnlyUploads: true, LongCopies: true, ArgsMayBeInVRAM: true}
	cdna3   = &Family{Generation: gfx9, BlitCode: generic94, TrapCode: "gfx942", UploadEngine: 1, DownloadEngine: 2, NoEOP: true, ArgsInVRAM: true}
	cdna4   = &Family{Generation: gfx9, BlitCode: generic94, TrapCode: "gfx942", UploadEngine: 1, DownloadEngine: 2, LDSUnit: 1280, ArgsInVRAM: true, StaleCoherent: true}
	rdna1   = &Family{Generation: gfx10, BlitCode: generic101, TrapCode: "gfx1010", VGPRBlocks: 128, DownloadEngine: 1, NoHDPFlush: true}
	rdna2   = &Family{Generation: gfx10, BlitCode: generic103, TrapCode: "gfx1030", DownloadEngine: 1, LongCopies: true}
	rdna3   = &Family{Generation: gfx11, BlitCode: generic11, TrapCode: "gfx1100", DownloadEngine: 1, LongCopies: true}
	gfx117x = &Family{Generation: gfx11, BlitCode: generic117, TrapCode: "gfx1100", DownloadEngine: 1, LongCopies: true}
	rdna4   = &Family{Generation: gfx12, BlitCode: generic12, TrapCode: "gfx1200", DownloadEngine: 1, LongCopies: true}
)

// NearestGeneration returns the generation with a major number, or the nearest
// one. It serves the packet encoders, which take a number and cannot fail, and
// what must be known of a GPU that the stack does not drive.
func NearestGeneration(major int) *Generation {
	for _, g := range generations {
		if major <= g.Major {
			return g
		}
	}
	return generations[len(generations)-1]
}
