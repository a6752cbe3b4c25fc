//go:build !linux

package machine

// yieldCPU does nothing, since only Linux serves other processes.
func yieldCPU() {}
