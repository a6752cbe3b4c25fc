package pm4_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa/pm4"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/loader"
)

func encoder(t *testing.T, processor string) *pm4.Encoder {
	e, err := pm4.NewEncoder(processor)
	simtest.Must(t, err)
	return e
}

func equal(t *testing.T, what string, want, got []uint32) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// sample has 1300 bytes of LDS, and takes a scratch buffer, its packet and its arguments.
func sample() pm4.Dispatch {
	return pm4.Dispatch{
		Kernel: &loader.Kernel{
			Name: "k", DescriptorOffset: 0x40, KernargSize: 8, KernargAlign: 16, MaxWorkgroupSize: 256, WavefrontSize: 64,
			Descriptor: loader.Descriptor{GroupSegmentSize: 1000, EntryOffset: 0x10c0, Rsrc1: 0xaf0041, Rsrc2: 0x90, Rsrc3: 5, Properties: 0xb},
		},
		Image: 0x7f12_3456_0000, Kernarg: 0x7f00_0000_1000, Packet: 0x7e00_0000_2000,
		Groups: [3]uint32{7, 6, 5}, Workgroup: [3]uint16{4, 3, 2}, DynamicLDS: 300,
	}
}

// The simulator reads neither the bits for traps nor most of the zeros.
func TestDispatch(t *testing.T) {
	for processor, want := range map[string]struct{ rsrc1, rsrc2, rsrc3At uint32 }{
		"gfx90a":  {0xaf0041, 0x180d0, 0x22d},
		"gfx942":  {0xaf0041, 0x180d0, 0x22d},
		"gfx950":  {0xaf0041, 0x100d0, 0x22d},
		"gfx1030": {0xaf0041, 0x180d0, 0x228},
		"gfx1100": {0xbf0041, 0x180d0, 0x228},
		"gfx1151": {0xaf0041, 0x180d0, 0x228},
		"gfx1201": {0xaf0041, 0x18090, 0x228},
	} {
		got, err := encoder(t, processor).AppendDispatch([]uint32{1}, sample())
		simtest.Must(t, err)
		equal(t, processor, []uint32{
			1,
			0xc0027602, 0x20c, 0x12345611, 0x7f,
			0xc0027602, 0x212, want.rsrc1, want.rsrc2,
			0xc0017602, want.rsrc3At, 5,
			0xc0017602, 0x218, 0,
			0xc0037602, 0x21b, 0, 0, 0,
			0xc0087602, 0x240, 0, 0, 0, 0, 0x2000, 0x7e00, 0x1000, 0x7f00,
			0xc0017602, 0x215, 0,
			0xc0087602, 0x204, 0, 0, 0, 4, 3, 2, 0, 0,
			0xc0031502, 7, 6, 5, 5,
			0xc0004602, 0x407,
		}, got)
	}
}

func TestAcquireAndRelease(t *testing.T) {
	const all = 0xffffffff
	equal(t, "gfx9's acquire", []uint32{0xc0055802, 0x28c40000, all, all, 0, 0, 10}, encoder(t, "gfx942").AppendAcquire(nil))
	equal(t, "gfx11's acquire", []uint32{0xc0065802, 0, all, all, 0, 0, 0, 0xc3f1}, encoder(t, "gfx1100").AppendAcquire(nil))

	got, err := encoder(t, "gfx942").AppendRelease(nil, pm4.Release{Addr: 1<<32 | 8, Value: 2<<32 | 3})
	simtest.Must(t, err)
	equal(t, "gfx9's release", []uint32{0xc0064902, 0x28514, 0x43000000, 8, 1, 3, 2, 3}, got)
	got, err = encoder(t, "gfx1100").AppendRelease(nil, pm4.Release{Addr: 8, Value: 3, Interrupt: true})
	simtest.Must(t, err)
	equal(t, "gfx11's interrupt", []uint32{0xc0064902, 0x70c514, 0x42000000, 8, 0, 3, 0, 3}, got)
}

func TestRefusals(t *testing.T) {
	for _, processor := range []string{"", "gfx1250", "gfx11-generic"} {
		_, err := pm4.NewEncoder(processor)
		simtest.WantError(t, err, errors.ErrUnsupported, "gfx900 to gfx90c")
	}
	e, before := encoder(t, "gfx1201"), []uint32{1, 2}
	for _, addr := range []uint64{0, 4, 1 << 48} {
		after, err := e.AppendRelease(before, pm4.Release{Addr: addr})
		simtest.WantError(t, err, nil, "multiple of 8")
		equal(t, "after a refused release", before, after)
	}
	for _, c := range []struct {
		text        string
		unsupported bool
		spoil       func(*pm4.Dispatch)
	}{
		{"scratch", true, func(d *pm4.Dispatch) { d.Kernel.Descriptor.PrivateSegmentSize = 4 }},
		{"scratch", true, func(d *pm4.Dispatch) { d.Kernel.DynamicStack = true }},
		{"scratch", true, func(d *pm4.Dispatch) { d.Kernel.Descriptor.Rsrc2 |= 1 }},
		{"preloaded", true, func(d *pm4.Dispatch) { d.Kernel.Descriptor.KernargPreload = 2 }},
		{"its queue", true, func(d *pm4.Dispatch) { d.Kernel.Descriptor.Properties |= 4 }},
		{"dispatch id", true, func(d *pm4.Dispatch) { d.Kernel.Descriptor.Properties |= 0x10 }},
		{"enables 11 user SGPRs", false, func(d *pm4.Dispatch) { d.Kernel.Descriptor.Properties |= 0x60 }},
		{"counts 31", false, func(d *pm4.Dispatch) { d.Kernel.Descriptor.Rsrc2 |= 0x3e }},
		{"needs a Kernel", false, func(d *pm4.Dispatch) { d.Kernel = nil }},
		{"Image", false, func(d *pm4.Dispatch) { d.Image = 0 }},
		{"Image", false, func(d *pm4.Dispatch) { d.Image += 0x40 }},
		{"Kernarg", false, func(d *pm4.Dispatch) { d.Kernarg += 8 }},
		{"Packet", false, func(d *pm4.Dispatch) { d.Packet = 0 }},
		{"not 0", false, func(d *pm4.Dispatch) { d.Groups[2] = 0 }},
		{"not 0", false, func(d *pm4.Dispatch) { d.Workgroup[1] = 0 }},
		{"2^32", false, func(d *pm4.Dispatch) { d.Groups[0] = 1 << 30 }},
		{"65536 in y", false, func(d *pm4.Dispatch) { d.Groups[1] = 1<<16 + 1 }},
		{"allows 256", false, func(d *pm4.Dispatch) { d.Workgroup[0] = 43 }},
		{"requires", false, func(d *pm4.Dispatch) { d.Kernel.RequiredWorkgroupSize = [3]uint32{24, 1, 1} }},
		{"at most 65536", false, func(d *pm4.Dispatch) { d.DynamicLDS = 64537 }},
		{"at most 65536", false, func(d *pm4.Dispatch) { d.DynamicLDS = 1<<32 - 1 }},
	} {
		d := sample()
		c.spoil(&d)
		after, err := e.AppendDispatch(before, d)
		simtest.WantError(t, err, nil, c.text)
		if errors.Is(err, errors.ErrUnsupported) != c.unsupported || !slices.Equal(before, after) {
			t.Errorf("%v: it should be unsupported (%v) and add nothing to %x", err, c.unsupported, after)
		}
	}
}
