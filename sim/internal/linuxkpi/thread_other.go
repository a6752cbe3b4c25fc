//go:build !linux && !freebsd

package linuxkpi

// threadID makes all threads alike, so the rule about them goes unchecked here.
func threadID() int { return 0 }
