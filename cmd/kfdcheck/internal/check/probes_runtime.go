package check

import (
	"math"

	"github.com/gokfd/gokfd/hsa"
	"github.com/gokfd/gokfd/internal/vecadd"
)

// probeRuntime is the one probe that uses all that the driver allows, as an
// application does.
func probeRuntime(r *rig) error {
	const n = 1000
	gpu, err := r.target.pickGPU(r.driver)
	if err != nil {
		return err
	}
	rt, err := hsa.Open(hsa.WithDriver(r.driver), hsa.WithStallTimeout(r.queueConfig().StartTimeout))
	if err != nil {
		return err
	}
	r.later(rt.Close)
	dev, err := rt.Device(gpu.index)
	if err != nil {
		return err
	}
	mod, err := dev.Load(vecadd.Bundle)
	if err != nil {
		return err
	}
	add, err := mod.Kernel(vecadd.Kernel)
	if err != nil {
		return err
	}
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	// The buffers hold the bits of floats: 0, i and 2i.
	multiples := func(factor int) func(int) uint32 {
		return func(i int) uint32 { return math.Float32bits(float32(factor * i)) }
	}
	var buffers [3]*hsa.Buffer[uint32]
	host := make([]uint32, n)
	for i := range buffers {
		if buffers[i], err = hsa.Alloc[uint32](dev, n); err != nil {
			return err
		}
		fill(host, multiples(i))
		if err := buffers[i].Upload(s, host); err != nil {
			return err
		}
	}
	if err := s.Launch(add, hsa.Cover(n, 256), buffers[0], buffers[1], buffers[2], int32(n)); err != nil {
		return err
	}
	if err := buffers[0].Download(r.ctx, s, host); err != nil {
		return err
	}
	return compare("the sums", host, multiples(3))
}
