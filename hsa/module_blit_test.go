package hsa_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/hsa/internal/devicecode"
)

// TestModuleBlitKernels launches the runtime's own kernels at every alignment,
// with lengths on each side of their loops' bounds.
func TestModuleBlitKernels(t *testing.T) {
	onEachFamily(t, allFamilies, func(t *testing.T, open func(...hsa.Option) *moduleRig) {
		r := open()
		var err error
		r.module, err = r.dev.Load(devicecode.Blit(r.dev.Target().Processor))
		r.ok(err)
		random := rand.NewChaCha8([32]byte{})
		source := make([]byte, 80000)
		_, _ = random.Read(source)
		src := rigBuffer(r, source...)
		low, high, _ := devicecode.FillPattern(source[:16])
		for i, n := range []int{0, 1, 14, 15, 16, 17, 31, 32, 47, 4095, 4097, 24576, 49184, 32768, 65600, 70001, 3, 64} {
			groups := uint32(1 + i%2)
			grid := func(size int) hsa.Grid { return hsa.Cover(int(groups)*size, size) }
			to, from := 16+i%16, 7*i%16
			want := bytes.Repeat([]byte{0xa5}, 2*(n+64))
			dst := rigBuffer(r, want...)
			r.launch(devicecode.CopyKernel, grid(devicecode.CopyWorkgroupSize), dst.Addr()+hsa.Address(to), src.Addr()+hsa.Address(from), uint64(n), groups)
			copy(want[to:], source[from:][:n])
			to = (n+63)&^15 + i%16
			r.launch(devicecode.FillKernel, grid(devicecode.BlitWorkgroupSize), dst.Addr()+hsa.Address(to), low, high, uint64(n), groups)
			copy(want[to:][:n], bytes.Repeat(source[:16], n/16+1))
			if !bytes.Equal(want, rigRead(r, dst)) {
				t.Errorf("%d bytes at alignment %d are wrong", n, i%16)
			}
		}
	})
}
