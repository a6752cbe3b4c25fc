package asm

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
)

// A Set is the instruction set of one or more processors.
type Set struct {
	Name   string // a processor that has it
	Others string // a pattern for the rest, as for [path.Match]
	Family Family

	Accum AccumFile
	// PackedIDs says that a work-item's three ids share v0.
	PackedIDs bool
	// ArchitectedScratch says that the hardware, and not the kernel's prologue,
	// points a wave at its scratch memory.
	ArchitectedScratch bool
	// RDNA1 tells gfx10.1 from gfx10.3, which mended its faults and added forms of addressing.
	RDNA1 bool
	// LikeRDNA4 says that matrices are laid out as on RDNA4, and that there are no modes
	// for IEEE and for clamping NaN. gfx117x has that, with RDNA3's encodings.
	LikeRDNA4 bool

	once    sync.Once // fills the fields below
	layouts []Layout
	opcodes map[opcodeKey]opcode
}

// An AccumFile says where a processor keeps its accumulation registers.
type AccumFile uint8

// The places of accumulation registers.
const (
	NoAccum AccumFile = iota
	// SeparateAccum is a file of its own, with as many registers as the wave has
	// vector registers. Only matrix products and two moves reach it.
	SeparateAccum
	// UnifiedAccum is the upper part of the wave's vector registers. Memory
	// instructions reach it too, and a product's result may be in either part.
	UnifiedAccum
)

// Sets lists the instruction sets. In opcodes.txt the first is "a".
var Sets = []*Set{
	{Name: "gfx900", Others: "gfx90?", Family: GFX9},
	{Name: "gfx904", Family: GFX9},
	{Name: "gfx906", Family: GFX9},
	{Name: "gfx908", Family: GFX9, Accum: SeparateAccum},
	{Name: "gfx90a", Family: GFX9, Accum: UnifiedAccum, PackedIDs: true},
	{Name: "gfx942", Family: GFX9, Accum: UnifiedAccum, PackedIDs: true, ArchitectedScratch: true},
	{Name: "gfx950", Family: GFX9, Accum: UnifiedAccum, PackedIDs: true, ArchitectedScratch: true},
	{Name: "gfx1010", Family: GFX10, RDNA1: true},
	{Name: "gfx1013", Family: GFX10, RDNA1: true},
	{Name: "gfx1011", Others: "gfx101?", Family: GFX10, RDNA1: true},
	{Name: "gfx1030", Others: "gfx103?", Family: GFX10},
	{Name: "gfx1100", Others: "gfx110?", Family: GFX11, PackedIDs: true, ArchitectedScratch: true},
	{Name: "gfx1150", Others: "gfx115?", Family: GFX11, PackedIDs: true, ArchitectedScratch: true},
	{Name: "gfx1170", Others: "gfx117?", Family: GFX11, PackedIDs: true, ArchitectedScratch: true, LikeRDNA4: true},
	{Name: "gfx1200", Others: "gfx120?", Family: GFX12, PackedIDs: true, ArchitectedScratch: true, LikeRDNA4: true},
}

// ForTarget returns the instruction set of a processor such as "gfx1103".
func ForTarget(target string) (*Set, error) {
	if i := slices.IndexFunc(Sets, func(s *Set) bool { return s.Name == target }); i >= 0 {
		return Sets[i], nil
	}
	var names []string
	for _, s := range Sets {
		matches, _ := path.Match(s.Others, target) // the patterns are well formed
		if matches && s.Others != "" {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("no interpreter for %q: there is one for %s and their siblings", target, strings.Join(names, ", "))
}
