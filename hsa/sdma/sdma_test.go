package sdma_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa/sdma"
)

// The expected dwords are those that ROCr sends.
func TestSequences(t *testing.T) {
	for name, c := range map[string]struct {
		engine sdma.Engine
		copy   sdma.Copy
		want   []uint32
	}{
		"gfx11": {
			sdma.Engine{Major: 11, Atomics: true, HDP: true},
			sdma.Copy{Dst: 0x2_00000020, Src: 0x1_00000010, Size: 4000, Done: 0x3_00000048, Mailbox: 0x4_00000008, EventID: 1},
			[]uint32{
				8, 0, 0x80000000, 0, 0, 0,
				0x111, 0, 0xc3c00000, 0, 0,
				1, 3999, 0, 0x10, 1, 0x20, 2,
				0x111, 0, 0x80400000, 0, 0,
				0x5e00000a, 0x48, 3, 0xffffffff, 0xffffffff, 0, 0, 0,
				0x30005, 8, 4, 1,
				6, 1,
			},
		},
		"gfx9, waiting, timed, in two pieces, with no atomics": {
			sdma.Engine{Major: 9},
			sdma.Copy{Dst: 0x2_00000000, Src: 0xffffffff, Size: 0x3fffe1, After: []uint64{0x88}, Done: 0x48, Start: 0x60, End: 0x80},
			[]uint32{
				0xb0000008, 0x8c, 0, 0, 0xffffffff, 0x0fff0004,
				0xb0000008, 0x88, 0, 0, 0xffffffff, 0x0fff0004,
				0x20d, 0x60, 0,
				1, 0x3fffdf, 0, 0xffffffff, 0, 0, 2,
				1, 0, 0, 0x3fffdf, 1, 0x3fffe0, 2,
				0x20d, 0x80, 0,
				5, 0x48, 0, 0,
			},
		},
		"gfx90a, in two long pieces": {
			sdma.Engine{Major: 9, LongCopies: true}, sdma.Copy{Dst: 0x2_00000000, Src: 0x1_00000000, Size: 1 << 30, Done: 0x48},
			[]uint32{1, 0x3fffffdf, 0, 0, 1, 0, 2, 1, 31, 0, 0x3fffffe0, 1, 0x3fffffe0, 2, 5, 0x48, 0, 0},
		},
		"gfx12, no bytes": {
			sdma.Engine{Major: 12}, sdma.Copy{Done: 0x48},
			[]uint32{0x111, 0, 0xc3c00000, 0, 0, 0x111, 0, 0x80400000, 0, 0, 0x130005, 0x48, 0, 0},
		},
	} {
		if diff := cmp.Diff(c.want, c.engine.Append(nil, c.copy)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func ExampleEngine_Append() {
	fmt.Printf("%x\n", sdma.Engine{Major: 9}.Append(nil, sdma.Copy{Dst: 0x2000, Src: 0x1000, Size: 256, Done: 0x3008}))
	// Output: [1 ff 0 1000 0 2000 0 5 3008 0 0]
}
