package devicecode_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa/internal/devicecode"
	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/vecadd"
	"github.com/gokfd/gokfd/loader"
)

var supported = func() (names []string) {
	for mach := range 256 {
		if chip := gfx.ByMach(uint8(mach)); chip.Supported() {
			names = append(names, chip.Name)
		}
	}
	return names
}()

func kernel(t *testing.T, code []byte, processor, name string, sizes ...uint32) *loader.Kernel {
	t.Helper()
	objects, err := loader.Select(code, loader.Target{Processor: processor, XNACK: loader.Off})
	if err != nil {
		t.Fatal(err)
	}
	if built := objects[0].Target; built.SRAMECC != loader.Any || built.XNACK != loader.Any {
		t.Errorf("%s is built for %v, and must run in every mode", name, built)
	}
	k, err := objects[0].Kernel(name)
	if err != nil {
		t.Fatal(err)
	}
	var got []uint32
	for _, a := range k.Args {
		got = append(got, a.Size)
	}
	if diff := cmp.Diff(sizes, got); diff != "" {
		t.Errorf("argument sizes of %s for %s (-want +got):\n%s", name, processor, diff)
	}
	return k
}

func TestEveryProcessorHasCode(t *testing.T) {
	for _, p := range supported {
		kernel(t, vecadd.Code(p), p, vecadd.Kernel, 8, 8, 8, 4)
		for _, k := range []*loader.Kernel{
			kernel(t, devicecode.Blit(p), p, devicecode.CopyKernel, 8, 8, 8, 4),
			kernel(t, devicecode.Blit(p), p, devicecode.FillKernel, 8, 8, 8, 8, 4),
			kernel(t, devicecode.Blit(p), p, devicecode.PitchedKernel, 8, 8, 56, 4, 4, 4, 4, 4, 4),
		} {
			d, groupSize := k.Descriptor, devicecode.BlitWorkgroupSize
			if k.Name == devicecode.CopyKernel {
				groupSize = devicecode.CopyWorkgroupSize
			}
			if k.Hidden != 0 || k.DynamicStack || d.PrivateSegmentSize != 0 || d.GroupSegmentSize != 0 || int(k.MaxWorkgroupSize) != groupSize {
				t.Errorf("%s for %s needs more than it should: %+v", k.Name, p, k)
			}
		}
	}
	for _, p := range []string{"gfx803", "gfx1250", ""} {
		if vecadd.Code(p) != nil || devicecode.Blit(p) != nil {
			t.Errorf("there is code for %q", p)
		}
	}
}

// The runtime copies a loaded image to another address.
func TestBlitCodeRunsAnywhere(t *testing.T) {
	for _, p := range supported {
		object, err := loader.Parse(devicecode.Blit(p))
		if err != nil {
			t.Fatal(err)
		}
		here, there := make([]byte, object.ImageSize), make([]byte, object.ImageSize)
		if err := errors.Join(object.WriteImage(here, 0x1000), object.WriteImage(there, 0x7f00_0000_3000)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(here, there) || object.ImageAlign > 4096 {
			t.Errorf("the image for %s depends on its address, or needs the alignment %d", p, object.ImageAlign)
		}
	}
}

func TestFillPattern(t *testing.T) {
	if low, high, ok := devicecode.FillPattern([]byte{1, 2}); !ok || low != 0x0201020102010201 || high != low {
		t.Errorf("got %#x, %#x, %v", low, high, ok)
	}
	for _, size := range []int{0, 3, 12, 32} {
		if _, _, ok := devicecode.FillPattern(make([]byte, size)); ok {
			t.Errorf("an element of %d bytes was accepted", size)
		}
	}
}

func TestBlitGroups(t *testing.T) {
	for bytes, want := range map[uint64]uint32{0: 1, 1: 1, 64 << 10: 8, 64<<10 + 1: 9, 1<<64 - 1: 96} {
		if got := devicecode.BlitGroups(bytes, 512, 96); got != want {
			t.Errorf("%d bytes: %d workgroups, want %d", bytes, got, want)
		}
	}
}
