// Package chip describes the GPUs that can be put on a virtual PCI bus, and
// makes what a driver reads of them: configuration space, video BIOS, discovery
// table and firmware. None of it is AMD's. It has the least that amdgpu accepts.
package chip

import (
	"encoding/binary"
	"slices"
)

var le = binary.LittleEndian

// A Chip is one model of GPU.
type Chip struct {
	*Family
	Target string // "gfx1100", which also names the simulator's profile
	// APU is set if the kernel takes VRAM for a part of the system's memory.
	APU bool
	// SDMA lists the copy engines.
	SDMA []SDMAEngine

	deviceID uint16
	revision uint8
	shape    shape
	blocks   []block // for the discovery table, if the chip needs one
	firmware []firmware
}

// A shape counts a chip's shader hardware.
type shape struct {
	engines, arraysPerEngine, cusPerArray uint32
	l2KiB                                 uint32
}

// An SDMAEngine is a copy engine, with the one ring that the kernel has on it.
type SDMAEngine struct {
	Registers uint32 // the first of its block
	Fence     Source
}

// All lists the chips, oldest first.
var All = []*Chip{
	{
		Family: gfx9, Target: "gfx90a", // Instinct MI210
		deviceID: 0x740f, revision: 0x02,
		shape: shape{engines: 8, arraysPerEngine: 1, cusPerArray: 14},
		SDMA: []SDMAEngine{
			{0x1260, Source{Client: 8, ID: 224}},
			{0x1860, Source{Client: 9, ID: 224}},
			{0x1e000, Source{Client: 1, ID: 224}},
			{0x1e400, Source{Client: 4, ID: 224}},
			{0x1e800, Source{Client: 5, ID: 224}},
		},
		firmware: []firmware{
			plainFirmware("aldebaran_mec", 1, 92, 47),
			plainFirmware("aldebaran_rlc", 2, 17, 1),
			plainFirmware("aldebaran_sdma", 1, 9, 44),
		},
	},
	{
		Family: gfx11, Target: "gfx1100", // Radeon RX 7900 XTX
		deviceID: 0x744c, revision: 0xc8,
		shape: shape{engines: 6, arraysPerEngine: 2, cusPerArray: 8, l2KiB: 6144},
		SDMA: []SDMAEngine{
			{gfx11GC, Source{Client: 0xa, ID: 49}},
			{gfx11GC + 0x600, Source{Client: 0xa, ID: 49, Ring: 1 << 4}},
		},
		blocks: []block{
			{gcBlock, version{11, 0, 0}},
			{sdma0Block, version{6, 0, 0}},
			{sdma1Block, version{6, 0, 0}},
			{mmhubBlock, version{3, 0, 0}},
			{athubBlock, version{3, 0, 0}},
			{osssysBlock, version{6, 0, 0}},
			{hdpBlock, version{6, 0, 0}},
			{nbifBlock, version{4, 3, 0}},
			{mp0Block, version{13, 0, 0}},
			{umcBlock, version{8, 11, 0}}, // which has no code for errors
		},
		firmware: []firmware{
			rs64Firmware("gc_11_0_0_pfp", 2140, 29),
			rs64Firmware("gc_11_0_0_me", 2140, 29),
			rs64Firmware("gc_11_0_0_mec", 2140, 29),
			plainFirmware("gc_11_0_0_rlc", 2, 116, 1),
			plainFirmware("gc_11_0_0_imu", 1, 1, 0),
			mesFirmware("gc_11_0_0_mes_2"),
			mesFirmware("gc_11_0_0_mes1"),
			sdmaFirmware("sdma_6_0_0", 20, 60),
		},
	},
	{
		Family: gfx11, Target: "gfx1103", APU: true, // Radeon 780M
		deviceID: 0x15bf, revision: 0xc4,
		shape: shape{engines: 1, arraysPerEngine: 2, cusPerArray: 6, l2KiB: 2048},
		SDMA: []SDMAEngine{
			{gfx11GC, Source{Client: 0xa, ID: 49}},
		},
		blocks: []block{
			{gcBlock, version{11, 0, 1}},
			{sdma0Block, version{6, 0, 1}},
			{mmhubBlock, version{3, 0, 1}},
			{athubBlock, version{3, 0, 1}},
			{osssysBlock, version{6, 0, 1}},
			{hdpBlock, version{5, 2, 1}},
			{nbifBlock, version{7, 7, 0}},
			{mp0Block, version{13, 0, 4}},
		},
		firmware: []firmware{
			plainFirmware("gc_11_0_1_pfp", 1, 67, 35),
			plainFirmware("gc_11_0_1_me", 1, 67, 35),
			plainFirmware("gc_11_0_1_mec", 1, 67, 35),
			plainFirmware("gc_11_0_1_rlc", 2, 116, 1),
			plainFirmware("gc_11_0_1_imu", 1, 1, 0),
			mesFirmware("gc_11_0_1_mes_2"),
			mesFirmware("gc_11_0_1_mes1"),
			sdmaFirmware("sdma_6_0_1", 23, 60),
		},
	},
}

// Find returns the chip of a target, or nil.
func Find(target string) *Chip {
	i := slices.IndexFunc(All, func(c *Chip) bool { return c.Target == target })
	if i < 0 {
		return nil
	}
	return All[i]
}

// pack lays out values of fixed size, little-endian and with no padding.
func pack(values ...any) []byte {
	var b []byte
	for _, v := range values {
		var err error
		if b, err = binary.Append(b, le, v); err != nil {
			panic(err)
		}
	}
	return b
}
