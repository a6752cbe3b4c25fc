//go:build !linux && !freebsd

package linuxkpi

// ThreadID makes all threads alike, so the rule about them goes unchecked here.
func ThreadID() int { return 0 }
