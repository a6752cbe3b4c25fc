package gfx

import (
	"fmt"
	"testing"
)

func TestRowsAreConsistent(t *testing.T) {
	for i := range targets {
		row := &targets[i]
		if ByName(row.Name) != row || ByMach(row.Mach) != row {
			t.Errorf("%s repeats the name or the number of another row", row.Name)
		}
		if row.Generic != "" && ByName(row.Generic) == nil {
			t.Errorf("%s runs the code of %s, which has no row", row.Name, row.Generic)
		}
		if v := row.Version; v != 0 && row.Name != fmt.Sprintf("gfx%d%x%x", v/10000, v/100%100, v%100) {
			t.Errorf("%s has the version %d", row.Name, v)
		}
		if i > 0 && row.Version != 0 && row.Version <= targets[i-1].Version {
			t.Errorf("%s is out of order", row.Name)
		}
		if row.Known() && (row.Family.Major != major(row.Version) || row.VGPRFile == 0) {
			t.Errorf("%s is of generation %d, and saves %d bytes of VGPRs", row.Name, row.Family.Major, row.VGPRFile)
		}
	}
}

func TestAnOverrideIntroducesOnlyNewChipsOfKnownFamilies(t *testing.T) {
	for _, c := range []struct {
		chip, override Version
		want           string
	}{
		{100304, 0, "gfx1034"},
		{100304, 100300, "gfx1034"},
		{100100, 100300, "gfx1010"},
		{110509, 110501, "gfx1151"},
		{110700, 110000, "gfx1170"},
		{110702, 110000, "gfx1100"},
		{90012, 90000, "gfx90c"},
		{110509, 0, ""},
		{110509, 110508, ""},
		{130000, 120001, ""},
		{120500, 120001, ""},
		{120509, 120001, ""},
		{80003, 0, ""},
		{0, 0, ""},
	} {
		got := ""
		if row := Of(c.chip, c.override); row != nil {
			got = row.Name
		}
		if got != c.want {
			t.Errorf("%d as %d is driven as %q, want %q", c.chip, c.override, got, c.want)
		}
	}
	if row := Of(Version(110509), Version(110501)); row.VGPRFile != smallVGPRFile || row.OldVGPRFile != 0 {
		t.Errorf("a new chip saves %#x or %#x bytes of VGPRs, want the kernel's default", row.VGPRFile, row.OldVGPRFile)
	}
}

func TestANewChipHasAModelOnlyInAKnownFamily(t *testing.T) {
	for chip, want := range map[Version]string{110509: "11.5.0", 110702: "11.7.0", 100307: "10.3.0", 120002: "12.0.0", 120509: "", 130100: "", 80009: ""} {
		got := ""
		if model := Model(chip); model != nil {
			got = model.Override()
		}
		if got != want {
			t.Errorf("%d should pass as %q, not %q", chip, want, got)
		}
	}
}

// The figures are those of HIP's Device::populateOCLDeviceConstants.
func TestVectorRegistersAreHIPs(t *testing.T) {
	for name, want := range map[string]RegisterFile{
		"gfx900": {256, 4}, "gfx908": {256, 4}, "gfx90a": {512, 8}, "gfx90c": {256, 4},
		"gfx1010": {1024, 8}, "gfx1030": {1024, 16}, "gfx1100": {1536, 24}, "gfx1154": {1024, 16},
	} {
		chip, lanes := ByName(name), 32
		if chip.Family.Major == 9 {
			lanes = 64
		}
		if got := chip.SIMD(lanes).VGPRs; got != want {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func TestDonors(t *testing.T) {
	donors := map[string][]string{}
	for i := range targets {
		donor := targets[i].Donor()
		if donor != nil {
			donors[donor.Name] = append(donors[donor.Name], targets[i].Name)
		}
	}
	const want = "map[gfx1010:[gfx1011 gfx1012 gfx1013] gfx1030:[gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036] gfx900:[gfx902 gfx909 gfx90c]]"
	if got := fmt.Sprint(donors); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
