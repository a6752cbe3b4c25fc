package chip

import (
	"testing"

	"github.com/gokfd/gokfd/sim/internal/profile"
)

// The engines check queues against the simulator's profile, and a guest's
// programs make them from what the kernel has read of the chip.
func TestChipsAgreeWithTheProfiles(t *testing.T) {
	for _, c := range All {
		m, err := profile.Build(profile.Options{}, c.Target)
		if err != nil {
			t.Fatal(err)
		}
		g, config := m.GPUs[0], c.Config()
		p := g.Properties
		for what, pair := range map[string][2]uint64{
			"the device id":      {uint64(le.Uint16(config[2:])), p["device_id"]},
			"the revision":       {uint64(config[8]), uint64(g.PCIRevision)},
			"the clock":          {uint64(c.clockKHz), uint64(g.ClockKHz)},
			"the arrays":         {uint64(c.shape.engines * c.shape.arraysPerEngine), p["array_count"]},
			"the CUs of each":    {uint64(c.shape.cusPerArray), p["cu_per_simd_array"]},
			"the SDMA engines":   {uint64(len(c.SDMA)), p["num_sdma_engines"] + p["num_sdma_xgmi_engines"]},
			"the CP's firmware":  {uint64(c.firmware[0].version), p["fw_version"]},
			"the SDMA's version": {uint64(c.firmware[len(c.firmware)-1].version), p["sdma_fw_version"]},
		} {
			if pair[0] != pair[1] {
				t.Errorf("%s: %s is %d, and %d in the profile", c.Target, what, pair[0], pair[1])
			}
		}
		if c.APU != g.APU {
			t.Errorf("%s: APU is %v, unlike in the profile", c.Target, c.APU)
		}
	}
}

// These are the checks of amdgpu_discovery_init.
func TestDiscoveryTableIsWhole(t *testing.T) {
	for _, c := range All {
		b := c.Discovery()
		if (b != nil) != c.MES {
			t.Fatalf("%s has a discovery table of %d bytes", c.Target, len(b))
		}
		if b == nil {
			continue
		}
		if size := int(le.Uint16(b[10:])); size != len(b) || byteSum(b[10:]) != le.Uint16(b[8:]) {
			t.Errorf("%s: the table has %d bytes and claims %d, or its checksum is wrong", c.Target, len(b), size)
		}
		for i, want := range map[int]struct {
			id   string
			size int
		}{1: {"GC\x00\x00", 132}, 2: {"HARV", 136}, 4: {"MALL", 48}} {
			entry := b[12+8*i:]
			table := b[le.Uint16(entry):][:le.Uint16(entry[4:])]
			if string(table[:4]) != want.id || len(table) != want.size || byteSum(table) != le.Uint16(entry[2:]) {
				t.Errorf("%s: table %d is %q of %d bytes, or its checksum is wrong", c.Target, i, table[:4], len(table))
			}
		}
	}
}

func TestFirmwareGivesItsOwnSize(t *testing.T) {
	for _, c := range All {
		for name, file := range c.Firmware() {
			if size := le.Uint32(file); int(size) != len(file) {
				t.Errorf("%s has %d bytes, and claims %d", name, len(file), size)
			}
		}
	}
}

func TestRegistersThatAreSetHaveNames(t *testing.T) {
	for _, c := range All {
		names, err := c.RegisterNames()
		if err != nil {
			t.Fatal(err)
		}
		for r := range c.PowerOn {
			if names[r] == "" {
				t.Errorf("%s: the register %#x has no name", c.Target, r)
			}
		}
	}
}
