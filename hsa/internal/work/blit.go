package work

import (
	"slices"

	"github.com/gokfd/gokfd/hsa/internal/devicecode"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
)

// maxPeerGroups is how many workgroups HIP gives a small copy between GPUs.
const maxPeerGroups = 16

// blitGroups returns how many workgroups HIP gives a copy or a fill at most: one
// for each compute unit or, where those come in pairs, for each pair.
func (d *Device) blitGroups() int {
	units := d.gpu.Info().ComputeUnits
	if d.chip.Family.PairedCUs {
		return units / 2
	}
	return units
}

// blit launches the copy or the fill kernel over the first side. Both take the size and
// the number of workgroups last.
func (s *Stream) blit(limit Limit, k *Kernel, maxGroups int, sides []Region, fenced bool, args ...any) (*fence, error) {
	size, groupSize := uint64(sides[0].Size()), k.Info.MaxWorkgroupSize
	groups := devicecode.BlitGroups(size, uint64(groupSize), maxGroups)
	g := kernarg.Grid{Groups: kernarg.Count{X: groups, Y: 1, Z: 1}, Size: kernarg.SizeOf(int(groupSize), 1, 1)}
	return s.launchOwn(limit, k, g, sides, fenced, append(args, size, groups)...)
}

// launchOwn launches a kernel of the runtime's, which touches only some regions.
func (s *Stream) launchOwn(limit Limit, k *Kernel, g kernarg.Grid, sides []Region, fenced bool, args ...any) (*fence, error) {
	write := func(block []byte) (shared bool, err error) {
		for i, arg := range args {
			k.Args.Params[i].Write(block, arg)
		}
		return slices.ContainsFunc(sides, Region.isShared), nil
	}
	return s.launch(limit, k, kernarg.Range{Grid: g}, write, sides, fenced)
}

func (s *Stream) copyWithKernel(limit Limit, dst, src Region, fenced bool) (*fence, error) {
	kernels, err := s.dev.blitKernels(limit)
	if err != nil {
		return nil, err
	}
	if !dst.Dense() || !src.Dense() {
		return s.copyPitched(limit, &kernels.pitched, dst, src, fenced)
	}
	return s.copyDense(limit, &kernels.copy, dst, src, fenced)
}

// copyDense is copyWithKernel for regions with no gaps.
func (s *Stream) copyDense(limit Limit, k *Kernel, dst, src Region, fenced bool) (*fence, error) {
	maxGroups := s.dev.blitGroups()
	if betweenGPUs(dst, src) && dst.Size() <= maxSmallPeerCopy {
		maxGroups = maxPeerGroups
	}
	return s.blit(limit, k, maxGroups, []Region{dst, src}, fenced, dst.Addr, src.Addr)
}

// Fill queues the repeating of an element over a pinned region that the device
// maps. It returns how many bytes are queued, which is all of them unless it fails.
func (s *Stream) Fill(limit Limit, dst Region, element []byte) (queued int, err error) {
	if dst.Size() == 0 {
		return 0, s.wouldAdmit(&noNeeds)
	}
	dst = dst.simplified()
	queued, err = s.fillLine(limit, dst.piece(0, dst.Width), element)
	if err != nil {
		return queued, err
	}
	firstRow := dst // which all the others are copies of
	firstRow.RowPitch, firstRow.PlanePitch = 0, 0
	return s.copyDirectly(limit, dst, firstRow, queued)
}

func (s *Stream) fillLine(limit Limit, dst Region, element []byte) (queued int, err error) {
	low, high, ok := devicecode.FillPattern(element)
	if !ok {
		return s.fillByDoubling(limit, dst, element)
	}
	kernels, err := s.dev.blitKernels(limit)
	if err != nil {
		return 0, err
	}
	if _, err := s.blit(limit, &kernels.fill, s.dev.blitGroups(), []Region{dst}, false, dst.Addr, low, high); err != nil {
		return 0, err
	}
	return dst.Size(), nil
}

// fillByDoubling serves an element of any size.
func (s *Stream) fillByDoubling(limit Limit, dst Region, element []byte) (queued int, err error) {
	queued, err = s.uploadAtOnce(limit, dst.piece(0, len(element)), pitched.Contiguous(element))
	for err == nil && queued < dst.Size() {
		next := dst.piece(queued, queued)
		var copied int
		copied, err = s.copyDirectly(limit, next, dst.piece(0, next.Size()), 0)
		queued += copied
	}
	return queued, err
}
