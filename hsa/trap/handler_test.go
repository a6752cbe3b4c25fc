package trap

import (
	"testing"

	"github.com/gokfd/gokfd/internal/gfx"
)

func TestEverySupportedChipHasAHandler(t *testing.T) {
	for mach := range 256 {
		chip := gfx.ByMach(uint8(mach))
		if has := len(handler(chip, true)) > 0; has != chip.Supported() {
			t.Errorf("%+v has a handler: %v", chip, has)
		}
	}
}
