package sim_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/sim"
)

// A mistake is something that a client may get wrong. Its function asserts any
// errno, fault or hang that follows.
type mistake struct {
	name string
	// violation is the one kind that must be recorded, if any.
	violation string
	make      func(c *client)

	profiles string // gfx1100 if empty
	config   sim.Config
	bare     bool // the devices are open, and nothing else has been done
	// policy is set if the violation is not one under Config.HardwareOnly.
	policy bool
}

func testMistakes(t *testing.T, table []mistake) {
	for _, m := range table {
		t.Run(m.name, m.test)
		if m.policy {
			m.config.HardwareOnly, m.violation = true, ""
			t.Run(m.name+", which hardware allows", m.test)
		}
	}
}

func (m mistake) test(t *testing.T) {
	t.Parallel()
	if m.profiles == "" {
		m.profiles = "gfx1100"
	}
	c := open(t, m.config, m.profiles)
	if !m.bare {
		c.start()
	}
	m.make(c)
	var want, got []string
	if m.violation != "" {
		want = []string{m.violation}
		c.until(m.violation, func() bool { return len(c.d.Violations()) > 0 })
	}
	for _, v := range c.d.Violations() {
		got = append(got, v.Name)
	}
	if diff := cmp.Diff(want, slices.Compact(got)); diff != "" {
		t.Errorf("violations (-want +got):\n%s%v", diff, c.d.Violations())
	}
}
