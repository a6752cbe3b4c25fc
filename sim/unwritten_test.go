package sim_test

import (
	"testing"

	"github.com/gokfd/gokfd/sim"
)

// Each case has a kernel add up the word at an offset of new VRAM that the CPU maps.
func TestUnwrittenMemoryThatTheCPUMaps(t *testing.T) {
	const at = 3 << 20 // where a machine that does not sanitize has no garbage
	adding := func(name, violation string, write func(c *client, addr uint64)) mistake {
		return mistake{name: name, violation: violation, config: sim.Config{Sanitize: true, HardwareOnly: true}, make: func(c *client) {
			addr := c.buffer(2*at, deviceFlags|public).addr + at
			write(c, addr)
			c.warm().run(c.dispatch(c.kernel(addWord), c.word(0), addr))
		}}
	}
	testMistakes(t, []mistake{
		adding("the CPU writes it", "", func(_ *client, addr uint64) { u32(addr).Store(0) }),
		adding("the CPU writes the next", "uninitialized", func(_ *client, addr uint64) { u32(addr + 4).Store(0) }),
		adding("SDMA writes it", "", func(c *client, addr uint64) { c.sdma().finish(sdmaFence(addr, 1)) }),
		adding("SDMA copies what the CPU wrote", "", func(c *client, addr uint64) {
			u32(addr + 64).Store(0)
			c.sdma().finish(sdmaCopy(addr, addr+64, 4))
		}),
		adding("SDMA copies what nothing wrote", "uninitialized", func(c *client, addr uint64) {
			u32(addr).Store(0)
			c.sdma().finish(sdmaCopy(addr, addr+64, 4))
		}),
	})
}
