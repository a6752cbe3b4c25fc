package sim_test

import (
	"slices"
	"testing"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

func TestErrata(t *testing.T) {
	const erratum = "sdma-erratum"
	fence := func(c *client) []uint32 { return words(5, c.word(0), 1) }
	// It makes 256 bytes of a fence.
	padding := slices.Concat([]uint32{59 << 16}, make([]uint32, 59))
	short := func(c *client) { c.sdma().finish(fence(c)) }
	waitingPoll := func(c *client) {
		q, word := c.sdma(), c.word(1)
		q.send(fence(c), sdmaPoll(word, 0))
		c.until("the fence", func() bool { return q.read() > 0 }) // the poll is tried in the same turn
		c.d.Violations()                                          // which has ended once this has the lock
		u32(word).Store(0)
		q.finish()
	}
	namedEngine := func(engine uint32) func(*client) {
		return func(c *client) {
			q := c.planSDMA()
			q.QueueType, q.SDMAEngineID = ioctl.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID, engine
			q.create()
		}
	}
	flush := func(c *client) { c.sdma().finish(words(8, 0, 0x80000000-1<<32, 0, 0, 0)) }
	long := func(c *client) { c.sdma().send(sdmaCopy(c.word(0), c.word(0), 1<<22+1)) }
	testMistakes(t, []mistake{
		{name: "a short submission on gfx900", profiles: "gfx900", violation: erratum, policy: true, make: short},
		{name: "a short submission on gfx90c", profiles: "gfx90c", violation: erratum, policy: true, make: short},
		{name: "a short submission on gfx906", profiles: "gfx906", make: short},
		{name: "a padded submission", profiles: "gfx900", make: func(c *client) { c.sdma().finish(fence(c), padding) }},
		{name: "a poll that waits on gfx908", profiles: "gfx908", violation: erratum, policy: true, make: waitingPoll},
		{name: "a poll that waits on gfx942", profiles: "gfx942", make: waitingPoll},
		{name: "a named engine on gfx908", profiles: "gfx908", violation: erratum, policy: true, make: namedEngine(1)},
		{name: "a named xGMI engine on gfx908", profiles: "gfx908", make: namedEngine(2)},
		{name: "an HDP flush on gfx1010", profiles: "gfx1010", violation: erratum, policy: true, make: flush},
		{name: "an HDP flush on gfx1030", profiles: "gfx1030", make: flush},
		{name: "SDMA on gfx1013", profiles: "gfx1013", violation: erratum, policy: true, make: func(c *client) { c.sdma() }},
		{name: "a long copy on gfx906", profiles: "gfx906", violation: "bad-sdma", make: long},
		{name: "a long copy on gfx1010", profiles: "gfx1010", violation: "bad-sdma", make: long},
	})
}
