// Package matrix carries out the matrix instructions: MFMA and SMFMAC on CDNA,
// WMMA and SWMMAC on RDNA3 and RDNA4, and the shuffle of the transposing loads.
//
// All of them compute D = A×B + C in the same way. The operands are widened to
// doubles, each in the place that it has in the registers. A list of terms,
// made once from the instruction's layouts and modifiers, says which elements
// to multiply. The sums are then rounded to the result's type.
package matrix

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/gokfd/gokfd/sim/internal/isa/asm"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// IsProduct reports whether a mnemonic is that of a matrix product.
func IsProduct(name string) bool {
	kind, _, _ := strings.Cut(strings.TrimPrefix(name, "v_"), "_")
	switch kind {
	case "mfma", "smfmac", "wmma", "swmmac":
		return name != LoadScale
	}
	return false
}

// LoadScale is the instruction that gives the next product its scales.
const LoadScale = "v_mfma_ld_scale_b32"

// A form is all of an instruction that matters here: everything but its registers.
type form struct {
	set         *asm.Set
	name        string
	lanes       int
	resultWidth uint8

	cbsz, abid, blgp  uint8
	neg, negHi, opSel uint8
	clamp             bool
}

func formOf(set *asm.Set, in *asm.Inst, lanes int) form {
	return form{
		set: set, name: in.Name, lanes: lanes, resultWidth: in.Args[asm.Dst].Width,
		cbsz: in.CBSZ, abid: in.ABID, blgp: in.BLGP,
		neg: in.Neg, negHi: in.NegHi, opSel: in.OpSel, clamp: in.Clamp,
	}
}

// products maps each form to its *Product. A kernel repeats a few forms
// hundreds of times, and every worker compiles it for every dispatch.
var products sync.Map

// Compile prepares an instruction for which IsProduct holds. It fails for
// modifiers that the hardware gives no meaning.
func Compile(set *asm.Set, in *asm.Inst, lanes int) (*Product, error) {
	f := formOf(set, in, lanes)
	if p, ok := products.Load(f); ok {
		return p.(*Product), nil
	}
	c, err := newCompiler(f)
	if err != nil {
		return nil, err
	}
	c.listTerms()
	products.Store(f, c.Product)
	return c.Product, nil
}

// A compiler makes a Product of a form.
type compiler struct {
	form
	*Product
	m, k, blocks int // A is m×k, and B is k×m

	broadcast int    // this many neighbouring blocks share one A,
	source    int    // which is that of this one among them
	laneRows  [4]int // one of blgpLanes
	indexSet  int    // of a sparse product
}

func newCompiler(f form) (*compiler, error) {
	c := &compiler{form: f, Product: new(Product)}
	c.readName()
	return c, c.readModifiers()
}

// productName matches the kind, the result's type, M, K and the types of A and B.
var productName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^v_([a-z]+)(?:_scale)?_([a-z]+\d+)_(\d+)x\d+x(\d+)(?:_\d+b)?_?([a-z]\w*?)(?:_1k|_([bf][fp]8))?$`)
})

func (c *compiler) readName() {
	parts := productName().FindStringSubmatch(c.name)
	c.Sparse, c.waveSize = parts[1][0] == 's', c.lanes
	c.d = elements[parts[2]]
	c.m, _ = strconv.Atoi(parts[3]) // they are digits
	c.k, _ = strconv.Atoi(parts[4])
	c.a = c.inputType(parts[5], c.cbsz, c.neg&sourceA != 0)
	c.b = c.inputType(cmp.Or(parts[6], parts[5]), c.blgp, c.neg&sourceB != 0)
	// gfx90a's names leave the blocks out, but D always has just the room for them.
	c.blocks = 1
	if c.set.Family == asm.GFX9 {
		c.blocks = int(c.resultWidth) * 32 * c.lanes / (c.m * c.m * c.d.bits)
	}
}

// inputType resolves a type's name, which may leave the choice to a modifier.
func (c *compiler) inputType(name string, format uint8, signed bool) *element {
	switch {
	case name == "f8f6f4":
		name = formats[format]
	case strings.HasPrefix(name, "iu") && signed:
		name = "i" + name[2:]
	case strings.HasPrefix(name, "iu"):
		name = name[1:]
	case c.set.Name == "gfx942" && (name == "fp8" || name == "bf8"):
		name += " fnuz"
	}
	return elements[name]
}

func (c *compiler) readModifiers() error {
	c.broadcast, c.laneRows = 1, blgpLanes[0]
	c.halves = []int{0, 1}
	if c.set.Family == asm.GFX9 {
		return c.readMFMAModifiers()
	}
	return c.readWMMAModifiers()
}

func (c *compiler) readMFMAModifiers() error {
	c.modeSaturates = c.d.bits == 32
	c.modeFlushes = c.a.float == fp.Single
	c.flushes = c.set.Name == "gfx90a" && c.a.bits == 16
	switch {
	case strings.HasSuffix(c.name, "f8f6f4"):
		c.Scaled = c.abid&1 != 0
	case c.Sparse:
		if c.cbsz&3 == 0 {
			c.indexSet = int(c.abid)
		}
	case c.d.float == fp.Double: // it ignores cbsz and abid
		if c.set.Name == "gfx90a" && c.blgp != 0 {
			return fmt.Errorf("blgp:%d, which has no defined meaning for doubles", c.blgp)
		}
		c.negate, c.negateOdd = c.blgp, c.blgp
	default:
		c.broadcast, c.laneRows = 1<<c.cbsz, blgpLanes[c.blgp]
		if c.cbsz != 0 {
			c.source = int(c.abid)
		}
		if c.broadcast > c.blocks || c.source >= c.broadcast {
			return fmt.Errorf("cbsz:%d abid:%d, which has no defined meaning with %d blocks", c.cbsz, c.abid, c.blocks)
		}
	}
	return nil
}

func (c *compiler) readWMMAModifiers() error {
	if c.Sparse {
		c.indexSet = int(c.opSel)
	}
	if c.family() == asm.GFX11 && c.d.bits == 16 {
		c.halves = []int{0}
		if c.opSel&sourceC != 0 {
			c.halves = []int{1}
		}
	}
	if c.d == elements["i32"] { // neg gave the inputs their signedness
		c.saturates = c.clamp
		return nil
	}
	if c.clamp {
		return errors.New("clamp, which has no defined meaning for a product of floats")
	}
	c.modeSaturates = c.d.float == fp.Half
	if c.a.bits == 16 {
		c.negate, c.negateOdd = c.neg&^sourceC, c.negHi&^sourceC
	}
	if !c.Sparse {
		c.negate |= c.neg & sourceC
		c.negateOdd |= c.neg & sourceC
		c.absolute = c.negHi&sourceC != 0
	}
	return nil
}

// family returns the one whose matrices the processor has.
func (c *compiler) family() asm.Family {
	if c.set.LikeRDNA4 {
		return asm.GFX12
	}
	return c.set.Family
}

// placements returns those of A, B and D.
func (c *compiler) placements() (a, b, d *placement) {
	find := func(table map[asm.Family][]layoutRule, operand byte, e *element) layout {
		return findLayout(table[c.family()], layoutRule{operand: operand, sparse: c.Sparse, lanes: c.lanes, bits: e.bits, m: c.m, k: c.k})
	}
	copies, halves := 1, 1
	if c.family() == asm.GFX11 {
		copies, halves = c.lanes/16, 32/c.d.bits
	}
	a = find(inputLayouts, 'A', c.a).along("i").place(point{row: c.m, depth: c.k, block: c.blocks, replica: copies}, c.lanes, c.Sparse)
	b = find(inputLayouts, 'B', c.b).along("j").place(point{column: c.m, depth: c.k, block: c.blocks, replica: copies}, c.lanes, false)
	d = find(resultLayouts, 'D', c.d).place(point{row: c.m, column: c.m, block: c.blocks, half: halves}, c.lanes, false)
	return a, b, d
}

// listTerms cuts D into strips, and lists what each one sums.
func (c *compiler) listTerms() {
	a, b, d := c.placements()
	c.width = min(c.m, fullStrip)
	at := point{half: c.halves[0]}
	for at[block] = range c.blocks {
		for at[row] = range c.m {
			for at[column] = 0; at[column] < c.m; at[column] += c.width {
				c.listStrip(a, b, at, d.position(at))
			}
		}
	}
	if c.Sparse {
		bits := 2 * a.slots // of one set of indices
		c.indexShift = c.indexSet * bits % 32
	}
	if c.Scaled {
		c.scaleLanes = [2][]uint8{c.listScales(a, row), c.listScales(b, column)}
	}
}

func (c *compiler) listStrip(a, b *placement, at point, position int) {
	c.strips = append(c.strips, uint16(position))
	at[replica] = position % c.lanes / 16 // each row of lanes works with its own copy
	inA, inB := at, at
	inA[block] += c.source - at[block]%c.broadcast
	for k := range c.k {
		inA[depth], inB[depth] = k, k
		if c.Sparse && k%2 != 0 {
			continue
		}
		if c.Sparse { // the index adds the rest
			inB[depth] = k &^ 3
		}
		from := b.position(inB)
		laneRow := from % c.lanes / 16
		from += 16 * (c.laneRows[laneRow] - laneRow)
		c.terms = append(c.terms, term{uint16(a.position(inA)), uint16(from)})
	}
}

// listScales returns the lane that has the scale for each position of an input.
func (c *compiler) listScales(input *placement, x coordinate) []uint8 {
	scales := scaleLayout.along("i").place(point{row: c.m, depth: c.k / scaleGroup}, c.lanes, false)
	lanes := make([]uint8, c.m*c.k)
	var at point
	for at[x] = range c.m {
		for at[depth] = range c.k {
			lanes[input.position(at)] = uint8(scales.position(point{row: at[x], depth: at[depth] / scaleGroup}))
		}
	}
	return lanes
}
