package aql_test

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/hsa/aql"
)

// The expected dwords are those that ROCr and HIP send.
func TestEncodings(t *testing.T) {
	for name, c := range map[string]struct {
		packet aql.Packet
		want   [16]uint32
	}{
		"dispatch": {
			aql.Dispatch{
				Header: aql.Ordered | aql.AcquireAgent | aql.ReleaseAgent, Dimensions: 3, Workgroup: [3]uint16{256, 2, 1}, Grid: [3]uint32{1024, 4, 1},
				PrivateSegmentSize: 5, GroupSegmentSize: 6, KernelObject: 0x7_00000040, Kernarg: 0x8_00000080, Signal: 0x9_000000c0,
			}.Packet(),
			[16]uint32{0x30b02, 0x20100, 1, 1024, 4, 1, 5, 6, 0x40, 7, 0x80, 8, 0, 0, 0xc0, 9},
		},
		"barrier": {
			aql.Barrier{Header: aql.SystemFence, Dependencies: [5]uint64{0x40, 4: 0x1_00000080}, Signal: 0xc0}.Packet(),
			[16]uint32{0x1503, 2: 0x40, 10: 0x80, 1, 14: 0xc0},
		},
		"indirect": {
			aql.Indirect{Addr: 0x7f12_34567000, Dwords: 8, Signal: 0xc0}.Packet(),
			[16]uint32{0x10000, 0xc0023f00, 0x34567000, 0x7f12, 0x800008, 0xa, 14: 0xc0},
		},
	} {
		if diff := cmp.Diff(c.want, *(*[16]uint32)(unsafe.Pointer(&c.packet))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if unsafe.Sizeof(aql.Packet{}) != 64 || unsafe.Sizeof(aql.Dispatch{}) != 64 {
		t.Error("a packet is not 64 bytes")
	}
}

func ExampleInvalidateCaches() {
	fmt.Printf("%x\n%x\n", aql.InvalidateCaches(9), aql.InvalidateCaches(11))
	// Output:
	// [c0055800 28840000 ffffffff ff 0 0 0]
	// [c0065800 0 ffffffff ff 0 0 0 4381]
}

func ExampleBarrier() {
	p := aql.Barrier{Header: aql.SystemFence}.Packet()
	fmt.Printf("%v %#x\n", p.Header.Type(), p.Header)
	// Output: barrier-and 0x1503
}
