//go:build !linux && !freebsd && !darwin

package check

const noMmap = skip("this system has no mmap")

func probeUserptr(*rig) error { return noMmap }
func probeMunmap(*rig) error  { return noMmap }
func probeFork(*rig) error    { return noMmap }
func probeSVM(*rig) error     { return noMmap }
