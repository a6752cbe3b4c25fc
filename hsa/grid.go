package hsa

import "math"

// A Grid is the shape of a launch. Unused dimensions are 1.
type Grid struct {
	// Groups counts the workgroups in x, y and z: HIP's gridDim. With 0 in x,
	// nothing is launched; y and z are at least 1.
	Groups [3]int
	// GroupSize counts the work-items of a workgroup: HIP's blockDim.
	GroupSize [3]int
	// LDS is the bytes of dynamic shared memory for each workgroup.
	LDS int
}

// Cover returns the grid that covers n items with workgroups of the given size.
// It rounds up, so the kernel must check its bounds.
func Cover(n, size int) (g Grid) {
	g.Groups[0], g.Groups[1], g.Groups[2] = groupsFor(n, size), 1, 1
	g.GroupSize[0], g.GroupSize[1], g.GroupSize[2] = size, 1, 1
	return g
}

// Cover3D is [Cover] in up to three dimensions.
func Cover3D(n, size [3]int) Grid {
	g := Grid{GroupSize: size}
	for i := range n {
		g.Groups[i] = groupsFor(n[i], size[i])
	}
	if min(n[0], n[1], n[2]) == 0 {
		g.Groups = [3]int{0, 1, 1}
	}
	return g
}

// groupsFor leaves bad figures for the launch to report.
func groupsFor(n, size int) int {
	if n <= 0 || size <= 0 {
		return n
	}
	return (n-1)/size + 1
}

func (g *Grid) empty() bool { return g.Groups[0] == 0 }

// allows is the quick test of a grid. A negative number turns into a huge one.
func (k *Kernel) allows(g *Grid) bool {
	x, y, z := uint64(g.GroupSize[0]), uint64(g.GroupSize[1]), uint64(g.GroupSize[2])
	gx, gy, gz := uint64(g.Groups[0]), uint64(g.Groups[1]), uint64(g.Groups[2])
	return (x-1)|(y-1)|(z-1) < maxWorkgroup && x*y*z <= k.maxItems &&
		gx|gy|gz|gx*x|gy*y|gz*z <= math.MaxUint32 && max(gy-1, gz-1) < k.maxGroupsYZ &&
		uint64(g.LDS) <= k.maxLDS &&
		(!k.required || x == uint64(k.info.RequiredWorkgroupSize[0]) && y == uint64(k.info.RequiredWorkgroupSize[1]) && z == uint64(k.info.RequiredWorkgroupSize[2]))
}

// gridError says why allows has refused.
func (k *Kernel) gridError(g Grid) error {
	items := 1
	for i, axis := range [3]string{"x", "y", "z"} {
		switch groups, size := g.Groups[i], g.GroupSize[i]; {
		case size < 1:
			return invalid("launch %v: the workgroup's size in %s is %d; it must be at least 1, in unused dimensions too", k, axis, size)
		case size > maxWorkgroup:
			return invalid("launch %v: a workgroup of %d work-items in %s exceeds the device's limit of %d", k, size, axis, maxWorkgroup)
		case groups < 0:
			return invalid("launch %v: the grid's extent in %s is negative", k, axis)
		case groups == 0 && i > 0:
			return invalid("launch %v: the grid has 0 workgroups in %s; it must have at least 1, in unused dimensions too", k, axis)
		case uint64(groups) > math.MaxUint32/uint64(size):
			return invalid("launch %v: %d workgroups of %d in %s overflow the device's limit of %d work-items in a dimension", k, groups, size, axis, uint32(math.MaxUint32))
		case i > 0 && uint64(groups) > k.maxGroupsYZ:
			return invalid("launch %v: %d workgroups in %s exceed the device's limit of %d", k, groups, axis, k.maxGroupsYZ)
		}
		items *= g.GroupSize[i]
	}
	switch {
	case items > maxWorkgroup:
		return invalid("launch %v: a workgroup of %d work-items exceeds the device's limit of %d", k, items, maxWorkgroup)
	case uint64(items) > k.maxItems:
		return invalid("launch %v: a workgroup of %d work-items exceeds the kernel's limit of %d; the device allows %d, so raise __launch_bounds__ "+
			"(amdgpu_flat_work_group_size) in its source, or compile with --gpu-max-threads-per-block=%[2]d", k, items, k.maxItems, maxWorkgroup)
	case uint64(g.LDS) > k.maxLDS:
		return invalid("launch %v: %d bytes of dynamic LDS are not between 0 and %d, which is the device's limit of %d less the kernel's static %d",
			k, g.LDS, k.maxLDS, k.dev.ldsSize(), k.info.Descriptor.GroupSegmentSize)
	}
	return invalid("launch %v: the workgroup is %v, and the kernel's reqd_work_group_size demands %v", k, g.GroupSize, k.info.RequiredWorkgroupSize)
}
