package hsa

import (
	"fmt"
	"math"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/internal/gfx"
)

// An Occupancy says how much of a kernel a GPU can run at once.
type Occupancy struct {
	// Workgroups is how many workgroups fit a compute unit, and Units is how many
	// compute units the device has. From gfx10 on, a workgroup may be so large that it
	// needs a pair of compute units. HIP then answers 0, whereas these fields count the
	// pair as one unit.
	Workgroups, Units int
	// Waves is the number of waves in those workgroups, and MaxWaves is the most that a
	// unit can hold.
	Waves, MaxWaves int
	// Limit is the resource that is too scarce for one more workgroup.
	Limit Resource

	_ struct{}
}

// A Resource is something in a compute unit that limits [Occupancy].
type Resource int

// The resources.
const (
	WaveSlots       Resource = iota + 1 // places for waves; only another size of workgroup can help
	VectorRegisters                     // vector registers (VGPRs), including accumulation registers (AGPRs)
	ScalarRegisters                     // scalar registers (SGPRs), which a whole wave shares
	LDS                                 // shared memory
)

// String returns a name such as "vector registers".
func (r Resource) String() string {
	names := [...]string{WaveSlots: "wave slots", VectorRegisters: "vector registers", ScalarRegisters: "scalar registers", LDS: "LDS"}
	if r >= WaveSlots && r <= LDS {
		return names[r]
	}
	return fmt.Sprintf("Resource(%d)", int(r))
}

// Occupancy computes how many of the grid's workgroups fit a compute unit at once,
// as hipOccupancyMaxActiveBlocksPerMultiprocessor does. If the kernel takes [Local]
// arguments, add their bytes to the grid with [Grid.WithLDS]. A grid that a launch
// would refuse is an error.
//
// Unlike HIP, it accounts for the wider waves of a kernel that is compiled with
// -mwavefrontsize64.
func (k *Kernel) Occupancy(g Grid) (Occupancy, error) {
	if k.isNil() {
		return Occupancy{}, errNilKernel
	}
	if k.refusal != nil {
		return Occupancy{}, k.refusal
	}
	if err := k.checkGrid(g); err != nil {
		return Occupancy{}, err
	}
	o := k.occupancyOf(1, &g.shape)
	mayUsePair := k.dev.work.Chip().Family.PairedCUs && k.work.Info.Descriptor.Rsrc1&gfx.WGPMode != 0
	if o.Workgroups == 0 && mayUsePair {
		return k.occupancyOf(2, &g.shape), nil
	}
	return o, nil
}

// occupancyOf counts so many compute units as one.
func (k *Kernel) occupancyOf(joined int, g *kernarg.Grid) Occupancy {
	chip, info := k.dev.work.Chip(), k.work.Info
	lanes := int(info.WavefrontSize)
	simd, simds := chip.SIMD(lanes), joined*chip.Family.SIMDs
	groupWaves := (int(g.Size.Items()) + lanes - 1) / lanes
	fitting := func(wavesPerSIMD int) int { return simds * min(wavesPerSIMD, simd.Waves) / groupWaves }
	groups := [...]int{
		WaveSlots:       fitting(simd.Waves),
		VectorRegisters: fitting(simd.VGPRs.Holds(int(info.VGPRs))),
		ScalarRegisters: fitting(simd.SGPRs.Holds(int(info.SGPRs))),
		LDS:             math.MaxInt,
	}
	if bytes := info.Descriptor.GroupSegmentSize + g.LDS; bytes > 0 {
		groups[LDS] = joined * int(k.dev.work.LDS()) / int(bytes)
	}
	limit := WaveSlots
	for r := VectorRegisters; r <= LDS; r++ {
		if groups[r] < groups[limit] {
			limit = r
		}
	}
	return Occupancy{
		Workgroups: groups[limit],
		Units:      k.dev.node.ComputeUnits / joined,
		Waves:      groups[limit] * groupWaves,
		MaxWaves:   simds * simd.Waves,
		Limit:      limit,
	}
}
