package hsa

import (
	"fmt"
	"math"

	"github.com/gokfd/gokfd/hsa/internal/kernarg"
)

// maxWorkgroup is every device's limit on the work-items of a workgroup.
const maxWorkgroup = 1024

// A Grid is the shape of a launch: the number of workgroups, and the number of
// work-items in each. [Cover], [Cover3D] and [Groups] make one. They return no
// error, so it is the launch that reports invalid sizes. A Grid is an immutable
// value, and the zero Grid is not valid.
type Grid struct {
	shape kernarg.Grid // with no work-items if there is a problem
	rare  *rareGrid    // nil for most
}

// A rareGrid is what few grids have, kept apart so that the others are small.
type rareGrid struct {
	problem string
	// uncovered has the arguments of a [Cover] that failed. Cover does not word its
	// problem, since with a call in it the compiler would not inline it.
	uncovered *[2]int
	offset    [3]uint64
}

// Cover returns the grid that covers n items with workgroups of the given size. It
// rounds up, so the kernel must check its bounds. If n is 0, a launch does nothing.
func Cover(n, size int) Grid {
	if n >= 0 && size >= 1 && size <= maxWorkgroup {
		groups := (uint64(n) + uint64(size-1)) / uint64(size)
		if groups*uint64(size) <= math.MaxUint32 {
			return Grid{shape: kernarg.Line(uint32(groups), size)}
		}
	}
	return Grid{rare: &rareGrid{uncovered: &[2]int{n, size}}}
}

// Cover3D is [Cover] in x, y and z. Unused dimensions are 1.
func Cover3D(n, size [3]int) Grid {
	if min(n[0], n[1], n[2]) == 0 {
		return Groups([3]int{0, 1, 1}, size)
	}
	for i := range n {
		if n[i] > 0 && size[i] > 0 {
			n[i] = (n[i]-1)/size[i] + 1
		}
	}
	return Groups(n, size)
}

// Groups returns the grid of HIP's gridDim and blockDim: a count of workgroups,
// and the work-items in each, in x, y and z. Unused dimensions are 1. A count
// of 0 in x launches nothing.
func Groups(count, size [3]int) Grid {
	for i, axis := range [3]string{"x", "y", "z"} {
		switch count, size := count[i], size[i]; {
		case size < 1:
			return wrongGrid("the workgroup's size in %s is %d; it must be at least 1, in unused dimensions too", axis, size)
		case size > maxWorkgroup:
			return wrongGrid("a workgroup of %d work-items in %s exceeds the device's limit of %d", size, axis, maxWorkgroup)
		case count < 0:
			return wrongGrid("the grid's extent in %s is negative", axis)
		case count == 0 && i > 0:
			return wrongGrid("the grid has 0 workgroups in %s; it must have at least 1, in unused dimensions too", axis)
		case uint64(count) > math.MaxUint32 || uint64(count)*uint64(size) > math.MaxUint32:
			return wrongGrid("%d workgroups of %d in %s overflow the device's limit of %d work-items in a dimension", count, size, axis, uint32(math.MaxUint32))
		}
	}
	items := size[0] * size[1] * size[2]
	if items > maxWorkgroup {
		return wrongGrid("a workgroup of %d work-items exceeds the device's limit of %d", items, maxWorkgroup)
	}
	return Grid{shape: kernarg.Grid{
		Groups: kernarg.Count{X: uint32(count[0]), Y: uint32(count[1]), Z: uint32(count[2])},
		Size:   kernarg.SizeOf(size[0], size[1], size[2]),
	}}
}

// WithLDS returns a copy of the grid that gives each workgroup this many bytes of
// dynamic LDS, which is what an extern __shared__ array uses.
func (g Grid) WithLDS(bytes int) Grid {
	if uint64(bytes) > math.MaxUint32 {
		return wrongGrid("%d bytes of dynamic LDS are negative or far beyond the device's limit", bytes)
	}
	g.shape.LDS = uint32(bytes)
	return g
}

// WithOffset returns the grid with OpenCL's global offset, which get_global_id
// adds in x, y and z. HIP's blockIdx and threadIdx ignore it.
func (g Grid) WithOffset(x, y, z int) Grid {
	switch {
	case g.problem() != "":
		return g
	case min(x, y, z) < 0:
		return wrongGrid("the global offset (%d, %d, %d) is negative", x, y, z)
	}
	g.rare = &rareGrid{offset: [3]uint64{uint64(x), uint64(y), uint64(z)}}
	return g
}

func wrongGrid(format string, args ...any) Grid {
	return Grid{rare: &rareGrid{problem: fmt.Sprintf(format, args...)}}
}

func (g Grid) problem() string {
	switch {
	case g.rare == nil:
		return ""
	case g.rare.uncovered != nil:
		n, size := g.rare.uncovered[0], g.rare.uncovered[1]
		return Cover3D([3]int{n, 1, 1}, [3]int{size, 1, 1}).problem()
	}
	return g.rare.problem
}

func (g Grid) asRange() kernarg.Range {
	if g.rare == nil {
		return kernarg.Range{Grid: g.shape}
	}
	return kernarg.Range{Grid: g.shape, Offset: g.rare.offset}
}

// gridLimits are what a kernel and its device allow.
type gridLimits struct {
	anyItems uint32 // any workgroup of up to so many items will do
	lds      uint32 // dynamic
	groupsYZ uint32
}

// surelyAllow is the quick test of a grid that launches something. What fails it
// may yet pass checkGrid.
func (l *gridLimits) surelyAllow(g *kernarg.Grid) bool {
	// With no items the subtraction wraps, and the test fails.
	return g.Size.Items()-1 < l.anyItems && g.Groups.X > 0 && max(g.Groups.Y, g.Groups.Z) <= l.groupsYZ && g.LDS <= l.lds
}

// checkGrid holds a grid against the limits of the kernel and its device.
func (k *Kernel) checkGrid(grid Grid) error {
	g, info := &grid.shape, k.work.Info
	size := [3]uint32{g.Size.X(), g.Size.Y(), g.Size.Z()}
	required := info.RequiredWorkgroupSize
	groupsYZ := max(g.Groups.Y, g.Groups.Z)
	switch {
	case grid.problem() != "":
		return invalid("launch %v: %s", k, grid.problem())
	case g.Size.Items() == 0:
		return invalid("launch %v: the grid is the zero Grid; make one with Cover, Cover3D or Groups", k)
	case required[0] != 0 && size != required:
		return invalid("launch %v: the workgroup is %v, and the kernel's reqd_work_group_size demands %v", k, size, required)
	case g.Size.Items() > info.MaxWorkgroupSize:
		return invalid("launch %v: a workgroup of %d work-items exceeds the kernel's limit of %d; the device allows %d, so use a smaller workgroup, "+
			"or give the kernel __launch_bounds__(%[2]d) in HIP and __attribute__((amdgpu_flat_work_group_size(1, %[2]d))) in OpenCL", k, g.Size.Items(), info.MaxWorkgroupSize, maxWorkgroup)
	case g.LDS > k.limits.lds:
		return invalid("launch %v: %d bytes of dynamic LDS are not between 0 and %d, which is the device's limit of %d less the kernel's static %d",
			k, g.LDS, k.limits.lds, k.dev.work.LDS(), info.Descriptor.GroupSegmentSize)
	case groupsYZ > k.limits.groupsYZ:
		return invalid("launch %v: %d workgroups in y or z exceed the device's limit of %d", k, groupsYZ, k.limits.groupsYZ)
	}
	return nil
}
