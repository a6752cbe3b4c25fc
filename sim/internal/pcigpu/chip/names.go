package chip

import (
	"embed"
	"fmt"
	"strings"
)

// A file in registers/ lists those that Linux 6.1, 6.12 and 7.3 use on a family.
// A line has a number, how many registers follow on from it, and the first one's name.
//
//go:embed registers/*.txt
var registerLists embed.FS

// RegisterNames returns the registers that drivers are known to use.
func (f *Family) RegisterNames() (map[uint32]string, error) {
	text, err := registerLists.ReadFile("registers/" + f.Name + ".txt")
	if err != nil {
		return nil, err
	}
	names := make(map[uint32]string)
	for line := range strings.Lines(string(text)) {
		var first, count uint32
		var name string
		if _, err := fmt.Sscan(line, &first, &count, &name); err != nil {
			return nil, fmt.Errorf("the registers of %s: %q: %w", f.Name, line, err)
		}
		names[first] = name
		for i := uint32(1); i < count; i++ {
			names[first+i] = fmt.Sprintf("%s+%d", name, i)
		}
	}
	return names, nil
}
