package simnote

import (
	"runtime"
	"strings"
	"testing"
	"weak"
)

// The simulator copies a note as numbers, which keep nothing alive.
func TestANotesDataOutlastsItsListener(t *testing.T) {
	alive := false
	listener := Listener(func(n *Note) {
		data := weak.Make(n.Data)
		n.Data = nil
		runtime.GC()
		alive = data.Value() != nil
	})
	listener.Buffer(0x1000, 4, strings.Repeat("allocated ", 10))
	if !alive {
		t.Error("the note's data was collected before the listener had returned")
	}
}
