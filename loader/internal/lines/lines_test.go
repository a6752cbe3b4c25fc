package lines

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// Four bytes of a table can name 4 KiB, so copies could fill the memory.
func TestFilesThatShareANameDoNotCopyIt(t *testing.T) {
	const files = 1000
	list := binary.AppendUvarint([]byte{1, contentPath, formLineStr}, files)
	list = append(list, make([]byte, 4*files)...)
	names := bytes.Repeat([]byte("x"), 4000)
	var entries []entry
	allocations := testing.AllocsPerRun(1, func() { entries = (&reader{list}).entries5(names) })
	if len(entries) != files || len(entries[0].name) != len(names) || allocations > files/10 {
		t.Errorf("reading %d of %d files took %v allocations", len(entries), files, allocations)
	}
}
