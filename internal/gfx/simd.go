package gfx

import (
	"cmp"
	"math"
)

// WGPMode is the bit of COMPUTE_PGM_RSRC1 that gives each workgroup a pair of
// compute units, where those are paired.
const WGPMode = 1 << 29

// A SIMD is what the waves on one SIMD of a compute unit share.
type SIMD struct {
	Waves        int
	VGPRs, SGPRs RegisterFile
}

// A RegisterFile has so many registers, which a wave takes in blocks. The zero
// value is one that waves do not compete for.
type RegisterFile struct{ Registers, Block int }

// Holds returns how many waves fit, if each uses so many registers.
func (f RegisterFile) Holds(used int) int {
	if f.Registers == 0 || used == 0 {
		return math.MaxInt
	}
	blocks := (used + f.Block - 1) / f.Block
	return f.Registers / (blocks * f.Block)
}

// SIMD describes a SIMD of a supported chip, to waves of so many lanes.
func (t *Target) SIMD(lanes int) SIMD {
	const (
		bytesPerLane = 4
		vgprBlocks   = 64
	)
	f := t.Family
	registers := t.VGPRFile / f.SIMDs / (lanes * bytesPerLane)
	if f.SeparateAGPRs {
		registers /= 2
	}
	block := registers / cmp.Or(f.VGPRBlocks, vgprBlocks)
	return SIMD{Waves: f.WavesPerSIMD, VGPRs: RegisterFile{registers, block}, SGPRs: f.SGPRs}
}
