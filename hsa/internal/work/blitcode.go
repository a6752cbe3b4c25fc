package work

import (
	"fmt"
	"os"

	"github.com/gokfd/gokfd/hsa/internal/devicecode"
	"github.com/gokfd/gokfd/hsa/internal/mem"
	"github.com/gokfd/gokfd/kfd"
	"github.com/gokfd/gokfd/loader"
)

// blitKernels are the runtime's kernels for copies and fills, in one place.
type blitKernels struct{ copy, fill, pitched Kernel }

// blitCode has the kernels twice. In host memory, where ROCr has its own, they need
// no copy to load. Those then copy themselves to VRAM, where HIP has its own, so
// that a GPU need not fetch them across the bus.
type blitCode struct {
	inHost  blitKernels
	inVRAM  *blitKernels // nil if there was no room
	arrived *fence
}

func (d *Device) blitKernels(limit Limit) (*blitKernels, error) {
	code, err := d.blit.get(d.system, limit, "the runtime's copy kernels", func() (*blitCode, error) {
		code, err := d.loadBlitCode(limit)
		if err != nil && !d.stopped() {
			err = fmt.Errorf("load the runtime's copy kernels: %w", err)
		}
		return code, err
	})
	switch {
	case err != nil:
		return nil, err
	case code.inVRAM != nil && code.arrived.finished():
		return code.inVRAM, nil
	}
	return &code.inHost, nil
}

func (d *Device) loadBlitCode(limit Limit) (*blitCode, error) {
	object, err := loader.Parse(devicecode.Blit(d.chip.Name))
	if err != nil {
		return nil, err
	}
	request := mem.Request{Size: roundUp(int(object.ImageSize), os.Getpagesize()), Kind: kfd.Host, Role: mem.Code}
	host, err := d.AllocWithin(limit, request)
	if err != nil {
		return nil, err
	}
	request.Kind = kfd.Device
	vram, err := d.allocate(waiter{system: d.system, limit: limit, hasty: true}, new(mem.Allocation), request)
	var code *blitCode
	if err == nil || mem.IsShortage(err) {
		code, err = d.installBlitCode(limit, object, host, vram)
	}
	for _, image := range []mem.View{host, vram} {
		if err != nil && image.Alloc != nil {
			d.system.Unpin(image.Alloc)
		}
	}
	return code, err
}

// installBlitCode waits for no kernel, since the user's may be filling the GPU. The
// image holds no address, so it runs anywhere. vram may be the zero view.
func (d *Device) installBlitCode(limit Limit, object *loader.CodeObject, host, vram mem.View) (*blitCode, error) {
	code := new(blitCode)
	if err := d.findBlitKernels(&code.inHost, object, host); err != nil {
		return nil, err
	}
	if err := object.WriteImage(host.Bytes()[:object.ImageSize], host.Addr); err != nil {
		return nil, err
	}
	s, err := d.PromptStream(limit)
	if err != nil {
		return nil, err
	}
	// This serves both places: nothing runs at either before it is written.
	if err := s.InvalidateCode(limit); err != nil {
		return nil, err
	}
	if err := d.noteFinished(nil); err != nil || vram.Alloc == nil {
		return code, err
	}
	code.inVRAM = new(blitKernels)
	if err := d.findBlitKernels(code.inVRAM, object, vram); err != nil {
		return nil, err
	}
	code.arrived, err = s.copyDense(limit, &code.inHost.copy, Whole(vram), Whole(host), true)
	return code, err
}

func (d *Device) findBlitKernels(kernels *blitKernels, object *loader.CodeObject, image mem.View) error {
	for i, name := range []string{devicecode.CopyKernel, devicecode.FillKernel, devicecode.PitchedKernel} {
		info, err := object.Kernel(name)
		if err != nil {
			return err
		}
		*kernels.all()[i] = d.NewKernel(info, image.Alloc, image.Addr, nil)
	}
	return nil
}

func (ks *blitKernels) all() []*Kernel {
	if ks == nil {
		return nil
	}
	return []*Kernel{&ks.copy, &ks.fill, &ks.pitched}
}

// OwnKernelAt returns the name of the runtime's own kernel whose descriptor is at
// an address, or "".
func (d *Device) OwnKernelAt(object uint64) string {
	code := d.blit.value.Load()
	if code == nil {
		return ""
	}
	for _, k := range append(code.inHost.all(), code.inVRAM.all()...) {
		if object == k.object {
			return k.String()
		}
	}
	return ""
}
