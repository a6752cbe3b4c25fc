package matrix

import "github.com/gokfd/gokfd/sim/internal/isa/asm"

// A layoutRule gives the layout of the operands that it matches. A field that
// is left out matches any.
type layoutRule struct {
	operand byte // 'A' or 'B'
	sparse  bool // only operands of sparse products
	lanes   int
	bits    int // of an element
	m, k    int
	layout  layout
}

// inputLayouts places A and B. The first rule that matches applies.
var inputLayouts = map[asm.Family][]layoutRule{
	asm.GFX9: {
		// Where gfx950 gives an operand eight registers, they hold two operands of four.
		{operand: 'B', sparse: true, bits: 16, m: 16, k: 64, layout: "k0 k1 k2 k5 | x k"},
		{operand: 'B', sparse: true, bits: 16, m: 32, k: 32, layout: "k0 k1 k2 k4 | x k"},
		{operand: 'A', sparse: true, layout: "k | x k"},
		{bits: 8, m: 16, k: 128, layout: "k0 k1 k2 k3 k6 | x k"},
		{bits: 8, m: 32, k: 64, layout: "k0 k1 k2 k3 k5 | x k"},

		{layout: "k | x b k"},
	},
	asm.GFX11: {
		{layout: "k | x c"},
	},
	asm.GFX12: {
		{lanes: 32, sparse: true, bits: 16, layout: "k0 k1 k2 k4 | x k3"},
		{lanes: 32, bits: 16, layout: "k0 k1 k3 | x k2"},
		{lanes: 32, layout: "k | x k"},

		{lanes: 64, bits: 16, layout: "k | x k"},
		{lanes: 64, bits: 8, k: 16, layout: "k | x k3 k2"},
		{lanes: 64, bits: 4, k: 16, layout: "k | x k3 -"},
		{lanes: 64, operand: 'A', sparse: true, bits: 4, k: 32, layout: "k | x k4 -"},
		{lanes: 64, k: 32, layout: "k | x k4 k3"},
		{lanes: 64, k: 64, layout: "k | x k5 k4"},
	},
}

// resultLayouts places C and D.
var resultLayouts = map[asm.Family][]layoutRule{
	asm.GFX9: {
		{bits: 64, m: 4, layout: "| j b i"},
		{bits: 64, m: 16, layout: "i2 i3 | j i0 i1"},
		{m: 4, layout: "i | j b"},
		{m: 16, layout: "i0 i1 b | j i2 i3"},
		{m: 32, layout: "i0 i1 i3 i4 b | j i2"},
	},
	asm.GFX11: {
		{lanes: 32, layout: "h i | j i0"},
		{lanes: 64, layout: "h i | j i0 i1"},
	},
	asm.GFX12: {
		{lanes: 32, layout: "i | j i3"},
		{lanes: 64, layout: "i | j i3 i2"},
	},
}

// scaleGroup is how many elements of a row of A, or a column of B, share a scale.
const scaleGroup = 32

// scaleLayout places the scales. Its k counts those groups.
const scaleLayout layout = "| x k"

// findLayout returns the layout for an operand, which is described as a rule
// with every field set. The last rules of each table leave no operand out.
func findLayout(rules []layoutRule, want layoutRule) layout {
	fits := func(rule, value int) bool { return rule == 0 || rule == value }
	for _, r := range rules {
		sameRole := fits(int(r.operand), int(want.operand)) && (want.sparse || !r.sparse)
		sameShape := fits(r.m, want.m) && fits(r.k, want.k)
		if sameRole && sameShape && fits(r.lanes, want.lanes) && fits(r.bits, want.bits) {
			return r.layout
		}
	}
	panic("matrix: an operand has no layout")
}

// blgpLanes gives, for each value of blgp, the row of 16 lanes from which each
// such row takes its part of B.
var blgpLanes = [8][4]int{
	{0, 1, 2, 3},
	{0, 1, 0, 1},
	{2, 3, 2, 3},
	{1, 2, 3, 0},
	{0, 0, 0, 0},
	{1, 1, 1, 1},
	{2, 2, 2, 2},
	{3, 3, 3, 3},
}
