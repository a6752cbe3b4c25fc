package work

import (
	"testing"

	"github.com/gokfd/gokfd/hsa/internal/pitched"
)

// A batch of a pitched upload can be one plane, whose rows have no gaps between them.
func TestPartsOfADenseBatchAreEqual(t *testing.T) {
	const width = 9 << 20
	for rows := 1; rows <= 3; rows++ {
		plane := pitched.Shape{Width: width, Rows: rows, Planes: 1, RowPitch: width, PlanePitch: 4 * width}
		parts, end := partsOf(Region{Shape: plane}), 0
		for i, p := range parts {
			if want := i * parts[0].Size(); int(p.Addr) != want || end != want {
				t.Errorf("%d rows: part %d starts at %d, after one that ends at %d, and the queue takes it for %d", rows, i, p.Addr, end, want)
			}
			end = int(p.Addr) + p.Size()
		}
		if end != plane.Size() {
			t.Errorf("%d rows: the parts cover %d of %d bytes", rows, end, plane.Size())
		}
	}
}
