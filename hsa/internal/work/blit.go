package work

import (
	"fmt"

	"github.com/gokfd/gokfd/hsa/internal/devicecode"
	"github.com/gokfd/gokfd/hsa/internal/kernarg"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/hsa/internal/pitched"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// blitKernels fill memory, and copy it where SDMA cannot. Like ROCr's, they live
// in host memory, so loading them takes no copy.
type blitKernels struct{ copy, fill, pitched Kernel }

func (d *Device) blitKernels(limit Limit) (*blitKernels, error) {
	return d.blit.get(d.system, limit, "the runtime's copy kernels", func() (*blitKernels, error) {
		kernels, err := d.loadBlitKernels(limit)
		if err != nil && !d.stopped() {
			err = fmt.Errorf("load the runtime's copy kernels: %w", err)
		}
		return kernels, err
	})
}

func (d *Device) loadBlitKernels(limit Limit) (*blitKernels, error) {
	object, err := loader.Parse(devicecode.Blit(d.chip.Name))
	if err != nil {
		return nil, err
	}
	copyInfo, err := object.Kernel(devicecode.CopyKernel)
	if err != nil {
		return nil, err
	}
	fillInfo, err := object.Kernel(devicecode.FillKernel)
	if err != nil {
		return nil, err
	}
	pitchedInfo, err := object.Kernel(devicecode.PitchedKernel)
	if err != nil {
		return nil, err
	}
	code, bases, err := d.AllocCode(limit, kfd.Host, object)
	if err != nil {
		return nil, err
	}
	base := bases[0]
	image := code.Slice(int(base-code.Addr), int(object.ImageSize))
	if err := d.installInPlace(limit, object, image); err != nil {
		d.system.Unpin(code.Alloc)
		return nil, err
	}
	return &blitKernels{
		copy:    d.NewKernel(copyInfo, code.Alloc, base, nil),
		fill:    d.NewKernel(fillInfo, code.Alloc, base, nil),
		pitched: d.NewKernel(pitchedInfo, code.Alloc, base, nil),
	}, nil
}

func (d *Device) installInPlace(limit Limit, object *loader.CodeObject, image mem.View) error {
	if err := object.WriteImage(image.Bytes(), image.Addr); err != nil {
		return err
	}
	s, err := d.PromptStream(limit)
	if err != nil {
		return err
	}
	if err := s.InvalidateCode(limit); err != nil {
		return err
	}
	return d.noteFinished()
}

// OwnKernelAt returns the name of the runtime's own kernel whose descriptor is at
// an address, or "".
func (d *Device) OwnKernelAt(object uint64) string {
	kernels := d.blit.value.Load()
	if kernels == nil {
		return ""
	}
	for _, k := range []*Kernel{&kernels.copy, &kernels.fill, &kernels.pitched} {
		if object == k.object {
			return k.String()
		}
	}
	return ""
}

// blit launches the copy or the fill kernel over size bytes. Both take the size
// and the number of workgroups last.
func (s *Stream) blit(limit Limit, k *Kernel, size int, fenced bool, args ...any) (*fence, error) {
	groups := devicecode.BlitGroups(uint64(size), s.dev.gpu.Info().ComputeUnits)
	args = append(args, uint64(size), groups)
	g := kernarg.Grid{Groups: kernarg.Count{X: groups, Y: 1, Z: 1}, Size: kernarg.SizeOf(devicecode.BlitWorkgroupSize, 1, 1)}
	return s.launchOwn(limit, k, g, fenced, args...)
}

func (s *Stream) launchOwn(limit Limit, k *Kernel, g kernarg.Grid, fenced bool, args ...any) (*fence, error) {
	write := func(block []byte) (shared bool, err error) {
		for i, arg := range args {
			k.Args.Params[i].Write(block, arg)
		}
		return true, nil // an address may be host memory that was just written
	}
	return s.launch(limit, k, kernarg.Range{Grid: g}, write, fenced)
}

func (s *Stream) copyWithKernel(limit Limit, dst, src Region, fenced bool) (*fence, error) {
	kernels, err := s.dev.blitKernels(limit)
	if err != nil {
		return nil, err
	}
	if !dst.Dense() || !src.Dense() {
		return s.copyPitched(limit, &kernels.pitched, dst, src, fenced)
	}
	return s.blit(limit, &kernels.copy, dst.Size(), fenced, dst.Addr, src.Addr)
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
	if _, err := s.blit(limit, &kernels.fill, dst.Size(), false, dst.Addr, low, high); err != nil {
		return 0, err
	}
	return dst.Size(), nil
}

// fillByDoubling serves an element of any size.
func (s *Stream) fillByDoubling(limit Limit, dst Region, element []byte) (queued int, err error) {
	queued, err = s.Upload(limit, dst.piece(0, len(element)), pitched.Contiguous(element))
	for err == nil && queued < dst.Size() {
		next := dst.piece(queued, queued)
		var copied int
		copied, err = s.copyDirectly(limit, next, dst.piece(0, next.Size()), 0)
		queued += copied
	}
	return queued, err
}
