package topology

import (
	"fmt"

	"github.com/gokfd/gokfd/internal/gfx"
)

// A Target is a GPU's instruction set. The zero value means "not known".
type Target struct{ Major, Minor, Step int }

// targetOf unpacks a gfx_target_version.
func targetOf(version int) Target {
	return Target{version / 10000, version / 100 % 100, version % 100}
}

// Version returns the target as KFD's gfx_target_version: 90010 for gfx90a.
func (t Target) Version() int { return t.Major*10000 + t.Minor*100 + t.Step }

// String returns the name that compilers use, such as "gfx90a" or "gfx1034",
// or "unknown" for the zero Target.
func (t Target) String() string {
	if t == (Target{}) {
		return "unknown"
	}
	return fmt.Sprintf("gfx%d%x%x", t.Major, t.Minor, t.Step)
}

// Supported reports whether gokfd can dispatch to the target.
func (t Target) Supported() bool { return gfx.ByVersion(t.Version()).Supported() }

// known reports whether ROCr and HIP give a GPU of this target an index, if it is
// not too old.
func (t Target) known() bool { return gfx.ByVersion(t.Version()) != nil }

// targetOfDevice names the chips that kernels drove before they printed
// gfx_target_version (Linux 5.15), by PCI device id.
func targetOfDevice(id uint64) Target {
	for _, r := range deviceRanges {
		if uint64(r.first) <= id && id <= uint64(r.last) {
			return targetOf(r.version)
		}
	}
	return Target{}
}

// deviceRanges holds the block of PCI ids that AMD gave each chip.
var deviceRanges = [...]struct {
	first, last uint16
	version     int
}{
	{0x1304, 0x131d, 70000},  // Kaveri
	{0x67a0, 0x67bf, 70001},  // Hawaii
	{0x9870, 0x9877, 80001},  // Carrizo
	{0x6920, 0x6939, 80002},  // Tonga
	{0x7300, 0x730f, 80003},  // Fiji
	{0x67c0, 0x67ff, 80003},  // Polaris 10 and 11
	{0x6fdf, 0x6fdf, 80003},  // Polaris 10
	{0x6980, 0x699f, 80003},  // Polaris 12
	{0x694c, 0x694f, 80003},  // Vega M
	{0x6860, 0x687f, 90000},  // Vega 10
	{0x15d8, 0x15d8, 90002},  // Picasso
	{0x15dd, 0x15dd, 90002},  // Raven
	{0x69a0, 0x69af, 90004},  // Vega 12
	{0x66a0, 0x66af, 90006},  // Vega 20
	{0x7388, 0x7390, 90008},  // Arcturus
	{0x7408, 0x7410, 90010},  // Aldebaran
	{0x15e7, 0x15e7, 90012},  // Barcelo
	{0x1636, 0x1636, 90012},  // Renoir
	{0x1638, 0x1638, 90012},  // Cezanne
	{0x164c, 0x164c, 90012},  // Lucienne
	{0x7310, 0x731f, 100100}, // Navi 10
	{0x7360, 0x7362, 100101}, // Navi 12
	{0x7340, 0x734f, 100102}, // Navi 14
	{0x13f9, 0x13fe, 100103}, // Cyan Skillfish
	{0x143f, 0x143f, 100103}, // Cyan Skillfish
	{0x73a0, 0x73bf, 100300}, // Navi 21
	{0x73c0, 0x73df, 100301}, // Navi 22
	{0x73e0, 0x73ff, 100302}, // Navi 23
	{0x163f, 0x163f, 100303}, // Van Gogh
	{0x7420, 0x743f, 100304}, // Navi 24
	{0x164d, 0x164d, 100305}, // Rembrandt
	{0x1681, 0x1681, 100305}, // Rembrandt
}
