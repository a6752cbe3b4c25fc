// Package deviceflag is the -device flag of the commands that use package hsa.
package deviceflag

import (
	"flag"

	"github.com/gokfd/gokfd/hsa"
)

// A Flag is the user's choice of GPU, if any.
type Flag struct {
	Index int
	set   *flag.FlagSet
}

// Add adds -device to set.
func Add(set *flag.FlagSet) *Flag {
	f := &Flag{set: set}
	set.IntVar(&f.Index, "device", 0, "the GPU's `index` in kfdinfo (default: the first that is supported)")
	return f
}

// Device returns the GPU that the parsed flags chose, or else rt's default.
func (f *Flag) Device(rt *hsa.Runtime) (*hsa.Device, error) {
	given := false
	f.set.Visit(func(g *flag.Flag) { given = given || g.Name == "device" })
	if given {
		return rt.Device(f.Index)
	}
	return rt.DefaultDevice()
}
