package freebsd

import "github.com/gokfd/gokfd/internal/feature"

// Capabilities confines the layers above to the least that can run a kernel,
// and what $GOKFD_FEATURES adds to that. A repaired port cannot be told from
// the stable one safely.
func (b *Backend) Capabilities() feature.Capabilities {
	return b.Limit(feature.Capabilities{
		Name:     "FreeBSD amdkfd",
		MaxMinor: 17, // the header says 1.22, over the handlers of 1.17
	}, b.setting)
}

// Limit implements [feature.Port].
func (*Backend) Limit(c feature.Capabilities, s feature.Set) feature.Capabilities {
	c.OnlyMajor = 0
	if !s.Has(feature.AnyGPU) {
		c.OnlyMajor = 11 // other generations have empty callback tables
	}
	return s.Apply(c)
}

// Allow implements [feature.Port].
func (b *Backend) Allow(s feature.Set) { b.allowed.Or(uint32(s)) }

func (b *Backend) bears(s feature.Set) bool { return feature.Set(b.allowed.Load()).Has(s) }
