//go:build oracle

package tensile

import (
	"context"
	"errors"
	"fmt"

	"github.com/gokfd/gokfd/hsa"
)

// run launches a problem's kernel, and returns the bytes of D.
func (g *gpu) run(ctx context.Context, p *problem) (result []byte, err error) {
	kernel, err := g.module.Kernel(p.Name)
	if err != nil {
		return nil, err
	}
	var buffers []*hsa.Buffer[byte]
	defer func() {
		for _, b := range buffers {
			err = errors.Join(err, b.Free())
		}
	}()
	upload := func(data []byte) (*hsa.Buffer[byte], error) {
		b, err := hsa.Alloc[byte](g.device, len(data))
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, b)
		return b, b.Upload(g.stream, data)
	}

	grid, values := p.launch(int(kernel.Info().MaxWorkgroupSize))
	for i, m := range []matrix{p.d, p.c, p.a, p.b} {
		name := "DCAB"[i : i+1]
		b, err := upload(m.encode(m.values...))
		isWorkspace := p.usesWorkspace() && i < 2
		if err == nil && !p.ProblemType.StridedBatched && !isWorkspace {
			b, err = upload(le.AppendUint64(nil, uint64(b.Addr())))
		}
		if err != nil {
			return nil, err
		}
		values[name] = b
	}

	var args []any
	for _, arg := range kernel.Info().Args {
		value, ok := values[arg.Name]
		if !ok {
			return nil, fmt.Errorf("the test has no value for the argument %s", arg.Name)
		}
		args = append(args, value)
	}
	if err := g.stream.Launch(kernel, grid, args...); err != nil {
		return nil, err
	}
	d := buffers[0]
	result = make([]byte, d.Len())
	return result, d.Download(ctx, g.stream, result)
}

// tilesPerGroup returns how many tiles each workgroup of a persistent kernel gets. One
// whose waves share a sum of odd length is wrong from its second tile on: it rewinds its
// LDS addresses while the last turn's lanes are still off.
func (p *problem) tilesPerGroup() int {
	if p.SizeMapping.WorkGroup[2] > 1 && p.k%2 == 1 {
		return 1
	}
	return 2
}

// launch returns the grid, and the arguments but for the matrices, by their
// names in the kernel's metadata.
func (p *problem) launch(groupSize int) (hsa.Grid, map[string]any) {
	mapping := p.SizeMapping
	tiles0, tiles1 := ceilDiv(p.m, mapping.MacroTile[0]), ceilDiv(p.n, mapping.MacroTile[1])
	groups := [3]int{tiles0, tiles1 * mapping.GlobalSplitU, 1}
	if mapping.PersistentKernel != 0 {
		groups = [3]int{ceilDiv(groups[0]*groups[1], p.tilesPerGroup()), 1, 1}
	}
	// Workgroups are renumbered in blocks of rows, of which the last may be short.
	lastBlock := (tiles1-1)%mapping.WorkGroupMapping + 1
	magic, shift := reciprocal(tiles0)

	words := map[string]int{
		"SizesFree0": p.m, "SizesFree1": p.n, "SizesFree2": 1, "SizesSum0": p.k,
		"NumWorkGroups0": tiles0, "NumWorkGroups1": tiles1, "GridNumWorkGroups0": groups[0],
		"NumFullBlocks": tiles1 / mapping.WorkGroupMapping,
		"WgmRemainder1": lastBlock, "MagicNumberWgmRemainder1": 1<<31/lastBlock + 1,
		"MagicNumberProblemNumGroupTiles0": magic, "MagicShiftProblemNumGroupTiles0": shift,
		"OrigStaggerUIter": p.stagger(), "padding": 0,
	}
	values := map[string]any{"alpha": p.scalar(p.alpha), "beta": p.scalar(p.beta)}
	for name, m := range map[string]matrix{"A": p.a, "B": p.b, "C": p.c, "D": p.d} {
		values["size"+name] = uint64(m.extent())
		values["Offset"+name] = uint64(0)
		strides := []int{m.stride[0], m.stride[1], m.stride[1] * m.size[1]}
		takesFirst := p.ProblemType.UseInitialStridesAB
		if name == "C" || name == "D" {
			strides[2] = m.stride[1] * p.n // a workspace's size counts all its buffers
			takesFirst = p.ProblemType.UseInitialStridesCD
		}
		if !takesFirst {
			strides = strides[1:]
		}
		for i, stride := range strides {
			words[fmt.Sprint("stride", name, i)] = stride
		}
	}
	for name, word := range words {
		values[name] = uint32(word)
	}
	return hsa.Groups(groups, [3]int{groupSize, 1, 1}), values
}

// scalar encodes alpha or beta. A half goes in twice, to fill a register.
func (p *problem) scalar(value [2]int32) []byte {
	if p.compute.size == 2 {
		return p.compute.encode(value[0], value[0])
	}
	return p.compute.encode(value[:p.compute.parts]...)
}

// stagger returns the mask with which workgroups pick where to start the sum.
func (p *problem) stagger() int {
	mapping := p.SizeMapping
	turns := p.k / mapping.DepthU / mapping.GlobalSplitU
	starts := max(1, mapping.StaggerU)
	for starts > 1 && turns < starts<<mapping.StaggerStrideShift {
		starts /= 2
	}
	return starts - 1
}

// reciprocal returns what a kernel needs to divide a small x by d. It takes the
// high half of x·magic, and adds x if the shift's top bit is set.
func reciprocal(d int) (magic, shift int) {
	if d == 1 {
		return 0, 1 << 31
	}
	return 1<<32/d + 1, 0
}
